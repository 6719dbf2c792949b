"""Compare and write the files of stacks/NAME/, and never replace one that the user wrote or edited."""

import copy
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from envbuilder.errors import InputError
from envbuilder.resolution.lock_file import LOCK_FILE, save_lock
from envbuilder.resolution.model import Lock
from envbuilder.resolution.render import HEADER, RENDERED_FILE_NAMES
from envbuilder.util.files import compute_digest, write_text_atomically

type Renderer = Callable[[Lock], dict[str, str]]


def list_drifted_files(directory: Path, files: dict[str, str]) -> list[str]:
    """List the files that are missing, changed or left over. A file need not have a checksum to be up to date."""
    expected = {name: (text, _add_checksum(text)) for name, text in files.items()}
    return [name for name in RENDERED_FILE_NAMES if _read_text(directory / name) not in expected.get(name, [None])]


def require_own_files(directory: Path, render: Renderer, new_lock: Lock | None = None) -> None:
    """Raise `InputError` if writing `directory` could destroy a file of the user's.

    Call it without `new_lock` before anything is resolved; that skips the checks that depend on the new lock.
    """
    if os.path.lexists(directory) and not directory.is_dir():
        raise _make_conflict_error(directory, "is not a directory")
    lock_file = directory / LOCK_FILE
    if os.path.lexists(lock_file) and not lock_file.is_file():
        raise _make_conflict_error(lock_file, "is not a regular file")
    old_lock = Lock.load(lock_file) if lock_file.exists() else None
    if old_lock and new_lock and lock_file.is_symlink() and old_lock.model_dump() != new_lock.model_dump():
        raise _make_conflict_error(lock_file, "is a symbolic link")
    for name in RENDERED_FILE_NAMES:
        file = directory / name
        if not os.path.lexists(file):
            continue
        text = _read_text(file)
        if text is None or file.is_symlink():
            raise _make_conflict_error(file, "is not a regular file")
        if not text.startswith(HEADER):
            raise _make_conflict_error(file, "is not envbuilder's")
        if text.startswith(f"{HEADER}\n"):
            # With no checksum, the only evidence is that a lock renders to the same text.
            locks = [lock for lock in (old_lock, new_lock) if lock]
            is_unedited = not locks or any(files.get(name) == text for files in _render_variants(locks, render))
        else:
            is_unedited = text == _add_checksum(HEADER + "".join(text.partition("\n")[1:]))
        if not is_unedited:
            raise _make_conflict_error(file, "has edits that would be lost")


def write_stack_directory(directory: Path, lock: Lock, render: Renderer) -> None:
    require_own_files(directory, render, lock)
    files = {name: _add_checksum(text) for name, text in render(lock).items()}
    for name in RENDERED_FILE_NAMES:
        if name not in files:
            (directory / name).unlink(missing_ok=True)
        elif _read_text(directory / name) != files[name]:
            write_text_atomically(directory / name, files[name])
    # Last, because the old lock is the evidence for any file that has no checksum yet.
    save_lock(directory, lock)


def _render_variants(locks: list[Lock], render: Renderer) -> Iterator[dict[str, str]]:
    """Render each lock as it is, and as files without a checksum have it: with its sdists among the wheels."""
    for lock in locks:
        if not lock.lacks_build_tools:
            yield render(lock)
        wheels = tuple(copy.replace(wheel, file=f"{wheel.file}.whl") for wheel in lock.wheels)
        yield render(copy.replace(lock, wheels=wheels))


def _add_checksum(text: str) -> str:
    return text.replace(HEADER, f"{HEADER} Checksum: {compute_digest(text)[:16]}", 1)


def _read_text(path: Path) -> str | None:
    """Read with universal newlines, since git may check a file out with CRLF."""
    return path.read_text("utf-8", "replace") if path.is_file() else None


def _make_conflict_error(path: Path, reason: str) -> InputError:
    return InputError(f"{path} {reason}. Move or delete it, or give the stack another name.")
