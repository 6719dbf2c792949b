"""Schedules jobs on this machine's CPU cores and GPUs."""

from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Self, override

from envbuilder.errors import EnvbuilderError, MachineError
from envbuilder.execution.executor import CompilerInstaller, Executor
from envbuilder.execution.gpu_pool import GpuPool
from envbuilder.execution.gpus import Gpu, has_driver
from envbuilder.execution.job import JIT_ALLOWANCE_SECONDS, Job
from envbuilder.execution.job_environment import PreparedStack
from envbuilder.execution.job_runner import JobRunner
from envbuilder.execution.launcher import Launcher
from envbuilder.execution.outcomes import Completed, JobOutcome, convert_error
from envbuilder.execution.probe import run_probe
from envbuilder.execution.result_cache import ResultCache
from envbuilder.matrix.project.project import Project
from envbuilder.matrix.project.scan import Directory
from envbuilder.results.records import CPU
from envbuilder.util.concurrency import SingleFlightCache, get_cpu_count
from envbuilder.util.progress import Progress


class LocalExecutor(Executor):
    can_install_compilers = True

    def __init__(
        self,
        launcher: Launcher,
        gpus: Sequence[Gpu],
        project: Project,
        cache: ResultCache,
        progress: Progress,
        *,
        gpu_wait: float,
        share_gpu: bool = False,
        cpu_jobs: int | None = None,
        thread_count: int | None = None,
        project_tree: Directory | None = None,
    ) -> None:
        """Run up to `cpu_jobs` CPU jobs at once, and one job on each of `gpus`, each with `thread_count` threads."""
        self._launcher = launcher
        self._gpus = gpus
        self._cache = cache
        self._progress = progress
        cpu_jobs = cpu_jobs or min(get_cpu_count(), 8)
        thread_count = thread_count or max(1, get_cpu_count() // (cpu_jobs + len(gpus)))
        self._cpu_pool = ThreadPoolExecutor(cpu_jobs)
        self._gpu_pool = GpuPool(gpus, launcher, gpu_wait, progress, share_gpu=share_gpu)
        self._runner = JobRunner(
            launcher, project, project_tree, cache, thread_count, self._gpu_pool.probe_gpu, progress
        )
        self._once: SingleFlightCache[None] = SingleFlightCache()

    @override
    def __enter__(self) -> Self:
        return self

    @override
    def __exit__(self, *_: object) -> None:
        self._gpu_pool.close()
        self._cpu_pool.shutdown(cancel_futures=True)

    @property
    @override
    def gpus(self) -> Sequence[Gpu]:
        return self._gpus

    @override
    def check_machine(self) -> None:
        self._once.get("machine", self._probe_machine)

    @override
    def list_archs(self, driver: str | None) -> Collection[str]:
        return {gpu.arch for gpu in self._gpus if has_driver(gpu, driver)}

    @override
    def is_cached(self, job: Job) -> bool:
        return self._cache.has_valid_pass(job, self._gpus)

    @override
    def submit_jobs(
        self, jobs: Sequence[Job], stack: PreparedStack, install_compilers: CompilerInstaller | None = None
    ) -> list[Future[JobOutcome]]:
        return [_convert_errors(self._submit_job(job, stack, install_compilers)) for job in jobs]

    def _submit_job(
        self, job: Job, stack: PreparedStack, install_compilers: CompilerInstaller | None
    ) -> Future[Completed]:
        run = partial(self._runner.run_and_save, job, stack, install_compilers)
        if job.target == CPU:
            return self._cpu_pool.submit(run)
        if needs_jit := job.target in stack.jit_archs:
            notice = (
                f"{job.stack_name} has no machine code for {job.target} and may compile for many minutes. It runs "
                f"last there, with a timeout {JIT_ALLOWANCE_SECONDS // 60} minutes longer; the compiled code is cached."
            )
            self._once.get(notice, lambda: self._progress.log_message(notice))
        return self._gpu_pool.submit(job.target, run, needs_jit, job.task.workload.gpus)

    def _probe_machine(self) -> None:
        with self._progress.track_activity("probing the machine"), ThreadPoolExecutor() as pool:
            self._launcher.runtime.prepare_system()
            gpu_probes = pool.map(self._gpu_pool.probe_if_free, self._gpus)
            run_probe(self._launcher, None)
            errors = [error for error in gpu_probes if error]
        if errors and len(errors) == len(self._gpus):
            others = f" The other {len(errors) - 1} failed too." if len(errors) > 1 else ""
            raise MachineError(f"{errors[0]}{others} To continue without GPUs, pass --cpu-only.")


def _convert_errors(source: Future[Completed]) -> Future[JobOutcome]:
    """Return a future that mirrors `source`, and raises only for an interrupt, a cancellation or a bug."""
    outcome: Future[JobOutcome] = Future()

    def copy_result(_: object) -> None:
        try:
            outcome.set_result(source.result())
        except (EnvbuilderError, OSError) as error:
            outcome.set_result(convert_error(error))
        except BaseException as error:
            outcome.set_exception(error)

    source.add_done_callback(copy_result)
    return outcome
