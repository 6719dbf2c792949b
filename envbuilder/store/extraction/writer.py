"""Writing of archive items to disk, confined to one directory."""

import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from isal.isal_zlib import crc32

from envbuilder.store.extraction.stream import CHUNK_BYTES, ArchiveEntry, ArchiveItem, Chunk, MalformedArchiveError
lazy from envbuilder.store.checksums import InodeChecksums

_CREATE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
_WRITEBACK_BYTES = 2**23


def batch_items(items: Iterable[ArchiveItem]) -> Iterator[list[ArchiveItem]]:
    """Group `items` into batches: passing each small file to another thread would cost more than writing it."""
    batch: list[ArchiveItem] = []
    size = 0
    for item in items:
        batch.append(item)
        size += 256 if isinstance(item, ArchiveEntry) else len(item)
        if size >= CHUNK_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def write_items(items: Iterable[ArchiveItem], root: Path) -> InodeChecksums:
    """Write `items` below `root` and return the checksums of the files."""
    checksums: InodeChecksums = {}
    directories = {str(root)}
    symlinks = {}
    # In the past, so that even an edit within this second changes a file's mtime.
    default_time = time.time() - 2
    for entry, chunks in _group_by_entry(items):
        path = _join_member_path(root, entry.path)
        if (directory := path if entry.kind == "directory" else os.path.dirname(path)) not in directories:
            os.makedirs(directory, exist_ok=True)
            directories.add(directory)
        if entry.kind == "file":
            checksums |= _write_file(path, chunks)
            os.utime(path, (default_time, default_time if entry.mtime is None else entry.mtime))
        elif entry.kind == "executable":
            os.chmod(path, 0o555)
        elif entry.kind == "hardlink":
            link_or_copy(_join_member_path(root, entry.target), path)
        elif entry.kind == "symlink":
            symlinks[path] = entry.target
    # Created last, so that nothing is written through a link. Other platforms only inspect the regular files.
    for path, target in symlinks.items() if sys.platform == "linux" else ():
        os.symlink(target, path)
    return checksums


def link_or_copy(source: str, path: str) -> None:
    """Replace `path` with a hard link to `source`, or with a copy if the file system does not support that."""
    try:
        os.link(source, path)
    except FileExistsError:
        os.unlink(path)
        link_or_copy(source, path)
    except OSError:
        shutil.copy2(source, path)


def _group_by_entry(items: Iterable[ArchiveItem]) -> Iterator[tuple[ArchiveEntry, Iterator[Chunk]]]:
    current_entry = ArchiveEntry("directory", "")

    def track_entry(item: ArchiveItem) -> ArchiveEntry:
        nonlocal current_entry
        current_entry = item if isinstance(item, ArchiveEntry) else current_entry
        return current_entry

    for _, group in groupby(items, lambda item: id(track_entry(item))):
        yield current_entry, (item for item in group if not isinstance(item, ArchiveEntry))


def _join_member_path(root: Path, name: str) -> str:
    parts = name.replace(os.sep, "/").split("/")
    if ".." in parts or name.startswith("/") or "\0" in name:
        raise MalformedArchiveError(f"it has the member {name!r}, which is outside the package")
    return f"{root}/{name}".rstrip("/")


def _write_file(path: str, chunks: Iterable[Chunk]) -> InodeChecksums:
    try:
        descriptor = os.open(path, _CREATE_FLAGS, 0o444)
    except FileExistsError:
        os.unlink(path)
        descriptor = os.open(path, _CREATE_FLAGS, 0o444)
    try:
        written = flushed = checksum = 0
        for chunk in chunks:
            written += len(chunk)
            checksum = crc32(chunk, checksum)
            while chunk:
                chunk = memoryview(chunk)[os.write(descriptor, chunk) :]
            if written - flushed >= _WRITEBACK_BYTES and sys.platform == "linux":
                # Start writeback, since starting a container waits for dirty pages. New pages stay cached.
                os.posix_fadvise(descriptor, flushed, written - flushed, os.POSIX_FADV_DONTNEED)
                flushed = written
        status = os.fstat(descriptor)
        return {(status.st_dev, status.st_ino): checksum}
    finally:
        os.close(descriptor)
