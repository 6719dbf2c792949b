"""Scratch directories, which the next process removes if their owner was killed."""

import contextlib
import errno
import os
import re
import shutil
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from envbuilder.util.file_locks import try_lock_file

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT)


@contextlib.contextmanager
def create_scratch_directory(parent: Path, prefix: str = "") -> Iterator[Path]:
    """Yield a new directory in `parent`. A lock on a sibling file marks it as in use."""
    parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned_directories(parent, prefix)
    while True:
        directory = parent / f"{prefix}{_append_checksum(uuid.uuid4().hex[:8])}"
        lock_path = directory.with_suffix(".lock")
        with lock_path.open("a+") as lock:
            # Another process may delete the lock file as abandoned before it is locked.
            if not (try_lock_file(lock) and lock_path.exists()):
                continue
            try:
                directory.mkdir(0o700)
                yield directory
            finally:
                _remove_directory(directory, lock)
            return


def is_scratch_path(path: Path, prefix: str = "") -> bool:
    """Return whether `create_scratch_directory` chose this name, which ends in a checksum of its random part."""
    match = re.fullmatch(rf"{re.escape(prefix)}(([0-9a-f]{{8}})[0-9a-f]{{8}})(\.lock)?", path.name)
    return match is not None and match[1] == _append_checksum(match[2])


def remove_abandoned_directories(parent: Path, prefix: str = "") -> None:
    if os.name == "posix":
        for directory in {path.with_suffix("") for path in parent.glob("*") if is_scratch_path(path, prefix)}:
            with contextlib.suppress(OSError), directory.with_suffix(".lock").open("a+") as lock:
                if try_lock_file(lock):
                    _remove_directory(directory, lock)


def has_active_directories(parent: Path) -> bool:
    """Return whether a running process owns a scratch directory in `parent`."""
    for path in filter(Path.is_file, parent.glob(f"{'[0-9a-f]' * 12}*.lock")):
        with contextlib.suppress(FileNotFoundError, PermissionError), path.open("r+") as lock:
            if not try_lock_file(lock):
                return True
    return False


def remove_tree(root: Path) -> None:
    """Remove `root`, including read-only directories, without following symbolic links."""
    if root.is_symlink() or not root.is_dir():
        return root.unlink(missing_ok=True)
    root.chmod(0o700)
    for parent, directories, files in os.walk(root):
        # Windows also refuses to delete read-only files.
        for name in directories + files if os.name == "nt" else directories:
            if not os.path.islink(path := os.path.join(parent, name)):
                os.chmod(path, 0o700)
    return shutil.rmtree(root)


def _append_checksum(text: str) -> str:
    return f"{text}{zlib.crc32(f'envbuilder {text}'.encode()):08x}"


def _remove_directory(directory: Path, lock: IO[str]) -> None:
    with contextlib.suppress(OSError):
        remove_tree(directory)
        if os.name == "nt":  # an open file cannot be deleted
            lock.close()
        directory.with_suffix(".lock").unlink()
