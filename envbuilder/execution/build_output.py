"""The files and the log that a build job wrote. The job is untrusted, so none of its symbolic links is followed."""

import re
import zipfile
from importlib.metadata import distributions
from pathlib import Path

from packaging.specifiers import Specifier
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from envbuilder.analysis.binaries.model import PackageFacts
from envbuilder.errors import ResolutionError
from envbuilder.facts.recipes import get_framework_name
from envbuilder.matrix.plan.request import SourcePackage
from envbuilder.results.records import JobResult
from envbuilder.util.files import walk_files
lazy from envbuilder.analysis.binaries.package import read_package
lazy from envbuilder.store.extraction import zips
lazy from envbuilder.store.extraction.stream import MalformedArchiveError
lazy from envbuilder.store.extraction.writer import write_items

_COMPILER_ERROR = re.compile(
    r"^\s*(\S+(?:\(\d+\)|:\d+(?::\d+)?): (?:fatal |catastrophic )?error.*|(?:nvcc|cc1\w*:) fatal.*)", re.M
)
_PYTHON_ERROR = re.compile(r"^\s*([\w.]*(?:Error|Exception)\b.*|error: .*|ERROR: .*)", re.M)


def is_real_directory(path: Path, root: Path) -> bool:
    """Return whether `path` is a directory, with no symbolic link in the part of it below `root`."""
    return path.is_dir() and path.resolve() == root.resolve() / path.relative_to(root)


def move_output(build: SourcePackage, source: Path, destination: Path) -> None:
    if not is_real_directory(source, source.parent):
        raise ResolutionError(f"Building {build} failed: its output {source.name}/ is not a directory.")
    source.rename(destination)


def unpack_built_wheel(build: SourcePackage, wheel_directory: Path, destination: Path) -> None:
    """Unpack the wheel that was built from a source distribution. It must have the locked name and version."""
    wheel_files = [file for file in wheel_directory.glob("*.whl") if file.is_file(follow_symlinks=False)]
    if len(wheel_files) != 1:
        raise ResolutionError(f"Building {build} failed: it produced {len(wheel_files)} wheels, expected 1.")
    [wheel_file] = wheel_files
    try:
        name, version, _, _ = parse_wheel_filename(wheel_file.name)
        if name != build.package or not Specifier(f"=={build.version}").contains(version, prereleases=True):
            raise ResolutionError(
                f"Building {build} produced {name} {version}, but the lock has {build.package} {build.version}."
            )
        destination.mkdir()
        with wheel_file.open("rb") as stream:
            write_items(zips.flatten_members(zips.read_members(stream)), destination)
        if not any(destination.glob("*.dist-info/METADATA")):
            raise MalformedArchiveError("it has no METADATA file")
    except (InvalidWheelFilename, MalformedArchiveError, zipfile.BadZipFile) as error:
        raise ResolutionError(f"Building {build} produced the invalid wheel {wheel_file.name}: {error}") from None


def read_built_package(site_directory: Path) -> PackageFacts:
    package = next(iter(distributions(path=[str(site_directory)])))
    return read_package(get_framework_name(package.name), package.version, site_directory, walk_files(site_directory))


def find_first_error(result: JobResult) -> str | None:
    """Return the first error in the log of a failed build. pip's last line only states that the build failed."""
    match = _COMPILER_ERROR.search(result.log) or _PYTHON_ERROR.search(result.log)
    has_exited = result.steps and result.steps[0].exit_description.startswith("exit status")
    return re.sub(r"/\S+/builds/\w+/\w+/tree/", "", match[1])[:300] if match and has_exited else result.message
