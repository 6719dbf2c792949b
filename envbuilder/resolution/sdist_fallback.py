"""Resolve wheels, and fall back to a source distribution for a release that has no usable wheel."""

from dataclasses import replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from envbuilder.facts.recipes import find_recipe
from envbuilder.resolution.candidates import CandidateFinder
from envbuilder.resolution.clients.index import IndexFile
from envbuilder.resolution.clients.sdists import read_sdist_metadata
from envbuilder.resolution.clients.uv import ResolvedFile
from envbuilder.resolution.errors import SolverError
from envbuilder.resolution.libraries import Wheels

# Each attempt is a download, and uv reports a whole version range when none of its releases has wheels.
_MAX_RELEASE_ATTEMPTS = 5


def resolve_wheels(
    finder: CandidateFinder, requirements: list[str], python: str, constraints: list[str], provided: dict[str, str]
) -> Wheels:
    sdist_requirements: dict[ResolvedFile, tuple[str, ...]] = {}
    # A framework's override has selected its build already, and must not replace that pin.
    framework_pins = {Requirement(text).name: text for text in requirements if find_recipe(Requirement(text).name)}
    overrides = [
        framework_pins.get(canonicalize_name(Requirement(text).name), text) for text in finder.policy.overrides
    ]
    policy = replace(finder.policy, overrides=overrides)
    while True:
        try:
            return finder.clients.uv.resolve_requirements(
                requirements,
                python,
                constraints=constraints,
                provided=provided,
                sdist_requirements=sdist_requirements,
                as_of=finder.as_of,
                policy=policy,
            )
        except SolverError as error:
            sdists = {
                _find_next_sdist(finder, text, python, [*requirements, *constraints], set(sdist_requirements))
                for text in error.requirements_without_wheels
            }
            if not any(sdists):
                raise
            for sdist in filter(None, sdists):
                tree = finder.clients.sdists.fetch_source_tree(sdist.name, sdist.file, sdist.sha256)
                sdist_requirements[sdist] = read_sdist_metadata(tree).requires


def _find_next_sdist(
    finder: CandidateFinder, requirement_text: str, python: str, other_requirements: list[str], tried: set[ResolvedFile]
) -> ResolvedFile | None:
    try:
        requirement = Requirement(requirement_text)
    except InvalidRequirement:
        return None
    name = canonicalize_name(requirement.name)
    for other in map(Requirement, other_requirements):
        if canonicalize_name(other.name) == name and not other.marker:
            requirement.specifier &= other.specifier
    # If another Python has compiled wheels, that Python must be selected. Pure Python needs no compiler.
    compiled = finder.group_by_release(
        file for file in finder.clients.index.list_pypi_wheels(name) if not file.file.endswith("-any.whl")
    )
    if any(finder.get_supported_pythons(compiled[version]) for version in requirement.specifier.filter(compiled)):
        return None
    releases = finder.group_by_release(
        file for file in finder.clients.index.list_sdists(name) if file.supports_python(python) and file.sha256
    )
    newest_first = sorted(requirement.specifier.filter(releases), reverse=True)
    untried = (file for version in newest_first if (file := _create_resolved_file(releases[version][0])) not in tried)
    return next(untried, None) if sum(file.name == name for file in tried) < _MAX_RELEASE_ATTEMPTS else None


def _create_resolved_file(file: IndexFile) -> ResolvedFile:
    return ResolvedFile(file.name, str(file.version), file.file, file.url, file.sha256 or "", 0)
