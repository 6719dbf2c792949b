"""The records in results/: one for each stack, and one for the latest run of each workload on each target."""

import datetime
import re
import socket
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self, override

from pydantic import ConfigDict, Field

from envbuilder.analysis.diagnosis.cause import Cause
from envbuilder.analysis.prediction.model import Prediction
from envbuilder.facts.gpus import compute_minimum_driver
from envbuilder.facts.workloads import compute_workload_code_digest, load_builtin_workloads
from envbuilder.util.files import FrozenModel, VersionedModel, compute_digest

CPU = "cpu"
ALL_SKIPPED_MESSAGE = "No test passed; all were skipped or expected to fail."
SHADOWED_MESSAGE = "The command did not test the locked stack."
# The version of the rules that evaluate a run. Under version 1, a command could pass without testing its stack.
EVIDENCE_VERSION = 2
STACK_FILE = "stack.json"
# For a model whose released JSON keys differ from its attribute names.
ALIASED_KEYS = ConfigDict(validate_by_name=True, serialize_by_alias=True)


def get_timestamp() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")


class Device(FrozenModel):
    name: str
    driver: str

    @property
    def label(self) -> str:
        return f"{self.name}, driver {self.driver}"


class StepRecord(FrozenModel):
    model_config = ALIASED_KEYS

    name: str
    passed: bool
    exit_description: str = Field(validation_alias="ending", serialization_alias="ending")
    seconds: float
    peak_memory_bytes: int | None = None
    peak_gpu_memory_bytes: int | None = None


class TestRecord(FrozenModel):
    name: str
    outcome: Literal["passed", "failed", "skipped", "xfailed"]
    seconds: float = 0
    message: str | None = None

    @property
    def reports_missing_module(self) -> bool:
        """Whether `message` is an import error. A missing driver library indicates a missing GPU instead."""
        cannot_load = re.search("could not import|No module named|cannot open shared|ImportError", self.message or "")
        return bool(cannot_load) and not re.search(r"libcuda\.so|libnvidia-", self.message or "")

    @property
    def reports_missing_gpu(self) -> bool:
        match = re.search("gpu|cuda|cudnn|nccl|nvidia|device|accelerator|sm_?[0-9]|capabilit", self.message or "", re.I)
        return bool(match) and not self.reports_missing_module


@dataclass(frozen=True)
class JobResult:
    """The evaluated outcome of a job, before it is saved as a `RunRecord`."""

    passed: bool
    message: str | None
    log: str
    steps: tuple[StepRecord, ...] = ()
    tests: tuple[TestRecord, ...] = ()
    gpu_evidence: str | None = None
    libraries: tuple[str, ...] = ()
    build_failed: bool = False


class RunRecord(VersionedModel):
    stack: str
    workload: str
    target: str
    status: Literal["pass", "fail"]
    message: str | None = None
    causes: tuple[Cause, ...] = ()
    runtime: str
    device: Device | None = None
    gpu_evidence: str | None = None
    libraries: tuple[str, ...] = ()
    steps: tuple[StepRecord, ...] = ()
    tests: tuple[TestRecord, ...] = ()
    # A source build failed, and the workload itself never started.
    build_failed: bool = False
    lock_digest: str
    workload_digest: str
    reuse_key: str
    # The state of the command's input files as its run began. It is cleared once the run has found them unchanged.
    input_stamp: str | None = None
    evidence_version: int = 1
    finished: str
    reproduce: str
    # The `envbuilder shell` command that opens the run's environment. None for `doctor`, and in records of 0.1.0.
    shell_command: str | None = None
    # The host's name and home directory, which are redacted from published text.
    private: tuple[str, ...] = ()

    @property
    def seconds(self) -> float:
        return round(sum(step.seconds for step in self.steps), 2)

    @property
    def needs_gpu(self) -> bool:
        """Whether this is a CPU run that failed only because it had no GPU."""
        first_cause = self.causes[0].cause if self.causes else None
        lacks_gpu = first_cause in ("gpu-not-visible", "gpu-only-op-on-cpu")
        if first_cause == "tests-skipped":
            lacks_gpu = any(test.reports_missing_gpu for test in self.tests)
        return self.target == CPU and lacks_gpu and not self.build_failed

    @property
    def is_verified_pass(self) -> bool:
        """Whether the run passed and, if its target is a GPU, has evidence of using it."""
        return self.status == "pass" and (self.target == CPU or self.gpu_evidence is not None)


