"""Determine the framework builds that an input refers to, and split or resolve the lines that conflict."""

import copy
from collections import defaultdict
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from envbuilder.analysis.binaries.catalogue import load_catalogue
from envbuilder.commands.init.index_lookup import PypiLookup, has_upper_bound
from envbuilder.facts import cuda as cuda_facts
from envbuilder.facts.recipes import Recipe, find_recipe, get_by_release, load_recipes
from envbuilder.matrix.readers.notes import NoteLog
from envbuilder.matrix.readers.pip import EXCLUDED_BY_MARKER, evaluate_marker
from envbuilder.matrix.readers.reader import finalize_requirements
from envbuilder.matrix.readers.requirements import (
    PYTHON_VERSIONS,
    ImportedPackage,
    ImportedRequirements,
    ImportedStack,
    get_pin,
)
from envbuilder.matrix.spec.fields import Cuda, validate_option


class StackWithCuda(NamedTuple):
    requirements: ImportedRequirements
    notes: NoteLog
    cuda: str | None


def assign_cuda(requirements: ImportedRequirements, notes: NoteLog) -> list[StackWithCuda]:
    """Select the stack's CUDA release. A framework that has no build for it moves to a separate stack."""
    hint, main_framework = requirements.cuda_hint, requirements.main_framework
    cuda = hint.cuda if hint else None
    for package in requirements.find_packages(main_framework):
        if label_cuda := cuda_facts.parse_cuda_label(_get_local_label(package)):
            hint, cuda = None, validate_option(Cuda, label_cuda, str(package.line.location))
            break
    requirements.log_cuda_choice(notes, hint, cuda)
    separate_stacks = []
    for name in sorted(requirements.names & load_recipes().keys()):
        fixed_cuda = _get_fixed_cuda(requirements, name)
        if not fixed_cuda or (cuda and cuda_facts.versions_match(cuda, fixed_cuda)):
            continue
        location = requirements.find_packages(name)[0].line.location
        text = f"{name}{requirements.get_specifier(name)} is built only for CUDA {fixed_cuda}"
        if name == main_framework:
            notes.guess(location, text, f"so it replaces CUDA {cuda}" if cuda else "")
            cuda = fixed_cuda if cuda else None
        elif cuda and 11 <= cuda_facts.get_major_version(fixed_cuda) == cuda_facts.get_major_version(cuda):
            notes.guess(location, text, "so each framework keeps its own")
            cuda = None
        elif cuda:
            notes.guess(location, text, f"so it has a separate stack from that of CUDA {cuda}")
            requirements, separate = _split_framework(requirements, name)
            separate_stacks.append(StackWithCuda(separate, NoteLog(), fixed_cuda))
    packages = [_strip_local_label(package, notes, cuda) for package in requirements.packages]
    return [StackWithCuda(copy.replace(requirements, packages=packages), notes, cuda), *separate_stacks]


def _get_fixed_cuda(requirements: ImportedRequirements, name: str) -> str | None:
    """Return the CUDA release of a pinned framework, such as TensorFlow, that has one GPU build for each release."""
    sources, pin = load_recipes()[name].offers, get_pin(requirements.get_specifier(name))
    is_cpu_build = any("cpu" in package.requirement.name for package in requirements.find_packages(name))
    if not pin or is_cpu_build or any(source.vendor for source in sources):
        return None
    return next(
        filter(None, (get_by_release(source.cuda_by_release, pin.removesuffix(".*")) for source in sources)), None
    )


def _split_framework(
    requirements: ImportedRequirements, name: str
) -> tuple[ImportedRequirements, ImportedRequirements]:
    """Return the requirements without the framework `name`, and the requirements with no other framework."""
    remaining = [package for package in requirements.packages if not package.name.startswith(name)]
    separate = [package for package in requirements.packages if package.name == name or not find_recipe(package.name)]
    return (
        copy.replace(requirements, packages=remaining),
        copy.replace(requirements, packages=separate, name=f"{requirements.name.rsplit('.', 1)[0]}-{name}"),
    )


