"""A trial job with a real job's user and mounts, so that a machine fault is never attributed to a stack."""

import json
import secrets
import shutil
import sys
from pathlib import Path
from typing import Any

lazy from elftools.elf.elffile import ELFFile

from envbuilder.errors import MachineError
from envbuilder.execution.gpus import Gpu
from envbuilder.execution.launcher import Launcher
from envbuilder.execution.runtimes.base import Mount, ProcessSpec
from envbuilder.resolution.environment import DRIVER_DIRECTORIES
from envbuilder.store.store import Store
from envbuilder.util.files import WORKLOADS_DIRECTORY, compute_digest
from envbuilder.util.processes import run_command

_FIXES = {
    "cannot be loaded": (
        "The driver's libraries did not reach the job. Install the driver's compute package, and for Docker or Podman "
        "the NVIDIA Container Toolkit. If DOCKER_HOST is Podman's socket, pass --runtime podman."
    ),
    "NO_DEVICE": (
        "The GPU did not reach the job. Check the NVIDIA Container Toolkit and access to /dev/nvidia* (under WSL2, "
        "/dev/dxg)."
    ),
    "MISMATCH": "The driver's library and kernel module differ; reboot.",
    "COMPAT_NOT_SUPPORTED": "The base image's cuda-compat libraries hide the driver; use a plain base image.",
    "SYSTEM_NOT_READY": "Start nvidia-fabricmanager.",
    "JIT_COMPILER_NOT_FOUND": "Install the driver's libnvidia-ptxjitcompiler.",
    "ERROR_UNKNOWN": "Load the nvidia_uvm module (`nvidia-modprobe -u -c=0`), or reboot.",
    "OUT_OF_MEMORY": "Another process is using the GPU's memory; see `nvidia-smi`.",
    "UNAVAILABLE": "The GPU is in exclusive mode and in use; see `nvidia-smi`.",
    "store cannot be used": "Set ENVBUILDER_CACHE to a local directory that the container's user can access.",
}
_LIST_INTERPRETER_FILES = """
import ctypes, encodings.latin_1, encodings.ascii, json, sys, typing
for name in "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1":  # what libcuda needs of glibc
    ctypes.CDLL(name)
maps = open("/proc/self/maps").read().splitlines()
modules = {name: getattr(module, "__file__", None) for name, module in sys.modules.items()}
print(json.dumps([modules, sorted({line[line.index("/"):] for line in maps if ".so" in line})]))
"""


def run_probe(launcher: Launcher, gpu: Gpu | None) -> None:
    """Raise MachineError, with a suggested fix, unless a job can use the store and launch a kernel on `gpu`."""
    runtime = launcher.runtime
    with launcher.create_scratch_directory() as scratch, launcher.mountable_store.create_scratch_directory() as stack:
        token_file = stack / "token"
        token_file.write_text(secrets.token_hex())
        token_file.chmod(0o444)
        stack.chmod(0o555)
        python, env, mounts = [sys.executable, "-I"], launcher.get_device_environment([gpu] if gpu else [], {}), []
        if runtime.is_containerized:
            prefix = _create_portable_python(launcher.mountable_store)
            python, mounts = [str(prefix / "lib/ld-linux-x86-64.so.2"), str(prefix / "python")], [Mount(prefix)]
            libraries = ":".join([str(prefix / "lib"), *DRIVER_DIRECTORIES])
            env |= {"PYTHONHOME": str(prefix), "PYTHONPATH": str(prefix), "LD_LIBRARY_PATH": libraries}
        result_file = scratch / "result"
        arguments = [
            str(WORKLOADS_DIRECTORY / "agent/probe.py"),
            str(token_file),
            str(result_file),
            gpu.arch if gpu else "",
        ]
        process_spec = ProcessSpec(
            command=[*python, "-S", "-B", *arguments],
            env=env,
            mounts=[*mounts, Mount(stack), *launcher.list_common_mounts(scratch)],
            workdir=scratch,
            timeout_seconds=120,
            gpu_uuids=[gpu.uuid] if gpu else [],
        )
        summary = f"{gpu} cannot be used under {runtime.name}" if gpu else f"No job can run under {runtime.name}"
        try:
            process = runtime.run(process_spec)
        except MachineError as error:
            raise MachineError(f"{summary}. {error}") from None
        if process.status == 0 and result_file.exists() and result_file.read_text() == token_file.read_text():
            return
    lines = process.output.strip().splitlines() or [
        "the probe timed out" if process.timed_out else "no result was written"
    ]
    fixes = (fix for substring, fix in _FIXES.items() if substring in lines[-1])
    fix = next(fixes, "See `nvidia-smi` and `dmesg`." if gpu else "")
    raise MachineError(f"{summary}: {lines[-1]}. {fix}".strip())


def _create_portable_python(store: Store) -> Path:
    """Copy this interpreter and its glibc into `store`, and return the copy's directory.

    A base image has no Python, and the probe runs before anything is downloaded.
    """
    executable = Path(sys.executable).resolve()
    prefix = store.create_directory("probe") / compute_digest(str(executable), executable.stat().st_mtime_ns)[:16]
    with store.lock("probe"):
        if not (prefix / "python").exists():
            modules, libraries = json.loads(run_command([executable, "-I", "-S", "-c", _LIST_INTERPRETER_FILES]).stdout)
            copies = {Path(path): prefix / "lib" / _read_soname(Path(path)) for path in libraries}
            for name, file in modules.items():
                if file:
                    depth = name.count(".") + 1 + file.endswith("__init__.py")
                    copies[Path(file)] = prefix.joinpath(*Path(file).parts[-depth:])
            for source, copy in (copies | {executable: prefix / "python"}).items():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, copy)
                for path in (copy, *copy.parents[: len(copy.relative_to(store.root).parts) - 1]):
                    path.chmod(0o755)
    return prefix


def _read_soname(library: Path) -> str:
    with library.open("rb") as file:
        dynamic: Any = ELFFile(file).get_section_by_name(".dynamic")
        return str(next((tag.soname for tag in dynamic.iter_tags("DT_SONAME")), library.name))
