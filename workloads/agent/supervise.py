"""Run one job's steps inside a stack, and record how each exited and whether it used the GPU.

usage: python supervise.py DIRECTORY

It reads DIRECTORY/job.json and writes log.txt and outcome.json there; envbuilder/execution/job_protocol.py models
both JSON files. Standard library only, on Python 3.6 and later.
"""

import contextlib
import ctypes
import json
import os
import selectors
import signal
import subprocess
import sys
import time
from typing import Any, Dict, Iterator, List, Set

WATCH_DIRECTORY = os.path.join(os.path.dirname(os.path.abspath(__file__)), "watch")
sys.path.insert(0, WATCH_DIRECTORY)
from envbuilder_events import get_parent_pid, read_text  # noqa: E402
from envbuilder_evidence import InstalledStack, summarize_step  # noqa: E402
from envbuilder_gpu import read_mapped_files  # noqa: E402

LOG_HEAD_BYTES = 4 * 2**20
LOG_TAIL_BYTES = 2**20
PR_SET_PDEATHSIG, PR_CAPBSET_DROP, PR_SET_CHILD_SUBREAPER = 1, 24, 36
CAP_DAC_OVERRIDE = 1


class Log:
    """A log file that keeps only the first LOG_HEAD_BYTES and the last LOG_TAIL_BYTES of long output."""

    def __init__(self, path: str) -> None:
        self.file = open(path, "wb", buffering=0)  # noqa: SIM115
        self.remaining_head_bytes = LOG_HEAD_BYTES
        self.tail = bytearray()
        self.overflow_bytes = 0

    def write(self, chunk: bytes) -> None:
        head, rest = chunk[: self.remaining_head_bytes], chunk[self.remaining_head_bytes :]
        self.remaining_head_bytes -= len(head)
        self.file.write(head)
        self.overflow_bytes += len(rest)
        self.tail += rest
        del self.tail[:-LOG_TAIL_BYTES]

    def write_message(self, message: str) -> None:
        if self.overflow_bytes > len(self.tail):
            self.file.write(f"\n[envbuilder] {self.overflow_bytes - len(self.tail)} bytes omitted\n".encode())
        self.file.write(self.tail + f"[envbuilder] {message}\n".encode("utf-8", "replace"))
        self.tail, self.overflow_bytes = bytearray(), 0


def iterate_descendants() -> Iterator[int]:
    children: Dict[int, List[int]] = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        children.setdefault(get_parent_pid(pid), []).append(pid)
    pending = list(children.get(os.getpid(), []))
    while pending:
        pid = pending.pop()
        pending += children.get(pid, [])
        yield pid


def kill_descendants() -> None:
    """Kill every descendant. This process is a subreaper, so not even a daemon outlives its job."""
    while True:
        for pid in iterate_descendants():
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        try:
            os.wait()
        except ChildProcessError:
            return


