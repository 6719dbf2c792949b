"""List a directory tree with the state of each file, in one pass."""

import fnmatch
import glob
import os
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, override

from envbuilder.matrix.project.generated import find_generated_names
from envbuilder.matrix.project.ignore_rules import (
    IgnoreFile,
    list_tracked_exceptions,
    read_ancestor_ignore_files,
    read_ignore_file,
)
from envbuilder.util.concurrency import check_interrupt

TOOL_CACHES = {".nox", ".tox", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
# A directory that has one of these is an environment or a cache.
_ENVIRONMENT_MARKERS = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"}


class FileState(NamedTuple):
    """The stat result of a file. Any write changes `ctime_ns`, and no program can set it back."""

    size: int
    mtime_ns: int
    ctime_ns: int
    mode: int


@dataclass
class Directory:
    """A scanned directory. `entries` is sorted by name; an excluded entry is None and is not scanned."""

    entries: dict[str, Directory | FileState | None] = field(default_factory=dict)
    # Including those of its subdirectories.
    entry_count: int = 0

    def iterate_files(self, prefix: str = "") -> Iterator[tuple[str, FileState]]:
        for name, entry in self.entries.items():
            if isinstance(entry, Directory):
                yield from entry.iterate_files(f"{prefix}{name}/")
            elif entry:
                yield prefix + name, entry


def scan_project(root: Path, excluded_paths: Collection[str]) -> Directory:
    """Scan `root`, excluding environments, caches, envbuilder's outputs and the untracked files that git ignores."""
    return (
        _ProjectScanner(root, excluded_paths).scan(str(root), (read_ancestor_ignore_files(root), False)) or Directory()
    )


def scan_pattern(root: Path, pattern: str, excluded_paths: Collection[str]) -> dict[str, FileState]:
    """Return the files that the glob matches or that lie in a directory that it matches, whether ignored or not."""
    path = Path(os.path.normpath(os.path.expanduser(pattern)))
    parts = path.parts or ("*",)
    literal_count = next((index for index, part in enumerate(parts) if glob.has_magic(part)), len(parts) - 1)
    base = Path(*parts[:literal_count]) if parts[-1] != ".." else path
    glob_parts = parts[literal_count:] if parts[-1] != ".." else ("*",)
    start = str((root / base).resolve())

    def may_contain_match(path: str) -> bool:
        depth = glob_parts.index("**") if "**" in glob_parts else len(glob_parts)
        return all(map(fnmatch.fnmatchcase, os.path.relpath(path, start).split("/"), glob_parts[:depth], strict=False))

    globs = ("/".join(glob_parts) + suffix for suffix in ("", "/**"))
    matcher = re.compile("|".join(glob.translate(text, recursive=True, include_hidden=True) for text in globs))
    tree = _Scanner[None](excluded_paths, may_contain_match).scan(start, None) or Directory()
    prefix = f"{base}/" if base.parts else ""
    return {prefix + name: state for name, state in tree.iterate_files() if matcher.match(name)}


class _Scanner[Context]:
    def __init__(self, excluded_paths: Collection[str], should_enter: Callable[[str], bool] = bool) -> None:
        self._excluded_paths = excluded_paths
        self._should_enter = should_enter
        self._visited: set[tuple[int, int]] = set()

    def scan(self, path: str, context: Context) -> Directory | None:
        """Scan `path`, following symbolic links and visiting each directory once."""
        check_interrupt()
        directory = Directory()
        try:
            status = os.stat(path)
            if (status.st_dev, status.st_ino) in self._visited:
                return None
            self._visited.add((status.st_dev, status.st_ino))
            with os.scandir(path) as listing:
                children = {child.name: child for child in listing}
        except OSError:  # it is unreadable, or a job has just removed it
            return None
        if self._is_environment(children):
            return None
        excluded_names = {".git", *TOOL_CACHES, *find_generated_names(path, children)}
        context = self._enter_directory(path, context)
        for name in sorted(children):
            child = children[name]
            entry: Directory | FileState | None = None
            if name not in excluded_names and child.path not in self._excluded_paths:
                entry = self._scan_child(child, context)
            directory.entries[name] = entry
            directory.entry_count += 1 + (entry.entry_count if isinstance(entry, Directory) else 0)
        return directory

    def _scan_child(self, child: os.DirEntry[str], context: Context) -> Directory | FileState | None:
        try:
            if child.is_dir():
                return self.scan(child.path, context) if self._should_enter(child.path) else None
            # Not child.stat(), which would keep every result in memory.
            status = os.stat(child.path)
        except OSError:  # a dangling link
            return FileState(0, 0, 0, 0)
        return FileState(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_mode)

    def _is_environment(self, names: Collection[str]) -> bool:
        return False

    def _enter_directory(self, path: str, context: Context) -> Context:
        return context


# The .gitignore files in force, the nearest first, and whether they ignore the directory itself.
type _IgnoreContext = tuple[list[IgnoreFile], bool]


class _ProjectScanner(_Scanner[_IgnoreContext]):
    def __init__(self, root: Path, excluded_paths: Collection[str]) -> None:
        super().__init__(excluded_paths)
        self._tracked = list_tracked_exceptions(root)

    @override
    def _scan_child(self, child: os.DirEntry[str], context: _IgnoreContext) -> Directory | FileState | None:
        ignore_files, is_ignored = context
        for file in () if is_ignored else ignore_files:
            if (rule_result := file.check(child)) is not None:
                is_ignored = rule_result
                break
        if is_ignored and child.path not in self._tracked:
            return None
        return super()._scan_child(child, (ignore_files, is_ignored))

    @override
    def _is_environment(self, names: Collection[str]) -> bool:
        is_root = len(self._visited) == 1
        return not is_root and any(marker in names for marker in _ENVIRONMENT_MARKERS)

    @override
    def _enter_directory(self, path: str, context: _IgnoreContext) -> _IgnoreContext:
        return read_ignore_file(path) + context[0], context[1]
