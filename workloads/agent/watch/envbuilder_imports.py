"""Record each import of a locked distribution from outside the stack."""

import csv
import importlib.machinery
import os
import re
import sys
from typing import Any, List, Optional, Sequence, Tuple

from envbuilder_events import iterate_lineage, read_text, record_event

# Wheels ship top-level packages of these names by mistake, and projects have their own.
_GENERIC_NAME = re.compile(
    r"(tests?|testing|docs?|examples?|samples?|benchmarks?|scripts?|tools?|utils?|src|conftest|setup|_distutils_hack)$"
)
# pip and PEP 517 front ends set these for the isolated environments in which they build packages.
_BUILD_VARIABLES = ("PIP_BUILD_TRACKER", "PIP_REQ_TRACKER", "PEP517_BUILD_BACKEND", "_PYPROJECT_HOOKS_BUILD_BACKEND")

_BACKEND_CALL = re.compile(
    r"backend.{1,3}(get_requires_for_build|prepare_metadata_for_build|build)_(wheel|sdist|editable)"
)


def find_distribution(site_directory: str, relative_path: str) -> Tuple[Optional[str], Optional[str]]:
    """Return the name and version of the distribution in `site_directory` that installed `relative_path`."""
    top_level = re.split(r"[/.]", relative_path)[0]
    for entry in sorted(os.listdir(site_directory)) if os.path.isdir(site_directory) else ():
        metadata = os.path.join(site_directory, entry)
        if entry.endswith(".dist-info"):
            record = read_text(f"{metadata}/RECORD")
            owns = relative_path in record and [relative_path] in (row[:1] for row in csv.reader(record.splitlines()))
        else:
            owns = entry.endswith(".egg-info") and top_level in read_text(f"{metadata}/top_level.txt").split()
        if owns:
            headers = read_text(f"{metadata}/METADATA") or read_text(f"{metadata}/PKG-INFO")
            name, version = (re.search(rf"(?m)^{key}: *(\S+)", headers) for key in ("Name", "Version"))
            return (name.group(1) if name else None), (version.group(1) if version else None)
    return None, None


def is_installer() -> bool:
    """Return whether this process is pip or a build back end, whose imports are not what the job tests."""
    runs_pip = "pip" in sys.modules and re.search(r"(^|/)(pip[\d.]*|pip/__main__\.py|-m|-c)$", sys.argv[0])
    # uv keeps the environments of `uv run --with` in the same directory as those of its builds.
    ancestors = iterate_lineage() if "/builds-v" in sys.prefix else iter(())
    is_uv_build = any(_BACKEND_CALL.search(read_text(f"/proc/{pid}/cmdline")) for pid in ancestors)
    return bool(runs_pip) or is_uv_build or any(name in os.environ for name in _BUILD_VARIABLES)


class OriginChecker:
    def __init__(self, site_directory: str, trusted_directories: Sequence[str]) -> None:
        self.site_directory = site_directory
        self.trusted_prefixes = tuple(f"{directory}/" for directory in trusted_directories)
        self.reported: List[str] = []

    def check(self, spec: Any) -> None:
        origin = spec.origin if spec.has_location else None
        if not origin or origin.startswith(self.trusted_prefixes) or spec.name.partition(".")[0] in self.reported:
            return
        parts = spec.name.split(".")
        locked = importlib.machinery.PathFinder.find_spec(parts[-1], [os.path.join(self.site_directory, *parts[:-1])])
        # A namespace package has no location: only the modules in it can be shadowed.
        if not locked or not locked.has_location or _GENERIC_NAME.match(parts[0]) or parts[0] == "pip":
            return
        origin = os.path.abspath(origin)
        root = origin.rsplit("/", len(parts) + (spec.submodule_search_locations is not None))[0]
        is_standard_library = root in (os.path.dirname(os.__file__), os.path.dirname(os.__file__) + "/lib-dynload")
        if is_standard_library or os.path.realpath(origin).startswith(self.trusted_prefixes) or is_installer():
            return
        self.reported.append(parts[0])
        name, locked_version = find_distribution(
            self.site_directory, str(locked.origin)[len(self.site_directory) + 1 :]
        )
        version = find_distribution(root, origin[len(root) + 1 :])[1]
        declared = re.search(r"""(?m)^__version__ *= *["']([\w.+!-]+)["']""", read_text(origin))
        record_event(
            "shadowed",
            distribution=name or parts[0],
            locked_version=locked_version,
            version=version or (declared.group(1) if declared else None),
            directory=root,
        )


class BuiltPackageFinder:
    """A finder that prefers built packages to their sources in the project, which lack the compiled parts."""

    def __init__(self, directories: Sequence[str]) -> None:
        self.directories = list(directories)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if path is not None or name in ("test", "tests"):
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, self.directories)
        return spec if spec and spec.loader and spec.origin not in (None, "namespace") else None
