"""The jobs of one stack on one target, from their first Slurm submission to their last outcome."""

import shutil
import time
import uuid
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import ExitStack
from copy import replace
from dataclasses import dataclass
from enum import Enum, auto

from envbuilder.errors import EnvbuilderError, MachineError
from envbuilder.execution.job import Job
from envbuilder.execution.outcomes import Completed, Errored, JobOutcome, Skipped, convert_error
from envbuilder.execution.result_cache import ResultCache
from envbuilder.execution.slurm import batch, client
from envbuilder.execution.slurm.attempt import Attempt, is_record_visible
from envbuilder.execution.slurm.client import QueueEntry
from envbuilder.execution.slurm.messages import Node, SlurmJobRequest
from envbuilder.execution.slurm.node import adapt_job_to_node
from envbuilder.execution.slurm.node_pool import NodePool
from envbuilder.execution.slurm.store_references import write_store_references
from envbuilder.results.records import CPU
from envbuilder.store.store import Store
from envbuilder.util.files import compute_digest
from envbuilder.util.progress import Progress

# The interval between checks that a pending Slurm job still has nodes to wait for.
_NODE_CHECK_INTERVAL_SECONDS = 120


class TrackerState(Enum):
    # Every job has passed before. The passes are valid if a node still has the same GPU model and driver.
    CHECKING_CACHE = auto()
    # Some jobs must run, and there is no Slurm job for them.
    READY = auto()
    # A Slurm job is pending or running. Only in this state does the tracker hold the lock on its name.
    SUBMITTED = auto()
    FINISHED = auto()


@dataclass(frozen=True)
class SubmissionContext:
    """What the trackers of one run share."""

    store: Store
    cache: ResultCache
    retries: int
    secret_names: frozenset[str]
    progress: Progress


def lock_job_name(store: Store, name: str, exit_stack: ExitStack) -> bool:
    """Try to lock `name` until `exit_stack` closes. Only the holder may submit, follow or cancel a job of that name."""
    return exit_stack.enter_context(store.try_lock(f"slurm-{compute_digest(name)[:16]}")) is not None


