"""The Apptainer runtime, which needs neither a daemon nor root, as on a cluster."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from copy import replace
from pathlib import Path

from envbuilder.errors import MachineError
from envbuilder.execution.runtimes.base import (
    WSL_DEVICE,
    BaseSystem,
    Mount,
    ProcessResult,
    ProcessSpec,
    RuntimeNotSetUpError,
)
from envbuilder.execution.runtimes.host import build_gpu_environment, require_shared_memory
from envbuilder.execution.runtimes.process import (
    ENTRYPOINT,
    format_mount_options,
    get_last_line,
    pass_environment,
    run_process,
)
from envbuilder.execution.runtimes.sif import SifImageCache, compute_image_digest
from envbuilder.store.store import Store
from envbuilder.util.concurrency import SingleFlightCache, get_total_memory
from envbuilder.util.files import write_text_atomically
from envbuilder.util.processes import run_in_foreground
from envbuilder.util.progress import Progress

# The directory in which --nv puts the driver's libraries.
_DRIVER_DIRECTORY = "/.singularity.d/libs"
_WSL_DRIVER_DIRECTORY = Path("/usr/lib/wsl")
_FATAL_STATUS = 255
_COMMON_OPTIONS = ("--containall", "--no-eval", "--no-privs", "--no-mount=hostfs,cwd,home")
# A user's or a site's variables would add mounts, overlays and settings to every job.
_CONFIGURATION_VARIABLE = re.compile(r"(APPTAINER|SINGULARITY)(?!_(TMP|CACHE|CONFIG)DIR$)")
# Apptainer keeps running when the FUSE process that serves an image dies, and the job's programs then fail.
# The lookup of an absent name detects that, since it cannot be served from a cache.
_IMAGE_CHECK_SCRIPT = f"""
"$@"; status=$?; LC_ALL=C
case $({{ true </usr/envbuilder-absent; }} 2>&1) in *"No such file"*) exit $status ;; esac
echo "FATAL: the image could no longer be read"; exit {_FATAL_STATUS}
"""


class ApptainerRuntime:
    name = "apptainer"
    is_containerized = True
    isolates_gpus = False
    uid_override = None

    def __init__(self, base: str, progress: Progress, store: Store) -> None:
        if not shutil.which("apptainer"):
            raise RuntimeNotSetUpError("Apptainer is not installed.")
        result = run_process(["apptainer", "version"], 60)
        if result.status or result.timed_out:
            raise MachineError(
                f"Apptainer is not responding ({get_last_line(result.output) or 'no output'}). Repair the "
                "installation, so that `apptainer version` succeeds."
            )
        self.base = base
        self._images = SifImageCache(store, progress)
        self._systems: SingleFlightCache[BaseSystem] = SingleFlightCache()

    def prepare_system(self, base: str | None = None, apt: Sequence[str] = ()) -> BaseSystem:
        name, packages = base or self.base, tuple(sorted(set(apt)))
        return self._systems.get(
            (name, packages), lambda: self._describe_image(self._images.fetch_image(name, packages))
        )

    def run(self, spec: ProcessSpec) -> ProcessResult:
        wrapped_spec = replace(spec, command=["/bin/sh", "-c", _IMAGE_CHECK_SCRIPT, "envbuilder", *spec.command])
        with self._prepare_command(wrapped_spec) as (command, descriptor):
            result = run_process(
                command, spec.timeout_seconds, "TERM", env=_get_client_environment(), pass_fds=[descriptor]
            )
        error = result.status == _FATAL_STATUS and re.search(r"(?:FATAL|ERROR) *: +([^\x1b\n]*)", result.output)
        if error and not result.timed_out:
            hint = " It needs user namespaces, or a setuid install." if "namespace" in error[1] else ""
            raise MachineError(f"Apptainer failed: {error[1].rstrip('.')}.{hint} --runtime host needs no container.")
        if result.status < 0 and not result.timed_out:
            raise MachineError(f"Apptainer was killed by signal {-result.status}.")
        return result

    def attach(self, spec: ProcessSpec) -> int:
        with self._prepare_command(spec) as (command, descriptor):
            return run_in_foreground(command, env=_get_client_environment(), pass_fds=[descriptor])

    @contextlib.contextmanager
    def _prepare_command(self, spec: ProcessSpec) -> Iterator[tuple[list[str], int]]:
        """Yield the command that runs `spec`, and the descriptor that the command must inherit."""
        # Its /dev/shm is a new tmpfs, of the kernel's default size.
        half_of_memory = get_total_memory() // 2
        require_shared_memory(spec.shared_memory_bytes or 0, half_of_memory, self.name)
        image, env = spec.image or str(self.prepare_system().image), build_gpu_environment(spec)
        options = [f"--pwd={spec.workdir}", *format_mount_options(spec.mounts)]
        if spec.gpu_uuids:
            options.append("--nv")
            if os.path.exists(WSL_DEVICE):  # --nv binds only /dev/nvidia* and the libraries of a Linux driver
                options += format_mount_options([Mount(WSL_DEVICE, writable=True), Mount(_WSL_DRIVER_DIRECTORY)])
            env["LD_LIBRARY_PATH"] = ":".join(filter(None, [env.get("LD_LIBRARY_PATH"), _DRIVER_DIRECTORY]))
        if not spec.network:
            options += ["--net", "--network=none"]
        if os.getuid() == 0:
            options.append("--userns")  # otherwise it requests every capability, which root in a container lacks
        if os.path.isfile(image) and not os.access("/dev/fuse", os.R_OK | os.W_OK):
            options.append("--unsquash")
        # Without --workdir, the job's /tmp would be limited to 64 MB.
        with (
            tempfile.TemporaryDirectory(prefix="envbuilder-", ignore_cleanup_errors=True) as work_directory,
            pass_environment(env) as (command_prefix, descriptor),
        ):
            client = ["apptainer", "--quiet", "exec", *_COMMON_OPTIONS, f"--workdir={work_directory}", *options]
            yield [*command_prefix, *client, image, *ENTRYPOINT, *spec.command], descriptor

    def _describe_image(self, image: Path) -> BaseSystem:
        """Describe `image`. Reading its PATH requires starting a container, so the value is cached."""
        digest = compute_image_digest(image)
        cache_file = self._images.directory / f"{digest[:16]}.path"
        if not cache_file.exists():
            result = self.run(ProcessSpec(["/bin/sh", "-c", 'echo "$PATH"'], {}, [], Path("/"), 600, image=str(image)))
            if result.status:
                raise MachineError(f"No program runs in {image}: {get_last_line(result.output)}")
            write_text_atomically(cache_file, get_last_line(result.output))
        return BaseSystem(digest, cache_file.read_text("utf-8"), str(image))


def _get_client_environment() -> dict[str, str]:
    # Apptainer passes proxy variables to the container even with --containall.
    return {
        name: value
        for name, value in os.environ.items()
        if not _CONFIGURATION_VARIABLE.match(name) and not name.lower().endswith("_proxy")
    }
