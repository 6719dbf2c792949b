"""Three ways to lock, install and run the same stacks. Each starts with empty caches and removes only its own files."""

import json
import os
import shutil
import ssl
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import certifi
import docker
from uv import find_uv_bin

from benchmarks.measure import ENVBUILDER, NOX, measure_command, measure_disk_usage, read_output
from envbuilder.resolution.clients.index_urls import IndexUrls
from envbuilder.util.temporary_directory import remove_tree

BENCHMARKS_DIRECTORY = Path(__file__).parent


@dataclass(frozen=True)
class Scenario:
    package: str
    code: str
    python: str
    base: str
    client: str
    build_network: str | None
    # A prefix with that Python, which nox and BuildKit get before the timing starts.
    interpreter: Path
    # The wheels that envbuilder locked for each version, so that every contender installs the same files.
    requirements: dict[str, list[str]]


def format_matrix(package: str, versions: Sequence[str], python: str, **settings: Any) -> str:
    stacks = {f"v{version}": {"python": python, "packages": [f"{package}=={version}"]} for version in versions}
    return json.dumps({"stacks": stacks, "arch": ["H100"], "sources": ["pypi"], **settings})


class Contender:
    name: str
    peak_memory = 0

    def __init__(self, scenario: Scenario, directory: Path) -> None:
        self.scenario = scenario
        self.directory = directory
        directory.mkdir()
        mirror = IndexUrls().pypi_mirror
        self.env = {"UV_CACHE_DIR": str(directory / "uv")} | ({"UV_DEFAULT_INDEX": mirror} if mirror else {})

    def prepare(self) -> None:
        """Do the setup that is not timed."""

    def measure_seconds(self, known_versions: Sequence[str], new_versions: Sequence[str]) -> float:
        """Time a run. nox and BuildKit do not cache results, so they run only `new_versions`."""
        os.sync()
        start = time.perf_counter()
        self.run(known_versions, new_versions)
        return time.perf_counter() - start

    def run(self, known_versions: Sequence[str], new_versions: Sequence[str]) -> None:
        raise NotImplementedError

    def measure_disk_bytes(self) -> int:
        return measure_disk_usage(self.directory)

    def clean_up(self) -> None:
        remove_tree(self.directory)

    def lock_stack(self, version: str) -> Path:
        (stack := self.directory / version).mkdir()
        python = self.scenario.interpreter / "bin/python"
        command = [find_uv_bin(), "pip", "compile", "-", "--generate-hashes", "--python", str(python)]
        (stack / "lock.txt").write_text(
            read_output(command, stack, self.env, "\n".join(self.scenario.requirements[version]))
        )
        return stack


def run_in_parallel(function: Callable[[str], object], versions: Sequence[str]) -> None:
    with ThreadPoolExecutor(len(versions)) as pool:
        list(pool.map(function, versions))


class Envbuilder(Contender):
    name = "envbuilder"

    def prepare(self) -> None:
        (self.directory / "project").mkdir()
        (self.directory / "project/workload.py").write_text(self.scenario.code)

    def run(self, known_versions: Sequence[str], new_versions: Sequence[str]) -> None:
        scenario, project = self.scenario, self.directory / "project"
        settings = {
            "runtime": "docker",
            "base": scenario.base,
            "workloads": {"workload": {"run": "python workload.py", "inputs": ["workload.py"]}},
        }
        (project / "matrix.yaml").write_text(
            format_matrix(scenario.package, [*known_versions, *new_versions], scenario.python, **settings)
        )
        timing = measure_command(
            [*ENVBUILDER, "run", "--cpu-only"], project, {"ENVBUILDER_CACHE": str(self.directory / "store")}
        )
        self.peak_memory = max(self.peak_memory, timing.peak_memory)
        results = json.loads((project / "report/results.json").read_bytes())["results"]
        if [result["cpu"] and result["cpu"]["status"] for result in results] != ["pass"] * len(
            [*known_versions, *new_versions]
        ):
            raise SystemExit("envbuilder did not pass on every stack, so its timing is invalid.")


class Nox(Contender):
    name = "nox with uv"

    def prepare(self) -> None:
        shutil.copy(BENCHMARKS_DIRECTORY / "plain_noxfile.py", self.directory / "noxfile.py")
        (self.directory / "workload.py").write_text(self.scenario.code)

    def run(self, known_versions: Sequence[str], new_versions: Sequence[str]) -> None:
        run_in_parallel(self.lock_stack, new_versions)
        python = str(self.scenario.interpreter / "bin/python")
        read_output(NOX, self.directory, self.env | {"STACKS": " ".join(new_versions), "INTERPRETER": python})


