"""Manifests: a completed directory is made read-only and listed in a sibling file, so that changes are detected."""

import json
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from envbuilder.store.checksums import InodeChecksums, VerificationScope, verify_checksums, write_checksums
from envbuilder.util.files import write_text_atomically
from envbuilder.util.temporary_directory import DISK_FULL_ERRNOS

# By path, with a trailing slash for a directory: a file's size, mtime and execute bit, or a link's target.
type Manifest = dict[str, str]
_BYTECODE_DIRECTORY = "__pycache__/"


def get_manifest_file(root: Path) -> Path:
    return root.with_name(f"{root.name}.seal")


def write_manifest(root: Path, *, with_bytecode: bool = True, checksums: InodeChecksums | None = None) -> Manifest:
    """Make `root` read-only and record its contents. Files whose inodes are in `checksums` are not read.

    Files are hard links, so an edit in one stack would change every other.
    """
    manifest, files = {}, {}
    for path, entry in _walk_entries(str(root)):
        status = entry.stat(follow_symlinks=False)
        expected_mode = 0o555 if status.st_mode & 0o100 else 0o444
        if not entry.is_symlink() and stat.S_IMODE(status.st_mode) != expected_mode:
            os.chmod(entry, expected_mode)
            status = os.lstat(entry)
        if with_bytecode or _BYTECODE_DIRECTORY not in path:
            manifest[path] = _describe_entry(entry)
            if stat.S_ISREG(status.st_mode):
                files[path] = status
    root.chmod(0o555)
    write_checksums(root, files, checksums or {})
    save_manifest(root, manifest)
    return manifest


def verify_manifest(root: Path, scope: VerificationScope = "changed") -> Manifest | None:
    """Return the manifest of `root`, or None if it has none or differs from it.

    Added bytecode is ignored, since Python can write it when it runs as the root user.
    """
    try:
        if (manifest := read_manifest(root)) is None:
            return None
        entries = {
            path: entry
            for path, entry in _walk_entries(str(root))
            if path in manifest or _BYTECODE_DIRECTORY not in path
        }
        if {path: _describe_entry(entry) for path, entry in entries.items()} != manifest:
            return None
        files = {path: entry.stat() for path, entry in entries.items() if entry.is_file(follow_symlinks=False)}
        return manifest if verify_checksums(root, files, scope) else None
    except OSError as error:
        if error.errno in DISK_FULL_ERRNOS:
            raise
        return None


def describe_files(root: Path) -> Manifest:
    """List the files of a writable directory that has no hard links, so that any write to one changes its entry."""
    files = ((path, entry) for path, entry in _walk_entries(str(root)) if entry.is_file(follow_symlinks=False))
    return {path: f"{_describe_entry(entry)} {entry.stat().st_ctime_ns}" for path, entry in files}


def save_manifest(root: Path, manifest: Manifest) -> None:
    write_text_atomically(get_manifest_file(root), json.dumps(manifest))


def read_manifest(root: Path) -> Manifest | None:
    try:
        return dict(json.loads(get_manifest_file(root).read_bytes()))
    except FileNotFoundError, ValueError, TypeError:
        return None


def _walk_entries(directory: str, prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield each entry with its relative path, and each directory before its contents."""
    for entry in list(os.scandir(directory)):
        if entry.is_dir(follow_symlinks=False):
            yield f"{prefix}{entry.name}/", entry
            yield from _walk_entries(entry.path, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name, entry


def _describe_entry(entry: os.DirEntry[str]) -> str:
    if entry.is_symlink():
        return f"-> {os.readlink(entry)}"
    if entry.is_dir():
        return ""
    # CI caches and image layers preserve only whole seconds.
    status = entry.stat()
    return f"{status.st_size} {int(status.st_mtime)}{' x' if status.st_mode & 0o100 else ''}"
