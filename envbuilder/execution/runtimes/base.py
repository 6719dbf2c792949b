"""The `Runtime` protocol, with its parameter and result types."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from envbuilder.errors import MachineError

# Under WSL2 this single device represents every GPU, and there is no /dev/nvidia*.
WSL_DEVICE = Path("/dev/dxg")


class RuntimeNotSetUpError(MachineError):
    """The runtime is not installed or configured, as opposed to being set up and not working."""


class MountError(MachineError):
    """The engine cannot access a directory of this machine."""


@dataclass(frozen=True)
class Mount:
    """A bind mount. `target` defaults to `path`, since a stack's scripts contain their absolute paths."""

    path: Path
    writable: bool = False
    target: Path | None = None


@dataclass(frozen=True)
class ProcessSpec:
    command: Sequence[str]
    env: Mapping[str, str]
    mounts: Sequence[Mount]
    workdir: Path
    timeout_seconds: float
    gpu_uuids: Sequence[str] = ()
    # Default: the runtime's base image.
    image: str | None = None
    # Whether to use the host's network, including loopback.
    network: bool = False
    # The size of /dev/shm. Default: half of the machine's memory. If it cannot be set, this is the minimum.
    shared_memory_bytes: int | None = None


@dataclass(frozen=True)
class BaseSystem:
    """The operating system below a stack. `digest` identifies it, and `image` is a value for `ProcessSpec.image`."""

    digest: str
    search_path: str
    image: str | None = None


@dataclass(frozen=True)
class ProcessResult:
    status: int
    output: str
    out_of_memory: bool = False
    timed_out: bool = False


class Runtime(Protocol):
    name: str
    is_containerized: bool
    # Whether a job sees only the GPUs that it requested.
    isolates_gpus: bool

    def prepare_system(self, base: str | None = None, apt: Sequence[str] = ()) -> BaseSystem:
        """Fetch or build `base` with the packages `apt`, once. `base` defaults to the runtime's base image."""

    @property
    def uid_override(self) -> int | None:
        """The uid that jobs run as, if it cannot be the invoking user's."""

    def run(self, spec: ProcessSpec) -> ProcessResult:
        """Run `spec` to completion. Raise `MachineError` if the process cannot be started or the runtime fails."""

    def attach(self, spec: ProcessSpec) -> int:
        """Run `spec` on the user's standard streams, with no timeout, and return its exit status."""
