"""Resolve a request to a lock. Pinned versions never change; unpinned ones are selected so that the stack works."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import replace
from functools import partial

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from envbuilder.errors import ResolutionError, format_spelling_hint
from envbuilder.facts import cuda as cuda_facts
from envbuilder.facts.recipes import DependencyRule, find_recipe, get_framework_name, load_recipes
from envbuilder.matrix.plan.request import StackRequest
from envbuilder.resolution import libraries
from envbuilder.resolution.build_selection import (
    BuildSelection,
    BuildSelector,
    NoBuildError,
    format_nearest_releases,
    format_versions,
)
from envbuilder.resolution.candidates import CandidateFinder
from envbuilder.resolution.clients.clients import Clients
from envbuilder.resolution.clients.uv import ResolutionPolicy
from envbuilder.resolution.errors import SolverError, replace_message
from envbuilder.resolution.libraries import CondaPackages, Wheels
from envbuilder.resolution.model import CondaPackage, FrameworkBuild, Lock, Repair, SuppliedLibraries, Wheel
from envbuilder.resolution.requirements import FrameworkRequirement, Role, partition_request
from envbuilder.resolution.sdist_fallback import resolve_wheels
from envbuilder.resolution.solver import SolverInput, get_pypi_name, solve_stack

OLDEST_PYTHON = Version("3.6")


def resolve_request(request: StackRequest, clients: Clients, *, with_libraries: bool = True) -> Lock:
    policy = ResolutionPolicy(request.overrides, request.lowest, request.pre)
    finder = CandidateFinder(clients, list_available_pythons(request, clients), request.as_of, request.origins, policy)
    create_resolver = partial(_StackResolver, request, finder, with_libraries)
    try:
        try:
            lock = create_resolver({}).create_lock()
        except ResolutionError:
            # Another package may require an older release of an unpinned framework.
            implied = create_resolver({}).find_compatible_versions()
            if not implied:
                raise
            return create_resolver(implied).create_lock()
        selected_names = {build.framework for build in lock.builds}
        implied = _select_frameworks({wheel.name: wheel.version for wheel in lock.wheels})
        if lock.cuda_built:
            # TensorFlow 2.12 requires JAX, whose default build is CPU-only and needs no CUDA selection.
            implied = {
                name: version
                for name, version in implied.items()
                if load_recipes()[name].host or not _is_cpu_build(name, version)
            }
        if not set(implied) <= selected_names:
            lock = create_resolver(implied).create_lock()
        cuda = lock.get_attributes().cuda
        if request.cuda and cuda and not lock.cuda_built and not cuda_facts.versions_match(cuda, request.cuda):
            raise NoBuildError(f"These packages have no CUDA {request.cuda} build. On pypi they bring CUDA {cuda}.")
    except NoBuildError as error:
        return Lock(request=request, unavailable=str(error))
    return lock


def _is_cpu_build(framework: str, version: Version) -> bool:
    sources = (source for source in load_recipes()[framework].offers if source.cuda == ("none",))
    return any(source.provides(framework, str(version), None) for source in sources)


def _select_frameworks(versions: Mapping[str, str]) -> dict[str, Version]:
    return {get_framework_name(name): Version(version) for name, version in versions.items() if find_recipe(name)}


def list_available_pythons(request: StackRequest, clients: Clients) -> dict[str, str]:
    """Map each minor release to its newest full version, because uv reads 3.6 as 3.6.0."""
    records = [
        record for record in clients.conda.search_records("python") if re.fullmatch(r"3\.\d+\.\d+", record.version)
    ]
    records = sorted(
        (record for record in records if Version(record.version) >= OLDEST_PYTHON),
        key=lambda record: Version(record.version),
    )
    pythons = {cuda_facts.get_minor_release(record.version): record.version for record in records}
    if request.python:
        if not any(cuda_facts.versions_match(record.version, request.python) for record in records):
            raise ResolutionError(
                f"conda-forge has no Python {request.python}. It has {format_versions(set(pythons))}."
            )
    elif request.as_of:
        released = {
            cuda_facts.get_minor_release(record.version)
            for record in records
            if (record.upload_date or "") <= request.as_of
        }
        pythons = {minor: full for minor, full in pythons.items() if minor in released or minor == str(OLDEST_PYTHON)}
    return pythons


class _StackResolver:
    def __init__(
        self, request: StackRequest, finder: CandidateFinder, with_libraries: bool, implied: Mapping[str, Version]
    ) -> None:
        self.request = request
        self.finder = finder
        self.with_libraries = with_libraries
        self.frameworks, self.other_requirements = partition_request(request, implied)

    def create_lock(self) -> Lock:
        releases = self._list_release_pythons()
        pythons = self._select_pythons(releases)
        first_error = None
        for frameworks, apply_limits, note in self._iterate_attempts():
            selection = BuildSelector(self.finder, self.request, frameworks).select_builds(pythons)
            try:
                lock = self._lock_selection(selection, releases, apply_limits)
            except ResolutionError as error:
                first_error = first_error or error
                continue
            dropped = {framework.recipe.name for framework in self.frameworks} - {
                framework.recipe.name for framework in frameworks
            }
            reason = " ".join(str(first_error).split())
            left_out = lock.left_out | dict.fromkeys(dropped, f"Its GPU build does not resolve here. {reason}")
            notes = lock.notes + ((f"{note}: {reason}",) if note else ())
            return replace(lock, left_out=dict(sorted(left_out.items())), notes=notes)
        assert first_error
        raise self._add_hints(first_error)

    def find_compatible_versions(self) -> dict[str, Version]:
        """Return the versions that uv selects for the unpinned frameworks when it resolves everything at once."""
        on_pypi = [
            framework
            for framework in self.frameworks
            if not framework.recipe.host or framework.recipe.version_follows_host
        ]
        if all(framework.pin for framework in on_pypi):
            return {}
        requirements = [re.sub(r"\+[\w.]+", "", str(framework.requirement)) for framework in on_pypi]
        requirements += map(str, self.other_requirements)
        for python in sorted(self._select_pythons(self._list_release_pythons()), key=Version, reverse=True):
            with contextlib.suppress(ResolutionError):
                wheels = resolve_wheels(self.finder, requirements, self.finder.pythons[python], [], {})
                return _select_frameworks({name: wheel.version for name, wheel in wheels.items()})
        return {}

    def _iterate_attempts(self) -> Iterator[tuple[Sequence[FrameworkRequirement], bool, str | None]]:
        """Yield the frameworks, whether to apply the recipes' limits, and a note, from the strictest attempt on."""
        yield self.frameworks, self.request.repair, None
        essential = [framework for framework in self.frameworks if framework.role != Role.COMPANION or framework.pin]
        if len(essential) < len(self.frameworks):
            yield essential, self.request.repair, None
        if self.request.repair and self.frameworks:
            yield self.frameworks, False, "The recipes' limits were dropped, because with them"

    def _list_release_pythons(self) -> dict[str, list[frozenset[str]]]:
        """Map each non-framework requirement to the Pythons of each allowed release, the preferred release first."""

        def list_pythons(requirement: Requirement) -> list[frozenset[str]]:
            name = canonicalize_name(requirement.name)
            if self.request.origins.get(name) == "conda-forge":
                return []
            releases = self.finder.group_by_release(self.finder.list_wheels(name))
            lowest = self.request.lowest and ">" in str(requirement.specifier)
            allowed = sorted(requirement.specifier.filter(releases, self.request.pre or None), reverse=not lowest)
            return [pythons for version in allowed if (pythons := self.finder.get_supported_pythons(releases[version]))]

        unconditional = [requirement for requirement in self.other_requirements if not requirement.marker]
        with ThreadPoolExecutor(8) as pool:
            return dict(zip(map(str, unconditional), pool.map(list_pythons, unconditional), strict=True))

    def _select_pythons(self, releases: Mapping[str, list[frozenset[str]]]) -> frozenset[str]:
        requested = self.request.python
        pythons = frozenset([cuda_facts.get_minor_release(requested)] if requested else self.finder.pythons)
        for requirement, by_release in releases.items():
            available = frozenset[str]().union(*by_release)
            if available and not available & pythons:
                raise ResolutionError(
                    f"{requirement} has builds for Python {format_versions(available)}, "
                    f"and the rest of the stack needs Python {format_versions(pythons)}."
                )
            pythons &= available or pythons
        return pythons

    def _lock_selection(
        self, selection: BuildSelection, releases: Mapping[str, list[frozenset[str]]], apply_limits: bool
    ) -> Lock:
        # On a Python that is too new for it, an unpinned package would resolve to an obsolete release.
        newest = [
            next((supported for supported in by_release if supported & selection.pythons), selection.pythons)
            for by_release in releases.values()
        ]
        order = sorted(
            selection.pythons,
            key=lambda python: (sum(python in supported for supported in newest), Version(python)),
            reverse=True,
        )
        builds = [
            (framework, selection.builds[framework.recipe.name])
            for framework in self.frameworks
            if framework.recipe.name in selection.builds
        ]
        rules, notes = self._select_rules(selection)
        applied_rules = [rule for rule in rules if rule.add or apply_limits]
        solver_input = SolverInput(
            self.finder, "", self.request.cuda, builds, self.other_requirements, applied_rules, self.with_libraries
        )
        errors = []
        for python in order:
            try:
                return self._assemble_lock(
                    solver_input,
                    selection,
                    notes,
                    *solve_stack(replace(solver_input, python=self.request.python or python)),
                )
            except ResolutionError as error:
                errors.append(error)
                if not (isinstance(error, SolverError) and error.depends_on_python):
                    break
        raise errors[0]

    def _select_rules(self, selection: BuildSelection) -> tuple[list[DependencyRule], list[str]]:
        """Return the recipes' rules that the user's requirements allow, and a note for each overridden one."""
        rules, notes = [], []
        for build in selection.builds.values() if self.request.repair else ():
            for rule in build.recipe.get_dependency_rules(str(build.version)):
                required = Requirement(rule.requirement)
                name = get_framework_name(required.name)
                user_requirements = [
                    requirement
                    for requirement in self.other_requirements
                    if canonicalize_name(requirement.name) == name
                ]
                if other := selection.builds.get(name):
                    overruled = not required.specifier.contains(other.version.public, prereleases=True)
                else:
                    overruled = any(
                        (requirement.specifier & required.specifier).is_unsatisfiable()
                        for requirement in user_requirements
                    )
                if overruled:
                    notes.append(f"The stack's own pin overrules {rule.requirement} ({rule.reason}).")
                elif not other and not (rule.add and user_requirements):
                    rules.append(rule)
        return rules, notes

    def _assemble_lock(
        self,
        solver_input: SolverInput,
        selection: BuildSelection,
        notes: list[str],
        conda: CondaPackages,
        wheels: Wheels,
        supplied: SuppliedLibraries,
    ) -> Lock:
        builds = [build for _, build in sorted(solver_input.builds, key=lambda pair: pair[0].role)]
        index = self.finder.clients.index
        locations = {
            name: (index_name, index.get_package_page(index_name, name))
            for name in wheels
            if (index_name := self.finder.get_custom_index(name))
        }
        locations |= {
            build.name: (build.build_source.vendor, build.page) for build in builds if build.build_source.vendor
        }
        installed_names = {*wheels, *map(get_pypi_name, conda.values())}
        repairs = {
            rule.requirement: rule.reason
            for rule in solver_input.rules
            if Requirement(rule.requirement).name in installed_names
        }
        repairs |= self._get_framework_repairs(selection)
        return Lock(
            request=self.request,
            python=conda["python"].version,
            cuda_built=next((build.cuda for build in builds if build.cuda), None),
            cuda_libraries=(*libraries.get_wheel_cuda_versions(wheels), *libraries.get_conda_cuda_versions(conda)),
            builds=tuple(
                FrameworkBuild(
                    framework=build.recipe.name,
                    name=build.name,
                    version=str(build.version),
                    source=build.build_source.source,
                    cuda=build.cuda,
                )
                for build in builds
            ),
            repairs=tuple(Repair(requirement=text, reason=reason) for text, reason in sorted(repairs.items())),
            supplied=supplied,
            left_out=dict(selection.skipped),
            notes=tuple(notes),
            conda=tuple(CondaPackage.from_record(record, get_pypi_name(record)) for _, record in sorted(conda.items())),
            wheels=tuple(
                Wheel(
                    name=name,
                    version=wheel.version,
                    file=wheel.file,
                    sha256=wheel.sha256,
                    size=wheel.size,
                    vendor=locations[name][0] if name in locations else None,
                    page=locations[name][1] if name in locations else None,
                )
                for name, wheel in sorted(wheels.items())
            ),
        )

    def _get_framework_repairs(self, selection: BuildSelection) -> dict[str, str]:
        """Return the rules that were satisfied by selecting the build of an unpinned framework."""
        requested = self.request.get_attributes().versions
        return {
            rule.requirement: rule.reason
            for build in (selection.builds.values() if self.request.repair else ())
            for rule in build.recipe.get_dependency_rules(str(build.version))
            if (name := Requirement(rule.requirement).name) in selection.builds
            and (name not in requested if rule.add else not requested.get(name))
        }

    def _add_hints(self, error: ResolutionError) -> ResolutionError:
        """Append a spelling suggestion for an unknown package, and the nearest releases for an unmatched version."""
        spelling_hint = nearest_releases = ""
        if isinstance(error, SolverError):
            if error.missing_names and not find_recipe(error.missing_names[0]):
                spelling_hint = format_spelling_hint(error.missing_names[0], load_recipes())
            for requirement in self.other_requirements:
                name = canonicalize_name(requirement.name)
                if requirement.specifier and name in error.unmatched_names:
                    releases = self.finder.group_by_release(self.finder.list_wheels(name))
                    nearest_releases = format_nearest_releases(releases, requirement)
        return replace_message(error, str(error).removesuffix(".") + (spelling_hint or ".") + nearest_releases)
