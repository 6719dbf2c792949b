"""Rank the other builds and releases of a stack's frameworks, nearest first, without downloading them."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.version import Version

from envbuilder.analysis.binaries.catalogue import CatalogueEntry, load_catalogue
from envbuilder.analysis.prediction.stack_binaries import StackBinaries
from envbuilder.commands.check.resolved_stack import ResolvedStack
from envbuilder.commands.suggest.goal import SuggestionGoal
from envbuilder.errors import MachineError
from envbuilder.facts import cuda as cuda_facts
from envbuilder.facts import gpus
from envbuilder.facts.recipes import SourceName
from envbuilder.resolution.candidates import UNMEASURED, Candidate, CandidateFinder
from envbuilder.resolution.requirements import FrameworkRequirement

# The number of builds that are combined: of the first framework, and of each further one.
_MAX_FIRST_BUILDS = 12
_MAX_FURTHER_BUILDS = 2


@dataclass(frozen=True)
class BuildOption:
    """A build for `framework`. `distance` measures how far its release is from the requested one."""

    framework: FrameworkRequirement
    build: Candidate
    distance: int
    rank: tuple[float, ...]


@dataclass
class BuildRanker:
    finder: CandidateFinder
    goal: SuggestionGoal
    sources: Sequence[SourceName]
    python: str | None
    # The error message for each source or build that could not be fetched.
    fetch_errors: dict[str, str] = field(default_factory=dict)

    def rank_combinations(self, frameworks: Sequence[FrameworkRequirement]) -> list[tuple[BuildOption, ...]]:
        """Sort by the number of changed releases, then by their distance, then by whether Python changes."""
        python = self.python and cuda_facts.get_minor_release(self.python)

        def compute_cost(options: tuple[BuildOption, ...]) -> tuple[object, ...]:
            distances = [option.distance for option in options]
            changes_python = python is not None and python not in intersect_pythons(options)
            return sum(map(bool, distances)), sum(distances), changes_python, [option.rank for option in options]

        return sorted(self._extend_combination((), frameworks), key=compute_cost)

    def _extend_combination(
        self, selected: tuple[BuildOption, ...], frameworks: Sequence[FrameworkRequirement]
    ) -> Iterator[tuple[BuildOption, ...]]:
        if not frameworks:
            yield selected
            return
        framework, *remaining = frameworks
        host = next((option.build for option in selected if option.build.recipe.name == framework.recipe.host), None)
        extended = ((*selected, option) for option in self._iterate_options(framework, host))
        branches = (
            list(self._extend_combination(options, remaining)) for options in extended if intersect_pythons(options)
        )
        for branch in itertools.islice(filter(None, branches), _MAX_FURTHER_BUILDS if selected else _MAX_FIRST_BUILDS):
            yield from branch

    def _iterate_options(self, framework: FrameworkRequirement, host: Candidate | None) -> Iterator[BuildOption]:
        builds = [
            build
            for build in self._find_builds(framework, host)
            if not build.version.is_prerelease or framework.allows_version(build.version)
        ]
        releases = sorted({Version(build.version.public) for build in builds})
        public_specifier = Requirement(str(framework.requirement).partition("+")[0]).specifier
        allowed = [release for release in releases if public_specifier.contains(release, prereleases=True)]
        requested = allowed[-1] if allowed else Version((framework.pin or "0").partition("+")[0])
        series = sorted({version.release[:2] for version in (*releases, requested)})
        options = []
        for build in builds:
            release = Version(build.version.public)
            distance = 0 if release in allowed else _compute_distance(release, requested, series)
            source_index = self.sources.index(build.build_source.source)
            cuda = float(build.cuda) if build.cuda and build.cuda != UNMEASURED else 0
            is_renamed = build.name != (framework.package or framework.recipe.name)
            rank = (distance, -releases.index(release), source_index, -cuda, is_renamed)
            options.append(BuildOption(framework, build, distance, rank))
        for option in sorted(options, key=lambda option: option.rank):
            if (host is None or self._is_compatible(option.build, host)) and self._may_meet_goal(option.build):
                yield option

    def _find_builds(self, framework: FrameworkRequirement, host: Candidate | None) -> Iterator[Candidate]:
        cuda = host.cuda if host and host.cuda != UNMEASURED else None
        for source in self.sources:
            label = f"{source} ({framework.recipe.name})"
            try:
                if label not in self.fetch_errors:
                    yield from self.finder.find_candidates(framework.recipe, source, cuda, host)
            except MachineError as error:
                self.fetch_errors[label] = str(error)

    def _is_compatible(self, build: Candidate, host: Candidate) -> bool:
        return not build.find_conflict([host]) and (not self.goal.gpus or build.can_share_cuda(host))

    def _may_meet_goal(self, build: Candidate) -> bool:
        if not self.goal.gpus:
            return (
                build.build_source.source == "pypi"
                and build.name == build.recipe.name
                and not cuda_facts.parse_cuda_label(build.build_source.extra or "")
            )
        if build.cuda is None:
            return False
        if entry := _find_catalogue_entry(build):
            return self.goal.is_met_by(ResolvedStack(StackBinaries.from_catalogue([entry])))
        if build.cuda == UNMEASURED:
            return True
        # Inspecting a build downloads gigabytes, so its toolkit must support the GPU and the driver.
        cuda = build.cuda if "." in build.cuda else f"{build.cuda}.9"
        needs_full_support = not self.goal.workload and not build.recipe.host
        for arch, driver in self.goal.gpus:
            if needs_full_support:
                is_supported = gpus.is_supported_by_toolkit(cuda, arch)
            else:
                is_supported = not gpus.requires_jit(arch, cuda) and not gpus.is_dropped_by_toolkit(cuda, arch)
            if not is_supported or not cuda_facts.is_driver_at_least(driver, cuda_facts.get_minimum_driver(build.cuda)):
                return False
        return True


def intersect_pythons(options: Sequence[BuildOption]) -> frozenset[str]:
    return frozenset.intersection(*(option.build.pythons for option in options)) if options else frozenset()


def _compute_distance(release: Version, requested: Version, series: Sequence[tuple[int, ...]]) -> int:
    """Count 1 for each patch release (at most 9), or 10 for each minor release plus 20 for each major release."""
    minor_count = abs(series.index(release.release[:2]) - series.index(requested.release[:2]))
    if not minor_count:
        return max(1, min(9, abs(release.micro - requested.micro)))
    return 10 * minor_count + 20 * abs(release.major - requested.major)


def _find_catalogue_entry(build: Candidate) -> CatalogueEntry | None:
    if build.build_source.source != "pypi":
        return None
    for entry in load_catalogue().get_entries(build.recipe.name):
        is_same_release = (build.name, str(build.version)) == (entry.build.name, entry.build.version)
        if is_same_release and build.cuda in (entry.build.cuda, UNMEASURED):
            return entry
    return None
