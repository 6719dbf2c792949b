"""The request for one stack, before it is resolved."""

from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import Any, Literal, Self, override

from packaging.requirements import Requirement
from pydantic import Field

from envbuilder.errors import InputError
from envbuilder.facts.recipes import SourceName, get_framework_name
from envbuilder.matrix.plan.rules import StackAttributes, get_pinned_version
from envbuilder.matrix.readers.declared import DeclaredMetadata, has_build_file
from envbuilder.matrix.spec.fields import AptPackage, SingleLine, Variable
from envbuilder.matrix.spec.model import SourceBuild
from envbuilder.util.files import FrozenModel, compute_digest

_NATIVE_SUFFIXES = {".c", ".cc", ".cpp", ".cu", ".cxx", ".pyx"}
# These fields affect how a stack is used, but not which files are locked.
_POST_LOCK_FIELDS: dict[str, Any] = {
    "env": True,
    "apt": True,
    "builds": {"__all__": {"source": {"env", "archs", "timeout"}}},
}


def require_package(directory: Path, name: str) -> None:
    if not has_build_file(directory):
        raise InputError(f"{name} has no pyproject.toml or setup.py, so it cannot be built.")


class SourcePackage(FrozenModel):
    """A source build, with the metadata of its tree. For a git repository, that is known only after locking."""

    source: SourceBuild
    commit: str | None = Field(default=None, pattern="^[0-9a-f]{40,64}$")
    package: str | None = None
    # For a source distribution that the resolver selected; `commit` is then its sha256.
    file: str | None = Field(default=None, pattern=r"^\w[\w.+!-]*$")
    version: str | None = None
    requires: tuple[str, ...] = ()
    build_requires: tuple[str, ...] = ()
    language: Literal["python", "c", "cuda"] = "python"
    cmake: bool = False

    @override
    def __str__(self) -> str:
        return self.file or str(self.source)

    @classmethod
    def from_metadata(
        cls, source: SourceBuild, declared: DeclaredMetadata, files: Collection[str], commit: str | None = None
    ) -> Self:
        paths = [path for path in map(PurePosixPath, files) if path.is_relative_to(source.path)]
        suffixes = {path.suffix for path in paths}
        native_language: Literal["c", "cuda"] = "cuda" if ".cu" in suffixes else "c"
        return cls(
            source=source,
            commit=commit,
            package=declared.name and get_framework_name(declared.name),
            requires=declared.requires if source.dependencies else (),
            build_requires=declared.build_requires,
            language=native_language if suffixes & _NATIVE_SUFFIXES else "python",
            cmake=any(path.name == "CMakeLists.txt" and len(path.relative_to(source.path).parts) < 3 for path in paths),
        )


class StackRequest(FrozenModel):
    """One row of the table. Its field names are hashed into locks and results, so they cannot be renamed."""

    framework: str | None = None
    packages: tuple[str, ...] = ()
    companions: tuple[str, ...] = ()
    cuda: str | None = None
    python: str | None = None
    sources: tuple[SourceName, ...] = ("pypi", "vendor", "conda-forge")
    as_of: str | None = None
    repair: bool = True
    overrides: tuple[str, ...] = ()
    origins: dict[str, str] = {}
    # The digest of the URLs of the indexes in `origins`. A lock does not contain the URLs themselves.
    indexes_digest: str | None = None
    lowest: bool = False
    pre: bool = False
    builds: tuple[SourcePackage, ...] = ()
    toolkit: str | None = None
    env: dict[Variable, SingleLine] = {}
    apt: tuple[AptPackage, ...] = ()
    # These fields say where the stack runs, and are not part of its lock.
    base: str | None = Field(default=None, exclude=True)
    driver: str | None = Field(default=None, exclude=True)
    archs: tuple[str, ...] = Field(default=(), exclude=True)
    tags: tuple[str, ...] = Field(default=(), exclude=True)

    @property
    def digest(self) -> str:
        # Defaults are excluded, so that adding a field does not invalidate every result.
        return compute_digest(self.model_dump(mode="json", exclude_defaults=True), *filter(None, [self.driver]))

    @property
    def resolution_digest(self) -> str:
        """A digest that is equal for requests that can share a lock."""
        return compute_digest(self.model_dump(mode="json", exclude=_POST_LOCK_FIELDS))

    @property
    def requirements(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.framework, *self.packages, *self.companions)))

    @property
    def explicit_sources(self) -> tuple[SourceName, ...]:
        """`sources`, or an empty tuple if they are the default."""
        return () if self.sources == StackRequest().sources else self.sources

    def get_attributes(self) -> StackAttributes:
        """Return the attributes that are known before the stack is locked."""
        requirements = map(Requirement, self.requirements)
        versions = {
            get_framework_name(requirement.name): get_pinned_version(requirement) for requirement in requirements
        }
        return StackAttributes(
            versions, self.cuda, self.python, locked=False, driver=self.driver, env=self.env, tags=self.tags
        )
