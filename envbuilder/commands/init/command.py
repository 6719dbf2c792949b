"""Write a project's spec, noxfile and CI workflow. An existing file is never overwritten."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from envbuilder.errors import InputError
from envbuilder.matrix.readers.notes import ImportNote
from envbuilder.util.files import FrozenModel, render_template, write_text_atomically
lazy from envbuilder.commands.ci.workflow import write_workflow
lazy from envbuilder.commands.init.importer import import_spec
lazy from envbuilder.facts.recipes import SourceName
lazy from envbuilder.matrix.plan.planner import create_plan
lazy from envbuilder.matrix.spec.fields import validate_option
lazy from envbuilder.matrix.spec.loader import load_spec
lazy from envbuilder.resolution.clients.clients import open_clients


class InitResult(FrozenModel):
    """The `init --json` document, and the messages for the user."""

    file: Path
    spec: dict[str, Any] | None
    notes: list[ImportNote]
    messages: list[str] = Field(exclude=True)


def run_init(
    spec_file: Path, *, origin: Path | None, sources: Sequence[str], relax: bool, write_ci: bool
) -> InitResult:
    """Write `spec_file`, importing it from `origin` if given. With only `write_ci`, an existing spec is kept."""
    keeps_spec = write_ci and spec_file.exists() and not origin
    if not keeps_spec:
        _require_absent(spec_file)
    imported = None
    if origin:
        sources = [validate_option(SourceName, source, "--source") for source in sources]
        with open_clients() as clients:
            imported = import_spec(origin, spec_file, clients, sources, relax=relax)
    elif sources or relax:
        raise InputError("--source and --relax are import options, so they need --from.")
    messages = [] if keeps_spec else _write_starter_files(spec_file, imported.text if imported else None)
    if write_ci:
        messages += write_workflow(spec_file, create_plan(load_spec(spec_file), spec_file).spec)
    content, notes = (imported.content, imported.notes) if imported else (None, [])
    return InitResult(file=spec_file, spec=content, notes=notes, messages=messages)


def _require_absent(spec_file: Path) -> None:
    if spec_file.exists():
        raise InputError(f"{spec_file} exists already and was not modified. Use -f to name another file.")


def _write_starter_files(spec_file: Path, spec_text: str | None) -> list[str]:
    """Write `spec_file` and, if it is absent, noxfile.py. Return the messages for the user."""
    _require_absent(spec_file)
    noxfile = spec_file.with_name("noxfile.py")
    argument = "" if spec_file.name == "matrix.yaml" else repr(spec_file.name)
    noxfile_text = render_template("noxfile.py.j2", argument=argument)
    write_text_atomically(spec_file, spec_text or render_template("matrix.yaml.j2"))
    if noxfile.exists():
        return [f"Wrote {spec_file}. {noxfile} was not modified; add these lines to it:", "", noxfile_text]
    write_text_atomically(noxfile, noxfile_text)
    return [f"Wrote {spec_file} and {noxfile}. Next: nox -s matrix"]
