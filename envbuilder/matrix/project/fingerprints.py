"""Hash files, and cache each digest across runs until the file changes."""

import contextlib
import hashlib
import json
import os
import stat
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from envbuilder.matrix.project.scan import FileState
from envbuilder.util.concurrency import check_interrupt
from envbuilder.util.files import write_text_atomically

# The content's digest and the owner's execute bit, or None if the file cannot be read.
type Fingerprint = tuple[str, int] | None

# A larger file is a data set or a checkpoint. Its stat result replaces its digest, so no other checkout matches.
_MAX_HASHED_BYTES = 2**30
_CHUNK_BYTES = 2**20
# A file that was written this recently could be written again with no change to its timestamps.
_TIMESTAMP_RESOLUTION_NS = 2 * 10**9
_EMPTY_DIGEST = hashlib.sha256().hexdigest()


class FingerprintCache:
    """The stat cache of one project. It also lists the files that the project's commands have created."""

    def __init__(self, root: Path, cache_file: Path) -> None:
        self._prefix = f"{root}/"
        self._cache_file = cache_file
        # By file name: its state, a space and its digest.
        self._loaded, self.output_names, self._saved_stream_names = self._load()
        # The files that envbuilder's own output has been redirected to.
        streams = (Path(f"/proc/self/fd/{descriptor}").resolve() for descriptor in (1, 2))
        self.stream_names = self._saved_stream_names | {
            str(file.relative_to(root)) for file in streams if file.is_relative_to(root)
        }
        self._used: dict[str, str] = {}

    def compute_fingerprints(self, files: Mapping[str, FileState]) -> list[tuple[str, Fingerprint]]:
        latest_safe_ns = time.time_ns() - _TIMESTAMP_RESOLUTION_NS
        return [(name, self._compute_fingerprint(name, state, latest_safe_ns)) for name, state in files.items()]

    def save(self, new_output_names: Iterable[str] = ()) -> None:
        """Write the cache, without the entries that this process did not use."""
        output_names = self.output_names.union(new_output_names)
        if (
            self._used != self._loaded
            or output_names != self.output_names
            or self.stream_names != self._saved_stream_names
        ):
            self._loaded, self.output_names = dict(self._used), output_names
            self._saved_stream_names = self.stream_names
            content = {"digests": self._used, "outputs": sorted(output_names), "streams": sorted(self.stream_names)}
            with contextlib.suppress(OSError):  # `report` also works with a read-only store
                write_text_atomically(self._cache_file, json.dumps(content))

    def _load(self) -> tuple[dict[str, str], set[str], set[str]]:
        try:
            content = json.loads(self._cache_file.read_bytes())
            return dict(content["digests"]), set(content["outputs"]), set(content["streams"])
        except OSError, ValueError, LookupError, TypeError:
            return {}, set(), set()

    def _compute_fingerprint(self, name: str, state: FileState, latest_safe_ns: int) -> Fingerprint:
        if not stat.S_ISREG(state.mode):
            return None
        if state.size == 0:
            return _EMPTY_DIGEST, state.mode & 0o100
        key = f"{state.size}:{state.mtime_ns}:{state.ctime_ns} "
        entry = self._used.get(name) or self._loaded.get(name, "")
        if not entry.startswith(key):
            try:
                entry = key + (key if state.size > _MAX_HASHED_BYTES else self._hash_file(name, state.size))
            except OSError:
                return None
        if state.ctime_ns < latest_safe_ns:
            self._used[name] = entry
        return entry[len(key) :], state.mode & 0o100

    def _hash_file(self, name: str, size: int) -> str:
        # hashlib.file_digest allocates a large buffer for each file, and cannot be interrupted in a thread.
        content_hash = hashlib.sha256()
        descriptor = os.open(name if name.startswith("/") else self._prefix + name, os.O_RDONLY)
        try:
            while chunk := os.read(descriptor, min(size, _CHUNK_BYTES)):
                content_hash.update(chunk)
                check_interrupt()
        finally:
            os.close(descriptor)
        return content_hash.hexdigest()
