"""Put a store, or a directory of the user's, into the states that tests of ownership and integrity need."""

import os
import time

from envbuilder.util.store_layout.layout import PRIVATE_DIRECTORIES, PRIVATE_ROOT, SHARED_DIRECTORIES
from envbuilder.util.temporary_directory import remove_tree

_DIRECTORIES = [*SHARED_DIRECTORIES, *PRIVATE_DIRECTORIES, "digests", "facts-1", "locks", "conda/repodata"]
_HEX_NAMES = ["c" * length for length in (12, 16, 24, 40, 64)]


def add_user_files(root, link_target):
    """Add files, directories and links with names like envbuilder's own. Return the paths."""
    link_target.mkdir(exist_ok=True)
    paths = [link_target / "data"]
    for directory in (root / name for name in _DIRECTORIES):
        paths += [directory / name / "setup.py" for name in ("thesis", *_HEX_NAMES)]
        suffixes = (".json", ".seal", ".lock", ".sif")
        paths += [directory / f"{name}{suffix}" for name in (*_HEX_NAMES, f"mine-{'c' * 16}") for suffix in suffixes]
    for file in paths:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("{}")
    links = [root / name / ("d" * len(hex_name)) for name in _DIRECTORIES for hex_name in _HEX_NAMES]
    for link in links:
        link.symlink_to(link_target)
    return [*paths, *links]


def list_files(root):
    """Return every path below `root` that is not a directory."""
    return {parent / name for parent, _, names in root.walk() for name in names}


def read_tree(root):
    """Return each file's content, or each link's target, by relative path."""
    return {
        str(path.relative_to(root)): path.readlink() if path.is_symlink() else path.read_bytes()
        for path in list_files(root)
    }


def remove_marks(root):
    """Leave the store as envbuilder 0.1.0 would have written it."""
    remove_tree(root / PRIVATE_ROOT)
    for file in list(root.rglob("*.checksums")):
        file.unlink()
    (root / "locks" / f"output-{'0' * 16}").touch()


def corrupt_file(file):
    """Change the last byte of `file`, and preserve its size, mode and mtime."""
    status = file.stat()
    time.sleep(0.02)  # the kernel's timestamps advance in ticks of up to 10 ms
    file.chmod(0o644)
    content = file.read_bytes()
    file.write_bytes(content[:-1] + (b"\n" if content.endswith(b" ") else b" "))
    file.chmod(status.st_mode)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
