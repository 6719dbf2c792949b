"""The directory that contains a spec, and the paths of its outputs."""

import re
import stat
from dataclasses import dataclass
from pathlib import Path

from envbuilder.matrix.project.fingerprints import FingerprintCache
from envbuilder.matrix.project.scan import Directory, FileState, scan_project
from envbuilder.util.files import compute_digest
from envbuilder.util.store_layout.layout import get_private_directory, get_store_root, list_own_paths

# A larger file is linked into a copy of the project.
MAX_COPIED_BYTES = 8 * 2**20
_BUILD_ARTIFACT = re.compile(
    r"(^|/)build/(lib|temp|bdist)[./]|\.egg-info/|\.(cpython-[\w-]+|abi3)\.so$|(^|/)dist/.*\.(whl|gz)$"
)


@dataclass(frozen=True)
class Project:
    spec_file: Path
    # Set for a run whose outputs are temporary.
    output_directory: Path | None = None

    @property
    def directory(self) -> Path:
        return self.spec_file.absolute().parent.resolve()

    @property
    def stacks_directory(self) -> Path:
        return (self.output_directory or self.directory) / "stacks"

    @property
    def results_directory(self) -> Path:
        return (self.output_directory or self.directory) / "results"

    @property
    def report_directory(self) -> Path:
        return (self.output_directory or self.directory) / "report"

    def list_store_paths(self) -> set[str]:
        """Return the paths that belong to the store, which may share a project directory with the user's files."""
        root = get_store_root()
        return set(map(str, list_own_paths(root) if root.is_relative_to(self.directory) else [root]))

    def scan(self) -> Directory:
        return scan_project(self.directory, {str(self.directory / self.spec_file.name), *self.list_store_paths()})

    def open_fingerprint_cache(self, purpose: str) -> FingerprintCache:
        """Open the cache for `purpose`. Each has its own, because a cache keeps only the entries of its last use."""
        name = f"{compute_digest(str(self.directory), self.spec_file.name, purpose)}.json"
        return FingerprintCache(self.directory, get_private_directory(get_store_root(), "fingerprints") / name)

    def list_source_files(self) -> dict[str, FileState]:
        """Return the inputs of a source build, without git-ignored files and the artifacts of other builds."""
        files = self.scan().iterate_files()
        return {name: state for name, state in files if stat.S_ISREG(state.mode) and not _BUILD_ARTIFACT.search(name)}
