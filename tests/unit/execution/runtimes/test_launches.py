"""Each part of the `Runtime` protocol, on every runtime, with no stack."""

import os
import pty
import secrets
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from envbuilder.errors import MachineError
from envbuilder.execution.runtimes.base import Mount, ProcessSpec
from envbuilder.execution.runtimes.host import HostRuntime
from tests.conftest import skip_or_fail
from tests.support.project import is_running, wait_until

ATTACH_SCRIPT = """
import os, pathlib, sys
from envbuilder.util.progress import Progress
from envbuilder.execution.runtimes.selection import select_runtime
from envbuilder.execution.runtimes.base import ProcessSpec
spec = ProcessSpec(sys.argv[3:], {"PATH": os.defpath, "WORD": "hello"}, [], pathlib.Path("/"), 0)
sys.exit(select_runtime(*sys.argv[1:3], Progress()).attach(spec))
"""


def create_shell_spec(script, env=None, mounts=(), timeout_seconds=120, **settings):
    return ProcessSpec(
        ["bash", "-c", script], {"PATH": os.defpath, **(env or {})}, mounts, Path("/"), timeout_seconds, **settings
    )


def build_attach_command(runtime, *command):
    return [sys.executable, "-c", ATTACH_SCRIPT, runtime.split()[1], runtime.split()[-1], *command]


@pytest.fixture
def shared(tmp_path):
    directory = tmp_path / 'a "shared", odd: $directory'
    directory.mkdir()
    directory.chmod(0o777)
    return directory


def test_variables_are_passed_verbatim_and_not_exposed(runtime_instance, shared, monkeypatch):
    runtime_instance.prepare_system()
    secret = secrets.token_hex()
    value = f"{secret} $HOME $(id) `id` 'a' \"b\" \\ c,d=e\n é\n"
    for name in ("APPTAINERENV_LEAK", "SINGULARITYENV_LEAK", "https_proxy", "LEAK"):
        monkeypatch.setenv(name, "leaked")
    monkeypatch.setenv("APPTAINER_BIND", "/nowhere")
    script = 'cd "$AT"; env >env; printf %s "$TOKEN" >token; until [ -e seen ]; do sleep 0.05; done'
    with ThreadPoolExecutor() as pool:
        future = pool.submit(
            runtime_instance.run, create_shell_spec(script, {"TOKEN": value, "AT": str(shared)}, [Mount(shared, True)])
        )
        wait_until(lambda: (shared / "token").exists() or future.done())
        is_in_command_line = is_running(secret)
        (shared / "seen").touch()
    assert (future.result().status, is_in_command_line) == (0, False)
    assert (shared / "token").read_text() == value
    assert "leaked" not in (shared / "env").read_text()
    if runtime_instance.name == "podman":
        storage = subprocess.check_output(["podman", "info", "--format={{.Store.GraphRoot}}"], text=True).strip()
        assert secret.encode() not in Path(storage, "db.sql").read_bytes()


def test_run_returns_status_and_output_and_enforces_the_timeout(runtime_instance):
    result = runtime_instance.run(create_shell_spec("echo out; echo err >&2; exit 125"))
    assert (result.status, set(result.output.split()), result.timed_out) == (125, {"out", "err"}, False)
    seconds = f"779.{os.getpid()}"
    assert runtime_instance.run(
        create_shell_spec(f"trap exit TERM; sleep {seconds} & trap 'kill $!' EXIT; wait", timeout_seconds=4)
    ).timed_out
    wait_until(lambda: not is_running(seconds), timeout_seconds=20)


def test_shared_memory_has_the_requested_size_or_is_an_error(runtime_instance):
    def get_size(requested):
        return int(
            runtime_instance.run(
                create_shell_spec("df -B1 --output=size /dev/shm", shared_memory_bytes=requested)
            ).output.split()[-1]
        )

    if runtime_instance.name in ("docker", "podman"):
        assert (get_size(2**25), get_size(2**44)) == (2**25, 2**44)
    else:
        assert get_size(2**25) >= 2**25
        with pytest.raises(MachineError, match="cannot enlarge it"):
            get_size(2**44)


def test_attach_reads_a_pipe_and_returns_the_status(runtime):
    def run_script(script):
        result = subprocess.run(
            build_attach_command(runtime, "bash"), input=script, capture_output=True, text=True, timeout=120
        )
        return result.returncode, result.stdout, result.stderr

    assert run_script("echo $WORD; echo aside >&2; exit 7\n") == (7, "hello\n", "aside\n")
    assert run_script("echo to the end of input\n") == (0, "to the end of input\n", "")


def test_attach_allocates_a_terminal_and_forwards_ctrl_c(runtime):
    controller, terminal_fd = pty.openpty()
    command = build_attach_command(runtime, "bash", "-c", "[ -t 0 -a -t 1 ] && echo ready && exec sleep 100")
    process = subprocess.Popen(
        ["setsid", "--ctty", "--wait", *command], stdin=terminal_fd, stdout=terminal_fd, stderr=terminal_fd
    )
    os.close(terminal_fd)
    with open(controller, "r+b", buffering=0) as terminal:
        assert b"ready" in terminal.readline()
        terminal.write(b"\x03")
        assert process.wait(60) == 130


def test_the_host_is_only_checked_for_apt_packages():
    if not Path("/usr/bin/dpkg-query").exists():
        skip_or_fail("dpkg")
    assert HostRuntime().prepare_system(apt=["bash", "awk", "dpkg=1.*"]).digest != HostRuntime().prepare_system().digest
    with pytest.raises(MachineError, match=r"lacks these `apt` packages: bash=0\.1, no-such-package\. Run"):
        HostRuntime().prepare_system(apt=["bash=0.1", "dpkg", "no-such-package"])
