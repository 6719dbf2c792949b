"""Record uncaught exceptions, and whether the parent of a process that died of one checked its exit status."""

import contextlib
import os
import signal
import sys
import threading
from typing import Any, Callable, Dict, List

from envbuilder_events import (
    STEP_DIRECTORY,
    has_marker,
    is_inside_test_runner,
    iterate_lineage,
    read_text,
    record_event,
    set_marker,
)
from envbuilder_status import create_status_file, remove_status_file

_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
_MAX_SCRIPT_BYTES = 2**16
# A parent may send SIGTERM or SIGKILL on purpose; these are always faults.
_FAULT_SIGNALS = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)


def describe_exception(error: BaseException) -> str:
    with contextlib.suppress(Exception):
        return "{}: {}".format(type(error).__name__, str(error).strip().partition("\n")[0][:300])
    return type(error).__name__


def record_worker_crash(worker: str, error: BaseException, owner_pid: int) -> None:
    """Record `error`. `owner_pid` is the process that started the thread or the worker process."""
    if not is_inside_test_runner():
        record_event("worker-crash", worker=worker, message=describe_exception(error), owner_pid=owner_pid)


def record_process_crash(error: BaseException) -> None:
    """Record the ancestors too, since each of them may have handled the exit status."""
    if is_inside_test_runner() or isinstance(error, BrokenPipeError):
        return
    lineage = [_describe_process(pid) for pid in iterate_lineage()]
    record_event("process-crash", message=describe_exception(error), lineage=lineage)
    for child, parent in zip(lineage, lineage[1:]):
        set_marker("crash-{}-{}".format(parent["pid"], child["pid"]))


def watch_exit_status() -> None:
    """Record this process's exit status if its parent is a shell."""
    if _describe_process(os.getppid())["script"] is not None and not is_inside_test_runner():
        try:
            create_status_file([_describe_process(pid) for pid in iterate_lineage()])
        except (ImportError, OSError):  # another Python may have no ctypes
            remove_status_file()


def replace_function(module: Any, name: str, function: Callable[..., Any]) -> None:
    """Replace `module.name` with `function`, and give it the original's name so that pickle can find it."""
    function.__module__, function.__name__, function.__qualname__ = module.__name__, name, name
    setattr(module, name, function)


def _describe_process(pid: int) -> Dict[str, Any]:
    argv = read_text(f"/proc/{pid}/cmdline").split("\0")[:-1] or [""]
    operands = [word for word in argv[1:] if not word.startswith("-") and word != "pipefail"]
    script = None
    if os.path.basename(argv[0]) in _SHELLS and operands:
        is_inline = any(word.startswith("-") and word.endswith("c") for word in argv[1 : argv.index(operands[0], 1)])
        # Shells keep their script open, and may have changed directory since.
        files = (f"/proc/{pid}/fd/255", f"/proc/{pid}/fd/10", os.path.join(f"/proc/{pid}/cwd", operands[0]))
        file = next(filter(os.path.isfile, files), "")
        script = operands[0] if is_inline else read_text(file, _MAX_SCRIPT_BYTES)
    name = os.path.basename(operands[0] if operands else argv[0])[:200]
    return {"pid": pid, "program": os.path.basename(argv[0]), "name": name, "script": script}


class FailureStatus(int):
    """The exit status of a child that crashed. It records when the program compares it or tests its truth."""

    child_pid = 0

    def __reduce__(self) -> Any:
        return (FailureStatus, (int(self),), vars(self)) if self.child_pid else (int, (int(self),))

    __hash__ = int.__hash__


def _record_check_before(operation: Callable[..., Any]) -> Callable[..., Any]:
    def recorded(status: FailureStatus, *operands: Any) -> Any:
        if status.child_pid:
            record_event("status-checked", child_pid=status.child_pid)
            status.child_pid = 0
        return operation(status, *operands)

    return recorded


for _name in "bool eq ne lt le gt ge add radd or ror and rshift floordiv".split():  # noqa: SIM905
    setattr(FailureStatus, f"__{_name}__", _record_check_before(getattr(int, f"__{_name}__")))


