"""Convert one imported stack to a row of a spec."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from envbuilder.analysis.binaries.catalogue import load_catalogue
from envbuilder.commands.init.builds import assign_origins, extract_builds
from envbuilder.commands.init.frameworks import StackWithCuda, needs_vendor_index, select_releases
from envbuilder.commands.init.index_lookup import PypiLookup
from envbuilder.facts.recipes import find_recipe, get_framework_name
from envbuilder.matrix.readers.notes import NoteLog
from envbuilder.matrix.readers.requirements import PYTHON_VERSIONS, ImportedPackage, ImportedRequirements, get_pin
from envbuilder.matrix.spec.model import IndexSpec


@dataclass(frozen=True)
class ImportContext:
    """What the rows of one import share. Each row adds its indexes to `indexes`."""

    root: Path
    spec_directory: Path
    lookup: PypiLookup
    sources: Sequence[str]
    relax: bool
    indexes: dict[str, IndexSpec] = field(default_factory=dict)


@dataclass(frozen=True)
class ImportedRow:
    """An entry of `frameworks` if `framework` is set, and otherwise an entry of `stacks`."""

    requirements: ImportedRequirements
    framework: str | None
    settings: dict[str, Any]


def create_row(stack: StackWithCuda, context: ImportContext, *, as_framework: bool) -> ImportedRow:
    """Create the row for `stack`. `as_framework` requests an entry of `frameworks`, which can list several releases."""
    imported, notes, cuda = stack
    imported = _skip_conda_only_packages(imported, notes, context.lookup)
    original_requirements = _combine_requirements(imported)
    if context.relax:
        imported = copy.replace(imported, packages=[_relax_pin(package, notes) for package in imported.packages])
    imported, builds, build_dependencies = extract_builds(imported, notes, context.root, context.spec_directory)
    origins = assign_origins(imported, notes, context.indexes, context.lookup)
    requirements, framework = _combine_requirements(imported), imported.main_framework
    framework_requirements = [
        requirement
        for requirement in requirements
        if get_framework_name(requirement.name) == framework and not requirement.marker
    ]
    distribution_name = max((requirement.name for requirement in framework_requirements), key=len, default=framework)
    as_framework = as_framework and framework is not None
    pypi_names = imported.names - {framework, *origins}

    def select_from_pypi(candidates: list[Requirement]) -> list[Requirement]:
        return [requirement for requirement in candidates if get_framework_name(requirement.name) in pypi_names]

    pythons = {python for python in PYTHON_VERSIONS if f"{python}.9" in imported.python_range}
    if imported.python:
        pythons = {imported.python}
    pin = get_pin(imported.get_specifier(framework or ""))
    versions, as_of = [pin] if pin else [], None
    if as_framework and not pin:
        unconditional = [requirement for requirement in select_from_pypi(requirements) if not requirement.marker]
        versions = select_releases(imported, cuda, context.lookup.filter_pythons(unconditional, pythons))
        notes.guess(imported.name, f"{framework} is unpinned, so the row has {' and '.join(versions) or 'the newest'}")
    if versions and not all(get_pin(requirement.specifier) for requirement in select_from_pypi(requirements)):
        newest = Requirement(f"{distribution_name}=={versions[-1].partition('+')[0]}")
        if as_of := context.lookup.estimate_as_of(newest, select_from_pypi(original_requirements)):
            reason = "a date soon after its requirements were released"
            notes.guess(imported.name, f"its unpinned packages are resolved as of {as_of}", reason)
    sources = context.sources or _select_sources(imported, requirements, cuda)
    if as_framework:
        requirements = _drop_covered_by_versions(requirements, framework_requirements, versions)
    settings = {
        "versions": (versions or ["latest"]) if as_framework else None,
        "cuda": cuda,
        "python": imported.python or _select_python_limit(imported, notes, pythons, versions),
        "packages": _drop_build_dependencies(requirements, build_dependencies),
        "from": origins,
        "build": builds[0] if len(builds) == 1 and isinstance(builds[0], str) else builds,
        "apt": sorted(set(imported.apt)),
        "env": dict(imported.env),
        "pre": imported.pre,
        "as_of": as_of,
        "sources": list(sources),
    }
    settings = {key: value for key, value in settings.items() if value}
    return ImportedRow(imported, distribution_name if as_framework else None, settings)


def _skip_conda_only_packages(
    imported: ImportedRequirements, notes: NoteLog, lookup: PypiLookup
) -> ImportedRequirements:
    names = {
        package.name for package in imported.packages if package.reader == "conda" and not find_recipe(package.name)
    }
    missing_names = lookup.find_missing(names - imported.origins.keys())
    for package in imported.packages:
        if package.name in missing_names:
            notes.skip(package.line, "PyPI has no such package; from: {PACKAGE: conda-forge} takes it from there")
    return copy.replace(
        imported, packages=[package for package in imported.packages if package.name not in missing_names]
    )


def _normalize_requirement(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name) + str(requirement).removeprefix(requirement.name)


def _combine_requirements(imported: ImportedRequirements) -> list[Requirement]:
    """Return a new requirement for each package name and marker, with the frameworks first."""
    combined: dict[tuple[str, str], Requirement] = {}
    for package in imported.packages:
        requirement = Requirement(_normalize_requirement(package.requirement))
        first = combined.setdefault((requirement.name, str(requirement.marker)), requirement)
        first.specifier &= requirement.specifier
        first.extras |= requirement.extras
    for requirement in combined.values():
        exact = [clause for clause in requirement.specifier if clause.operator == "==" and "*" not in clause.version]
        if exact and exact[0].version in requirement.specifier:
            requirement.specifier = SpecifierSet(str(exact[0]))
    framework = imported.main_framework
    return sorted(
        combined.values(),
        key=lambda requirement: (get_framework_name(requirement.name) != framework, not find_recipe(requirement.name)),
    )


def _relax_pin(package: ImportedPackage, notes: NoteLog) -> ImportedPackage:
    if not get_pin(package.requirement.specifier) or find_recipe(package.name):
        return package
    notes.skip(package.line, "--relax keeps only the name")
    return package.with_specifier(SpecifierSet())


def _drop_covered_by_versions(
    requirements: list[Requirement], framework_requirements: list[Requirement], versions: list[str]
) -> list[Requirement]:
    """Keep the framework in `requirements` only for the extras and specifiers that `versions` cannot express."""
    for requirement in framework_requirements:
        is_exact = versions and "*" not in versions[0] and versions[0] in requirement.specifier
        if is_exact or [str(requirement.specifier)] == [f"=={version}" for version in versions]:
            requirement.specifier = SpecifierSet()
    return [
        requirement
        for requirement in requirements
        if requirement not in framework_requirements or requirement.specifier or requirement.extras
    ]


def _drop_build_dependencies(requirements: list[Requirement], build_dependencies: set[str]) -> list[str]:
    # The resolver selects a framework's build only from a requirement without a marker.
    redundant = {
        _normalize_requirement(requirement).partition(";")[0]
        for requirement in map(Requirement, build_dependencies)
        if not (requirement.marker and find_recipe(requirement.name))
    }
    return [text for text in map(str, requirements) if text.partition(";")[0] not in redundant]


def _select_python_limit(
    imported: ImportedRequirements, notes: NoteLog, allowed: set[str], versions: list[str]
) -> str | None:
    """Return the newest allowed Python, but only if the project excludes the one that the resolver would select."""
    if PYTHON_VERSIONS[-1] in allowed:
        return None
    entries = load_catalogue().get_entries(imported.main_framework or "")
    supported_by_version = [
        {python for entry in entries if entry.build.version in SpecifierSet(f"=={version}") for python in entry.pythons}
        for version in versions
    ]
    if versions and all(pythons and max(pythons, key=Version) in allowed for pythons in supported_by_version):
        return None
    python = max(allowed.intersection(*filter(None, supported_by_version)), key=Version, default=None)
    if python:
        notes.guess(imported.name, f"Python {python} is the newest that satisfies {imported.python_range}")
    return python


def _select_sources(imported: ImportedRequirements, requirements: list[Requirement], cuda: str | None) -> list[str]:
    if not any(needs_vendor_index(requirement, cuda) for requirement in requirements):
        return ["pypi", "conda-forge"]
    if any(package.reader == "conda" for package in imported.find_packages(imported.main_framework)):
        return ["pypi", "conda-forge", "vendor"]
    return ["pypi", "vendor", "conda-forge"]
