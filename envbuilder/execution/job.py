"""A job: one workload in one stack on one device."""

import shutil
from collections.abc import Callable, Sequence
from copy import replace
from dataclasses import dataclass
from pathlib import Path

from envbuilder.errors import DISK_FULL_MESSAGE, MachineError
from envbuilder.execution.evaluation import evaluate_job
from envbuilder.execution.gpus import Gpu
from envbuilder.execution.job_environment import PreparedStack, WorkingDirectory, make_process_spec
from envbuilder.execution.job_protocol import JobRequest, StepRequest
from envbuilder.execution.launcher import Launcher
from envbuilder.execution.tasks import Task
from envbuilder.results.records import CPU, JobResult
from envbuilder.util.files import WORKLOADS_DIRECTORY

JIT_ALLOWANCE_SECONDS = 45 * 60
_MIN_FREE_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Job:
    stack_name: str
    lock_digest: str
    # Covers what the job depends on besides its lock and its task. It is part of the cache key.
    environment_digest: str
    task: Task
    # An architecture, or CPU.
    target: str
    reproduce_command: str
    # The `envbuilder shell` command that opens the job's environment, if there is one.
    shell_command: str | None = None
    # The state of a command's input files when the run began.
    input_stamp: str | None = None
    # Variables whose values are redacted, besides the workload's own: one command can print what another wrote.
    secret_names: tuple[str, ...] = ()


def run_job(
    launcher: Launcher,
    stack: PreparedStack,
    task: Task,
    gpus: Sequence[Gpu],
    thread_count: int,
    prepare_directory: Callable[[Path], WorkingDirectory],
) -> JobResult:
    """Run `task` under the supervisor and evaluate it. `prepare_directory` receives the job's scratch directory."""
    gpu = gpus[0] if gpus else None
    steps = task.build_steps(stack.python, on_gpu=gpu is not None)
    target = gpu.arch if gpu else CPU
    with launcher.create_scratch_directory() as scratch:
        request = JobRequest(
            steps=[
                StepRequest(name=name, command=command, title=task.format_title(command))
                for name, command in steps.items()
            ],
            time_limit=_compute_step_timeout(stack, task, target),
            on_gpu=gpu is not None,
            isolated=stack.files_digest is not None,
            checks_origins=task.is_built_in or task.is_user_command,
        )
        (scratch / "job.json").write_text(request.model_dump_json(), "utf-8")
        launcher.change_owner(scratch / "job.json")
        spec = replace(
            make_process_spec(launcher, stack, task.workload, gpus, thread_count, scratch, prepare_directory(scratch)),
            command=[stack.python, "-E", "-S", "-B", str(WORKLOADS_DIRECTORY / "agent/supervise.py"), str(scratch)],
            timeout_seconds=compute_job_timeout(stack, task, target),
        )
        process = launcher.runtime.run(spec)
        outcome = _read_job_output(scratch / "outcome.json")
        result = evaluate_job(task, gpu, process, outcome, _read_job_output(scratch / "log.txt"))
        if not result.passed and any(
            shutil.disk_usage(path).free < _MIN_FREE_BYTES for path in (scratch, spec.workdir)
        ):
            raise MachineError(DISK_FULL_MESSAGE)
        return result


def compute_job_timeout(stack: PreparedStack, task: Task, target: str) -> int:
    """Return the timeout in seconds for all the steps of `task`."""
    return _compute_step_timeout(stack, task, target) * len(task.build_steps(stack.python, on_gpu=target != CPU)) + 60


def _compute_step_timeout(stack: PreparedStack, task: Task, target: str) -> int:
    return task.workload.timeout + (JIT_ALLOWANCE_SECONDS if target in stack.jit_archs else 0)


def _read_job_output(file: Path) -> str:
    """Return the text of `file`, or "". The job can write its directory, so a symbolic link is not followed."""
    return file.read_text("utf-8", "replace") if file.is_file(follow_symlinks=False) else ""
