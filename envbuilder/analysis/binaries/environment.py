"""Read the facts of an existing environment, and of the system's CUDA files that it would load."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import Distribution, MetadataNotFound, distributions
from pathlib import Path

from packaging.utils import canonicalize_name

from envbuilder.analysis.binaries.inspector import get_cached_facts
from envbuilder.analysis.binaries.model import PackageFacts
from envbuilder.analysis.binaries.package import is_inspected_path, read_package
from envbuilder.facts import cuda as cuda_facts
from envbuilder.util.files import compute_digest
from envbuilder.util.processes import run_command


def iterate_distributions(search_path: Sequence[str]) -> Iterator[Distribution]:
    """Yield the distributions in `search_path`, skipping the incomplete metadata of interrupted installs."""
    for distribution in distributions(path=list(search_path)):
        try:
            metadata = distribution.metadata
        except MetadataNotFound:
            continue
        if metadata.get("Name") and metadata.get("Version"):
            yield distribution


def list_project_names(search_path: Sequence[str]) -> list[str]:
    """Return the packages that were installed from a local source directory, as `pip install .` does."""
    return [
        canonicalize_name(distribution.name)
        for distribution in iterate_distributions(search_path)
        # A conda package records the directory in which it was built.
        if '"dir_info"' in (distribution.read_text("direct_url.json") or "") and not _is_from_conda(distribution)
    ]


def _is_from_conda(distribution: Distribution) -> bool:
    return (distribution.read_text("INSTALLER") or "conda").strip() == "conda"


def read_installed_packages(prefix: Path, search_path: Sequence[str]) -> list[PackageFacts]:
    installed: dict[str, tuple[str, Path, list[str]]] = {}
    for file in prefix.glob("conda-meta/*.json"):
        record = json.loads(file.read_bytes())
        installed[cuda_facts.get_pypi_name(record["name"])] = record["version"], prefix, record["files"]
    # pip overwrites conda's copy, and an earlier directory shadows a later one.
    for distribution in reversed(list(iterate_distributions(search_path))):
        if record := distribution.read_text("RECORD"):
            name = canonicalize_name(distribution.name)
            if name not in installed or not _is_from_conda(distribution):
                files = [line.rsplit(",", 2)[0].strip('"') for line in record.splitlines()]
                installed[name] = distribution.version, Path(str(distribution.locate_file(""))), files
    return [_read_facts(name, *details) for name, details in installed.items()]


def read_system_packages(sonames: Iterable[str]) -> Iterator[PackageFacts]:
    """Yield each of `sonames` where the loader would find it, with its sibling files, and XLA's ptxas."""
    toolkit = Path(os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda")
    ldconfig = shutil.which("ldconfig", path=f"{os.defpath}:/sbin:/usr/sbin")
    cached_directories = re.findall(r"x86-64.* => (.*)/", run_command([ldconfig, "-p"]).stdout) if ldconfig else []
    directories = dict.fromkeys(
        [*os.environ.get("LD_LIBRARY_PATH", "").split(":"), *cached_directories, str(toolkit / "lib64")]
    )
    for soname in sonames:
        if file := next(
            (file for directory in directories if directory for file in Path(directory).glob(soname)), None
        ):
            stem, _, number = file.name.partition(".so")
            paths = [os.path.relpath(sibling.resolve(), "/") for sibling in file.parent.glob(f"{stem}*.so{number}")]
            yield _read_facts(f"nvidia-{stem.removeprefix('lib')}", f"({file.parent})", Path("/"), paths)
    if ptxas := shutil.which("ptxas", path=f"{os.environ.get('PATH', '')}:{toolkit}/bin"):
        yield _read_facts(
            "nvidia-ptxas", f"({Path(ptxas).parent})", Path("/"), [os.path.relpath(Path(ptxas).resolve(), "/")]
        )


def _read_facts(name: str, version: str, root: Path, files: list[str]) -> PackageFacts:
    paths = sorted(filter(is_inspected_path, files))
    if not paths:
        return PackageFacts(name=name, version=version)
    states = [
        (path, (status := os.stat(root / path)).st_size, status.st_mtime_ns)
        for path in paths
        if os.path.exists(root / path)
    ]
    return get_cached_facts(
        compute_digest(name, version, str(root), states), lambda: read_package(name, version, root, paths)
    )
