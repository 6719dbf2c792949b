"""Decide whether an uncaught exception in a job that exited 0 went unhandled."""

import re
from collections.abc import Iterator
from itertools import pairwise

from envbuilder.execution.job_protocol import (
    Lineage,
    ProcessCrash,
    StatusAccess,
    StepOutcome,
    UnfinishedProcess,
    WorkerCrash,
    WorkerExit,
)
from envbuilder.execution.shell_script import may_handle_failure, stops_background_jobs

# These exit with their child's status. Any other program may expect a child to fail.
_WRAPPERS = {"timeout", "time", "xargs", "flock", "stdbuf", "uv", "srun", "mpirun", "mpiexec"}


def find_unhandled_crashes(step: StepOutcome, script: str) -> Iterator[str]:
    """Yield a message for each crash in `step`, the outcome of running `script`, that no process handled."""
    failed_by_pid = {process.pid: process.failed for process in step.python_exits}
    checked_pids, returned_pids = (
        {event.child_pid for event in step.events if isinstance(event, StatusAccess) and event.kind == kind}
        for kind in ("status-checked", "status-returned")
    )

    def is_unhandled(lineage: Lineage, *, has_exception: bool) -> bool:
        """Follow the exit status from the failed process up to the command's own shell."""
        is_masked = False
        for depth, (child, parent) in enumerate(pairwise(lineage)):
            is_own_shell = parent.pid == step.shell_pid and parent.script is not None
            text = script if is_own_shell else parent.script
            # A terminated Python records no exit, but it has recorded that it received the child's status.
            if parent.pid in failed_by_pid or child.pid in returned_pids:
                # Without an exception, the parent itself may have stopped the process.
                return has_exception and child.pid not in checked_pids and (child.pid in returned_pids or depth > 0)
            if text is None and (parent.program not in _WRAPPERS or not has_exception):
                return is_masked and parent.program == "make"
            if text is not None:
                may_be_stopped = not has_exception and stops_background_jobs(text)
                if may_be_stopped or may_handle_failure(text, child.name):
                    return False
                if is_own_shell:
                    return True
                is_masked = is_masked or bool(re.search(r"[|;\n]", text.strip()))
        return False

    # An owner that also fails has reported the crash through its own exit status.
    for event in sorted(step.events, key=lambda event: isinstance(event, WorkerExit | UnfinishedProcess)):
        match event:
            case WorkerCrash() if not failed_by_pid.get(event.owner_pid):
                yield f"{event.message} (uncaught in a worker {event.worker})"
            case ProcessCrash() if is_unhandled(event.lineage, has_exception=True):
                yield f"{event.message} (uncaught in {event.lineage[0].name}, whose exit status was ignored)"
            case UnfinishedProcess() if is_unhandled(event.lineage, has_exception=False):
                yield f"{event.lineage[0].name} failed or was killed, and its exit status was ignored."
            case WorkerExit(status=status) if event.child_pid not in checked_pids and not failed_by_pid.get(event.pid):
                description = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
                yield f"A worker process {description}, and its exit code was ignored."
