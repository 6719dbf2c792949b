"""A task: a workload as the commands to run in one stack."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement

from envbuilder.execution.shell_script import make_strict_command
from envbuilder.facts.recipes import get_framework_name
from envbuilder.facts.workloads import Implementation, compute_workload_code_digest, load_builtin_workloads
from envbuilder.matrix.plan.rules import StackAttributes
from envbuilder.matrix.spec.model import Workload
from envbuilder.util.files import WORKLOADS_DIRECTORY, compute_digest

# The code digest of release 0.1.0, which hashed it into the results of users' commands.
_FIRST_RELEASE_CODE_DIGEST = "00f3da7e269d6b473fbbb2db0b91a5947f9f2d55379ca8bb6c7153b0837f71ed"


@dataclass(frozen=True)
class Task:
    name: str
    workload: Workload
    digest: str
    implementations: tuple[Implementation, ...] = ()
    skip_reason: str | None = None
    # Shown in the log instead of the command.
    display_command: str | None = None
    # The names of the packages that the spec asks for in this stack.
    requested_packages: frozenset[str] = frozenset()

    @property
    def is_built_in(self) -> bool:
        return self.workload.run is None

    @property
    def is_user_command(self) -> bool:
        """False for a source build, which is a command of envbuilder's own."""
        return not self.is_built_in and self.display_command is None

    @property
    def has_cpu_reference(self) -> bool:
        return self.workload.cpu and bool(self.build_steps("", on_gpu=False))

    @property
    def is_cacheable(self) -> bool:
        """False for a command without `inputs`, since the files that it reads are unknown."""
        return self.is_built_in or self.workload.inputs is not None

    @property
    def uses(self) -> Sequence[str]:
        if self.is_built_in:
            return [*implementation.uses for implementation in self.implementations]
        return self.workload.uses

    @property
    def called_libraries(self) -> Sequence[str] | None:
        return load_builtin_workloads()[self.name].libraries if self.is_built_in else None

    def format_title(self, command: Sequence[str]) -> str:
        return " ".join((self.display_command or self.workload.run or shlex.join(command)).split())

    def build_steps(self, python: str, on_gpu: bool) -> dict[str, list[str]]:
        """Return each step's argv by name. Each variant has its own process, since a CUDA error persists in one."""
        if self.workload.run:
            return {self.name: make_strict_command(self.name, self.workload.run)}
        device = "cuda" if on_gpu else "cpu"
        return {
            f"{implementation.file.removesuffix('.py')} {variant}": [
                *(python, str(WORKLOADS_DIRECTORY / implementation.file), "--device", device, "--variant", variant)
            ]
            for implementation in self.implementations
            for variant in implementation.variants + (() if on_gpu else implementation.cpu_variants)
            if on_gpu or variant not in implementation.gpu_only
        }


def compute_command_digest(workload: Workload, inputs_digest: str) -> str:
    return compute_digest(workload, inputs_digest)


def compute_first_release_digest(workload: Workload, project_digest: str) -> str:
    return compute_digest(workload, project_digest, _FIRST_RELEASE_CODE_DIGEST)


def make_task(
    name: str, workload: Workload, attributes: StackAttributes, omitted_packages: Mapping[str, str], inputs_digest: str
) -> Task:
    """Adapt `workload` to a stack. `inputs_digest` is that of the input files of a user's command."""
    if workload.run:
        missing = [requirement for requirement in workload.uses if attributes.lacks(requirement)]
        reason = _format_skip_reason(missing, omitted_packages, " and no ") if missing else None
        return Task(name, workload, compute_command_digest(workload, inputs_digest), skip_reason=reason)
    missing_by_implementation = {
        implementation: [
            requirement for requirement in (*implementation.uses, "numpy") if attributes.lacks(requirement)
        ]
        for implementation in load_builtin_workloads()[name].implementations
    }
    runnable = tuple(implementation for implementation, missing in missing_by_implementation.items() if not missing)
    first_missing = [missing[0] for missing in missing_by_implementation.values() if missing]
    reason = None if runnable else _format_skip_reason(first_missing, omitted_packages, " or ")
    return Task(name, workload, compute_digest(workload, runnable, compute_workload_code_digest()), runnable, reason)


def _format_skip_reason(missing: list[str], omitted_packages: Mapping[str, str], separator: str) -> str:
    names = dict.fromkeys(Requirement(requirement).name for requirement in missing)
    reasons = (omitted_packages.get(get_framework_name(name)) for name in names)
    return next(filter(None, reasons), f"The stack has no {separator.join(missing if len(missing) == 1 else names)}.")
