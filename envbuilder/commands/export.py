"""A redacted copy of results/, which `report`, `--baseline` and `pin --results` read like the original."""

import copy
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from envbuilder.commands.coverage import SHARD_MARKER_PATTERN, ShardMarker
from envbuilder.errors import InputError
from envbuilder.results.public_copy import build_redactor, read_log, redact_fields
from envbuilder.results.records import STACK_FILE, RunRecord, StackRecord, get_log_path
from envbuilder.util.files import VersionedModel, write_text_atomically


def export_results(results: Path, output_directory: Path, secrets: Mapping[str, str]) -> list[Path]:
    """Copy the records, logs and shard markers of `results`, redacted. Return the files that were not copied."""
    if output_directory.exists() and (not output_directory.is_dir() or any(output_directory.iterdir())):
        raise InputError(f"{output_directory} exists and is not an empty directory. Name a new directory.")
    markers = _load_valid_documents(ShardMarker, results.glob(SHARD_MARKER_PATTERN))
    stacks = _load_valid_documents(StackRecord, results.glob(f"*/{STACK_FILE}"))
    runs = _load_valid_documents(RunRecord, results.glob("*/*.*.json"))
    # A command can copy a record, and the copy names a log that belongs to another file.
    runs = {file: run for file, run in runs.items() if get_log_path(results, run) == file.with_suffix(".log")}
    if not markers and not stacks:
        raise InputError(f"There are no results in {results}; `envbuilder run` makes them.")
    logs = [file.with_suffix(".log") for file in runs]
    skipped = {file for file in results.rglob("*") if not file.is_dir()} - {*markers, *stacks, *runs, *logs}

    redactor = build_redactor(stacks.values(), runs.values(), secrets)
    for file in logs:
        write_text_atomically(output_directory / file.relative_to(results), redactor(read_log(file)))
    records: dict[Path, StackRecord | RunRecord] = {**runs, **stacks}
    for file, record in records.items():
        redacted = copy.replace(redact_fields(record, redactor), private=())
        redacted.save(output_directory / file.relative_to(results))
    # Written last, so that `report` counts an interrupted export as a missing shard.
    for file, marker in markers.items():
        marker.save(output_directory / file.name)
    return sorted(skipped)


def _load_valid_documents[T: VersionedModel](document_type: type[T], files: Iterable[Path]) -> dict[Path, T]:
    """Load those of `files` that are a `document_type`. Commands can write files of their own with any name."""
    documents = {}
    for file in filter(Path.is_file, files):
        with suppress(InputError):
            documents[file] = document_type.load(file)
    return documents
