"""The host runtime, which runs an installed stack without a container."""

import os
import platform
import shutil
from collections.abc import Sequence

from envbuilder.errors import MachineError
from envbuilder.execution.runtimes.apt import require_installed
from envbuilder.execution.runtimes.base import BaseSystem, ProcessResult, ProcessSpec
from envbuilder.execution.runtimes.process import run_process
from envbuilder.util.concurrency import SingleFlightCache
from envbuilder.util.processes import run_in_foreground
from envbuilder.util.sizes import format_size

_SYSTEM_DIRECTORIES = ("/bin", "/usr/bin", "/usr/local/bin")


class HostRuntime:
    name = "host"
    is_containerized = False
    isolates_gpus = False
    uid_override = None

    def __init__(self) -> None:
        self._packages: SingleFlightCache[list[str]] = SingleFlightCache()

    def prepare_system(self, base: str | None = None, apt: Sequence[str] = ()) -> BaseSystem:
        # A tool that the stack lacks must not come from the user's own environment, with its own frameworks.
        directories = [
            path for path in os.get_exec_path() if path in _SYSTEM_DIRECTORIES or not os.path.exists(f"{path}/python3")
        ]
        packages = self._packages.get(tuple(apt), lambda: require_installed(apt)) if apt else []
        machine = f"{platform.node()} {platform.release()} {os.confstr('CS_GNU_LIBC_VERSION')}"
        return BaseSystem(" ".join([machine, *packages]), ":".join(directories))

    def run(self, spec: ProcessSpec) -> ProcessResult:
        # No death signal is needed: the agent asks the kernel for one itself.
        return run_process(spec.command, spec.timeout_seconds, env=self._prepare_environment(spec), cwd=spec.workdir)

    def attach(self, spec: ProcessSpec) -> int:
        return run_in_foreground(spec.command, env=self._prepare_environment(spec), cwd=spec.workdir)

    def _prepare_environment(self, spec: ProcessSpec) -> dict[str, str]:
        if spec.shared_memory_bytes:
            require_shared_memory(spec.shared_memory_bytes, shutil.disk_usage("/dev/shm").total, self.name)
        return build_gpu_environment(spec)


def build_gpu_environment(spec: ProcessSpec) -> dict[str, str]:
    """Return the job's environment for a runtime that does not isolate GPUs."""
    return {"CUDA_VISIBLE_DEVICES": ",".join(spec.gpu_uuids), **spec.env} if spec.gpu_uuids else dict(spec.env)


def require_shared_memory(required: int, available: int, runtime: str) -> None:
    if required > available:
        raise MachineError(
            f"`shm` is {format_size(required, binary=True)}, but /dev/shm has {format_size(available, binary=True)} "
            f"and the {runtime} runtime cannot enlarge it. Reduce `shm`, or pass --runtime docker or podman."
        )
