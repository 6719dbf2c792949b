"""A temporary copy of the project, for a job whose user cannot write the original."""

import contextlib
import shutil
import stat
from pathlib import Path

from envbuilder.matrix.project.project import MAX_COPIED_BYTES
from envbuilder.matrix.project.scan import TOOL_CACHES, Directory
from envbuilder.util.concurrency import check_interrupt

# Each job has its own copy, so this bounds the time that a large project adds to a job.
MAX_COPIED_ENTRIES = 10_000


def copy_project(
    tree: Directory, source: Path, copy: Path, link_target: Path, budget: int = MAX_COPIED_ENTRIES
) -> None:
    """Copy `tree` from `source` to `copy`.

    Large files, and subdirectories that exceed their share of `budget` entries, become links into `link_target`.
    """
    check_interrupt()
    copy.mkdir()
    subdirectories = {name: entry for name, entry in tree.entries.items() if isinstance(entry, Directory)}
    budget -= len(tree.entries)
    for name, entry in tree.entries.items():
        if name in subdirectories or name in TOOL_CACHES:
            continue
        if entry is None:
            # It may be gone since the scan, like the temporary file of a result that was being saved.
            with contextlib.suppress(FileNotFoundError):
                _copy_excluded(source / name, copy / name, link_target / name)
        elif not isinstance(entry, Directory) and stat.S_ISREG(entry.mode) and entry.size <= MAX_COPIED_BYTES:
            shutil.copy2(source / name, copy / name)
        else:
            (copy / name).symlink_to(link_target / name)
    # The smallest first, so that the unused part of their shares goes to the others.
    by_size = sorted(subdirectories.items(), key=lambda item: item[1].entry_count)
    for index, (name, subdirectory) in enumerate(by_size):
        share = max(0, budget) // (len(by_size) - index)
        if len(subdirectory.entries) <= share:
            copy_project(subdirectory, source / name, copy / name, link_target / name, share)
        else:
            (copy / name).symlink_to(link_target / name)
        budget -= min(share, subdirectory.entry_count)


def _copy_excluded(source: Path, copy: Path, link_target: Path) -> None:
    if source.is_dir() and len(names := [child.name for child in source.iterdir()]) <= MAX_COPIED_ENTRIES:
        # One level down, so that a command can add files to an ignored directory of outputs.
        copy.mkdir()
        for name in names:
            (copy / name).symlink_to(link_target / name)
    elif source.is_file() and not source.is_symlink() and source.stat().st_size <= MAX_COPIED_BYTES:
        shutil.copy2(source, copy)
    else:
        copy.symlink_to(link_target)
