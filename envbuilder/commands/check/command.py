"""Predict a verdict for each target GPU, and list the fixes."""

from collections.abc import Iterator, Sequence
from copy import replace
from dataclasses import dataclass

from envbuilder.analysis.binaries.inspector import BinaryInspector
from envbuilder.analysis.binaries.model import PackageFacts
from envbuilder.analysis.prediction.model import (
    PTX_JIT,
    VERDICTS_WORST_FIRST,
    Prediction,
    Reason,
    format_suggest_command,
)
from envbuilder.commands.check.resolved_stack import ResolvedStack, resolve_stack
from envbuilder.commands.check.torch_linkage import ABI_MISMATCH
from envbuilder.commands.check.wheel import is_wheel_file, read_wheels, resolve_with_wheels
from envbuilder.commands.query import QueryOptions, find_target_gpus, parse_request, select_builtin_workload
from envbuilder.errors import InputError
from envbuilder.facts.gpus import get_compute_capability, has_arm_host
from envbuilder.matrix.plan.request import StackRequest
from envbuilder.matrix.spec.model import DEFAULT_ARCHS
from envbuilder.resolution.clients.clients import open_clients
from envbuilder.util.progress import Progress

_MAX_PACKAGES_IN_COMMAND = 5
_WHEEL_FIXES_BY_CAUSE = {
    ABI_MISMATCH: "use the torch that {} was built for, or rebuild it with this one.",
    "cuda-library-missing": "name packages that supply the CUDA libraries of {}, or build it with this stack's CUDA.",
    "driver-too-old": "build {} with an earlier CUDA, or use a later driver if the GPU has one.",
}


@dataclass(frozen=True)
class CheckResult:
    request: StackRequest
    resolved: ResolvedStack
    # Each GPU's name, with its prediction.
    predictions: Sequence[tuple[str, Prediction]]
    notes: Sequence[str]

    @property
    def worst_prediction(self) -> Prediction:
        predictions = (prediction for _, prediction in self.predictions)
        return min(predictions, key=lambda prediction: VERDICTS_WORST_FIRST.index(prediction.verdict))

    @property
    def local_packages(self) -> list[PackageFacts]:
        binaries = self.resolved.binaries
        return [package for package in binaries.packages if package.name in binaries.project_names] if binaries else []

    def to_document(self) -> dict[str, object]:
        resolved = self.resolved
        return self.worst_prediction.model_dump() | {
            "gpus": [{"gpu": name} | prediction.model_dump() for name, prediction in self.predictions],
            "python": resolved.python,
            "builds": [build.model_dump() for build in resolved.builds],
            "repairs": [repair.model_dump() for repair in resolved.repairs],
            "oldest_driver": resolved.binaries and resolved.binaries.oldest_driver,
            "oldest_glibc": resolved.binaries and resolved.binaries.oldest_glibc,
            "notes": self.notes,
        }

    def list_fixes(self) -> Iterator[str]:
        """Yield a fix for each kind of problem. A local wheel must be rebuilt, as it has no other release."""
        local_names = {package.name for package in self.local_packages}
        problems = [
            (prediction.arch, reason)
            for _, prediction in self.predictions
            for reason in prediction.reasons
            if reason.verdict in ("fails", "at-risk", "slow-start")
        ]
        wheel_problems = [(arch, reason) for arch, reason in problems if reason.package in local_names]
        yield from dict.fromkeys(
            fix.format(reason.package)
            for _, reason in wheel_problems
            if (fix := _WHEEL_FIXES_BY_CAUSE.get(reason.cause))
        )
        if missing_archs := {arch for arch, reason in wheel_problems if reason.cause in ("arch-not-built", PTX_JIT)}:
            capabilities = sorted(set(map(get_compute_capability, missing_archs)))
            yield f"add {', '.join(map(str, capabilities))} to the build's architectures."
        if len(wheel_problems) < len(problems):
            request, archs = self.request, [prediction.arch for _, prediction in self.predictions]
            packages = request.packages if len(request.packages) <= _MAX_PACKAGES_IN_COMMAND else ["..."]
            driver = self.worst_prediction.driver
            command = format_suggest_command(packages, archs, driver, request.python, request.explicit_sources)
            yield f"build it for a stack that supports these GPUs too, from {command}" if local_names else command


def run_check(options: QueryOptions, progress: Progress) -> CheckResult:
    """Predict `options.requirements`, which may include paths of local wheels, on each target GPU."""
    wheels = read_wheels([text for text in options.requirements if is_wheel_file(text)])
    requirements = [text for text in options.requirements if not is_wheel_file(text)]
    requirements += [*wheel.requirements for wheel in wheels]
    python = options.python or next((wheel.python for wheel in wheels if wheel.python), None)
    request, notes, unresolved_lines = parse_request(
        replace(options, requirements=requirements, python=python), allow_empty=bool(wheels)
    )
    gpus = find_target_gpus(options.gpu_names, options.driver)
    if not gpus and not wheels:
        raise InputError("This machine has no GPU to take as the default. Name one, as in --gpu 'RTX 4060'.")
    gpus = gpus or find_target_gpus(DEFAULT_ARCHS, options.driver)
    workload = select_builtin_workload(options.workload)
    with open_clients() as clients:
        inspector = BinaryInspector(clients, progress)
        if wheels:
            resolved = resolve_with_wheels(wheels, request, clients, inspector)
        else:
            resolved = resolve_stack(request, clients, inspector)
    predictions = [
        (name, _withhold_verdict(resolved.predict_workload(arch, driver, workload), name, unresolved_lines))
        for name, arch, driver in gpus
    ]
    return CheckResult(request, resolved, predictions, [*resolved.notes, *notes])


def _withhold_verdict(prediction: Prediction, gpu_name: str, unresolved_lines: Sequence[str]) -> Prediction:
    """Replace `prediction` with `unknown` if the inspected builds are not the ones that would be installed."""
    evidence_by_detail = {}
    if unresolved_lines:
        evidence_by_detail["A line that determines which build is installed was skipped."] = unresolved_lines[0]
    if has_arm_host(gpu_name):
        detail = f"{gpu_name} comes with an Arm processor, and only x86-64 builds were read."
        evidence_by_detail[detail] = "the product's name"
    reasons = [
        Reason(verdict="unknown", cause="none", package="", detail=detail, evidence=evidence)
        for detail, evidence in evidence_by_detail.items()
    ]
    return Prediction.from_reasons(prediction.arch, prediction.driver, reasons) if reasons else prediction
