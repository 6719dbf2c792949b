"""Runs workloads in an existing Python environment, with the user's own variables."""

import os
import shlex
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from copy import replace
from dataclasses import dataclass
from pathlib import Path

from envbuilder.analysis.prediction.stack_binaries import StackBinaries
from envbuilder.commands.doctor.environment import PythonEnvironment
from envbuilder.errors import InputError
from envbuilder.execution.executor import Executor
from envbuilder.execution.job import Job
from envbuilder.execution.job_environment import PreparedStack
from envbuilder.execution.launcher import Launcher
from envbuilder.execution.local_executor import LocalExecutor
from envbuilder.execution.machine import find_gpus, require_linux
from envbuilder.execution.result_cache import ResultCache
from envbuilder.execution.runtimes.host import HostRuntime
from envbuilder.execution.stack_run import JobKey, StackRun, find_gaps
from envbuilder.execution.tasks import make_task
from envbuilder.facts.recipes import add_framework_versions, find_recipe
from envbuilder.facts.workloads import load_builtin_workloads
from envbuilder.matrix.plan.planner import select_names
from envbuilder.matrix.plan.rules import StackAttributes
from envbuilder.matrix.project.project import Project
from envbuilder.matrix.spec.model import Workload
from envbuilder.results.diagnosis import diagnose_results
from envbuilder.results.merge import merge_results
from envbuilder.results.records import CPU
from envbuilder.results.table import Result, Table
from envbuilder.store.store import Store
from envbuilder.util.concurrency import cancel_on_error
from envbuilder.util.files import compute_digest
from envbuilder.util.progress import Progress
from envbuilder.util.store_layout.layout import get_store_root

_STACK_NAME = "installed"
_COMMAND_WORKLOAD = "command"
_NOT_REPRODUCED_MESSAGE = (
    "The built-in workloads pass in this environment, so they do not reproduce the failure. "
    "The environment may still be the cause: your command may call functions that they do not."
)


@dataclass(frozen=True)
class DoctorOptions:
    environment: PythonEnvironment
    command: Sequence[str]
    workloads: Sequence[str]
    extra_archs: Sequence[str]
    cpu_only: bool
    timeout: int
    gpu_wait: int
    share_gpu: bool = False


def run_doctor(options: DoctorOptions, progress: Progress) -> Table:
    """Run `options.command`, and the built-in workloads if it fails or there is none."""
    require_linux()
    environment = options.environment
    names = select_names("workload", load_builtin_workloads(), options.workloads)
    if options.command and not shutil.which(options.command[0], path=environment.path):
        raise InputError(f"There is no command {options.command[0]}.")
    gpus = find_gpus(options.cpu_only, progress)
    launcher = Launcher(Store(get_store_root()), HostRuntime())
    cache = ResultCache(Path(tempfile.mkdtemp(dir=launcher.store.create_directory("doctor"))), launcher.runtime.name)
    project = Project(Path("matrix.yaml"))
    executor = LocalExecutor(
        launcher, gpus, project, cache, progress, gpu_wait=options.gpu_wait, share_gpu=options.share_gpu
    )
    with cancel_on_error(executor):
        executor.check_machine()
        with progress.track_activity("reading the installed binaries"):
            binaries = StackBinaries.from_environment(environment.prefix, environment.search_path, environment.packages)
        runner = _EnvironmentRunner(options, executor, cache.directory, binaries)
        runs = [runner.run_command()] if options.command else []
        if not runs or runner.has_failure(runs[0]):
            runs.append(runner.run_built_ins(names))
    results = [*runner.list_results(run) for run in runs]
    gaps = find_gaps(runs, results)
    if not options.command:
        return Table(diagnose_results(results), gaps=gaps)
    results = [result for result in results if result.planned.workload == _COMMAND_WORKLOAD or result.state != "n/a"]
    built_in_states = {result.state for result in results if result.planned.workload != _COMMAND_WORKLOAD}
    is_not_reproduced = built_in_states and not built_in_states & {"fail", "error"}
    return Table(diagnose_results(results), [_NOT_REPRODUCED_MESSAGE] if is_not_reproduced else [], gaps=gaps)


class _EnvironmentRunner:
    """The counterpart of `StackRunner` for an environment, which has no lock and needs no installation."""

    def __init__(
        self, options: DoctorOptions, executor: Executor, results_directory: Path, binaries: StackBinaries
    ) -> None:
        self._options = options
        self._environment = options.environment
        self._executor = executor
        self._results_directory = results_directory
        self._binaries = binaries
        self._local_archs = list(dict.fromkeys(gpu.arch for gpu in executor.gpus))
        self._archs = list(dict.fromkeys([*self._local_archs, *options.extra_archs])) or [CPU]
        self._versions = add_framework_versions(options.environment.packages)
        self._lock_digest = compute_digest(options.environment.packages)

    def run_command(self) -> StackRun:
        """Run one job at a time, since each may overwrite another's files, and on the CPU only to explain a failure."""
        workload = Workload(run=shlex.join(self._options.command), timeout=self._options.timeout)
        run = self._create_run({_COMMAND_WORKLOAD: workload})
        for target in run.list_targets(_COMMAND_WORKLOAD, self._archs, self._local_archs):
            if target != CPU or not self._local_archs or self.has_failure(run):
                run = self._run_jobs(run, [(_COMMAND_WORKLOAD, target)])
        return run

    def run_built_ins(self, names: Sequence[str]) -> StackRun:
        run = self._create_run(dict.fromkeys(names, Workload(timeout=self._options.timeout)))
        keys = [(name, target) for name in names for target in run.list_targets(name, self._archs, self._local_archs)]
        return self._run_jobs(run, keys)

    def has_failure(self, run: StackRun) -> bool:
        return any(result.state == "fail" for result in self.list_results(run))

    def list_results(self, run: StackRun) -> list[Result]:
        packages = self._environment.packages
        record = replace(
            run.make_record(self._archs, self._lock_digest),
            python=self._environment.version,
            requirements=tuple(f"{name}=={version}" for name, version in packages.items() if find_recipe(name)),
        )
        return merge_results([(record, self._results_directory)])

    def _create_run(self, workloads: Mapping[str, Workload]) -> StackRun:
        attributes = StackAttributes(self._versions, None, self._environment.version, locked=True)
        tasks = {name: make_task(name, workload, attributes, {}, "") for name, workload in workloads.items()}
        run = StackRun(_STACK_NAME, attributes, tasks)
        return run.with_predictions(self._binaries, self._archs, self._executor.gpus)

    def _run_jobs(self, run: StackRun, keys: Sequence[JobKey]) -> StackRun:
        env = {"LD_LIBRARY_PATH": "", **os.environ, "PATH": self._environment.path}
        stack = PreparedStack(self._environment.python, env, self._versions, run.jit_archs)
        jobs = [
            Job(run.name, self._lock_digest, "", run.tasks[name], target, self._format_command(name))
            for name, target in keys
        ]
        outcomes = [future.result() for future in self._executor.submit_jobs(jobs, stack)]
        return replace(run, outcomes={**run.outcomes, **dict(zip(keys, outcomes, strict=True))})

    def _format_command(self, workload: str) -> str:
        argv = ["envbuilder", "doctor", "--interpreter", self._environment.python]
        argv += ["--share-gpu"] if self._options.share_gpu else []
        argv += ["--", *self._options.command] if workload == _COMMAND_WORKLOAD else ["--workload", workload]
        return shlex.join(argv)
