"""Advisory file locks, which the operating system releases however their holder exits.

They use flock directly: the store needs shared locks that a child process can inherit, and filelock has none.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
lazy import fcntl

lazy import filelock

from envbuilder.util.concurrency import check_interrupt


def try_lock_file(file: IO[str], *, shared: bool = False) -> bool:
    """Lock `file` until it is closed. Return False if a conflicting lock is held."""
    if sys.platform == "win32":
        # Shared locks only protect installed stacks, and Windows installs none.
        return shared or filelock.lock_descriptor(file.fileno(), blocking=False)
    try:
        fcntl.flock(file, fcntl.LOCK_NB | (fcntl.LOCK_SH if shared else fcntl.LOCK_EX))
    except BlockingIOError:
        return False
    return True


@contextmanager
def try_acquire_lock(path: Path, *, shared: bool = False) -> Iterator[int | None]:
    """Lock `path` and yield its descriptor, or None if a conflicting lock is held."""
    with path.open("a+") as file:
        yield file.fileno() if try_lock_file(file, shared=shared) else None


@contextmanager
def acquire_lock(path: Path, *, shared: bool = False) -> Iterator[int]:
    """Wait for the lock on `path` and yield its descriptor."""
    while True:
        # Reopened for each attempt, since gc deletes the lock files of removed entries.
        with try_acquire_lock(path, shared=shared) as descriptor:
            if descriptor is not None:
                yield descriptor
                return
        check_interrupt()
        time.sleep(0.1)
