"""Keep envbuilder's files in results/ apart from the user's, who may write there too."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from envbuilder.errors import InputError
from envbuilder.matrix.project.generated import RUN_FILE
from envbuilder.results.records import STACK_FILE

# How a stack's record and a run's record begin, without white space. A truncated record is still recognized.
_RECORD_STARTS = (b'{"format":1,"name":', b'{"format":1,"stack":')
_LOG_START = b"[envbuilder]"


def list_run_records(stack_directory: Path, workload: str = "*") -> list[Path]:
    return [
        file
        for file in stack_directory.glob(f"{workload}.*.json")
        if RUN_FILE.fullmatch(file.name) and is_result_file(file)
    ]


def is_result_file(file: Path) -> bool:
    """Return whether `file`, which is named like a record or a log, contains one."""
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        head = stream.read(2**16)
    if file.suffix == ".log":
        # Redaction can change the prefix, and a job that was killed at once leaves an empty log.
        return head.startswith(_LOG_START) or (head[:1] in b"[<" and is_result_file(file.with_suffix(".json")))
    start = re.sub(rb"\s|^\xef\xbb\xbf", b"", head[:200])
    has_record_start = any(start[: len(expected)] == expected[: len(start)] for expected in _RECORD_STARTS)
    return has_record_start or (b'"format"' in head and b'"lock_digest"' in head)


def require_replaceable(files: Iterable[Path]) -> None:
    for file in files:
        if os.path.lexists(file) and (file.is_symlink() or not is_result_file(file)):
            raise InputError(f"{file} was not written by envbuilder, which needs that name for a result. Move it.")


def require_stack_directory(directory: Path, workloads: Iterable[str]) -> None:
    """Raise `InputError` if a file of the user's has a path that the stack's results need."""
    for path in (directory.parent, directory):
        if os.path.lexists(path) and not path.is_dir():
            raise InputError(f"{path} is not a directory, and envbuilder needs that name for its results. Move it.")
    names = set(workloads)
    run_files = (file for file in directory.glob("*") if RUN_FILE.fullmatch(file.name))
    require_replaceable([directory / STACK_FILE, *(file for file in run_files if file.name.rsplit(".", 2)[0] in names)])
