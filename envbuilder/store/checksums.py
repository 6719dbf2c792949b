"""Checksums of the files in a manifest, which detect changes that preserve a file's size and mtime.

Each is a CRC-32, which is computed at no noticeable cost while a package is extracted and its sha256 is checked. A file
is read again only if its inode or ctime has changed. Every new hard link changes the ctime too, so the last verified
state of each large file is shared with all the directories that link to it.
"""

import contextlib
import json
import os
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from isal.isal_zlib import crc32

from envbuilder.store.recorded_hashes import matches_recorded_hashes
from envbuilder.util.files import write_text_atomically
from envbuilder.util.store_layout.layout import get_private_directory, get_store_root

# By st_dev and st_ino.
type InodeChecksums = dict[tuple[int, int], int]
# The files to read: all, those whose inode or ctime has changed, or only the small ones among those.
type VerificationScope = Literal["all", "changed", "changed-small"]
# By path: the checksum, and the inode and ctime at which it was last known to hold.
type _ChecksumEntries = dict[str, tuple[int, int, int]]

_LARGE_FILE_BYTES = 2**20


def write_checksums(root: Path, files: Mapping[str, os.stat_result], known: InodeChecksums) -> None:
    """Record the checksums of `files`, reading only those whose inodes are not in `known`."""
    entries: _ChecksumEntries = {}
    for path, status in files.items():
        checksum = known.get((status.st_dev, status.st_ino))
        entries[path] = _record_state(status, _compute_checksum(root / path) if checksum is None else checksum)
    write_text_atomically(_get_checksum_file(root), json.dumps(entries))


def verify_checksums(root: Path, files: Mapping[str, os.stat_result], scope: VerificationScope) -> bool:
    """Return whether `files` have the contents that they had when the manifest of `root` was written."""
    entries = _read_checksum_file(root)
    if not entries.keys() >= files.keys():
        # Release 0.1.0 wrote manifests without checksums.
        if is_valid := matches_recorded_hashes(root, files):
            write_checksums(root, files, {})
        return is_valid
    updates: _ChecksumEntries = {}
    for path, status in files.items():
        checksum, inode, ctime = entries[path]
        is_unchanged = (inode, ctime) == (status.st_ino, status.st_ctime_ns)
        is_large = status.st_size >= _LARGE_FILE_BYTES
        if scope != "all" and (is_unchanged or (is_large and scope == "changed-small")):
            continue
        is_verified = scope != "all" and is_large and _get_shared_record(status, checksum).exists()
        if not is_verified and _compute_checksum(root / path) != checksum:
            # A failing disk leaves the ctime as it was. A new one makes every directory that links the file read it.
            os.chmod(root / path, stat.S_IMODE(status.st_mode))
            return False
        if not is_unchanged:
            updates[path] = _record_state(status, checksum)
    if updates:
        with contextlib.suppress(OSError):  # they are read again the next time
            write_text_atomically(_get_checksum_file(root), json.dumps(entries | updates))
    return True


def read_inode_checksums(root: Path) -> InodeChecksums:
    """Return the checksums of a directory whose manifest has just been written or verified."""
    device = root.stat().st_dev
    return {(device, inode): checksum for checksum, inode, _ in _read_checksum_file(root).values()}


def _compute_checksum(file: Path) -> int:
    checksum = 0
    with file.open("rb", buffering=0) as stream:
        while chunk := stream.read(2**18):
            checksum = crc32(chunk, checksum)
    return checksum


def _record_state(status: os.stat_result, checksum: int) -> tuple[int, int, int]:
    """Return a verified file's checksum entry, and share it if the file is large."""
    if status.st_size >= _LARGE_FILE_BYTES:
        with contextlib.suppress(OSError):
            record = _get_shared_record(status, checksum)
            record.parent.mkdir(exist_ok=True)
            record.touch()
    return checksum, status.st_ino, status.st_ctime_ns


def _get_shared_record(status: os.stat_result, checksum: int) -> Path:
    return get_private_directory(get_store_root(), "verified") / f"{status.st_ino}-{status.st_ctime_ns}-{checksum}"


def _get_checksum_file(root: Path) -> Path:
    return root.with_name(f"{root.name}.checksums")


def _read_checksum_file(root: Path) -> _ChecksumEntries:
    try:
        entries = dict(json.loads(_get_checksum_file(root).read_bytes()))
        return {path: (checksum, inode, ctime) for path, (checksum, inode, ctime) in entries.items()}
    except FileNotFoundError, ValueError, TypeError:
        return {}
