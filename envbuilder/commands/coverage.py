"""Check that every required shard and GPU ran, so that CI cannot succeed without testing anything."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from envbuilder.errors import InputError, MachineError
from envbuilder.execution.gpus import Gpu
from envbuilder.facts import cuda as cuda_facts
from envbuilder.matrix.plan.planner import Plan, Selection
from envbuilder.matrix.plan.shards import Shard, group_stacks_by_lock
from envbuilder.results.table import NO_EVIDENCE_MESSAGE, Result, format_names
from envbuilder.util.files import VersionedModel, compute_digest

SHARD_MARKER_PATTERN = f"shard-[0-9]*-of-[0-9]*-{'[0-9a-f]' * 8}.json"


class ShardMarker(VersionedModel):
    """The record of a shard that completed."""

    selection: str
    # Changes when the spec puts stacks into other shards.
    split: str
    number: int
    of: int


def remove_shard_markers(results_directory: Path, shard: Shard | None) -> None:
    """Remove the markers that a run of `shard` supersedes: its own, and those with another shard count."""
    for file in results_directory.glob(SHARD_MARKER_PATTERN):
        marker = ShardMarker.load(file)
        if not shard or marker.of != shard.total or marker.number == shard.number:
            file.unlink(missing_ok=True)


def write_shard_marker(results_directory: Path, selection: Selection, plan: Plan, shard: Shard) -> None:
    selection_text = " ".join(
        [*selection.archs, *selection.drivers, *selection.tags, *selection.stacks, *selection.workloads]
    )
    marker = ShardMarker(
        selection=selection_text, split=compute_digest(group_stacks_by_lock(plan)), number=shard.number, of=shard.total
    )
    marker.save(results_directory / f"shard-{shard.number}-of-{shard.total}-{compute_digest(selection_text)[:8]}.json")


def find_missing_shards(directories: Iterable[Path]) -> Iterator[str]:
    numbers_by_split = defaultdict(set)
    for marker in (
        ShardMarker.load(file) for directory in directories for file in directory.glob(SHARD_MARKER_PATTERN)
    ):
        numbers_by_split[marker.selection, marker.of, marker.split].add(marker.number)
    for (selection, count, _), numbers in sorted(numbers_by_split.items()):
        if missing := [f"{number}/{count}" for number in range(1, count + 1) if number not in numbers]:
            yield f"Shard {', '.join(missing[:10])}{f' of {selection}' if selection else ''} is missing."


def require_local_gpus(archs: Sequence[str], drivers: Sequence[str], gpus: Sequence[Gpu]) -> None:
    matching = [
        gpu for gpu in gpus if not drivers or any(cuda_facts.versions_match(driver, gpu.driver) for driver in drivers)
    ]
    if missing := [arch for arch in archs if arch not in {gpu.arch for gpu in matching}]:
        requested = f"{' and '.join(missing)}{' with driver ' + ' or '.join(drivers) if drivers else ''}"
        available = ", ".join(f"{gpu}, driver {gpu.driver}" for gpu in gpus) or "no GPU"
        raise MachineError(f"--require-gpu asks for {requested}, and this machine has {available}.")


def find_untested_cells(
    results: Sequence[Result], plan: Plan, archs: Sequence[str], *, is_complete: bool
) -> Iterator[str]:
    """Yield a message for each of `archs` on which a stack of `plan` did not run.

    A shard may be n/a throughout, but a table that `is_complete` may not.
    """
    selected_archs = {*plan.archs, *(result.planned.arch for result in results)}
    if unselected := [arch for arch in archs if arch not in selected_archs]:
        raise InputError(f"--require-gpu asks for {', '.join(unselected)}, which is not among the selected GPUs.")
    reported = {result.stack.name for result in results}
    for arch in archs:
        column = [result for result in results if result.planned.arch == arch and result.stack.name in plan.stacks]
        stacks = (name for name, cell_arch, excluded in plan.iterate_cells() if cell_arch == arch and not excluded)
        untested = [name for name in stacks if name not in reported]
        for result in column:
            if result.state not in ("pass", "fail", "error", "n/a"):
                remark = " (not seen to use it)" if result.reason == NO_EVIDENCE_MESSAGE else ""
                untested.append(f"{result.stack.name} {result.planned.workload}{remark}")
        if untested:
            yield f"Not tested on {arch}: {format_names(untested, limit=10)}."
        elif is_complete and all(result.state == "n/a" for result in column):
            yield f"Nothing was tested on {arch}: every result is n/a."