class PlannedResult(FrozenModel):
    """One workload on one architecture, with its matching rules, its prediction and any reason it did not run."""

    arch: str
    workload: str
    skipped: str | None = None
    expected: str | None = None
    error: str | None = None
    note: str | None = None
    prediction: Prediction | None = None


BaselineOutcome = Literal["pass", "fail", "cpu-pass", "cpu-fail"]


class BaselineRecord(FrozenModel):
    """A stack's package versions and outcomes at an earlier time. `outcomes` is keyed by WORKLOAD/ARCH."""

    packages: dict[str, str]
    outcomes: dict[str, BaselineOutcome]


class StackRecord(VersionedModel):
    model_config = ALIASED_KEYS

    name: str
    request_digest: str
    lock_digest: str | None = None
    unresolvable: str | None = None
    python: str | None = None
    cuda_built: str | None = None
    cuda_libraries: tuple[str, ...] = ()
    packages: dict[str, str] = {}
    oldest_driver: str | None = None
    requirements: tuple[str, ...] = ()
    # Empty for the default sources.
    sources: tuple[str, ...] = ()
    # The packages that were built from source, and those among them that are in the project's directory.
    built: tuple[str, ...] = ()
    project_packages: tuple[str, ...] = Field(default=(), validation_alias="own", serialization_alias="own")
    workload_digests: dict[str, str] = {}
    # The code of the built-in workloads that `workload_digests` covers. None in records of 0.1.0.
    workload_code_digest: str | None = Field(default_factory=compute_workload_code_digest)
    # The workloads that are the user's commands.
    commands: tuple[str, ...] = ()
    # The digests of the project's files at the start and at the end of the run.
    project_digests: tuple[str, ...] = ()
    planned_results: tuple[PlannedResult, ...] = Field(
        default=(), validation_alias="slots", serialization_alias="slots"
    )
    previous: BaselineRecord | None = None
    written: str
    private: tuple[str, ...] = ()

    @override
    @classmethod
    def load(cls, path: Path) -> Self:
        record = super().load(path)
        if "workload_code_digest" in record.model_fields_set:
            return record
        return record.model_copy(update={"workload_code_digest": None})

    def is_built_in(self, workload: str) -> bool:
        return (
            workload in self.workload_digests and workload not in self.commands and workload in load_builtin_workloads()
        )

    def has_earlier_code(self, workload: str) -> bool:
        """Return whether `workload` is built in, and this record is for other code than this envbuilder has."""
        return self.workload_code_digest != compute_workload_code_digest() and self.is_built_in(workload)

    def get_oldest_driver(self, archs: Iterable[str]) -> str | None:
        return compute_minimum_driver([self.oldest_driver], archs)


def get_host_identifiers() -> tuple[str, ...]:
    host = socket.gethostname()
    return tuple(dict.fromkeys([str(Path.home()), host, host.partition(".")[0]]))


def get_run_path(results_directory: Path, stack: str, workload: str, target: str, device: Device | None) -> Path:
    """Return the path of a run's record. Each `device` has its own, so that GPUs do not overwrite each other's runs."""
    device_suffix = f"-{compute_digest(device)[:8]}" if device else ""
    return results_directory / stack / f"{workload}.{target}{device_suffix}.json"


def get_log_path(results_directory: Path, run: RunRecord) -> Path:
    return get_run_path(results_directory, run.stack, run.workload, run.target, run.device).with_suffix(".log")
