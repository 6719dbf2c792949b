"""Convert a project's files to a spec, for `init --from`."""

import copy
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envbuilder.commands.init.frameworks import StackWithCuda, assign_cuda, keep_later_pins, split_by_marker
from envbuilder.commands.init.index_lookup import PypiLookup
from envbuilder.commands.init.rows import ImportContext, ImportedRow, create_row
from envbuilder.commands.init.spec_writer import format_spec
from envbuilder.errors import InputError
from envbuilder.facts.recipes import get_framework_name
from envbuilder.facts.workloads import load_builtin_workloads
from envbuilder.matrix.readers.directory import ImportedProject, read_project
from envbuilder.matrix.readers.notes import ImportNote, NoteLog
from envbuilder.matrix.readers.reader import finalize_requirements
from envbuilder.matrix.readers.requirements import ImportedRequirements
from envbuilder.matrix.readers.text import Location, SourceLine, sanitize_text
from envbuilder.resolution.clients.clients import Clients

# It compiles for every current GPU, and runs on older drivers than CUDA 13 does.
_DEFAULT_TOOLKIT = "12.8"


@dataclass(frozen=True)
class ImportedSpec:
    text: str
    content: dict[str, Any]
    notes: list[ImportNote]


def import_spec(
    source: Path, spec_file: Path, clients: Clients, sources: Sequence[str], *, relax: bool
) -> ImportedSpec:
    """Import the file or directory `source`. Paths in the result are relative to the directory of `spec_file`."""
    root = source if source.is_dir() else source.parent
    project = read_project(source)
    context = ImportContext(root, spec_file.absolute().parent.resolve(), PypiLookup(clients.index), sources, relax)
    stacks: list[StackWithCuda] = []
    for requirements, notes in project.stacks:
        requirements = _substitute_gpu_builds(copy.replace(requirements, name=requirements.name or source.name), notes)
        for variant, variant_notes in split_by_marker(
            finalize_requirements(requirements, notes), notes, context.lookup
        ):
            stacks += assign_cuda(keep_later_pins(variant, variant_notes), variant_notes)
    # If there are several stacks and all are pinned, none of them is the project's main one.
    has_main_stack = len(stacks) == 1 or not stacks[0].requirements.is_pinned
    all_rows = [create_row(stack, context, as_framework=has_main_stack and stack is stacks[0]) for stack in stacks]
    rows = [row for row in all_rows if row.framework or row.settings.keys() & {"packages", "build"}]
    if not rows:
        raise InputError(
            f"{source} names no package that a stack could contain. Use a requirements file, an environment.yml, "
            "a pyproject.toml, the output of pip freeze or conda list, or a project's directory."
        )
    content = _combine_rows(rows)
    is_built = all("build" in row.settings for row in rows)
    if context.lookup.failed:
        project.notes.guess(source, "its names and dates were not looked up", "PyPI cannot be reached")
    if project.has_cuda_code and is_built and not any(row.requirements.main_framework for row in all_rows):
        content["toolkit"] = _DEFAULT_TOOLKIT
        text = f"its CUDA code is compiled with nvcc {_DEFAULT_TOOLKIT}"
        project.notes.guess(source, text, "no framework determines the toolkit")
    if context.indexes:
        content["indexes"] = {name: index.model_dump(exclude_defaults=True) for name, index in context.indexes.items()}
    test_command = _build_test_command(project, context, is_built=is_built)
    content["workloads"] = {"tests": test_command} if test_command else _select_builtin_workloads(all_rows)
    logs = [*(stack.notes for stack in stacks), project.notes]
    all_notes = list(dict.fromkeys(_make_location_relative(note, root) for log in logs for note in log))
    return ImportedSpec(format_spec(sanitize_text(source.resolve().name), content, all_notes), content, all_notes)


def _make_location_relative(note: ImportNote, root: Path) -> ImportNote:
    """Remove `root`, which is specific to this machine, because the spec that quotes `note` is committed."""
    location = "." if note.location == str(root) else note.location.removeprefix(f"{root}{os.sep}")
    return copy.replace(note, location=location)


def _substitute_gpu_builds(requirements: ImportedRequirements, notes: NoteLog) -> ImportedRequirements:
    """Replace URL requirements and non-CUDA builds of frameworks, because a matrix needs GPU builds from an index."""
    fallbacks = requirements.fallback_packages
    for package in fallbacks:
        line = package.line.with_text(f"{package.name}, given by URL,")
        notes.substitute(line, package.requirement, "only the builds on an index are known")
    for line in requirements.unresolved_lines:
        if not any(package.line == line for package in fallbacks):
            notes.substitute(line, "the CUDA build", "it is not for NVIDIA GPUs")
    return copy.replace(requirements, packages=(*requirements.packages, *fallbacks))


def _combine_rows(rows: list[ImportedRow]) -> dict[str, Any]:
    """Return the spec's content, with the settings that all `rows` share moved to the top level."""
    shared = {
        key: value
        for key, value in rows[0].settings.items()
        if key not in ("versions", "cuda") and all(row.settings.get(key) == value for row in rows)
    }
    if len(rows) == 1 and not rows[0].framework:
        shared = {"sources": shared["sources"]}
    content: dict[str, Any] = {"frameworks": {}, "stacks": {}}
    for row in rows:
        settings = {key: value for key, value in row.settings.items() if key not in shared}
        if row.framework:
            content["frameworks"][row.framework] = settings
            continue
        stem = _derive_stack_name(row.requirements.name)
        names = (f"{stem}-{number}" if number > 1 else stem for number in range(1, len(rows) + 1))
        content["stacks"][next(name for name in names if name not in content["stacks"])] = settings
    return {key: value for key, value in (content | shared).items() if value}


def _derive_stack_name(file: str) -> str:
    stem = re.sub(r"(\.(environment|requirements|freeze))?\.(txt|in|ya?ml|md|rst|sh|toml|py|cfg)$", "", Path(file).name)
    return re.sub(r"[^a-z0-9_+-]+", "-", stem.lower()).strip("-_+")[:60] or "imported"


def _build_test_command(project: ImportedProject, context: ImportContext, *, is_built: bool) -> str | None:
    root = context.root.resolve()
    if not project.test_files:
        return None
    if not root.is_relative_to(context.spec_directory) or not str(root).isprintable():
        reason = "workloads run in the spec's directory; use -f to write the spec into the project"
        project.notes.skip(SourceLine(Location(context.root), "its tests"), reason)
        return None
    command = "pytest" if is_built else "python -m pytest"
    # Name the directory, or pytest may fail on vendored tests or on a script that is only named like a test.
    top_level_names = {file.relative_to(context.root).parts[0] for file in project.test_files}
    if top_level_names in ({"tests"}, {"test"}):
        command += f" {top_level_names.pop()}"
    relative_root = root.relative_to(context.spec_directory)
    return f"cd {shlex.quote(f'./{relative_root}')} && {command}" if relative_root.parts else command


def _select_builtin_workloads(rows: list[ImportedRow]) -> dict[str, None]:
    names_by_row = [{*row.requirements.names, row.requirements.main_framework} for row in rows]

    def is_satisfied(uses: Sequence[str]) -> bool:
        required_names = {get_framework_name(re.split("[<>=]", requirement)[0]) for requirement in uses}
        return any(required_names <= names for names in names_by_row)

    workload_names = [
        name
        for name, workload in load_builtin_workloads().items()
        if any(is_satisfied(implementation.uses) for implementation in workload.implementations)
    ]
    return dict.fromkeys(workload_names or ["cuda-libs"])
