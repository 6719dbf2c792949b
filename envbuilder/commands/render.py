"""The `lock` and `render` commands: write the files of stacks/, or compare them with the spec."""

from dataclasses import dataclass
from pathlib import Path

from envbuilder.commands.lock import LockResult, describe_orphaned_stacks, find_drift, lock_stacks
from envbuilder.commands.plan import load_plan
from envbuilder.matrix.plan.planner import Selection
from envbuilder.matrix.project.project import Project
from envbuilder.resolution.clients.clients import open_clients
from envbuilder.resolution.clients.index_urls import IndexUrls
from envbuilder.util.progress import Progress


@dataclass(frozen=True)
class RenderResult:
    stacks: list[LockResult]
    warnings: list[str]
    exit_status: int


def render_stacks(spec_file: Path, selection: Selection, progress: Progress, *, upgrade: bool) -> RenderResult:
    """Lock and render the selected stacks, and return them in the order of the spec."""
    plan, project = load_plan(spec_file), Project(spec_file)
    selected = plan.select(selection)
    with open_clients(IndexUrls(plan.spec.indexes)) as clients:
        by_name = {stack.name: stack for stack in lock_stacks(project, selected, clients, progress, upgrade=upgrade)}
    stacks = [by_name[name] for name in selected.stacks]
    warnings = plan.list_unused_rule_warnings({stack.name: stack.get_attributes() for stack in stacks})
    warnings += describe_orphaned_stacks(project, plan)
    return RenderResult(stacks, warnings, max(stack.get_exit_status(selected) for stack in stacks))


def check_stack_directories(spec_file: Path, selection: Selection) -> tuple[list[str], list[str]]:
    """Return a line for each file that has drifted, and a warning for each stack that is no longer in the spec."""
    plan, project = load_plan(spec_file), Project(spec_file)
    return list(find_drift(project, plan.select(selection))), describe_orphaned_stacks(project, plan)
