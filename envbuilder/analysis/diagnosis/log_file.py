"""Read the log file that is passed to `explain`."""

import io
import json
import re
from collections.abc import Iterator

from envbuilder.analysis.diagnosis.text import CHUNK_LENGTH
from envbuilder.errors import InputError

# By magic number. A short compressed file can consist mostly of printable characters.
_DECOMPRESSION_COMMANDS = {
    b"\x1f\x8b": "gzip -dc",
    b"BZh": "bzip2 -dc",
    b"\xfd7zXZ": "xz -dc",
    b"\x28\xb5\x2f\xfd": "zstd -dc",
    b"\x04\x22\x4d\x18": "lz4 -dc",
    b"PK\x03\x04": "unzip -p",
}
# Control codes that terminals do not use, and private-use characters: 9% of random bytes, in UTF-8 and in UTF-16.
_BINARY_CHARACTER = r"[\x00-\x06\x10-\x1a\x1c-\x1f\x7f\ue000-\uf8ff]"
_MAX_BINARY_RATIO = 0.03
_MAX_UNDECODABLE_RATIO = 0.7


def read_log_chunks(file: io.BufferedReader, name: str) -> Iterator[str]:
    """Yield the text of `file` in chunks of PIECE_LENGTH. Raise InputError if it is compressed or not text."""
    header = file.peek(8)
    for magic_number, command in _DECOMPRESSION_COMMANDS.items():
        if header.startswith(magic_number):
            raise InputError(f"{name} is compressed. Decompress it first: {command} FILE | envbuilder explain -")
    # PowerShell saves redirected output as UTF-16.
    stream = io.TextIOWrapper(file, json.detect_encoding(header), "replace")
    chunk = stream.read(CHUNK_LENGTH)
    if chunk and not _is_text(chunk):
        raise InputError(f"{name} is not a text file. Pass the job's output as UTF-8 or UTF-16 text.")
    yield chunk
    yield from iter(lambda: stream.read(CHUNK_LENGTH), "")


def _is_text(chunk: str) -> bool:
    # A log can have one long run of NUL bytes, left by a crash or by a truncation while it was open.
    content = re.sub("\0+", "\0", chunk)
    undecodable_count = content.count("\ufffd")
    # Text in a legacy encoding has undecodable bytes too, but no NUL.
    binary_count = len(re.findall(_BINARY_CHARACTER, content)) + (undecodable_count if "\0" in content else 0)
    length = len(content)
    return binary_count <= _MAX_BINARY_RATIO * length and undecodable_count <= _MAX_UNDECODABLE_RATIO * length
