"""The event file of a job's step. Each process appends to it as events occur, so that a crash loses none."""

import contextlib
import json
import os
from typing import Any, Iterator

# Bound at start-up, since a test may clear the environment or mock `open`.
STEP_DIRECTORY = os.environ.get("ENVBUILDER_WATCH", "")
_open = open


def record_event(kind: str, **fields: Any) -> None:
    line = json.dumps(dict(fields, kind=kind, pid=os.getpid())) + "\n"
    with _open(os.path.join(STEP_DIRECTORY, "events.jsonl"), "ab", buffering=0) as file:
        file.write(line.encode())


def read_text(path: str, max_bytes: int = -1) -> str:
    """Return the file's text, or an empty string if it cannot be read."""
    with contextlib.suppress(OSError), _open(path, "rb") as file:
        return file.read(max_bytes).decode("utf-8", "replace")
    return ""


def get_parent_pid(pid: int) -> int:
    """Return 0 if the process has exited."""
    fields = read_text(f"/proc/{pid}/stat").rpartition(")")[2].split()
    return int(fields[1]) if fields else 0


def iterate_lineage() -> Iterator[int]:
    """Yield the pid of this process, then those of its ancestors."""
    pid = os.getpid()
    while pid:
        yield pid
        pid = get_parent_pid(pid)


def set_marker(name: str, is_set: bool = True) -> None:
    """Set or clear a flag that the step's other processes can read."""
    path = os.path.join(STEP_DIRECTORY, name)
    if is_set:
        _open(path, "w").close()
    elif has_marker(name):
        os.unlink(path)


def has_marker(name: str) -> bool:
    return os.access(os.path.join(STEP_DIRECTORY, name), os.F_OK)


def set_running_tests(is_running: bool) -> None:
    set_marker(f"test-runner-{os.getpid()}", is_running)


def is_inside_test_runner() -> bool:
    """Return whether this process or an ancestor is running tests. That runner then decides the outcome."""
    return any(has_marker(f"test-runner-{pid}") for pid in iterate_lineage())


def record_test(suite: str, name: str, outcome: str, message: str = "", seconds: float = 0) -> None:
    """Record an event of a test. `outcome` is that of a test result, or "started" at its start."""
    record_event("test", suite=suite, name=name, outcome=outcome, message=message[:300], seconds=round(seconds, 3))
