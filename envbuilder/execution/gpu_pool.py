"""A scheduler that runs one job at a time on each free GPU, and excludes the GPUs that are busy or broken."""

import heapq
import itertools
import socket
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from typing import Any

from envbuilder.errors import EnvbuilderError, MachineError
from envbuilder.execution.gpus import Gpu
from envbuilder.execution.launcher import Launcher
from envbuilder.execution.probe import run_probe
from envbuilder.util.concurrency import SingleFlightCache, check_interrupt, is_cancelled, wait_until
from envbuilder.util.progress import Progress


class NoSuitableGpuError(EnvbuilderError):
    """Too few GPUs of the architecture exist, or are free of other processes."""


class GpuUnavailableError(NoSuitableGpuError):
    """The machine or cluster has the GPUs that a job needs, but too many of them are busy or down."""


class ArchUnavailableError(GpuUnavailableError):
    """Every GPU of the architecture is busy or down."""


class GpuFailureError(MachineError):
    """A GPU failed its probe, or could not be queried or locked."""


@dataclass(order=True)
class _QueuedJob:
    """An entry of a priority queue. Jobs that need JIT compilation run last, and smaller jobs first."""

    needs_jit: bool
    gpu_count: int
    sequence_number: int
    function: Callable[[Sequence[Gpu]], Any] = field(compare=False)
    future: Future[Any] = field(compare=False)


