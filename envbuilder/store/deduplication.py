"""Deduplication of large files that several releases of a wheel contain, such as Triton's ptxas."""

import contextlib
import filecmp
import os
from pathlib import Path

from envbuilder.util.files import compute_digest

# Comparing smaller files would cost more time than their space is worth.
_MIN_FILE_BYTES = 2**18


def deduplicate_files(package: Path, index_directory: Path) -> None:
    """Replace large files in `package` with hard links to identical files of earlier packages.

    `index_directory` has a symbolic link to the latest file of each name and size.
    """
    for parent, _, names in os.walk(package):
        for name in names:
            status = os.lstat(file := f"{parent}/{name}")
            if status.st_size >= _MIN_FILE_BYTES and not parent.endswith(".dist-info"):
                key = compute_digest(name, status.st_size, status.st_mode & 0o100)[:24]
                _deduplicate_file(file, index_directory / key)


def _deduplicate_file(file: str, index_entry: Path) -> None:
    with contextlib.suppress(OSError):  # there is no earlier file, or hard links are not supported
        # Linked before it is compared, so that it cannot be replaced in between.
        os.link(os.readlink(index_entry), candidate := f"{file}.envbuilder-duplicate")
        try:
            if filecmp.cmp(candidate, file, shallow=False):
                os.replace(candidate, file)
        finally:
            Path(candidate).unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # another run has created the entry
        index_entry.unlink(missing_ok=True)
        index_entry.symlink_to(file)
