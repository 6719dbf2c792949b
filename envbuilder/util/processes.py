"""Child processes: logging, timeouts, cancellation and cleanup."""

import contextlib
import logging
import os
import shlex
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from envbuilder.errors import MachineError
from envbuilder.util.concurrency import check_interrupt, wait_until
from envbuilder.util.debug_log import log_debug

type Command = Sequence[str | Path]

_logger = logging.getLogger(__name__)


class CommandTimeoutError(MachineError):
    """A command did not exit within its timeout."""


def log_command(command: Command) -> None:
    log_debug(_logger, f"$ {shlex.join(map(str, command))}")


def start_process(command: Command, **options: Any) -> subprocess.Popen[Any]:
    """Log `command` and start it with the `Popen` arguments `options`. Its environment and input are never logged."""
    log_command(command)
    return subprocess.Popen(command, **options)


def stop_process(process: subprocess.Popen[Any]) -> None:
    """Send SIGTERM, so that `process` can stop its own children, and SIGKILL after 5 seconds."""
    process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(5)
    process.kill()
    process.wait()


def _decode_text(content: bytes) -> str:
    return content.decode("utf-8", "replace").replace("\r\n", "\n").replace("\r", "\n")


def run_command(
    command: Command,
    env: Mapping[str, str] | None = None,
    *,
    stdin: str = "",
    cwd: Path | None = None,
    pass_fds: Sequence[int] = (),
    timeout_seconds: float | None = None,
    cancellable: bool = True,
    decode: Callable[[bytes], str] = _decode_text,
) -> subprocess.CompletedProcess[str]:
    """Run `command` and capture its output. Raise `CommandTimeoutError` after `timeout_seconds`.

    Cleanup commands pass `cancellable=False`, so that they run during and after Ctrl-C. The umask is 022, so that
    installed files are readable whatever the user's umask.
    """
    pending_input = iter([stdin.encode("utf-8", "replace")])

    def read_output() -> tuple[bytes, bytes] | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.communicate(next(pending_input, None), timeout=0.2)
        return None

    if cancellable:
        check_interrupt()
    with start_process(
        command,
        env=env,
        cwd=cwd,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        umask=0o022 if os.name == "posix" else -1,
        pass_fds=pass_fds,
        start_new_session=not cancellable,
    ) as process:
        try:
            output = wait_until(read_output, timeout_seconds, interval_seconds=0, cancellable=cancellable)
        finally:
            stop_process(process)
    if output is None:
        raise CommandTimeoutError(f"{Path(command[0]).name} did not finish within {timeout_seconds:g} seconds.")
    if cancellable:
        if process.returncode == -signal.SIGINT:
            raise KeyboardInterrupt
        check_interrupt()
    return subprocess.CompletedProcess(command, process.returncode, *map(decode, output))


@contextlib.contextmanager
def supervise_process(command: Command, death_signal: str | None, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Start `command` and stop it when the block exits. If this process is killed, it receives `death_signal`."""
    try:
        process = start_process(command, **options)
    except OSError as error:
        raise MachineError(f"{command[0]} cannot be started: {error.strerror}.") from None
    try:
        with run_if_killed(f"kill -{death_signal} {process.pid}") if death_signal else contextlib.nullcontext():
            yield process
    finally:
        stop_process(process)


def run_in_foreground(command: Command, **options: Any) -> int:
    """Run `command` on the user's streams and let it handle Ctrl-C. Return its exit status as a shell reports it."""
    # SIG_IGN would be inherited by the command; a handler is not.
    previous_handler = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        with supervise_process(command, "HUP", **options) as process:
            status = process.wait()
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    return 128 - status if status < 0 else status


@contextlib.contextmanager
def run_if_killed(script: str) -> Iterator[None]:
    """Run the shell `script` if this process dies inside the block. Even SIGKILL closes the watchdog's pipe."""
    watchdog = start_process(
        ["/bin/sh", "-c", f"read -r _ || {{ {script}; }}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
    )
    try:
        yield
    finally:
        watchdog.communicate(b"\n")
