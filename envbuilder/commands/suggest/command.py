"""Select the best suggestions, verify them on request, and explain why if there are none."""

import itertools
from collections.abc import Callable, Sequence
from copy import replace
from dataclasses import dataclass

from envbuilder.analysis.binaries.inspector import BinaryInspector
from envbuilder.analysis.prediction.predictor import check_driver_support
from envbuilder.commands.query import QueryOptions, find_target_gpus, parse_request, select_builtin_workload
from envbuilder.commands.suggest.goal import SuggestionGoal
from envbuilder.commands.suggest.search import SuggestionSearch
from envbuilder.commands.suggest.suggestion import Suggestion, Verification
from envbuilder.facts import cuda as cuda_facts
from envbuilder.facts import gpus
from envbuilder.resolution.clients.clients import open_clients
from envbuilder.resolution.model import Lock
from envbuilder.util.progress import Progress
lazy from envbuilder.commands.run import RunOptions
lazy from envbuilder.commands.suggest.verify import verify_suggestion
lazy from envbuilder.execution.run_context import RuntimeOptions
lazy from envbuilder.matrix.plan.planner import Selection

_MAX_SUGGESTIONS = 3
_MAX_VERIFICATIONS = 5

type Verifier = Callable[[Lock, SuggestionGoal], Verification]


@dataclass(frozen=True)
class SuggestResult:
    suggestions: Sequence[Suggestion]
    # The suggestions that failed verification.
    rejected: Sequence[Suggestion]
    # Keeps releases that `suggestions` had to change, but runs only on the CPU.
    cpu_only: Suggestion | None
    notes: Sequence[str]

    def to_document(self) -> dict[str, object]:
        return {
            "suggestions": [suggestion.to_document() for suggestion in self.suggestions],
            "rejected": [suggestion.to_document() for suggestion in self.rejected],
            "cpu_only": self.cpu_only and self.cpu_only.to_document(),
            "notes": self.notes,
        }


def run_suggest(options: QueryOptions, progress: Progress, *, verify_with: RuntimeOptions | None) -> SuggestResult:
    """Find suggestions for `options`. With `verify_with`, run the built-in workloads on each until one passes."""
    request, notes, unresolved_lines = parse_request(options)
    notes += [f"Skipped {line}" for line in unresolved_lines]
    targets = [(gpu.arch, gpu.driver) for gpu in find_target_gpus(options.gpu_names, options.driver)]
    goal = SuggestionGoal(targets, select_builtin_workload(options.workload))
    if not targets:
        notes.append("No GPU was named or found, so this is only for the CPU; --gpu names one.")

    def verify_lock(lock: Lock, lock_goal: SuggestionGoal) -> Verification:
        run_options = RunOptions(Selection(), verify_with or RuntimeOptions(), cpu_only=not lock_goal.gpus)
        return verify_suggestion(lock, lock_goal, run_options, progress)

    with open_clients() as clients:
        search = SuggestionSearch(request, goal, clients, BinaryInspector(clients, progress), progress)
        result = find_suggestions(search, verify_lock if verify_with else None)
    return replace(result, notes=[*result.notes, *notes])


def find_suggestions(search: SuggestionSearch, verifier: Verifier | None) -> SuggestResult:
    goal, fetch_errors = search.goal, search.ranker.fetch_errors
    driver_problems = [reason.detail for arch, driver in goal.gpus for reason in check_driver_support(arch, driver)]
    suggestions, rejected = ([], []) if driver_problems else _select_suggestions(search, verifier, _MAX_SUGGESTIONS)
    notes = [] if suggestions else [*driver_problems, _describe_alternatives(search)]
    cpu_only = None
    # A CPU-only build whose GPU variant could not be fetched may also have other problems, which can be repaired.
    if goal.gpus and fetch_errors and not driver_problems:
        cpu_only = _find_cpu_only_suggestion(search, verifier, suggestions[0] if suggestions else None)
    notes += [f"Skipped {label}: {error}" for label, error in fetch_errors.items()]
    return SuggestResult(suggestions, rejected, cpu_only, notes)


