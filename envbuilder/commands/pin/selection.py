"""Select the stack to pin, or explain why there is none."""

import copy
from collections.abc import Iterator, Sequence

from envbuilder.commands.pin.record import Evidence
from envbuilder.errors import EnvbuilderError
from envbuilder.results.ranking import RankedStack, find_best_stack
from envbuilder.results.table import EARLIER_WORKLOAD_MESSAGE, OUTDATED_EVIDENCE_MESSAGE, Result

_MAX_LISTED_RESULTS = 8


class PinError(EnvbuilderError):
    """No stack qualifies, or the pinned stack failed a check."""


def select_stack(
    results: Sequence[Result], archs: Sequence[str], workloads: Sequence[str], *, accept_predicted: bool
) -> RankedStack:
    results = list(map(_discard_outdated_pass, results))
    # Even with `accept_predicted`, a stack that passed outranks one that is predicted to cover more workloads.
    best = find_best_stack(results, archs, workloads)
    if best := best or find_best_stack(results, archs, workloads, accept_predicted=accept_predicted):
        return best
    raise PinError("\n".join(_explain_no_stack(results, archs, workloads, accept_predicted=accept_predicted)))


def _discard_outdated_pass(result: Result) -> Result:
    if result.state == "pass" and result.has_outdated_evidence:
        return copy.replace(result, state="unknown", reason=OUTDATED_EVIDENCE_MESSAGE)
    if result.state == "pass" and result.is_earlier_workload:
        return copy.replace(result, state="unknown", reason=EARLIER_WORKLOAD_MESSAGE)
    return result


def _explain_no_stack(
    results: Sequence[Result], archs: Sequence[str], workloads: Sequence[str], *, accept_predicted: bool
) -> Iterator[str]:
    names = {result.stack.name for result in results}
    subject = "No stack has" if len(names) > 1 else f"{min(names)} has not"
    yield f"{subject} passed {', '.join(workloads) or 'a workload'} on {' and '.join(archs)}."
    not_passed = [
        result
        for result in results
        if result.planned.arch in archs and result.state not in ("pass", "n/a")
        if not workloads or result.planned.workload in workloads
    ]
    for result in not_passed[:_MAX_LISTED_RESULTS]:
        stack, workload, arch = result.key
        yield f"  {stack} {workload} on {arch}: {result.state_label}. " + (result.reason or "").partition("\n")[0]
    if predicted := find_best_stack(results, archs, workloads, accept_predicted=True):
        yield f"{predicted.stack.name} is predicted to work; --accept predicted pins it, marked as such."
    for arch in archs:
        if not any(result.planned.arch == arch for result in results):
            yield f"For {arch} there are no results; add it to `arch` and run the matrix."
        elif len(archs) > 1 and (
            best := find_best_stack(results, [arch], workloads, accept_predicted=accept_predicted)
        ):
            accept = " --accept predicted" if best.predicted_workloads else ""
            yield f"For {arch} alone: envbuilder pin --gpu {arch} --stack {best.stack.name}{accept} --out DIR"


def collect_evidence(best: RankedStack, results: Sequence[Result], archs: Sequence[str]) -> tuple[Evidence, ...]:
    """List the results of the pinned workloads, and of any other that fails in the stack."""
    return tuple(
        Evidence(
            arch=result.planned.arch,
            workload=result.planned.workload,
            result=result.state if result.state in ("pass", "fail") else "predicted",
            devices=result.devices,
        )
        for result in results
        if result.stack.name == best.stack.name and result.planned.arch in archs
        if result.planned.workload in best.workloads or result.state == "fail"
    )