class SlurmJobTracker:
    """A state machine that only the dispatcher's thread drives, through `poll`, `start`, `abort` and `close`."""

    def __init__(self, name: str, request: SlurmJobRequest, pool: NodePool, context: SubmissionContext) -> None:
        self.name = name
        self.pool = pool
        self.futures: dict[str, Future[JobOutcome]] = {job.task.name: Future() for job in request.jobs}
        self._request = request
        self._context = context
        self._label = f"{request.jobs[0].stack_name} on {'the CPU' if request.target == CPU else request.target}"
        self._directory = context.store.create_directory("slurm") / name
        job_digests = [(job.lock_digest, job.environment_digest, job.task.digest) for job in request.jobs]
        settings = request.rerun, request.share_gpu, request.runtime, request.driver, request.code_digest
        self._request_digest = compute_digest(request.format, job_digests, *settings, pool.placement)[:12]
        self._may_be_cached = self._has_earlier_passes()
        self._attempt: Attempt | None = None
        self._name_lock = ExitStack()
        self._failure_count = 0
        self._last_node_check = 0.0
        self._last_failure: str | None = None
        self._status = ""
        self._status_display = ExitStack()

    @property
    def state(self) -> TrackerState:
        if self._attempt:
            return TrackerState.SUBMITTED
        if not self._pending_jobs:
            return TrackerState.FINISHED
        return TrackerState.CHECKING_CACHE if self._may_be_cached else TrackerState.READY

    @property
    def progress_key(self) -> object:
        """A value that changes whenever the tracker makes progress."""
        return self._attempt and (self._attempt.id, self._attempt.report), len(self._pending_jobs), self._status

    def reuse_cached_passes(self) -> None:
        """Leave CHECKING_CACHE: finish if the passes are valid for a known node, or else become READY."""
        self._may_be_cached = False
        excluded = self._get_excluded_nodes()
        for node in (node for node in self.pool.known_nodes.values() if node.name not in excluded):
            jobs = [adapt_job_to_node(job, node) for job in self._pending_jobs]
            if all(
                job.target == self.pool.target and self._context.cache.has_valid_pass(job, node.gpus) for job in jobs
            ):
                self._log_message(f"unchanged passes reused: {len(jobs)}")
                self._finish_jobs(Completed())
                return

    def start(self, existing: QueueEntry | None) -> None:
        """Try to become SUBMITTED, with a new Slurm job or with `existing`, one of the same name in the queue."""
        with ExitStack() as name_lock:
            if not lock_job_name(self._context.store, self.name, name_lock):
                self.show_status("waiting for another run in this directory")
            elif not existing:
                self._submit_attempt()
            elif existing.state != "COMPLETING" and not self._adopt_job(existing):
                self._log_message(f"cancelling job {existing.id}, which an earlier run left.")
                client.cancel_jobs([existing.id])
            if self._attempt:
                self._name_lock = name_lock.pop_all()

    def poll(self, entries: dict[str, QueueEntry]) -> None:
        """If SUBMITTED, read the node's report and react to the job's state in `entries`, the queue by job id."""
        if not (attempt := self._attempt):
            return
        for message in attempt.read_new_messages():
            self._context.progress.log_message(message)
        entry, node, outcomes = entries.get(attempt.id), attempt.report.node, attempt.report.outcomes
        if node:
            self.pool.add_node(node)
            for job in self._pending_jobs:
                if (outcome := outcomes.get(job.task.name)) and is_record_visible(outcome):
                    other_arch = self._describe_other_arch(node) if isinstance(outcome, Completed) else None
                    self._finish_jobs(other_arch or outcome, [job])
                    attempt.finished_job_count += 1
        if attempt.has_ended(
            entry, all_records_visible=not any(job.task.name in outcomes for job in self._pending_jobs)
        ):
            self._conclude_attempt(attempt, entry)
        elif not entry or entry.end_description:
            self.show_status(f"job {attempt.id} has ended; waiting for the file system to show its results")
        elif entry.is_unschedulable:
            self._cancel_attempt()
            message = f"Slurm would never start the job ({entry.reason}). Check the slurm section."
            self._finish_jobs(Errored(message=message, cause="submission-rejected"))
        elif entry.state == "PENDING":
            if not self.pool.down_since:
                self.show_status(f"job {entry.id} is queued ({entry.reason})")
            is_due = entry.may_lack_nodes or time.monotonic() - self._last_node_check > _NODE_CHECK_INTERVAL_SECONDS
            if is_due and not self._check_nodes() and not self._pending_jobs:
                self._cancel_attempt()
        else:
            location = f" on {entry.node}" if entry.node else ""
            self.show_status(f"job {entry.id} is {entry.state.lower()}{location}")

    def abort(self, error: BaseException) -> None:
        """End every pending job because of `error`."""
        if isinstance(error, EnvbuilderError | OSError):
            self._finish_jobs(convert_error(error))
        else:
            for job in self._pending_jobs:
                self.futures[job.task.name].set_exception(error)

    def close(self) -> None:
        """Clear the status line, and release the lock on the name. The Slurm job, if any, is not cancelled."""
        self.show_status("")
        self._name_lock.close()

    def show_status(self, status: str) -> None:
        if status != self._status:
            self._status = status
            self._status_display.close()
            if status:
                self._status_display.enter_context(self._context.progress.track_activity(f"{self._label}: {status}"))

    @property
    def _pending_jobs(self) -> tuple[Job, ...]:
        return tuple(job for job in self._request.jobs if not self.futures[job.task.name].done())

    def _log_message(self, message: str) -> None:
        self._context.progress.log_message(f"{self._label}: {message}")

    def _finish_jobs(self, outcome: JobOutcome, jobs: Iterable[Job] | None = None) -> None:
        """Set the outcome of `jobs`. By default, set that of every pending job and log its message."""
        if jobs is None and self._pending_jobs and outcome.message:
            self._log_message(outcome.message)
        for job in self._pending_jobs if jobs is None else jobs:
            self.futures[job.task.name].set_result(outcome)

    def _has_earlier_passes(self) -> bool:
        return all(map(self._context.cache.may_have_valid_pass, self._pending_jobs))

    def _get_excluded_nodes(self) -> dict[str, Skipped | Errored]:
        return self.pool.get_excluded_nodes(self._request.driver)

    def _make_next_request(self) -> SlurmJobRequest:
        return replace(self._request, jobs=() if self._may_be_cached else self._pending_jobs)

    def _build_options(self, request: SlurmJobRequest) -> list[str]:
        return batch.build_options(request, self.pool.placement, self.pool.partition, self._get_excluded_nodes())

    def _adopt_job(self, entry: QueueEntry) -> bool:
        """Follow a killed run's job if its request is identical, so that it keeps its position in the queue."""
        for path in self._directory.glob(f"{self._request_digest}-*/{entry.id}_submitted.pkl"):
            self._attempt = Attempt(entry.id, path.parent, is_partial=True)
            self.pool.had_nodes = True
            self._log_message(f"following job {entry.id}, which an earlier run left.")
        return self._attempt is not None

    def _submit_attempt(self) -> None:
        if not self._check_nodes():
            return
        if not self._failure_count:
            shutil.rmtree(self._directory, ignore_errors=True)
        directory = self._directory / f"{self._request_digest}-{uuid.uuid4().hex[:8]}"
        directory.mkdir(0o700, parents=True)
        request = self._make_next_request()
        write_store_references(directory, request.stack.directories)
        options, secret_names = self._build_options(request), self._context.secret_names
        try:
            job_id = batch.submit_request(self.name, directory, request, self.pool.placement, options, secret_names)
        except MachineError:
            shutil.rmtree(directory)
            raise
        self._attempt = Attempt(job_id, directory, is_partial=self._may_be_cached)
        purpose = ", to check that its GPU and driver are unchanged" if self._may_be_cached else ""
        self._log_message(f"submitted job {job_id}{purpose}.")

    def _cancel_attempt(self) -> None:
        if self._attempt:
            client.cancel_jobs([self._attempt.id])
            self._end_attempt(self._attempt, keep_log=False)

    def _end_attempt(self, attempt: Attempt, *, keep_log: bool) -> None:
        attempt.remove_files(keep_log=keep_log)
        self._attempt = None
        self._name_lock.close()

    def _check_nodes(self) -> bool:
        """Return whether a node that is up can run the next request. If none can, finish the jobs that cannot run.

        Nodes that were up earlier in this run get `gpu_wait` seconds to return.
        """
        pool, request, self._last_node_check = self.pool, self._make_next_request(), time.monotonic()
        if not (missing := batch.describe_missing_nodes(self._build_options(request))):
            pool.had_nodes, pool.down_since = True, None
            return True
        gpu_count = batch.count_required_gpus(request)
        minimal_options = self._build_options(replace(request, jobs=()))
        if gpu_count > 1 and not batch.describe_missing_nodes(minimal_options):
            outcome = Skipped(
                message=f"It needs {gpu_count} GPUs, and no node of {pool.target} that is up has so many."
            )
            self._finish_jobs(outcome, [job for job in self._pending_jobs if job.task.workload.gpus == gpu_count])
            self._may_be_cached = self._has_earlier_passes()
            self._cancel_attempt()
        elif excluded := self._get_excluded_nodes():
            self._finish_jobs(next(reversed(excluded.values())))
        else:
            if not pool.had_nodes:
                batch.require_accepted(self.name, minimal_options)
            pool.down_since = pool.down_since or time.monotonic()
            if pool.had_nodes and time.monotonic() - pool.down_since < request.gpu_wait:
                self.show_status(f"its nodes are down; waiting up to {request.gpu_wait} s for one")
            elif self._last_failure:
                self._finish_jobs(Errored(message=f"{self._last_failure} {missing}"))
            else:
                self._finish_jobs(Skipped(message=missing, cause="arch-unavailable"))
        return False

    def _describe_other_arch(self, node: Node) -> Completed | None:
        """Return the outcome of a job that ran on `node`, if that has another architecture than the target."""
        if not node.gpus or (gpu := node.gpus[0]).arch == self.pool.target:
            return None
        message = f"The job for {self.pool.target} was given a {gpu.name}; its results are saved under {gpu.arch}."
        return Completed(actual_arch=gpu.arch, message=message)

    def _conclude_attempt(self, attempt: Attempt, entry: QueueEntry | None) -> None:
        node, failure = attempt.report.node, self._diagnose_attempt(attempt, entry)
        self.show_status("")
        self._end_attempt(attempt, keep_log=isinstance(failure, Errored))
        if attempt.finished_job_count and node and (outcome := self._describe_other_arch(node)):
            self._log_message(str(outcome.message))
        if not failure:
            return
        # An attempt that finished a job does not count towards `retries`, since fewer jobs remain each time.
        if not attempt.finished_job_count:
            self._failure_count += 1
        if self._failure_count > self._context.retries:
            self._finish_jobs(failure)
        else:
            self._log_message(f"{failure.message} Retrying: {', '.join(job.task.name for job in self._pending_jobs)}.")

    def _diagnose_attempt(self, attempt: Attempt, entry: QueueEntry | None) -> Skipped | Errored | None:
        """Return why `attempt` left jobs pending, unless that was expected."""
        if not self._pending_jobs:
            return None
        report, node_error = attempt.report, attempt.report.error
        node_name = entry.node if entry else ""
        if report.node:
            node_name = report.node.name
        elif entry and not node_error and (reason := batch.describe_startup_failure(entry, self._request)):
            node_error = reason + attempt.format_log_tail()
        if node_error:
            failure = Errored(message=f"The node {node_name} cannot run the job. {node_error}")
            return self.pool.failed_nodes.setdefault(node_name, failure)
        if any(job.task.name in report.outcomes for job in self._pending_jobs):
            directory = self._request.project.results_directory
            self._last_failure = (
                f"The files that the node {node_name} wrote to {directory} are not visible on this host."
            )
        elif report.is_complete:
            return None if attempt.is_partial else self._get_excluded_nodes().get(node_name)
        else:
            location = f" on {node_name}" if node_name else ""
            description = entry.end_description if entry else "is no longer in the queue"
            log_tail = attempt.format_log_tail() if entry and entry.state == "FAILED" else ""
            self._last_failure = f"Slurm job {attempt.id}{location} {description}.{log_tail}"
        return Errored(message=self._last_failure)
