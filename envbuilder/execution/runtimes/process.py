"""Helpers for the runtimes that start a job, or the container client that runs it, as a child process."""

import contextlib
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from envbuilder.execution.runtimes.base import Mount, ProcessResult
from envbuilder.util.concurrency import wait_until
from envbuilder.util.processes import supervise_process

# A container's first process. It reads the job's environment from descriptor 3. On a terminal it does not exec,
# because a first process that has no handler for SIGINT ignores Ctrl-C.
ENTRYPOINT = (
    "/bin/sh",
    "-c",
    'eval "$(cat <&3 || echo exit 125)"; exec 3<&-; [ -t 0 ] || exec "$@"; trap : INT; "$@"',
    "envbuilder",
)


def is_interactive() -> bool:
    return os.isatty(0) and os.isatty(1)


def get_last_line(output: str) -> str:
    return output.strip().rpartition("\n")[2].strip()


def format_mount_options(mounts: Sequence[Mount]) -> list[str]:
    """Return `--mount` options, parent directories first. Podman and Apptainer both parse the value as CSV."""
    options = []
    for mount in sorted(mounts, key=lambda mount: len((mount.target or mount.path).parts)):
        fields = ["type=bind", f"source={mount.path}", f"destination={mount.target or mount.path}"]
        quoted = ('"' + field.replace('"', '""') + '"' for field in fields)
        options.append(f"--mount={','.join(quoted)}{'' if mount.writable else ',ro'}")
    return options


def run_process(
    command: Sequence[str], timeout_seconds: float, death_signal: str | None = None, **options: Any
) -> ProcessResult:
    """Run `command` in its own session. If this process is killed, it receives `death_signal`.

    The output goes to a file, because a background child of the job could keep a pipe open indefinitely.
    """
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        with supervise_process(command, death_signal, start_new_session=True, **streams, **options) as process:
            has_exited = wait_until(lambda: process.poll() is not None, timeout_seconds, interval_seconds=0.02)
        output.seek(0)
        return ProcessResult(process.returncode, output.read(), timed_out=not has_exited)


@contextlib.contextmanager
def pass_environment(env: Mapping[str, str]) -> Iterator[tuple[list[str], int]]:
    """Yield the prefix for a client's command, and the descriptor it must inherit, that pass `env` to ENTRYPOINT.

    The clients' own options would expose the values to `ps`, store them in a database or evaluate them.
    """
    with tempfile.TemporaryFile(dir="/dev/shm") as file:
        file.writelines(os.fsencode(f"export {shlex.quote(f'{name}={value}')}\n") for name, value in env.items())
        file.flush()
        yield ["/bin/sh", "-c", f'exec "$@" 3</proc/self/fd/{file.fileno()}', "sh"], file.fileno()