def _track_status(status: int, child_pid: int) -> int:
    record_event("status-returned", child_pid=child_pid)
    tracked = FailureStatus(status)
    tracked.child_pid = child_pid
    return tracked


def _record_fault(status: int, child_pid: int) -> bool:
    """Return whether `status` is that of a fault, as Python or a shell reports it."""
    signal_number = -status if status < 0 else status - 128
    is_fault = signal_number in _FAULT_SIGNALS and not is_inside_test_runner()
    if is_fault:
        record_event("worker-exit", child_pid=child_pid, status=-signal_number)
    return is_fault


def _guard_run(worker_class: Any, bootstrap_name: str, on_crash: Callable[[Any, Exception], None]) -> None:
    """Patch `run` on each instance, because subclasses override it and the bootstrap method catches its errors."""
    bootstrap = getattr(worker_class, bootstrap_name)

    def guarded_bootstrap(worker: Any, *arguments: Any, **options: Any) -> Any:
        run = worker.run

        def guarded_run() -> None:
            vars(worker).pop("run", None)
            try:
                run()
            except Exception as error:
                on_crash(worker, error)
                raise

        worker.run = guarded_run
        return bootstrap(worker, *arguments, **options)

    setattr(worker_class, bootstrap_name, guarded_bootstrap)


def watch_threads() -> None:
    def on_crash(thread: threading.Thread, error: Exception) -> None:
        # A daemon thread may fail because the interpreter is shutting down.
        if not thread.daemon or threading.main_thread().is_alive():
            record_worker_crash("thread", error, os.getpid())

    _guard_run(threading.Thread, "_bootstrap_inner", on_crash)


def watch_worker_processes(module: Any) -> None:
    """Patch `module`, which is multiprocessing.process or its equivalent in a fork of that package."""
    join = module.BaseProcess.join

    def watched_join(process: Any, *arguments: Any, **options: Any) -> None:
        join(process, *arguments, **options)
        status = process._popen.returncode
        if type(status) is int and (status > 0 or -status in _FAULT_SIGNALS) and not is_inside_test_runner():
            # A worker that handles SIGTERM exits with 128 plus its number.
            if status != 128 + signal.SIGTERM:
                record_event("worker-exit", child_pid=process.pid, status=status)
            process._popen.returncode = _track_status(status, process.pid)

    module.BaseProcess.join = watched_join
    _guard_run(
        module.BaseProcess,
        "_bootstrap",
        lambda process, error: record_worker_crash("process", error, process._parent_pid),
    )


def watch_subprocesses(module: Any) -> None:
    handle_exit_status = module.Popen._handle_exitstatus

    # Popen.__del__ calls this at shutdown, when globals may be gone.
    def watched_handle(process: Any, *arguments: Any, **options: Any) -> None:
        handle_exit_status(process, *arguments, **options)
        status = process.returncode
        is_failure = status and not sys.is_finalizing()
        if is_failure and (_record_fault(status, process.pid) or has_marker(f"crash-{os.getpid()}-{process.pid}")):
            process.returncode = _track_status(status, process.pid)

    module.Popen._handle_exitstatus = watched_handle


def watch_os_system() -> None:
    system = os.system

    def list_crashed_children() -> List[int]:
        prefix = f"crash-{os.getpid()}-"
        return [int(name[len(prefix) :]) for name in os.listdir(STEP_DIRECTORY) if name.startswith(prefix)]

    def watched_system(command: Any) -> int:
        earlier = list_crashed_children()
        status = system(command)
        crashed = set(list_crashed_children()).difference(earlier) if status else set()
        # The child's pid is unknown, so a negative number identifies it.
        child_id = min(crashed) if crashed else -int.from_bytes(os.urandom(4), "big")
        is_fault = _record_fault(-os.WTERMSIG(status) if os.WIFSIGNALED(status) else status >> 8, child_id)
        return _track_status(status, child_id) if crashed or is_fault else status

    replace_function(os, "system", watched_system)
