"""The `report` command, and the loading of saved results that `run` and `pin` share with it."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from envbuilder.commands.ci.jobs import list_archs_with_runners
from envbuilder.commands.coverage import SHARD_MARKER_PATTERN, find_missing_shards, find_untested_cells
from envbuilder.commands.input_snapshot import InputSnapshot
from envbuilder.errors import InputError
from envbuilder.execution.tasks import compute_command_digest, compute_first_release_digest
from envbuilder.matrix.plan.planner import Plan, Selection, create_plan
from envbuilder.matrix.project.project import Project
from envbuilder.matrix.spec.loader import load_spec
from envbuilder.matrix.spec.secrets import read_declared_secrets
from envbuilder.resolution.lock_file import load_current_lock
from envbuilder.results.diagnosis import diagnose_results
from envbuilder.results.document import read_document
from envbuilder.results.history import build_baselines, find_stack_changes
from envbuilder.results.merge import LocatedStackRecord, merge_results, read_stack_records
from envbuilder.results.records import STACK_FILE, BaselineRecord, StackRecord
from envbuilder.results.report import write_report
from envbuilder.results.table import Result, Table
from envbuilder.util.files import compute_digest
from envbuilder.util.store_layout.output_lock import lock_output

# By stack name. With None, each stack is compared with its previous run.
type Baseline = Mapping[str, BaselineRecord] | None
type RecordsByStack = dict[str, list[LocatedStackRecord]]

_MAX_LISTED_STACKS = 10
# A workload digest that no run has.
_CHANGED_DIGEST = "changed"
_CHANGED_MESSAGE = "The command or the project's files have changed since it ran; run it again."


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    # With none, the project's own results/ is read.
    result_directories: Sequence[Path] = ()
    baseline: Path | None = None
    required_archs: Sequence[str] = ()
    require_runners: bool = False
    # Limits `required_archs` and `require_runners` to the stacks with these tags.
    tags: Sequence[str] = ()


def run_report(spec_file: Path, options: ReportOptions) -> Table:
    """Merge saved results, write report/ beside `spec_file` and return the table.

    `spec_file` need not exist if `options` names the result directories and requires no GPU.
    """
    project, directories = Project(spec_file), options.result_directories
    needs_spec = not directories or options.required_archs or options.require_runners
    plan = create_plan(load_spec(spec_file), spec_file) if needs_spec or spec_file.exists() else None
    with lock_output(project.report_directory):
        if plan and not directories:
            results = load_project_results(project, plan)
        else:
            results = merge_result_directories(directories, (project, plan) if plan else None)
        if not results:
            raise InputError(
                f"There are no results for this spec in {project.results_directory}; `envbuilder run` makes them."
            )
        warnings = [*(_list_missing_stacks(results, plan) if plan else ()), *list_merge_warnings(directories)]
        table = make_table(results, read_baseline(options.baseline), warnings)
        gaps = list(dict.fromkeys(find_missing_shards(directories or [project.results_directory])))
        if plan:
            tagged = plan.select(Selection(tags=options.tags)) if options.tags else plan
            archs = [*options.required_archs, *(list_archs_with_runners(tagged) if options.require_runners else ())]
            gaps += find_untested_cells(results, tagged, list(dict.fromkeys(archs)), is_complete=True)
        table = copy.replace(table, gaps=gaps)
        write_report(table, project.report_directory, read_declared_secrets(plan.spec) if plan else {})
    return table.with_fail_on(plan.spec.fail_on) if plan else table


def publish_report(
    project: Project,
    plan: Plan,
    new_records: Mapping[str, StackRecord],
    snapshot: InputSnapshot,
    baseline: Baseline,
    warnings: Sequence[str],
) -> None:
    """Write report/ after a run. The lock covers the reading, so the last of parallel runs includes all results."""
    with lock_output(project.report_directory):
        table = make_table(load_project_results(project, plan, new_records, snapshot), baseline, warnings)
        write_report(table, project.report_directory, read_declared_secrets(plan.spec))


def make_table(results: Sequence[Result], baseline: Baseline, warnings: Sequence[str] = ()) -> Table:
    return Table(diagnose_results(results), warnings, find_stack_changes(results, baseline))


def load_project_results(
    project: Project, plan: Plan, new_records: Mapping[str, StackRecord] = {}, snapshot: InputSnapshot | None = None
) -> list[Result]:
    """Load the results in the project's results/ that apply to its current stacks, locks and input files."""
    directory = project.results_directory
    saved = read_stack_records([directory], [name for name in plan.stacks if name not in new_records])
    by_stack = {name: records for name, records in saved.items() if _is_current(project, plan, records[0][0])}
    by_stack |= {name: [(record, directory)] for name, record in new_records.items()}
    return _merge_for_plan(by_stack, project, plan, snapshot)


