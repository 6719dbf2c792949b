"""The base class of Docker and Podman: image lookup and builds, container cleanup and error messages."""

import contextlib
import os
import re
import shlex
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NotRequired, TypedDict

from envbuilder.errors import InputError, MachineError
from envbuilder.execution.runtimes.base import WSL_DEVICE, BaseSystem, MountError, ProcessResult, ProcessSpec
from envbuilder.execution.runtimes.images import build_system_image
from envbuilder.execution.runtimes.owner import OWNER_LABEL, is_orphaned
from envbuilder.matrix.spec.fields import is_path
from envbuilder.util.concurrency import SingleFlightCache
from envbuilder.util.processes import run_if_killed
from envbuilder.util.progress import Progress

_NOBODY_UID = 65534
_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_CANNOT_MOUNT = re.compile("bind source path|mount source path|mounts denied|statfs ", re.IGNORECASE)
_MOUNT_FIX = (
    "The engine cannot mount that directory: it is confined or remote, or the directory is on NFS. If it is in the "
    "store, pass --images, which keeps stacks in images and a job's files in TMPDIR, or set ENVBUILDER_CACHE to a "
    "directory that the engine can access. --runtime host mounts nothing."
)
# The OCI runtime (runc, then crun) cannot find a file of the driver that a CDI spec lists.
_STALE_CDI_SPEC = re.compile(
    r"(fulfil mount request|error mounting|cannot stat|stat'ing file|failed to stat CDI host device)"
    r".*(nvidia|libcuda|libnv|/wsl/|/dev/dri/).*no such file",
    re.IGNORECASE,
)
_STALE_CDI_FIX = (
    "The CDI spec is stale, as after a driver update: it lists a file that no longer exists. Run "
    "`sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`, and delete any older NVIDIA spec in /etc/cdi "
    "or /var/run/cdi."
)
_FIXES = {
    "could not select device driver|failed to discover GPU vendor": (
        "Install the NVIDIA Container Toolkit, run `sudo nvidia-ctk runtime configure --runtime=docker` and "
        "restart Docker; or pass --runtime host."
    ),
    "unresolvable CDI|CDI device injection failed|setting up CDI": (
        "Install the NVIDIA Container Toolkit (1.15 or later) and, again after each driver update, run "
        "`sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`; or pass --runtime host."
    ),
    "nvidia-container-cli.*(cgroup|bpf_prog)": (
        "Rootless Docker needs `nvidia-ctk config --set nvidia-container-cli.no-cgroups --in-place`."
    ),
    "version mismatch": "The NVIDIA driver was updated while it was loaded; reboot.",
    "subuid|insufficient UIDs": "Ask for a range in /etc/subuid and /etc/subgid, or pass --runtime apptainer or host.",
}


class ImageDetails(TypedDict):
    """The part of `image inspect` that Docker and Podman have in common."""

    Id: str
    Config: dict[str, list[str] | None]
    RepoDigests: NotRequired[list[str] | None]


class ContainerSummary(TypedDict):
    """The part of a row of `ps` that Docker and Podman have in common."""

    Id: str
    State: str
    Labels: dict[str, str]


