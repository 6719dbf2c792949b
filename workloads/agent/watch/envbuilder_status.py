"""Record how a Python process that a shell started ends, since the shell may ignore its exit status.

The process's status file has one byte for the status, one of padding, and then the process's lineage as JSON. The
first byte is zero only after a successful exit, so a process that a signal kills needs to record nothing.
"""

import json
import os
import select
from typing import Any, Dict, Iterator, List, Set

from envbuilder_events import STEP_DIRECTORY, read_text, set_marker

_PREFIX = "status-"
_HEADER = "??"
_PROT_READ_WRITE, _MAP_SHARED = 3, 1


def create_status_file(lineage: List[Dict[str, Any]]) -> None:
    """Have glibc store the status, which no Python hook receives and which is final only after Python has shut down.

    `on_exit` calls a function with the status and a pointer, which is the signature of `fputc`. The stream writes to a
    memory mapping, because the program could close a file descriptor and reuse its number.
    """
    import ctypes

    libc = ctypes.CDLL(None)
    libc.mmap.restype = libc.fmemopen.restype = ctypes.c_void_p
    size, offset = ctypes.c_size_t(len(_HEADER)), ctypes.c_long(0)
    with open(os.path.join(STEP_DIRECTORY, f"{_PREFIX}{os.getpid()}"), "w+") as file:
        file.write(_HEADER + json.dumps(lineage))
        file.flush()
        address = ctypes.c_void_p(libc.mmap(None, size, _PROT_READ_WRITE, _MAP_SHARED, file.fileno(), offset))
    if address.value == ctypes.c_void_p(-1).value:
        raise OSError("The status file cannot be mapped.")
    libc.on_exit(libc.fputc, ctypes.c_void_p(libc.fmemopen(address, size, b"r+")))


def remove_status_file() -> None:
    set_marker(f"{_PREFIX}{os.getpid()}", False)


def is_stdout_broken() -> bool:
    """Return whether standard output is a pipe that its reader has closed, as `head` does."""
    poller = select.poll()
    poller.register(1, select.POLLERR)
    return any(events & select.POLLERR for _, events in poller.poll(0))


def iterate_failed_lineages(directory: str, ignored_pids: Set[int]) -> Iterator[Any]:
    """Yield the lineage of each process of the step in `directory` that did not exit with status 0."""
    for name in os.listdir(directory):
        if name.startswith(_PREFIX) and int(name[len(_PREFIX) :]) not in ignored_pids:
            text = read_text(os.path.join(directory, name))
            if not text.startswith("\0") and text.endswith("]"):
                yield json.loads(text[len(_HEADER) :])
