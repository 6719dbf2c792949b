"""The executor on a login node. It groups each stack's jobs by target, into one Slurm job for each."""

from collections.abc import Collection, Sequence
from concurrent.futures import Future
from copy import replace
from pathlib import Path
from typing import Self, override

from envbuilder.execution.executor import CompilerInstaller, Executor
from envbuilder.execution.gpus import Gpu
from envbuilder.execution.job import Job
from envbuilder.execution.job_environment import PreparedStack
from envbuilder.execution.outcomes import Completed, JobOutcome, Skipped
from envbuilder.execution.result_cache import ResultCache
from envbuilder.execution.run_context import RunContext
from envbuilder.execution.slurm import client
from envbuilder.execution.slurm.dispatcher import Dispatcher
from envbuilder.execution.slurm.job_tracker import SlurmJobTracker, SubmissionContext
from envbuilder.execution.slurm.messages import SlurmJobRequest
from envbuilder.execution.slurm.node_pool import NodePool
from envbuilder.facts.workloads import compute_workload_code_digest
from envbuilder.matrix.plan.planner import Plan
from envbuilder.matrix.spec.fields import is_path
from envbuilder.matrix.spec.secrets import list_secret_names
from envbuilder.results.records import CPU
from envbuilder.util.files import compute_digest


class SlurmExecutor(Executor):
    can_install_compilers = False

    def __init__(
        self,
        context: RunContext,
        plan: Plan,
        login_executor: Executor,
        cache: ResultCache,
        *,
        cpu_only: bool,
        share_gpu: bool,
        is_whole_matrix: bool,
    ) -> None:
        """Run `plan`, the selection. `login_executor` probes the login node and saves failed builds; this closes it."""
        slurm, store, progress = plan.spec.slurm, context.launcher.store, context.progress
        assert slurm
        self._context = context
        self._plan = plan
        self._login_executor = login_executor
        self._cache = cache
        self._share_gpu = share_gpu
        self._archs = () if cpu_only else plan.archs
        self._prefix = f"envbuilder-{compute_digest(str(cache.directory))[:8]}/"
        secret_names = frozenset(list_secret_names(plan.spec))
        self._submission_context = SubmissionContext(store, cache, slurm.retries, secret_names, progress)
        self._dispatcher = Dispatcher(store, self._prefix, slurm.max_jobs, progress, is_whole_matrix=is_whole_matrix)
        placements = {
            arch: placement.with_defaults(slurm) for arch, placement in slurm.arch.items() if arch in self._archs
        }
        placements[CPU] = slurm.controls.with_defaults(slurm)
        partitions = client.read_partitions({placement.partition for placement in placements.values()})
        self._pools: dict[str, NodePool] = {}
        for target, placement in placements.items():
            directory = (
                store.create_directory("slurm/nodes") / compute_digest(target, placement, cache.runtime_name)[:16]
            )
            pool = NodePool(
                target, placement, partitions[placement.partition], directory if slurm.trust_nodes_for else None
            )
            pool.load_cached_nodes(0 if cache.rerun else slurm.trust_nodes_for)
            self._pools[target] = pool

    @override
    def __enter__(self) -> Self:
        self._dispatcher.start(
            {self._get_job_name(name, target) for name in self._plan.stacks for target in self._pools}
        )
        return self

    @override
    def __exit__(self, *_: object) -> None:
        self._dispatcher.close()
        self._login_executor.__exit__()

    @property
    @override
    def gpus(self) -> list[Gpu]:
        return [*node.gpus for pool in self._pools.values() for node in list(pool.known_nodes.values())]

    @override
    def check_machine(self) -> None:
        self._login_executor.check_machine()

    @override
    def list_archs(self, driver: str | None) -> Collection[str]:
        """Return every selected architecture, since a node's driver is unknown until a job runs there."""
        return self._archs

    @override
    def is_cached(self, job: Job) -> bool:
        """Return True only for a cached CPU job. A GPU job is checked after a node reports its GPU model and driver."""
        return job.target == CPU and self._cache.has_valid_pass(self._add_setup_digest(job), [])

    @override
    def submit_jobs(
        self, jobs: Sequence[Job], stack: PreparedStack, install_compilers: CompilerInstaller | None = None
    ) -> list[Future[JobOutcome]]:
        futures: dict[str, dict[str, Future[JobOutcome]]] = {}
        for target in dict.fromkeys(job.target for job in jobs):
            target_jobs = [job for job in jobs if job.target == target]
            if stack.failed_build or target not in self._pools:
                futures[target] = {job.task.name: self._finish_without_slurm(job, stack) for job in target_jobs}
            else:
                name, request = self._get_job_name(jobs[0].stack_name, target), self._make_request(target_jobs, stack)
                tracker = SlurmJobTracker(name, request, self._pools[target], self._submission_context)
                futures[target] = tracker.futures
                self._dispatcher.add_tracker(tracker)
        return [futures[job.target][job.task.name] for job in jobs]

    def _make_request(self, jobs: Sequence[Job], stack: PreparedStack) -> SlurmJobRequest:
        stack_request = self._plan.stacks[jobs[0].stack_name]
        base = self._context.runtime_options.base or self._plan.spec.base
        return SlurmJobRequest(
            project=self._context.project,
            store_root=self._context.launcher.store.root,
            runtime=self._cache.runtime_name,
            base=str(Path(base).expanduser().resolve()) if is_path(base) else base,
            code_digest=compute_workload_code_digest(),
            gpu_wait=self._plan.spec.gpu_wait,
            share_gpu=self._share_gpu,
            rerun=self._cache.rerun,
            target=jobs[0].target,
            driver=stack_request.driver,
            apt=stack_request.apt,
            stack=stack,
            jobs=tuple(map(self._add_setup_digest, jobs)),
        )

    def _get_job_name(self, stack_name: str, target: str) -> str:
        return f"{self._prefix}{stack_name}/{target}"

    def _add_setup_digest(self, job: Job) -> Job:
        setup = self._pools[job.target].placement.setup
        return replace(job, environment_digest=compute_digest(job.environment_digest, setup))

    def _finish_without_slurm(self, job: Job, stack: PreparedStack) -> Future[JobOutcome]:
        if job.target == CPU:
            return self._login_executor.submit_jobs([job], stack)[0]  # it only saves the failed build's result
        future: Future[JobOutcome] = Future()
        if stack.failed_build:
            future.set_result(Skipped(message="The build failed."))
        elif self._cache.list_runs(job):
            future.set_result(Completed())  # a note would hide the results of `run --local` from the report
        else:
            future.set_result(Skipped(message="`slurm.arch` has no entry for this architecture."))
        return future
