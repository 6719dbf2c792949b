"""Runs locked stacks: installs each one, predicts its results, submits its jobs and saves its record."""

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from copy import replace
from dataclasses import dataclass
from functools import partial
from typing import Literal

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envbuilder.commands.input_monitor import InputMonitor
from envbuilder.commands.lock import LockResult
from envbuilder.errors import InputError, MachineError, ResolutionError
from envbuilder.execution.executor import Executor
from envbuilder.execution.job import Job
from envbuilder.execution.job_environment import PreparedStack
from envbuilder.execution.outcomes import JobOutcome
from envbuilder.execution.result_cache import ResultCache
from envbuilder.execution.revocation import StackMonitor
from envbuilder.execution.run_context import RunContext
from envbuilder.execution.stack_preparer import StackPreparer
from envbuilder.execution.stack_run import StackRun, find_gaps
from envbuilder.execution.tasks import make_task
from envbuilder.facts.gpus import requires_jit
from envbuilder.matrix.plan.request import StackRequest
from envbuilder.matrix.spec.model import CellRule, Workload
from envbuilder.matrix.spec.secrets import read_secrets
from envbuilder.resolution.model import Lock
from envbuilder.results.history import compute_next_baseline
from envbuilder.results.merge import merge_results, read_stack_records
from envbuilder.results.public_copy import redact_fields
from envbuilder.results.records import CPU, STACK_FILE, BaselineRecord, StackRecord, get_host_identifiers
from envbuilder.results.results_directory import require_replaceable
from envbuilder.results.table import Result
from envbuilder.util.concurrency import cancel_on_error, check_interrupt
from envbuilder.util.redaction import redact_secrets

_MAX_PARALLEL_INSTALLS = 4


@dataclass(frozen=True, kw_only=True)
class RunScope:
    """What a run covers. A stack's record has every workload and architecture; only the selected ones get jobs."""

    requests: Mapping[str, StackRequest]
    workloads: Mapping[str, Workload]
    archs: Sequence[str]
    selected_stacks: Sequence[str]
    selected_workloads: Sequence[str]
    selected_archs: Sequence[str]
    secret_names: frozenset[str]
    expect: Sequence[CellRule] = ()
    get_exclude_rules: Callable[[StackRequest], Sequence[CellRule]] | None = None


@dataclass(frozen=True)
class RunSummary:
    runs: Sequence[StackRun]
    records: Mapping[str, StackRecord]
    # Those of the selected cells, from the GPUs that this run had.
    results: Sequence[Result]
    warnings: Sequence[str]
    gaps: Sequence[str]


@dataclass(frozen=True)
class _StartedStack:
    locked: LockResult
    run: StackRun
    # Set once the stack is installed and its jobs are submitted.
    monitor: StackMonitor | None = None
    jobs: Sequence[tuple[Job, Future[JobOutcome]]] = ()


