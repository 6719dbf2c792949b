"""Compare results with the previous run or a baseline: what broke, what was fixed and which packages changed."""

from collections.abc import Iterable, Mapping, Sequence

from envbuilder.results.document import ResultOutput
from envbuilder.results.records import BaselineOutcome, BaselineRecord
from envbuilder.results.table import ChangedCell, Result, StackChange, VersionChange

# Pairs of the outcomes before and after. A pass on the CPU does not fix a failure on a GPU.
_BROKE = {(before, after) for before in ("pass", "cpu-pass") for after in ("fail", "cpu-fail")}
_FIXED = {("fail", "pass"), ("cpu-fail", "pass"), ("cpu-fail", "cpu-pass")}


def build_baselines(results: Iterable[Result | ResultOutput]) -> dict[str, BaselineRecord]:
    """Return each stack's baseline. Where two GPUs of an architecture disagree, it has the failure."""
    packages: dict[str, dict[str, str]] = {}
    outcomes: dict[str, dict[str, BaselineOutcome]] = {}
    for result in sorted(results, key=lambda result: result.state == "fail"):
        if isinstance(result, Result):
            stack, workload, arch = result.key
            packages[stack], cpu_status = result.stack.packages, result.cpu and result.cpu.record.status
        else:
            stack, workload, arch = result.stack, result.workload, result.arch
            packages[stack], cpu_status = result.packages, result.cpu.status if result.cpu else None
        by_cell = outcomes.setdefault(stack, {})
        if result.state == "fail":
            by_cell[f"{workload}/{arch}"] = "fail" if result.gpu else "cpu-fail"
        elif result.state == "pass":
            by_cell[f"{workload}/{arch}"] = "pass"
        elif result.state != "error" and not result.gpu and cpu_status == "pass":
            by_cell[f"{workload}/{arch}"] = "cpu-pass"
    return {name: BaselineRecord(packages=packages[name], outcomes=outcomes[name]) for name in packages}


def compute_next_baseline(results: Sequence[Result]) -> BaselineRecord | None:
    """Return the baseline for the next run of one stack. A result with no outcome keeps its previous one."""
    if not results:
        return None
    stack = results[0].stack
    current, previous = build_baselines(results)[stack.name], stack.previous
    if not previous:
        return current
    packages = current.packages if current.outcomes else previous.packages
    return BaselineRecord(packages=packages, outcomes=previous.outcomes | current.outcomes)


def find_stack_changes(results: Sequence[Result], baselines: Mapping[str, BaselineRecord] | None) -> list[StackChange]:
    """Compare `results` with `baselines`, or with each stack's previous run if that is None."""
    if baselines is None:
        baselines = {result.stack.name: result.stack.previous for result in results if result.stack.previous}
    changes = []
    for name, after in build_baselines(result for result in results if result.stack.name in baselines).items():
        before = baselines[name]
        # Only a locked stack has "python" among its packages.
        package_names = sorted({*before.packages, *after.packages}) if "python" in after.packages else []
        packages = {
            package: VersionChange(before=before.packages.get(package), after=after.packages.get(package))
            for package in package_names
            if before.packages.get(package) != after.packages.get(package)
        }
        broke, fixed = _find_cells(before, after, _BROKE), _find_cells(before, after, _FIXED)
        if broke or fixed or packages:
            changes.append(StackChange(stack=name, broke=broke, fixed=fixed, packages=packages))
    return changes


def _find_cells(
    before: BaselineRecord, after: BaselineRecord, transitions: set[tuple[str, str]]
) -> tuple[ChangedCell, ...]:
    keys = sorted(key for key, outcome in after.outcomes.items() if (before.outcomes.get(key), outcome) in transitions)
    return tuple(ChangedCell(workload=key.partition("/")[0], arch=key.partition("/")[2]) for key in keys)
