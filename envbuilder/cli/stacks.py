"""The commands that write a spec, and that plan and lock its stacks."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from envbuilder.cli.options import DEFAULT_SPEC_FILE, Archs, Json, SpecFile, Stacks, Tags, Workloads
from envbuilder.cli.output import CommandResult, print_error, print_json, print_lines, print_warnings
lazy from envbuilder.cli.progress import show_progress
lazy from envbuilder.cli.text import format_plan
lazy from envbuilder.commands.init.command import run_init
lazy from envbuilder.commands.plan import load_plan, plan_github_jobs, summarize_plan
lazy from envbuilder.commands.render import check_stack_directories, render_stacks
lazy from envbuilder.errors import InputError
lazy from envbuilder.matrix.plan.planner import Selection
lazy from envbuilder.matrix.readers.notes import format_notes
lazy from envbuilder.matrix.spec.loader import format_schema


def init(
    origin: Annotated[
        Path | None,
        Option("--from", metavar="PATH", help="A project directory, requirements or environment. Nothing is run."),
    ] = None,
    spec_file: SpecFile = DEFAULT_SPEC_FILE,
    sources: Annotated[
        list[str] | None,
        Option("--source", metavar="NAME", help="pypi, vendor or conda-forge, in order. Default: as needed."),
    ] = None,
    relax: Annotated[bool, Option("--relax", help="Unpin every package except the frameworks.")] = False,
    ci: Annotated[Literal["github"] | None, Option(help="Write a workflow too; an existing spec is kept.")] = None,
    as_json: Json = False,
) -> None:
    """Write an initial matrix.yaml and noxfile.py."""
    result = run_init(spec_file, origin=origin, sources=sources or (), relax=relax, write_ci=ci is not None)
    if as_json:
        print_json(result.model_dump(mode="json"))
    print_lines([*format_notes(result.notes), *result.messages], to_stderr=as_json)


def plan(
    spec_file: SpecFile = DEFAULT_SPEC_FILE,
    stacks: Stacks = None,
    tags: Tags = None,
    archs: Archs = None,
    workloads: Workloads = None,
    ci_format: Annotated[Literal["github"] | None, Option("--format", help="Print a CI job matrix.")] = None,
    shards: Annotated[int | None, Option(min=1, help="Maximum jobs for one GPU. Default: the spec's, or 1.")] = None,
    as_json: Json = False,
) -> None:
    """List the stacks and cells. Nothing is fetched."""
    if shards and not ci_format:
        raise InputError("--shards is for --format github.")
    selection = Selection(stacks or (), archs or (), workloads or (), tags or ())
    if ci_format:
        print_json(plan_github_jobs(load_plan(spec_file), selection, shards))
        return
    summary = summarize_plan(load_plan(spec_file), selection)
    print_warnings(summary.warnings)
    if as_json:
        print_json(summary.to_document())
    else:
        print_lines(format_plan(summary))


def lock(
    spec_file: SpecFile = DEFAULT_SPEC_FILE,
    stacks: Stacks = None,
    tags: Tags = None,
    upgrade: Annotated[bool, Option("--upgrade", help="Resolve again, even where the spec is unchanged.")] = False,
    as_json: Json = False,
) -> CommandResult:
    """Write each stack's lock and Dockerfile to stacks/. Needs no GPU, engine or root."""
    with show_progress() as progress:
        result = render_stacks(spec_file, Selection(stacks or (), tags=tags or ()), progress, upgrade=upgrade)
    for stack in result.stacks:
        if stack.error:
            print_error(f"{stack.name}: {stack.state}. {stack.error}")
    print_warnings(result.warnings)
    if as_json:
        print_json({"stacks": [stack.as_dict() for stack in result.stacks]})
    else:
        state_counts = Counter(stack.state for stack in result.stacks)
        typer.echo(", ".join(f"{count} {state}" for state, count in sorted(state_counts.items())))
    return CommandResult(result.exit_status)


def render(
    spec_file: SpecFile = DEFAULT_SPEC_FILE,
    stacks: Stacks = None,
    tags: Tags = None,
    check: Annotated[bool, Option("--check", help="Write nothing; exit 1 if stacks/ has drifted.")] = False,
    as_json: Json = False,
) -> CommandResult:
    """Write each stack's Dockerfile from its lock, locking first if necessary."""
    if not check:
        return lock(spec_file, stacks, tags, as_json=as_json)
    drift, warnings = check_stack_directories(spec_file, Selection(stacks or (), tags=tags or ()))
    print_warnings(warnings)
    if as_json:
        print_json({"drift": drift})
    else:
        print_lines([*drift, "Run `envbuilder render` to fix this." if drift else "stacks/ is up to date."])
    return CommandResult(1 if drift else 0)


def schema() -> None:
    """Print matrix.yaml's JSON Schema, for editors."""
    typer.echo(format_schema(), nl=False)
