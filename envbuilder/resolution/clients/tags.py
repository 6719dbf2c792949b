"""Wheel tag compatibility with a stack: CPython on x86-64 Linux."""

from functools import cache

from packaging.tags import Tag, compatible_tags, cpython_tags
from packaging.utils import parse_wheel_filename

GLIBC_MINOR = 35
UV_PLATFORM = f"x86_64-manylinux_2_{GLIBC_MINOR}"

# Oldest glibc first: of a release's wheels, the one that runs on the most hosts is locked.
_PLATFORMS = [
    "manylinux1_x86_64",
    "manylinux2010_x86_64",
    "manylinux2014_x86_64",
    *(f"manylinux_2_{minor}_x86_64" for minor in range(5, GLIBC_MINOR + 1)),
    "linux_x86_64",
]


def is_for_linux(tags: frozenset[Tag]) -> bool:
    return any(tag.platform == "any" or tag.platform in _PLATFORMS for tag in tags)


def rank_tags(tags: frozenset[Tag], python: str) -> int | None:
    """Return the rank of `tags` for `python`, where lower is preferred, or None if they are incompatible."""
    ranks = _get_tag_ranks(python)
    return min((ranks[tag] for tag in tags if tag in ranks), default=None)


def select_best_wheel(files: list[str], python: str) -> str | None:
    ranks = {file: rank_tags(parse_wheel_filename(file)[3], python) for file in files}
    return min((file for file in files if ranks[file] is not None), key=lambda file: (ranks[file], file), default=None)


@cache
def _get_tag_ranks(python: str) -> dict[Tag, int]:
    minor = int(python.split(".")[1])
    abi = f"cp3{minor}m" if minor < 8 else f"cp3{minor}"
    tags = [*cpython_tags((3, minor), [abi], _PLATFORMS), *compatible_tags((3, minor), f"cp3{minor}", _PLATFORMS)]
    return {tag: rank for rank, tag in enumerate(tags)}
