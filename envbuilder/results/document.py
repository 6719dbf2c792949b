"""The JSON document of results.json and `--json`, and the JSON Schema that its models generate."""

import json
from pathlib import Path
from typing import Any, Literal, override

from pydantic import ConfigDict, Field
from pydantic.json_schema import GenerateJsonSchema

from envbuilder.analysis.diagnosis.cause import Cause
from envbuilder.analysis.prediction.model import Prediction
from envbuilder.errors import InputError
from envbuilder.results.records import Device, StepRecord, TestRecord
from envbuilder.results.table import Result, SavedRun, StackChange, State, Table
from envbuilder.util.files import FrozenModel

_PASSING_RUN = {"type": "object", "properties": {"status": {"const": "pass"}, "gpu_evidence": {"type": "string"}}}
_PASS_REQUIRES_GPU_RUN: dict[str, Any] = {
    "if": {"properties": {"state": {"const": "pass"}}},
    "then": {"properties": {"gpu": _PASSING_RUN}},
}


class _OutputModel(FrozenModel):
    """A field that is added within format 1 needs a default, because earlier documents lack it."""

    model_config = ConfigDict(extra="ignore")


class RunOutput(_OutputModel):
    """One run of a workload, on a GPU or on the CPU."""

    status: Literal["pass", "fail"]
    message: str | None
    causes: tuple[Cause, ...]
    runtime: str
    device: Device | None = Field(description="Null on the CPU.")
    gpu_evidence: str | None = Field(description="What showed that the GPU was used.")
    libraries: tuple[str, ...] = Field(description="The CUDA libraries that were loaded.")
    steps: tuple[StepRecord, ...]
    tests: tuple[TestRecord, ...] = Field(default=(), description="The tests that pytest or unittest ran.")
    build_failed: bool = Field(default=False, description="A source build failed, and the workload never started.")
    lock_digest: str
    workload_digest: str
    finished: str = Field(json_schema_extra={"format": "date-time"})
    reproduce: str = Field(description="A command that repeats the run.")
    log: str = Field(description="In a report, relative to results.json; with --json, a path on that machine.")


class ResultOutput(_OutputModel):
    """One workload of one stack on one GPU architecture. Where GPUs or drivers disagree, each outcome has one."""

    model_config = ConfigDict(json_schema_extra=_PASS_REQUIRES_GPU_RUN)

    stack: str
    packages: dict[str, str] = Field(description="Versions by name, from the lock.")
    python: str | None
    cuda_built: str | None = Field(description="The CUDA release that the framework was built with.")
    cuda_libraries: tuple[str, ...] = Field(description="The CUDA releases whose libraries are installed.")
    arch: str = Field(json_schema_extra={"pattern": "^(sm_[0-9]+|cpu)$"})
    workload: str
    state: State = Field(
        description="Only pass means that it ran and passed on that architecture. "
        "works, slow-start, at-risk and fails are predictions."
    )
    reason: str | None
    causes: tuple[Cause, ...] = Field(description="The diagnosis of a fail, likeliest first.")
    expected: str | None = Field(description="The reason of a matching expect rule.")
    gpu: RunOutput | None = Field(description="The latest run on that architecture with this outcome.")
    devices: tuple[Device, ...] = Field(description="Every GPU model and driver with this outcome.")
    cpu: RunOutput | None = Field(description="The run on the CPU, which says nothing about a GPU.")
    prediction: Prediction | None = Field(description="Read from the binaries.")
    contradicts_prediction: bool
    earlier_workload: bool = Field(
        default=False, description="gpu and cpu ran an earlier version of a built-in workload, so pin refuses them."
    )
    earlier_runs: tuple[RunOutput, ...] = Field(
        default=(), description="Runs of an earlier version of a built-in workload that no longer affect the state."
    )


class ResultsDocument(_OutputModel):
    """report/results.json, and what run, report and doctor print with --json.

    Fields may be added within a format; any other change raises it.
    """

    format: Literal[1]
    results: list[ResultOutput]
    changes: list[StackChange]
    warnings: list[str]


def format_json(table: Table) -> str:
    # By id(), because the results of one workload share their CPU run.
    runs: dict[int, RunOutput] = {}

    def convert_run(run: SavedRun) -> RunOutput:
        if id(run) not in runs:
            runs[id(run)] = RunOutput(**vars(run.record), log=str(run.log))
        return runs[id(run)]

    def convert_result(result: Result) -> ResultOutput:
        stack, planned = result.stack, result.planned
        return ResultOutput(
            stack=stack.name,
            packages=stack.packages,
            python=stack.python,
            cuda_built=stack.cuda_built,
            cuda_libraries=stack.cuda_libraries,
            arch=planned.arch,
            workload=planned.workload,
            state=result.state,
            reason=result.reason,
            causes=result.causes,
            expected=planned.expected,
            gpu=convert_run(result.gpu) if result.gpu else None,
            devices=result.devices,
            cpu=convert_run(result.cpu) if result.cpu else None,
            prediction=planned.prediction,
            contradicts_prediction=result.contradicts_prediction,
            earlier_workload=result.is_earlier_workload,
            earlier_runs=tuple(map(convert_run, result.earlier_runs)),
        )

    results = list(map(convert_result, table.results))
    document = ResultsDocument(format=1, results=results, changes=list(table.changes), warnings=table.list_warnings())
    # Unlike `model_dump_json`, this accepts the surrogates that stand for undecodable bytes in a path.
    return json.dumps(document.model_dump(), check_circular=False)


def read_document(file: Path) -> ResultsDocument:
    try:
        return ResultsDocument.model_validate(json.loads(file.read_bytes()), extra="ignore")
    except ValueError:
        raise InputError(f"{file} is not the results.json of a report.") from None


class _SchemaGenerator(GenerateJsonSchema):
    """Describes the document as it is written, and allows further fields."""

    @override
    def normalize_name(self, name: str) -> str:
        names = {"StackChange": "change", "ChangedCell": "slot"}
        return names.get(name) or name.removesuffix("Output").removesuffix("Record").lower()

    @override
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    @override
    def model_schema(self, schema: Any) -> dict[str, Any]:
        return self._adjust_definition(super().model_schema(schema), schema["cls"])

    @override
    def dataclass_schema(self, schema: Any) -> dict[str, Any]:
        return self._adjust_definition(super().dataclass_schema(schema), schema["cls"])

    def _adjust_definition(self, definition: dict[str, Any], model: type) -> dict[str, Any]:
        definition.pop("additionalProperties", None)
        definition.pop("title")
        if not issubclass(model, _OutputModel):
            # A record is always written with all its fields, and its docstring is for maintainers.
            definition["required"] = list(definition["properties"])
            definition.pop("description", None)
        return definition


def format_schema() -> str:
    header = {
        "$schema": _SchemaGenerator.schema_dialect,
        "$id": "urn:gpu-envbuilder:results:1",
        "title": "envbuilder results, format 1",
    }
    schema = ResultsDocument.model_json_schema(schema_generator=_SchemaGenerator, mode="serialization")
    return json.dumps(header | schema, indent=2) + "\n"
