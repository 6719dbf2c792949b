"""Which runtime `auto` selects. Every socket is in the test's own directory, and PATH holds only its stubs."""

import hashlib
import json
import os
import socket
import socketserver
import tempfile
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from envbuilder.errors import MachineError
from envbuilder.execution.runtimes import docker_endpoint, podman
from envbuilder.execution.runtimes.base import MountError, ProcessSpec, RuntimeNotSetUpError
from envbuilder.execution.runtimes.engine import ContainerEngine, get_cdi_devices
from envbuilder.execution.runtimes.selection import select_engine, select_runtime
from envbuilder.util.progress import Progress

SOCKET_NAMES = ("system.sock", "docker.sock")


class DockerHandler(BaseHTTPRequestHandler):
    """Responds to /version and /info with the server's socket path, and rejects each POST with `server.error`."""

    def do_GET(self):
        self.send_json(200, {"ApiVersion": "1.44", "Name": self.server.server_address, "MemTotal": 2**30})

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_json(500, {"message": self.server.error})

    def do_DELETE(self):
        self.send_json(404, {"message": "No such container"})

    def send_json(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def home(monkeypatch):
    """HOME, XDG_RUNTIME_DIR and PATH of a machine with no runtime. `tmp_path` is too long for a socket."""
    with tempfile.TemporaryDirectory() as name:
        for variable in [variable for variable in os.environ if variable.startswith(("DOCKER_", "CONTAINER_"))]:
            monkeypatch.delenv(variable)
        for variable in ("HOME", "XDG_RUNTIME_DIR", "PATH"):
            monkeypatch.setenv(variable, name)
        monkeypatch.setattr(docker_endpoint, "SYSTEM_SOCKET", Path(name, "system.sock"))
        monkeypatch.setattr(podman, "SYSTEM_SOCKET", Path(name, "podman.sock"))
        yield Path(name)


@pytest.fixture
def serve_docker():
    def start_server(path):
        server = exit_stack.enter_context(socketserver.UnixStreamServer(str(path), DockerHandler))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        exit_stack.callback(server.shutdown)
        return server

    with ExitStack() as exit_stack:
        yield start_server


def select_auto(base="debian"):
    return select_runtime("auto", base, Progress())


def create_stale_socket(path):
    path.parent.mkdir(exist_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))


def write_program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def write_context(home, socket_path):
    """Make `work` the current context, and return the path of its metadata."""
    metadata_file = home / ".docker/contexts/meta" / hashlib.sha256(b"work").hexdigest() / "meta.json"
    metadata_file.parent.mkdir(parents=True)
    endpoints = {"docker": {"Host": f"unix://{socket_path}"}}
    metadata_file.write_text(json.dumps({"Name": "work", "Metadata": {}, "Endpoints": endpoints}))
    (home / ".docker/config.json").write_text('{"currentContext": "work"}')
    return metadata_file


def test_a_docker_client_alone_is_no_engine(home):
    write_program(home / "docker", "exit 1")
    assert select_auto().name == "host"
    with pytest.raises(RuntimeNotSetUpError):
        select_engine("auto", "debian", Progress())
    for name in ("docker", "podman", "apptainer"):
        with pytest.raises(MachineError, match=f"{name.title()} is not"):
            select_runtime(name, "debian", Progress())


def test_a_base_that_is_a_path_never_runs_on_the_host(home):
    with pytest.raises(MachineError, match="Apptainer is not installed"):
        select_auto("./base.sif")


@pytest.mark.parametrize("url", ["unix://{home}/none.sock", "invalid://engine"])
def test_docker_host_must_respond(home, monkeypatch, url):
    monkeypatch.setenv("DOCKER_HOST", url.format(home=home))
    write_program(home / "apptainer", "true")
    for select in (select_runtime, select_engine):
        with pytest.raises(MachineError, match=r"not responding.*unset DOCKER_HOST") as raised:
            select("auto", "debian", Progress())
        assert not isinstance(raised.value, RuntimeNotSetUpError)


@pytest.mark.parametrize(("name", "fix"), list(zip(SOCKET_NAMES, ["sudo systemctl", "systemctl --user"], strict=True)))
def test_an_existing_socket_must_respond(home, name, fix):
    create_stale_socket(home / name)
    with pytest.raises(MachineError, match=f"{name} is not responding.*{fix} start docker"):
        select_auto()


