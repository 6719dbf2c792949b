"""The part that runs on a compute node: a `LocalExecutor` on the GPUs that Slurm allocated."""

import os
import platform
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import contextmanager
from copy import replace
from pathlib import Path
from typing import Any, override

from envbuilder.errors import EnvbuilderError, MachineError
from envbuilder.execution.executor import Executor
from envbuilder.execution.gpus import Gpu, has_driver, list_visible_gpus
from envbuilder.execution.job import Job
from envbuilder.execution.launcher import Launcher
from envbuilder.execution.local_executor import LocalExecutor
from envbuilder.execution.outcomes import Completed, Errored, JobOutcome
from envbuilder.execution.result_cache import ResultCache
from envbuilder.execution.runtimes.selection import select_runtime
from envbuilder.execution.slurm.messages import (
    REQUEST_FILE,
    Node,
    NodeReport,
    SlurmJobRequest,
    decrypt_secrets,
    get_report_path,
    is_listed,
)
from envbuilder.facts.workloads import compute_workload_code_digest
from envbuilder.results.records import CPU
from envbuilder.store.store import Store
from envbuilder.util.concurrency import cancel_on_error, check_interrupt, interrupt_event
from envbuilder.util.files import compute_digest
from envbuilder.util.progress import Progress
from envbuilder.util.temporary_directory import create_scratch_directory


class _NodeStore(Store):
    """A store with scratch directories for each host.

    On a file system whose locks apply to one host only, a node would delete another's directory as abandoned.
    """

    @override
    @contextmanager
    def create_scratch_directory(self) -> Iterator[Path]:
        with create_scratch_directory(self.create_directory("nodes", platform.node())) as directory:
            yield directory


class _Reporter(Progress):
    """The writer of a job's `NodeReport`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._report = NodeReport()
        self._lock = threading.RLock()

    def update_report(self, **changes: Any) -> None:
        with self._lock:
            self._report = replace(self._report, **changes)
            self._report.save(self._path)

    @override
    def log_message(self, message: str) -> None:
        with self._lock:
            self.update_report(messages=(*self._report.messages, message))

    def add_outcome(self, job: Job, outcome: JobOutcome) -> None:
        with self._lock:
            self.update_report(outcomes=self._report.outcomes | {job.task.name: outcome})


def serve_request(job_directory: str) -> None:
    """Run the request in `job_directory`. Queued jobs refer to this function by name, so it must not move."""
    # submitit ignores SIGTERM. After that signal, a process that dies must not count as the stack's failure.
    signal.signal(signal.SIGTERM, lambda *_: interrupt_event.set())
    directory = Path(job_directory)
    os.environ.update(decrypt_secrets(directory))
    reporter = _Reporter(get_report_path(directory, os.environ["SLURM_JOB_ID"]))
    try:
        _run_request(SlurmJobRequest.load(directory / REQUEST_FILE), reporter)
    except (EnvbuilderError, OSError) as error:
        if not interrupt_event.is_set():
            reporter.update_report(error=str(error))
    except KeyboardInterrupt:
        interrupt_event.set()
    if interrupt_event.is_set():
        sys.exit("The job was terminated by a signal.")
    reporter.update_report(is_complete=True)


def adapt_job_to_node(job: Job, node: Node) -> Job:
    """Return `job` with the architecture that `node` really has as its target, and the node's system in its key."""
    if not node.gpus:
        return job
    return replace(
        job, target=node.gpus[0].arch, environment_digest=compute_digest(job.environment_digest, node.system)
    )


def _run_request(request: SlurmJobRequest, reporter: _Reporter) -> None:
    os.environ["ENVBUILDER_CACHE"] = str(request.store_root)
    if compute_workload_code_digest() != request.code_digest:
        raise MachineError("envbuilder was changed while the job was queued; run again.")
    if not all(map(is_listed, request.stack.directories)):
        raise MachineError("The stack is not in the store that this node sees.")
    runtime = select_runtime(request.runtime, request.base, Progress())
    gpus = [] if request.target == CPU else _list_allocated_gpus(request.target, reporter)
    system = "" if runtime.is_containerized else runtime.prepare_system().digest.removeprefix(platform.node())
    node = Node(
        name=os.environ["SLURMD_NODENAME"], system=system, gpus=tuple(replace(gpu, handle=None) for gpu in gpus)
    )
    executor = LocalExecutor(
        Launcher(_NodeStore(request.store_root), runtime),
        gpus,
        request.project,
        ResultCache(request.project.results_directory, runtime.name, rerun=request.rerun),
        reporter,
        gpu_wait=request.gpu_wait,
        share_gpu=request.share_gpu,
        cpu_jobs=1,
        thread_count=max(1, int(os.environ["SLURM_CPUS_ON_NODE"]) // max(1, len(gpus))),
    )
    with cancel_on_error(executor):
        # Other stacks' passes are reused on the basis of this report, so the node must pass the probe first.
        executor.check_machine()
        reporter.update_report(node=node)
        if not all(has_driver(gpu, request.driver) for gpu in gpus):
            return
        try:
            if not runtime.is_containerized:
                runtime.prepare_system(apt=request.apt)
        except MachineError as error:
            for job in request.jobs:
                reporter.add_outcome(job, Errored(message=f"On the node {node.name}: {error}"))
            return
        jobs = _remove_cached_jobs(executor, [adapt_job_to_node(job, node) for job in request.jobs], reporter)
        # A job that waited for several GPUs would hold a lock that other Slurm jobs on this host need.
        multi_gpu_batches = [[job] for job in jobs if job.task.workload.gpus > 1]
        for batch in ([job for job in jobs if job.task.workload.gpus == 1], *multi_gpu_batches):
            _run_jobs(executor, batch, request, reporter)


def _list_allocated_gpus(requested_arch: str, progress: Progress) -> list[Gpu]:
    """Return the allocated GPUs of one architecture: `requested_arch` if any has it, or else that of the first."""
    gpus = list_visible_gpus(progress.log_message)
    if not gpus:
        raise MachineError("The job was given no GPU. Check the partition, constraint and gres in the slurm section.")
    arch = requested_arch if any(gpu.arch == requested_arch for gpu in gpus) else gpus[0].arch
    return [gpu for gpu in gpus if gpu.arch == arch]


def _remove_cached_jobs(executor: Executor, jobs: Sequence[Job], reporter: _Reporter) -> list[Job]:
    """Report the cached jobs as completed, and return the others."""
    cached = list(filter(executor.is_cached, jobs))
    for job in cached:
        reporter.add_outcome(job, Completed())
    if cached:
        reporter.log_message(f"{cached[0].stack_name} on {cached[0].target}: unchanged passes reused: {len(cached)}")
    return [job for job in jobs if job not in cached]


def _run_jobs(executor: Executor, jobs: Sequence[Job], request: SlurmJobRequest, reporter: _Reporter) -> None:
    running = dict(zip(executor.submit_jobs(jobs, request.stack), jobs, strict=True))
    while running:
        check_interrupt()  # after an interrupt, the future of a job that waits for a GPU never completes
        for future in wait(running, 0.2, FIRST_COMPLETED).done:
            outcome = future.result()
            if isinstance(outcome, Errored) and outcome.cause == "gpu-failure":
                raise MachineError(outcome.message)
            if not isinstance(outcome, Completed):
                check_interrupt()
            reporter.add_outcome(running.pop(future), outcome)
