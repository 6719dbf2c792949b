"""Search, solve and link conda-forge packages through the process in conda_worker.py."""

import contextlib
import json
import os
import re
import subprocess
import sys
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from envbuilder.errors import MachineError
from envbuilder.resolution.clients.index_urls import IndexUrls
from envbuilder.resolution.errors import MissingCudaLibrariesError, SolverError
from envbuilder.util.concurrency import SingleFlightCache, check_interrupt
from envbuilder.util.processes import run_command, start_process

# For annotations only: importing the worker's module would load rattler in this process.
lazy from envbuilder.resolution.clients.conda_worker import LinkRequest, WorkerRequest, WorkerResponse
lazy from envbuilder.resolution.model import CondaPackage


@dataclass(frozen=True)
class CondaRecord:
    name: str
    version: str
    build: str
    subdir: str
    file: str
    sha256: str
    size: int
    depends: list[str]
    upload_date: str | None

    def get_dependency_spec(self, name: str) -> str | None:
        """Return the version spec of this package's dependency on `name`, or None if it has no such dependency."""
        return next(([*spec.split(), "*"][1] for spec in self.depends if spec.split()[0] == name), None)


class CondaClient:
    def __init__(self, urls: IndexUrls, cache_directory: Path) -> None:
        self._urls = urls
        self._command = [sys.executable, "-P", str(Path(__file__).with_name("conda_worker.py")), str(cache_directory)]
        self._worker: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()
        self._responses: SingleFlightCache[list[CondaRecord]] = SingleFlightCache()

    def search_records(self, name: str) -> list[CondaRecord]:
        return self._fetch_records({"action": "search", "name": name})

    def prefetch_index(self) -> None:
        """Load the channel's index in the background. An error is raised only when the records are requested."""

        def load_index() -> None:
            with contextlib.suppress(MachineError, KeyboardInterrupt, OSError, ValueError):
                self.search_records("python")

        threading.Thread(target=load_index, daemon=True).start()

    def solve_specs(self, specs: Sequence[str], constraints: Sequence[str], as_of: str | None) -> list[CondaRecord]:
        return self._fetch_records(
            {"action": "solve", "specs": sorted(specs), "constraints": sorted(constraints), "as_of": as_of}
        )

    def link_directories(
        self,
        packages: Iterable[tuple[CondaPackage, Path]],
        prefix: Path,
        scratch_directory: Path,
        pass_fds: Sequence[int],
    ) -> None:
        """Install each of `packages` into `prefix` from the directory that it was extracted to."""
        request: LinkRequest = {
            "action": "link",
            "packages": [
                {
                    "name": package.name,
                    "version": package.version,
                    "subdir": package.subdir,
                    "file": package.file,
                    "directory": str(directory),
                }
                for package, directory in packages
            ],
            "prefix": str(prefix),
            "scratch_directory": str(scratch_directory),
        }
        result = run_command(self._command, self._get_environment(), stdin=json.dumps(request), pass_fds=pass_fds)
        _parse_response(result.stdout, result.stderr, "Installing conda packages")

    def close(self) -> None:
        if self._worker:
            self._worker.kill()
            with self._lock:
                self._worker.communicate()
                self._worker = None

    def _get_environment(self) -> dict[str, str]:
        return os.environ | {"ENVBUILDER_CHANNEL": self._urls.conda_mirror or ""}

    def _fetch_records(self, request: WorkerRequest) -> list[CondaRecord]:
        line = json.dumps(request)
        return self._responses.get(
            line, lambda: _parse_response(self._send_request(line), "", "Fetching from conda-forge")
        )

    def _send_request(self, line: str) -> str:
        # One long-lived worker, so that the channel's index is loaded once.
        with self._lock:
            check_interrupt()
            if self._worker is None or self._worker.poll() is not None:
                self._worker = start_process(
                    self._command,
                    env=self._get_environment(),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    encoding="utf-8",
                )
            assert self._worker.stdin and self._worker.stdout
            print(line, file=self._worker.stdin, flush=True)
            return str(self._worker.stdout.readline())


def _parse_response(line: str, stderr: str, activity: str) -> list[CondaRecord]:
    check_interrupt()
    if not line:
        raise MachineError(f"The conda worker exited without a response. {stderr[-500:]}")
    response: WorkerResponse = json.loads(line)
    if response["status"] == "ok":
        return [CondaRecord(**record) for record in response["records"]]
    if response["status"] == "failed":
        raise MachineError(f"{activity} failed: {response['error'].strip()}")
    message = f"conda-forge has no solution: {response['error'].strip()}"
    names = re.findall("No candidates were found for (cudatoolkit|cudnn|cuda-version)", message)
    raise MissingCudaLibrariesError(message, names) if names else SolverError(message)