def _get_local_label(package: ImportedPackage) -> str:
    return (get_pin(package.requirement.specifier) or "").partition("+")[2]


def _strip_local_label(package: ImportedPackage, notes: NoteLog, cuda: str | None) -> ImportedPackage:
    """Remove a label such as +cu111, because the row's `cuda` selects the same build from any source."""
    label = _get_local_label(package)
    label_cuda = cuda_facts.parse_cuda_label(label)
    if label and find_recipe(package.name) and label_cuda in (cuda, None):
        package = package.with_specifier(SpecifierSet(str(package.requirement.specifier).replace(f"+{label}", "")))
        build = f"with cuda: {cuda}" if label_cuda else "in its CUDA build"
        notes.substitute(package.line, f"{package.requirement} {build}")
    return package


def select_releases(requirements: ImportedRequirements, cuda: str | None, pythons: Collection[str]) -> list[str]:
    """Select up to two releases of an unpinned framework.

    One is the newest. The other is the newest for an older CUDA major release, or else the oldest.
    """
    recipe = load_recipes()[requirements.main_framework or ""]
    if any(_constrains_release(package, recipe) for package in requirements.packages):
        return []
    listed = [package.requirement for package in requirements.find_packages(recipe.name)]
    cuda = cuda or cuda_facts.parse_cuda_label(
        " ".join(word for entry in listed for word in (entry.name, *entry.extras))
    )
    specifier = requirements.get_specifier(recipe.name)
    builds = [
        entry.build
        for entry in load_catalogue().get_entries(recipe.name)
        if entry.build.cuda and cuda_facts.versions_match(entry.build.cuda, cuda or entry.build.cuda)
        if entry.build.version in specifier and set(entry.pythons) & set(pythons)
    ]
    builds.sort(key=lambda build: (Version(build.version), Version(build.cuda or "0")))
    newest_by_series = {cuda_facts.get_minor_release(build.version): build for build in builds}
    cuda_majors = {
        build.version: cuda_facts.get_major_version(build.cuda or "0") for build in newest_by_series.values()
    }
    # conda-forge has no nvcc before CUDA 12.
    versions_with_nvcc = [version for version, major in cuda_majors.items() if major >= 12]
    versions = versions_with_nvcc if len(versions_with_nvcc) > 1 else list(cuda_majors)
    older = [version for version in versions if cuda_majors[version] < [*cuda_majors.values()][-1]]
    return [*(older[-1:] or versions[:-1][:1]), *versions[-1:]]


def _constrains_release(package: ImportedPackage, framework_recipe: Recipe) -> bool:
    """Return whether `package` restricts the framework's releases in a way that only the resolver can evaluate."""
    recipe = find_recipe(package.name)
    if recipe and recipe.host and any(source.links_to_host for source in recipe.offers):
        return True
    is_related = (recipe and recipe.host) or any(fnmatchcase(package.name, glob) for glob in framework_recipe.parts)
    return bool(is_related) and has_upper_bound(package.requirement)


def needs_vendor_index(requirement: Requirement, cuda: str | None) -> bool:
    """Return whether the vendor's index may have a build for `requirement` that PyPI lacks."""
    recipe, pin = find_recipe(requirement.name), get_pin(requirement.specifier) or ""
    if not recipe or not any(source.vendor and not source.with_host_source for source in recipe.offers):
        return False
    if "+" in pin or not any(source.source == "pypi" for source in recipe.offers):
        return True
    if not (cuda := cuda_facts.parse_cuda_label(requirement.name) or cuda):
        return False
    builds = [entry.build for entry in load_catalogue().get_entries(recipe.name)]
    available = [build.cuda for build in builds if build.version in requirement.specifier]
    available += [get_by_release(source.cuda_by_release, pin.removesuffix(".*")) for source in recipe.offers if pin]
    return not any(release and cuda_facts.versions_match(release, cuda) for release in available)


