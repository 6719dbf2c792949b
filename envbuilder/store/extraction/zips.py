"""A streaming zip reader. zipfile needs the whole archive first, and inflates at a third of the speed of ISA-L."""

import struct
import zipfile
from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO

from isal import igzip_lib

from envbuilder.store.extraction.stream import CHUNK_BYTES, ArchiveEntry, ArchiveItem, Chunk, ChunkReader

type Members = Iterable[tuple[ArchiveEntry, Iterable[Chunk]]]

_LOCAL_SIGNATURE, _CENTRAL_SIGNATURE, _DESCRIPTOR_SIGNATURE = b"PK\3\4", b"PK\1\2", b"PK\7\x08"
# flags, method, CRC, compressed size, size, and the lengths of the name and of the extra fields
_LOCAL_HEADER = struct.Struct("<2xHH4xIIIHH")
# CRC, the lengths of the name, the extra fields and the comment, and the mode
_CENTRAL_HEADER = struct.Struct("<12xI8xHHH6xH4x")
_ENCRYPTED, _SIZES_FOLLOW = 1, 8
_ZIP64_FIELD, _ZIP64_MARKER = 1, 0xFFFFFFFF


class NotStreamableError(Exception):
    """The archive cannot be read sequentially. zipfile decides whether it is valid."""


def flatten_members(members: Members) -> Iterator[ArchiveItem]:
    for entry, chunks in members:
        yield entry
        yield from chunks


def stream_members(reader: ChunkReader) -> Members:
    """Yield the members in order. The caller must consume each member's chunks before requesting the next."""
    checksums: dict[bytes, int] = {}
    while (signature := reader.read_exactly(4)) == _LOCAL_SIGNATURE:
        header = _LOCAL_HEADER.unpack(reader.read_exactly(_LOCAL_HEADER.size))
        flags, method, checksum, compressed_size, _, name_size, extra_size = header
        name, zip64 = reader.read_exactly(name_size), _find_zip64_field(reader.read_exactly(extra_size))
        if compressed_size == _ZIP64_MARKER:
            [compressed_size] = struct.unpack_from("<8xQ", zip64)
        is_stored = method == zipfile.ZIP_STORED and (name.endswith(b"/") or not flags & _SIZES_FOLLOW)
        if flags & _ENCRYPTED or name in checksums or not (is_stored or method == zipfile.ZIP_DEFLATED):
            raise NotStreamableError
        yield (
            _create_entry(name.decode()),
            reader.read_chunks(compressed_size) if is_stored else _inflate_member(reader),
        )
        if flags & _SIZES_FOLLOW:
            first = reader.read_exactly(4)
            checksum = int.from_bytes(reader.read_exactly(4) if first == _DESCRIPTOR_SIGNATURE else first, "little")
            reader.read_exactly(16 if zip64 else 8)
        checksums[name] = checksum
    # The central directory has the modes and the authoritative list of members.
    while signature == _CENTRAL_SIGNATURE:
        checksum, name_size, *other_sizes, mode = _CENTRAL_HEADER.unpack(reader.read_exactly(_CENTRAL_HEADER.size))
        name = reader.read_exactly(name_size + sum(other_sizes))[:name_size]
        if checksums.pop(name, None) != checksum:
            raise NotStreamableError
        yield from _create_mode_entries(name.decode(), mode)
        signature = reader.read_exactly(4)
    if checksums or signature not in (b"PK\5\6", b"PK\6\6"):
        raise NotStreamableError


def read_members(file: IO[bytes]) -> Members:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            if member.flag_bits & _ENCRYPTED:
                raise zipfile.BadZipFile(f"{member.filename} is encrypted")
            with archive.open(member) as content:
                yield _create_entry(member.filename), iter(partial(content.read, CHUNK_BYTES), b"")
            yield from _create_mode_entries(member.filename, member.external_attr >> 16)


def _create_entry(name: str) -> ArchiveEntry:
    return ArchiveEntry("directory" if name.endswith("/") else "file", name)


def _create_mode_entries(name: str, mode: int) -> Members:
    return [(ArchiveEntry("executable", name), ())] if mode & 0o111 and not name.endswith("/") else []


def _find_zip64_field(extra: bytes) -> bytes:
    while len(extra) >= 4:
        field_id, size = struct.unpack_from("<HH", extra)
        if field_id == _ZIP64_FIELD:
            return extra[4 : 4 + size]
        extra = extra[4 + size :]
    return b""


def _inflate_member(reader: ChunkReader) -> Iterator[bytes]:
    """Inflate one member. Input past its end is copied, so the read size starts small and doubles."""
    inflater = igzip_lib.IgzipDecompressor()
    read_size = 2**13
    while not inflater.eof:
        compressed = reader.read(read_size) if inflater.needs_input else None
        if compressed is not None and not compressed:
            raise NotStreamableError
        yield inflater.decompress(compressed or b"", min(8 * read_size, CHUNK_BYTES))
        read_size = min(2 * read_size, CHUNK_BYTES // 4)
    reader.unread(inflater.unused_data)
