"""Results and their table. Only `compute_state` decides a cell's state, and `compute_exit_status` the exit status."""

import copy
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from envbuilder.analysis.diagnosis.cause import Cause
from envbuilder.errors import MachineError
from envbuilder.results.records import ALIASED_KEYS, EVIDENCE_VERSION, Device, PlannedResult, RunRecord, StackRecord
from envbuilder.util.files import FrozenModel

State = Literal["pass", "fail", "works", "slow-start", "at-risk", "fails", "unknown", "n/a", "error"]
OUTDATED_EVIDENCE_MESSAGE = (
    "It passed under the weaker checks of an earlier envbuilder. Run it again before you pin it."
)
EARLIER_WORKLOAD_MESSAGE = "The result is of an earlier version of the workload. Run it again before you pin it."
NO_EVIDENCE_MESSAGE = "It exited 0 on the GPU, but nothing showed that it used the GPU."
_NO_REGRESSION_MESSAGE = (
    "With fail_on: regression, these failures do not fail the run: none is known to have passed before."
)


@dataclass(frozen=True)
class SavedRun:
    record: RunRecord
    log: Path


def compute_state(
    stack: StackRecord, planned: PlannedResult, gpu: RunRecord | None, cpu: RunRecord | None
) -> tuple[State, str | None]:
    """Return the state of `planned`, given its runs on the GPU and the CPU, and the reason if there is one."""
    if planned.skipped:
        return "n/a", planned.skipped
    if planned.error:
        return "error", planned.error
    if stack.unresolvable:
        return "fail", stack.unresolvable
    if gpu and gpu.status == "fail":
        return "fail", gpu.message
    if gpu:
        return ("pass", None) if gpu.is_verified_pass else ("unknown", NO_EVIDENCE_MESSAGE)
    if cpu and cpu.status == "fail" and not cpu.needs_gpu:
        return "fail", cpu.message if cpu.build_failed else f"On the CPU: {cpu.message}"
    return planned.prediction.verdict if planned.prediction else "unknown", planned.note


def compute_exit_status(fail_on: str, *, has_failure: bool, has_regression: bool = True) -> int:
    """Return 1 if a failure that no `expect` rule covers fails the command under `fail_on`, and 0 otherwise.

    A caller that has no baseline omits `has_regression`, so that every failure counts as a regression.
    """
    return int(has_failure and fail_on != "never" and (has_regression or fail_on != "regression"))


@dataclass(frozen=True)
class Result:
    """One workload of one stack on one architecture."""

    stack: StackRecord
    planned: PlannedResult
    gpu: SavedRun | None
    cpu: SavedRun | None
    state: State
    reason: str | None
    # Every GPU model and driver with this outcome; `gpu` is the latest of their runs.
    devices: tuple[Device, ...] = ()
    causes: tuple[Cause, ...] = ()
    # Runs of an earlier version of a built-in workload than `stack` records. They are shown, and do not affect `state`.
    earlier_runs: tuple[SavedRun, ...] = ()

    @property
    def key(self) -> tuple[str, str, str]:
        """The stack, workload and architecture. Results share a key where GPUs of one architecture disagree."""
        return self.stack.name, self.planned.workload, self.planned.arch

    @property
    def deciding_run(self) -> SavedRun | None:
        """The run that determined the state. A pass on the CPU determines none."""
        return self.gpu or (self.cpu if self.state == "fail" else None)

    @property
    def device_names(self) -> str:
        return "; ".join(device.label for device in self.devices)

    @property
    def has_outdated_evidence(self) -> bool:
        """Whether the run is a pass of a user's command that was evaluated under an earlier `EVIDENCE_VERSION`."""
        run = self.gpu or self.cpu
        if not run or run.record.evidence_version >= EVIDENCE_VERSION:
            return False
        return run.record.is_verified_pass and self.planned.workload in self.stack.commands

    @property
    def is_earlier_workload(self) -> bool:
        """Whether `gpu` and `cpu` ran other code for a built-in workload than this envbuilder has."""
        return bool(self.gpu or self.cpu) and self.stack.has_earlier_code(self.planned.workload)

    @property
    def is_predicted(self) -> bool:
        """Whether the state is the prediction's verdict."""
        prediction = self.planned.prediction
        return prediction is not None and self.gpu is None and self.state == prediction.verdict

    @property
    def state_label(self) -> str:
        """The state, with a ~ that distinguishes a prediction even without colour."""
        return f"~{self.state}" if self.is_predicted and self.state != "unknown" else self.state

    @property
    def contradicts_prediction(self) -> bool:
        """Whether the GPU run disagrees with the verdict. A failure that also occurs on the CPU does not count."""
        if not (self.planned.prediction and self.gpu):
            return False
        if self.state == "fail":
            fails_on_cpu = self.cpu is not None and self.cpu.record.status == "fail" and not self.cpu.record.needs_gpu
            return self.planned.prediction.verdict in ("works", "slow-start") and not fails_on_cpu
        return self.state == "pass" and self.planned.prediction.verdict == "fails"


