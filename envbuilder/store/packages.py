"""The cache of extracted packages that stacks link to. Each is fetched once, across stacks and concurrent runs."""

import shutil
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from envbuilder.errors import MachineError
from envbuilder.resolution.clients.clients import Clients
from envbuilder.resolution.model import CondaPackage, Wheel
from envbuilder.store.checksums import InodeChecksums, VerificationScope, read_inode_checksums
from envbuilder.store.deduplication import deduplicate_files
from envbuilder.store.manifest import Manifest, get_manifest_file, verify_manifest, write_manifest
from envbuilder.store.store import Store
from envbuilder.util.concurrency import ThreadPool, check_interrupt, get_cpu_count
from envbuilder.util.sizes import format_size
from envbuilder.util.temporary_directory import remove_tree
lazy from envbuilder.store.extraction.extractor import extract_package
lazy from envbuilder.store.extraction.package_urls import locate_package
lazy from envbuilder.store.extraction.workers import ExtractionWorker

# From this size on, extracting a wheel in a worker process saves more time than starting the worker costs.
LARGE_WHEEL_BYTES = 40_000_000
_MAX_FETCH_THREADS = 6
# Limited by the workers' memory use.
_MAX_WORKERS = 4
# GPU libraries extract to between 1.5 and 2.1 times their download size.
_EXPANSION_FACTOR = 2


class ExtractedPackage(NamedTuple):
    directory: Path
    manifest: Manifest


def collect_checksums(fetches: Iterable[Future[ExtractedPackage]]) -> InodeChecksums:
    """Return the checksums of the packages' files, for the manifest of a stack that links them."""
    return {**read_inode_checksums(fetch.result().directory) for fetch in fetches}


class PackageCache:
    def __init__(self, store: Store, clients: Clients, exit_stack: ExitStack) -> None:
        self._store = store
        self._clients = clients
        # By the identifier of the thread that uses each.
        self._workers: dict[int, ExtractionWorker] = {}
        self._thread_pool = ThreadPool(_MAX_FETCH_THREADS)
        self._worker_pool = ThreadPool(min(get_cpu_count() + 1, _MAX_WORKERS))
        exit_stack.push(lambda _type, error, _traceback: self._close(error))
        self._lock = threading.Lock()
        self._fetches: dict[str, Future[ExtractedPackage]] = {}
        self._pending_sizes: dict[str, int] = {}
        self._verified: set[str] = set()

    def fetch_packages(self, packages: Sequence[CondaPackage | Wheel]) -> list[Future[ExtractedPackage]]:
        """Return a future for each of `packages`. The largest start first, which minimizes the total time."""
        with self._lock:
            pending = {sha256: fetch for sha256, fetch in self._fetches.items() if not fetch.done()}
            new_packages = [package for package in packages if package.sha256 not in pending]
            new_packages.sort(key=lambda package: -package.size)
            missing_sizes = {
                package.sha256: package.size
                for package in new_packages
                if not get_manifest_file(self._store.claim_package_directory(package.sha256)).exists()
            }
            pending_sizes = {sha256: self._pending_sizes.get(sha256, 0) for sha256 in pending} | missing_sizes
            if missing_sizes:
                self._require_free_space(_EXPANSION_FACTOR * sum(pending_sizes.values()))
            self._pending_sizes = pending_sizes
            self._fetches = pending | {package.sha256: self._submit_fetch(package) for package in new_packages}
            return [self._fetches[package.sha256] for package in packages]

    def _submit_fetch(self, package: CondaPackage | Wheel) -> Future[ExtractedPackage]:
        # Conda's decoders are serialized to save memory, which works only within one process.
        use_worker = isinstance(package, Wheel) and package.size >= LARGE_WHEEL_BYTES
        pool = self._worker_pool if use_worker else self._thread_pool
        return pool.submit(self._fetch_package, package, use_worker=use_worker)

    def _close(self, error: BaseException | None) -> None:
        with self._thread_pool, self._worker_pool:
            self._thread_pool.cancel_tasks(error)
            self._worker_pool.cancel_tasks(error)
        for worker in self._workers.values():
            worker.close()

    def _get_worker(self) -> ExtractionWorker:
        thread_id = threading.get_ident()
        if thread_id not in self._workers or not self._workers[thread_id].is_alive:
            self._workers[thread_id] = ExtractionWorker()
        return self._workers[thread_id]

    def _require_free_space(self, required_bytes: int) -> None:
        if (free_bytes := shutil.disk_usage(self._store.create_directory("packages")).free) < required_bytes:
            raise MachineError(
                f"The disk is too full: the packages need about {format_size(required_bytes)} in {self._store.root}, "
                f"and {format_size(free_bytes)} is free. Run `envbuilder gc`, or set ENVBUILDER_CACHE to a directory "
                "on another disk."
            )

    def _fetch_package(self, package: CondaPackage | Wheel, *, use_worker: bool) -> ExtractedPackage:
        check_interrupt()
        directory = self._store.claim_package_directory(package.sha256)
        with self._store.lock(f"{directory.name}.fetch") as lock_descriptor:
            # Another stack of this run may be linking the files now, which changes their ctimes.
            scope: VerificationScope = "changed-small" if package.sha256 in self._verified else "changed"
            if (manifest := verify_manifest(directory, scope)) is None:
                get_manifest_file(directory).unlink(missing_ok=True)
                remove_tree(directory)
                if use_worker:
                    worker = self._get_worker()  # starts up while the URL is looked up
                    download = locate_package(self._clients, package)
                    checksums = worker.extract_package(download, directory, lock_descriptor)
                else:
                    checksums = extract_package(self._clients.index, locate_package(self._clients, package), directory)
                if package.file.endswith(".whl"):
                    deduplicate_files(directory, self._store.create_directory("twins"))
                manifest = write_manifest(directory, checksums=checksums)
            self._verified.add(package.sha256)
        return ExtractedPackage(directory, manifest)