def split_by_marker(requirements: ImportedRequirements, notes: NoteLog, lookup: PypiLookup) -> list[ImportedStack]:
    """If markers select the framework's release, return a stack for each release, with a Python that matches."""
    framework_packages = requirements.find_packages(requirements.main_framework)
    conditional_packages = [package for package in framework_packages if package.requirement.marker]
    if requirements.python or not any(package.requirement.specifier for package in conditional_packages):
        return [ImportedStack(requirements, notes)]
    pythons_by_lines: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for python in PYTHON_VERSIONS:
        lines = tuple(package.line.text for package in framework_packages if _applies_to(package, python))
        if lines and f"{python}.9" in requirements.python_range:
            pythons_by_lines[lines].append(python)
    stacks = []
    for pythons in pythons_by_lines.values():
        python, stack_notes = _select_python(requirements, pythons, lookup), NoteLog(notes)
        name = f"{Path(requirements.name).stem}-py{python.replace('.', '')}"
        variant = finalize_requirements(copy.replace(requirements, name=name, python=python), stack_notes)
        excluded = [package for package in requirements.packages if not _applies_to(package, python)]
        for package in conditional_packages:
            if _applies_to(package, python):
                stack_notes.guess(package.line.location, f"{package.line.text} has a stack with Python {python}")
        stacks.append(ImportedStack(_remove_packages(variant, excluded), stack_notes))
    # A line counts as skipped only if no stack has it.
    for stack in stacks:
        stack.notes[:] = [
            note
            for note in stack.notes
            if note.reason != EXCLUDED_BY_MARKER or all(note in other.notes for other in stacks)
        ]
    return stacks or [ImportedStack(requirements, notes)]


def _applies_to(package: ImportedPackage, python: str) -> bool:
    return True in evaluate_marker(package.requirement.marker, [python])


def _select_python(requirements: ImportedRequirements, pythons: list[str], lookup: PypiLookup) -> str:
    """Return the newest of `pythons` for which the requirements have builds."""
    framework = requirements.main_framework or ""
    packages = [package for package in requirements.packages if all(_applies_to(package, python) for python in pythons)]
    specifiers = (str(package.requirement.specifier) for package in packages if package.name == framework)
    releases = SpecifierSet(",".join(specifier.partition("+")[0] for specifier in specifiers))
    entries = load_catalogue().get_entries(framework)
    # Each filter applies unless it would leave no version.
    for supported in (
        {python for entry in entries for python in entry.pythons},
        {python for entry in entries if entry.build.version in releases for python in entry.pythons},
        lookup.filter_pythons([package.requirement for package in packages], pythons),
    ):
        pythons = [python for python in pythons if python in supported] or pythons
    return pythons[-1]


def keep_later_pins(requirements: ImportedRequirements, notes: NoteLog) -> ImportedRequirements:
    """Drop each line that conflicts with a later one, as if they were installed in turn. pip would reject the file."""
    specifiers: dict[tuple[str, str], SpecifierSet] = defaultdict(SpecifierSet)
    overridden = []
    for package in reversed(requirements.packages):
        requirement = package.requirement
        key = (canonicalize_name(requirement.name), str(requirement.marker))
        if key in specifiers and (specifiers[key] & requirement.specifier).is_unsatisfiable():
            reason = "the two conflict, and the later line takes precedence"
            notes.substitute(package.line, f"{requirement.name}{specifiers[key]}", reason)
            overridden.append(package)
        else:
            specifiers[key] &= requirement.specifier
    return _remove_packages(requirements, overridden)


def _remove_packages(requirements: ImportedRequirements, removed: Sequence[ImportedPackage]) -> ImportedRequirements:
    """Remove the `removed` packages, and the CUDA hints from their lines."""
    lines, ids = {package.line for package in removed}, set(map(id, removed))
    return copy.replace(
        requirements,
        packages=[package for package in requirements.packages if id(package) not in ids],
        cuda_hints=[hint for hint in requirements.cuda_hints if hint.line not in lines],
    )
