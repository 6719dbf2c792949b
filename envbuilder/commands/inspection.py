"""The `inspect` command: the binary facts of a library, a wheel or a directory."""

import tempfile
import zipfile
import zlib
from pathlib import Path

from envbuilder.analysis.binaries.elf import read_library
from envbuilder.analysis.binaries.fatbin import CorruptBinaryError
from envbuilder.analysis.binaries.model import PackageFacts
from envbuilder.analysis.binaries.package import detect_cuda_version, is_inspected_path, read_package
from envbuilder.errors import InputError
from envbuilder.util.files import walk_files


def inspect_path(path: Path) -> PackageFacts:
    try:
        if path.is_dir():
            facts = read_package(path.name, "", path, walk_files(path))
        elif path.suffix == ".whl":
            with zipfile.ZipFile(path) as wheel, tempfile.TemporaryDirectory() as directory:
                wheel.extractall(directory, [name for name in wheel.namelist() if is_inspected_path(name)])
                facts = read_package(path.name, "", Path(directory), walk_files(Path(directory)))
        elif library := read_library(path, path.name):
            facts = PackageFacts(name=path.name, version="", cuda=detect_cuda_version([library]), libraries=(library,))
        else:
            raise InputError(f"{path} is not a wheel, nor an x86-64 Linux library or program.")
    except (CorruptBinaryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is corrupt: {error}.") from None
    if facts.damaged:
        raise InputError("\n".join(f"{problem}." for problem in facts.damaged))
    return facts
