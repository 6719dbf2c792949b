"""Run py-rattler in a separate process, because it can crash on exit. Each request and response is one JSON line."""

import asyncio
import datetime
import json
import os
import signal
import sys
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypedDict

import rattler
from rattler.exceptions import SolverError

UNREACHABLE_CHANNEL = "store:///conda-forge/"
SUBDIRS: Any = ["linux-64", "noarch"]
# Declared instead of detected, so that a lock is the same on every host and needs no GPU.
VIRTUAL_PACKAGES = {"__unix": "0", "__linux": "4.18", "__glibc": "2.28", "__cuda": "99"}


class SearchRequest(TypedDict):
    action: Literal["search"]
    name: str


class SolveRequest(TypedDict):
    action: Literal["solve"]
    specs: list[str]
    constraints: list[str]
    as_of: str | None


class ExtractedCondaPackage(TypedDict):
    name: str
    version: str
    subdir: str
    file: str
    directory: str


class LinkRequest(TypedDict):
    action: Literal["link"]
    packages: list[ExtractedCondaPackage]
    prefix: str
    scratch_directory: str


class SerializedRecord(TypedDict):
    name: str
    version: str
    build: str
    subdir: str
    file: str
    sha256: str
    size: int
    depends: list[str]
    upload_date: str | None


class RecordsResponse(TypedDict):
    status: Literal["ok"]
    records: list[SerializedRecord]


class ErrorResponse(TypedDict):
    status: Literal["unsolvable", "failed"]
    error: str


type WorkerRequest = SearchRequest | SolveRequest | LinkRequest
type WorkerResponse = RecordsResponse | ErrorResponse


class CondaWorker:
    def __init__(self, cache_directory: Path, mirror: str) -> None:
        self.channel = rattler.Channel(mirror or "conda-forge")
        self.cache_directory = cache_directory

    @cached_property
    def gateway(self) -> Any:
        return rattler.Gateway(self.cache_directory / "repodata", client=rattler.Client.default_client(timeout=300))

    async def handle_request(self, request: WorkerRequest) -> list[SerializedRecord]:
        if request["action"] == "search":
            results = await self.gateway.query([self.channel], SUBDIRS, [request["name"]], recursive=False)
            return [serialize_record(record) for records in results for record in records if record.sha256]
        if request["action"] == "solve":
            return await self.solve_specs(request["specs"], request["constraints"], request["as_of"])
        await link_packages(request["packages"], request["prefix"], Path(request["scratch_directory"]))
        return []

    async def solve_specs(self, specs: list[str], constraints: list[str], as_of: str | None) -> list[SerializedRecord]:
        records = await rattler.solve(
            [self.channel],
            specs,
            gateway=self.gateway,
            platforms=SUBDIRS,
            constraints=constraints,
            exclude_newer=datetime.datetime.fromisoformat(f"{as_of}T23:59:59Z") if as_of else None,
            virtual_packages=[
                rattler.GenericVirtualPackage(
                    rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
                )
                for name, version in VIRTUAL_PACKAGES.items()
            ],
        )
        return [serialize_record(record) for record in records]


async def link_packages(packages: list[ExtractedCondaPackage], prefix: str, cache_directory: Path) -> None:
    """Install `packages` through symbolic links in a private `cache_directory`, because rattler locks all of it."""
    records = []
    for package in packages:
        file, subdir = package["file"], package["subdir"]
        stem = file.removesuffix(".conda").removesuffix(".tar.bz2")
        (cache_directory / stem).symlink_to(package["directory"])
        build = rattler.BuildString(stem.rpartition("-")[2])
        # Without a hash, rattler accepts the cached directory as it is. It cannot fetch another from this URL.
        record = rattler.PackageRecord(package["name"], package["version"], build, 0, subdir)
        url = f"{UNREACHABLE_CHANNEL}{subdir}/{file}"
        records.append(rattler.RepoDataRecord(record, file, url, UNREACHABLE_CHANNEL))
    await rattler.install(records, prefix, cache_dir=cache_directory, execute_link_scripts=False, show_progress=False)


def serialize_record(record: Any) -> SerializedRecord:
    return {
        "name": record.name.normalized,
        "version": str(record.version),
        "build": str(record.build),
        "subdir": str(record.subdir),
        "file": record.file_name,
        "sha256": (record.sha256 or b"").hex(),
        "size": record.size or 0,
        "depends": record.depends,
        "upload_date": record.timestamp.date().isoformat() if record.timestamp else None,
    }


async def serve_requests(worker: CondaWorker) -> None:
    for line in sys.stdin:
        response: WorkerResponse
        try:
            response = {"status": "ok", "records": await worker.handle_request(json.loads(line))}
        except Exception as error:
            response = {"status": "unsolvable" if isinstance(error, SolverError) else "failed", "error": str(error)}
        print(json.dumps(response), flush=True)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    asyncio.run(serve_requests(CondaWorker(Path(sys.argv[1]), os.environ["ENVBUILDER_CHANNEL"])))
    os._exit(0)
