"""Merge result directories from any hosts and days. The outcome does not depend on their order."""

import copy
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from envbuilder.results.records import CPU, STACK_FILE, Device, PlannedResult, RunRecord, StackRecord, get_log_path
from envbuilder.results.results_directory import is_result_file, list_run_records
from envbuilder.results.table import Result, SavedRun, compute_state

# A record and its results directory.
type LocatedStackRecord = tuple[StackRecord, Path]
# Runs and their results directories, oldest first, by workload and target.
type _RunsByTarget = dict[tuple[str, str], list[tuple[SavedRun, Path]]]


def read_stack_records(
    directories: Iterable[Path], names: Iterable[str] = ("*",)
) -> dict[str, list[LocatedStackRecord]]:
    """Return the records of the stacks `names` by name, oldest first."""
    by_name = defaultdict(list)
    for directory in directories:
        for file in filter(is_result_file, [*directory.glob(f"{name}/{STACK_FILE}") for name in names]):
            record = StackRecord.load(file)
            by_name[record.name].append((record, directory))
    return {name: sorted(by_name[name], key=lambda item: (item[0].written, item[1])) for name in sorted(by_name)}


def merge_results(
    records: Sequence[LocatedStackRecord],
    local_devices: Collection[Device] | None = None,
    input_stamps: Collection[str] = (),
) -> list[Result]:
    """Return one stack's results. A run counts only if it has the lock and workload digests of the newest record.

    The table that `run` prints applies to this machine today, so it passes `local_devices` and no other GPU counts.
    A command's run whose inputs were never confirmed counts only if its stamp is in `input_stamps`.
    """
    stack = _select_record([record for record, _ in records])
    runs: _RunsByTarget = defaultdict(list)
    earlier_runs: _RunsByTarget = defaultdict(list)
    for run, directory in _read_runs(stack, {directory for _, directory in records}):
        record = run.record
        if record.input_stamp and record.input_stamp not in input_stamps:
            continue
        if local_devices is not None and record.device and record.device not in local_devices:
            continue
        if record.workload_digest == stack.workload_digests.get(record.workload):
            runs[record.workload, record.target].append((run, directory))
        elif record.workload_digest and stack.is_built_in(record.workload):  # a revoked run has no digest
            earlier_runs[record.workload, record.target].append((run, directory))
    results: list[Result] = []
    for planned, origin in _list_planned_results(stack, records, [*runs, *earlier_runs]):
        if planned.skipped or stack.unresolvable:
            results += _split_by_outcome(stack, planned, [], None)
            continue
        # An error hides its own host's earlier runs, and another host's run overrides it. A GPU that was only busy
        # or drained (`note`) hides them in the table of that run alone.
        hides_runs = planned.error or (planned.note and local_devices is not None)
        located_runs = runs[planned.workload, planned.arch] if planned.arch != CPU else []
        gpu_runs = [run for run, directory in located_runs if directory != origin or not hides_runs]
        if gpu_runs and (planned.error or planned.note):
            planned = copy.replace(planned, error=None, note=None)
        cpu_runs = runs[planned.workload, CPU]
        merged = _split_by_outcome(stack, planned, gpu_runs, cpu_runs[-1][0] if cpu_runs else None)
        results += (_add_earlier_runs(result, runs, earlier_runs) for result in merged) if earlier_runs else merged
    return results


def _select_record(records: Sequence[StackRecord]) -> StackRecord:
    """Return the newest of `records`, which are oldest first, that is fit to say which runs count."""
    same_request = [record for record in reversed(records) if record.request_digest == records[-1].request_digest]
    # A host that could not lock the stack does not supersede the others.
    newest = next((record for record in same_request if record.lock_digest or record.unresolvable), records[-1])
    # Nor does a host with earlier code for the built-in workloads.
    same_lock = (record for record in same_request if record.lock_digest == newest.lock_digest)
    return next(
        (record for record in same_lock if not any(map(record.has_earlier_code, record.workload_digests))), newest
    )


def _get_age_key(run: SavedRun) -> tuple[object, ...]:
    return run.record.finished, run.record.status == "fail", run.log


def _read_runs(stack: StackRecord, directories: Iterable[Path]) -> list[tuple[SavedRun, Path]]:
    """Return the runs on the lock of `stack`, oldest first."""
    runs = [
        (SavedRun(record, get_log_path(directory, record)), directory)
        for directory in directories
        for record in map(RunRecord.load, list_run_records(directory / stack.name))
        if record.lock_digest == stack.lock_digest
    ]
    return sorted(runs, key=lambda item: _get_age_key(item[0]))


def _list_planned_results(
    stack: StackRecord, records: Sequence[LocatedStackRecord], run_targets: Iterable[tuple[str, str]]
) -> list[tuple[PlannedResult, Path | None]]:
    """Return each planned result with its directory, and then one for each architecture that only has runs."""
    by_cell: dict[tuple[str, str], tuple[PlannedResult, Path | None]] = {}
    newest_first = sorted(records, key=lambda item: (item[0] is stack, item[0].written, item[1]), reverse=True)
    for record, directory in newest_first:
        for planned in record.planned_results if record.lock_digest == stack.lock_digest else ():
            cell = planned.workload, planned.arch
            # Any host's error is kept, even if a newer record has none. Only another host's run overrides it.
            takes_precedence = cell not in by_cell or (planned.error and not by_cell[cell][0].error)
            if takes_precedence and planned.workload in stack.workload_digests:
                by_cell[cell] = planned, directory
    for workload, target in sorted(run_targets):
        if target != CPU and (workload, target) not in by_cell:
            by_cell[workload, target] = PlannedResult(arch=target, workload=workload), None
    return list(by_cell.values())


def _split_by_outcome(
    stack: StackRecord, planned: PlannedResult, gpu_runs: Sequence[SavedRun], cpu: SavedRun | None
) -> Iterator[Result]:
    """Yield one result, or one for each outcome where the latest runs on different GPUs or drivers disagree."""
    latest = {run.record.device: run for run in gpu_runs}
    by_outcome: dict[tuple[str, bool], list[SavedRun]] = defaultdict(list)
    for run in sorted(latest.values(), key=_get_age_key):
        by_outcome[run.record.status, run.record.is_verified_pass].append(run)
    for agreeing in [by_outcome[outcome] for outcome in sorted(by_outcome)] or [[]]:
        gpu = agreeing[-1] if agreeing else None
        state, reason = compute_state(stack, planned, gpu.record if gpu else None, cpu.record if cpu else None)
        devices = tuple(run.record.device for run in agreeing if run.record.device)
        yield Result(stack, planned, gpu, cpu, state, reason, devices)


def _add_earlier_runs(result: Result, runs: _RunsByTarget, earlier_runs: _RunsByTarget) -> Result:
    """Attach the latest run of an earlier workload version for each device that has no run of the current one."""
    keys = [(result.planned.workload, target) for target in (result.planned.arch, CPU)]
    latest = {run.record.device: run for key in keys for run, _ in earlier_runs.get(key, ())}
    current_devices = {run.record.device for key in keys for run, _ in runs.get(key, ())}
    attached = tuple(run for device, run in latest.items() if device not in current_devices)
    reason = result.reason
    if attached and not reason and result.state != "pass":
        outcomes = ", ".join(
            f"{run.record.status} on {run.record.device.label if run.record.device else 'the CPU'}" for run in attached
        )
        reason = f"Runs of an earlier version of the workload, which do not count: {outcomes}."
    return copy.replace(result, reason=reason, earlier_runs=attached)
