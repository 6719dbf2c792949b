"""The thread that drives every `SlurmJobTracker` of a run, with one squeue call for all of their jobs."""

import shutil
import threading
import time
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import ExitStack

from envbuilder.errors import MachineError
from envbuilder.execution.slurm import client
from envbuilder.execution.slurm.client import QueueEntry
from envbuilder.execution.slurm.job_tracker import SlurmJobTracker, TrackerState, lock_job_name
from envbuilder.store.store import Store
from envbuilder.util.concurrency import is_cancelled
from envbuilder.util.progress import Progress

_CONTROLLER_TIMEOUT_SECONDS = 600
_MAX_POLL_INTERVAL_SECONDS = 30
_SUMMARY_INTERVAL_SECONDS = 120


class Dispatcher:
    def __init__(self, store: Store, prefix: str, max_jobs: int, progress: Progress, *, is_whole_matrix: bool) -> None:
        """Manage the Slurm jobs whose names start with `prefix`, except those that another live run has locked.

        Only with `is_whole_matrix` are a killed run's jobs for other stacks and targets cancelled.
        """
        self._store = store
        self._prefix = prefix
        self._max_jobs = max_jobs
        self._progress = progress
        self._is_whole_matrix = is_whole_matrix
        self._selected_names: Collection[str] = ()
        self._trackers: list[SlurmJobTracker] = []
        self._lock = threading.Lock()
        self._exit_error: BaseException | None = None
        self._closing = threading.Event()
        self._last_change = self._last_summary = time.monotonic()
        self._thread = threading.Thread(target=self._run_thread)

    def start(self, selected_names: Collection[str]) -> None:
        """Start the thread. `selected_names` are those of the Slurm jobs that this run may submit or adopt."""
        self._selected_names = selected_names
        self._cancel_orphaned_jobs(keep=selected_names)
        self._thread.start()

    def add_tracker(self, tracker: SlurmJobTracker) -> None:
        with self._lock:
            if self._exit_error:
                tracker.abort(self._exit_error)
            else:
                self._trackers.append(tracker)
            self._last_change = self._last_summary = time.monotonic()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _run_thread(self) -> None:
        exit_error: BaseException = KeyboardInterrupt()
        try:
            self._poll_until_closed()
        except BaseException as error:
            exit_error = error
        with self._lock:
            self._exit_error = exit_error
        for tracker in self._trackers:
            tracker.close()
            tracker.abort(exit_error)
        try:
            self._cancel_orphaned_jobs()
        except (MachineError, OSError) as error:
            self._progress.log_message(f"Jobs named {self._prefix}... may remain; the next run handles them. {error}")

    def _poll_until_closed(self) -> None:
        last_poll, unavailable_since = 0.0, None
        while not is_cancelled() and (self._trackers or not self._closing.is_set()):
            now = time.monotonic()
            # The longer nothing changes, the less often the controller is polled.
            interval = min(max(1, (now - self._last_change) / 10), _MAX_POLL_INTERVAL_SECONDS)
            if not self._trackers or now - last_poll < interval:
                time.sleep(0.1)
                continue
            try:
                self._poll_trackers()
                unavailable_since = None
            except client.ControllerUnavailableError as error:
                if unavailable_since is None:
                    self._progress.log_message(f"{error} Waiting up to {_CONTROLLER_TIMEOUT_SECONDS} s.")
                    unavailable_since = now
                elif now - unavailable_since > _CONTROLLER_TIMEOUT_SECONDS:
                    raise
            last_poll = time.monotonic()

    def _poll_trackers(self) -> None:
        trackers, entries = list(self._trackers), {entry.id: entry for entry in client.list_user_jobs()}
        previous_keys = [tracker.progress_key for tracker in trackers]
        for tracker in trackers:
            tracker.poll(entries)
        active = [entry for entry in entries.values() if not entry.end_description]
        active_by_name = {entry.name: entry for entry in active if entry.name.startswith(self._prefix)}
        capacity, is_at_user_limit = self._max_jobs - len(active_by_name), False
        for tracker in _order_waiting_trackers(trackers):
            existing = active_by_name.get(tracker.name)
            try:
                self._start_tracker(tracker, existing, has_capacity=capacity > 0 and not is_at_user_limit)
            except client.ControllerUnavailableError:
                raise
            except MachineError as error:
                # At the user's limit on submitted jobs, one will end, unless that limit is zero.
                if is_at_user_limit := "MaxSubmit" in str(error) and (bool(active) or capacity < self._max_jobs):
                    tracker.show_status("waiting, at Slurm's limit of jobs")
                else:
                    tracker.abort(error)
            if tracker.state is TrackerState.SUBMITTED and not existing:
                capacity -= 1
        with self._lock:
            if previous_keys != [tracker.progress_key for tracker in trackers]:
                self._last_change = time.monotonic()
            for tracker in trackers:
                if tracker.state is TrackerState.FINISHED:
                    tracker.close()
                    self._trackers.remove(tracker)
        self._log_summary(active_by_name.values())

    def _start_tracker(self, tracker: SlurmJobTracker, existing: QueueEntry | None, *, has_capacity: bool) -> None:
        if tracker.state is TrackerState.CHECKING_CACHE and not existing:
            if tracker.pool.known_nodes:
                tracker.reuse_cached_passes()
            elif any(other.pool is tracker.pool and other.state is TrackerState.SUBMITTED for other in self._trackers):
                has_capacity = False  # that job's node will report the GPU model and driver
        if tracker.state is not TrackerState.FINISHED and (has_capacity or existing) and not is_cancelled():
            tracker.start(existing)
        else:
            tracker.show_status("")

    def _log_summary(self, entries: Collection[QueueEntry]) -> None:
        if time.monotonic() - self._last_summary > _SUMMARY_INTERVAL_SECONDS:
            self._last_summary = time.monotonic()
            counts = Counter(
                f"queued ({entry.reason})" if entry.state == "PENDING" else entry.state.lower() for entry in entries
            )
            counts["still to submit"] = sum(tracker.state is not TrackerState.SUBMITTED for tracker in self._trackers)
            self._progress.log_message(f"Slurm jobs: {', '.join(f'{count} {key}' for key, count in counts.items())}.")

    def _cancel_orphaned_jobs(self, keep: Collection[str] = ()) -> None:
        """Cancel the Slurm jobs whose names no run has locked, except those named in `keep`."""
        active = [
            entry for entry in client.list_user_jobs() if not entry.end_description and entry.state != "COMPLETING"
        ]
        names = {entry.name for entry in active if entry.name.startswith(self._prefix) and entry.name not in keep}
        if not self._is_whole_matrix:
            names.intersection_update(self._selected_names)
        with ExitStack() as locks:
            names = {name for name in names if lock_job_name(self._store, name, locks)}
            job_ids = sorted((entry.id for entry in active if entry.name in names), key=lambda text: (len(text), text))
            client.cancel_jobs(job_ids)
            for name in (name for name in names if ".." not in name.split("/")):
                shutil.rmtree(self._store.create_directory("slurm") / name, ignore_errors=True)
        if job_ids:
            self._progress.log_message(f"Cancelled Slurm jobs: {', '.join(job_ids)}.")


def _order_waiting_trackers(trackers: Sequence[SlurmJobTracker]) -> list[SlurmJobTracker]:
    """Order the trackers that need a Slurm job round-robin by target, so that no target takes all of `max_jobs`."""
    counts = Counter(tracker.pool.target for tracker in trackers if tracker.state is TrackerState.SUBMITTED)
    ranks = {}
    for tracker in trackers:
        if tracker.state in (TrackerState.CHECKING_CACHE, TrackerState.READY):
            counts[tracker.pool.target] += 1
            ranks[tracker] = counts[tracker.pool.target]
    return sorted(ranks, key=ranks.__getitem__)
