"""The condition that a suggestion must meet."""

from collections.abc import Sequence
from dataclasses import dataclass

from envbuilder.commands.check.resolved_stack import ResolvedStack


@dataclass(frozen=True)
class SuggestionGoal:
    """Each GPU's architecture and driver. If `gpus` is empty, the stack only has to work on the CPU."""

    gpus: Sequence[tuple[str, str | None]]
    workload: str | None = None

    def is_met_by(self, resolved: ResolvedStack) -> bool:
        return all(
            resolved.predict_workload(arch, driver, self.workload).verdict == "works"
            for arch, driver in self.gpus or [("cpu", None)]
        )
