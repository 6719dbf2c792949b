"""Write a pin's directory atomically, and never replace a file of the user's."""

import contextlib
import ctypes
import json
import os
import shutil
from pathlib import Path

from envbuilder.commands.pin.files import (
    PinFiles,
    compute_file_digests,
    list_copied_files,
    read_file_digest,
    write_files,
)
from envbuilder.commands.pin.record import PIN_FILE, Pin
from envbuilder.errors import InputError, MachineError
from envbuilder.util.files import write_text_atomically
from envbuilder.util.store_layout.output_lock import lock_output
from envbuilder.util.temporary_directory import DISK_FULL_ERRNOS, create_scratch_directory, is_scratch_path

_STAGING_PREFIX = ".envbuilder-pin-"
# Exists while files are moved into place one by one. It lists the name and digest of each old and new file.
_JOURNAL = ".envbuilder-pin-journal"
# A directory without these can neither be built nor verified, so they are removed first and added last.
_ENTRY_POINTS = ("Dockerfile", PIN_FILE)
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2

type OwnFiles = dict[str, str]


def require_replaceable(directory: Path) -> OwnFiles:
    """Raise `InputError` unless `directory` is absent, empty or an unedited pin. Return its files' digests."""
    if not directory.exists():
        return {}
    recorded: list[tuple[str, str | None]] = []
    if (directory / _JOURNAL).is_file():
        recorded += [(name, digest) for name, digest in json.loads((directory / _JOURNAL).read_bytes())]
    elif (directory / PIN_FILE).is_file():
        recorded += [*Pin.load(directory / PIN_FILE).files.items(), (PIN_FILE, read_file_digest(directory / PIN_FILE))]
    elif not directory.is_dir() or any(not _is_disposable(path) for path in directory.iterdir()):
        raise InputError(f"{directory} exists and is not a pin, so it was not modified. Name a new or empty directory.")
    # pin.json is untrusted, so its names count only where they lead to files inside the directory.
    names = {name for name, _ in recorded} & set(_list_files(directory))
    digests = {name: None if (directory / name).is_symlink() else read_file_digest(directory / name) for name in names}
    own_files = {name: digest for name, digest in digests.items() if digest and (name, digest) in recorded}
    _require_no_conflicts(directory, sorted({*names, *list_copied_files(directory)} - own_files.keys()))
    return own_files


def write_pin_directory(directory: Path, files: PinFiles) -> None:
    directory = directory.resolve()
    with lock_output(directory):
        own_files = require_replaceable(directory)
        subdirectories = {os.path.dirname(name) for name in files} - {""}
        foreign = set(_list_files(directory)) - own_files.keys()
        conflicts = {name for name in files.keys() - own_files.keys() if os.path.lexists(directory / name)}
        _require_no_conflicts(directory, sorted(conflicts | (foreign & subdirectories)))
        try:
            if foreign or not _replace_directory(directory, files):
                _replace_files(directory, files, own_files)
        except OSError as error:
            if error.errno not in DISK_FULL_ERRNOS:
                raise
            raise MachineError(f"The file system of {directory} is full, so no pin was written.") from None


def _replace_directory(directory: Path, files: PinFiles) -> bool:
    """Replace `directory` in one rename. Return False if it must keep its inode, or the rename is not supported."""
    if directory.exists():
        is_in_use = directory.is_mount() or Path.cwd().is_relative_to(directory)
        has_other_subdirectories = {path.name for path in directory.glob("*/")} - {"workloads", "built"}
        is_movable = directory.stat().st_uid == os.getuid() and os.access(directory.parent, os.W_OK)
        if is_in_use or has_other_subdirectories or not is_movable:
            return False
    with create_scratch_directory(directory.parent, _STAGING_PREFIX) as scratch:
        write_files(staging := scratch / "pin", files)
        if not directory.exists():
            staging.rename(directory)
            return True
        shutil.copymode(directory, staging)
        paths = (_AT_FDCWD, bytes(staging), _AT_FDCWD, bytes(directory))
        libc = ctypes.CDLL(None)
        return hasattr(libc, "renameat2") and int(libc.renameat2(*paths, _RENAME_EXCHANGE)) == 0


def _replace_files(directory: Path, files: PinFiles, own_files: OwnFiles) -> None:
    """Write every file to a staging directory first, so that only renames are left once the old pin is touched."""
    with create_scratch_directory(directory, _STAGING_PREFIX) as staging:
        write_files(staging, files)
        write_text_atomically(
            staging / _JOURNAL, json.dumps([*own_files.items(), *compute_file_digests(files).items()])
        )
        (staging / _JOURNAL).replace(directory / _JOURNAL)
        for name in [*reversed(_ENTRY_POINTS), *(own_files.keys() - files.keys())]:
            (directory / name).unlink(missing_ok=True)
        for name in [*(name for name in files if name not in _ENTRY_POINTS), *_ENTRY_POINTS]:
            if not (directory / name).parent.exists():
                (directory / name).parent.mkdir()
                shutil.copymode((staging / name).parent, (directory / name).parent)
            (staging / name).replace(directory / name)
        with contextlib.suppress(OSError):  # the new pin has source builds too, or the old one had none
            (directory / "built").rmdir()
        (directory / _JOURNAL).unlink()


def _list_files(directory: Path) -> list[str]:
    """List all but directories. A symbolic link to a directory is listed and not entered."""
    return [
        (parent / name).relative_to(directory).as_posix() for parent, _, names in directory.walk() for name in names
    ]


def _is_disposable(path: Path) -> bool:
    """Return whether a directory that has only `path` counts as empty, as the root of a new ext4 volume does."""
    return path.name == "lost+digests" or is_scratch_path(path, _STAGING_PREFIX)


def _require_no_conflicts(directory: Path, names: list[str]) -> None:
    if names:
        raise InputError(
            f"{directory} has edits that a new pin would lose: {', '.join(names)}. Name another directory."
        )
