"""Compile Python sources whose cached bytecode is missing or stale, without writing beside them.

usage: python -I -S -B compile_bytecode.py DIRECTORY

DIRECTORY/sources.json lists pairs of a source and its cache file. The bytecode of pair N goes to DIRECTORY/N.pyc.
Standard library only, on Python 3.6 and 3.7.
"""

import contextlib
import importlib.util
import json
import multiprocessing
import os
import py_compile
import struct
import sys


def is_up_to_date(source: str, cache_file: str) -> bool:
    status = os.stat(source)
    flags = bytes(4 * (sys.version_info >= (3, 7)))
    expected_header = importlib.util.MAGIC_NUMBER + flags + struct.pack("<II", int(status.st_mtime), status.st_size)
    with contextlib.suppress(OSError), open(cache_file, "rb") as file:
        return file.read(len(expected_header)) == expected_header
    return False


def compile_source(source: str, cache_file: str, output_file: str) -> None:
    # Packages contain templates and Python 2 modules, which do not compile.
    with contextlib.suppress(py_compile.PyCompileError, OSError, struct.error):
        if not is_up_to_date(source, cache_file):
            py_compile.compile(source, output_file, doraise=True)


def main(directory: str) -> None:
    with open(os.path.join(directory, "sources.json"), encoding="utf-8") as file:
        tasks = [(*pair, os.path.join(directory, f"{index}.pyc")) for index, pair in enumerate(json.load(file))]
    with multiprocessing.Pool(len(os.sched_getaffinity(0))) as pool:
        pool.starmap(compile_source, tasks, chunksize=32)


if __name__ == "__main__":
    main(sys.argv[1])
