"""The store directories that a killed run's Slurm jobs still need. No process on this host holds their locks."""

from collections.abc import Iterable
from pathlib import Path

from envbuilder.errors import MachineError
from envbuilder.execution.slurm import client
from envbuilder.util.files import write_text_atomically
from envbuilder.util.store_layout.layout import PRIVATE_ROOT

_REFERENCES_FILE = "needs"


def write_store_references(job_directory: Path, directories: Iterable[Path]) -> None:
    write_text_atomically(job_directory / _REFERENCES_FILE, "\n".join(map(str, directories)))


def find_referenced_directories(store_root: Path) -> set[Path]:
    """Return the directories that pending and running Slurm jobs refer to."""
    # An unmarked store has `slurm/` at its top level.
    pickles = [*root.glob("slurm/envbuilder-*/**/*_submitted.pkl") for root in (store_root / PRIVATE_ROOT, store_root)]
    job_ids = {path: path.name.partition("_")[0] for path in pickles}
    try:
        active = {entry.id for entry in client.list_user_jobs() if not entry.end_description} if job_ids else set()
    except MachineError, OSError:  # Slurm is unavailable, so any of the jobs may be active
        active = set(job_ids.values())
    files = (path.with_name(_REFERENCES_FILE) for path, job_id in job_ids.items() if job_id in active)
    return {Path(line).resolve() for file in files if file.exists() for line in file.read_text().splitlines()}
