"""The GPUs that this process may use, found with NVML."""

import contextlib
import copy
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from envbuilder.errors import MachineError
from envbuilder.execution.nvml import NvmlError, call_nvml, list_compute_jobs
from envbuilder.facts import cuda
from envbuilder.results.records import Device
from envbuilder.util.files import WORKLOADS_DIRECTORY
from envbuilder.util.processes import run_command

_FIXES = {
    "LibRmVersionMismatch": "The driver was updated while it was loaded; reboot.",
    "DriverNotLoaded": "Load the NVIDIA kernel driver (`nvidia-smi` should list the GPUs).",
    "NoPermission": "Give this user access to /dev/nvidia* (under WSL2, /dev/dxg).",
    "GpuIsLost": "Reboot, or hide that GPU with CUDA_VISIBLE_DEVICES.",
    "InsufficientPower": "Check the GPU's power cables.",
    "FunctionNotFound": "Update the NVIDIA driver.",
}
_CPU_ONLY_FIX = "To continue without GPUs, pass --cpu-only."


@dataclass(frozen=True)
class Gpu:
    index: int
    uuid: str
    name: str
    arch: str
    driver: str
    handle: Any = field(compare=False, default=None)
    # CUDA's number for it under CUDA_DEVICE_ORDER=PCI_BUS_ID. Unlike `index`, it does not count inaccessible GPUs.
    ordinal: int = field(compare=False, default=0)

    def __str__(self) -> str:
        return f"GPU {self.index} ({self.name}, {self.arch})"

    @property
    def device(self) -> Device:
        return Device(name=self.name, driver=self.driver)

    def list_compute_pids(self) -> list[int]:
        """Return the PIDs of the compute jobs that are using this GPU."""
        return list_compute_jobs(self.handle)


@dataclass(frozen=True)
class _Board:
    """A physical GPU. `gpus` holds it or its MIG instances, and `errors` names those that cannot be used."""

    index: int | None
    gpus: Sequence[Gpu] = ()
    errors: Sequence[str] = ()
    permitted: bool = True


def has_driver(gpu: Gpu, requested_version: str | None) -> bool:
    """Return whether the driver of `gpu` matches `requested_version`. Every driver matches None."""
    return not requested_version or cuda.versions_match(requested_version, gpu.driver)


def list_visible_gpus(log_message: Callable[[str], None] = lambda _: None) -> list[Gpu]:
    """Return the usable GPUs that CUDA_VISIBLE_DEVICES selects, and pass `log_message` why each other was skipped.

    Raise MachineError if the driver does not work, or if every selected GPU was skipped.
    """
    selection = os.environ.get("CUDA_VISIBLE_DEVICES")
    if selection is not None and selection.strip() in ("", "-1", "NoDevFiles"):
        return []
    try:
        call_nvml("nvmlInit")
        driver = call_nvml("nvmlSystemGetDriverVersion")
        boards = [_read_board(index, driver) for index in range(call_nvml("nvmlDeviceGetCount"))]
    except NvmlError as error:
        if error.code == "LibraryNotFound":
            return []
        raise MachineError(f"The NVIDIA driver does not work: {_format_error(error)} {_CPU_ONLY_FIX}") from None
    boards = _assign_ordinals(boards)
    selected = boards if selection is None else _select_boards(boards, selection)
    gpus = [*board.gpus for board in selected]
    errors = [*board.errors for board in selected]
    if errors and not gpus:
        raise MachineError(" ".join(["No GPU can be used.", *errors, _CPU_ONLY_FIX]))
    for message in errors:
        log_message(message)
    return gpus


def find_driver_libraries() -> list[Path]:
    """Return the driver's libraries if they are in a directory on LD_LIBRARY_PATH, as on NixOS and Colab."""
    patterns = ("libcuda.so*", "libnvidia-*.so*", "libdxcore.so")
    for directory in map(Path, filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))):
        if os.path.exists(directory / "libcuda.so.1") and directory.name != "stubs":
            return sorted(file.absolute() for pattern in patterns for file in directory.glob(pattern))
    return []


def _format_error(error: NvmlError) -> str:
    return f"{error} {_FIXES.get(error.code, 'Check the output of `nvidia-smi`.')}"


