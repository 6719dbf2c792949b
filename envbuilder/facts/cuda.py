"""CUDA releases, and the packages that provide the CUDA libraries."""

import re
from functools import cache

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from envbuilder.facts.loader import load_facts
from envbuilder.util.files import FrozenModel


class LibraryPackages(FrozenModel):
    wheel: str
    conda: str
    in_toolkit: bool = False


@cache
def load_libraries() -> dict[str, LibraryPackages]:
    return {name: LibraryPackages(**entry) for name, entry in load_facts("cuda")["libraries"].items()}


def list_toolkits() -> list[str]:
    return list(load_facts("cuda")["toolkits"])


def get_bundled_driver(cuda: str) -> str | None:
    """Return the Linux driver that shipped with the toolkit `cuda`."""
    driver: str | None = load_facts("cuda")["toolkits"].get(cuda if "." in cuda else f"{cuda}.0", {}).get("driver")
    return driver


def get_minimum_driver(cuda: str) -> str | None:
    """Return the oldest driver on which the runtime of `cuda` starts, or None for an unknown release."""
    drivers = [load_facts("cuda")["oldest_drivers"].get(str(get_major_version(cuda))), get_bundled_driver(cuda)]
    return min(filter(None, drivers), key=Version, default=None)


def find_release_with_ptx(isa: str) -> str | None:
    """Return the first CUDA release that emits PTX version `isa` or later."""
    releases = load_facts("cuda")["toolkits"].items()
    return next((cuda for cuda, entry in releases if isa and Version(entry["ptx"]) >= Version(isa)), None)


def is_driver_at_least(driver: str | None, minimum: str | None) -> bool:
    """Return whether `driver` meets `minimum`, or True if either is unknown. A branch such as 535 means its newest."""
    if not driver or not minimum:
        return True
    release = Version(driver).release
    return release >= Version(minimum).release[: len(release)]


def get_soname(library: str, cuda: str) -> str:
    # For a major version alone, use the soname of its last minor release.
    release = cuda if "." in cuda else f"{cuda}.9"
    sonames = load_facts("cuda")["sonames"][library]
    number = next(value for specifier, value in sonames.items() if release in SpecifierSet(specifier))
    return f"lib{library}.so.{number.format(cuda=cuda, major=get_major_version(cuda))}"


def get_library_title(library: str) -> str:
    return str(load_facts("cuda")["titles"].get(library, library))


def get_major_version(cuda: str) -> int:
    return int(cuda.partition(".")[0])


def get_minor_release(version: str) -> str:
    """Return the first two components of `version`: 12.8 for 12.8.90."""
    return ".".join(version.split(".")[:2])


def versions_match(first: str, second: str) -> bool:
    """Return whether one version is a prefix of the other, so that 12 matches 12.8."""
    return all(left == right for left, right in zip(first.split("."), second.split("."), strict=False))


def parse_cuda_label(label: str) -> str | None:
    """Return the CUDA version in a label such as cu118, pt28cu129, cuda112py39 or cuda11.cudnn86."""
    match = re.search(r"cu(?:da)?(1\d|[89])(\d?)", label)
    return ".".join(filter(None, match.groups())) if match else None


def get_wheel_family(wheel: str) -> str:
    """Return the name without its CUDA suffix: nvidia-cublas for nvidia-cublas-cu12 and for CUDA 13's own name."""
    return re.sub(r"-cu\d+$", "", wheel)


def is_conda_library(package: str) -> bool:
    return package.startswith(("cudatoolkit", "cuda-", *(library.conda for library in load_libraries().values())))


def get_pypi_name(conda_name: str) -> str:
    return canonicalize_name(load_facts("cuda")["pypi_names"].get(conda_name, conda_name))


def get_conda_name(pypi_name: str) -> str:
    names = load_facts("cuda")["pypi_names"]
    return str(next((conda for conda, name in names.items() if name == pypi_name), pypi_name))


def get_gcc_version(toolkit: str | None) -> str:
    """Return the major version of GCC for the nvcc of `toolkit`, or the newest for None."""
    versions = load_facts("cuda")["gcc"]
    return str(next(gcc for specifier, gcc in versions.items() if (toolkit or "99") in SpecifierSet(specifier)))
