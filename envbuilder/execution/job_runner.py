"""Runs a job on the GPUs that it was assigned, then redacts, diagnoses and saves its result."""

import os
from collections.abc import Callable, Sequence
from copy import replace
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from envbuilder.errors import MachineError
from envbuilder.execution.diagnosis import diagnose_run
from envbuilder.execution.executor import CompilerInstaller
from envbuilder.execution.gpus import Gpu
from envbuilder.execution.job import Job, run_job
from envbuilder.execution.job_environment import PreparedStack, WorkingDirectory, mount_project
from envbuilder.execution.launcher import Launcher
from envbuilder.execution.outcomes import Completed
from envbuilder.execution.result_cache import ResultCache
from envbuilder.matrix.project.project import Project
from envbuilder.matrix.project.scan import Directory
from envbuilder.results.records import EVIDENCE_VERSION, JobResult, RunRecord, get_host_identifiers, get_timestamp
from envbuilder.util.concurrency import check_interrupt
from envbuilder.util.progress import Progress
from envbuilder.util.redaction import redact_secrets, strip_url_credentials


@dataclass(frozen=True)
class JobRunner:
    launcher: Launcher
    project: Project
    # A scan of the project, if the caller has one.
    project_tree: Directory | None
    cache: ResultCache
    thread_count: int
    # Raises GpuFailureError if the GPU does not work.
    probe_gpu: Callable[[Gpu], None]
    progress: Progress

    def run_and_save(
        self, job: Job, stack: PreparedStack, install_compilers: CompilerInstaller | None, gpus: Sequence[Gpu] = ()
    ) -> Completed:
        """Run `job` and save its record. A user's command that fails is retried after `install_compilers`."""
        check_interrupt()
        gpu = gpus[0] if gpus else None
        label = f"{job.stack_name} {job.task.name} on {gpu or 'the CPU'}"
        with self.progress.track_activity(label):
            try:
                result = stack.failed_build or self._run_job(job, stack, gpus)
                if not result.passed and install_compilers and not job.task.is_built_in:
                    result = self._run_job(job, install_compilers(), gpus)
            except MachineError as error:
                self._probe_gpus(gpus)
                error.args = (_redact_text(job, str(error)),)
                raise
            if not result.passed or not result.gpu_evidence:
                self._probe_gpus(gpus)
                check_interrupt()  # the signal that stops this process may have killed the job
        result = _redact_result(result, partial(_redact_text, job))
        record = diagnose_run(self._make_record(job, gpu, result), result.log)
        record_path = self.cache.save_run(record, result.log)
        if not record.build_failed:
            seconds = sum(step.seconds for step in record.steps)
            self.progress.log_message(f"{label}: {_format_status(record)} in {seconds:.0f} s")
        return Completed(record_path=str(record_path), finished=record.finished)

    def _run_job(self, job: Job, stack: PreparedStack, gpus: Sequence[Gpu]) -> JobResult:
        def prepare_directory(scratch: Path) -> WorkingDirectory:
            if job.task.is_built_in:
                return WorkingDirectory(scratch)
            return mount_project(self.launcher, self.project, job.task.workload, scratch, self.project_tree)

        return run_job(self.launcher, stack, job.task, gpus, self.thread_count, prepare_directory)

    def _probe_gpus(self, gpus: Sequence[Gpu]) -> None:
        """Probe `gpus` after a failure, which counts against the stack only if they still work."""
        for gpu in gpus:
            self.probe_gpu(gpu)

    def _make_record(self, job: Job, gpu: Gpu | None, result: JobResult) -> RunRecord:
        return RunRecord(
            stack=job.stack_name,
            workload=job.task.name,
            target=job.target,
            status="pass" if result.passed else "fail",
            message=result.message,
            runtime=self.launcher.runtime.name,
            device=gpu.device if gpu else None,
            gpu_evidence=result.gpu_evidence,
            libraries=result.libraries,
            steps=result.steps,
            tests=result.tests,
            build_failed=result.build_failed,
            lock_digest=job.lock_digest,
            workload_digest=job.task.digest,
            reuse_key=self.cache.compute_key(job, gpu),
            input_stamp=job.input_stamp,
            evidence_version=EVIDENCE_VERSION,
            finished=get_timestamp(),
            reproduce=job.reproduce_command,
            shell_command=job.shell_command,
            private=get_host_identifiers(),
        )


def _format_status(record: RunRecord) -> str:
    if record.status == "pass":
        return "passed" if record.is_verified_pass else "exited 0 with no evidence of GPU use"
    return "needs a GPU" if record.needs_gpu else "failed"


def _redact_text(job: Job, text: str) -> str:
    names = (*job.secret_names, *job.task.workload.secrets)
    secrets = {name: os.environ[name] for name in names if os.environ.get(name)}
    return strip_url_credentials(redact_secrets(text, secrets))


def _redact_result(result: JobResult, redact: Callable[[str], str]) -> JobResult:
    tests = (
        replace(test, name=redact(test.name), message=test.message and redact(test.message)) for test in result.tests
    )
    return replace(
        result,
        message=result.message and redact(result.message),
        log=redact(result.log),
        tests=tuple(tests),
        libraries=tuple(map(redact, result.libraries)),
    )
