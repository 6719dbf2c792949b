"""Read the facts of one package from its extracted files."""

import re
from collections.abc import Iterable
from pathlib import Path

from envbuilder.analysis.binaries.elf import read_library
from envbuilder.analysis.binaries.fatbin import CorruptBinaryError
from envbuilder.analysis.binaries.model import PackageFacts, RuntimeCompiler, SharedLibrary
from envbuilder.facts import cuda as cuda_facts

_SHARED_LIBRARY = re.compile(r"\.so(\.[\d.]+)?$")
_COMPILERS = {"ptxas": re.compile(r"(^|/)ptxas[\w-]*$"), "nvrtc": re.compile(r"libnvrtc(-[0-9a-f]{8})?\.so[\d.]*$")}
_RELEASE = re.compile(rb"Cuda compilation tools, release (\d+\.\d+)")
# The files in which frameworks record the CUDA version that they were built with.
_BUILD_INFO_FILE = re.compile(r"(^|/)(torch\w*/version|platform/build_info)\.py$")
_RECORDED_CUDA = re.compile(r"\bcuda(?:_version(?:_number)?)?\b[^\n=,]*?[=,:] *['\"](\d+\.\d+)")


def is_inspected_path(path: str) -> bool:
    patterns = (_SHARED_LIBRARY, _COMPILERS["ptxas"], _BUILD_INFO_FILE)
    return "/stubs/" not in path and any(pattern.search(path) for pattern in patterns)


def read_package(name: str, version: str, root: Path, paths: Iterable[str], file: str = "") -> PackageFacts:
    libraries, compilers, errors = [], [], []
    recorded_cuda = None
    for path in sorted(filter(is_inspected_path, paths)):
        kind = next((kind for kind, pattern in _COMPILERS.items() if pattern.search(path)), None)
        if (root / path).is_symlink():
            continue
        try:
            if _SHARED_LIBRARY.search(path) and (library := read_library(root / path, path)):
                libraries.append(library)
            if kind and (release := _read_compiler_release(root / path)):
                compilers.append(RuntimeCompiler(kind=kind, path=path, cuda=release))
            if path.endswith(".py") and (match := _RECORDED_CUDA.search((root / path).read_text("utf-8", "replace"))):
                recorded_cuda = match[1]
        except CorruptBinaryError as error:
            errors.append(f"{path} is corrupt: {error}")
        except FileNotFoundError:
            errors.append(f"{path} is listed in the package but missing")
    return PackageFacts(
        name=name,
        version=version,
        file=file,
        cuda=recorded_cuda or detect_cuda_version(libraries),
        libraries=tuple(libraries),
        compilers=tuple(compilers),
        damaged=tuple(errors),
    )


def _read_compiler_release(file: Path) -> str | None:
    with file.open("rb") as stream:
        overlap = b""
        while chunk := stream.read(2**22):
            if match := _RELEASE.search(overlap + chunk):
                return match[1].decode()
            overlap = chunk[-64:]
    return None


def detect_cuda_version(libraries: list[SharedLibrary]) -> str | None:
    """Infer the CUDA version from the PTX ISA, which is unique to a toolkit, or else from libcudart's soname."""
    isas = {target.partition("@")[2] for library in libraries for code in library.code for target in code.targets}
    if releases := [cuda for isa in isas if (cuda := cuda_facts.find_release_with_ptx(isa))]:
        return max(releases, key=float)
    for needed in (needed for library in libraries for needed in library.needs):
        if runtime := re.fullmatch(r"libcudart(?:-\w+)?\.so\.(\d+)(\.\d)?", needed):
            return runtime[1] if int(runtime[1]) >= 11 else runtime[1] + (runtime[2] or "")
    return None