class BuildKit(Contender):
    name = "BuildKit"

    def __init__(self, scenario: Scenario, directory: Path) -> None:
        super().__init__(scenario, directory)
        self._engine = docker.from_env(timeout=900)
        # Every build step contains this id, so that no earlier cache is hit and this run's records are identifiable.
        self._run_id = f"envbuilder-bench-{uuid.uuid4().hex[:12]}"
        self._tools_size = 0
        self._earlier_record_ids = set(self._list_cache_records())

    def prepare(self) -> None:
        """Create an image with Python and uv, which a team would already have."""
        container = self._engine.containers.create(self.scenario.base, "true")
        try:
            files = {self.scenario.interpreter: "/opt/python", Path(find_uv_bin()): "/opt/python/bin/uv"}
            files[Path(ssl.get_default_verify_paths().cafile or certifi.where())] = "/opt/ca.pem"
            for source, target in files.items():
                read_output(
                    [self.scenario.client, "cp", "--follow-link", source, f"{container.id}:{target}"], self.directory
                )
            settings = f"ENV PATH=/opt/python/bin:{os.defpath} SSL_CERT_FILE=/opt/ca.pem"
            container.commit(self._run_id, "tools", changes=settings)
        finally:
            container.remove()
        self._tools_size = self._measure_engine_bytes()

    def run(self, known_versions: Sequence[str], new_versions: Sequence[str]) -> None:
        def build_and_run(version: str) -> None:
            image = self._build(self.lock_stack(version))
            read_output(
                [self.scenario.client, "run", "--rm", "--network=none", image, "python", "-c", self.scenario.code],
                self.directory,
            )

        run_in_parallel(build_and_run, new_versions)

    def measure_disk_bytes(self) -> int:
        return self._measure_engine_bytes() - self._tools_size + super().measure_disk_bytes()

    def clean_up(self) -> None:
        for image in self._engine.images.list(self._run_id):
            self._engine.images.remove(str(image.id), force=True)
        # A record can be pruned only after its descendants.
        records = self._list_own_records()
        while records:
            for key in records:
                filters: Any = {"id": key}
                self._engine.api.prune_builds(filters=filters, all=True)
            remaining = {key: record for key, record in self._list_cache_records().items() if key in records}
            records = remaining if len(remaining) < len(records) else {}
        super().clean_up()

    def _build(self, context: Path) -> str:
        tag = f"{self._run_id}:{context.name.replace('+', '_')}"
        (context / "Dockerfile").write_text(
            (BENCHMARKS_DIRECTORY / "stack.Dockerfile").read_text().replace("MARK", self._run_id)
        )
        (context / "lock.txt").rename(context / f"{self._run_id}.txt")
        options = [f"--build-arg=BASE={self._run_id}:tools", "--build-arg=UV_DEFAULT_INDEX", "--tag", tag]
        options += [f"--network={self.scenario.build_network}"] if self.scenario.build_network else []
        read_output([self.scenario.client, "build", *options, "."], context, self.env | {"DOCKER_BUILDKIT": "1"})
        return tag

    def _list_cache_records(self) -> dict[str, dict[str, Any]]:
        return {record["ID"]: record for record in self._engine.df().get("BuildCache") or []}

    def _list_own_records(self) -> dict[str, dict[str, Any]]:
        """Return the cache records that contain this run's id, and their ancestors that this run created."""
        new_records = {
            key: record for key, record in self._list_cache_records().items() if key not in self._earlier_record_ids
        }
        keys = [key for key, record in new_records.items() if self._run_id in record["Description"]]
        for key in keys:
            keys += [
                parent
                for parent in new_records[key].get("Parents") or [new_records[key].get("Parent")]
                if parent in new_records
            ]
        return {key: new_records[key] for key in keys}

    def _measure_engine_bytes(self) -> int:
        """Return the bytes of this run's image layers above the base, plus its cache records that are not layers."""
        base = self._engine.images.get(self.scenario.base).attrs["Size"]
        sizes = {image.tags[0]: image.attrs["Size"] for image in self._engine.images.list(self._run_id)}
        tools = sizes.pop(f"{self._run_id}:tools")
        layers = tools - base + sum(size - tools for size in sizes.values())
        return int(layers + sum(record["Size"] for record in self._list_own_records().values() if not record["Shared"]))