def run_step(step: Dict[str, Any], job: Dict[str, Any], directory: str, log: Log) -> Dict[str, Any]:
    stack = InstalledStack(job)
    prepare_step_directory(directory, stack)
    report_file = os.path.join(directory, "report.json")
    env = dict(os.environ, ENVBUILDER_REPORT=report_file, ENVBUILDER_WATCH=directory)
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [WATCH_DIRECTORY, env.get("PYTHONPATH")]))
    log.write_message("{}: {}".format(step["name"], step["title"]))
    start_time = time.monotonic()
    files_by_pid: Dict[int, Set[str]] = {}
    # Run through the shell, so that a missing command fails the step with status 127.
    process = subprocess.Popen(
        ["/bin/sh", "-c", 'exec "$@"', "sh", *step["command"]],
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    assert process.stdout
    pipe = process.stdout.fileno()
    next_sample_time = start_time
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while process.poll() is None and time.monotonic() - start_time < job["time_limit"]:
            if selector.select(0.05):
                chunk = os.read(pipe, 2**16)
                log.write(chunk)
                time.sleep(0 if chunk else 0.005)
            if (job["on_gpu"] or stack.checks_origins) and time.monotonic() >= next_sample_time:
                for pid in iterate_descendants():
                    files_by_pid.setdefault(pid, set()).update(read_mapped_files(pid))
                # Sample often at first, to catch short programs, and then less often, to limit the overhead.
                next_sample_time = time.monotonic() + min(1, 0.05 + (time.monotonic() - start_time) / 50)
    status = process.poll()
    stopped_pids = set(iterate_descendants())
    kill_descendants()
    for chunk in iter(lambda: os.read(pipe, 2**16), b""):
        log.write(chunk)
    # The shell records a failed line there, because the user's own trap can still replace the exit status.
    line_status, _, line_number = read_text(os.path.join(directory, "failed-line")).strip().partition(" ")
    if status == 0 and line_status.isdigit():
        status = int(line_status)
    log.write_message("{}: {}".format(step["name"], describe_exit(status, job["time_limit"])))

    return {
        "name": step["name"],
        "exit_status": status,
        "failed_line": line_number,
        "working_directory": os.getcwd(),
        "shell_pid": process.pid,
        "exit_description": describe_exit(status, job["time_limit"]),
        "seconds": round(time.monotonic() - start_time, 2),
        "report": read_json(report_file) or None,
        **summarize_step(directory, stack, files_by_pid, stopped_pids),
    }


def prepare_step_directory(directory: str, stack: InstalledStack) -> None:
    """Create `directory` and the link `current-step`, by which a process with a cleared environment finds it."""
    os.mkdir(directory)
    with open(os.path.join(directory, "settings.json"), "w", encoding="utf-8") as file:
        json.dump(stack.get_settings(), file)
    link = os.path.join(os.path.dirname(directory), "current-step")
    if os.path.islink(link):
        os.unlink(link)
    os.symlink(directory, link)


def describe_exit(status: "int | None", time_limit: float) -> str:
    if status is None:
        return f"stopped at the time limit of {time_limit} s"
    # A shell reports its child's signal as 128 plus the number.
    names = {member.value: member.name for member in signal.Signals}
    name = names.get(-status if status < 0 else status - 128)
    return f"killed by {name}" if name else f"exit status {status}"


def read_json(path: str) -> Dict[str, Any]:
    with contextlib.suppress(OSError, ValueError), open(path, encoding="utf-8") as file:
        content = json.load(file)
        return content if isinstance(content, dict) else {}
    return {}


def isolate_environment(directory: str, prctl: Any) -> None:
    # This user site hides the user's own, and loads the watcher even if a command resets PYTHONPATH.
    site = os.path.join(directory, "user/lib/python{}.{}/site-packages".format(*sys.version_info))
    os.makedirs(site)
    with open(os.path.join(site, "envbuilder.pth"), "wb") as file:
        lines = [WATCH_DIRECTORY, *os.environ.get("ENVBUILDER_BUILT", "").split(":"), "import envbuilder_watch"]
        file.write(os.fsencode("\n".join(lines)))
    os.environ["PYTHONUSERBASE"] = os.path.join(directory, "user")
    if os.geteuid() == 0 and os.stat(".").st_uid == 0:
        prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, 0, 0, 0)  # otherwise root could write the read-only store


def main(directory: str) -> None:
    job = read_json(os.path.join(directory, "job.json"))
    prctl = ctypes.CDLL(None).prctl
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    prctl(PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated by SIGTERM"))
    if job["isolated"]:
        isolate_environment(directory, prctl)
    log = Log(os.path.join(directory, "log.txt"))
    steps = []
    try:
        for index, step in enumerate(job["steps"]):
            steps.append(run_step(step, job, os.path.join(directory, f"step-{index}"), log))
            if steps[-1]["exit_status"] is None:
                break  # the remaining steps would probably time out too
    finally:
        kill_descendants()
    # A file name that is not UTF-8 reaches messages as lone surrogates, which no record can hold.
    with open(os.path.join(directory, "outcome.json"), "w", encoding="utf-8", errors="replace") as file:
        json.dump({"steps": steps}, file, ensure_ascii=False)


if __name__ == "__main__":
    main(sys.argv[1])
