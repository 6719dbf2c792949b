"""The JSON files that envbuilder exchanges with workloads/agent/supervise.py, which runs inside a stack."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field, ValidationError

from envbuilder.errors import MachineError
from envbuilder.util.files import FrozenModel


class StepRequest(FrozenModel):
    name: str
    command: list[str]
    title: str


class JobRequest(FrozenModel):
    """The content of job.json. `time_limit` is in seconds, for each step."""

    steps: list[StepRequest]
    time_limit: int
    on_gpu: bool
    isolated: bool
    checks_origins: bool


class _AgentModel(FrozenModel):
    """A part of outcome.json. The agent also writes keys that only it reads."""

    model_config = ConfigDict(extra="ignore")


class ProcessInfo(_AgentModel):
    """A process in a lineage. `script` is the text that it runs if it is a shell, and None otherwise."""

    pid: int
    program: str
    name: str
    script: str | None


# A failed process, followed by its ancestors.
type Lineage = Annotated[list[ProcessInfo], Field(min_length=1)]


class WorkerCrash(_AgentModel):
    kind: Literal["worker-crash"]
    worker: str
    message: str
    owner_pid: int


class WorkerExit(_AgentModel):
    kind: Literal["worker-exit"]
    pid: int
    child_pid: int
    status: int


class ProcessCrash(_AgentModel):
    kind: Literal["process-crash"]
    message: str
    lineage: Lineage


class UnfinishedProcess(_AgentModel):
    kind: Literal["unfinished"]
    lineage: Lineage


class StatusAccess(_AgentModel):
    """The exit status of `child_pid` was returned to its parent's code, or was checked by that code."""

    kind: Literal["status-returned", "status-checked"]
    child_pid: int


type Event = WorkerCrash | WorkerExit | ProcessCrash | UnfinishedProcess | StatusAccess


class PythonExit(_AgentModel):
    pid: int
    failed: bool


class TestRun(_AgentModel):
    suite: str
    name: str
    outcome: Literal["passed", "failed", "skipped", "xfailed"]
    message: str
    seconds: float = 0


class GpuUse(_AgentModel):
    arch: str | None
    evidence: str


class ShadowedPackage(_AgentModel):
    """A locked distribution that was loaded from `directory` instead of the stack."""

    distribution: str
    locked_version: str | None
    version: str | None
    directory: str


class WorkloadReport(_AgentModel):
    """The measurements that a built-in workload writes when it passes."""

    gpu_evidence: str | None = None
    peak_memory_bytes: int | None = None
    peak_gpu_memory_bytes: int | None = None


class StepOutcome(_AgentModel):
    """The observations of one step. `exit_status` is None after a timeout."""

    name: str
    exit_status: int | None
    exit_description: str
    failed_line: str
    working_directory: str
    shell_pid: int
    seconds: float
    report: WorkloadReport | None
    other_python: str | None
    gpu_use: list[GpuUse]
    libraries: list[str]
    shadowed: list[ShadowedPackage]
    tests: list[TestRun]
    python_exits: list[PythonExit]
    events: list[Annotated[Event, Field(discriminator="kind")]]

    @property
    def has_exited(self) -> bool:
        """Whether the step exited by itself, and not through a signal or a timeout."""
        return self.exit_description.startswith("exit status")


class _Outcome(_AgentModel):
    steps: list[StepOutcome] = Field(min_length=1)


def parse_outcome(outcome_json: str) -> list[StepOutcome]:
    """Return the steps in the text of outcome.json, or raise MachineError if it is malformed."""
    try:
        return _Outcome.model_validate_json(outcome_json).steps
    except ValidationError as error:
        detail = error.errors()[0]
        location = ".".join(map(str, detail["loc"])) or "top level"
        raise MachineError(f"The job wrote a malformed outcome.json ({location}: {detail['msg']}).") from None
