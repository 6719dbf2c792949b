"""Select the reader for a file. This is the entry point for `init --from`, `check -r` and `suggest -r`."""

import copy
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from envbuilder.errors import InputError
from envbuilder.facts.recipes import find_recipe
from envbuilder.matrix.readers.commands import CommandReader
from envbuilder.matrix.readers.conda import add_conda_spec, read_environment
from envbuilder.matrix.readers.hints import read_prose
from envbuilder.matrix.readers.metadata import ProjectMetadata, translate_poetry_table
from envbuilder.matrix.readers.notes import NoteLog
from envbuilder.matrix.readers.pip import EXCLUDED_BY_MARKER, add_pip_line, evaluate_marker
from envbuilder.matrix.readers.requirements import ImportedRequirements, ImportedStack, RequirementsBuilder
from envbuilder.matrix.readers.text import Location, SourceLine, expand_includes, iterate_logical_lines, read_text
from envbuilder.util.redaction.urls import strip_url_credentials_and_query

_COMMAND_FILE = re.compile(r"(?i).*(dockerfile|containerfile).*|.*\.(md|rst|sh)|(readme|install)(\.txt)?")
# Headings, prompts and warnings in text that was copied from a terminal.
_TERMINAL_NOISE = re.compile(
    r"(Package|Name)\s+Version\b|[-─\s]{5,}$|```|@EXPLICIT|\[notice\]|WARNING:|DEPRECATION:|You (are using|should)"
    r"|List of packages in|(.{0,200}[$>%] ?)?(pip3?|conda|mamba|micromamba) (freeze|list)\b"
)
_CONDA_PACKAGE_URL = re.compile(r"\w+://\S+/([^/\s]+)-([^-/\s]+)-([^-/\s]+)\.(?:conda|tar\.bz2)(?:#\S+)?")
# What messages show in place of a file name for a command-line argument.
_ARGUMENT_LOCATION = Location(Path("requirement"))


def parse_requirements(arguments: Sequence[str], files: Sequence[Path], python: str | None) -> ImportedStack:
    """Read `arguments` and `files` as one pip command would. `python`, a minor release, overrides theirs."""
    builder = RequirementsBuilder()
    for text in arguments:
        add_pip_line(builder, SourceLine(_ARGUMENT_LOCATION, text))
    for file in files:
        # Conflicts between files are kept, because pip would reject them too.
        other = read_file(file)
        packages, other.packages = other.packages, []
        builder.merge(other)
        builder.packages += packages
    builder.python = python or builder.python
    requirements, notes = builder.build()
    return ImportedStack(finalize_requirements(requirements, notes), notes)


def finalize_requirements(requirements: ImportedRequirements, notes: NoteLog) -> ImportedRequirements:
    """Apply the constraints, and evaluate markers if the Python version is known. Call it after all files are read."""
    names, framework = requirements.names, requirements.main_framework
    candidates = list(requirements.packages)
    for constraint in requirements.constraints:
        if constraint.name in names or (find_recipe(constraint.name) and constraint.name == framework):
            candidates.append(constraint)
        else:
            notes.skip(constraint.line, "a constraint on a package that is not listed")
    packages = []
    for package in candidates:
        marker, python = package.requirement.marker, requirements.python
        marker_values = evaluate_marker(marker, [python]) if marker and python else None
        if marker_values == {False}:
            notes.skip(package.line, EXCLUDED_BY_MARKER)
        else:
            packages.append(package.without_marker() if marker_values == {True} else package)
    return copy.replace(requirements, packages=packages, constraints=())


