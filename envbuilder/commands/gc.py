"""The `gc` command."""

from collections.abc import Iterable

from envbuilder.execution.machine import require_linux
from envbuilder.execution.slurm.store_references import find_referenced_directories
from envbuilder.store.garbage_collection import collect_garbage
from envbuilder.store.store import Store
from envbuilder.util.store_layout.layout import get_store_root


def clean_store(older_than_days: float | None, max_bytes: int | None, *, dry_run: bool) -> Iterable[str]:
    """Remove store entries, except those that a queued Slurm job references, and yield the lines to print."""
    require_linux()
    referenced = find_referenced_directories(get_store_root())
    return collect_garbage(Store(get_store_root()), older_than_days, max_bytes, dry_run, referenced)
