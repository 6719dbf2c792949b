"""Predict whether a workload runs in a stack on one architecture, from the stack's binaries alone."""

from collections.abc import Iterator, Sequence

from envbuilder.analysis.prediction.model import Prediction, Reason
from envbuilder.analysis.prediction.rules import RULES, PredictionContext, check_dependencies
from envbuilder.analysis.prediction.source_builds import BuiltPackage, add_build_reasons
from envbuilder.analysis.prediction.stack_binaries import StackBinaries
from envbuilder.facts import cuda as cuda_facts
from envbuilder.facts import gpus


def predict_workload(
    stack: StackBinaries,
    arch: str,
    driver: str | None = None,
    uses: Sequence[str] = (),
    calls: Sequence[str] | None = None,
    *,
    calls_project: bool = True,
    built: Sequence[BuiltPackage] = (),
    toolkit: str | None = None,
) -> Prediction:
    """Predict a workload on `arch`, which may be `cpu`.

    `uses` are the packages that the workload imports and `calls` the CUDA libraries that it calls; the default for
    each is all. If `calls_project` is True, it also calls the user's own packages, of which those in `built` were
    compiled with the nvcc of `toolkit`.
    """
    if arch == "cpu":
        return _predict_on_cpu(stack)
    built = built if calls_project else ()
    if uses:
        uses = [*uses, *(package.facts.name for package in built)]
    reasons = [
        reason
        for package in stack.select_gpu_packages(uses, include_project=calls_project)
        for rule in RULES
        for reason in rule(PredictionContext(stack, package, arch, driver, calls))
    ]
    if not reasons:
        detail = "No package here holds GPU code, so the binaries cannot tell."
        evidence = f"{len(stack.packages)} packages were read"
        reasons = [Reason(verdict="unknown", cause="none", package="", detail=detail, evidence=evidence)]
    prediction = Prediction.from_reasons(arch, driver, [*check_driver_support(arch, driver), *reasons])
    return add_build_reasons(prediction, built, toolkit)


def _predict_on_cpu(stack: StackBinaries) -> Prediction:
    """Apply only the rule that needs no GPU."""
    reasons = [
        reason
        for package in stack.gpu_packages.values()
        for reason in check_dependencies(PredictionContext(stack, package, "cpu", None, None))
    ]
    default = Reason(verdict="works", cause="none", package="", detail="No known conflict.", evidence="the recipes")
    return Prediction.from_reasons("cpu", None, reasons or [default])


def check_driver_support(arch: str, driver: str | None) -> Iterator[Reason]:
    """Yield a reason if `driver` does not support `arch`, which no choice of packages can fix."""
    first, last = gpus.get_first_driver(arch), gpus.get_last_driver(arch)
    evidence = f"driver {driver}"
    if not cuda_facts.is_driver_at_least(driver, first):
        detail = f"Driver {driver} is older than {arch} itself, which needs {first} or later."
        yield Reason(verdict="fails", cause="driver-too-old", package="driver", detail=detail, evidence=evidence)
    if driver and last and not cuda_facts.is_driver_at_least(last, driver):
        detail = f"Driver {driver} no longer supports {arch}; its last branch is {last}."
        yield Reason(verdict="fails", cause="gpu-not-visible", package="driver", detail=detail, evidence=evidence)
