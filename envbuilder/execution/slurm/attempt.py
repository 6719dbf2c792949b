"""One Slurm job, as seen from the login node: its directory in the store, and what the node has written there."""

import contextlib
import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path

from envbuilder.errors import InputError
from envbuilder.execution.outcomes import Completed, JobOutcome
from envbuilder.execution.slurm.client import QueueEntry
from envbuilder.execution.slurm.messages import SECRETS_FILE, NodeReport, get_report_path, is_listed
from envbuilder.results.records import RunRecord

# How long a network file system may hide what another host wrote.
_FILE_SYSTEM_LAG_SECONDS = 90


@dataclass
class Attempt:
    id: str
    directory: Path
    # Its request may not have every pending job, so it can succeed and leave some pending.
    is_partial: bool
    report: NodeReport = field(default_factory=NodeReport)
    finished_job_count: int = 0
    _end_time: float | None = None

    def read_new_messages(self) -> tuple[str, ...]:
        """Reload `report`, and return the messages that were added to it."""
        previous_count = len(self.report.messages)
        with contextlib.suppress(OSError, InputError):  # a file that is being replaced can be stale
            if is_listed(path := get_report_path(self.directory, self.id)):
                self.report = NodeReport.load(path)
        return self.report.messages[previous_count:]

    def has_ended(self, entry: QueueEntry | None, *, all_records_visible: bool) -> bool:
        """Return whether nothing more will come from the job. `entry` is None once Slurm no longer lists it."""
        if entry and not entry.end_description and not (entry.state == "COMPLETING" and self.report.is_complete):
            return False
        self._end_time = self._end_time or time.monotonic()
        is_report_final = self.report.is_complete or (entry is not None and entry.state != "COMPLETED")
        return (is_report_final and all_records_visible) or time.monotonic() - self._end_time > _FILE_SYSTEM_LAG_SECONDS

    def format_log_tail(self) -> str:
        """Return a sentence with the last lines of the job's log, to append to a message, or ""."""
        if not is_listed(log := self.directory / f"{self.id}.log"):
            return ""
        lines = [line for line in log.read_text("utf-8", "replace").splitlines() if not line.startswith("submitit ")]
        return f" Its last output: {' '.join(lines[-2:])[-400:]} (log: {log})" if lines else ""

    def remove_files(self, *, keep_log: bool) -> None:
        with contextlib.suppress(OSError):
            (self.directory / SECRETS_FILE).unlink()
        if not keep_log:
            shutil.rmtree(self.directory, ignore_errors=True)


def is_record_visible(outcome: JobOutcome) -> bool:
    """Return whether this host sees the record that the node saved, if it saved one, and not an earlier one."""
    if not isinstance(outcome, Completed) or not outcome.record_path:
        return True
    try:
        return is_listed(path := Path(outcome.record_path)) and RunRecord.load(path).finished >= outcome.finished
    except OSError, InputError:
        return False