class GpuPool:
    def __init__(
        self,
        gpus: Sequence[Gpu],
        launcher: Launcher,
        timeout_seconds: float,
        progress: Progress,
        *,
        share_gpu: bool = False,
    ) -> None:
        """Wait up to `timeout_seconds` for a GPU that another program is using, or with `share_gpu` use it at once."""
        self._share_gpu = share_gpu
        self._launcher = launcher
        self._timeout_seconds = timeout_seconds
        self._progress = progress
        self._usable_gpus = list(gpus)
        self._errors_by_arch: dict[str, list[EnvbuilderError]] = {gpu.arch: [] for gpu in gpus}
        self._queues: dict[str, list[_QueuedJob]] = {gpu.arch: [] for gpu in gpus}
        self._sequence_numbers = itertools.count()
        self._condition = threading.Condition()
        self._closed = False
        self._first_probes: SingleFlightCache[None] = SingleFlightCache()
        self._threads = [threading.Thread(target=self._run_worker, args=(gpu,)) for gpu in gpus]
        for thread in self._threads:
            thread.start()

    def submit[T](self, arch: str, job: Callable[[Sequence[Gpu]], T], needs_jit: bool, gpu_count: int = 1) -> Future[T]:
        """Queue `job`, which is called with `gpu_count` GPUs of `arch`."""
        queued_job = _QueuedJob(needs_jit, gpu_count, next(self._sequence_numbers), job, Future())
        self._enqueue(arch, queued_job)
        return queued_job.future

    def probe_gpu(self, gpu: Gpu) -> None:
        try:
            run_probe(self._launcher, gpu)
        except MachineError as error:
            raise GpuFailureError(str(error)) from None

    def probe_if_free(self, gpu: Gpu) -> GpuFailureError | None:
        """Probe `gpu` and return any error. A busy GPU is probed later, because its process could fail the probe."""
        with self._try_lock(gpu) as lock:
            try:
                if lock is not None and not self._list_blocking_pids(gpu):
                    self._probe_once(gpu)
            except GpuFailureError as error:
                return error
        return None

    def close(self) -> None:
        with self._condition:
            self._closed = True
            self._condition.notify_all()
        for thread in self._threads:
            thread.join()
        for queued_job in itertools.chain(*self._queues.values()):
            queued_job.future.cancel()

    def _probe_once(self, gpu: Gpu) -> None:
        self._first_probes.get(gpu, lambda: self.probe_gpu(gpu))

    def _enqueue(self, arch: str, *jobs: _QueuedJob) -> None:
        """Queue `jobs`. If no GPU of `arch` is usable any more, fail every job in its queue."""
        with self._condition:
            queue = self._queues[arch]
            for queued_job in jobs:
                heapq.heappush(queue, queued_job)
            if not any(gpu.arch == arch for gpu in self._usable_gpus):
                errors = self._errors_by_arch[arch]
                has_failure = any(isinstance(error, GpuFailureError) for error in errors)
                error_type = GpuFailureError if has_failure else ArchUnavailableError
                while queue:
                    queue.pop().future.set_exception(error_type(" ".join(sorted(map(str, errors)))))
            self._condition.notify_all()

    def _run_worker(self, gpu: Gpu) -> None:
        """Run queued jobs on `gpu` until the pool closes, or `gpu` fails or stays busy beyond the timeout."""
        queue = self._queues[gpu.arch]
        busy_since = None
        try:
            while True:
                with self._condition:
                    self._condition.wait_for(lambda: queue or self._closed)
                if self._closed or is_cancelled():
                    return
                # The lock excludes other envbuilder processes from this GPU. Waiting for them has no timeout.
                with self._try_lock(gpu) as lock:
                    pids = self._list_blocking_pids(gpu) if lock is not None else []
                    if lock is not None and not pids:
                        busy_since = None
                        if (queued_job := self._pop_job(gpu.arch)) and queued_job.gpu_count == 1:
                            self._run_single_gpu_job(queued_job, gpu)
                if lock is not None and not pids:
                    if queued_job and queued_job.gpu_count > 1:
                        self._run_multi_gpu_job(queued_job, gpu.arch)
                    continue
                busy_since = self._check_busy_timeout(gpu, pids, busy_since) if pids else None
                time.sleep(0.25)
        except (NoSuitableGpuError, MachineError, OSError) as error:
            with self._condition:
                self._usable_gpus.remove(gpu)
                self._errors_by_arch[gpu.arch].append(
                    error if isinstance(error, NoSuitableGpuError) else GpuFailureError(str(error))
                )
                has_other_gpu = any(other.arch == gpu.arch for other in self._usable_gpus)
                self._enqueue(gpu.arch)
            if has_other_gpu:
                self._progress.log_message(str(error))

    def _check_busy_timeout(self, gpu: Gpu, pids: list[int], busy_since: float | None) -> float:
        """Return when `pids` were first seen on `gpu`. Raise GpuUnavailableError once the timeout has elapsed."""
        processes = f"process {', '.join(map(str, pids))}"
        if busy_since is None:
            self._progress.log_message(f"{gpu} is in use by {processes}; waiting up to {self._timeout_seconds} s.")
            return time.monotonic()
        if time.monotonic() - busy_since >= self._timeout_seconds:
            raise GpuUnavailableError(f"Skipped {gpu}: {processes} was still using it after {self._timeout_seconds} s.")
        return busy_since

    def _list_blocking_pids(self, gpu: Gpu) -> list[int]:
        return [] if self._share_gpu else gpu.list_compute_pids()

    def _try_lock(self, gpu: Gpu) -> AbstractContextManager[int | None]:
        return self._launcher.store.try_lock(gpu.uuid.replace("/", "-"))

    def _pop_job(self, arch: str) -> _QueuedJob | None:
        with self._condition:
            return heapq.heappop(self._queues[arch]) if self._queues[arch] else None

    def _run_multi_gpu_job(self, queued_job: _QueuedJob, arch: str) -> None:
        try:
            with ExitStack() as locks:
                gpus = self._acquire_gpus(arch, queued_job.gpu_count, locks)
                for gpu in gpus:
                    self._probe_once(gpu)
                queued_job.future.set_result(queued_job.function(gpus))
                self._wait_until_unlisted(gpus)
        except BaseException as error:
            queued_job.future.set_exception(error)

    def _acquire_gpus(self, arch: str, gpu_count: int, locks: ExitStack) -> list[Gpu]:
        """Lock `count` free GPUs of `arch` until `locks` closes.

        Only one job on the machine acquires GPUs at a time, or two could deadlock.
        """
        acquired: list[Gpu] = []
        with self._launcher.store.lock(f"gathering-{socket.gethostname()}-{arch}"):
            deadline = time.monotonic() + self._timeout_seconds
            while True:
                usable = [gpu for gpu in list(self._usable_gpus) if gpu.arch == arch]
                if len(usable) < gpu_count:
                    skipped = list(map(str, self._errors_by_arch[arch]))
                    error_type = NoSuitableGpuError if len(usable) + len(skipped) < gpu_count else GpuUnavailableError
                    message = f"It needs {gpu_count} GPUs, and this machine has {len(usable)} usable {arch} GPUs."
                    raise error_type(" ".join([message, *skipped]))
                for gpu in (gpu for gpu in usable if gpu not in acquired):
                    with ExitStack() as attempt:
                        if attempt.enter_context(self._try_lock(gpu)) is None:
                            deadline = time.monotonic() + self._timeout_seconds  # the lock has no timeout
                        elif not self._list_blocking_pids(gpu):
                            locks.push(attempt.pop_all())
                            acquired.append(gpu)
                    if len(acquired) == gpu_count:
                        return sorted(acquired, key=lambda gpu: gpu.index)
                if time.monotonic() > deadline + 1:
                    raise GpuUnavailableError(
                        f"It needs {gpu_count} GPUs, and other processes leave {len(acquired)} of {arch} free."
                    )
                check_interrupt()
                time.sleep(0.05)

    def _run_single_gpu_job(self, queued_job: _QueuedJob, gpu: Gpu) -> None:
        try:
            self._probe_once(gpu)
            queued_job.future.set_result(queued_job.function([gpu]))
        except GpuFailureError:
            self._enqueue(gpu.arch, queued_job)  # another GPU of the architecture may still run it
            raise
        except BaseException as error:
            queued_job.future.set_exception(error)
        self._wait_until_unlisted([gpu])

    def _wait_until_unlisted(self, gpus: Sequence[Gpu]) -> None:
        """Wait for NVML to stop listing a finished job, which it does after a short delay."""
        wait_until(lambda: not any(map(self._list_blocking_pids, gpus)), 2, interval_seconds=0.05, cancellable=False)
