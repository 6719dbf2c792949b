"""The `--shard` and `--require-gpu` options of `run`."""

from collections.abc import Sequence
from copy import replace
from functools import partial

from envbuilder.commands import coverage
from envbuilder.commands.run import RunOptions, run_matrix
from envbuilder.errors import InputError
from envbuilder.execution.gpus import list_visible_gpus
from envbuilder.execution.machine import should_use_slurm
from envbuilder.matrix.plan.planner import Plan
from envbuilder.matrix.plan.shards import Shard, list_shard_stacks
from envbuilder.matrix.project.project import Project
from envbuilder.results.table import Table
from envbuilder.util.progress import Progress


def run_shard(
    project: Project,
    plan: Plan,
    options: RunOptions,
    shard: Shard | None,
    required_archs: Sequence[str],
    progress: Progress,
) -> Table:
    """Run `shard` of the selected stacks, or all of them if `shard` is None.

    Each cell of `required_archs` that was not tested is a gap in the table. The shard markers that this run
    invalidates are removed unless the options are invalid.
    """
    requested = selection = options.selection
    extended_plan = plan.with_archs([*requested.archs, *required_archs])
    if shard:
        selection = replace(requested, stacks=list_shard_stacks(extended_plan.select(requested), shard))
    remove_markers = partial(coverage.remove_shard_markers, project.results_directory, shard)
    try:
        if required_archs and not should_use_slurm(plan.spec, options.slurm):
            drivers = [driver for driver in requested.drivers if driver != "none"]
            coverage.require_local_gpus(required_archs, drivers, [] if options.cpu_only else list_visible_gpus())
        if shard and not selection.stacks:
            remove_markers()
            table = Table([])
        else:
            table = run_matrix(project, plan, replace(options, selection=selection), progress, on_start=remove_markers)
            if required_archs:
                selected = extended_plan.select(selection)
                gaps = coverage.find_untested_cells(table.results, selected, required_archs, is_complete=not shard)
                table = replace(table, gaps=[*table.gaps, *gaps])
    except InputError:
        raise
    except BaseException:
        # The marker of an earlier run must not report this shard as complete.
        remove_markers()
        raise
    if shard:
        coverage.write_shard_marker(project.results_directory, requested, extended_plan.select(requested), shard)
    return table.with_fail_on(plan.spec.fail_on)
