"""Parse CUDA fat binaries. Only the headers are read, and they are never compressed."""

import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

# Magic number, version 1 and a header of 16 bytes; then the size of the entries.
_HEADER_PREFIX = struct.pack("<IHH", 0xBA55ED50, 1, 16)
_HEADER_SIZE = 16
# kind, header size, payload size, version (minor, major), sm number, flags
_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ")
_PTX, _MACHINE_CODE = 1, 2
_SUFFIX_FLAGS = {0x100000: "a", 0x200000: "f"}
_MAX_CHUNK_BYTES = 2**22


class CorruptBinaryError(Exception):
    pass


class FatBinary(NamedTuple):
    targets: tuple[str, ...]
    largest_image_size: int


def iterate_fat_binaries(file: BinaryIO, start: int, end: int, *, strict: bool) -> Iterator[FatBinary]:
    """Yield the fat binaries from `start` to `end`. Unless `strict`, skip bytes that only resemble a header."""
    while (start := _find_header(file, start, end)) < end:
        try:
            fat_binary, start = _read_fat_binary(file, start, end)
        except CorruptBinaryError:
            if strict:
                raise
            start += len(_HEADER_PREFIX)
            continue
        if fat_binary.targets:
            yield fat_binary


def _find_header(file: BinaryIO, position: int, end: int) -> int:
    # The next header usually follows immediately, so start with a small read.
    size = 256
    while position + len(_HEADER_PREFIX) <= end:
        file.seek(position)
        chunk = file.read(min(size, end - position))
        if (index := chunk.find(_HEADER_PREFIX)) >= 0:
            return position + index
        if len(chunk) < len(_HEADER_PREFIX):
            raise CorruptBinaryError("the file ends before its sections do")
        position += len(chunk) - len(_HEADER_PREFIX) + 1
        size = min(size * 16, _MAX_CHUNK_BYTES)
    return end


def _read_fat_binary(file: BinaryIO, start: int, limit: int) -> tuple[FatBinary, int]:
    file.seek(start + len(_HEADER_PREFIX))
    position = start + _HEADER_SIZE
    end = position + int.from_bytes(file.read(8), "little")
    if end > limit:
        raise CorruptBinaryError(f"the fat binary at offset {start} runs past the end of its section")
    targets = set()
    largest_image_size = 0
    while position < end:
        file.seek(position)
        header = file.read(_ENTRY.size)
        if len(header) < _ENTRY.size:
            raise CorruptBinaryError(f"the file ends inside the fat binary at offset {start}")
        kind, header_size, size, minor, major, sm, flags = _ENTRY.unpack(header)
        position += header_size + size
        if header_size < _ENTRY.size or position > end:
            raise CorruptBinaryError(f"an entry of the fat binary at offset {start} has an impossible size")
        if kind in (_PTX, _MACHINE_CODE):
            if not 10 <= sm < 1000:
                raise CorruptBinaryError(f"an entry of the fat binary at offset {start} is for no known architecture")
            arch = f"{sm}{next((suffix for flag, suffix in _SUFFIX_FLAGS.items() if flags & flag), '')}"
            targets.add(f"compute_{arch}@{major}.{minor}" if kind == _PTX else f"sm_{arch}")
            largest_image_size = max(largest_image_size, size)
    return FatBinary(
        tuple(sorted(targets, key=lambda name: (name[0] == "c", len(name), name))), largest_image_size
    ), end