def group_results[K: Hashable](results: Iterable[Result], get_key: Callable[[Result], K]) -> dict[K, list[Result]]:
    groups = defaultdict(list)
    for result in results:
        groups[get_key(result)].append(result)
    return dict(groups)


def format_names(names: Iterable[str], limit: int = 5) -> str:
    """Join the first `limit` distinct `names`, and count the rest."""
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:limit]) + (f" and {len(distinct) - limit} more" if len(distinct) > limit else "")


class ChangedCell(FrozenModel):
    workload: str
    arch: str


class VersionChange(FrozenModel):
    before: str | None
    after: str | None


class StackChange(FrozenModel):
    """One stack against its previous run or the baseline."""

    model_config = ALIASED_KEYS

    stack: str
    broke: tuple[ChangedCell, ...]
    fixed: tuple[ChangedCell, ...] = Field(validation_alias="mended", serialization_alias="mended")
    packages: dict[str, VersionChange] = Field(description="A version is null where the package is absent.")


@dataclass(frozen=True)
class Table:
    results: Sequence[Result]
    warnings: Sequence[str] = ()
    changes: Sequence[StackChange] = ()
    # A message for each thing that was required to run and did not. Any of them gives exit status 3.
    gaps: Sequence[str] = ()
    fail_on: str = "fail"

    @property
    def exit_status(self) -> int:
        if self.gaps or any(result.state == "error" for result in self.results):
            return MachineError.exit_status
        failures = {result.key for result in self.results if result.state == "fail" and not result.planned.expected}
        broken = {(change.stack, cell.workload, cell.arch) for change in self.changes for cell in change.broke}
        return compute_exit_status(self.fail_on, has_failure=bool(failures), has_regression=bool(failures & broken))

    def with_fail_on(self, fail_on: str) -> Table:
        """Apply the spec's `fail_on`, with a warning if failures are ignored because none is a regression."""
        table = copy.replace(self, fail_on=fail_on)
        if fail_on == "regression" and self.exit_status != table.exit_status:
            return copy.replace(table, warnings=[*self.warnings, _NO_REGRESSION_MESSAGE])
        return table

    def raise_if_error(self, prefix: str) -> None:
        if reason := next((result.reason for result in self.results if result.state == "error"), None):
            raise MachineError(f"{prefix} {reason}")

    def list_warnings(self) -> list[str]:
        results = self.results
        return [
            *self.gaps,
            *self.warnings,
            *_describe_outdated_runs(results),
            *_describe_unexpected_outcomes(results),
            *_describe_unused_workloads(results),
        ]


def _describe_outdated_runs(results: Sequence[Result]) -> Iterator[str]:
    for workload in dict.fromkeys(result.planned.workload for result in results if result.has_outdated_evidence):
        yield f"{workload}: {OUTDATED_EVIDENCE_MESSAGE}"
    earlier = (result for result in results if result.is_earlier_workload)
    for workload, group in group_results(earlier, lambda result: result.planned.workload).items():
        yield f"{workload} in {format_names(result.stack.name for result in group)}: {EARLIER_WORKLOAD_MESSAGE}"


def _describe_unexpected_outcomes(results: Sequence[Result]) -> Iterator[str]:
    for result in results:
        if result.state == "pass" and result.planned.expected is not None:
            stack, workload, arch = result.key
            yield f"{stack} {workload} passed on {arch}, but is expected to fail ({result.planned.expected})."
    for result in results:
        if (prediction := result.planned.prediction) and result.contradicts_prediction:
            stack, workload, arch = result.key
            yield (
                f"{stack} {workload} on {arch}: the run ({result.state}) contradicts the prediction "
                f"({prediction.verdict}: {prediction.reasons[0].detail})"
            )


def _describe_unused_workloads(results: Sequence[Result]) -> list[str]:
    applicable = {result.planned.workload for result in results if result.state != "n/a"}
    if results and not applicable:
        return ["Nothing was tested: every result is n/a."]
    commands = (result.planned.workload for result in results if result.planned.workload in result.stack.commands)
    return [f"The workload {name} ran in no stack." for name in dict.fromkeys(commands) if name not in applicable]
