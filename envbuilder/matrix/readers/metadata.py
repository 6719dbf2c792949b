"""Read pyproject.toml, setup.cfg, setup.py and Poetry's or Pipenv's dependency tables as pip lines."""

import configparser
import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from envbuilder.errors import InputError
from envbuilder.matrix.readers.text import (
    Location,
    SourceLine,
    iterate_logical_lines,
    read_requirement_lines,
    read_text,
)
lazy from envbuilder.matrix.readers.setup_py import read_setup_arguments

# A later file overrides an earlier one, as in setuptools.
METADATA_FILES = ("setup.cfg", "setup.py", "pyproject.toml")


@dataclass
class ProjectMetadata:
    name: str | None = None
    python: SourceLine | None = None
    requires: list[SourceLine] = field(default_factory=list)
    build_requires: list[SourceLine] = field(default_factory=list)
    # Extras and dependency groups.
    extras: dict[str, list[SourceLine]] = field(default_factory=dict)
    links: list[SourceLine] = field(default_factory=list)
    # The index URL for a package name.
    origins: dict[str, str] = field(default_factory=dict)
    # The arguments of setup() whose values are known only at run time.
    dynamic_arguments: list[SourceLine] = field(default_factory=list)
    # The tables of pyproject.toml, such as project and tool.setuptools.
    tables: set[str] = field(default_factory=set)

    def read(self, file: Path) -> None:
        try:
            match file.suffix.lower():
                case ".toml":
                    self._read_pyproject(file)
                case ".cfg":
                    self._add_setup_arguments(file, _read_setup_cfg(file))
                case _:
                    self._add_setup_arguments(file, read_setup_arguments(file))
        except (tomllib.TOMLDecodeError, configparser.Error) as error:
            raise InputError(f"{file} is invalid: {str(error).splitlines()[0]}") from None
        except AttributeError, TypeError, KeyError, RecursionError:
            raise InputError(f"{file} is invalid: its dependencies are not in the format that pip reads.") from None

    def _add_setup_arguments(self, file: Path, arguments: dict[str, Any]) -> None:
        def flatten_argument(key: str) -> list[SourceLine]:
            return self._flatten_lines(file, arguments.get(key, []), key)

        if isinstance(name := arguments.get("name"), str):
            self.name = name
        if isinstance(python := arguments.get("python_requires"), str):
            self.python = SourceLine(Location(file), python)
        self.requires = flatten_argument("install_requires") or self.requires
        self.build_requires += flatten_argument("setup_requires")
        self.links += flatten_argument("dependency_links")
        if isinstance(extras := arguments.get("extras_require"), dict):
            for name, value in extras.items():
                self.extras[name] = self._flatten_lines(file, value, f"the extra {name}")
        if "tests_require" in arguments:
            self.extras.setdefault("tests", []).extend(flatten_argument("tests_require"))

    def _flatten_lines(self, file: Path, value: Any, argument_name: str) -> list[SourceLine]:
        """Flatten `value`, which has the form that `read_setup_arguments` describes."""
        lines: list[SourceLine] = []
        pending, visited_ids = [value], set()
        while pending:
            match item := pending.pop():
                case str():
                    lines += [SourceLine(Location(file), line.text) for line in iterate_logical_lines(item, file)]
                case Path():
                    lines += read_requirement_lines(item)
                case list():
                    if id(item) not in visited_ids:
                        visited_ids.add(id(item))
                        pending += reversed(item)
                case None:
                    self.dynamic_arguments.append(SourceLine(Location(file), argument_name))
                case _:
                    raise TypeError
        return list(dict.fromkeys(lines))

    def _read_pyproject(self, file: Path) -> None:
        content = tomllib.loads(read_text(file))
        project, tool = content.get("project", {}), content.get("tool", {})
        self.tables = {*content, *(f"tool.{name}" for name in tool)}
        poetry, uv = tool.get("poetry", {}), tool.get("uv", {})
        dynamic = tool.get("setuptools", {}).get("dynamic", {})
        hatch = tool.get("hatch", {}).get("metadata", {}).get("hooks", {}).get("requirements_txt", {})
        poetry_table, groups = poetry.get("dependencies", {}), content.get("dependency-groups", {})

        def resolve_files(names: str | list[str]) -> list[Path]:
            return [file.parent / name for name in ([names] if isinstance(names, str) else names)]

        extras: dict[str, Any] = dict(project.get("optional-dependencies", {}))
        for name, entry in dynamic.get("optional-dependencies", {}).items():
            extras[name] = resolve_files(entry["file"])
        for name, members in poetry.get("extras", {}).items():
            entries = {member: poetry_table[member] for member in members if member in poetry_table}
            extras[name] = translate_poetry_table(entries, optional=True)
        group_lines = {name: list(_expand_group(groups, name, set())) for name in groups}
        for name, group in poetry.get("group", {}).items():
            group_lines[name] = translate_poetry_table(group.get("dependencies", {}))
        dev_lines = [*translate_poetry_table(poetry.get("dev-dependencies", {})), *uv.get("dev-dependencies", [])]
        for name, lines in [*group_lines.items(), ("dev", dev_lines)]:
            if lines:
                extras[name] = [extras.get(name, []), lines]
        files = resolve_files(dynamic.get("dependencies", {}).get("file", []) or hatch.get("files", []))
        python = project.get("requires-python") or _translate_poetry_constraint(poetry_table.get("python", "*"))
        arguments = {
            "name": project.get("name") or poetry.get("name"),
            "python_requires": python or None,
            "install_requires": project.get("dependencies") or files or translate_poetry_table(poetry_table),
            "setup_requires": content.get("build-system", {}).get("requires", []),
            "extras_require": extras,
        }
        self._add_setup_arguments(file, arguments)
        indexes = [*poetry.get("source", []), *uv.get("index", [])]
        links = [f"--extra-index-url {index['url']}" for index in indexes if "url" in index]
        index_urls = {index.get("name"): index.get("url") for index in indexes}
        for name, entry in (poetry_table | uv.get("sources", {})).items():
            if isinstance(entry, dict) and (url := index_urls.get(entry.get("source") or entry.get("index", ""))):
                self.origins[name] = str(url)
            elif isinstance(entry, dict) and "git" in entry and name not in poetry_table:
                links += translate_poetry_table({name: entry})
        self.links += [SourceLine(Location(file), link) for link in links]


