"""The run records in a results directory, as a cache of passes."""

from collections.abc import Collection, Iterator, Sequence
from copy import replace
from dataclasses import dataclass
from pathlib import Path

from envbuilder.errors import InputError, MachineError
from envbuilder.execution.gpus import Gpu
from envbuilder.execution.job import Job
from envbuilder.facts.workloads import compute_workload_code_digest
from envbuilder.results.records import CPU, RunRecord, get_log_path, get_run_path
from envbuilder.results.results_directory import is_result_file, list_run_records, require_replaceable
from envbuilder.util.files import compute_digest, write_text_atomically


@dataclass(frozen=True)
class ResultCache:
    """Saves run records, and alone decides whether a saved pass is still valid."""

    directory: Path
    runtime_name: str
    # If True, no saved pass is valid.
    rerun: bool = False

    def compute_key(self, job: Job, gpu: Gpu | None) -> str:
        """Return the `reuse_key` for a run of `job` on `gpu`."""
        device = (gpu.name, gpu.driver) if gpu else None
        code_digest = compute_workload_code_digest()
        return compute_digest(
            job.lock_digest, job.environment_digest, job.task.digest, code_digest, self.runtime_name, device
        )

    def has_valid_pass(self, job: Job, gpus: Sequence[Gpu]) -> bool:
        """Return whether `job` has a current record for one of `gpus` (or for the CPU), and all of those are passes."""
        if self.rerun or not job.task.is_cacheable:
            return False
        devices = [None] if job.target == CPU else [gpu for gpu in gpus if gpu.arch == job.target]
        runs = [run for gpu in devices if (run := self._find_current_run(job, gpu))]
        return bool(runs) and all(run.is_verified_pass and run.input_stamp in (None, job.input_stamp) for run in runs)

    def may_have_valid_pass(self, job: Job) -> bool:
        """Return whether `has_valid_pass` could be True for some GPU model and driver."""
        return not self.rerun and job.task.is_cacheable and any(run.is_verified_pass for run in self.list_runs(job))

    def list_runs(self, job: Job) -> list[RunRecord]:
        """Return the records with the lock and workload of `job`, from any GPU of its architecture."""
        expected = (job.target, job.lock_digest, job.task.digest)
        runs = self._iterate_runs(job.stack_name, job.task.name)
        return [run for _, run in runs if (run.target, run.lock_digest, run.workload_digest) == expected]

    def save_run(self, run: RunRecord, log: str) -> Path:
        """Write `run` and its `log`, and return the path of the record."""
        record_path = get_run_path(self.directory, run.stack, run.workload, run.target, run.device)
        log_path = get_log_path(self.directory, run)
        try:
            require_replaceable([record_path, log_path])
        except InputError as error:  # the job itself wrote there, and its cell must show that it has no result
            raise MachineError(str(error)) from None
        write_text_atomically(log_path, log)
        run.save(record_path)
        return record_path

    def remove_failed_builds(self, stack_name: str, lock_digest: str) -> None:
        """Delete the records of a build that now succeeds. A workload with no CPU run would never replace them."""
        for path, run in self._iterate_runs(stack_name):
            if run.target == CPU and run.build_failed and run.lock_digest == lock_digest:
                for file in filter(is_result_file, (path.with_suffix(".log"), path)):
                    file.unlink(missing_ok=True)

    def find_unconfirmed_runs(self, stack_name: str, stamps: Collection[str]) -> list[tuple[Path, RunRecord]]:
        """Return the path and record of each run that began with input files in one of the states `stamps`."""
        return [(path, run) for path, run in self._iterate_runs(stack_name) if run.input_stamp in stamps]

    def confirm_run(self, path: Path, run: RunRecord) -> None:
        """Record that the input files of `run` did not change, unless another process has replaced the record."""
        if _load_run(path) == run:
            replace(run, input_stamp=None).save(path)

    def _find_current_run(self, job: Job, gpu: Gpu | None) -> RunRecord | None:
        device = gpu.device if gpu else None
        run = _load_run(get_run_path(self.directory, job.stack_name, job.task.name, job.target, device))
        is_current = run and run.reuse_key == self.compute_key(job, gpu) and get_log_path(self.directory, run).exists()
        return run if is_current else None

    def _iterate_runs(self, stack_name: str, workload: str = "*") -> Iterator[tuple[Path, RunRecord]]:
        paths = list_run_records(self.directory / stack_name, workload)
        return ((path, run) for path in paths if (run := _load_run(path)))


def _load_run(path: Path) -> RunRecord | None:
    try:
        return RunRecord.load(path)
    except FileNotFoundError, InputError:
        return None  # an invalid record is a cache miss
