"""The list of commands, and the global options."""

from collections.abc import Callable
from typing import cast
lazy from importlib import metadata

import typer
from typer import Option
from typer.core import TyperGroup

from envbuilder.cli import queries, runs, stacks
from envbuilder.cli.logs import enable_debug_logging
from envbuilder.cli.output import CommandResult

# In the order of --help.
COMMANDS: dict[str, Callable[..., CommandResult | None]] = {
    "init": stacks.init,
    "run": runs.run,
    "report": runs.report,
    "export": runs.export,
    "pin": runs.pin,
    "check": queries.check,
    "suggest": queries.suggest,
    "explain": queries.explain,
    "doctor": runs.doctor,
    "shell": runs.shell,
    "plan": stacks.plan,
    "lock": stacks.lock,
    "render": stacks.render,
    "inspect": queries.inspect,
    "gc": runs.gc,
    "schema": stacks.schema,
}


def build_command_group() -> TyperGroup:
    app = typer.Typer(
        callback=_declare_global_options,
        no_args_is_help=True,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name, function in COMMANDS.items():
        app.command(name)(function)
    group = cast(TyperGroup, typer.main.get_command(app))
    # typer's own flags default to None, and it imports pydantic to validate any value that is not a bool.
    for flag in group.get_params(typer.Context(group, **group.context_settings)):
        flag.default = False
    # --verbose is also accepted after the command name, which is where nox puts its arguments.
    verbose_option = next(option for option in group.params if option.name == "verbose")
    for command in group.commands.values():
        command.params.append(verbose_option)
    return group


def _handle_version(is_set: bool) -> None:
    if is_set:
        typer.echo(metadata.version("gpu-envbuilder"))
        raise typer.Exit


def _handle_verbose(is_set: bool) -> None:
    if is_set:
        enable_debug_logging()


# With `Annotated`, typer would import pydantic to validate these flags.
def _declare_global_options(
    version: bool = Option(False, "--version", callback=_handle_version, help="Print the version."),
    verbose: bool = Option(
        False, "--verbose", "-v", callback=_handle_verbose, expose_value=False, help="Log every subprocess and request."
    ),
) -> None:
    """Find out which CUDA, framework and GPU work together, and what to install."""
