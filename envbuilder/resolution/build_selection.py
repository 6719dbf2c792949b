"""Select one build for each framework of a stack, so that all share a CUDA version and a Python version."""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from packaging.requirements import Requirement
from packaging.version import Version

from envbuilder.errors import EnvbuilderError, ResolutionError
from envbuilder.facts import cuda as cuda_facts
from envbuilder.facts.recipes import get_framework_name
from envbuilder.matrix.plan.request import StackRequest
from envbuilder.resolution.candidates import UNMEASURED, Candidate, CandidateFinder
from envbuilder.resolution.clients.uv import ResolvedFile
from envbuilder.resolution.libraries import get_wheel_cuda_versions
from envbuilder.resolution.requirements import FrameworkRequirement, Role
from envbuilder.util.concurrency import SingleFlightCache


class NoBuildError(EnvbuilderError):
    """The release exists, but has no build for the requested CUDA version."""


@dataclass(frozen=True)
class BuildSelection:
    pythons: frozenset[str]
    builds: Mapping[str, Candidate] = field(default_factory=dict)
    skipped: Mapping[str, str] = field(default_factory=dict)


def format_versions(versions: Iterable[str]) -> str:
    return ", ".join(sorted(versions, key=Version))


def format_nearest_releases(releases: Iterable[Version], requirement: Requirement) -> str:
    """Return a sentence, to append to an error, that names the `releases` nearest to `requirement`."""
    versions = sorted(version for version in releases if not version.is_prerelease)
    bounds = [
        Version(clause.version.removesuffix(".*"))
        for clause in requirement.specifier
        if clause.operator not in ("!=", "===")
    ]
    index = bisect.bisect(versions, min(bounds)) if bounds else len(versions)
    nearest = versions[max(0, index - 2) : index + 2]
    return f" The nearest releases are {', '.join(map(str, nearest))}." if nearest else ""


