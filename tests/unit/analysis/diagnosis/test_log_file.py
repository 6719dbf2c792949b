"""Which files `explain` reads as a log."""

import bz2
import gzip
import io
import lzma
import pickle
import random
import sys
import zipfile
import zlib
from compression import zstd
from pathlib import Path

import pytest

from envbuilder.analysis.diagnosis.log_file import read_log_chunks
from envbuilder.analysis.diagnosis.text import CHUNK_LENGTH
from envbuilder.errors import InputError

MESSAGE = "RuntimeError: CUDA error: no kernel image is available for execution on the device\n"
LOG = (Path(__file__).parent / "logs/passing.log").read_bytes()
RANDOM_BYTES = random.Random(0).randbytes(4000)


def read_log(content):
    return "".join(read_log_chunks(io.BufferedReader(io.BytesIO(content)), "train.log"))


def compress_zip(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("train.log", content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("compress", "program"),
    [
        (gzip.compress, "gzip"),
        (bz2.compress, "bzip2"),
        (lzma.compress, "xz"),
        (zstd.compress, "zstd"),
        (compress_zip, "unzip"),
    ],
)
def test_compressed_log_is_rejected_with_the_decompression_command(compress, program):
    with pytest.raises(InputError, match=f"train.log is compressed. Decompress it first: {program} "):
        read_log(compress(MESSAGE.encode()))


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(RANDOM_BYTES, id="random"),
        pytest.param(b"a\0" + RANDOM_BYTES, id="header-like-utf-16"),
        pytest.param(b"\0\0\0\x18" + RANDOM_BYTES, id="header-like-utf-32"),
        pytest.param(b"%PDF-1.7\n" + RANDOM_BYTES, id="text-header"),
        pytest.param(zlib.compress(LOG), id="zlib"),
        pytest.param(lzma.compress(LOG, lzma.FORMAT_ALONE), id="lzma"),
        pytest.param(pickle.dumps([index / 7 for index in range(999)]), id="pickle"),
        pytest.param(Path(sys.executable).read_bytes()[:CHUNK_LENGTH], id="executable"),
        pytest.param(bytes(5000), id="zeros"),
    ],
)
def test_binary_file_is_rejected(content):
    with pytest.raises(InputError, match=r"train\.log is not a text file"):
        read_log(content)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "gbk"])
def test_text_is_read(encoding):
    assert MESSAGE in read_log(f"1 训练失败 \x1b[31m\b\b\b\a\n{MESSAGE}".encode(encoding))


def test_text_after_nul_padding_is_read():
    assert MESSAGE in read_log(LOG + bytes(2 * CHUNK_LENGTH) + MESSAGE.encode())
