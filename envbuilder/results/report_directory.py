"""Write the files of report/, and never replace one that the user wrote or edited."""

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from envbuilder.errors import InputError
from envbuilder.util.files import compute_digest, write_text_atomically
from envbuilder.util.store_layout.output_lock import lock_output

# After its first line, each line is a checksum and the name of a file that was written with that checksum.
_MARKER = ".envbuilder"
_MARKER_START = "envbuilder writes "


def require_own_files(directory: Path, names: Collection[str]) -> None:
    """Raise `InputError` if a file of the user's has one of `names`: many projects have their own report/."""
    with lock_output(directory / _MARKER):
        _save_marker(directory, names, _list_own_files(directory, names))


def write_own_files(directory: Path, files: Mapping[str, str]) -> None:
    with lock_output(directory / _MARKER):
        new_entries = [_describe_file(name, text) for name, text in files.items()]
        # With both checksums, a process that is killed here leaves no file unaccounted for.
        _save_marker(directory, files, [*_list_own_files(directory, files), *new_entries])
        for name, text in files.items():
            write_text_atomically(directory / name, text)
        _save_marker(directory, files, new_entries)


def _list_own_files(directory: Path, names: Collection[str]) -> list[str]:
    """Return the marker's entries for those of `names` that exist."""
    marker = directory / _MARKER
    if os.path.lexists(directory) and not directory.is_dir():
        raise _make_conflict_error(directory)
    text = _read_regular_file(marker) if os.path.lexists(marker) else _MARKER_START
    if not text.startswith(_MARKER_START):
        raise _make_conflict_error(marker)
    summary, *recorded = text.splitlines()
    entries = []
    for file in filter(os.path.lexists, (directory / name for name in names)):
        entries.append(_describe_file(file.name, _read_regular_file(file)))
        # A marker without checksums has only the names.
        if not (entries[-1] in recorded if recorded else file.name in summary):
            raise _make_conflict_error(file)
    return entries


def _save_marker(directory: Path, names: Iterable[str], entries: list[str]) -> None:
    lines = [f"{_MARKER_START}{', '.join(names)} and its logs here.", "Checksums:", *entries]
    write_text_atomically(directory / _MARKER, "".join(f"{line}\n" for line in lines))


def _describe_file(name: str, text: str) -> str:
    """Return the marker's entry. The checksum is of the lines, since git may change their endings."""
    return f"{compute_digest(text.splitlines())[:16]} {name}"


def _read_regular_file(file: Path) -> str:
    if file.is_symlink() or not file.is_file():
        raise _make_conflict_error(file)
    return file.read_text("utf-8", "replace")


def _make_conflict_error(path: Path) -> InputError:
    return InputError(f"{path} is not envbuilder's, or was edited. Move it, or keep the spec in another directory.")
