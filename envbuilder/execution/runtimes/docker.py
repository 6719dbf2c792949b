"""The Docker runtime: unprivileged containers, through the Docker SDK."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, cast, override

lazy import docker
lazy import yaml
lazy from docker.errors import APIError, DockerException, ImageNotFound
lazy from docker.types import DeviceRequest, LogConfig, Mount
lazy from docker.utils import parse_repository_tag
lazy from urllib3.exceptions import HTTPError

from envbuilder.errors import MachineError
from envbuilder.execution.runtimes.base import ProcessResult, ProcessSpec
from envbuilder.execution.runtimes.docker_endpoint import Endpoint, find_endpoint
from envbuilder.execution.runtimes.engine import (
    ContainerEngine,
    ContainerSummary,
    ImageDetails,
    get_cdi_devices,
    get_gpu_ids,
    get_toolkit_environment,
)
from envbuilder.execution.runtimes.owner import OWNER_LABEL, get_owner_label
from envbuilder.execution.runtimes.process import is_interactive
from envbuilder.util.concurrency import wait_until
from envbuilder.util.http_client import log_request
from envbuilder.util.processes import log_command, run_in_foreground
from envbuilder.util.progress import Progress

_REMOVAL_SCRIPT = "import docker, sys; docker.from_env().api.remove_container(sys.argv[1], v=True, force=True)"


class DockerRuntime(ContainerEngine):
    name = "docker"

    def __init__(self, base: str, progress: Progress, build_network: str | None = None) -> None:
        super().__init__(base, progress, build_network)
        endpoint = find_endpoint()
        self.client_environment = endpoint.client_environment
        try:
            environment = os.environ | self.client_environment
            self.client: Any = docker.from_env(environment=environment, timeout=30, max_pool_size=64)
            self._engine_info = self.client.info()
        except (DockerException, OSError, ValueError) as error:
            raise MachineError(_describe_connection_error(endpoint, error)) from None
        self.client.api.timeout = 600  # a busy engine can take minutes to respond
        self.client.api.hooks["response"].append(_log_response)

    @property
    @override
    def is_rootless(self) -> bool:
        return self._has_security_option("rootless")

    @override
    def tag(self, image: str, name: str) -> None:
        with self._translate_errors():
            self.client.images.get(image).tag(*parse_repository_tag(name))

    @override
    def push(self, name: str) -> None:
        repository, tag = parse_repository_tag(name)
        with self._translate_errors():
            for event in self.client.images.push(repository, tag or "latest", stream=True, decode=True):
                if "error" in event:
                    raise MachineError(f"Pushing {name} failed: {event['error']}")

    def create_container(self, spec: ProcessSpec, name: str | None = None, *, attached: bool = False) -> Any:
        gpus, devices = get_gpu_ids(spec), get_cdi_devices(spec)
        requests = [DeviceRequest(device_ids=gpus, capabilities=[["gpu"]])] if gpus else []
        if gpus and self._cdi_devices.issuperset(devices):
            gpus, requests = [], [DeviceRequest(driver="cdi", device_ids=devices)]
        log_command(spec.command)
        return self.client.containers.create(
            spec.image or self.prepare_system().image,
            name=name,
            entrypoint=list(spec.command),
            command=[],
            environment={**get_toolkit_environment(gpus), **spec.env},
            working_dir=str(spec.workdir),
            mounts=[
                Mount(str(mount.target or mount.path), str(mount.path), "bind", read_only=not mount.writable)
                for mount in spec.mounts
            ],
            user=self._container_user,
            group_add=self._list_device_groups(spec),
            userns_mode="host" if self._has_security_option("userns") else None,
            cap_drop=["ALL"],
            # Relabelling would change the user's own files, and the driver's nodes cannot be relabelled.
            security_opt=["no-new-privileges", *(["label=disable"] if self._has_security_option("selinux") else [])],
            network_mode="host" if spec.network else "none",
            shm_size=spec.shared_memory_bytes or self._engine_info["MemTotal"] // 2,
            device_requests=requests,
            log_config=LogConfig(type="none" if attached else "json-file"),
            init=attached,  # so that Ctrl-C ends a program that has no handler for it
            stdin_open=attached,
            tty=attached and is_interactive(),
            labels={OWNER_LABEL: get_owner_label()},
        )

    @override
    def run(self, spec: ProcessSpec) -> ProcessResult:
        with self._translate_errors(), self._reserve_container_name() as name:
            container = self.create_container(spec, name)
            container.start()
            wait_until(lambda: _has_stopped(container), spec.timeout_seconds)
            state = container.attrs["State"]
            if container.status not in ("running", "exited"):
                raise MachineError(f"The container exited without a status: Docker reports it as {container.status}.")
            output = container.logs(tail=200).decode("utf-8", "replace")
            return ProcessResult(state["ExitCode"], output, state["OOMKilled"], timed_out=state["Running"])

    @override
    def attach(self, spec: ProcessSpec) -> int:
        with self._translate_errors(), self._reserve_container_name() as name:
            container = self.create_container(spec, name, attached=True)
            # The client handles the terminal's modes and size.
            status = run_in_foreground(
                ["docker", "start", "--attach", "--interactive", name], env=os.environ | self.client_environment
            )
            container.reload()
            if container.status == "created":
                raise self._create_error(container.attrs["State"]["Error"] or "the container did not start")
            return status

    @cached_property
    def _cdi_devices(self) -> set[str]:
        """The devices in the engine's CDI specs. It lists their directories only when CDI is enabled."""
        devices = set()
        for file in (file for path in self._engine_info.get("CDISpecDirs") or [] for file in Path(path).glob("*")):
            # The engine also ignores a spec that it cannot read.
            with contextlib.suppress(OSError, yaml.YAMLError, LookupError, TypeError):
                if file.suffix in (".json", ".yaml"):
                    spec = yaml.safe_load(file.read_bytes())
                    devices |= {f"{spec['kind']}={device['name']}" for device in spec["devices"]}
        return devices

    def _has_security_option(self, security_option: str) -> bool:
        return f"name={security_option}" in ",".join(self._engine_info.get("SecurityOptions") or [])

    @override
    def _find_image(self, name: str) -> ImageDetails | None:
        with self._translate_errors(), contextlib.suppress(ImageNotFound):
            return cast(ImageDetails, self.client.api.inspect_image(name))
        return None

    @override
    def _pull_image(self, name: str) -> str:
        with self._translate_errors():
            return str(self.client.images.pull(name).id)

    @override
    def _list_owned_containers(self) -> list[ContainerSummary]:
        with self._translate_errors():
            return list(self.client.api.containers(all=True, filters={"label": OWNER_LABEL}))

    @override
    def _remove_container(self, container: str) -> None:
        with contextlib.suppress(OSError):
            self.client.api.remove_container(container, v=True, force=True)

    @override
    def _get_removal_command(self, container: str) -> list[str]:
        assignments = [f"{name}={value}" for name, value in self.client_environment.items()]
        return ["env", *assignments, sys.executable, "-c", _REMOVAL_SCRIPT, container]

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except APIError as error:
            raise self._create_error(str(error.explanation or error)) from None
        except (DockerException, HTTPError, OSError) as error:
            raise MachineError(f"The Docker engine stopped responding ({type(error).__name__}).") from None


def _has_stopped(container: Any) -> bool:
    container.reload()
    return bool(container.status != "running")


def _log_response(response: Any, **_: object) -> None:
    """Log a request to the engine, unless it only polls a container's state."""
    if not re.search(r"/containers/\w+/json$", response.url):
        log_request(response.request.method, response.url)


def _describe_connection_error(endpoint: Endpoint, error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:  # the SDK, requests and urllib3 each wrap it
        error = cause
    subject = f"The Docker engine at {endpoint.url}"
    if isinstance(error, PermissionError):
        return f"{subject} denies access to this user. Run `sudo usermod -aG docker $USER` and log in again."
    return f"{subject} is not responding ({error}). {endpoint.start_fix}"
