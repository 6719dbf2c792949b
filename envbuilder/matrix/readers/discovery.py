"""Find and classify the files of a project that describe its requirements."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from envbuilder.matrix.readers.text import read_file_head

MAX_FILES = 20_000
_EXCLUDED_DIRECTORY = re.compile(
    r"\..*|__pycache__|node_modules|site-packages|build|dist|.*\.egg-info|stacks|results|report|wandb"
    r"|third[_-]?party|3rdparty|external|vendor|examples?|demos?|benchmarks?|notebooks|tutorials"
)
_SETUP_DIRECTORY = r"((envs?|environments?|conda|docker|requirements|setup|install|scripts)/)?"
_REQUIREMENT_FILE = (
    rf"{_SETUP_DIRECTORY}([^/]*requirements[^/]*\.txt|[^/]*(env|conda)[^/]*\.ya?ml|pipfile)"
    r"|requirements/[^/]*\.txt|(envs?|environments?|conda)/[^/]*\.ya?ml"
)
_COMMAND_FILE = (
    rf"{_SETUP_DIRECTORY}([^/]*(dockerfile|containerfile)[^/]*|[^/]*(install|setup|env)[^/]*\.sh)"
    r"|(readme|install\w*)(\.(md|rst|txt))?|docs?/([^/]+/)?[^/]*(install|setup|started)[^/]*\.(md|rst)"
)


@dataclass(frozen=True)
class ProjectFiles:
    requirement_files: list[Path]
    # Documents, shell scripts and Dockerfiles.
    command_files: list[Path]
    python_files: list[Path]
    test_files: list[Path]
    native_files: list[Path]
    has_cuda_code: bool


def discover_files(root: Path) -> ProjectFiles:
    files = {file.relative_to(root).as_posix().lower(): file for file in _walk_project(root)}

    def match_files(pattern: str) -> list[Path]:
        return [file for name, file in files.items() if re.fullmatch(pattern, name)]

    # Outside a tests directory, a file such as test_net.py is often a script that evaluates a model.
    test_files = match_files(r"(.*/)?(tests?|testing)/(.*/)?(test_[^/]*|[^/]*_test)\.py") or [
        file
        for file in match_files(r"(.*/)?(test_[^/]*|[^/]*_test)\.py")
        if re.search(rb"(?m)^(import|from) (pytest|unittest)|^def test_\w*\(\)", read_file_head(file))
    ]
    return ProjectFiles(
        requirement_files=sorted(match_files(_REQUIREMENT_FILE), key=lambda file: (len(file.parts), len(file.stem))),
        command_files=match_files(_COMMAND_FILE),
        # A noxfile runs outside the stacks.
        python_files=match_files(r"(?!docs?/|(.*/)?noxfile\.py$).*\.(py|pyx)"),
        test_files=test_files,
        native_files=match_files(r".*\.(cu|cpp|cc|c|pyx)"),
        has_cuda_code=bool(match_files(r".*\.cu")),
    )


def _walk_project(root: Path) -> Iterator[Path]:
    """Walk breadth first, so that a data set reaches `MAX_FILES` only after the project's files. Skip symlinks."""
    queue, file_count = [root], 0
    for directory in queue:
        is_readable = os.access(directory, os.R_OK | os.X_OK)
        entries = sorted(os.scandir(directory), key=lambda entry: entry.name) if is_readable else []
        if directory != root and any(entry.name in ("pyvenv.cfg", "conda-meta", "pin.json") for entry in entries):
            continue
        queue += [
            directory / entry.name
            for entry in entries
            if entry.is_dir(follow_symlinks=False) and not _EXCLUDED_DIRECTORY.fullmatch(entry.name.lower())
        ]
        files = [directory / entry.name for entry in entries[:1000] if entry.is_file(follow_symlinks=False)]
        yield from (file for file in files if os.access(file, os.R_OK))
        if (file_count := file_count + len(files) + 1) > MAX_FILES:
            return
