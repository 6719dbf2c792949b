"""Rank stacks for a set of GPUs, for `pin` and for the recommendations at the top of a report.

templates/site/recommendations.js applies the same rule to the filtered page. tests/support/ranking.py tests both.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from packaging.version import Version

from envbuilder.facts.gpus import get_compute_capability
from envbuilder.facts.recipes import load_recipes
from envbuilder.resolution.model import parse_python_version
from envbuilder.results.records import CPU, StackRecord
from envbuilder.results.table import Result, group_results


@dataclass(frozen=True)
class RankedStack:
    stack: StackRecord
    # The workloads that are acceptable on every requested architecture.
    workloads: tuple[str, ...]
    # Those of `workloads` that are only predicted to work on at least one architecture.
    predicted_workloads: tuple[str, ...]
    # The applicable results that did not pass, of the other workloads.
    shortfalls: tuple[Result, ...]


@dataclass(frozen=True)
class ArchRecommendation:
    arch: str
    passed: RankedStack | None
    # Set only where predictions cover more workloads than the runs do.
    predicted: RankedStack | None


def find_best_stack(
    results: Sequence[Result],
    archs: Collection[str],
    workloads: Collection[str] = (),
    *,
    accept_predicted: bool = False,
) -> RankedStack | None:
    """Return the stack with the most acceptable workloads, then the fewest predicted ones, then the newest releases.

    A stack qualifies only if it has an acceptable workload, and all of `workloads` are.
    """
    acceptable = {"pass", "works"} if accept_predicted else {"pass"}
    arch_count = len(set(archs))
    selected = (result for result in results if result.planned.arch in archs)
    if workloads:
        selected = (result for result in selected if result.planned.workload in workloads)
    candidates = []
    for stack_results in group_results(selected, lambda result: result.stack.name).values():
        accepted, predicted, shortfalls = [], [], []
        for workload, group in group_results(stack_results, lambda result: result.planned.workload).items():
            # GPUs of one architecture that disagree leave two states, so the workload is not acceptable.
            states = {result.state for result in group}
            if states <= acceptable and len({result.planned.arch for result in group}) == arch_count:
                accepted.append(workload)
                if "works" in states:
                    predicted.append(workload)
            else:
                shortfalls += [result for result in group if result.state not in ("n/a", "pass")]
        if accepted and set(accepted) >= set(workloads):
            candidates.append(
                RankedStack(stack_results[-1].stack, tuple(accepted), tuple(predicted), tuple(shortfalls))
            )
    return max(candidates, key=_get_rank_key, default=None)


def list_recommendations(results: Sequence[Result]) -> Iterator[ArchRecommendation]:
    columns = group_results(results, lambda result: result.planned.arch)
    for arch in list_archs(results):
        predicted = find_best_stack(columns[arch], [arch], accept_predicted=True)
        yield ArchRecommendation(
            arch,
            find_best_stack(columns[arch], [arch]),
            predicted if predicted and predicted.predicted_workloads else None,
        )


def list_archs(results: Sequence[Result]) -> list[str]:
    """Return the GPU architectures of `results`, oldest first."""
    return sorted({result.planned.arch for result in results} - {CPU}, key=get_compute_capability)


def get_recency_key(stack: StackRecord) -> tuple[object, ...]:
    """Order by the frameworks' versions in recipe order, then by CUDA, the other requirements, Python and name."""
    frameworks = [_parse_version(stack.packages.get(name)) for name in load_recipes()]
    others = [
        _parse_version(stack.packages[name])
        for name in sorted(stack.packages)
        if any(requirement.lower().startswith(name) for requirement in stack.requirements)
    ]
    return frameworks, _parse_version(stack.cuda_built), others, _parse_version(stack.python), stack.name


def _get_rank_key(ranked: RankedStack) -> tuple[object, ...]:
    return len(ranked.workloads), -len(ranked.predicted_workloads), *get_recency_key(ranked.stack)


def _parse_version(text: str | None) -> Version:
    return parse_python_version((text or "0").partition("+")[0]) or Version("0")
