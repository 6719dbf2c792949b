"""Revoke the runs that may have used a corrupt stack, so that they are neither reused, reported nor pinned."""

import contextlib
from copy import replace
from pathlib import Path

from envbuilder.errors import InputError
from envbuilder.resolution.model import Lock
from envbuilder.results.records import RunRecord, get_timestamp
from envbuilder.store.checksums import VerificationScope
from envbuilder.store.integrity import get_corruption_time, list_installations, verify_stack
from envbuilder.store.store import Store


class StackMonitor:
    """A monitor of the installed files of the stack `name`, with its compilers and source builds."""

    def __init__(self, store: Store, results_directory: Path, name: str, lock: Lock) -> None:
        self._store = store
        self._directory = results_directory / name
        self._lock = lock
        # When the stack was last found to be corrupt, as of the last call of `revoke_earlier_runs`.
        self.corruption_time = ""

    def revoke_earlier_runs(self) -> bool:
        """Revoke the runs from before the stack was last found to be corrupt. Return whether there were any."""
        self.corruption_time = self._read_corruption_time()
        return bool(self.corruption_time) and self._revoke_runs(self.corruption_time)

    def verify_files(self, scope: VerificationScope = "changed") -> bool:
        """Return False, and revoke every run, if any process has found corruption since `revoke_earlier_runs`."""
        for stack in list_installations(self._store, self._lock):
            verify_stack(self._store, stack, scope)
        if self._read_corruption_time() <= self.corruption_time:
            return True
        self._revoke_runs(get_timestamp())
        return False

    def _read_corruption_time(self) -> str:
        return max(map(get_corruption_time, list_installations(self._store, self._lock)), default="")

    def _revoke_runs(self, finished_by: str) -> bool:
        has_revoked = False
        for file in self._directory.glob("*.*.json"):
            with contextlib.suppress(InputError):  # an invalid record never counts
                run = RunRecord.load(file)
                if run.lock_digest == self._lock.digest and run.workload_digest and run.finished <= finished_by:
                    replace(run, workload_digest="", reuse_key="").save(file)
                    has_revoked = True
        return has_revoked
