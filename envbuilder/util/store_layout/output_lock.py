"""The lock that serializes writers of one output directory, such as parallel nox sessions."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from envbuilder.util.file_locks import acquire_lock
from envbuilder.util.files import compute_digest
from envbuilder.util.store_layout.layout import get_lock_file, get_store_root


@contextlib.contextmanager
def lock_output(path: Path) -> Iterator[None]:
    """Hold the lock for the output directory `path`."""
    with contextlib.ExitStack() as exit_stack:
        # `report` also works with a read-only store, which no run can be using.
        with contextlib.suppress(OSError):
            name = f"envbuilder-{compute_digest(str(path))[:16]}.lock"
            exit_stack.enter_context(acquire_lock(get_lock_file(get_store_root(), name)))
        yield
