"""The scratch directories, caches, mounts and device variables that all jobs on this machine need."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from envbuilder.execution.gpus import Gpu, find_driver_libraries
from envbuilder.execution.runtimes.base import Mount, MountError, ProcessSpec, Runtime
from envbuilder.facts.workloads import compute_workload_code_digest
from envbuilder.resolution.environment import DRIVER_DIRECTORIES
from envbuilder.store.store import Store
from envbuilder.util.concurrency import SingleFlightCache
from envbuilder.util.files import WORKLOADS_DIRECTORY, compute_digest
from envbuilder.util.temporary_directory import remove_tree


@dataclass(frozen=True)
class Launcher:
    """A runtime, and the store from which its jobs get their directories."""

    store: Store
    runtime: Runtime
    # Whether the stacks are in images, so that jobs need not mount the store.
    uses_images: bool = False
    _mountable_store_cache: SingleFlightCache[Store] = field(
        default_factory=SingleFlightCache, init=False, repr=False, compare=False
    )

    @property
    def mountable_store(self) -> Store:
        """The store for job mounts other than the stack: a temporary one if `runtime` cannot mount `store`."""
        return (
            self._mountable_store_cache.get("store", self._select_mountable_store) if self.uses_images else self.store
        )

    @contextmanager
    def create_scratch_directory(self) -> Iterator[Path]:
        with self.mountable_store.create_scratch_directory() as directory:
            yield self.change_owner(directory)

    def change_owner(self, path: Path) -> Path:
        """Make the job's user the owner of `path`, and return `path`."""
        if (uid := self.runtime.uid_override) is not None:
            os.chown(path, uid, uid, follow_symlinks=False)
        return path

    def create_cache_directory(self, directory: Path | str) -> Path:
        """Create a cache under `directory` for this runtime only, so the host never runs what a container wrote."""
        relative_path = (self.store.root / directory).relative_to(self.store.root)
        return self.change_owner(self.mountable_store.create_directory(relative_path, self.runtime.name))

    def list_common_mounts(self, scratch_directory: Path) -> list[Mount]:
        return [
            self._create_workloads_mount(),
            Mount(scratch_directory, writable=True),
            Mount(self.create_cache_directory("jit"), writable=True),
        ]

    def get_device_environment(self, gpus: Sequence[Gpu], stack_env: Mapping[str, str]) -> dict[str, str]:
        """Return the variables that expose `gpus` to a job, or that hide every GPU if `gpus` is empty."""
        if not gpus:
            return {"CUDA_VISIBLE_DEVICES": ""}
        library_path = stack_env.get("LD_LIBRARY_PATH", ":".join(DRIVER_DIRECTORIES))
        env = {
            "CUDA_CACHE_PATH": str(self.create_cache_directory("jit")),
            "CUDA_CACHE_MAXSIZE": str(4 * 2**30),
            "TF_FORCE_GPU_ALLOW_GROWTH": "true",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "LD_LIBRARY_PATH": ":".join(filter(None, [library_path, *self._link_driver_libraries()])),
        }
        if not self.runtime.isolates_gpus:
            env["CUDA_VISIBLE_DEVICES"] = ",".join(gpu.uuid for gpu in gpus)
        return env

    def _select_mountable_store(self) -> Store:
        try:
            with self.store.create_scratch_directory() as directory:
                self.runtime.run(ProcessSpec(["true"], {}, [Mount(directory)], Path("/"), 120))
        except MountError:
            temporary_directory = Path(tempfile.mkdtemp(prefix="envbuilder-"))
            weakref.finalize(self, remove_tree, temporary_directory)
            return Store(temporary_directory)
        return self.store

    def _create_workloads_mount(self) -> Mount:
        if self.runtime.uid_override is None and self.mountable_store is self.store:
            return Mount(WORKLOADS_DIRECTORY)
        # The originals may be unreadable to the job's user (a strict umask), or as unmountable as the store.
        copy = self.mountable_store.create_directory("workloads") / compute_workload_code_digest()[:16]
        with self.store.lock("workloads"):
            if not (copy / "catalog.yaml").exists():
                shutil.copytree(WORKLOADS_DIRECTORY, copy, ignore=shutil.ignore_patterns("*.yaml"), dirs_exist_ok=True)
                for path in (copy, *copy.rglob("*")):
                    path.chmod(0o755)
                shutil.copyfile(WORKLOADS_DIRECTORY / "catalog.yaml", copy / "catalog.yaml")
        return Mount(copy, target=WORKLOADS_DIRECTORY)

    def _link_driver_libraries(self) -> list[str]:
        """Return a directory of links to only the driver's libraries, to exclude the rest of LD_LIBRARY_PATH."""
        files = [] if self.runtime.is_containerized else find_driver_libraries()
        if not files:
            return []
        directory = self.store.create_directory("driver", compute_digest(list(map(str, files)))[:16])
        with self.store.lock("driver"):
            for file in files:
                if not (directory / file.name).is_symlink():
                    (directory / file.name).symlink_to(file)
        return [str(directory)]
