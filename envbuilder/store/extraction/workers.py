"""Worker processes that extract large wheels. Threads in one process would leave cores idle waiting for the GIL."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path

from envbuilder.errors import EnvbuilderError, MachineError
from envbuilder.store.extraction.extractor import extract_package
from envbuilder.util.concurrency import check_interrupt, wait_until
from envbuilder.util.download import PackageDownload
from envbuilder.util.http_client import HttpClient, log_request
from envbuilder.util.processes import start_process
from envbuilder.util.temporary_directory import remove_tree
lazy from envbuilder.store.checksums import InodeChecksums


class ExtractionWorker:
    def __init__(self) -> None:
        parent_socket, child_socket = socket.socketpair()
        with child_socket:
            self._process = start_process(
                [sys.executable, "-P", "-m", __name__, str(child_socket.fileno())],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=[child_socket.fileno()],
            )
        self._connection = Connection(parent_socket.detach())

    def extract_package(self, download: PackageDownload, directory: Path, lock_descriptor: int) -> InodeChecksums:
        """Extract `download` into `directory`.

        The worker also holds `lock_descriptor`, so that no other run uses `directory` while the worker can write there.
        """
        log_request("GET", download.url)  # the worker's own log is discarded
        try:
            self._connection.send((download, directory))
            send_handle(self._connection, lock_descriptor, self._process.pid)
            wait_until(lambda: self._connection.poll(0.1), interval_seconds=0)
            result: InodeChecksums | Exception = self._connection.recv()
        except EOFError, OSError, KeyboardInterrupt:
            self.close()
            remove_tree(directory)
            check_interrupt()
            raise MachineError(
                f"The process that was extracting {download.file} died; it may be out of memory."
            ) from None
        if isinstance(result, Exception):
            raise result
        return result

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        with self._process, self._connection:
            self._process.kill()


def _serve_requests(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent process stops it
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    client = HttpClient()
    with contextlib.suppress(EOFError):
        while True:
            download, directory = connection.recv()
            lock_descriptor = recv_handle(connection)
            result: InodeChecksums | Exception
            try:
                result = extract_package(client, download, directory)
            except (EnvbuilderError, OSError) as error:
                result = error
            os.close(lock_descriptor)
            connection.send(result)


def _exit_with_parent() -> None:
    """Exit when stdin closes, which happens however the parent dies."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    _serve_requests(Connection(int(sys.argv[1])))