def read_file(file: Path, root: Path | None = None) -> RequirementsBuilder:
    """Read `file` in the format that its name or content indicates. Paths in commands are relative to `root`."""
    text = read_text(file)
    if file.name == "Pipfile":
        return _read_pipfile(file, text)
    if file.suffix.lower() in (".toml", ".cfg", ".py"):
        metadata = ProjectMetadata()
        metadata.read(file)
        return convert_metadata(metadata)
    if file.suffix.lower() in (".yml", ".yaml") or re.search(r"(?m)^dependencies:\s*$", text):
        return read_environment(file, text)
    if not _COMMAND_FILE.fullmatch(file.name):
        return _read_package_list(file, text)
    reader = CommandReader(file, root or file.parent, read_file)
    builder = reader.read(text)
    if reader.is_document and not builder.is_pinned:
        builder.merge(read_prose(file, text))
    return builder


def convert_metadata(metadata: ProjectMetadata) -> RequirementsBuilder:
    builder = RequirementsBuilder()
    for line in metadata.links:
        is_links_page = re.match("https?://", line.text) and "#egg=" not in line.text
        add_pip_line(builder, line.with_text(f"-f {line.text}") if is_links_page else line)
    for line in metadata.requires:
        add_pip_line(builder, line)
    index_urls = {index.url for index in builder.indexes.values()}
    for name, url in metadata.origins.items():
        if (public_url := strip_url_credentials_and_query(url)) in index_urls:
            builder.origins[canonicalize_name(name)] = public_url
    if python := metadata.python:
        try:
            builder.add_python(SpecifierSet(re.sub(r"(?<=[<>])(=?[\d.]+?)\.\*", r"\1", python.text)), python)
        except InvalidSpecifier:
            builder.notes.skip(python, "not a range of Python versions")
    for line in metadata.dynamic_arguments:
        builder.notes.skip(line, "part of it is known only when the file is run")
    return builder


def _read_pipfile(file: Path, text: str) -> RequirementsBuilder:
    try:
        content = tomllib.loads(text)
        lines = translate_poetry_table(content.get("packages", {}))
        lines += [f"python=={version}" for version in content.get("requires", {}).values()]
        indexes = [index for index in content.get("source", []) if index.get("name") != "pypi"]
        lines += [f"--extra-index-url {index['url']}" for index in indexes]
    except tomllib.TOMLDecodeError, AttributeError, TypeError, KeyError:
        raise InputError(f"{file} is invalid: it is not in the format that Pipenv reads.") from None
    return convert_metadata(ProjectMetadata(requires=[SourceLine(Location(file), line) for line in lines]))


def _read_package_list(file: Path, text: str) -> RequirementsBuilder:
    """Read a requirements file, or the output of `pip freeze`, `pip list` or `conda list`."""
    conda, pip = RequirementsBuilder(), RequirementsBuilder()
    has_conda_header = re.search(r"(?m)^# (packages in environment|Name\s+Version|.*conda create --name)", text)
    for line in expand_includes(iterate_logical_lines(text, file), file.parent, (file.resolve(),)):
        if _TERMINAL_NOISE.match(line.text):
            continue
        columns = re.fullmatch(r"(\w[\w.-]*)\s+(\d\S*)(?:\s+(\S+).*)?", line.text)
        if package_url := _CONDA_PACKAGE_URL.fullmatch(line.text[:1000]):
            add_conda_spec(conda, line.with_text("=".join(package_url.groups())))
        elif columns and (has_conda_header or re.fullmatch(r"\w[\w.]*", columns[3] or "")):
            build = "pypi_0" if columns[3] == "<pip>" else columns[3]
            add_conda_spec(conda, line.with_text("=".join(filter(None, [columns[1], columns[2], build]))))
        elif columns and columns[3]:
            pip.notes.skip(line, "installed from a directory")
        elif columns:
            add_pip_line(pip, line.with_text(f"{columns[1]}=={columns[2]}"))
        elif has_conda_header or re.match(r"([\w./-]+::|\w[\w.-]*\s*=\s*\d)", line.text):
            add_conda_spec(conda, line)
        else:
            add_pip_line(pip, line, line.location.path.parent)
    conda.merge(pip, override=True)
    return conda
