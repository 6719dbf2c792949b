"""The result of a command, and the functions that print its output."""

from collections.abc import Iterable
from typing import NamedTuple
lazy import json

import typer


class CommandResult(NamedTuple):
    """An exit status, and the states in the table. nox sessions read `states`, as status 0 does not imply a pass."""

    status: int = 0
    states: frozenset[str] = frozenset()


def print_json(document: object) -> None:
    print(json.dumps(document))


def print_lines(lines: Iterable[str], *, to_stderr: bool = False) -> None:
    typer.echo("\n".join(lines), err=to_stderr)


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        typer.secho(f"warning: {warning}", err=True, fg="yellow")


def print_error(message: str) -> None:
    typer.secho(message, err=True, fg="red")
