"""The store's directories, and the records of which entries envbuilder wrote.

`ENVBUILDER_CACHE` may name a directory that also holds the user's files. A shared directory can hold entries of both,
so each of ours has an ownership record, which is written before the entry is. All else is below `PRIVATE_ROOT`.
"""

import contextlib
import os
from pathlib import Path

import platformdirs

from envbuilder.errors import InputError
from envbuilder.util.store_layout import unmarked

PRIVATE_ROOT = ".envbuilder-store"
# The suffixes of the paths that make up one entry, in the order in which they are deleted.
SHARED_DIRECTORIES = {"packages": (".seal", ".checksums", ""), "stacks": ("",), "git": ("",), "images": ("",)}
# With the description that `gc` prints when it removes the directory. Scratch directories are removed one by one.
PRIVATE_DIRECTORIES = {
    "catalogue-locks": "the catalogue's locks",
    "conda": "conda-forge's index",
    "doctor": "the logs of doctor",
    "driver": "the links to the driver",
    "facts": "the facts about binaries",
    "fingerprints": "the hashes of project files",
    "jit": "the cache of compiled PTX",
    "nodes": "the temporary files of Slurm nodes",
    "probe": "the probe's interpreter",
    "scratch": None,
    "slurm": "the files of Slurm jobs",
    "twins": "the index of large files",
    "uv": "uv's cache",
    "verified": "the checksums of large files",
    "verify": "the results of trial runs",
    "workloads": "the copy of the workloads",
}
_MARKER = "envbuilder.lock"
_RECORDS = "owned"


def get_store_root() -> Path:
    configured = os.environ.get("ENVBUILDER_CACHE") or platformdirs.user_cache_dir("envbuilder")
    return Path(configured).expanduser().resolve()


def get_private_directory(root: Path, name: str) -> Path:
    """Return the path of one of `PRIVATE_DIRECTORIES`, which may not exist yet."""
    if name not in PRIVATE_DIRECTORIES:
        raise ValueError(f"'{name}' is not declared in PRIVATE_DIRECTORIES")
    # A command that never writes to the store works without one. Any other reports the error at its first write.
    with contextlib.suppress(OSError):
        _create_private_root(root)
    return root / PRIVATE_ROOT / name


def has_private_root(root: Path) -> bool:
    return (root / PRIVATE_ROOT / _MARKER).is_file()


def create_shared_directory(root: Path, name: str) -> Path:
    try:
        (root / name).mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise _create_conflict_error(Path(error.filename)) from None
    return root / name


def claim_entry(root: Path, directory: str, name: str) -> Path:
    """Reserve `root/directory/name` for writing. Raise `InputError` if something that is not ours has that path."""
    entry = root / directory / name
    # Listed before the record is read: a concurrent process writes the record first.
    existing = [path for path in list_entry_paths(entry) if os.path.lexists(path)]
    if entry.is_symlink():
        raise _create_conflict_error(entry)
    if not get_ownership_record(entry).exists():
        if existing and not unmarked.is_own_entry(entry):
            raise _create_conflict_error(existing[-1])
        _create_private_root(root)
        create_shared_directory(root, directory)
        get_ownership_record(entry).parent.mkdir(parents=True, exist_ok=True)
        get_ownership_record(entry).touch()
    return entry


def claim_source_tree(directory: Path, source_hash: str) -> Path:
    """Claim an entry of `git/`. An existing one is never written to, so an unmarked store's needs no evidence."""
    tree, root = directory / source_hash, directory.parent
    if tree.is_dir() and unmarked.was_used(root):
        return tree
    return claim_entry(root, directory.name, source_hash)


def is_own_entry(entry: Path) -> bool:
    return not entry.is_symlink() and (get_ownership_record(entry).exists() or unmarked.is_own_entry(entry))


def list_own_entries(root: Path, directory: str) -> list[Path]:
    """List our entries of a shared directory, including those of which only a record or a manifest is left."""
    names = {path.name.removesuffix(".seal") for path in (root / directory).glob("*")}
    names.update(record.name for record in (root / PRIVATE_ROOT / _RECORDS / directory).glob("*"))
    return [entry for name in sorted(names) if is_own_entry(entry := root / directory / name)]


def list_entry_paths(entry: Path) -> list[Path]:
    return [entry.with_name(entry.name + suffix) for suffix in SHARED_DIRECTORIES[entry.parent.name]]


def list_own_paths(root: Path) -> set[Path]:
    """List what the store consists of, for a `root` that also holds other files."""
    entries = (entry for directory in SHARED_DIRECTORIES for entry in list_own_entries(root, directory))
    return {root / PRIVATE_ROOT, root / "locks", *(path for entry in entries for path in list_entry_paths(entry))}


def get_ownership_record(entry: Path) -> Path:
    return entry.parents[1] / PRIVATE_ROOT / _RECORDS / entry.parent.name / entry.name


def get_lock_file(root: Path, name: str) -> Path:
    """Return a path in `locks/` to open and lock. Nothing is ever written to it."""
    file = create_shared_directory(root, "locks") / name
    if file.is_symlink() or (file.exists() and not file.is_file()):
        raise _create_conflict_error(file)
    return file


def _create_private_root(root: Path) -> None:
    if not has_private_root(root):
        directory = create_shared_directory(root, PRIVATE_ROOT)
        # A concurrent process creates the marker before anything else.
        if any(directory.iterdir()) and not has_private_root(root):
            raise _create_conflict_error(directory)
        (directory / _MARKER).touch()


def _create_conflict_error(path: Path) -> InputError:
    return InputError(
        f"The store needs the path {path}, and envbuilder did not write what is there. Move it, or set "
        "ENVBUILDER_CACHE to another directory."
    )
