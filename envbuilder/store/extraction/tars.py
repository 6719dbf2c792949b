"""Readers for conda's two package formats: a zip of .tar.zst files, and the older .tar.bz2."""

import tarfile
import threading
from collections.abc import Iterator
from compression import zstd
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

lazy import indexed_bzip2

from envbuilder.store.extraction.stream import (
    CHUNK_BYTES,
    ArchiveEntry,
    ArchiveItem,
    ChunkReader,
    MalformedArchiveError,
)
from envbuilder.store.extraction.zips import Members
from envbuilder.util.concurrency import get_cpu_count

_MAX_FRAME_HEADER_BYTES = 18
_SINGLE_SEGMENT_FLAG = 0x20
_LARGE_WINDOW_BYTES = 2**24
_ZSTD_OPTIONS: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}
# Decoders that use 100 MB or more run one at a time. The bzip2 decoder is itself parallel.
_large_window_lock = threading.Lock()
_bzip2_lock = threading.Lock()


def read_conda_items(members: Members) -> Iterator[ArchiveItem]:
    for entry, chunks in members:
        reader = ChunkReader(chunks)
        if entry.kind == "file" and entry.path.endswith(".tar.zst"):
            header = reader.read_exactly(_MAX_FRAME_HEADER_BYTES)
            reader.unread(header)
            # ZstdFile requires a seekable source, but seeks forward by reading.
            source: Any = SimpleNamespace(read=reader.read, seekable=lambda: True)
            lock = _large_window_lock if _get_window_size(header) > _LARGE_WINDOW_BYTES else nullcontext()
            try:
                with lock, zstd.ZstdFile(source, options=_ZSTD_OPTIONS) as tar:
                    yield from _read_tar_items(tar)
            except EOFError as error:
                raise MalformedArchiveError(str(error)) from None
        reader.skip_remaining()


def read_bzip2_items(reader: ChunkReader, spool_directory: Path) -> Iterator[ArchiveItem]:
    with reader.spool_to_file(spool_directory) as file, _bzip2_lock:
        try:
            with indexed_bzip2.open(file.fileno(), parallelization=min(get_cpu_count(), 8)) as tar:
                yield from _read_tar_items(tar)
        except (ValueError, RuntimeError) as error:
            raise MalformedArchiveError(str(error)) from None


def _get_window_size(header: bytes) -> int:
    """Return the window size in a Zstandard frame `header` (RFC 8878, section 3.1.1.1)."""
    if header[4] & _SINGLE_SEGMENT_FLAG:
        return zstd.get_frame_info(header).decompressed_size or 0
    exponent, mantissa = divmod(header[5], 8)
    return (8 + mantissa) << (7 + exponent)


def _read_tar_items(tar: Any) -> Iterator[ArchiveItem]:
    """Read `tar` with forward seeks only. tarfile's own stream mode copies all data several times."""
    with tarfile.TarFile(fileobj=tar) as archive:
        while member := archive.next():
            # Members and their archive form a reference cycle, which would retain the decoder's memory.
            archive.members.clear()  # type: ignore[attr-defined]
            if member.isdir():
                yield ArchiveEntry("directory", member.name)
            elif member.issym() or member.islnk():
                yield ArchiveEntry("symlink" if member.issym() else "hardlink", member.name, member.linkname)
            elif member.isfile() and (content := archive.extractfile(member)):
                # The package's bytecode is valid only for sources with this mtime.
                yield ArchiveEntry("file", member.name, mtime=member.mtime)
                yield from iter(partial(content.read, min(member.size, CHUNK_BYTES)), b"")
                if member.mode & 0o111:
                    yield ArchiveEntry("executable", member.name)
