"""Detects input files that change during a run, and confirms the results of the commands whose inputs did not."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import replace
from functools import partial

from envbuilder.commands.input_snapshot import InputChange, InputSnapshot
from envbuilder.execution.result_cache import ResultCache
from envbuilder.matrix.plan.request import StackRequest
from envbuilder.matrix.project.project import Project
from envbuilder.matrix.spec.model import Workload
from envbuilder.results.records import PlannedResult


class InputMonitor:
    def __init__(
        self,
        project: Project,
        workloads: Mapping[str, Workload],
        requests: Collection[StackRequest],
        selected_workloads: Collection[str],
    ) -> None:
        """Take the initial snapshot. Only changes to the inputs of `selected_workloads` are reported."""
        self._take_snapshot = partial(InputSnapshot, project, workloads, requests)
        self._selected_workloads = selected_workloads
        self._changes: dict[str, InputChange] = {}
        self.initial_snapshot = self.final_snapshot = self._take_snapshot()

    def confirm_runs(self, cache: ResultCache, stack_names: Iterable[str]) -> None:
        """Take the final snapshot, and confirm the runs of commands whose inputs are unchanged."""
        # Listed before the snapshot, which says nothing about a record that is written after it.
        stamps = self.initial_snapshot.stamps
        unconfirmed = [*cache.find_unconfirmed_runs(name, stamps) for name in stack_names]
        self.final_snapshot = self._take_snapshot(self.initial_snapshot)
        self._changes = self.final_snapshot.find_changes()
        for path, run in unconfirmed:
            if run.workload not in self._changes:
                cache.confirm_run(path, run)

    def list_project_digests(self, earlier_digests: Sequence[str]) -> tuple[str, ...]:
        """Return the digests of states of the project that differ only in its commands' outputs, the oldest first.

        `earlier_digests` is the same list from the stack's previous record.
        """
        initial = self.initial_snapshot.project_digest
        digests = [earlier_digests[0] if initial in earlier_digests else initial, initial]
        if not any(map(self.initial_snapshot.depends_on_project, self._changes)):
            digests.append(self.final_snapshot.project_digest)
        return tuple(dict.fromkeys(digests))

    def apply_change(self, planned: PlannedResult) -> PlannedResult:
        """Return `planned`, with an error if an input of its workload has certainly changed."""
        change = self._changes.get(planned.workload)
        if change and change.is_certain and planned.workload in self._selected_workloads and not planned.error:
            return replace(planned, error=change.message)
        return planned

    def list_warnings(self) -> list[str]:
        uncertain_changes = [
            f"{name}: {change.message}"
            for name, change in self._changes.items()
            if not change.is_certain and name in self._selected_workloads
        ]
        return [*uncertain_changes, *self.initial_snapshot.list_warnings()]
