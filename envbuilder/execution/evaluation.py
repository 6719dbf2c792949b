"""Evaluation of the outcome that the agent reported for a job."""

import re
from collections.abc import Collection
from pathlib import Path

from packaging.utils import canonicalize_name

from envbuilder.errors import MachineError
from envbuilder.execution.crashes import find_unhandled_crashes
from envbuilder.execution.gpus import Gpu
from envbuilder.execution.job_protocol import StepOutcome, WorkloadReport, parse_outcome
from envbuilder.execution.runtimes.base import ProcessResult
from envbuilder.execution.suites import Suite, collect_suites, find_suite_failure
from envbuilder.execution.tasks import Task
from envbuilder.results.records import SHADOWED_MESSAGE, JobResult, StepRecord

# The exit status of pytest, and of unittest since Python 3.12, when no test ran.
_NO_TESTS_STATUS = 5


def evaluate_job(task: Task, gpu: Gpu | None, process: ProcessResult, outcome_json: str, log: str) -> JobResult:
    """Decide whether a job passed. `outcome_json` is the text of outcome.json, or empty if there is none.

    Raise MachineError if the agent's `process` left no valid outcome, unless it timed out or ran out of memory.
    """
    if process.out_of_memory:
        log += "[envbuilder] a process was killed by the OOM killer\n"
    if process.status or process.timed_out or not outcome_json:
        if not process.out_of_memory and not process.timed_out:
            output = process.output.strip()[-400:] or f"exit status {process.status}"
            raise MachineError(f"The job terminated without writing a result: {output}")
        return JobResult(False, "out of memory" if process.out_of_memory else "hung", log)
    steps = parse_outcome(outcome_json)
    suites = collect_suites([*step.tests for step in steps], log) if task.is_user_command else []
    failures = {
        step.name: _find_foreign_code(step, task.requested_packages)
        or _find_test_failure(step, suites)
        or _find_step_failure(task, gpu, step, log)
        for step in steps
    }
    evidence = [line for step in steps if gpu and (line := _find_gpu_evidence(task, gpu, step))]
    return JobResult(
        passed=not any(failures.values()),
        message=next(filter(None, failures.values()), None),
        log=log,
        steps=tuple(_create_step_record(task, step, passed=not failures[step.name]) for step in steps),
        tests=tuple(test for suite in suites for test in suite),
        gpu_evidence=evidence[0] if len(evidence) == len(steps) else None,
        libraries=tuple(sorted({*step.libraries for step in steps})),
    )


def _create_step_record(task: Task, step: StepOutcome, *, passed: bool) -> StepRecord:
    report = step.report if task.is_built_in and step.report else WorkloadReport()
    return StepRecord(
        name=step.name,
        passed=passed,
        exit_description=step.exit_description,
        seconds=step.seconds,
        peak_memory_bytes=report.peak_memory_bytes,
        peak_gpu_memory_bytes=report.peak_gpu_memory_bytes,
    )


def _find_gpu_evidence(task: Task, gpu: Gpu, step: StepOutcome) -> str | None:
    if task.is_built_in:
        return step.report.gpu_evidence if step.report else None
    # A command can select another device, which is no evidence for `gpu`.
    return next((use.evidence for use in step.gpu_use if use.arch in (None, gpu.arch)), None)


def _find_foreign_code(step: StepOutcome, requested_packages: Collection[str]) -> str | None:
    """Describe the package or interpreter that `step` used instead of the stack's."""
    for package in step.shadowed:
        name, version = canonicalize_name(package.distribution), package.version
        # A project's own `datasets` package is unrelated to a distribution of that name that it never requested.
        if version or name in requested_packages or not Path(package.directory).is_relative_to(step.working_directory):
            requirement = f"{name}=={version}" if version else name
            fix = (
                f"put {requirement} in the stack's `packages` in the spec and drop the command's own install"
                if version
                else "add it to `build` in the spec, or rename it if it is unrelated"
            )
            return (
                f"{SHADOWED_MESSAGE} The stack locks {name} {package.locked_version or '(version unknown)'}, but "
                f"{name} {version or '(version unknown)'} was imported from {package.directory}. To test that, {fix}."
            )
    if step.other_python:
        return f"The command ran the Python in {step.other_python}, not the stack's. Add its package to the stack."
    return None


def _find_test_failure(step: StepOutcome, suites: list[Suite]) -> str | None:
    if not step.has_exited:
        return None
    return find_suite_failure(suites, exited_normally=step.exit_status in (0, _NO_TESTS_STATUS))


def _find_step_failure(task: Task, gpu: Gpu | None, step: StepOutcome, log: str) -> str | None:
    script = task.workload.run or ""
    if step.exit_status == 0:
        if task.is_user_command:
            return next(find_unhandled_crashes(step, script), None)
        if task.is_built_in and not step.report:
            return f"{step.name} ended without a report"
        used_cpu_fallback = gpu and task.is_built_in and not _find_gpu_evidence(task, gpu, step)
        return f"{step.name} did not run on the GPU" if used_cpu_fallback else None
    if not step.has_exited:
        return step.exit_description
    output = log.rpartition(f"[envbuilder] {step.name}: {step.exit_description}")[0].rpartition("[envbuilder] ")[2]
    lines = [line.strip() for line in output.splitlines()[1:] if line.strip()]
    errors = [line for line in lines if re.match(r"(E +)?[\w.]*(Error|Exception)\b|check failed", line)]
    message = (errors or lines or [step.exit_description])[-1][:300]
    # A line can fail without any output, so the log's last line may belong to an earlier one.
    has_line_number = task.is_user_command and not errors and "\n" in script.strip() and step.failed_line
    return f"{message} (line {step.failed_line} of the command failed)" if has_line_number else message
