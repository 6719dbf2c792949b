"""Lock each catalogued release and read its binaries."""

import json
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packaging.version import Version

from envbuilder.analysis.binaries.catalogue import CatalogueEntry
from envbuilder.analysis.binaries.inspector import BinaryInspector, list_binary_packages
from envbuilder.analysis.binaries.model import PackageFacts
from envbuilder.errors import ResolutionError
from envbuilder.facts import cuda as cuda_facts
from envbuilder.facts.loader import load_shipped_yaml
from envbuilder.facts.recipes import get_framework_name, is_in_range, load_recipes
from envbuilder.matrix.plan.request import StackRequest
from envbuilder.resolution.candidates import Candidate, CandidateFinder
from envbuilder.resolution.clients.clients import Clients
from envbuilder.resolution.lock_file import load_current_lock, resolve_and_save_lock
from envbuilder.resolution.model import LockedPackage
from envbuilder.resolution.resolver import list_available_pythons
from envbuilder.util.concurrency import cancel_on_error, get_cpu_count
from envbuilder.util.progress import Progress
from envbuilder.util.store_layout.layout import get_private_directory, get_store_root

type Measurement = tuple[CatalogueEntry, dict[str, PackageFacts]]


def measure_releases(clients: Clients, progress: Progress) -> list[Measurement]:
    inspector = BinaryInspector(clients, progress)

    def measure_release(candidate: Candidate) -> Measurement | None:
        extra = f"[{candidate.build_source.extra}]" if candidate.build_source.extra else ""
        pin = f"{candidate.name}{extra}=={candidate.version}"
        # Without repairs, DGL's entry excludes torch, which has entries of its own.
        request = StackRequest(packages=(pin,), sources=("pypi",), repair=not candidate.recipe.host)
        directory = get_private_directory(get_store_root(), "catalogue-locks") / request.digest
        try:
            lock = load_current_lock(directory, request) or resolve_and_save_lock(directory, request, clients)
        except ResolutionError as error:
            progress.log_message(f"skipped {pin}: {error}")
            return None
        build = next(build for build in lock.builds if build.framework == candidate.recipe.name)
        packages = [package for package in list_binary_packages(lock) if _is_gpu_relevant(package, build.framework)]
        facts = {package.sha256: inspector.inspect_package(package, lock) for package in packages}
        progress.log_message(f"measured {pin}")
        entry = CatalogueEntry(
            build=build,
            pythons=tuple(sorted(candidate.pythons, key=Version)),
            cuda_libraries=lock.cuda_libraries,
            repairs=lock.repairs,
            versions=lock.packages,
            digests=tuple(facts),
        )
        return entry, facts

    with cancel_on_error(ThreadPoolExecutor(get_cpu_count() + 1)) as pool:
        return list(filter(None, pool.map(measure_release, _iterate_releases(clients))))


def _is_gpu_relevant(package: LockedPackage, framework: str) -> bool:
    is_cuda = cuda_facts.is_conda_library(package.name) or package.name.startswith(("nvidia-", "triton"))
    return is_cuda or package.name.startswith(framework) or get_framework_name(package.name) == framework


def _iterate_releases(clients: Clients) -> Iterator[Candidate]:
    finder = CandidateFinder(clients, list_available_pythons(StackRequest(), clients), None)
    for framework, ranges in load_shipped_yaml(Path(__file__).with_name("releases.yaml")).items():
        selected = {}
        for candidate in sorted(
            finder.find_candidates(load_recipes()[framework], "pypi", None, None),
            key=lambda candidate: candidate.version,
        ):
            release = str(candidate.version)
            if candidate.pythons and not candidate.version.is_prerelease and is_in_range(release, ranges["range"]):
                series = candidate.version.release[:2] if is_in_range(release, ranges["last_patch_only"]) else release
                selected[candidate.name, candidate.build_source.extra, series] = candidate
        yield from (candidate for candidate in selected.values() if candidate.name != "tensorflow-cpu")


def write_catalogue(measurements: list[Measurement], file: Path) -> None:
    members: dict[str, str] = {}
    wheels = {}
    for framework in {entry.build.framework for entry, _ in measurements}:
        entries = [entry.model_dump() for entry, _ in measurements if entry.build.framework == framework]
        members[f"builds/{framework}.json"] = json.dumps(entries)
    for sha256, facts in (item for _, by_digest in measurements for item in by_digest.items()):
        members[f"packages/{sha256}.json"] = facts.model_dump_json(exclude_defaults=True)
        if facts.file.endswith(".whl"):
            wheels[f"{facts.name}=={facts.version}"] = sha256
    members["wheels.json"] = json.dumps(wheels, sort_keys=True)
    with zipfile.ZipFile(file, "w") as archive:
        for name, text in sorted(members.items()):
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED, 9)
