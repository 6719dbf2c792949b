"""A client for squeue, sinfo and scancel. submitit uses sacct, which a cluster without accounting lacks."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass

from envbuilder.errors import MachineError
from envbuilder.matrix.spec.slurm import parse_time_limit
from envbuilder.util.processes import CommandTimeoutError, run_command

_TIMEOUT_SECONDS = 120
_END_DESCRIPTIONS = {
    "BOOT_FAIL": "lost its node",
    "CANCELLED": "was cancelled",
    "COMPLETED": "ended without a report",
    "DEADLINE": "missed its deadline",
    "FAILED": "failed",
    "NODE_FAIL": "lost its node",
    "OUT_OF_MEMORY": "ran out of memory; raise `memory` in the slurm section",
    "PREEMPTED": "was pre-empted",
    "TIMEOUT": "reached its time limit; raise `time` in the slurm section",
}
# The reasons for which a job would stay pending even in an empty queue.
_PERMANENT_REASON = re.compile(
    r"Partition(Time|Node)Limit|PerJob|^QOSMin|^Invalid(Account|QOS)|NotAllowed|not permitted|DependencyNever|launch"
)
_CONNECTION_ERROR = re.compile(r"Unable to contact|timed out|Zero Bytes|Connection refused|temporarily|standby mode")


class ControllerUnavailableError(MachineError):
    """The controller is not responding, as when it restarts."""


class SubmissionRejectedError(MachineError):
    """Slurm rejects a job for the options that it was given, or would never start it."""


@dataclass(frozen=True)
class QueueEntry:
    id: str
    state: str
    exit_status: int
    node: str
    name: str
    reason: str

    @property
    def end_description(self) -> str | None:
        """How the job ended, or None if it has not."""
        return _END_DESCRIPTIONS.get(self.state)

    @property
    def is_unschedulable(self) -> bool:
        return self.state == "PENDING" and bool(_PERMANENT_REASON.search(self.reason))

    @property
    def may_lack_nodes(self) -> bool:
        """Whether its nodes may be down. Slurm gives some of these reasons for nodes that are only busy or reserved."""
        return bool(re.search("NotAvail|DOWN|NodeDown|Partition(Down|Inactive|Config)|BadConstraints", self.reason))


@dataclass(frozen=True)
class Partition:
    time_limit_minutes: int | None
    has_gpu_gres: bool


def run_slurm_command(*command: str) -> str:
    """Return the output of `command`. It runs after Ctrl-C too, when there are jobs to cancel."""
    # The user's own defaults would filter and reformat the output.
    env = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SINFO_", "SCANCEL_"))}
    try:
        process = run_command(command, env, timeout_seconds=_TIMEOUT_SECONDS, cancellable=False)
    except CommandTimeoutError:
        raise ControllerUnavailableError(f"Slurm did not respond within {_TIMEOUT_SECONDS} seconds.") from None
    if process.returncode:
        raise parse_error(process.stderr)
    return process.stdout


def parse_error(stderr: str) -> MachineError:
    lines = (re.sub(r"^(\w+: (error|fatal): |allocation failure: )", "", line) for line in stderr.splitlines())
    message = "; ".join(dict.fromkeys(filter(None, lines))).rstrip(".")
    error_type = ControllerUnavailableError if _CONNECTION_ERROR.search(message) else MachineError
    return error_type(f"Slurm reports: {message}.")


def list_user_jobs() -> list[QueueEntry]:
    """Return the user's jobs, including those that ended in the last minutes."""
    columns = "--Format=JobID:|,State:|,exit_code:|,NodeList:|,Name:|,Reason:|"
    output = run_slurm_command("squeue", "--me", "--all", "--states=all", "-h", columns)
    rows = [line.split("|", 5) for line in output.splitlines()]
    return [
        QueueEntry(row[0], row[1], int(row[2]) >> 8, row[3], row[4], row[5].removesuffix("|"))
        for row in rows
        if len(row) == 6 and row[2].isdigit()
    ]


def cancel_jobs(job_ids: Iterable[str]) -> None:
    if job_ids := list(job_ids):
        run_slurm_command("scancel", "--quiet", *job_ids)


def read_partitions(choices: Iterable[str | None]) -> dict[str | None, Partition]:
    """Describe each of `choices`: None for the default partition, or a list, which has its shortest time limit."""
    output = run_slurm_command("sinfo", "--all", "-h", "-o%P|%l|%G")
    all_rows = [line.split("|") for line in output.splitlines() if "|" in line]

    def describe_choice(choice: str | None) -> Partition:
        rows = [row for row in all_rows if (row[0].rstrip("*") in choice.split(",") if choice else row[0][-1] == "*")]
        limits = [minutes for row in rows if (minutes := parse_time_limit(row[1]))]
        return Partition(min(limits, default=None), any(re.search(r"(^|,)gpu:", row[2]) for row in rows))

    return {choice: describe_choice(choice or os.environ.get("SBATCH_PARTITION")) for choice in choices}
