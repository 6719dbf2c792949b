"""The label that identifies the process that owns a container, so that orphaned containers can be removed."""

import os
import platform
from pathlib import Path

OWNER_LABEL = "envbuilder.owner"


def get_owner_label() -> str:
    return " ".join([*_get_process_context(), str(os.getpid()), _get_start_time(str(os.getpid())) or ""])


def is_orphaned(label: str, running: bool) -> bool:
    """Return whether the owner in `label` has certainly exited. An engine may serve other hosts and users."""
    if len(values := label.split(" ")) != 6:
        return False
    host, user, boot, namespace, pid, start_time = values
    this_host, this_user, this_boot, this_namespace = _get_process_context()
    if (host, user) != (this_host, this_user):
        return False
    if boot != this_boot:
        return not running  # a running container belongs to a clone of this machine
    return namespace == this_namespace and _get_start_time(pid) != start_time


def _get_process_context() -> tuple[str, str, str, str]:
    machine = Path("/etc/machine-id")
    host = f"{platform.node()}/{machine.read_text()[:8].strip() if machine.is_file() else ''}"
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return host, str(os.getuid()), boot, str(os.stat("/proc/self/ns/pid").st_ino)


def _get_start_time(pid: str) -> str | None:
    """Return the start time of `pid`, which distinguishes it from a later process with the same pid."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except FileNotFoundError, ProcessLookupError:
        return None
    return None if state == b"Z" else fields[18].decode()
