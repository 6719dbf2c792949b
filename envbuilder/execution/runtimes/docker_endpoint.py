"""Discovery of the Docker engine that is set up for this user, without connecting to it."""

import os
from dataclasses import dataclass
from pathlib import Path

lazy from docker.context import ContextAPI
lazy from docker.context.config import get_current_context_name

from envbuilder.errors import MachineError
from envbuilder.execution.runtimes.base import RuntimeNotSetUpError

SYSTEM_SOCKET = Path("/var/run/docker.sock")


@dataclass(frozen=True)
class Endpoint:
    """An engine's URL, the instruction for starting it, and the Docker context that names it, if any."""

    url: str
    start_fix: str
    context: str | None = None

    @property
    def client_environment(self) -> dict[str, str]:
        """The variables that point the docker client and the SDK at this endpoint."""
        return {"DOCKER_CONTEXT": self.context} if self.context else {"DOCKER_HOST": self.url}


def find_endpoint() -> Endpoint:
    """Follow DOCKER_HOST, or else the current context, as the docker client does; or else use an existing socket."""
    if url := os.environ.get("DOCKER_HOST"):
        return Endpoint(url, "Start it, or correct or unset DOCKER_HOST.")
    context = os.environ.get("DOCKER_CONTEXT") or get_current_context_name()
    if context and context != "default":
        return _load_context(context)
    start_commands = {
        SYSTEM_SOCKET: "sudo systemctl start docker",
        get_runtime_directory() / "docker.sock": "systemctl --user start docker",
    }
    if not (sockets := [path for path in start_commands if os.path.exists(path)]):
        raise RuntimeNotSetUpError("Docker is not set up: there is no DOCKER_HOST, Docker context or socket.")
    # A user outside the docker group may have a rootless engine beside the system's.
    path = next((path for path in sockets if os.access(path, os.W_OK)), sockets[0])
    return Endpoint(f"unix://{path}", f"Start it with `{start_commands[path]}`.")


def get_runtime_directory() -> Path:
    """Return the directory that holds the sockets of this user's rootless engines."""
    return Path(os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}")


def _load_context(name: str) -> Endpoint:
    """Raise MachineError for a context that cannot be loaded, which the SDK would replace with the system socket."""
    fix = "choose another context with `docker context use`."
    try:
        url = ContextAPI.kwargs_from_context(name).get("base_url")
    except Exception as error:  # the SDK raises Exception itself for a corrupt file
        raise MachineError(f"The Docker context {name} cannot be read: {error}. Recreate it, or {fix}") from None
    if not url:
        raise MachineError(f"The Docker context {name} was not found. Create it, or {fix}")
    return Endpoint(url, f"The Docker context {name} names it. Start it, or {fix}", name)
