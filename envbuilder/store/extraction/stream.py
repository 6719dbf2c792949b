"""Sequential reading of an archive's bytes, and the items that the format readers produce."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal, NamedTuple

CHUNK_BYTES = 2**20

type Chunk = bytes | memoryview
type ArchiveItem = ArchiveEntry | Chunk


class MalformedArchiveError(Exception):
    pass


class ArchiveEntry(NamedTuple):
    """An archive member. A `file` is followed by its chunks; `executable` sets the mode of an earlier file."""

    kind: Literal["file", "directory", "symlink", "hardlink", "executable"]
    path: str
    target: str = ""
    mtime: float | None = None


class ChunkReader:
    """A forward-only reader over an iterable of chunks."""

    def __init__(self, chunks: Iterable[Chunk]) -> None:
        self._chunks = iter(chunks)
        self._chunk = memoryview(b"")
        self._offset = 0

    def read(self, limit: int = CHUNK_BYTES) -> memoryview:
        """Return up to `limit` bytes of the current chunk without copying. The result is empty only at the end."""
        while self._offset == len(self._chunk) and (chunk := next(self._chunks, None)) is not None:
            self._chunk, self._offset = memoryview(chunk), 0
        part = self._chunk[self._offset : self._offset + limit]
        self._offset += len(part)
        return part

    def unread(self, data: bytes) -> None:
        """Push back `data`, which must be the bytes that were read last."""
        if len(data) <= self._offset:
            self._offset -= len(data)
        else:
            self._chunk, self._offset = memoryview(data + self._chunk[self._offset :]), 0

    def read_chunks(self, size: int) -> Iterator[memoryview]:
        """Yield exactly `size` bytes, or raise `MalformedArchiveError`."""
        while size:
            if not (part := self.read(min(size, CHUNK_BYTES))):
                raise MalformedArchiveError("it is truncated")
            size -= len(part)
            yield part

    def read_exactly(self, size: int) -> bytes:
        return b"".join(self.read_chunks(size))

    def read_remaining(self) -> Iterator[memoryview]:
        while part := self.read():
            yield part

    def skip_remaining(self) -> None:
        for _ in self.read_remaining():
            pass

    @contextmanager
    def spool_to_file(self, directory: Path) -> Iterator[IO[bytes]]:
        """Yield the remaining bytes as an unnamed file in `directory`, for readers that must seek."""
        with tempfile.TemporaryFile(dir=directory) as file:
            file.writelines(self.read_remaining())
            file.seek(0)
            yield file
