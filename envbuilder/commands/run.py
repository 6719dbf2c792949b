"""The `run` command, and the same run for one stack that is locked already."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import replace
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from envbuilder.commands.input_monitor import InputMonitor
from envbuilder.commands.lock import LockResult, lock_stacks
from envbuilder.commands.report import make_table, publish_report, read_baseline
from envbuilder.commands.stack_runner import RunScope, StackRunner
from envbuilder.errors import MachineError, ResolutionError
from envbuilder.execution.executor import Executor
from envbuilder.execution.gpus import Gpu
from envbuilder.execution.local_executor import LocalExecutor
from envbuilder.execution.machine import (
    add_gpu_columns,
    add_slurm_columns,
    create_slurm_launcher,
    find_gpus,
    require_linux,
    should_use_slurm,
)
from envbuilder.execution.result_cache import ResultCache
from envbuilder.execution.run_context import RunContext, RuntimeOptions, open_run_context
from envbuilder.matrix.plan.planner import Plan, Selection
from envbuilder.matrix.project.project import Project
from envbuilder.matrix.spec.model import DEFAULT_GPU_WAIT_SECONDS, Workload
from envbuilder.matrix.spec.secrets import collect_secret_names, list_secret_names
from envbuilder.resolution.clients.index_urls import IndexUrls
from envbuilder.resolution.lock_file import migrate_lock
from envbuilder.resolution.model import Lock
from envbuilder.results.records import CPU
from envbuilder.results.report import claim_report_directory
from envbuilder.results.results_directory import require_stack_directory
from envbuilder.results.table import Table
from envbuilder.util.concurrency import cancel_on_error
from envbuilder.util.progress import Progress
lazy from envbuilder.execution.slurm.executor import SlurmExecutor


@dataclass(frozen=True)
class RunOptions:
    selection: Selection = field(default_factory=Selection)
    runtime_options: RuntimeOptions = field(default_factory=RuntimeOptions)
    rerun: bool = False
    cpu_only: bool = False
    cpu_jobs: int | None = None
    baseline: Path | None = None
    # If None, the spec decides.
    slurm: bool | None = None
    share_gpu: bool = False


def run_matrix(
    project: Project,
    plan: Plan,
    options: RunOptions,
    progress: Progress,
    *,
    on_start: Callable[[], None] = lambda: None,
) -> Table:
    """Lock and run the selected stacks, write results/ and report/, and return the selected part of the table.

    `on_start` is called after `options` are validated, before results/ is modified.
    """
    require_linux()
    spec, runtime_options = plan.spec, options.runtime_options
    baseline = read_baseline(options.baseline)
    uses_slurm = should_use_slurm(spec, options.slurm)
    gpus = [] if uses_slurm else find_gpus(options.cpu_only, progress)
    plan = add_slurm_columns(plan, progress) if uses_slurm else add_gpu_columns(plan, gpus)
    selected = plan.select(options.selection)
    create_launcher = create_slurm_launcher if uses_slurm else RuntimeOptions.create_launcher
    launcher = create_launcher(runtime_options, plan, progress)
    claim_report_directory(project.report_directory)
    for name in selected.stacks:
        require_stack_directory(project.results_directory / name, selected.workloads)
    on_start()
    scope = RunScope(
        requests=plan.stacks,
        workloads=spec.workloads,
        archs=plan.archs,
        selected_stacks=list(selected.stacks),
        selected_workloads=selected.workloads,
        selected_archs=selected.archs,
        secret_names=frozenset(list_secret_names(spec)),
        expect=spec.expect,
        get_exclude_rules=plan.get_exclude_rules,
    )

    def create_slurm_executor(local: Executor, cache: ResultCache) -> Executor:
        is_whole_matrix = selected == plan and not options.cpu_only
        return SlurmExecutor(
            context,
            selected,
            local,
            cache,
            cpu_only=options.cpu_only,
            share_gpu=options.share_gpu,
            is_whole_matrix=is_whole_matrix,
        )

    def prepare_locking() -> None:
        context.clients.conda.prefetch_index()
        runner.executor.check_machine()

    with (
        open_run_context(project, runtime_options, launcher, IndexUrls(spec.indexes), progress) as context,
        _open_runner(
            context, scope, gpus, options, spec.gpu_wait, create_slurm_executor if uses_slurm else None
        ) as runner,
    ):
        locked_stacks = lock_stacks(project, selected, context.clients, progress, before_fetching=prepare_locking)
        summary = runner.run_stacks(locked_stacks)
    attributes = {run.name: run.attributes for run in summary.runs}
    warnings = [*summary.warnings, *add_gpu_columns(plan, runner.executor.gpus).list_unused_rule_warnings(attributes)]
    publish_report(project, plan, summary.records, runner.inputs.final_snapshot, baseline, warnings)
    return replace(make_table(summary.results, baseline, warnings), gaps=summary.gaps)


def run_locked_stack(
    project: Project,
    name: str,
    lock: Lock,
    workloads: Mapping[str, Workload],
    archs: Sequence[str],
    index_urls: IndexUrls,
    options: RunOptions,
    progress: Progress,
) -> Table:
    """Run `workloads` in `lock` on this machine, and return their results for `archs`. No report is written."""
    require_linux()
    gpus = find_gpus(options.cpu_only, progress)
    launcher = options.runtime_options.create_launcher(None, progress)
    scope = RunScope(
        requests={name: lock.request},
        workloads=workloads,
        archs=list(dict.fromkeys([*archs, *(gpu.arch for gpu in gpus)])),
        selected_stacks=[name],
        selected_workloads=list(workloads),
        selected_archs=archs,
        secret_names=frozenset(collect_secret_names(workloads, index_urls.indexes)),
    )
    with (
        open_run_context(project, options.runtime_options, launcher, index_urls, progress) as context,
        _open_runner(context, scope, gpus, options, DEFAULT_GPU_WAIT_SECONDS) as runner,
    ):
        try:
            locked = LockResult(name, lock.request, migrate_lock(lock, context.clients))
        except (ResolutionError, MachineError) as error:
            locked = LockResult(name, lock.request, error=error)
        summary = runner.run_stacks([locked])
    return replace(make_table(summary.results, None, summary.warnings), gaps=summary.gaps)


@contextmanager
def _open_runner(
    context: RunContext,
    scope: RunScope,
    gpus: Sequence[Gpu],
    options: RunOptions,
    gpu_wait: int,
    wrap_executor: Callable[[Executor, ResultCache], Executor] | None = None,
) -> Iterator[StackRunner]:
    """Yield a runner whose jobs go to this machine's `gpus`, or to the executor that `wrap_executor` returns."""
    project = context.project
    inputs = InputMonitor(project, scope.workloads, scope.requests.values(), scope.selected_workloads)
    cache = ResultCache(project.results_directory, context.launcher.runtime.name, rerun=options.rerun)
    local = LocalExecutor(
        context.launcher,
        [gpu for gpu in gpus if gpu.arch in scope.selected_archs],
        project,
        cache,
        context.progress,
        gpu_wait=gpu_wait,
        share_gpu=options.share_gpu,
        cpu_jobs=options.cpu_jobs,
        project_tree=inputs.initial_snapshot.tree,
    )
    with cancel_on_error(wrap_executor(local, cache) if wrap_executor else local) as executor:
        yield StackRunner(context, scope, executor, cache, inputs, partial(_format_command, context, options))


def _format_command(
    context: RunContext, options: RunOptions, command: Literal["run", "shell"], stack: str, workload: str, target: str
) -> str:
    """Return the command line that runs one job again, or that opens a shell in its environment."""
    runtime_options, spec_name = options.runtime_options, context.project.spec_file.name
    argv = ["envbuilder", command, *(["-f", spec_name] if spec_name != "matrix.yaml" else [])]
    argv += ["--stack", stack] if command == "run" else [stack]
    argv += ["--workload", workload, *(["--cpu-only"] if target == CPU else ["--arch", target])]
    argv += ["--runtime", context.launcher.runtime.name]
    if command == "run":
        argv += ["--rerun", *{True: ["--slurm"], False: ["--local"], None: []}[options.slurm]]
        argv += ["--share-gpu"] if options.share_gpu and target != CPU else []
    argv += ["--base", runtime_options.base] if runtime_options.base else []
    argv += ["--images"] if runtime_options.images else []
    argv += ["--build-network", runtime_options.build_network] if runtime_options.build_network else []
    return shlex.join(argv)
