"""Verification of files against the sha256 hashes in a wheel's RECORD and in conda's path lists."""

import base64
import csv
import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from envbuilder.util.files import compute_file_digest


def matches_recorded_hashes(root: Path, paths: Collection[str]) -> bool:
    """Return whether each of `paths` matches one of the packages that list it: packages may overwrite each other."""
    expected: dict[str, set[str | None]] = defaultdict(set)
    try:
        for listed_path, sha256 in (*_read_hashes(root, path) for path in paths):
            expected[listed_path].add(sha256)
    except ValueError, LookupError, TypeError, csv.Error:
        return False
    # Bytecode is compiled again after it is installed.
    hashed = (path for path in paths if path in expected and None not in expected[path] and not path.endswith(".pyc"))
    return all(compute_file_digest(root / path) in expected[path] for path in hashed)


def _read_hashes(root: Path, path: str) -> Iterator[tuple[str, str | None]]:
    """Yield the paths that the file at `path` lists, each with its hash, or None where it has none."""
    if path.endswith(".dist-info/RECORD"):
        site = posixpath.dirname(posixpath.dirname(path))
        for name, recorded, *_ in filter(None, csv.reader((root / path).read_text("utf-8", "replace").splitlines())):
            algorithm, _, value = recorded.partition("=")
            sha256 = base64.urlsafe_b64decode(f"{value}==").hex() if algorithm == "sha256" else None
            yield posixpath.normpath(posixpath.join(site, name)), sha256
    elif re.fullmatch(r"info/paths\.json|conda-meta/[^/]+\.json", path):
        document = json.loads((root / path).read_bytes())
        for entry in document.get("paths_data", document).get("paths", ()):
            yield entry["_path"], entry.get("sha256_in_prefix") or entry.get("sha256")
    elif (
        root.parent.name == "packages" and re.fullmatch(r"[^/]+\.(tar\.\w+|zip)", path) and len([*root.iterdir()]) == 1
    ):
        # A source distribution is stored whole, in a directory that is named after its hash.
        yield path, root.name
