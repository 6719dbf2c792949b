"""Recognition of the files in a store without ownership records, as envbuilder 0.1.0 wrote it.

A name alone proves nothing. Each rule also requires content, or a lock file, that only envbuilder produces.
"""

import contextlib
import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import platformdirs

from envbuilder.util.files import compute_digest

_HEX = "[0-9a-f]"
_RUNTIME = "(host|docker|podman|apptainer)"
_CREATION_LOCK_SUFFIXES = {"packages": ".fetch", "stacks": ".install", "images": ""}
_ENTRY_NAMES = {
    "packages": f"{_HEX}{{64}}",
    "stacks": f"{_HEX}{{16}}",
    "git": f"{_HEX}{{40}}|{_HEX}{{64}}",
    "images": rf".+-{_HEX}{{16}}\.sif",
}
_MANIFEST_VALUE = r"|-> .*|\d+ -?\d+( x)?"
_UV_BUCKET = r"(archive|builds|files|flat-index|git|interpreter|sdists|simple|wheels)-v\d+"
_REPODATA = rf"{_HEX}{{8}}\.(lock|json|info\.json|shards-cache-v\d+)|shards-v\d+"


def was_used(root: Path) -> bool:
    """Return whether `root` has an `output-*` lock or a facts file: nothing writes these any more."""
    return any(_find_paths(root, f"locks/output-{_HEX}{{16}}")) or any(map(_is_facts_file, root.glob("facts-1/*.json")))


def get_creation_lock(entry: Path) -> Path | None:
    """Return the lock file that is created before `entry` is, and only after the entry has been claimed."""
    suffix = _CREATION_LOCK_SUFFIXES.get(entry.parent.name)
    return None if suffix is None else entry.parents[1] / "locks" / f"{entry.name}{suffix}"


def is_own_entry(entry: Path) -> bool:
    """Recognize an entry of one of the shared directories."""
    root, directory = entry.parents[1], entry.parent.name
    if not re.fullmatch(_ENTRY_NAMES[directory], entry.name):
        return False
    if (lock := get_creation_lock(entry)) and _is_empty_file(lock):
        return True
    if directory == "packages":
        return _is_manifest(entry.with_suffix(".seal"))
    if directory == "stacks":
        # A stack that ran from an image was never installed.
        return _is_manifest(entry / "env.seal") or (
            was_used(root) and any(_find_paths(entry, f"(bytecode|builds)/{_RUNTIME}"))
        )
    if directory == "git":
        is_sdist = len(entry.name) == 64 and (entry / "PKG-INFO").is_file()
        return was_used(root) and not (entry / ".git").exists() and (is_sdist or _was_built(root, entry.name))
    return False


def find_caches(root: Path) -> Iterator[Path]:
    """Yield what lies outside the shared directories. Nothing writes to these paths any more."""
    if not was_used(root):
        return
    rules: dict[str, Callable[[Path], object]] = {
        rf"catalogue-locks/{_HEX}{{64}}": lambda path: (path / "lock.json").is_file(),
        f"conda/repodata/({_REPODATA})": os.path.exists,
        f"digests/{_HEX}{{64}}": lambda path: path.is_file() and path.stat().st_size == 64,
        r"doctor/tmp\w{8}": lambda path: any(path.glob("installed/*.log")),
        f"driver/{_HEX}{{16}}": lambda path: _contains_only(path, r"lib(cuda|nv).*\.so.*"),
        rf"facts-1/{_HEX}{{64}}\.json": _is_facts_file,
        f"jit/{_RUNTIME}": lambda path: _contains_only(path, f"index|{_HEX}"),
        f"probe/{_HEX}{{16}}": lambda path: (path / "lib/ld-linux-x86-64.so.2").is_file(),
        rf"scratch/{_HEX}{{12}}(\.lock)?": _is_scratch,
        rf"nodes/.+/scratch/{_HEX}{{12}}(\.lock)?": _is_scratch,
        f"slurm/envbuilder-{_HEX}{{8}}/.+/.+/{_HEX}{{12}}-{_HEX}{{8}}": lambda path: (path / "needs").is_file(),
        rf"slurm/nodes/{_HEX}{{16}}/.+\.json": lambda path: {"node", "life", "when"} <= _read_json_object(path).keys(),
        f"twins/{_HEX}{{24}}": lambda path: path.is_symlink() and path.readlink().is_relative_to(root / "packages"),
        f"verify/(pin-)?{_HEX}{{16}}": lambda path: any(path.glob("stacks/*/lock.json")),
        f"workloads/{_HEX}{{16}}": lambda path: (path / "harness.py").is_file() and (path / "catalog.yaml").is_file(),
    }
    if (root / "uv/CACHEDIR.TAG").is_file() and not _is_users_uv_cache(root / "uv"):
        rules[rf"uv/({_UV_BUCKET}|CACHEDIR\.TAG|\.lock|\.gitignore)"] = os.path.exists
    for pattern, is_own in rules.items():
        yield from filter(is_own, _find_paths(root, pattern))


def _find_paths(directory: Path, pattern: str) -> Iterator[Path]:
    """Yield the paths below `directory` that match `pattern`, which has one regular expression for each component."""
    first, _, rest = pattern.partition("/")
    for path in directory.glob("*"):
        if re.fullmatch(first, path.name):
            yield from _find_paths(path, rest) if rest else [path]


def _was_built(root: Path, source_hash: str) -> bool:
    """The name of a build's lock file is derived from the name of its slot's lock file and from its source's hash."""
    slots = (file.stem for file in root.glob("locks/*.build"))
    return any((root / "locks" / f"{compute_digest(slot, source_hash)[:16]}.built").exists() for slot in slots)


def _is_users_uv_cache(directory: Path) -> bool:
    """Return whether the user's own uv has this cache too, as it does with `ENVBUILDER_CACHE=~/.cache`."""
    configured = [platformdirs.user_cache_dir("uv"), *filter(None, [os.environ.get("UV_CACHE_DIR")])]
    return directory.resolve() in {Path(path).resolve() for path in configured} or any(
        _find_paths(directory, r"(environments|python|binaries)-v\d+")
    )


def _is_scratch(path: Path) -> bool:
    directory = path.with_suffix("")
    is_private = not os.path.lexists(directory) or directory.lstat().st_mode == 0o40700
    return is_private and _is_empty_file(path.with_suffix(".lock"))


def _is_manifest(file: Path) -> bool:
    values = _read_json_object(file).values()
    return any(values) and all(isinstance(value, str) and re.fullmatch(_MANIFEST_VALUE, value) for value in values)


def _is_facts_file(file: Path) -> bool:
    return (
        bool(re.fullmatch(f"{_HEX}{{64}}", file.stem)) and {"name", "version", "file"} <= _read_json_object(file).keys()
    )


def _is_empty_file(path: Path) -> bool:
    return path.is_file() and path.stat().st_size == 0


def _contains_only(directory: Path, pattern: str) -> bool:
    is_directory = directory.is_dir() and not directory.is_symlink()
    return is_directory and all(re.fullmatch(pattern, path.name) for path in directory.glob("*"))


def _read_json_object(file: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError):
        if isinstance(content := json.loads(file.read_bytes()), dict):
            return content
    return {}
