"""Derive the `build`, `indexes` and `from` keys of an imported stack."""

import copy
import re
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from pydantic import ValidationError

from envbuilder.commands.init.index_lookup import PypiLookup
from envbuilder.errors import InputError
from envbuilder.facts.recipes import find_recipe, get_framework_name
from envbuilder.matrix.readers.declared import DeclaredMetadata, has_build_file, read_declared_metadata
from envbuilder.matrix.readers.notes import NoteLog
from envbuilder.matrix.readers.pip import derive_index_name
from envbuilder.matrix.readers.requirements import ImportedPackage, ImportedRequirements, get_pin
from envbuilder.matrix.readers.text import SourceLine, resolve_local_install, split_url
from envbuilder.matrix.spec.model import IndexSpec, SourceBuild


class ExtractedBuilds(NamedTuple):
    # Without the packages that the builds provide.
    requirements: ImportedRequirements
    # The value of `build`: repositories first, and the project itself last.
    entries: list[Any]
    # The requirements that the builds declare themselves.
    dependencies: set[str]


def extract_builds(
    requirements: ImportedRequirements, notes: NoteLog, root: Path, spec_directory: Path
) -> ExtractedBuilds:
    builds = list({build.model_dump_json(): build for build in requirements.builds.values()}.values())
    lines: dict[Path, SourceLine] = {}
    for line in requirements.local_installs:
        lines.setdefault(resolve_local_install(line, root), line)
    local_metadata = {
        directory: metadata
        for directory in sorted(lines, key=lambda directory: directory == root.resolve())
        if (metadata := _read_local_metadata(notes, lines[directory], directory, spec_directory))
    }
    built_names = {get_framework_name(metadata.name) for metadata in local_metadata.values() if metadata.name}
    for line, build in requirements.builds.items():
        built_names.add(get_framework_name(split_url(line.text)[0].partition("[")[0] or str(build)))
    for package in requirements.packages:
        if package.name in built_names:
            notes.substitute(package.line, "a build from source")
    packages = [package for package in requirements.packages if package.name not in built_names]
    requirements = copy.replace(requirements, packages=packages)
    dependencies: set[str] = set()
    for directory, metadata in local_metadata.items():
        declared = [
            requirement
            for requirement in map(Requirement, metadata.requires)
            if not requirement.marker and get_framework_name(requirement.name) not in built_names
        ]
        # If the import changed or overrode what the project declares, `packages` replaces its dependencies.
        is_overridden = (
            directory == root.resolve()
            and not set(map(str, declared)) <= {str(package.requirement) for package in packages}
            and any(requirement.name in requirements.names for requirement in declared)
        )
        has_dependencies = not is_overridden and not lines[directory].text.startswith("--no-deps")
        builds.append(SourceBuild(path=directory.relative_to(spec_directory).as_posix(), dependencies=has_dependencies))
        if has_dependencies:
            dependencies.update(metadata.requires)
    return ExtractedBuilds(requirements, list(map(_serialize_build, builds)), dependencies)


def _serialize_build(build: SourceBuild) -> Any:
    if build.git:
        return build.model_dump(exclude_defaults=True)
    return build.path if build.dependencies else {"path": build.path, "dependencies": False}


def _read_local_metadata(
    notes: NoteLog, line: SourceLine, directory: Path, spec_directory: Path
) -> DeclaredMetadata | None:
    if not directory.is_relative_to(spec_directory):
        notes.skip(line, "only a directory inside the spec's directory can be built")
    elif not has_build_file(directory):
        notes.skip(line, "the directory has no pyproject.toml or setup.py")
    else:
        try:
            SourceBuild(path=directory.relative_to(spec_directory).as_posix())  # validates the path
            return read_declared_metadata(directory)
        except InputError, ValidationError:
            notes.skip(line, "its name or its requirements are invalid")
    return None


def assign_origins(
    requirements: ImportedRequirements, notes: NoteLog, indexes: dict[str, IndexSpec], lookup: PypiLookup
) -> dict[str, str]:
    """Return the value of `from`, and add the stack's indexes to `indexes`.

    pip takes a package from any index that has it, whereas a spec names the index.
    """
    known_origins = requirements.origins
    origins = {name: origin for name, origin in known_origins.items() if origin == "conda-forge"}
    for line, index in requirements.indexes.items():
        candidate_names = (derive_index_name(index.url) + str(number or "") for number in range(len(indexes) + 1))
        index_name = next(name for name in candidate_names if indexes.setdefault(name, index) == index)
        packages = [package for package in requirements.packages if known_origins.get(package.name) == index.url]
        if not packages:
            unassigned = [
                package
                for package in requirements.packages
                if package.name not in known_origins and package.name not in origins and not find_recipe(package.name)
            ]
            packages = _guess_index_packages(index, unassigned, lookup)
            for package in packages:
                notes.guess(line.location, f"{package.name} is taken from {index.url}")
        if not packages:
            reason = f"from: {{PACKAGE: {index_name}}} takes a package from it; UV_DEFAULT_INDEX names a mirror"
            notes.guess(line.location, f"no package is known to come from {index.url}, so all come from PyPI", reason)
        origins |= {canonicalize_name(package.requirement.name): index_name for package in packages}
    return {name: origin for name, origin in origins.items() if get_framework_name(name) in requirements.names}


def _guess_index_packages(
    index: IndexSpec, packages: list[ImportedPackage], lookup: PypiLookup
) -> list[ImportedPackage]:
    """Return the `packages` that PyPI cannot have, and those that are named in the path of a flat `index`."""
    path_words = re.findall("[a-z0-9]+", index.url.lower().partition("://")[2].partition("/")[2]) if index.flat else []
    missing_names = lookup.find_missing({package.name for package in packages})
    return [
        package
        for package in packages
        if package.name in missing_names
        or "+" in (get_pin(package.requirement.specifier) or "")
        or package.name.partition("-")[0] in path_words
    ]
