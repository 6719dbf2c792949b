"""Select the architectures of a source build, and explain why its result lacks one."""

import re
from collections.abc import Iterator, Sequence
from copy import replace
from dataclasses import dataclass

from envbuilder.analysis.binaries.model import PackageFacts
from envbuilder.analysis.prediction.model import PTX_JIT, Prediction, Reason
from envbuilder.facts import gpus
from envbuilder.matrix.plan.request import SourcePackage


@dataclass(frozen=True)
class BuiltPackage:
    facts: PackageFacts
    build: SourcePackage
    targets: str


def select_build_archs(toolkit: str, archs: Sequence[str]) -> list[str]:
    """Return the TORCH_CUDA_ARCH_LIST entries for `archs`, or the newest of `toolkit` if it supports none."""
    targets = {target for arch in archs if (target := _find_build_target(toolkit, arch))}
    supported = [
        arch for arch in gpus.load_architectures() if gpus.is_supported_by_toolkit(toolkit, arch) and arch.endswith("0")
    ]
    return [
        str(capability)
        for capability in sorted(
            map(gpus.get_compute_capability, targets or {max(supported, key=gpus.get_compute_capability)})
        )
    ]


def _find_build_target(toolkit: str, arch: str) -> str | None:
    """Return the target of `toolkit` whose machine code runs on `arch`, as that for sm_86 runs on sm_89."""
    if gpus.is_supported_by_toolkit(toolkit, arch):
        return arch
    capability = gpus.get_compute_capability(arch)
    older_archs = [
        other
        for other, entry in gpus.load_architectures().items()
        if gpus.is_supported_by_toolkit(toolkit, other)
        and gpus.get_compute_capability(other).major == capability.major
        and gpus.get_compute_capability(other) < capability
        if not all(map(gpus.has_arm_host, entry.products))
    ]
    return max(older_archs, key=gpus.get_compute_capability, default=None)


def add_build_reasons(prediction: Prediction, built: Sequence[BuiltPackage], toolkit: str | None) -> Prediction:
    reasons = [
        reason for package in built if toolkit for reason in _iterate_build_reasons(package, toolkit, prediction)
    ]
    return Prediction.from_reasons(prediction.arch, prediction.driver, [*reasons, *prediction.reasons])


def _iterate_build_reasons(built: BuiltPackage, toolkit: str, prediction: Prediction) -> Iterator[Reason]:
    facts, arch = built.facts, prediction.arch
    evidence = f"built with TORCH_CUDA_ARCH_LIST={built.targets}"
    if built.build.language == "cuda" and not any(library.code for library in facts.libraries):
        detail = (
            f"{facts} has CUDA sources, and its build compiled none. A build sees no GPU, so its setup.py "
            "should honour FORCE_CUDA."
        )
        yield Reason(verdict="at-risk", cause="cpu-only-build", package=facts.name, detail=detail, evidence=evidence)
    kernel_reasons = [
        reason
        for reason in prediction.reasons
        if reason.package == facts.name and reason.cause in ("arch-not-built", PTX_JIT)
    ]
    if kernel_reasons and (target := _find_build_target(toolkit, arch)):
        was_requested = str(gpus.get_compute_capability(target)) in re.findall(r"\d+\.\d", built.targets)
        fix = (
            "It should honour TORCH_CUDA_ARCH_LIST or CUDAARCHS." if was_requested else "Add it to the build's `archs`."
        )
        yield replace(kernel_reasons[0], detail=f"The build of {facts} skipped {arch}. {fix}")
    elif kernel_reasons and kernel_reasons[0].cause != PTX_JIT:
        cause = "arch-not-built" if gpus.is_dropped_by_toolkit(toolkit, arch) else "toolkit-too-old-for-gpu"
        detail = f"nvcc {toolkit} cannot compile for {arch}, so {facts} was built without it."
        yield Reason(verdict="fails", cause=cause, package=facts.name, detail=detail, evidence=evidence)
