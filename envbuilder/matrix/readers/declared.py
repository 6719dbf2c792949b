"""The validated name and requirements that a source tree declares in pyproject.toml, setup.cfg or setup.py."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from envbuilder.matrix.spec.fields import PackageName, PackageRequirement, validate_option
lazy from envbuilder.matrix.readers.metadata import read_metadata
lazy from envbuilder.matrix.readers.text import SourceLine, split_url


@dataclass(frozen=True)
class DeclaredMetadata:
    name: str | None = None
    requires: tuple[str, ...] = ()
    build_requires: tuple[str, ...] = ()


def has_build_file(directory: Path) -> bool:
    return any((directory / name).is_file() for name in ("pyproject.toml", "setup.py"))


def read_declared_metadata(directory: Path, root: Path | None = None) -> DeclaredMetadata:
    """Read the build files in `directory`. For `root`, see `read_metadata`."""
    metadata = read_metadata(directory, root)
    name = validate_option(PackageName, metadata.name, f"{directory}: the project's name") if metadata.name else None
    return DeclaredMetadata(name, _validate_lines(metadata.requires), _validate_lines(metadata.build_requires))


def _validate_lines(lines: Iterable[SourceLine]) -> tuple[str, ...]:
    """Reduce each URL requirement to its name, and drop pip options and URLs that name no package."""
    requirements = (
        validate_option(PackageRequirement, text, str(line.location))
        for line in lines
        if (text := split_url(line.text)[0])[:1].isalnum()
    )
    return tuple(dict.fromkeys(requirements))
