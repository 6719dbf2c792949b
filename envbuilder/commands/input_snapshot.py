"""The input files of users' commands: their content as a run begins, and what changes before it ends."""

import glob
import hashlib
import marshal
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from envbuilder.matrix.plan.request import StackRequest
from envbuilder.matrix.project.fingerprints import FingerprintCache
from envbuilder.matrix.project.project import Project
from envbuilder.matrix.project.scan import Directory, FileState, scan_pattern
from envbuilder.matrix.spec.model import Workload
from envbuilder.util.files import compute_digest

# A command may write into its project, but files with these suffixes are never treated as its output.
_SOURCE_SUFFIXES = (".py", ".pyx", ".sh", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".toml")
_SETTINGS_SUFFIXES = (".yaml", ".yml", ".ini", ".cfg", ".gin", "config.json", "Makefile", "CMakeLists.txt")

# The pseudo-command that represents the source builds. It is not a valid workload name.
_PROJECT_BUILD = "(build)"


@dataclass(frozen=True)
class InputSet:
    files: Mapping[str, FileState]
    # A digest of the content, which is the same in every checkout.
    digest: str

    @cached_property
    def stamp(self) -> str:
        """A digest of the file states. It changes with any write, even one that is undone."""
        return _compute_stamp(self.files)


@dataclass(frozen=True)
class InputChange:
    message: str
    # False where the file may be an output that existed before the run.
    is_certain: bool


class InputSnapshot:
    """The input files of each user command at one time. Without `inputs`, they are the project's files."""

    def __init__(
        self,
        project: Project,
        workloads: Mapping[str, Workload],
        requests: Iterable[StackRequest],
        earlier: InputSnapshot | None = None,
    ) -> None:
        self._project = project
        self._commands = {name: workload for name, workload in workloads.items() if workload.run}
        # A stack that builds the project depends on all its files, regardless of a command's `inputs`.
        self._builds_project = any(not build.source.git for request in requests for build in request.builds)
        if self._commands and self._builds_project:
            self._commands[_PROJECT_BUILD] = Workload()
        self._earlier = earlier
        self.tree: Directory | None = None
        self.inputs: dict[str, InputSet] = {}
        self.project_digest = ""
        if not self._commands:
            return
        self._cache: FingerprintCache = earlier._cache if earlier else project.open_fingerprint_cache("inputs")
        declared = {pattern for workload in self._commands.values() for pattern in workload.inputs or ()}
        self._matches = {
            pattern: scan_pattern(project.directory, pattern, project.list_store_paths()) for pattern in declared
        }
        by_patterns: dict[tuple[str, ...] | None, InputSet] = {}
        for name, workload in self._commands.items():
            if workload.inputs not in by_patterns:
                by_patterns[workload.inputs] = self._read_inputs(name, workload.inputs)
            self.inputs[name] = by_patterns[workload.inputs]
        self.project_digest = by_patterns[None].digest if None in by_patterns else ""
        self._cache.save()

    @property
    def stamps(self) -> set[str]:
        return {inputs.stamp for inputs in self.inputs.values()}

    @cached_property
    def data_stamps(self) -> dict[str, str]:
        """A stamp of the `data` of each reusable command: a change ends reuse, but the data is too large to hash."""
        return {
            name: compute_digest(
                [_compute_stamp(scan_pattern(self._project.directory, glob.escape(path), ())) for path in workload.data]
            )
            for name, workload in self._commands.items()
            if workload.inputs is not None
        }

    def get_inputs_digest(self, name: str, project_digest: str) -> str:
        """Return the digest of the inputs of `name`. `project_digest` may be of an earlier state with fewer outputs."""
        if name not in self._commands or self._commands[name].inputs is None:
            return project_digest
        return self.inputs[name].digest + (project_digest if self._builds_project else "")

    def depends_on_project(self, name: str) -> bool:
        return self._builds_project or self._commands[name].inputs is None

    def list_warnings(self) -> list[str]:
        return [
            f"The pattern '{pattern}' in the `inputs` of {name} matches no file."
            for name, workload in self._commands.items()
            for pattern in workload.inputs or ()
            if not self._matches[pattern]
        ]

    def find_changes(self) -> dict[str, InputChange]:
        """Compare with the earlier snapshot, and remember the files that were created since as outputs."""
        assert self._earlier
        changes: dict[tuple[str, ...] | None, InputChange | None] = {}
        for name, workload in self._commands.items():
            if workload.inputs not in changes:
                before, after = self._earlier.inputs[name], self.inputs[name]
                compare = self._compare_project if workload.inputs is None else _compare_declared
                changes[workload.inputs] = None if before is after else compare(before, after)
        build_change = changes[None] if self._builds_project else None
        by_name = {name: changes[workload.inputs] or build_change for name, workload in self._commands.items()}
        return {name: change for name, change in by_name.items() if change}

    def _read_inputs(self, name: str, patterns: tuple[str, ...] | None) -> InputSet:
        if patterns is None:
            self.tree = self._project.scan()
            files = dict(self.tree.iterate_files())
            for stream_name in self._cache.stream_names:
                files.pop(stream_name, None)
        else:
            files = dict(sorted(item for pattern in patterns for item in self._matches[pattern].items()))
        if self._earlier and self._earlier.inputs[name].files == files:
            return self._earlier.inputs[name]
        return InputSet(files, compute_digest(self._cache.compute_fingerprints(files)))

    def _compare_project(self, before: InputSet, after: InputSet) -> InputChange | None:
        created = after.files.keys() - before.files.keys()
        created_sources = {name for name in created if name.endswith(_SOURCE_SUFFIXES)}
        changed = {name for name, state in before.files.items() if after.files.get(name) != state}
        changed -= self._cache.output_names
        self._cache.save(created - created_sources)
        edited = {name for name in changed if name.endswith(_SOURCE_SUFFIXES + _SETTINGS_SUFFIXES)}
        if not changed and not created_sources:
            return None
        advice = " If a command writes that file, list it in .gitignore, or declare the workload's `inputs`."
        return InputChange(_describe_change(min(edited or changed or created_sources)) + advice, bool(edited))


def _compare_declared(before: InputSet, after: InputSet) -> InputChange:
    name = min(name for name, _ in before.files.items() ^ after.files.items())
    return InputChange(f"{_describe_change(name)} A command's `inputs` must not match what it writes.", True)


def _describe_change(name: str) -> str:
    printable_name = name.encode("utf-8", "backslashreplace").decode()
    return (
        f"{printable_name} changed during the run, so the result counts for neither `report` nor `pin`. Run it again."
    )


def _compute_stamp(files: Mapping[str, FileState]) -> str:
    """Hash `files` in marshal's format 0, which is the same for equal values and several times as fast as JSON."""
    return hashlib.sha256(marshal.dumps((list(files), list(map(tuple, files.values()))), 0)).hexdigest()
