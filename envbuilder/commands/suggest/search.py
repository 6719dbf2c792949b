"""Search for changes to a stack, smallest first. Each is locked and predicted before it is suggested."""

import contextlib
import datetime
import itertools
from collections.abc import Iterator, Sequence
from copy import replace
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from envbuilder.analysis.binaries.inspector import BinaryInspector
from envbuilder.commands.check.resolved_stack import inspect_lock
from envbuilder.commands.suggest.builds import BuildOption, BuildRanker, intersect_pythons
from envbuilder.commands.suggest.goal import SuggestionGoal
from envbuilder.commands.suggest.suggestion import Suggestion
from envbuilder.errors import MachineError, ResolutionError
from envbuilder.facts import cuda as cuda_facts
from envbuilder.facts.recipes import SourceName
from envbuilder.matrix.plan.request import StackRequest
from envbuilder.matrix.plan.rules import get_pinned_version
from envbuilder.resolution.candidates import CandidateFinder
from envbuilder.resolution.clients.clients import Clients
from envbuilder.resolution.model import Lock
from envbuilder.resolution.requirements import partition_request
from envbuilder.resolution.resolver import list_available_pythons, resolve_request
from envbuilder.util.progress import Progress

# Each attempt takes seconds to lock, and its prediction may need a download.
_MAX_ATTEMPTS = 10
# A release's dependencies are often published shortly after it.
_RELEASE_GRACE_PERIOD = datetime.timedelta(days=30)
# The packages that belong to one build of a framework, which `pip freeze` also lists.
_BUILD_COMPONENT_PREFIXES = ("nvidia-", "triton", "cuda-", "jaxlib", "jax-cuda")