def _read_setup_cfg(file: Path) -> dict[str, Any]:
    """Return the options in `file` as arguments of setup()."""
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(read_text(file), file.name)

    def read_section(name: str) -> dict[str, Any]:
        pairs = parser.items(name) if parser.has_section(name) else []
        return {key.replace("-", "_"): parse_value(text) for key, text in pairs}

    def parse_value(text: str) -> Any:
        if text.strip().startswith("file:"):
            return [file.parent / name.strip() for name in text.strip().removeprefix("file:").split(",")]
        # On a single line, a semicolon separates requirements unless it introduces a marker.
        return text if "\n" in text or "'" in text or '"' in text else text.replace(";", "\n")

    extras = read_section("options.extras_require")
    return read_section("metadata") | read_section("options") | {"extras_require": extras}


def _expand_group(groups: dict[str, Any], name: str, visited: set[str]) -> Iterator[str]:
    """Yield the lines of the dependency group `name` and of the groups that it includes.

    `packaging.dependency_groups` is too strict here: it rejects cycles, missing groups and PDM's `-e` lines, and a
    development group must not prevent a package from being built.
    """
    visited.add(name)
    for entry in groups.get(name, []):
        if isinstance(entry, str):
            yield entry
        elif entry["include-group"] not in visited:
            yield from _expand_group(groups, entry["include-group"], visited)


def read_metadata(
    directory: Path, root: Path | None = None, file_names: Sequence[str] = METADATA_FILES
) -> ProjectMetadata:
    """Read those of `file_names` that exist in `directory`.

    Pass `root` for third-party code: a link or a requirements file that leads outside it raises InputError.
    Otherwise the lines of any file on this machine could be sent to an index as package names.
    """
    metadata = ProjectMetadata()
    for name in file_names:
        if (directory / name).is_file():
            _require_inside(directory / name, root)
            metadata.read(directory / name)
    for line in (*metadata.requires, *metadata.build_requires):
        _require_inside(line.location.path, root)
    return metadata


def _require_inside(file: Path, root: Path | None) -> None:
    if root and not file.resolve().is_relative_to(root.resolve()):
        raise InputError(f"The package metadata in {root} refers to a file outside its source tree.")


def translate_poetry_table(table: dict[str, Any], *, optional: bool = False) -> list[str]:
    """Return a pip line for each entry of `table` whose optional flag equals `optional`."""
    lines = []
    for name, entries in table.items():
        for entry in entries if isinstance(entries, list) else [entries]:
            entry = entry if isinstance(entry, dict) else {"version": entry}
            if name != "python" and bool(entry.get("optional")) == optional:
                lines.append(_translate_poetry_entry(name, entry))
    return lines


def _translate_poetry_entry(name: str, entry: dict[str, Any]) -> str:
    extras = f"[{','.join(entry['extras'])}]" if entry.get("extras") else ""
    ref = next((f"@{entry[key]}" for key in ("rev", "tag", "branch", "ref") if key in entry), "")
    url = entry.get("url") or entry.get("file") or ("path" in entry and f"./{entry['path']}")
    if "git" in entry:
        url = f"git+{entry['git']}{ref}"
    if "subdirectory" in entry:
        url = f"{url}#subdirectory={entry['subdirectory']}"
    markers = [f"({entry['markers']})"] if "markers" in entry else []
    if "platform" in entry:
        markers.append(f"sys_platform == '{entry['platform']}'")
    clauses = re.findall(r"([<>=!~]+)([\d.*]+)", _translate_poetry_constraint(entry.get("python", "*")))
    markers += [f"python_version {operator} '{version}'" for operator, version in clauses]
    line = (
        f"{name}{extras} @ {url}" if url else f"{name}{extras}{_translate_poetry_constraint(entry.get('version', '*'))}"
    )
    return f"{line} ; {' and '.join(markers)}" if markers else line


def _translate_poetry_constraint(constraint: object) -> str:
    """Translate, e.g., ^1.9 to >=1.9,<2. Use the last of any alternatives, which PEP 440 cannot express."""
    clauses = []
    for operator, version in re.findall(r"([<>=!~^]*)\s*([^\s,<>=!~^]+)", str(constraint).rpartition("|")[2]):
        numbers = [int(part) for part in re.findall(r"\d{1,9}", re.split(r"[^\d.]", version)[0])]
        if operator in ("^", "~") and numbers:
            first_nonzero_index = next((index for index, number in enumerate(numbers) if number), len(numbers) - 1)
            index = first_nonzero_index if operator == "^" else min(1, len(numbers) - 1)
            upper_bound = ".".join(map(str, [*numbers[:index], numbers[index] + 1]))
            clauses += [f">={version.partition('+')[0].removesuffix('.*')}", f"<{upper_bound}"]
        elif version != "*":
            clauses.append(f"{'==' if operator in ('', '=') else operator}{version}")
    return ",".join(clauses)
