"""Determine which files of a project git ignores."""

import glob
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

lazy import pathspec

lazy from envbuilder.util.processes import run_command

# An escaped character or a bracket expression, which `glob` reads differently than git.
_NOT_GLOB_SYNTAX = re.compile(r"\\.?|\[[\^\[].*\]")


def find_repository_root(directory: Path) -> Path | None:
    return next((path for path in (directory, *directory.parents) if (path / ".git").exists()), None)


class IgnoreFile:
    """The rules of one .gitignore."""

    def __init__(self, directory: str) -> None:
        lines = Path(directory, ".gitignore").read_text("utf-8-sig", "replace").splitlines()
        self._prefix_length = len(directory.rstrip("/")) + 1
        self._spec = pathspec.GitIgnoreSpec.from_lines(lines)
        # pathspec tries each rule in turn. One regex for a superset of their matches avoids that for most paths.
        rules = [line.rstrip().lstrip("!").rstrip("/") for line in lines if line.strip() and not line.startswith("#")]
        globs = [_NOT_GLOB_SYNTAX.sub("*", rule) for rule in rules]
        self._matches_name = _compile_globs(text for text in globs if "/" not in text).match
        self._matches_path = _compile_globs(text.lstrip("/") for text in globs if "/" in text).match

    def check(self, entry: os.DirEntry[str]) -> bool | None:
        """Return whether the rules ignore `entry`, or None if none of them matches it."""
        path = entry.path[self._prefix_length :]
        if not self._matches_name(entry.name) and not self._matches_path(path):
            return None
        return self._spec.check_file(path + ("/" if os.path.isdir(entry) else "")).include


def _compile_globs(globs: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(glob.translate(text, recursive=True, include_hidden=True) for text in globs) or "$^")


def read_ignore_file(directory: str) -> list[IgnoreFile]:
    return [IgnoreFile(directory)] if os.path.isfile(f"{directory}/.gitignore") else []


def read_ancestor_ignore_files(root: Path) -> list[IgnoreFile]:
    """Return the .gitignore files of the repository's directories above `root`, the nearest first."""
    repository = find_repository_root(root) or root
    return [
        file for parent in root.parents if parent.is_relative_to(repository) for file in read_ignore_file(str(parent))
    ]


def list_tracked_exceptions(root: Path) -> set[str]:
    """Return the files that git tracks although a .gitignore names them, with their directories."""
    if not find_repository_root(root) or not shutil.which("git"):
        return set()
    command = ["git", "-c", "safe.directory=*", "-c", "core.fsmonitor=false", "ls-files", "-zci", "--exclude-standard"]
    names = run_command(command, cwd=root, decode=os.fsdecode).stdout.split("\0")
    files = [root / name for name in names if name]
    return {str(path) for file in files for path in (file, *file.parents)}
