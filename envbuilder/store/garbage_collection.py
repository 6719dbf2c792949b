"""Garbage collection of the store. It keeps what a run is using and what envbuilder did not write."""

import contextlib
import os
import stat
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from envbuilder.store.store import CACHES_LOCK, INSTALLED_MARKER, PACKAGES_LOCK, STACK_PARTS, Store
from envbuilder.util.files import TEMPORARY_FILE_PATTERN
from envbuilder.util.sizes import format_size
from envbuilder.util.store_layout import layout, unmarked
from envbuilder.util.temporary_directory import has_active_directories, remove_abandoned_directories, remove_tree

type Inode = tuple[int, int]


@dataclass(frozen=True)
class _Candidate:
    """Paths that are removed together. Their users hold `locks`; a `last_use` of 0 marks them as obsolete."""

    name: str
    paths: Sequence[Path]
    last_use: float
    locks: Collection[str] = (CACHES_LOCK,)


class DiskUsage:
    """The size of a set of paths. Removing a directory frees only the files whose last hard link is in it."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._links: Counter[Inode] = Counter()
        self._sizes: dict[Inode, int] = {}
        for inode, status in _walk_inodes(*paths):
            self._links[inode] += 1
            self._sizes[inode] = status.st_blocks * 512
        self.total_bytes = sum(self._sizes.values())

    def is_linked(self, package: Path) -> bool:
        """Return whether a stack links `package`. Only a wheel's metadata is checked, as it is never deduplicated."""
        return any(self._links[inode] > 1 for inode, _ in _walk_inodes(next(package.glob("*.dist-info"), package)))

    def subtract_paths(self, *paths: Path) -> None:
        for inode, _ in _walk_inodes(*paths):
            self._links[inode] -= 1
            if self._links[inode] == 0:
                self.total_bytes -= self._sizes[inode]


def collect_garbage(
    store: Store, older_than_days: float | None, max_size: int | None, dry_run: bool, queued: Collection[Path]
) -> Iterator[str]:
    """Remove the least recently used entries while a limit is exceeded, or all with no limit. Yield a line for each.

    `queued` are the directories of jobs that wait or run elsewhere, and so hold no lock.
    """
    verb = "would remove" if dry_run else "removed"
    entries = {name: layout.list_own_entries(store.root, name) for name in layout.SHARED_DIRECTORIES}
    if not dry_run:
        remove_abandoned_directories(layout.get_private_directory(store.root, "scratch"))
        for entry in [*group for group in entries.values()]:
            # The evidence for an unmarked entry may be removed before the entry is.
            with contextlib.suppress(OSError):  # the disk may be full
                layout.claim_entry(store.root, entry.parent.name, entry.name)
    candidates = sorted(_find_candidates(store, entries), key=lambda candidate: (candidate.last_use, candidate.name))
    packages = {package: paths for package in entries["packages"] if (paths := _list_existing_paths(package))}
    usage = DiskUsage([*paths for paths in [*packages.values(), *(candidate.paths for candidate in candidates)]])
    initial_size = usage.total_bytes

    def remove_paths(paths: Sequence[Path]) -> None:
        usage.subtract_paths(*paths)
        for path in () if dry_run else paths:
            remove_tree(path)

    def remove_unused_packages() -> int:
        with store.try_lock(PACKAGES_LOCK) as lock:
            unused = [] if lock is None else [package for package in packages if not usage.is_linked(package)]
            for package in unused:
                remove_paths(packages.pop(package))
        return len(unused)

    def try_locks(names: Collection[str], exit_stack: contextlib.ExitStack) -> bool:
        if any(exit_stack.enter_context(store.try_lock(name)) is None for name in names):
            return False
        # Commands that install nothing hold no lock but those of their scratch directories.
        scratch_parents = (store.root / layout.PRIVATE_ROOT / "scratch", store.root / "scratch")
        return CACHES_LOCK not in names or not (queued or any(map(has_active_directories, scratch_parents)))

    if count := remove_unused_packages():
        yield f"{verb} {count} packages that no stack uses: {format_size(initial_size - usage.total_bytes)}"
    for candidate in candidates:
        idle_days = (time.time() - candidate.last_use) / 86400
        too_old = idle_days >= older_than_days if older_than_days is not None else max_size is None
        too_large = max_size is not None and usage.total_bytes > max_size
        with contextlib.ExitStack() as exit_stack:
            is_queued = any(
                job_directory.is_relative_to(path.resolve()) for job_directory in queued for path in candidate.paths
            )
            in_use = is_queued or not try_locks(candidate.locks, exit_stack)
            if in_use or not (too_old or too_large or candidate.last_use == 0):
                yield f"kept {candidate.name}: {'in use' if in_use else f'used {idle_days:.0f} days ago'}"
                continue
            previous_size = usage.total_bytes
            remove_paths(candidate.paths)
        remove_unused_packages()
        yield f"{verb} {candidate.name}: {format_size(previous_size - usage.total_bytes)}"
    with contextlib.ExitStack() as exit_stack:
        if not try_locks([PACKAGES_LOCK], exit_stack):
            yield "kept every package: a run is installing"
        elif not dry_run and try_locks([CACHES_LOCK], exit_stack):
            _release_claims([*group for group in entries.values()])
    freed, remaining = format_size(initial_size - usage.total_bytes), format_size(usage.total_bytes)
    yield f"Would free {freed} and leave {remaining}." if dry_run else f"Freed {freed}; the store holds {remaining}."


