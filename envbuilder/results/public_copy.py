"""The table as it is published: its text redacted, and its logs copied into the report."""

import copy
import dataclasses
import os
from collections.abc import Callable, Collection, Mapping
from functools import cache
from pathlib import Path
from stat import S_ISREG
from types import NoneType
from typing import Any

from envbuilder.results.records import RunRecord, StackRecord, get_host_identifiers
from envbuilder.results.redaction import ReportRedactor
from envbuilder.results.table import Result, SavedRun, Table
from envbuilder.util.files import FrozenModel, compute_digest, write_text_atomically

_LOG_DIRECTORY = "logs"
_LOG_PATTERN = "[0-9a-f]" * 20 + ".txt"
# The BOM makes browsers read a log as UTF-8 text, regardless of its content and of the server's headers.
_UTF8_BOM = "\ufeff"
# Names and codes, which merging, --baseline and scripts match on. Any other field is redacted, except for digests.
_VERBATIM_FIELDS = frozenset(
    {"stack", "workload", "target", "arch", "status", "runtime", "device", "verdict", "cause", "blame", "package"}
    | {"driver", "outcome", "finished", "reuse_key", "input_stamp", "private"}
)
_DIGEST_SUFFIXES = ("_digest", "_digests")
# The other fields of a StackRecord come from the spec and the lock.
_REDACTED_STACK_FIELDS = frozenset({"unresolvable", "planned_results"})


class PublicCopy:
    """A redacted copy of `table`. Creating it copies the logs to `directory`."""

    def __init__(self, table: Table, directory: Path, secrets: Mapping[str, str] = {}) -> None:
        self._directory = directory
        stacks = {id(result.stack): result.stack for result in table.results}
        runs = [run.record for result in table.results for run in (result.gpu, result.cpu, *result.earlier_runs) if run]
        self._redactor = build_redactor(stacks.values(), runs, secrets)
        self._redact_text = cache(self._redactor)
        # By id(), because results share their stack and their CPU run.
        self._runs: dict[int, SavedRun] = {}
        self._log_names: set[str] = set()
        self._old_logs = {file.name: file for file in (directory / _LOG_DIRECTORY).glob(_LOG_PATTERN)}
        self._stacks = {
            key: copy.replace(stack, unresolvable=self._redact_value(stack.unresolvable))
            for key, stack in stacks.items()
        }
        results = [self._redact_result(result) for result in table.results]
        self.table = copy.replace(
            table, results=results, warnings=[self._redact_text(warning) for warning in table.warnings]
        )

    def remove_outdated_logs(self) -> None:
        for name, file in self._old_logs.items():
            if name not in self._log_names and file.read_bytes().startswith(_UTF8_BOM.encode()):
                file.unlink(missing_ok=True)

    def _redact_result(self, result: Result) -> Result:
        return copy.replace(
            result,
            stack=self._stacks[id(result.stack)],
            planned=self._redact_value(result.planned),
            gpu=result.gpu and self._redact_run(result.gpu),
            cpu=result.cpu and self._redact_run(result.cpu),
            earlier_runs=result.earlier_runs and tuple(map(self._redact_run, result.earlier_runs)),
            reason=self._redact_value(result.reason),
            causes=self._redact_value(result.causes),
        )

    def _redact_run(self, run: SavedRun) -> SavedRun:
        if id(run) not in self._runs:
            self._runs[id(run)] = SavedRun(self._redact_value(run.record), self._copy_log(run))
        return self._runs[id(run)]

    def _copy_log(self, run: SavedRun) -> Path:
        """Copy the log under a digest of the run and the redaction rules, so that an unchanged log is not read."""
        record = run.record
        source = run.log.lstat() if os.path.lexists(run.log) else None
        size = source.st_size if source and S_ISREG(source.st_mode) else None
        key = compute_digest(
            record.stack, run.log.name, record.reuse_key, record.finished, size, self._redactor.fingerprint
        )
        name = f"{key[:20]}.txt"
        copied = self._old_logs.get(name)
        if name not in self._log_names and not (copied and source and copied.stat().st_mtime >= source.st_mtime):
            write_text_atomically(
                self._directory / _LOG_DIRECTORY / name, _UTF8_BOM + self._redactor(read_log(run.log))
            )
        self._log_names.add(name)
        return Path(_LOG_DIRECTORY, name)

    def _redact_value(self, value: Any) -> Any:
        return redact_fields(value, self._redact_text)


def redact_fields(value: Any, redact: Callable[[str], str]) -> Any:
    """Apply `redact` to the free text in `value`: a string, a tuple, a model or a dataclass."""
    if type(value) is str:
        return redact(value)
    if type(value) is tuple:
        return tuple(redact_fields(item, redact) for item in value)
    changed = {
        field: redacted
        for field in _list_redacted_fields(value.__class__)
        if (content := getattr(value, field)) and (redacted := redact_fields(content, redact)) != content
    }
    return copy.replace(value, **changed) if changed else value


@cache
def _list_redacted_fields(value_type: type[Any]) -> Collection[str]:
    """Return the fields with free text. Raise for an unknown `value_type`, whose text would be published as it is."""
    if value_type in (bool, int, float, NoneType):
        return ()
    if value_type is StackRecord:
        return _REDACTED_STACK_FIELDS
    if issubclass(value_type, FrozenModel):
        names = list(value_type.model_fields)
    else:
        names = [field.name for field in dataclasses.fields(value_type)]
    return [name for name in names if name not in _VERBATIM_FIELDS and not name.endswith(_DIGEST_SUFFIXES)]


def read_log(file: Path) -> str:
    """Read a log without following a symbolic link, which could name any file of this machine."""
    if file.is_symlink() or not file.is_file():
        return "The log was not kept.\n"
    return file.read_bytes().decode("utf-8", "replace")


def build_redactor(
    stacks: Collection[StackRecord], runs: Collection[RunRecord], secrets: Mapping[str, str]
) -> ReportRedactor:
    """Return a redactor for this host and for every host that wrote one of `stacks` or `runs`."""
    identifiers = set(get_host_identifiers()).union(
        *(stack.private for stack in stacks), *(run.private for run in runs)
    )
    names = {stack.name for stack in stacks} | {
        planned.workload for stack in stacks for planned in stack.planned_results
    }
    return ReportRedactor(identifiers, names, secrets)