class ContainerEngine(ABC):
    """A runtime that can build images."""

    name: str
    is_containerized = True
    isolates_gpus = not os.path.exists(WSL_DEVICE)

    def __init__(self, base: str, progress: Progress, build_network: str | None = None) -> None:
        self.base = base
        # The variables with which the engine's command-line client reaches this engine.
        self.client_environment: dict[str, str] = {}
        self._progress = progress
        self._build_network = build_network
        self._images: SingleFlightCache[ImageDetails] = SingleFlightCache()
        self._cleanups: SingleFlightCache[None] = SingleFlightCache()

    def prepare_system(self, base: str | None = None, apt: Sequence[str] = ()) -> BaseSystem:
        name = base or self.base
        self._cleanups.get("orphans", self._remove_orphans)
        image = self._get_image(name)
        if packages := tuple(sorted(set(apt))):
            image = self._images.get((name, packages), lambda: self._add_packages(name, packages))
        variables = dict(variable.partition("=")[::2] for variable in image["Config"].get("Env") or [])
        return BaseSystem(image["Id"], variables.get("PATH", _DEFAULT_PATH), image["Id"])

    @property
    def uid_override(self) -> int | None:
        return _NOBODY_UID if os.getuid() == 0 and not self.is_rootless else None

    def has_image(self, tag: str) -> bool:
        return self._find_image(tag) is not None

    def get_pinned_base(self) -> str:
        """Return `base` with its registry digest appended, or unchanged if the image did not come from a registry."""
        repository = _get_repository(self.base)
        digests = self._get_image(self.base).get("RepoDigests") or []
        digest = next((name.partition("@")[2] for name in digests if _get_repository(name) == repository), None)
        return f"{self.base}@{digest}" if digest and "@" not in self.base else self.base

    @property
    @abstractmethod
    def is_rootless(self) -> bool: ...

    @abstractmethod
    def run(self, spec: ProcessSpec) -> ProcessResult: ...

    @abstractmethod
    def attach(self, spec: ProcessSpec) -> int: ...

    @abstractmethod
    def tag(self, image: str, name: str) -> None: ...

    @abstractmethod
    def push(self, name: str) -> None: ...

    @abstractmethod
    def _find_image(self, name: str) -> ImageDetails | None: ...

    @abstractmethod
    def _pull_image(self, name: str) -> str:
        """Pull `name` and return its local name or ID."""

    @abstractmethod
    def _list_owned_containers(self) -> list[ContainerSummary]:
        """List the containers that have `OWNER_LABEL`, including stopped ones."""

    @abstractmethod
    def _remove_container(self, container: str) -> None:
        """Remove `container` and ignore failures: a later run removes it as an orphan."""

    @abstractmethod
    def _get_removal_command(self, container: str) -> list[str]: ...

    @property
    def _container_user(self) -> str:
        # Under a rootless engine the container's root is the invoking user, and no other uid can write our directories.
        user = "0:0" if self.is_rootless else f"{os.getuid()}:{os.getgid()}"
        return f"{_NOBODY_UID}:{_NOBODY_UID}" if self.uid_override else user

    def _list_device_groups(self, spec: ProcessSpec) -> list[str]:
        nodes = [node for node in os.scandir("/dev") if node.name.startswith(("nvidia", WSL_DEVICE.name))]
        groups = {str(node.stat().st_gid) for node in nodes} - {"0"}
        return sorted(groups) if spec.gpu_uuids and not self.is_rootless else []

    @contextlib.contextmanager
    def _reserve_container_name(self) -> Iterator[str]:
        """Yield a unique name. Its container is removed when the block exits, or when this process is killed."""
        name = f"envbuilder-{uuid.uuid4().hex[:16]}"
        command = shlex.join(self._get_removal_command(name))
        # Twice, as the engine may still be creating it.
        with run_if_killed(f"{command}; sleep 5; {command}"):
            try:
                yield name
            finally:
                self._remove_container(name)

    def _create_error(self, output: str) -> MachineError:
        message = f"{self.name.title()} failed: {output.rstrip('.')}."
        if _STALE_CDI_SPEC.search(output):
            return MachineError(f"{message} {_STALE_CDI_FIX}")
        if _CANNOT_MOUNT.search(output):
            return MountError(f"{message} {_MOUNT_FIX}")
        fix = next((fix for pattern, fix in _FIXES.items() if re.search(pattern, output)), None)
        return MachineError(f"{message} {fix}" if fix else message)

    def _remove_orphans(self) -> None:
        for container in self._list_owned_containers():
            if is_orphaned(container["Labels"][OWNER_LABEL], running=container["State"] == "running"):
                self._remove_container(container["Id"])

    def _get_image(self, name: str) -> ImageDetails:
        return self._images.get(name, lambda: self._fetch_image(name))

    def _fetch_image(self, name: str) -> ImageDetails:
        if is_path(name):
            raise InputError(f"The base {name} is a file or directory, which only the apptainer runtime can use.")
        try:
            if image := self._find_image(name):
                return image
            with self._progress.track_activity(f"pulling {name}"):
                return self._require_image(self._pull_image(name))
        except MachineError as error:
            raise MachineError(
                f"The base image {name} is unavailable. Select another with `base:` or --base. {error}"
            ) from None

    def _add_packages(self, base: str, apt: Sequence[str]) -> ImageDetails:
        return self._require_image(build_system_image(self, base, apt, self._build_network, self._progress))

    def _require_image(self, name: str) -> ImageDetails:
        if image := self._find_image(name):
            return image
        raise MachineError(f"The image {name} was removed immediately after it was pulled or built.")


def get_gpu_ids(spec: ProcessSpec) -> list[str]:
    """Return the GPUs to request. Under WSL2 only `all` is supported, and CUDA_VISIBLE_DEVICES selects among them."""
    return list(spec.gpu_uuids) if ContainerEngine.isolates_gpus or not spec.gpu_uuids else ["all"]


def get_cdi_devices(spec: ProcessSpec) -> list[str]:
    return [f"nvidia.com/gpu={name}" for name in get_gpu_ids(spec)]


def get_toolkit_environment(gpu_uuids: Sequence[str] = ()) -> dict[str, str]:
    """Return the variables for NVIDIA's hook. Those of a CUDA base image request every GPU and a minimum driver."""
    return {"NVIDIA_VISIBLE_DEVICES": ",".join(gpu_uuids) or "void", "NVIDIA_DISABLE_REQUIRE": "true"}


def _get_repository(name: str) -> str:
    return re.sub(r"^(docker\.io/)?(library/)?|(:[^/@]*)?(@.*)?$", "", name)
