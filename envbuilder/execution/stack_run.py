"""One stack's part of a run: its tasks, its predictions, the outcomes of its jobs, and the record made from them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import replace
from dataclasses import dataclass

from envbuilder.analysis.prediction.model import PTX_JIT, Prediction
from envbuilder.analysis.prediction.predictor import predict_workload
from envbuilder.analysis.prediction.source_builds import BuiltPackage
from envbuilder.analysis.prediction.stack_binaries import StackBinaries
from envbuilder.errors import EnvbuilderError, MachineError, ResolutionError
from envbuilder.execution.gpus import Gpu
from envbuilder.execution.outcomes import Completed, Errored, JobOutcome, Skipped
from envbuilder.execution.tasks import Task
from envbuilder.matrix.plan.rules import StackAttributes, find_matching_reason
from envbuilder.matrix.spec.model import CellRule
from envbuilder.results.records import CPU, PlannedResult, StackRecord, get_timestamp
from envbuilder.results.table import Result

# A workload's name and a target: an architecture, or CPU.
type JobKey = tuple[str, str]


@dataclass(frozen=True)
class StackRun:
    name: str
    attributes: StackAttributes
    tasks: Mapping[str, Task]
    exclude: Sequence[CellRule] = ()
    expect: Sequence[CellRule] = ()
    unavailable: str | None = None
    # An error that applies to the whole stack.
    error: EnvbuilderError | None = None
    predictions: Mapping[JobKey, Prediction] = frozendict()
    oldest_driver: str | None = None
    built_packages: Sequence[BuiltPackage] = ()
    outcomes: Mapping[JobKey, JobOutcome] = frozendict()

    @property
    def jit_archs(self) -> frozenset[str]:
        """The architectures on which some kernels must first be compiled from PTX."""
        return frozenset(
            arch
            for (_, arch), prediction in self.predictions.items()
            if any(reason.cause == PTX_JIT for reason in prediction.reasons)
        )

    def get_skip_reason(self, arch: str, workload: str) -> str | None:
        excluded = find_matching_reason(self.exclude, self.name, self.attributes, arch, workload)
        return f"Excluded: {excluded}" if excluded else self.unavailable or self.tasks[workload].skip_reason

    def list_targets(
        self, workload: str, archs: Iterable[str], available_archs: Collection[str], *, build_failed: bool = False
    ) -> list[str]:
        """Return those of `archs` that are available and not skipped, then CPU for the reference run.

        With `build_failed`, CPU is always a target, because its record shows the failure for every architecture.
        """
        included = [arch for arch in archs if not self.get_skip_reason(arch, workload)]
        reference = [CPU] if included and (build_failed or self.tasks[workload].has_cpu_reference) else []
        return [*(arch for arch in included if arch in available_archs and arch != CPU), *reference]

    def with_predictions(
        self,
        binaries: StackBinaries,
        archs: Sequence[str],
        gpus: Iterable[Gpu],
        built_packages: Sequence[BuiltPackage] = (),
        toolkit: str | None = None,
    ) -> StackRun:
        """Predict each task on `archs`, for the stack's own driver or else for that of the matching one of `gpus`."""
        drivers = {gpu.arch: gpu.driver for gpu in gpus}

        def predict_task(task: Task, arch: str) -> Prediction:
            return predict_workload(
                binaries,
                arch,
                self.attributes.driver or drivers.get(arch),
                task.uses,
                task.called_libraries,
                calls_project=not task.is_built_in,
                built=built_packages,
                toolkit=toolkit,
            )

        predictions = {
            (name, arch): predict_task(task, arch)
            for arch in archs
            for name, task in self.tasks.items()
            if arch != CPU and not self.get_skip_reason(arch, name)
        }
        if CPU in archs and (on_cpu := predict_workload(binaries, CPU)).verdict != "works":
            predictions |= {(name, CPU): on_cpu for name in self.tasks}
        return replace(
            self, predictions=predictions, oldest_driver=binaries.oldest_driver, built_packages=built_packages
        )

    def make_record(self, archs: Iterable[str], lock_digest: str | None) -> StackRecord:
        """Return the stack's record for the columns `archs`, less the fields that come from a request or a lock."""
        outcomes = dict(self.outcomes)
        for (workload, _), outcome in self.outcomes.items():
            if isinstance(outcome, Completed) and outcome.actual_arch:
                key = workload, outcome.actual_arch
                if not isinstance(outcomes.get(key), Errored):
                    outcomes[key] = Completed()
        return StackRecord(
            name=self.name,
            request_digest="",
            lock_digest=lock_digest,
            unresolvable=str(self.error) if isinstance(self.error, ResolutionError) else None,
            packages={name: version for name, version in self.attributes.versions.items() if version},
            workload_digests={name: task.digest for name, task in self.tasks.items()},
            planned_results=tuple(
                self._plan_result(arch, workload, outcomes) for arch in archs for workload in self.tasks
            ),
            built=tuple(package.facts.name for package in self.built_packages),
            project_packages=tuple(package.facts.name for package in self.built_packages if not package.build.commit),
            oldest_driver=self.oldest_driver,
            written=get_timestamp(),
        )

    def list_warnings(self) -> list[str]:
        """Report the CPU reference runs that have no record. A cell that ran on a GPU does not show that."""
        messages = (outcome.message for (_, target), outcome in self.outcomes.items() if target == CPU)
        return [f"A CPU reference job did not run. {message}" for message in messages if message]

    def _plan_result(self, arch: str, workload: str, outcomes: Mapping[JobKey, JobOutcome]) -> PlannedResult:
        outcome = outcomes.get((workload, arch)) or outcomes.get((workload, CPU))
        error = note = None
        if self.error:
            error = str(self.error) if isinstance(self.error, MachineError) else None
        elif isinstance(outcome, Errored):
            error = outcome.message
        elif outcome:
            note = outcome.message
        return PlannedResult(
            arch=arch,
            workload=workload,
            skipped=self.get_skip_reason(arch, workload),
            expected=find_matching_reason(self.expect, self.name, self.attributes, arch, workload),
            error=error,
            note=note,
            prediction=self.predictions.get((workload, arch)),
        )


def find_gaps(runs: Iterable[StackRun], results: Sequence[Result]) -> list[str]:
    """Return the reasons for exit status 3 that no `error` among `results` shows, for `Table.gaps`.

    Slurm rejected the CPU reference jobs, or jobs found no free GPU and no other GPU has a result.
    """
    outcomes = [(target, outcome) for run in runs for (_, target), outcome in run.outcomes.items()]
    gaps = []
    cpu_errors = [outcome for target, outcome in outcomes if target == CPU and isinstance(outcome, Errored)]
    if any(outcome.cause == "submission-rejected" for outcome in cpu_errors):
        gaps.append(
            "Slurm rejected the CPU reference jobs. Correct `slurm.controls`, or the common settings, in the spec."
        )
    skips = [(target, outcome) for target, outcome in outcomes if isinstance(outcome, Skipped)]
    reasons = sorted({outcome.message for _, outcome in skips if outcome.cause != "unsupported"})
    skipped_archs = {target for target, outcome in skips if outcome.cause == "arch-unavailable"}
    if reasons and not any(result.gpu and result.planned.arch not in skipped_archs for result in results):
        fix = (
            "Run again when a GPU is available. To use a busy GPU, pass --share-gpu; to wait longer for it, raise "
            "`gpu_wait` (for doctor, --gpu-wait). To continue without GPUs, pass --cpu-only."
        )
        gaps.append(" ".join(["No selected GPU was available.", *reasons, fix]))
    return gaps
