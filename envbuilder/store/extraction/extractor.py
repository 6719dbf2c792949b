"""Download and extraction of one package, without keeping its archive."""

import tarfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from compression.zstd import ZstdError
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path

from envbuilder.errors import MachineError, ResolutionError
from envbuilder.store.extraction import tars, zips
from envbuilder.store.extraction.stream import (
    CHUNK_BYTES,
    ArchiveEntry,
    ArchiveItem,
    ChunkReader,
    MalformedArchiveError,
)
from envbuilder.store.extraction.writer import batch_items, write_items
from envbuilder.util.concurrency import prefetch_items
from envbuilder.util.download import PackageDownload, download_package
from envbuilder.util.http_client import HttpClient
from envbuilder.util.temporary_directory import DISK_FULL_ERRNOS, remove_tree
lazy from envbuilder.store.checksums import InodeChecksums

_FORMAT_ERRORS = (MalformedArchiveError, tarfile.TarError, zipfile.BadZipFile, zlib.error, ZstdError)


def extract_package(client: HttpClient, package: PackageDownload, directory: Path) -> InodeChecksums:
    """Extract `package` into the new `directory`. Its sha256 has been verified only when this returns."""

    def start_download() -> closing[Generator[bytes]]:
        return closing(prefetch_items(download_package(client, package), 8))

    try:
        with start_download() as chunks:
            return _extract_archive(package, ChunkReader(chunks), directory, zips.stream_members)
    except Exception as error:
        if isinstance(error, MachineError) or (isinstance(error, OSError) and error.errno in DISK_FULL_ERRNOS):
            raise
    # The archive is unusual or was corrupted in transit. Only one with the expected hash is reported as invalid.
    with start_download() as chunks, ChunkReader(chunks).spool_to_file(directory.parent) as file:
        try:
            reader = ChunkReader(iter(partial(file.read, CHUNK_BYTES), b""))
            return _extract_archive(package, reader, directory, lambda _: zips.read_members(file))
        except _FORMAT_ERRORS as error:
            raise ResolutionError(f"{package.file} is not a valid package: {error}") from None
        except (NotImplementedError, EOFError, ValueError) as error:
            raise MachineError(f"{package.file} cannot be extracted: {error!r}") from None


def _extract_archive(
    package: PackageDownload, reader: ChunkReader, directory: Path, read_zip: Callable[[ChunkReader], zips.Members]
) -> InodeChecksums:
    def read_items() -> Iterator[ArchiveItem]:
        if package.file.endswith(".whl"):
            yield from zips.flatten_members(read_zip(reader))
        elif package.file.endswith(".conda"):
            yield from tars.read_conda_items(read_zip(reader))
        elif package.is_conda:
            yield from tars.read_bzip2_items(reader, directory.parent)
        else:  # a source distribution is stored as one file
            yield ArchiveEntry("file", package.file)
            yield from reader.read_remaining()
        reader.skip_remaining()

    directory.mkdir(parents=True)
    try:
        with closing(prefetch_items(batch_items(read_items()), 2)) as batches:
            return write_items(chain.from_iterable(batches), directory)
    except BaseException:
        remove_tree(directory)
        raise
