"""The `shell` command: a shell, or one command, with the mounts and variables of a stack's jobs."""

from collections.abc import Sequence
from contextlib import ExitStack
from copy import replace

from envbuilder.commands.lock import lock_stacks
from envbuilder.errors import InputError, ResolutionError
from envbuilder.execution.job_environment import make_process_spec, mount_project
from envbuilder.execution.machine import add_gpu_columns, find_gpus, require_linux
from envbuilder.execution.run_context import RuntimeOptions, open_run_context
from envbuilder.execution.runtimes.base import ProcessSpec, Runtime
from envbuilder.execution.stack_preparer import StackPreparer
from envbuilder.matrix.plan.planner import Plan, Selection
from envbuilder.matrix.project.project import Project
from envbuilder.matrix.spec.model import Workload
from envbuilder.resolution.clients.index_urls import IndexUrls
from envbuilder.resolution.environment import merge_environment
from envbuilder.util.concurrency import get_cpu_count
from envbuilder.util.files import WORKLOADS_DIRECTORY
from envbuilder.util.progress import Progress


def prepare_shell(
    project: Project,
    plan: Plan,
    selection: Selection,
    command: Sequence[str],
    runtime_options: RuntimeOptions,
    cpu_only: bool,
    exit_stack: ExitStack,
    progress: Progress,
) -> tuple[Runtime, ProcessSpec]:
    """Prepare the selected stack, and return the process to attach to. It is valid until `exit_stack` closes."""
    require_linux()
    local_gpus = find_gpus(cpu_only, progress)
    plan = add_gpu_columns(plan, local_gpus)
    selected = plan.select(selection)
    if len(selected.stacks) > 1 or (selection.workloads and len(selected.workloads) > 1):
        matches = selected.stacks if len(selected.stacks) > 1 else selected.workloads
        raise InputError(f"The pattern matches several names: {', '.join(list(matches)[:10])}. Name one.")
    workload = plan.spec.workloads[selected.workloads[0]] if selection.workloads else Workload()
    gpus = [gpu for gpu in local_gpus if gpu.arch in selected.archs]
    gpus = [gpu for gpu in gpus if gpu.arch == gpus[0].arch][: workload.gpus]
    if selection.archs and not gpus and not cpu_only:
        raise InputError(
            f"This machine has no {' or '.join(selected.archs)} GPU. Open the shell on one that has (on a cluster, "
            "under srun), or pass --cpu-only."
        )
    launcher = runtime_options.create_launcher(plan, progress)
    context = exit_stack.enter_context(
        open_run_context(project, runtime_options, launcher, IndexUrls(plan.spec.indexes), progress)
    )
    [locked] = lock_stacks(project, selected, context.clients, progress)
    if not locked.lock or locked.lock.unavailable:
        raise locked.error or ResolutionError(f"{locked.name} is n/a. {locked.lock and locked.lock.unavailable}")
    stack = StackPreparer(context, plan.archs, plan.spec.workloads.values()).prepare_stack(locked.name, locked.lock)
    if failure := stack.failed_build:
        progress.log_message(f"{failure.message}\nThe shell has the build's compilers and variables, not its package.")
    scratch = exit_stack.enter_context(launcher.create_scratch_directory())
    directory = mount_project(launcher, project, workload, scratch)
    spec = make_process_spec(launcher, stack, workload, gpus, get_cpu_count(), scratch, directory)
    env = {
        "PYTHONPATH": str(WORKLOADS_DIRECTORY / "agent/watch"),
        "PS1": f"({locked.name}) \\w \\$ ",
        "TERM": "xterm-256color",
    }
    if workload.run and not command:
        progress.log_message(f"The workload's command is: {workload.run}")
    return launcher.runtime, replace(spec, command=command or ["bash", "--norc"], env=merge_environment(spec.env, env))
