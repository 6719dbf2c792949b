"""Extract each source distribution into the store once, and read its metadata without running its code."""

import contextlib
import shutil
import tarfile
import zipfile
from dataclasses import dataclass, replace
from importlib.metadata import MetadataNotFound, PathDistribution
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from envbuilder.errors import InputError, ResolutionError
from envbuilder.matrix.readers.declared import DeclaredMetadata, read_declared_metadata
from envbuilder.resolution.clients.index import IndexClient
from envbuilder.util.download import PackageDownload, download_package
from envbuilder.util.store_layout.layout import claim_source_tree, get_private_directory
from envbuilder.util.temporary_directory import create_scratch_directory


@dataclass(frozen=True)
class SdistCache:
    index: IndexClient
    cache_directory: Path

    def fetch_source_tree(self, name: str, file: str, sha256: str) -> Path:
        """Return the directory with the extracted `file`, downloading it from PyPI unless the store has it."""
        tree = claim_source_tree(self.cache_directory, sha256)
        if tree.is_dir():
            return tree
        download = PackageDownload(self.index.find_file_url(name, file, None, None), file, sha256, is_conda=False)
        scratch_root = get_private_directory(self.cache_directory.parent, "scratch")
        with create_scratch_directory(scratch_root) as scratch_directory:
            with (scratch_directory / file).open("wb") as stream:
                stream.writelines(download_package(self.index, download))
            try:
                if file.endswith(".zip"):
                    shutil.unpack_archive(scratch_directory / file, scratch_directory / "files")
                else:
                    shutil.unpack_archive(scratch_directory / file, scratch_directory / "files", filter="data")
                [root] = (directory for directory in (scratch_directory / "files").iterdir() if directory.is_dir())
            except tarfile.TarError, zipfile.BadZipFile, shutil.ReadError, ValueError:
                raise ResolutionError(f"{file} is not a source distribution that can be unpacked.") from None
            with contextlib.suppress(OSError):  # a concurrent process created it
                root.rename(claim_source_tree(self.cache_directory, sha256))
        return tree


def read_sdist_metadata(tree: Path) -> DeclaredMetadata:
    """Read the metadata in `tree`. The requirements that setuptools recorded take precedence over setup.py's."""
    try:
        declared = read_declared_metadata(tree, root=tree)
    except InputError:
        declared = DeclaredMetadata()
    directories = [tree, *tree.glob("*.egg-info"), *tree.glob("*/*.egg-info")][:2]
    recorded = next(filter(None, map(_read_recorded_requirements, directories)), None)
    return replace(declared, requires=tuple(filter(_is_requirement, recorded))) if recorded else declared


def _read_recorded_requirements(directory: Path) -> list[str] | None:
    with contextlib.suppress(MetadataNotFound):
        return PathDistribution(directory).requires
    return None


def _is_requirement(text: str) -> bool:
    try:
        return not Requirement(text).url
    except InvalidRequirement:
        return False