def _select_suggestions(
    search: SuggestionSearch, verifier: Verifier | None, limit: int
) -> tuple[list[Suggestion], list[Suggestion]]:
    """Return up to `limit` suggestions, and those that `verifier` rejected."""
    candidates = search.iterate_suggestions(include_backdated=verifier is not None)
    if verifier is None:
        suggestions = list(itertools.islice(candidates, 1))
        # If the requested releases work, any other release is a larger change.
        if suggestions and suggestions[0].changed_release_count:
            suggestions += itertools.islice(candidates, limit - 1)
        return suggestions, []
    rejected: list[Suggestion] = []
    for suggestion in itertools.islice(candidates, _MAX_VERIFICATIONS):
        verification = verifier(suggestion.lock, search.goal)
        if verification.passed is None:
            verification = _verify_cpu_build(suggestion, search, verifier) or verification
        if verification.passed is not False:
            return [replace(suggestion, verification=verification)], rejected
        rejected.append(replace(suggestion, verification=verification))
    return [], rejected


def _find_cpu_only_suggestion(
    search: SuggestionSearch, verifier: Verifier | None, best: Suggestion | None
) -> Suggestion | None:
    """Return a suggestion with a CPU-only build, if it changes fewer releases than `best`."""
    if best and not best.changed_release_count:
        return None
    suggestions, _ = _select_suggestions(replace(search, goal=replace(search.goal, gpus=())), verifier, 1)
    for suggestion in suggestions:
        is_smaller = not best or suggestion.changed_release_count < best.changed_release_count
        if is_smaller and not all(build.cuda for build in suggestion.lock.builds):
            return suggestion
    return None


def _verify_cpu_build(suggestion: Suggestion, search: SuggestionSearch, verifier: Verifier) -> Verification | None:
    """Verify the other packages with the CPU build, for a GPU build that cannot be imported without a driver."""
    request = replace(suggestion.lock.request, cuda=None, python=suggestion.python)
    cpu_search = replace(search, request=request, goal=replace(search.goal, gpus=()))
    variant = next(cpu_search.iterate_suggestions(), None)
    if not variant or variant.changed_release_count or variant.lock.digest == suggestion.lock.digest:
        return None
    verification = verifier(variant.lock, cpu_search.goal)
    detail = f"It cannot start without a GPU, so its CPU build was run instead: {verification.detail}"
    return replace(verification, detail=detail)


def _describe_alternatives(search: SuggestionSearch) -> str:
    """Describe what would work with another driver, or on each GPU alone."""

    def find_first_suggestion(targets: Sequence[tuple[str, str | None]]) -> Suggestion | None:
        return next(replace(search, goal=replace(search.goal, gpus=targets)).iterate_suggestions(), None)

    if not search.frameworks:
        return "These requirements name no framework whose builds could be changed."
    targets = search.goal.gpus
    archs = [arch for arch, _ in targets]
    if any(driver for _, driver in targets) and (suggestion := find_first_suggestion([(arch, None) for arch in archs])):
        minimum_drivers = map(cuda_facts.get_minimum_driver, suggestion.lock.cuda_versions)
        oldest = gpus.compute_minimum_driver(minimum_drivers, archs) or "a newer one"
        newest = min(filter(None, map(gpus.get_last_driver, archs)), default=None)
        driver_range = f"{oldest} up to {newest}" if newest else f"{oldest} or later"
        return f"Nothing works on this driver. With driver {driver_range}, this would: {' '.join(suggestion.packages)}"
    if len(targets) > 1:
        lines = ["No single build supports all of these GPUs."]
        for arch, driver in targets:
            suggestion = find_first_suggestion([(arch, driver)])
            lines.append(f"For {arch} alone: {' '.join(suggestion.packages) if suggestion else 'nothing'}")
        return "\n".join(lines)
    return "No available build of these frameworks is predicted to work there."