def merge_result_directories(directories: Sequence[Path], spec: tuple[Project, Plan] | None = None) -> list[Result]:
    """Merge the results in `directories`. With `spec`, only runs of its stacks, commands and input files count."""
    for directory in directories:
        if not directory.is_dir():
            raise InputError(f"There is no directory {directory}.")
        if not any(directory.glob(f"*/{STACK_FILE}")) and not any(directory.glob(SHARD_MARKER_PATTERN)):
            raise InputError(f"{directory} is not a results directory.")
    by_stack = read_stack_records(dict.fromkeys(directory.resolve() for directory in directories))
    if not spec:
        return [*merge_results(records) for records in by_stack.values()]
    project, plan = spec
    for name in by_stack.keys() & plan.stacks.keys():
        by_stack[name] = [item for item in by_stack[name] if item[0].request_digest == plan.stacks[name].digest]
    return _merge_for_plan(by_stack, project, plan)


def list_merge_warnings(directories: Sequence[Path]) -> list[str]:
    warnings = []
    for name, records in read_stack_records(directories if len(directories) > 1 else ()).items():
        locked = (record for record, _ in records if record.lock_digest)
        if len({compute_digest(record.lock_digest, record.workload_digests) for record in locked}) > 1:
            warnings.append(f"The directories ran different locks or code for {name}; only runs of one count.")
    return warnings


def read_baseline(path: Path | None) -> Baseline:
    """Read `path`: a results directory, a report directory or a report's results.json."""
    if path is None:
        return None
    file = path / "results.json" if path.is_dir() else path
    return build_baselines(read_document(file).results if file.is_file() else merge_result_directories([path]))


def _list_missing_stacks(results: Sequence[Result], plan: Plan) -> list[str]:
    """Return a warning if `plan` has stacks without results."""
    reported = {result.stack.name for result in results}
    missing = [name for name in plan.stacks if name not in reported]
    if len(missing) > _MAX_LISTED_STACKS:
        missing[_MAX_LISTED_STACKS:] = ["..."]
    return [f"There are no present results for: {', '.join(missing)}"] if missing else []


def _merge_for_plan(
    by_stack: RecordsByStack, project: Project, plan: Plan, snapshot: InputSnapshot | None = None
) -> list[Result]:
    """Merge each stack's records, in the order of `plan`. Stacks that `plan` lacks come last."""
    snapshot = snapshot or InputSnapshot(project, plan.spec.workloads, plan.stacks.values())
    results = []
    for name in dict.fromkeys([*plan.stacks, *by_stack]):
        if records := by_stack.get(name):
            if name in plan.stacks:
                records = _invalidate_changed_commands(records, plan, snapshot)
            results += merge_results(records, None, snapshot.stamps)
    return results


def _invalidate_changed_commands(
    records: list[LocatedStackRecord], plan: Plan, snapshot: InputSnapshot
) -> list[LocatedStackRecord]:
    """Set each user command's digest to the recorded one that matches `snapshot`, or else to `_CHANGED_DIGEST`."""
    commands = {name: workload for name, workload in plan.spec.workloads.items() if workload.run}
    digests = dict.fromkeys(commands, _CHANGED_DIGEST)
    for record, _ in records:
        for name, workload in commands.items():
            if snapshot.depends_on_project(name) and snapshot.project_digest not in record.project_digests:
                continue
            inputs_digest = snapshot.get_inputs_digest(name, next(iter(record.project_digests), ""))
            for compute in (compute_command_digest, compute_first_release_digest):
                if record.workload_digests.get(name) == compute(workload, inputs_digest):
                    digests[name] = record.workload_digests[name]
    return [(_replace_digests(record, digests), directory) for record, directory in records]


def _replace_digests(record: StackRecord, digests: Mapping[str, str]) -> StackRecord:
    planned_results = tuple(
        copy.replace(planned, note=_CHANGED_MESSAGE) if digests.get(planned.workload) == _CHANGED_DIGEST else planned
        for planned in record.planned_results
    )
    workload_digests = {name: digests.get(name, digest) for name, digest in record.workload_digests.items()}
    return copy.replace(record, workload_digests=workload_digests, planned_results=planned_results)


def _is_current(project: Project, plan: Plan, record: StackRecord) -> bool:
    request = plan.stacks[record.name]
    lock = load_current_lock(project.stacks_directory / record.name, request) if record.lock_digest else None
    return record.request_digest == request.digest and (lock is None or lock.digest == record.lock_digest)
