"""The input that `check`, `suggest` and `explain` share: what pip or conda would install, and the target GPUs.

Imports are lazy because `explain` needs none of them for a log alone.
"""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, cast

from envbuilder.errors import InputError
lazy from envbuilder.execution.gpus import list_visible_gpus
lazy from envbuilder.facts import cuda as cuda_facts
lazy from envbuilder.facts.recipes import SourceName
lazy from envbuilder.facts.workloads import load_builtin_workloads
lazy from envbuilder.matrix.plan.planner import select_names
lazy from envbuilder.matrix.plan.request import StackRequest
lazy from envbuilder.matrix.readers.metadata import METADATA_FILES
lazy from envbuilder.matrix.readers.notes import format_notes
lazy from envbuilder.matrix.readers.pip import EXCLUDED_BY_MARKER
lazy from envbuilder.matrix.readers.reader import parse_requirements
lazy from envbuilder.matrix.readers.requirements import CudaPriority
lazy from envbuilder.matrix.readers.text import sanitize_text, split_url
lazy from envbuilder.matrix.spec.fields import Arch, Cuda, Driver, Python, validate_option


@dataclass(frozen=True)
class QueryOptions:
    """The unvalidated command-line options. `python` and `cuda` override the values in `files`."""

    requirements: Sequence[str] = ()
    files: Sequence[Path] = ()
    gpu_names: Sequence[str] = ()
    driver: str | None = None
    python: str | None = None
    cuda: str | None = None
    workload: str | None = None
    sources: Sequence[str] = ()


class TargetGpu(NamedTuple):
    name: str
    arch: str
    driver: str | None


def parse_request(options: QueryOptions, *, allow_empty: bool = False) -> tuple[StackRequest, list[str], list[str]]:
    """Return the request, notes for the user, and the skipped lines that determine which build is installed."""
    for path in (*(Path(text) for text in options.requirements if split_url(text)[1] == text), *options.files):
        _reject_directory(path)
    minor_python = options.python and cuda_facts.get_minor_release(options.python)
    imported, import_notes = parse_requirements(options.requirements, options.files, minor_python)
    hint = imported.cuda_hint
    # An extension's index page shows the intended CUDA version, but pip ignores it when it selects the framework.
    if options.cuda or (hint and hint.priority == CudaPriority.COMPANION):
        hint = None
    cuda = hint.cuda if hint else options.cuda
    imported.log_cuda_choice(import_notes, hint, cuda)
    for line in (*imported.indexes, *imported.builds, *imported.local_installs):
        import_notes.skip(line)
    unresolved_lines = [sanitize_text(f"{line.location}: {line.text}") for line in imported.unresolved_lines]
    if not imported.packages and unresolved_lines:
        raise InputError(
            f"A package given by URL cannot be analyzed ({unresolved_lines[0]}); download it, and pass the file."
        )
    if not imported.packages and not allow_empty:
        raise InputError("Name at least one package, such as torch==2.8.0, or a file of them with -r.")

    notes = format_notes(note for note in import_notes if note.reason != EXCLUDED_BY_MARKER)
    python = options.python or imported.python
    if python and re.fullmatch(r"(2\.7|3\.[2-5])(\.\d+)?", python):
        notes.append(f"Python {python} is older than any supported stack; a later Python's wheels are used instead.")
        python = None
    if sys.platform != "linux":
        notes.append("This verdict is for the Linux builds, which WSL2 uses too.")
    request = StackRequest(
        packages=tuple(sorted({str(package.requirement) for package in imported.packages})),
        origins={name: origin for name, origin in imported.origins.items() if origin == "conda-forge"},
        pre=imported.pre,
        cuda=cuda and validate_option(Cuda, cuda, "--cuda"),
        python=python and validate_option(Python, python, "--python"),
    )
    if sources := tuple(validate_option(SourceName, source, "--source") for source in options.sources):
        request = replace(request, sources=cast(tuple[SourceName, ...], sources))
    return request, notes, unresolved_lines


def find_target_gpus(gpu_names: Sequence[str], driver: str | None) -> list[TargetGpu]:
    """Return the GPUs in `gpu_names`, or this machine's if it is empty."""
    driver = driver and validate_option(Driver, driver, "--driver")
    if gpu_names:
        return [TargetGpu(name, validate_option(Arch, name, "--gpu"), driver) for name in gpu_names]
    return list(dict.fromkeys(TargetGpu(gpu.name, gpu.arch, driver or gpu.driver) for gpu in list_visible_gpus()))


def select_builtin_workload(pattern: str | None) -> str | None:
    return pattern and select_names("workload", load_builtin_workloads(), [pattern])[0]


def _reject_directory(path: Path) -> None:
    """Raise `InputError` for a directory: it may describe several stacks, and its own code is not compiled yet."""
    if os.path.isdir(path):
        names = ("requirements.txt", "environment.yml", *reversed(METADATA_FILES))
        file = next((shlex.quote(str(path / name)) for name in names if os.path.isfile(path / name)), "FILE")
        raise InputError(
            f"{path} is a directory. `-r {file}` reads its requirements, and `check` takes a wheel that was built from "
            f"it. `envbuilder init --from {shlex.quote(str(path))}` writes a spec for the whole project."
        )
