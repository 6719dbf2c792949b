"""Measurement of durations, memory and disk usage, and their formatting as Markdown."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

ENVBUILDER = [sys.executable, "-m", "envbuilder"]
NOX = [sys.executable, "-m", "nox"]


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_memory: int


def read_output(command: Sequence[str | Path], cwd: Path, env: Mapping[str, str] = {}, stdin: str = "") -> str:
    """Return the stdout of `command`, or exit if it fails."""
    process = subprocess.run(command, cwd=cwd, env={**os.environ, **env}, input=stdin, capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{process.stdout[-3000:]}{process.stderr[-3000:]}")
    return process.stdout


def measure_command(command: Sequence[str | Path], cwd: Path, env: Mapping[str, str] = {}) -> Timing:
    """Measure `command`. Memory includes its child processes, but not jobs in containers."""
    samples = [0]
    exit_event = threading.Event()

    def sample_memory(process: psutil.Process) -> None:
        # The interval grows, because sampling competes with the command for CPU time.
        while not exit_event.wait(min(0.03 * len(samples), 0.3)):
            with contextlib.suppress(psutil.Error):
                processes = (process, *process.children(recursive=True))
                samples.append(sum(member.memory_full_info().pss for member in processes))

    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=cwd, env={**os.environ, **env}, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
        threading.Thread(target=sample_memory, args=[psutil.Process(process.pid)], daemon=True).start()
        status = process.wait()
        seconds = time.perf_counter() - start
        exit_event.set()
        if status:
            output.seek(0)
            raise SystemExit(f"{' '.join(map(str, command))} failed:\n{output.read()[-3000:]}")
    return Timing(seconds, max(samples))


def measure_disk_usage(directory: Path) -> int:
    """Return the disk usage of `directory` in bytes, counting hard links once."""
    return int(read_output(["du", "--summarize", "--block-size=1", "."], directory).split()[0])


def log_message(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def format_seconds(seconds: float) -> str:
    return f"{seconds:.{2 if seconds < 2 else 1}f} s"


def format_goal(goal: str, is_met: bool) -> str:
    return f"{goal}: {'met' if is_met else '**missed**'}"


def format_table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