def _find_candidates(store: Store, entries: dict[str, list[Path]]) -> Iterator[_Candidate]:
    yield from filter(lambda candidate: candidate.paths, map(_describe_stack, entries["stacks"]))
    caches = {f"the checkout {entry.name}": _list_existing_paths(entry) for entry in entries["git"]}
    caches |= {f"the image {entry.name}": _list_existing_paths(entry) for entry in entries["images"]}
    if layout.has_private_root(store.root):
        for name, description in layout.PRIVATE_DIRECTORIES.items():
            directory = layout.get_private_directory(store.root, name)
            if description and any(directory.glob("*")):
                caches[description] = [directory]
    for name, paths in caches.items():
        if paths:
            yield _Candidate(name, paths, _get_last_change(*paths))
    if obsolete := [*unmarked.find_caches(store.root), *store.root.glob(f"packages/{TEMPORARY_FILE_PATTERN}")]:
        yield _Candidate("obsolete files", obsolete, 0)


def _describe_stack(stack: Path) -> _Candidate:
    paths = [*stack.glob(pattern) for pattern in STACK_PARTS]
    # A set, since a second flock on one file would conflict with the first.
    locks = {f"{stack.name}.use", *(f"{build.name}.built" for build in stack.glob("builds/*/*/*/"))}
    with contextlib.suppress(FileNotFoundError):
        name = (stack / INSTALLED_MARKER).read_text("utf-8", "replace")
        return _Candidate(f"{name} ({stack.name})", paths, (stack / INSTALLED_MARKER).stat().st_mtime, locks)
    # A stack that ran from an image has only these here.
    if (stack / "builds").exists() or (stack / "bytecode").exists():
        name = f"the builds and bytecode of {stack.name}"
        return _Candidate(name, paths, _get_last_change(*paths), {*locks, CACHES_LOCK})
    return _Candidate(f"unfinished ({stack.name})", paths, 0, locks)


def _release_claims(entries: Iterable[Path]) -> None:
    """Delete the evidence of ownership for entries that are gone. No run may be between a claim and its first write."""
    for entry in entries:
        if entry.parent.name == "stacks":
            with contextlib.suppress(OSError):  # it is still installed, or has a file of the user's
                entry.rmdir()
        if not _list_existing_paths(entry):
            layout.get_ownership_record(entry).unlink(missing_ok=True)
            if (lock := unmarked.get_creation_lock(entry)) and lock.is_file() and lock.stat().st_size == 0:
                lock.unlink()


def _list_existing_paths(entry: Path) -> list[Path]:
    return list(filter(os.path.lexists, layout.list_entry_paths(entry)))


def _get_last_change(*paths: Path) -> float:
    """Files keep the times of their packages, so where there are directories, only those count."""
    times = ((stat.S_ISDIR(status.st_mode), status.st_mtime) for _, status in _walk_inodes(*paths))
    return max(times, default=(False, 0))[1]


def _walk_inodes(*paths: Path | str) -> Iterator[tuple[Inode, os.stat_result]]:
    for path in paths:
        with contextlib.suppress(OSError):  # concurrent runs add and remove files
            status = os.lstat(path)
            yield (status.st_dev, status.st_ino), status
            if stat.S_ISDIR(status.st_mode):
                yield from _walk_inodes(*(f"{path}/{name}" for name in os.listdir(path)))
