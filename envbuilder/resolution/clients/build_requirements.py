"""Determine the build requirements of a source distribution without running its code.

A build frontend gets part of them from the backend's `get_requires_for_build_wheel` hook. This module reads the
configuration from which the common backends compute that result.
"""

import contextlib
import re
import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from envbuilder.errors import InputError, ResolutionError
from envbuilder.matrix.readers.metadata import ProjectMetadata, read_metadata
from envbuilder.resolution.clients.sdists import read_sdist_metadata

# The minimum for the backend that PEP 517 frontends use when `build-backend` is absent.
_DEFAULT_BACKEND_REQUIREMENT = "setuptools>=40.8.0"
_HOOK_SCRIPTS = ("hatch_build.py", "pdm_build.py")


def read_build_requirements(tree: Path, sdist_file: str, candidate_names: Collection[str]) -> list[str]:
    """Return the build requirements of the source distribution that is unpacked in `tree`.

    Where a script computes requirements, the result includes each of `candidate_names` that the script mentions.
    """
    try:
        pyproject_file = tree / "pyproject.toml"
        pyproject = tomllib.loads(_read_text(pyproject_file)) if pyproject_file.is_file() else {}
        requirements = [Requirement(text) for text in _iterate_requirements(tree, pyproject, candidate_names)]
    except (tomllib.TOMLDecodeError, InvalidRequirement, AttributeError, TypeError) as error:
        raise ResolutionError(f"The build requirements of {sdist_file} are invalid: {error}") from None
    for requirement in requirements:
        if requirement.url:
            raise ResolutionError(
                f"{sdist_file} requires the build tool {requirement.name} by URL, which is not lockable."
            )
    return sorted(set(map(str, requirements)))


def _iterate_requirements(tree: Path, pyproject: dict[str, Any], candidate_names: Collection[str]) -> Iterator[str]:
    build_system, tool = pyproject.get("build-system", {}), pyproject.get("tool", {})
    backend = build_system.get("build-backend", "")
    scripts = [tree / name for name in _HOOK_SCRIPTS]
    for directory in build_system.get("backend-path", []):
        if (tree / directory).resolve().is_relative_to(tree.resolve()):
            scripts += (tree / directory).glob("*.py")

    yield from build_system.get("requires", [])
    if not backend or tool.get("pdm", {}).get("build", {}).get("run-setuptools"):
        yield _DEFAULT_BACKEND_REQUIREMENT
    if backend.startswith("hatchling"):
        yield from _iterate_hatch_requirements(tree, tool.get("hatch", {}).get("build", {}))
    elif backend.startswith("flit"):
        yield from read_sdist_metadata(tree).requires if _does_flit_import_module(tree, pyproject) else ()
    else:
        metadata = _read_setuptools_metadata(tree)
        yield from (line.text for line in metadata.build_requires)
        if any(line.text == "setup_requires" for line in metadata.dynamic_arguments):
            scripts.append(tree / "setup.py")

    words = {word for script in scripts if script.is_file() for word in re.findall(r"\w[\w.-]*", _read_text(script))}
    yield from set(map(canonicalize_name, words)) & set(candidate_names)


def _read_setuptools_metadata(tree: Path) -> ProjectMetadata:
    # If the files are invalid, the build reports it.
    with contextlib.suppress(InputError):
        return read_metadata(tree, root=tree, file_names=("setup.cfg", "setup.py"))
    return ProjectMetadata()


def _iterate_hatch_requirements(tree: Path, build_table: dict[str, Any]) -> Iterator[str]:
    for table in (build_table, build_table.get("targets", {}).get("wheel", {})):
        hooks = [hook for hook in table.get("hooks", {}).values() if hook.get("enable-by-default", True)]
        for options in (table, *hooks):
            yield from options.get("dependencies", [])
            if options.get("require-runtime-dependencies"):
                yield from read_sdist_metadata(tree).requires


def _does_flit_import_module(tree: Path, pyproject: dict[str, Any]) -> bool:
    """Return whether flit imports the module, with its dependencies, because `__version__` is not a literal."""
    project, flit = pyproject.get("project", {}), pyproject.get("tool", {}).get("flit", {})
    if "version" in project:
        return False
    module = flit.get("module", {}).get("name") or flit.get("metadata", {}).get("module") or project.get("name", "")
    stem = module.replace("-", "_").replace(".", "/")
    files = (directory / f"{stem}{suffix}" for directory in (tree, tree / "src") for suffix in (".py", "/__init__.py"))
    literal = re.compile(r"""^__version__\s*(:.*)?=\s*(["'])[^"']*\2\s*(#.*)?$""", re.MULTILINE)
    return not any(file.is_file() and literal.search(_read_text(file)) for file in files)


def _read_text(file: Path) -> str:
    return file.read_text("utf-8", "replace")