@dataclass
class SuggestionSearch:
    request: StackRequest
    goal: SuggestionGoal
    clients: Clients
    inspector: BinaryInspector
    progress: Progress

    def __post_init__(self) -> None:
        self._finder = CandidateFinder(self.clients, list_available_pythons(StackRequest(), self.clients), None)
        sources = self.request.sources if self.goal.gpus else ("pypi",)
        self.ranker = BuildRanker(self._finder, self.goal, sources, self.request.python)
        frameworks, self._other_requirements = partition_request(self.request, {})
        # Companions have no CUDA build of their own to select; the resolver matches them to their host.
        self._companions = [
            framework for framework in frameworks if any("host" in source.cuda for source in framework.recipe.offers)
        ]
        self.frameworks = [framework for framework in frameworks if framework not in self._companions]

    def iterate_suggestions(self, *, include_backdated: bool = False) -> Iterator[Suggestion]:
        """Yield the suggestions that are predicted to work.

        With `include_backdated`, the first is followed by the same pins resolved as of their release date, which
        avoids incompatibilities that no recipe lists.
        """
        attempts = itertools.count(1)
        suggested_keys = set()
        for options in self.ranker.rank_combinations(self.frameworks):
            # Combinations that differ only in patch releases are duplicates.
            builds = [option.build for option in options]
            key = tuple((build.version.release[:2], build.cuda, build.from_conda) for build in builds)
            if key in suggested_keys:
                continue
            if next(attempts) > _MAX_ATTEMPTS:
                return
            lock = self._resolve_options(options)
            if lock and self._meets_goal(lock):
                suggested_keys.add(key)
                yield Suggestion(self.request, lock)
                if include_backdated and (backdated := self._backdate_lock(lock)) and self._meets_goal(backdated):
                    yield Suggestion(self.request, backdated, backdated_pins=_list_changed_pins(backdated, lock))
                include_backdated = False

    def _resolve_options(self, options: Sequence[BuildOption]) -> Lock | None:
        """Lock `options`. The user's other pins are dropped only if there is no solution with them."""
        requests = [self._create_request(options, keep_pins=True), self._create_request(options, keep_pins=False)]
        for request in {request.digest: request for request in requests}.values():
            with (
                self.progress.track_activity(f"resolving {' '.join(request.packages[:6])}"),
                contextlib.suppress(ResolutionError),
            ):
                if not (lock := resolve_request(request, self.clients)).unavailable:
                    return lock
        return None

    def _meets_goal(self, lock: Lock) -> bool:
        try:
            return self.goal.is_met_by(inspect_lock(lock, self.inspector))
        except MachineError as error:
            self.ranker.fetch_errors[", ".join(map(str, lock.builds))] = str(error)
            return False

    def _create_request(self, options: Sequence[BuildOption], *, keep_pins: bool) -> StackRequest:
        builds = [option.build for option in options]
        conda_build = next((build for build in builds if build.from_conda), None)
        vendor: list[SourceName] = ["vendor"] if any(build.build_source.vendor for build in builds) else []
        cuda = conda_build.cuda if conda_build else None
        return replace(
            self.request,
            packages=tuple(sorted(self._list_requirements(options, keep_pins=keep_pins))),
            cuda=cuda if builds else self.request.cuda,
            python=self._select_python(options, keep_pins=keep_pins),
            sources=("conda-forge", *vendor, "pypi") if conda_build else ("pypi", *vendor),
        )

    def _list_requirements(self, options: Sequence[BuildOption], *, keep_pins: bool) -> Iterator[str]:
        builds = [option.build for option in options]
        changes_release = any(option.distance for option in options)
        changes_build = changes_release or any(
            build.build_source.source != "pypi" or build.build_source.extra for build in builds
        )
        rules = [*build.recipe.get_dependency_rules(str(build.version)) for build in builds]
        constraints = [Requirement(rule.requirement) for rule in rules]
        yield from map(_format_requirement, options)
        for companion in self._companions:
            keeps_pin = keep_pins and not (changes_release and companion.recipe.version_follows_host)
            yield str(companion.requirement).partition("+")[0] if keeps_pin else companion.requirement.name
        for requirement in self._other_requirements:
            name = canonicalize_name(requirement.name)
            if changes_build and name.startswith(_BUILD_COMPONENT_PREFIXES):
                continue
            has_conflict = any(
                name == constraint.name and (requirement.specifier & constraint.specifier).is_unsatisfiable()
                for constraint in constraints
            )
            yield str(requirement) if keep_pins and not has_conflict else requirement.name

    def _select_python(self, options: Sequence[BuildOption], *, keep_pins: bool) -> str | None:
        """Return the requested Python if `options` support it, or else the nearest that they do."""
        requested, supported = self.request.python, intersect_pythons(options)
        if not requested or (not options and not keep_pins):
            return None
        if not options or cuda_facts.get_minor_release(requested) in supported:
            return requested
        minor = Version(requested).minor
        return min(supported, key=lambda python: (abs(Version(python).minor - minor), -Version(python).minor))

    def _backdate_lock(self, lock: Lock) -> Lock | None:
        """Resolve the request of `lock` as of its newest pin's release. Return None if that gives no other lock."""
        release_dates = []
        for requirement in map(Requirement, lock.request.packages):
            if version := get_pinned_version(requirement):
                all_wheels = self.clients.index.list_pypi_wheels(canonicalize_name(requirement.name))
                wheels = self._finder.group_by_release(all_wheels).get(Version(version), ())
                if upload_dates := [wheel.upload_date for wheel in wheels if wheel.upload_date]:
                    release_dates.append(min(upload_dates))
        if not release_dates:
            return None
        as_of = (datetime.date.fromisoformat(max(release_dates)) + _RELEASE_GRACE_PERIOD).isoformat()
        with contextlib.suppress(ResolutionError):
            backdated = resolve_request(replace(lock.request, as_of=as_of, python=lock.python), self.clients)
            if not backdated.unavailable and backdated.digest != lock.digest:
                return backdated
        return None


def _format_requirement(option: BuildOption) -> str:
    build = option.build
    if build.from_conda:
        return f"{build.recipe.name}=={build.version}"
    extras = {extra for extra in option.framework.requirement.extras if not cuda_facts.parse_cuda_label(extra)}
    if build.build_source.extra:
        extras.add(build.build_source.extra)
    suffix = f"[{','.join(sorted(extras))}]" if extras else ""
    return f"{build.build_source.front or build.name}{suffix}=={build.version}"


def _list_changed_pins(backdated: Lock, current: Lock) -> list[str]:
    return [
        f"{wheel.name}=={wheel.version}"
        for wheel in backdated.wheels
        if current.packages.get(wheel.name, wheel.version) != wheel.version
    ]
