"""The Podman runtime. It uses the command-line client, because the API socket can silently ignore a GPU request."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from copy import replace
from pathlib import Path
from typing import Any, override

from envbuilder.errors import MachineError
from envbuilder.execution.runtimes.base import ProcessResult, ProcessSpec, RuntimeNotSetUpError
from envbuilder.execution.runtimes.docker_endpoint import get_runtime_directory
from envbuilder.execution.runtimes.engine import (
    ContainerEngine,
    ContainerSummary,
    ImageDetails,
    get_cdi_devices,
    get_toolkit_environment,
)
from envbuilder.execution.runtimes.owner import OWNER_LABEL, get_owner_label
from envbuilder.execution.runtimes.process import (
    ENTRYPOINT,
    format_mount_options,
    get_last_line,
    is_interactive,
    pass_environment,
    run_process,
)
from envbuilder.util.processes import CommandTimeoutError, run_command, run_in_foreground
from envbuilder.util.progress import Progress

SYSTEM_SOCKET = Path("/run/podman/podman.sock")
_CLIENT = ("podman", "--log-level=error")
_QUERY_TIMEOUT_SECONDS = 600
_COMMON_OPTIONS = (
    "--pull=never",
    "--cap-drop=all",
    "--security-opt=no-new-privileges",
    "--security-opt=label=disable",
    "--preserve-fds=1",
    # Podman's own defaults would pass on proxies and copy the output to the journal.
    "--http-proxy=false",
    "--log-driver=none",
    "--no-healthcheck",
    "--detach-keys=",
)


class PodmanRuntime(ContainerEngine):
    name = "podman"

    def __init__(self, base: str, progress: Progress, build_network: str | None = None) -> None:
        super().__init__(base, progress, build_network)
        if not shutil.which("podman"):
            sockets = filter(os.path.exists, (SYSTEM_SOCKET, get_runtime_directory() / "podman/podman.sock"))
            if endpoint := os.environ.get("CONTAINER_HOST") or next(sockets, None):
                raise MachineError(f"Podman is set up at {endpoint}, but `podman` is not on PATH. Install it.")
            raise RuntimeNotSetUpError("Podman is not installed.")
        result = run_process([*_CLIENT, "info", "--format={{json .Host}}"], 60)
        output = get_last_line(result.output)
        if result.status or result.timed_out or not output.startswith("{"):
            reason = self._create_error(output or "no output")
            fix = "Correct or unset CONTAINER_HOST" if os.environ.get("CONTAINER_HOST") else "Repair the installation"
            raise MachineError(f"Podman is not responding. {reason} {fix}, so that `podman info` succeeds.")
        self._host_info = json.loads(output)
        if self._host_info["serviceIsRemote"]:
            raise MachineError(
                "Podman is a client of a remote service, which cannot run this machine's stacks. Unset CONTAINER_HOST "
                "and CONTAINER_CONNECTION, or `remote` in containers.conf."
            )

    @property
    @override
    def is_rootless(self) -> bool:
        return bool(self._host_info["security"]["rootless"])

    @override
    def tag(self, image: str, name: str) -> None:
        self._run_client("tag", image, name)

    @override
    def push(self, name: str) -> None:
        self._run_client("push", name)

    @override
    def run(self, spec: ProcessSpec) -> ProcessResult:
        with self._prepare_command(spec) as (name, command, descriptor):
            result = run_process(command, spec.timeout_seconds, pass_fds=[descriptor])
            state = self._get_state(name)
        # The client's status is the job's only if the engine recorded the same exit code.
        if not state or not (result.timed_out or (not state["Running"] and state["ExitCode"] == result.status >= 0)):
            raise self._create_error(get_last_line(result.output) or "the container exited without a status")
        return replace(result, out_of_memory=state["OOMKilled"])

    @override
    def attach(self, spec: ProcessSpec) -> int:
        with self._prepare_command(spec, "--interactive", f"--tty={is_interactive()}") as (name, command, descriptor):
            status = run_in_foreground(command, pass_fds=[descriptor])
            if not self._get_state(name):
                raise MachineError("Podman could not start the container.")
        return status

    @contextlib.contextmanager
    def _prepare_command(self, spec: ProcessSpec, *extra_options: str) -> Iterator[tuple[str, list[str], int]]:
        """Yield the container's name, the command that runs it, and the descriptor that the command must inherit."""
        image = spec.image or self.prepare_system().digest
        # A rootless container would otherwise lose the groups that give this user the GPU or shared data.
        groups = ["keep-groups"] if self.is_rootless else self._list_device_groups(spec)
        options = [
            f"--label={OWNER_LABEL}={get_owner_label()}",
            f"--user={self._container_user}",
            f"--workdir={spec.workdir}",
            f"--network={'host' if spec.network else 'none'}",
            f"--shm-size={spec.shared_memory_bytes or self._host_info['memTotal'] // 2}",
            f"--entrypoint={json.dumps(ENTRYPOINT)}",
            *(f"--group-add={group}" for group in groups),
            *(f"--device={device}" for device in get_cdi_devices(spec)),
            *(f"--env={name}={value}" for name, value in get_toolkit_environment().items()),
            *format_mount_options(spec.mounts),
        ]
        if "pids" in (self._host_info["cgroupControllers"] or []):
            options.append("--pids-limit=-1")  # the default, 2048 threads, is too few for a large machine
        with self._reserve_container_name() as name, pass_environment(spec.env) as (command_prefix, descriptor):
            client = [*_CLIENT, "run", f"--name={name}", *_COMMON_OPTIONS, *options, *extra_options]
            yield name, [*command_prefix, *client, image, *spec.command], descriptor

    def _get_state(self, container: str) -> dict[str, Any] | None:
        """Return the state of `container`, or None if it never started."""
        result = run_command([*_CLIENT, "container", "inspect", container], timeout_seconds=_QUERY_TIMEOUT_SECONDS)
        state = None if result.returncode else json.loads(result.stdout)[0]["State"]
        return state if state and not state["StartedAt"].startswith("0001") else None

    def _run_client(self, *arguments: str) -> str:
        result = run_command([*_CLIENT, *arguments])
        if result.returncode:
            raise self._create_error(get_last_line(result.stderr))
        return result.stdout

    @override
    def _find_image(self, name: str) -> ImageDetails | None:
        result = run_command([*_CLIENT, "image", "inspect", name], timeout_seconds=_QUERY_TIMEOUT_SECONDS)
        return None if result.returncode else json.loads(result.stdout)[0]

    @override
    def _pull_image(self, name: str) -> str:
        # Resolve a short name as Docker does; Podman would prompt for a registry.
        first, slash, _ = name.partition("/")
        has_registry = slash and ("." in first or ":" in first or first == "localhost")
        return get_last_line(self._run_client("pull", "--quiet", name if has_registry else f"docker.io/{name}"))

    @override
    def _list_owned_containers(self) -> list[ContainerSummary]:
        return list(json.loads(self._run_client("ps", "--all", f"--filter=label={OWNER_LABEL}", "--format=json")))

    @override
    def _remove_container(self, container: str) -> None:
        with contextlib.suppress(OSError, CommandTimeoutError):
            run_command(self._get_removal_command(container), timeout_seconds=120, cancellable=False)

    @override
    def _get_removal_command(self, container: str) -> list[str]:
        return [*_CLIENT, "rm", "--force", "--time=0", "--volumes", container]
