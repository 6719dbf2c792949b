"""Verification of an installed stack and its source builds, and the record of when they were last corrupt."""

import contextlib
import datetime
from pathlib import Path

from envbuilder.resolution.model import Lock
from envbuilder.store.checksums import VerificationScope
from envbuilder.store.manifest import get_manifest_file, verify_manifest
from envbuilder.store.store import CORRUPT_MARKER, Store
from envbuilder.util.files import write_text_atomically
from envbuilder.util.store_layout.layout import is_own_entry


def list_installations(store: Store, lock: Lock) -> list[Path]:
    """List the directories of a lock's stack and compilers. Those for different runtimes share a prefix of the name."""
    digests = [lock.files_digest, *([lock.toolchain_lock.files_digest] if lock.toolchain else [])]
    candidates = (*store.root.glob(f"stacks/{files_digest[:8]}*") for files_digest in digests)
    return sorted(filter(is_own_entry, candidates))


def verify_stack(store: Store, stack: Path, scope: VerificationScope = "changed") -> None:
    """Delete the manifest of each corrupt part of the directory `stack`, so that it is installed or built again."""
    with store.lock(f"{stack.name}.use", shared=True), store.lock(f"{stack.name}.install"):
        _verify_directories(stack, [stack / "env"], scope)
        for build in (path.parent for path in stack.glob("builds/*/*/*/site.seal") if path.parent.name != "tree"):
            with store.lock(f"{build.name}.built", shared=True):
                _verify_directories(stack, [build / "site", build / "wheel"], scope)


def get_corruption_time(stack: Path) -> str:
    """Return when `stack` was last found to be corrupt, in the format of `RunRecord.finished`; "" if it never was."""
    with contextlib.suppress(FileNotFoundError):
        return (stack / CORRUPT_MARKER).read_text("utf-8")
    return ""


def _verify_directories(stack: Path, directories: list[Path], scope: VerificationScope) -> None:
    """Verify those `directories` that have a manifest. They are written together, so they are invalidated together."""
    if all(
        verify_manifest(directory, scope) is not None
        for directory in directories
        if get_manifest_file(directory).exists()
    ):
        return
    write_text_atomically(
        stack / CORRUPT_MARKER, datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")
    )
    # Python would reuse what it compiled from a corrupt file, if the restored one has the same size and mtime.
    for file in stack.glob("bytecode/**/*.pyc"):
        file.unlink(missing_ok=True)
    for directory in directories:
        get_manifest_file(directory).unlink(missing_ok=True)
