"""Servers that the engines' tests own: a registry, a relay for Docker's socket, and a CDI device."""

import contextlib
import json
import socket
import subprocess
import threading

from tests.support.project import wait_until


@contextlib.contextmanager
def serve_registry(directory):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    settings = {"version": 0.1, "storage": {"filesystem": {"rootdirectory": str(directory / "registry")}}}
    (directory / "registry.yml").write_text(json.dumps(settings | {"http": {"addr": address}}))
    with (directory / "registry.log").open("w") as log:
        server = subprocess.Popen(["docker-registry", "serve", directory / "registry.yml"], stdout=log, stderr=log)
    try:
        wait_until(lambda: "listening on" in (directory / "registry.log").read_text())
        yield address
    finally:
        server.terminate()
        server.wait()


class Relay:
    """A proxy for the Unix socket `target`. To a client, disconnecting it looks like a crash of the server."""

    def __init__(self, path, target):
        self.sockets = [socket.create_server(str(path), family=socket.AF_UNIX)]
        threading.Thread(target=self._accept, args=[target], daemon=True).start()

    def disconnect(self):
        for connection in self.sockets:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            connection.close()

    def _accept(self, target):
        with contextlib.suppress(OSError):
            while client := self.sockets[0].accept()[0]:
                upstream = socket.socket(socket.AF_UNIX)
                upstream.connect(target)
                self.sockets += [client, upstream]
                for endpoints in ((client, upstream), (upstream, client)):
                    threading.Thread(target=self._copy, args=endpoints, daemon=True).start()

    @staticmethod
    def _copy(source, sink):
        with contextlib.suppress(OSError):
            while chunk := source.recv(2**16):
                sink.sendall(chunk)


def write_cdi_file(directory, driver, uuids):
    """Write what `nvidia-ctk cdi generate` would for the stub driver. Each device creates a file in /dev."""

    def create_mount(source, target):
        return {"hostPath": str(source), "containerPath": target, "options": ["ro", "bind"]}

    spec = {
        "cdiVersion": "0.5.0",
        "kind": "nvidia.com/gpu",
        "devices": [
            {"name": name, "containerEdits": {"mounts": [create_mount("/dev/null", f"/dev/stub-{name}")]}}
            for name in uuids
        ],
        "containerEdits": {"mounts": [create_mount(driver.directory, "/usr/local/nvidia/lib64")]},
    }
    directory.mkdir(exist_ok=True)
    (directory / "nvidia.json").write_text(json.dumps(spec))
