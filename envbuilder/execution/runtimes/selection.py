"""The table of runtimes, and the selection of one by name or with `auto`."""

from collections.abc import Callable, Mapping

from envbuilder.errors import InputError, MachineError
from envbuilder.execution.runtimes.apptainer import ApptainerRuntime
from envbuilder.execution.runtimes.base import Runtime, RuntimeNotSetUpError
from envbuilder.execution.runtimes.docker import DockerRuntime
from envbuilder.execution.runtimes.engine import ContainerEngine
from envbuilder.execution.runtimes.host import HostRuntime
from envbuilder.execution.runtimes.podman import PodmanRuntime
from envbuilder.matrix.spec.fields import is_path
from envbuilder.store.store import Store
from envbuilder.util.progress import Progress
from envbuilder.util.store_layout.layout import get_store_root


def select_runtime(name: str, base: str, progress: Progress, build_network: str | None = None) -> Runtime:
    """Return the runtime `name`. `auto` is the first that is set up, and the host only if none is."""
    if name == "host":
        return HostRuntime()
    factories: dict[str, Callable[[], Runtime]] = {
        **_get_engine_factories(base, progress, build_network),
        "apptainer": lambda: ApptainerRuntime(base, progress, Store(get_store_root())),
    }
    name = "apptainer" if name == "auto" and is_path(base) else name
    try:
        return _open_first_set_up(factories, name, base, progress)
    except MachineError as error:
        if name == "auto" and isinstance(error, RuntimeNotSetUpError):
            progress.log_message(f"Runtime: host, with no containers. {error}")
            return HostRuntime()
        raise MachineError(
            f"{error} To use another runtime, pass --runtime or set `runtime` in the spec; `host` has no isolation."
        ) from None


def select_engine(name: str, base: str, progress: Progress, build_network: str | None = None) -> ContainerEngine:
    """Select like `select_runtime`, among the runtimes that can build images."""
    engines = _get_engine_factories(base, progress, build_network)
    if name not in ("auto", *engines):
        raise InputError(f"--images needs a container engine, Docker or Podman, and the runtime is {name}.")
    return _open_first_set_up(engines, name, base, progress)


def _get_engine_factories(
    base: str, progress: Progress, build_network: str | None
) -> dict[str, Callable[[], ContainerEngine]]:
    return {
        "docker": lambda: DockerRuntime(base, progress, build_network),
        "podman": lambda: PodmanRuntime(base, progress, build_network),
    }


def _open_first_set_up[T: Runtime](
    factories: Mapping[str, Callable[[], T]], name: str, base: str, progress: Progress
) -> T:
    """Skip only the runtimes that are not set up. The MachineError of one that does not work propagates."""
    skip_reasons = []
    for open_runtime in factories.values() if name == "auto" else [factories[name]]:
        try:
            runtime = open_runtime()
        except RuntimeNotSetUpError as error:
            skip_reasons.append(str(error))
        else:
            progress.log_message(" ".join([f"Runtime: {runtime.name}, on {base}.", *skip_reasons]))
            return runtime
    raise RuntimeNotSetUpError(" ".join(skip_reasons))
