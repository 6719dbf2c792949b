"""The entry point. It converts every error to a message and an exit status.

Imports are lazy so that they run inside the `KeyboardInterrupt` handler of `main`.
"""

import signal
import sys
lazy from collections.abc import Sequence
lazy from itertools import takewhile

lazy import typer

lazy from envbuilder.cli.app import build_command_group
lazy from envbuilder.cli.logs import configure_logging
lazy from envbuilder.cli.output import CommandResult, print_error, print_json
lazy from envbuilder.errors import EnvbuilderError, MachineError
lazy from envbuilder.util.concurrency import interrupt_event

INTERRUPTED_STATUS = 130


def main() -> None:
    try:
        # SIGTERM from a scheduler or from CI gets the same cleanup as Ctrl-C.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        sys.exit(invoke(sys.argv[1:]).status)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(INTERRUPTED_STATUS)


def invoke(arguments: Sequence[str]) -> CommandResult:
    """Run the command line `arguments` in this process."""
    interrupt_event.clear()
    try:
        with configure_logging():
            # This is the command's return value, or the status of a `typer.Exit`.
            returned = build_command_group().main(arguments, prog_name="envbuilder", standalone_mode=False)
    except SystemExit as error:  # from shell completion, or a broken pipe
        return CommandResult(int(error.code or 0))
    except typer.Abort:
        print_error("Aborted: the input ended unexpectedly.")
        return CommandResult(1)
    except typer.TyperException as error:
        error.show()  # type: ignore[attr-defined]  # typer does not export the subclass that it raises
        message, status = error.format_message(), error.exit_code
    except (EnvbuilderError, OSError) as raised:
        failure = raised if isinstance(raised, EnvbuilderError) else MachineError(_format_os_error(raised))
        message, status = str(failure), failure.exit_status
        print_error(message)
    else:
        result = returned if isinstance(returned, CommandResult) else CommandResult(returned or 0)
        if result.status == INTERRUPTED_STATUS:
            typer.echo("Interrupted. Completed results are saved.", err=True)
        return result
    # Arguments after `--` belong to the child command.
    if "--json" in takewhile(lambda argument: argument != "--", arguments):
        print_json({"error": message})
    return CommandResult(status)


def _format_os_error(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}." if error.filename else str(error)