class StackRunner:
    def __init__(
        self,
        context: RunContext,
        scope: RunScope,
        executor: Executor,
        cache: ResultCache,
        inputs: InputMonitor,
        format_command: Callable[[Literal["run", "shell"], str, str, str], str],
    ) -> None:
        """`format_command` returns the `run` or `shell` command line for a job, from its stack, workload and target."""
        self.executor = executor
        self.inputs = inputs
        self._context = context
        self._scope = scope
        self._cache = cache
        self._format_command = format_command
        self._preparer = StackPreparer(context, scope.archs, scope.workloads.values())
        self._baselines: dict[str, BaselineRecord | None] = {}
        self._earlier_project_digests: dict[str, tuple[str, ...]] = {}
        with contextlib.suppress(InputError):  # an invalid record is about to be replaced
            earlier = read_stack_records([cache.directory], scope.selected_stacks)
            self._baselines = {name: compute_next_baseline(merge_results(found)) for name, found in earlier.items()}
            self._earlier_project_digests = {name: found[-1][0].project_digests for name, found in earlier.items()}

    def run_stacks(self, locked_stacks: Iterable[LockResult]) -> RunSummary:
        """Run each of `locked_stacks` as soon as it is yielded, wait for all jobs, and save the stacks' records."""
        initial_gpus = self.executor.gpus
        stacks = self._start_stacks(locked_stacks)
        runs = [
            replace(stack.run, outcomes={(job.task.name, job.target): future.result() for job, future in stack.jobs})
            for stack in stacks
        ]
        if any(job.input_stamp for stack in stacks for job, _ in stack.jobs):
            self.inputs.confirm_runs(self._cache, self._scope.selected_stacks)
        has_new_gpus = self.executor.gpus != initial_gpus  # a cluster's GPUs become known only through its jobs
        runs = [
            self._finish_run(stack, run, predict_again=has_new_gpus) for stack, run in zip(stacks, runs, strict=True)
        ]
        records = {run.name: self._save_record(stack.locked, run) for stack, run in zip(stacks, runs, strict=True)}
        results = self._list_selected_results(records)
        warnings = [*dict.fromkeys([*run.list_warnings() for run in runs]), *self.inputs.list_warnings()]
        return RunSummary(runs, records, results, warnings, find_gaps(runs, results))

    def _start_stacks(self, locked_stacks: Iterable[LockResult]) -> list[_StartedStack]:
        """Start the stacks that must compile PTX last. Return all in the order of `locked_stacks`."""
        locked_by_name: dict[str, LockResult] = {}
        futures: dict[str, Future[_StartedStack]] = {}
        with cancel_on_error(ThreadPoolExecutor(_MAX_PARALLEL_INSTALLS)) as pool:
            for locked in locked_stacks:
                locked_by_name[locked.name] = locked
                cuda_versions = locked.lock.cuda_versions if locked.lock else ()
                if not any(requires_jit(gpu.arch, cuda) for gpu in self.executor.gpus for cuda in cuda_versions):
                    futures[locked.name] = pool.submit(self._start_stack, locked)
            self._context.clients.conda.close()  # its index takes more memory than all the rest
            for name, locked in locked_by_name.items():
                if name not in futures:
                    futures[name] = pool.submit(self._start_stack, locked)
            started = {name: future.result() for name, future in futures.items()}
        return [started[name] for name in locked_by_name]

    def _start_stack(self, locked: LockResult) -> _StartedStack:
        """Predict the stack's results, and install it and submit its jobs unless all of them are cached."""
        check_interrupt()
        name, lock, run = locked.name, locked.lock, self._create_run(locked)
        started = _StartedStack(locked, run)
        if not lock or all(run.get_skip_reason(arch, workload) for arch in self._scope.archs for workload in run.tasks):
            return started
        try:
            monitor = StackMonitor(self._context.launcher.store, self._cache.directory, name, lock)
            monitor.revoke_earlier_runs()
            all_jobs = self._create_jobs(lock, run)
            needs_build = self._preparer.find_built_packages(lock) is None
            jobs = [job for job in all_jobs if not self.executor.is_cached(job)]
            if cached_count := len(all_jobs) - len(jobs):
                self._context.progress.log_message(f"{name}: unchanged passes reused: {cached_count}")
            stack = None
            if jobs or needs_build:
                self.executor.check_machine()
                stack = self._preparer.prepare_stack(name, lock, cpu_only=self._is_cpu_only(jobs))
                if monitor.revoke_earlier_runs():  # the installation found the stack corrupt
                    jobs = all_jobs
                # A GPU job's timeout depends on the prediction, but CPU jobs can start while the binaries are read.
                if self._is_cpu_only(jobs) and not lock.built:
                    started = self._submit_jobs(started, monitor, jobs, stack, lock)
            if stack and stack.failed_build:
                jobs = self._create_jobs(lock, run, build_failed=True)
            else:
                started = replace(started, run=self._add_predictions(lock, run, self._scope.archs))
                if lock.built:
                    self._cache.remove_failed_builds(name, lock.digest)
            if stack:
                self._save_record(locked, started.run)  # so that `report` can show an interrupted run
                if not started.monitor:
                    stack = replace(stack, jit_archs=started.run.jit_archs)
                    started = self._submit_jobs(started, monitor, jobs, stack, lock)
        except (MachineError, ResolutionError) as error:
            return replace(started, run=replace(started.run, error=error))
        except OSError as error:
            return replace(started, run=replace(started.run, error=MachineError(f"Installation failed: {error}")))
        return started

    def _finish_run(self, stack: _StartedStack, run: StackRun, *, predict_again: bool) -> StackRun:
        """Return `run`, with an error if the installed files were modified while its jobs ran."""
        if predict_again and stack.locked.lock and run.predictions:
            run = self._add_predictions(stack.locked.lock, run, self._add_gpu_archs(self._scope.archs))
        if stack.monitor and not stack.monitor.verify_files():
            message = f"Installed files of {run.name} were modified during the run. The next run reinstalls the stack."
            return replace(run, error=MachineError(message))
        return run

    def _create_run(self, locked: LockResult) -> StackRun:
        lock, request, attributes, scope = locked.lock, locked.request, locked.get_attributes(), self._scope
        requested_packages = frozenset(canonicalize_name(Requirement(text).name) for text in request.requirements)
        project_digest = self._list_project_digests(locked.name)[0]
        tasks = {}
        for name, workload in scope.workloads.items():
            inputs_digest = self.inputs.initial_snapshot.get_inputs_digest(name, project_digest)
            task = make_task(name, workload, attributes, lock.left_out if lock else {}, inputs_digest)
            tasks[name] = replace(task, requested_packages=requested_packages)
        if locked.error and all(task.skip_reason for task in tasks.values()):
            # Otherwise every cell would be n/a, and the table would not show the error.
            tasks = {name: replace(task, skip_reason=None) for name, task in tasks.items()}
        exclude = scope.get_exclude_rules(request) if scope.get_exclude_rules else ()
        unavailable = lock.unavailable if lock else None
        return StackRun(locked.name, attributes, tasks, exclude, scope.expect, unavailable, locked.error)

    def _create_jobs(self, lock: Lock, run: StackRun, *, build_failed: bool = False) -> list[Job]:
        scope, snapshot = self._scope, self.inputs.initial_snapshot
        available_archs = self.executor.list_archs(lock.request.driver)
        environment_digest = self._preparer.compute_environment_digest(lock)
        return [
            Job(
                stack_name=run.name,
                lock_digest=lock.digest,
                environment_digest=environment_digest + snapshot.data_stamps.get(workload, ""),
                task=run.tasks[workload],
                target=target,
                reproduce_command=self._format_command("run", run.name, workload, target),
                shell_command=self._format_command("shell", run.name, workload, target),
                input_stamp=snapshot.inputs[workload].stamp if workload in snapshot.inputs else None,
                secret_names=tuple(sorted(scope.secret_names)),
            )
            for workload in scope.selected_workloads
            for target in run.list_targets(workload, scope.selected_archs, available_archs, build_failed=build_failed)
        ]

    def _is_cpu_only(self, jobs: Sequence[Job]) -> bool:
        return self.executor.can_install_compilers and all(job.target == CPU for job in jobs)

    def _submit_jobs(
        self, started: _StartedStack, monitor: StackMonitor, jobs: Sequence[Job], stack: PreparedStack, lock: Lock
    ) -> _StartedStack:
        install_compilers = partial(self._preparer.prepare_stack, started.run.name, lock)
        futures = self.executor.submit_jobs(jobs, stack, install_compilers if stack.lacks_compilers else None)
        return replace(started, monitor=monitor, jobs=list(zip(jobs, futures, strict=True)))

    def _add_predictions(self, lock: Lock, run: StackRun, archs: Sequence[str]) -> StackRun:
        built = self._preparer.find_built_packages(lock) or ()
        return run.with_predictions(self._preparer.read_binaries(lock), archs, self.executor.gpus, built, lock.toolkit)

    def _add_gpu_archs(self, archs: Sequence[str]) -> list[str]:
        return list(dict.fromkeys([*archs, *(gpu.arch for gpu in self.executor.gpus)]))

    def _list_project_digests(self, stack_name: str) -> tuple[str, ...]:
        return self.inputs.list_project_digests(self._earlier_project_digests.get(stack_name, ()))

    def _save_record(self, locked: LockResult, run: StackRun) -> StackRecord:
        lock = locked.lock if locked.lock and not locked.lock.unavailable else None
        record = run.make_record(self._add_gpu_archs(self._scope.archs), lock.digest if lock else None)
        record = replace(
            record,
            request_digest=locked.request.digest,
            python=lock.python if lock else None,
            cuda_built=lock.cuda_built if lock else None,
            cuda_libraries=lock.cuda_libraries if lock else (),
            requirements=lock.requirements if lock else locked.request.requirements,
            sources=locked.request.explicit_sources,
            commands=tuple(name for name, task in run.tasks.items() if not task.is_built_in),
            project_digests=self._list_project_digests(run.name),
            planned_results=tuple(map(self.inputs.apply_change, record.planned_results)),
            previous=self._baselines.get(run.name),
            private=get_host_identifiers(),
        )
        if secrets := read_secrets(self._scope.secret_names):
            record = redact_fields(record, lambda text: redact_secrets(text, secrets))
        path = self._cache.directory / run.name / STACK_FILE
        require_replaceable([path])
        record.save(path)
        return record

    def _list_selected_results(self, records: Mapping[str, StackRecord]) -> list[Result]:
        scope, stamps = self._scope, self.inputs.initial_snapshot.stamps
        archs, devices = self._add_gpu_archs(scope.selected_archs), {gpu.device for gpu in self.executor.gpus}
        return [
            result
            for name in scope.selected_stacks
            for result in merge_results([(records[name], self._cache.directory)], devices, stamps)
            if result.planned.workload in scope.selected_workloads and result.planned.arch in archs
        ]