def _read_board(index: int, driver: str) -> _Board:
    try:
        handle = call_nvml("nvmlDeviceGetHandleByIndex", index)
        arch = "sm_{}{}".format(*call_nvml("nvmlDeviceGetCudaComputeCapability", handle))
        if not _has_mig_enabled(handle):
            return _Board(index, [_read_gpu(index, handle, arch, driver)])
        instance_count = call_nvml("nvmlDeviceGetMaxMigDeviceCount", handle)
    except NvmlError as error:
        message = f"Skipped GPU {index}: {_format_error(error)}"
        return _Board(index, errors=[message], permitted=error.code != "NoPermission")
    gpus, errors = [], []
    for instance_index in range(instance_count):
        try:
            instance = call_nvml("nvmlDeviceGetMigDeviceHandleByIndex", handle, instance_index)
            gpus.append(_read_gpu(index, instance, arch, driver))
        except NvmlError as error:
            if error.code != "NotFound":
                errors.append(f"Skipped MIG instance {instance_index} of GPU {index}: {_format_error(error)}")
    if not gpus and not errors:
        errors.append(f"Skipped GPU {index}: MIG is enabled with no instance. Create one, or disable MIG.")
    return _Board(index, gpus, errors)


def _has_mig_enabled(handle: Any) -> bool:
    """Treat every error as no MIG support. If the GPU is broken, the next call or the probe reports that."""
    with contextlib.suppress(NvmlError):
        return bool(call_nvml("nvmlDeviceGetMigMode", handle)[0])
    return False


def _read_gpu(index: int, handle: Any, arch: str, driver: str) -> Gpu:
    name = "NVIDIA GPU"
    with contextlib.suppress(NvmlError):
        name = call_nvml("nvmlDeviceGetName", handle)
    return Gpu(index, call_nvml("nvmlDeviceGetUUID", handle), name, arch, driver, handle)


def _assign_ordinals(boards: Sequence[_Board]) -> list[_Board]:
    ordinals = {board.index: ordinal for ordinal, board in enumerate(_enumerate_as_cuda(boards, "PCI_BUS_ID"))}
    return [
        copy.replace(board, gpus=[copy.replace(gpu, ordinal=ordinals.get(gpu.index, gpu.index)) for gpu in board.gpus])
        for board in boards
    ]


def _select_boards(boards: Sequence[_Board], selection: str) -> list[_Board]:
    """Parse CUDA_VISIBLE_DEVICES as CUDA does: ordinals or UUID prefixes, up to the first that matches no GPU."""
    entries = [entry.strip() for entry in selection.split(",")]
    order = os.environ.get("CUDA_DEVICE_ORDER", "FASTEST_FIRST")
    numbered = _enumerate_as_cuda(boards, order) if any(map(str.isdecimal, entries)) else []
    errors = [*board.errors for board in boards]
    selected = []
    for entry in dict.fromkeys(entries):
        by_uuid = [gpu for board in boards for gpu in board.gpus if entry and gpu.uuid.startswith(entry)]
        if entry.isdecimal() and int(entry) < len(numbered):
            selected.append(numbered[int(entry)])
        elif len(by_uuid) == 1:
            selected.append(_Board(by_uuid[0].index, by_uuid))
        elif errors and entry.startswith(("GPU-", "MIG-")):
            # The UUID of a skipped GPU is unknown, so this may be one.
            selected.append(_Board(None, errors=[f"No usable GPU matches {entry}.", *errors]))
        else:
            break
    if boards and not selected:
        message = f"CUDA_VISIBLE_DEVICES={selection} names none of this machine's {len(boards)} GPUs."
        raise MachineError(" ".join([message, *errors]))
    return selected


def _enumerate_as_cuda(boards: Sequence[_Board], order: str) -> list[_Board]:
    """Return the boards by CUDA ordinal under CUDA_DEVICE_ORDER=`order`.

    NVML lists every GPU, by bus. CUDA omits those that it cannot open, and by default puts the fastest first.
    """
    permitted = [board for board in boards if board.permitted]
    gpus = [*board.gpus for board in boards]
    errors = [*board.errors for board in boards]
    may_differ = errors or (order != "PCI_BUS_ID" and len({gpu.name for gpu in gpus}) > 1)
    # CUDA does not list MIG instances by their own UUIDs.
    if not gpus or not may_differ or any(gpu.uuid.startswith("MIG-") for gpu in gpus):
        return permitted
    env = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    command = [sys.executable, "-I", str(WORKLOADS_DIRECTORY / "agent/probe.py"), "--order"]
    listing = run_command(command, env | {"CUDA_DEVICE_ORDER": order})
    if listing.returncode:
        return permitted
    by_uuid = {gpu.uuid[4:].replace("-", ""): board for board in boards for gpu in board.gpus}
    return [
        by_uuid.get(uuid) or _Board(None, errors=errors or [f"NVML does not list the GPU with the UUID {uuid}."])
        for uuid in listing.stdout.split()
    ]