class BuildSelector:
    def __init__(
        self, finder: CandidateFinder, request: StackRequest, frameworks: Sequence[FrameworkRequirement]
    ) -> None:
        self._finder = finder
        self._request = request
        self._frameworks = {framework.recipe.name: framework for framework in frameworks}
        self._candidates: SingleFlightCache[list[Candidate]] = SingleFlightCache()

    def select_builds(self, pythons: frozenset[str]) -> BuildSelection:
        frameworks = list(self._frameworks.values())
        if self._request.repair:
            try:
                return self._extend_selection(BuildSelection(pythons), frameworks, apply_rules=True)
            except NoBuildError, ResolutionError:
                pass  # the user's requirements take precedence over the recipes' rules
        return self._extend_selection(BuildSelection(pythons), frameworks, apply_rules=False)

    def _extend_selection(
        self, selection: BuildSelection, frameworks: Sequence[FrameworkRequirement], apply_rules: bool
    ) -> BuildSelection:
        """Search depth first, best candidate first. For example, an unpinned torch backtracks to fit a pinned DGL."""
        if not frameworks:
            return selection
        framework, name = frameworks[0], frameworks[0].recipe.name
        examined: list[Candidate] = []
        first_error = None
        for candidate in self._iterate_matching_candidates(framework, selection, examined):
            if not selection.pythons & candidate.pythons or (apply_rules and self._violates_rule(candidate, selection)):
                continue
            builds = {**selection.builds, name: candidate}
            try:
                extended = replace(selection, pythons=selection.pythons & candidate.pythons, builds=builds)
                return self._extend_selection(extended, frameworks[1:], apply_rules)
            except (NoBuildError, ResolutionError) as error:
                first_error = first_error or error
                if framework.pin:
                    break
        selection_error = first_error or self._create_error(framework, selection, examined)
        if framework.role != Role.COMPANION:
            raise selection_error
        skipped = {**selection.skipped, name: str(selection_error)}
        return self._extend_selection(replace(selection, skipped=skipped), frameworks[1:], apply_rules)

    def _get_sources(self, framework: FrameworkRequirement) -> Sequence[str]:
        for name, origin in self._request.origins.items():
            if get_framework_name(name) == framework.recipe.name:
                return [origin]
        return self._request.sources

    def _get_required_cuda(self, framework: FrameworkRequirement, selection: BuildSelection) -> str | None:
        if framework.has_explicit_build and (framework.role != Role.FRAMEWORK or not self._request.cuda):
            return framework.explicit_cuda
        if host := selection.builds.get(framework.recipe.host or ""):
            return host.cuda
        if not self._request.cuda and framework.role == Role.COMPANION:
            return next((build.cuda for build in selection.builds.values() if build.cuda), None)
        return self._request.cuda

    def _is_default_build(self, framework: FrameworkRequirement, candidate: Candidate) -> bool:
        """Return whether `pip install` of the requirement installs `candidate`."""
        extra = candidate.build_source.extra
        selects_cuda = extra is not None and cuda_facts.parse_cuda_label(extra) is not None
        return (
            not self._request.cuda
            and candidate.build_source.source == "pypi"
            and candidate.name == (framework.package or framework.recipe.name)
            and (
                extra in framework.requirement.extras
                if selects_cuda
                else not framework.explicit_cuda or bool(framework.package)
            )
        )

    def _iterate_matching_candidates(
        self, framework: FrameworkRequirement, selection: BuildSelection, examined: list[Candidate]
    ) -> Iterator[Candidate]:
        """Yield the matching candidates, best first. Query a source only when the earlier ones are exhausted."""
        host = selection.builds.get(framework.recipe.host or "")
        cuda = self._get_required_cuda(framework, selection)
        required_version = (
            self._get_version_for_host(framework, host) if host and framework.recipe.version_follows_host else None
        )

        lowest = self._request.lowest and any(
            clause.operator in (">=", ">", "~=", "==") for clause in framework.requirement.specifier
        )

        def get_sort_key(candidate: Candidate) -> tuple[object, ...]:
            return (
                framework.role == Role.PACKAGE and self._is_default_build(framework, candidate),
                Version(candidate.version.public) == framework.preferred_version,
                tuple(-part for part in candidate.version.release) if lowest else (),
                Version(candidate.version.public),
                Version("0" if candidate.cuda in (None, UNMEASURED) else str(candidate.cuda)),
                -len(str(candidate.version)),
            )

        for source in self._get_sources(framework):
            candidates = self._candidates.get(
                (framework.recipe.name, source, cuda, host),
                lambda: list(self._finder.find_candidates(framework.recipe, source, cuda, host)),  # noqa: B023
            )
            candidates = [build for build in candidates if framework.package in (None, build.name)]
            examined += candidates
            allowed = (build for build in candidates if framework.allows_version(build.version))
            for candidate in sorted(allowed, key=get_sort_key, reverse=True):
                is_yanked = candidate.wheels and all(wheel.yanked for wheel in candidate.wheels)
                if (is_yanked and not framework.pin) or (
                    required_version and Version(candidate.version.public) != required_version
                ):
                    continue
                if candidate.cuda == UNMEASURED:
                    examined.remove(candidate)
                    candidate = replace(candidate, cuda=self._detect_cuda(candidate))
                    examined.append(candidate)
                if self._matches_cuda(framework, candidate, cuda):
                    yield candidate

    def _matches_cuda(self, framework: FrameworkRequirement, candidate: Candidate, cuda: str | None) -> bool:
        if framework.role == Role.COMPANION and candidate.cuda is None:
            return False
        if cuda is None or candidate.supports_cuda(cuda):
            return True
        return (
            framework.role != Role.COMPANION
            and not framework.explicit_cuda
            and self._is_default_build(framework, candidate)
        )

    def _violates_rule(self, candidate: Candidate, selection: BuildSelection) -> bool:
        """Return whether a rule excludes `candidate` with a selected build, unless the user pinned both."""
        other = candidate.find_conflict(selection.builds.values())
        return other is not None and not all(self._frameworks[build.recipe.name].pin for build in (candidate, other))

    def _resolve_candidate(self, candidate: Candidate, *others: str) -> dict[str, ResolvedFile]:
        extra = f"[{candidate.build_source.extra}]" if candidate.build_source.extra else ""
        pin = f"{candidate.recipe.name}{extra}=={candidate.version.public}"
        for python in sorted(candidate.pythons, key=Version, reverse=True):
            try:
                return self._finder.clients.uv.resolve_requirements([pin, *others], self._finder.pythons[python])
            except ResolutionError:
                continue
        return {}

    def _detect_cuda(self, candidate: Candidate) -> str | None:
        return next(iter(get_wheel_cuda_versions(self._resolve_candidate(candidate))), None)

    def _get_version_for_host(self, framework: FrameworkRequirement, host: Candidate) -> Version | None:
        """Return the release that PyPI's metadata pairs with `host`: each torchvision requires one torch."""
        match = (
            None if framework.pin else self._resolve_candidate(host, framework.recipe.name).get(framework.recipe.name)
        )
        return Version(match.version) if match else None

    def _create_error(
        self, framework: FrameworkRequirement, selection: BuildSelection, examined: list[Candidate]
    ) -> EnvbuilderError:
        cuda = self._get_required_cuda(framework, selection)
        sources = " or ".join(self._get_sources(framework))
        date_clause = f" as of {self._request.as_of}" if self._request.as_of else ""
        host = selection.builds.get(framework.recipe.host or "")
        host_clause = f" that goes with {host}" if host else ""
        releases = [build for build in examined if framework.allows_version(build.version)]
        if framework.requirement.specifier.is_unsatisfiable():
            declared = ", counting what its source builds declare" if self._request.builds else ""
            return ResolutionError(
                f"The stack's requirements contradict each other{declared}: {framework.requirement}."
            )
        if not releases:
            hint = format_nearest_releases({Version(build.version.public) for build in examined}, framework.requirement)
            return ResolutionError(
                f"There is no {framework.requirement}{host_clause} for Linux on {sources}{date_clause}.{hint}"
            )
        if matching := [
            build for build in releases if build.cuda != UNMEASURED and self._matches_cuda(framework, build, cuda)
        ]:
            pythons = {python for build in matching for python in build.pythons}
            if pythons & selection.pythons:
                return NoBuildError(f"{framework.requirement} has no release{host_clause} on {sources}{date_clause}.")
            return ResolutionError(
                f"{framework.requirement} has builds for Python {format_versions(pythons) or 'below 3.6'}, "
                f"and the rest of the stack needs Python {format_versions(selection.pythons)}."
            )
        by_source = defaultdict(set)
        for build in releases:
            if build.cuda not in (None, UNMEASURED):
                by_source[build.build_source.source].add(str(build.cuda))
        builds = "; ".join(f"CUDA {format_versions(cudas)} on {source}" for source, cudas in by_source.items())
        alternatives = f"Builds exist for {builds}." if builds else f"On {sources} it has CPU-only builds."
        build_kind = f"CUDA {cuda}" if cuda else "GPU"
        return NoBuildError(
            f"{framework.requirement} has no {build_kind} build{host_clause}{date_clause}. {alternatives}"
        )
