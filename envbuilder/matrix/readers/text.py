"""Decode input files, and split them into logical lines as pip does."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, override

from envbuilder.errors import InputError
from envbuilder.util.redaction import format_single_line, strip_control_characters
from envbuilder.util.redaction.urls import strip_url_credentials_and_query

MAX_BYTES = 2**22
MAX_LINE_LENGTH = 4000
_MAX_INCLUDE_DEPTH = 50


class Location(NamedTuple):
    """A file or directory, with a line number if the reader knows it."""

    path: Path
    line_number: int | None = None

    @override
    def __str__(self) -> str:
        return f"{self.path}:{self.line_number}" if self.line_number else str(self.path)


class SourceLine(NamedTuple):
    location: Location
    text: str

    def with_text(self, text: str) -> SourceLine:
        return SourceLine(self.location, text)


def sanitize_text(text: str) -> str:
    """Return `text` as one printable line without URL credentials, for a terminal or a YAML comment."""
    return format_single_line(strip_url_credentials_and_query(strip_control_characters(text)))[:300].strip()


def read_text(file: Path) -> str:
    if not file.is_file():
        raise InputError(f"There is no file {file}.")
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file} is larger than the limit of {MAX_BYTES // 2**20} MB.")
    try:
        content = file.read_bytes()
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.") from None
    # PowerShell saves `pip freeze` as UTF-16.
    text = content.decode(json.detect_encoding(content), "replace")
    if "\0" in text:
        raise InputError(f"{file} is not a text file.")
    # Pasted text can contain no-break spaces and ANSI escapes, and concatenated files further byte order marks.
    return strip_control_characters(text).replace("\xa0", " ")


def read_file_head(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(2**18)


def iterate_logical_lines(text: str, file: Path) -> Iterator[SourceLine]:
    """Yield the lines of `text` without comments and blank lines, joining backslash continuations."""
    parts: list[str] = []
    start_number = 1
    for line_number, line in enumerate([*text.split("\n"), ""], 1):
        if not parts:
            start_number = line_number
        elif line.lstrip().startswith("#"):
            continue
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if joined := "".join(parts).strip():
                yield SourceLine(Location(file, start_number), joined)
            parts = []


def read_requirement_lines(file: Path) -> Iterator[SourceLine]:
    return expand_includes(iterate_logical_lines(read_text(file), file), file.parent, (file.resolve(),))


def expand_includes(
    lines: Iterable[SourceLine], directory: Path, include_stack: tuple[Path, ...] = (), visited: set[Path] | None = None
) -> Iterator[SourceLine]:
    """Replace each `-r FILE` with the lines of that file. A file that is included twice is expanded once."""
    visited = set() if visited is None else visited
    for line in lines:
        include = re.fullmatch(r"(?:-r|--requirement)[ =]*(?:file:)?(.+)", line.text)
        if not include or "://" in line.text:
            yield line.with_text(re.sub(r"\s--(hash|config-settings|(global|install)-option)\b.*", "", line.text))
            continue
        file = directory / include[1].strip("'\"").replace("\\", "/")
        if len(include[1]) > 255 or not file.is_file():
            raise InputError(f"{line.location}: There is no file {file}.")
        if file.resolve() in include_stack:
            raise InputError(f"{file} includes itself.")
        if len(include_stack) > _MAX_INCLUDE_DEPTH:
            raise InputError(f"{file} is included more than {_MAX_INCLUDE_DEPTH} files deep.")
        if file.resolve() not in visited:
            visited.add(file.resolve())
            included_lines = iterate_logical_lines(read_text(file), file)
            yield from expand_includes(included_lines, file.parent, (*include_stack, file.resolve()), visited)


def resolve_local_install(line: SourceLine, root: Path) -> Path:
    """Return the directory that a line such as `-e ./ops[test]` installs."""
    path = (split_url(line.text.removeprefix("--no-deps "))[1] or ".").removeprefix("file:").partition("[")[0]
    return (root / path[:255]).resolve()


def split_url(text: str) -> tuple[str, str | None]:
    """Split a pip line into its requirement, which is empty if it names no package, and its URL or path."""
    text = re.sub(r"^(-e|--editable)[ =]*", "", text)
    if named := re.fullmatch(r"(\w[\w.-]*\s*(?:\[[^\]]*\])?)\s*@\s*([^\s;]+)[^;]*(;.*)?", text):
        return named[1].strip() + (named[3] or ""), named[2]
    if re.match(r"[./~]|[A-Za-z]:\\|[\w+]+://|(git\+|file:)|[\w.-]+/|[^\s;]+\.(whl|zip|tar\.gz)$", text):
        url, semicolon, marker = text.partition(";")
        egg = re.search(r"[#&]egg=([A-Za-z][\w.]*(?:-[A-Za-z][\w.]*)*)", url)
        return (egg[1] + semicolon + marker if egg else ""), url.strip()
    return text, None
