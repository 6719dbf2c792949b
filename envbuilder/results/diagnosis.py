"""Weight the causes of each failing result by what the other results of the table show."""

import copy
import re
from collections.abc import Sequence

from packaging.utils import canonicalize_name

from envbuilder.analysis.diagnosis.cause import Cause
from envbuilder.analysis.diagnosis.weighting import DiagnosisContext, create_cause, weight_causes
from envbuilder.results.records import RunRecord
from envbuilder.results.table import Result, SavedRun, group_results

_IMPORT_CAUSES = ("dependency-missing", "dependency-too-new", "api-removed")
_MISSING_MODULE = r"(?:No module named|cannot import name '\w+' from[a-z ]*) '(\w+)"


def diagnose_results(results: Sequence[Result]) -> list[Result]:
    columns = group_results(results, lambda result: (result.planned.workload, result.planned.arch))
    return [
        _diagnose_failure(result, columns[result.planned.workload, result.planned.arch])
        if result.state == "fail"
        else result
        for result in results
    ]


def _diagnose_failure(result: Result, column: Sequence[Result]) -> Result:
    """Set the causes of `result`. `column` has every stack's result for the same workload and architecture."""
    run = result.gpu or result.cpu
    if run is None:
        return copy.replace(result, causes=(create_cause("unresolvable", " ".join((result.reason or "").split()), 1),))
    peers = [(other.stack.name, peer.record) for other in column if (peer := other.gpu if result.gpu else other.cpu)]
    is_command = result.planned.workload in result.stack.commands
    fails_in_all_stacks = is_command and all(_is_same_failure(run.record, peer) for _, peer in peers)
    context = DiagnosisContext(
        on_gpu=result.gpu is not None,
        message=run.record.message or "",
        prediction=result.planned.prediction,
        same_failure_on_cpu=result.cpu is not None and _is_same_failure(run.record, result.cpu.record),
        same_failure_stack_count=len(peers) if fails_in_all_stacks else 0,
        passing_stacks=sorted(name for name, peer in peers if peer.is_verified_pass),
    )
    causes = weight_causes(_blame_project_modules(run.record.causes, result.stack.project_packages), context)
    run = SavedRun(copy.replace(run.record, causes=causes), run.log)
    return copy.replace(result, causes=causes, gpu=run) if result.gpu else copy.replace(result, causes=causes, cpu=run)


def _blame_project_modules(causes: Sequence[Cause], project_packages: Sequence[str]) -> Sequence[Cause]:
    """Replace `causes` if the missing module belongs to one of `project_packages`: no other stack would supply it."""
    if causes and causes[0].cause in _IMPORT_CAUSES:
        match = re.search(_MISSING_MODULE, causes[0].evidence)
        if match and canonicalize_name(match[1]) in map(canonicalize_name, project_packages):
            return [create_cause("module-not-packaged", causes[0].evidence, 0.8)]
    return causes


def _is_same_failure(failure: RunRecord, other: RunRecord) -> bool:
    """Compare the first causes, or else the exception types, because releases word the same error differently."""

    def get_failure_kind(run: RunRecord) -> str:
        return run.causes[0].cause if run.causes else (run.message or "").partition(":")[0]

    return other.status == "fail" and get_failure_kind(failure) == get_failure_kind(other)
