"""Calls to NVML, in which any function may be absent or return any error."""

import ctypes
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

lazy import pynvml

from envbuilder.errors import MachineError

_MPS_SERVER = "nvidia-cuda-mps-server"
_MAX_PROCESS_COUNT = 4096
# nvmlProcessInfo_v1_t and nvmlProcessInfo_v2_t of nvml.h, in 32-bit words. The first word of each is the PID.
_PROCESS_INFO_WORDS = {"_v3": 6, "_v2": 6, "": 4}


class NvmlError(MachineError):
    """An NVML function is absent or failed. `code` is nvidia-ml-py's name for the error, such as NoPermission."""

    def __init__(self, function: str, error: Exception) -> None:
        super().__init__(f"{function} failed: {str(error).rstrip('.')}.")
        self.code = type(error).__name__.removeprefix("NVMLError_")


def call_nvml(function: str, *arguments: Any) -> Any:
    """Call the nvidia-ml-py function named `function`, and raise NvmlError however it fails."""
    try:
        return getattr(pynvml, function)(*arguments)
    # Under WSL2, some drivers return a device name that is not UTF-8.
    except (pynvml.NVMLError, pynvml.NVMLLibraryMismatchError, UnicodeDecodeError) as error:
        raise NvmlError(function, error) from None


def list_compute_jobs(handle: Any) -> list[int]:
    """Return the PIDs of the compute jobs on a device, including the clients of an MPS server.

    The MPS server itself is not a job, and neither is a process with a graphics context, such as a desktop.
    """
    pids = _list_processes(handle, "Compute") | _list_processes(handle, "MPSCompute")
    return sorted(pid for pid in pids - _list_processes(handle, "Graphics") if not _is_mps_server(pid))


def _list_processes(handle: Any, kind: Literal["Compute", "MPSCompute", "Graphics"]) -> set[int]:
    """Query the newest version of the function that succeeds. If none does, as under WSL2, no process is known.

    nvidia-ml-py wraps only _v3 (driver 510 and later) and _v2, and drivers before 450 have neither.
    """
    for suffix, word_count in _PROCESS_INFO_WORDS.items():
        query = getattr(pynvml.nvmlLib, f"nvmlDeviceGet{kind}RunningProcesses{suffix}", None)
        count = ctypes.c_uint(_MAX_PROCESS_COUNT)
        processes = (ctypes.c_uint * word_count * _MAX_PROCESS_COUNT)()
        if query and query(handle, ctypes.byref(count), processes) == pynvml.NVML_SUCCESS:
            return {process[0] for process in processes[: count.value]}
    return set()


def _is_mps_server(pid: int) -> bool:
    executable = ""
    try:
        executable = call_nvml("nvmlSystemGetProcessName", pid)
    except NvmlError:
        with suppress(OSError):
            executable = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).partition("\0")[0]
    return os.path.basename(executable) == _MPS_SERVER