@pytest.mark.parametrize("name", SOCKET_NAMES)
def test_an_existing_socket_is_used(home, serve_docker, name):
    serve_docker(home / name)
    engine = select_auto()
    assert engine.client.info()["Name"] == str(home / name)
    assert engine.client_environment == {"DOCKER_HOST": f"unix://{home / name}"}


def test_an_engine_that_denies_access_is_an_error(home, monkeypatch):
    def refuse_connection(*_):
        raise PermissionError(13, "Permission denied")

    create_stale_socket(home / "system.sock")
    monkeypatch.setattr(socket.socket, "connect", refuse_connection)  # root may open any socket
    with pytest.raises(MachineError, match=r"denies access.*usermod -aG docker"):
        select_auto()


def test_the_current_context_is_followed_unless_docker_host_is_set(home, serve_docker, monkeypatch):
    serve_docker(home / "system.sock")
    write_context(home, home / "work.sock")
    with pytest.raises(MachineError, match=r"work\.sock is not responding.*docker context use"):
        select_auto()
    serve_docker(home / "work.sock")
    assert select_auto().client.info()["Name"] == str(home / "work.sock")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{home}/system.sock")
    assert select_auto().client.info()["Name"] == str(home / "system.sock")


def test_an_invalid_context_does_not_fall_back_to_the_system_socket(home, serve_docker, monkeypatch):
    serve_docker(home / "system.sock")
    write_context(home, home / "work.sock").write_text("{")
    with pytest.raises(MachineError, match="context work cannot be read"):
        select_auto()
    monkeypatch.setenv("DOCKER_CONTEXT", "removed")
    with pytest.raises(MachineError, match="context removed was not found"):
        select_auto()


@pytest.mark.parametrize(
    ("program", "script", "expected"),
    [
        ("podman", "echo 'Error: no subuid ranges found'; exit 125", "/etc/subuid"),
        ("podman", "echo not JSON", "`podman info`"),
        ("podman", """echo '{"serviceIsRemote": true}'""", "Unset CONTAINER_HOST"),
        ("apptainer", "exit 1", "`apptainer version`"),
    ],
)
def test_an_installed_runtime_must_work(home, program, script, expected):
    write_program(home / program, script)
    with pytest.raises(MachineError, match=expected):
        select_auto()


def test_a_podman_service_needs_its_client(home, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("CONTAINER_HOST", f"unix://{home}/none.sock")
        with pytest.raises(MachineError, match=r"none\.sock, but `podman` is not on PATH"):
            select_auto()
    create_stale_socket(home / "podman/podman.sock")
    with pytest.raises(MachineError, match=r"podman\.sock, but `podman` is not on PATH"):
        select_auto()


@pytest.mark.parametrize(
    ("error", "is_stale"),
    [
        ("failed to fulfil mount request: open /usr/lib/libEGL_nvidia.so.570.86.10: no such file or directory", True),
        ('error mounting "/lib64/libcuda.so.550.67" to rootfs: stat /lib64/libcuda.so.550.67: no such file', True),
        ("crun: cannot stat `/lib64/libEGL_nvidia.so.550.54.14`: No such file or directory", True),
        ("crun: error stat'ing file /lib/libnvcuvid.so.535.161.07: No such file or directory", True),
        ('failed to stat CDI host device "/dev/dri/card1": no such file or directory', True),
        ("statfs /home/nvidia/store: no such file or directory", False),
        ("bind source path does not exist: /home/nvidia/store", False),
    ],
)
def test_a_stale_cdi_spec_is_distinguished_from_an_unmountable_store(home, serve_docker, error, is_stale):
    serve_docker(home / "system.sock").error = error
    with pytest.raises(MachineError) as raised:
        select_auto().run(ProcessSpec(["true"], {}, [], Path("/"), 60, image="debian"))
    assert ("nvidia-ctk cdi generate" in str(raised.value)) == is_stale
    assert isinstance(raised.value, MountError) != is_stale


def test_under_wsl2_a_container_requests_all_gpus(monkeypatch):
    monkeypatch.setattr(ContainerEngine, "isolates_gpus", False)
    assert get_cdi_devices(ProcessSpec([], {}, [], Path("/"), 1, ["GPU-1", "GPU-2"])) == ["nvidia.com/gpu=all"]
    assert get_cdi_devices(ProcessSpec([], {}, [], Path("/"), 1)) == []
