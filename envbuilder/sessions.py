"""nox sessions for a matrix: `matrix`, and one for each cell."""

import inspect
import shlex
import sys
from pathlib import Path

import nox

from envbuilder.cli.logs import configure_logging
from envbuilder.cli.main import INTERRUPTED_STATUS, invoke
from envbuilder.commands.plan import load_plan
from envbuilder.errors import InputError

_STATUS_DESCRIPTIONS = {1: "something failed", 2: "bad input", 3: "the machine, network or engine failed"}


def add_sessions(file: str = "matrix.yaml") -> None:
    """Register the sessions of the spec `file`, a path relative to the calling noxfile.

    Arguments after `--` are passed to `envbuilder run`.
    """
    noxfile = inspect.stack(0)[1].filename
    spec_file = Path(noxfile).absolute().parent / file

    def run_selection(session: nox.Session, *selection: str) -> frozenset[str]:
        arguments = ["run", "-f", str(spec_file), *selection, *session.posargs]
        session.log(shlex.join(["envbuilder", *arguments]))
        result = invoke(arguments)
        if result.status == INTERRUPTED_STATUS:
            raise KeyboardInterrupt
        if result.status:
            session.error(f"{_STATUS_DESCRIPTIONS[result.status]} (exit status {result.status})")
        return result.states

    @nox.session(python=False)
    def matrix(session: nox.Session) -> None:
        """Lock, install and run the whole matrix, and report the table."""
        run_selection(session)

    try:
        with configure_logging():
            plan = load_plan(spec_file)
    except InputError:
        # The `matrix` session reports the errors; the noxfile's other sessions must still work.
        print(f"{spec_file.name} has no cell sessions; `envbuilder plan` says why.", file=sys.stderr)
        return
    cells = [
        nox.param(stack, arch, id=f"{stack}/{arch}") for stack, arch, excluded in plan.iterate_cells() if not excluded
    ]

    @nox.session(python=False, default=False, allow_parallel=True)
    @nox.parametrize(("stack", "arch"), cells)
    def cell(session: nox.Session, stack: str, arch: str) -> None:
        """Run one stack for one architecture."""
        if not run_selection(session, "--stack", stack, "--arch", arch) & {"pass", "fail"}:
            session.skip(f"nothing was shown to run on {arch}")
