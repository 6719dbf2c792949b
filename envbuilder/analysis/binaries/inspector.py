"""Get the facts of a locked package from the catalogue, the cache, its installed files or, last, a download."""

import contextlib
import json
from collections.abc import Callable
from importlib.metadata import distributions
from pathlib import Path

from packaging.utils import canonicalize_name
from pydantic import ValidationError

from envbuilder.analysis.binaries.catalogue import load_catalogue
from envbuilder.analysis.binaries.model import PackageFacts
from envbuilder.resolution.clients.clients import Clients
from envbuilder.resolution.model import CondaPackage, Lock, Wheel
from envbuilder.store.manifest import verify_manifest
from envbuilder.util.concurrency import SingleFlightCache, ThreadPool, check_interrupt, get_cpu_count
from envbuilder.util.files import walk_files, write_text_atomically
from envbuilder.util.progress import Progress
from envbuilder.util.store_layout.layout import get_private_directory, get_store_root
from envbuilder.util.temporary_directory import create_scratch_directory
lazy from envbuilder.analysis.binaries.package import read_package
lazy from envbuilder.store.extraction.extractor import extract_package
lazy from envbuilder.store.extraction.package_urls import locate_package

# Increment this when a change to the reader changes its results.
READER_VERSION = 1


class BinaryInspector:
    def __init__(self, clients: Clients, progress: Progress) -> None:
        self._clients = clients
        self._progress = progress
        self._facts: SingleFlightCache[PackageFacts] = SingleFlightCache()
        self._verified_prefixes: SingleFlightCache[bool] = SingleFlightCache()

    def inspect_lock(self, lock: Lock, prefix: Path | None = None, *, any_python: bool = False) -> list[PackageFacts]:
        """Return the facts of `lock`. With `any_python`, a catalogued wheel also represents other Pythons' wheels."""

        def get_facts(package: CondaPackage | Wheel) -> PackageFacts:
            catalogue = load_catalogue()
            facts = catalogue.find_by_digest(package.sha256)
            if any_python and isinstance(package, Wheel) and not package.vendor:
                facts = facts or catalogue.find_by_release(package.name, package.version)
            return facts or self.inspect_package(package, lock, prefix)

        with ThreadPool(min(get_cpu_count(), 4)) as pool:
            return list(pool.map(get_facts, list_binary_packages(lock, installed=prefix is not None)))

    def inspect_package(self, package: CondaPackage | Wheel, lock: Lock, prefix: Path | None = None) -> PackageFacts:
        key = package.sha256
        return self._facts.get(key, lambda: get_cached_facts(key, lambda: self.measure_package(package, lock, prefix)))

    def measure_package(self, package: CondaPackage | Wheel, lock: Lock, prefix: Path | None = None) -> PackageFacts:
        check_interrupt()
        # The result is cached permanently, so it must not come from a corrupt stack.
        if prefix and self._verified_prefixes.get(prefix, lambda: verify_manifest(prefix) is not None):
            return _read_facts(package, *_list_installed_files(package, prefix))
        activity = self._progress.track_activity(f"reading {package.file} ({package.size / 1e6:.0f} MB)")
        # Not the system's temporary directory, which may be a tmpfs.
        with activity, create_scratch_directory(get_private_directory(get_store_root(), "scratch")) as directory:
            extract_package(self._clients.index, locate_package(self._clients, package), root := directory / "files")
            return _read_facts(package, root, list(walk_files(root)))


def get_cached_facts(key: str, measure: Callable[[], PackageFacts]) -> PackageFacts:
    file = get_private_directory(get_store_root(), "facts") / f"{key}-{READER_VERSION}.json"
    # The second path is that of an unmarked store.
    for cached_file in (file, get_store_root() / f"facts-{READER_VERSION}" / f"{key}.json"):
        with contextlib.suppress(OSError, ValidationError):
            return PackageFacts.model_validate_json(cached_file.read_bytes())
    facts = measure()
    if not facts.damaged:
        write_text_atomically(file, facts.model_dump_json(exclude_defaults=True))
    return facts


def list_binary_packages(lock: Lock, *, installed: bool = False) -> list[CondaPackage | Wheel]:
    """Return the packages that may have binaries, largest first for parallelism. An sdist must be `installed`."""
    # conda-forge's CUDA packages for a target platform are noarch, but contain that platform's libraries.
    conda = [package for package in lock.conda if package.subdir != "noarch" or package.name.endswith("_linux-64")]
    wheels = [
        wheel
        for wheel in lock.wheels
        if not wheel.file.endswith("-any.whl") and (installed or wheel.file.endswith(".whl"))
    ]
    return sorted([*conda, *wheels], key=lambda package: -package.size)


def _read_facts(package: CondaPackage | Wheel, root: Path, paths: list[str]) -> PackageFacts:
    name = package.pypi_name or package.name if isinstance(package, CondaPackage) else package.name
    return read_package(name, package.version, root, paths, package.file)


def _list_installed_files(package: CondaPackage | Wheel, prefix: Path) -> tuple[Path, list[str]]:
    if isinstance(package, CondaPackage):
        return prefix, json.loads((prefix / "conda-meta" / f"{package.stem}.json").read_bytes())["files"]
    site_packages = next(path for path in prefix.glob("lib/python3.*/site-packages") if not path.parent.is_symlink())
    matches = distributions(name=canonicalize_name(package.name), path=[str(site_packages)])
    return site_packages, [str(file) for distribution in matches for file in distribution.files or ()]
