"""Resumable download of a locked file, verified against its sha256."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

lazy import requests
lazy from urllib3.exceptions import HTTPError

from envbuilder.errors import MachineError
from envbuilder.util.http_client import HttpClient

_MAX_CONSECUTIVE_FAILURES = 3


class PackageDownload(NamedTuple):
    url: str
    file: str
    sha256: str
    is_conda: bool


def download_package(client: HttpClient, package: PackageDownload) -> Iterator[bytes]:
    """Yield the content of `package`, then raise `MachineError` if its sha256 differs from the locked one."""
    hasher = hashlib.sha256()
    for chunk in _download_chunks(client, package.url, package.file):
        hasher.update(chunk)
        yield chunk
    if hasher.hexdigest() != package.sha256:
        raise MachineError(
            f"Hash mismatch: the sha256 of {package.file} as served is {hasher.hexdigest()}, and the lock has "
            f"{package.sha256}. Check the mirror; if the file was replaced on purpose, run `envbuilder lock --upgrade`."
        )


def _download_chunks(client: HttpClient, url: str, file: str) -> Iterator[bytes]:
    received_bytes = failure_count = 0
    # A query may be a signature.
    message = f"Fetching {file} from {url.partition('?')[0].rpartition('/')[0]}/ failed"
    while True:
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={received_bytes}-"} if received_bytes else {})
        try:
            with client.get(url, headers, stream=True) as response:
                if not response.ok:
                    raise MachineError(f"{message}: the server returned HTTP {response.status_code}.")
                position = received_bytes if response.status_code == 206 else 0
                for chunk in response.raw.stream(2**18, decode_content=False):
                    position += len(chunk)
                    if position > received_bytes:
                        yield chunk[received_bytes - position :]
                        received_bytes, failure_count = position, 0
                return
        except requests.RequestException as error:
            raise MachineError(f"{message}: the connection failed or timed out ({type(error).__name__}).") from None
        except HTTPError as error:
            if (failure_count := failure_count + 1) == _MAX_CONSECUTIVE_FAILURES:
                raise MachineError(
                    f"{message}: the transfer repeatedly stalled or was cut off ({type(error).__name__})."
                ) from None
