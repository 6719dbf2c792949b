"""The model of lock.json: the exact files of a stack. It has no registry URL, so it works with any mirror."""

from collections.abc import Mapping
from copy import replace
from typing import Annotated, Self

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version
from pydantic import Field

from envbuilder.errors import InputError
from envbuilder.facts import cuda as cuda_facts
from envbuilder.facts.recipes import (
    BuildSource,
    SourceName,
    add_framework_versions,
    find_recipe,
    load_recipes,
    load_vendor_urls,
)
from envbuilder.matrix.plan.request import SourcePackage, StackRequest
from envbuilder.matrix.plan.rules import StackAttributes
from envbuilder.resolution.clients.conda import CondaRecord
from envbuilder.resolution.clients.index_urls import join_page_url
from envbuilder.util.files import FrozenModel, VersionedModel, compute_digest

# A lock is untrusted input from version control, and its values are written into Dockerfiles and paths.
SafeToken = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.+!=-]*$")]
PagePath = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_./%-]*$")]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class LockedPackage(FrozenModel):
    name: SafeToken
    version: SafeToken
    file: SafeToken
    sha256: Sha256
    size: int = 0


class CondaPackage(LockedPackage):
    subdir: SafeToken
    pypi_name: SafeToken | None = None

    @classmethod
    def from_record(cls, record: CondaRecord, pypi_name: str | None = None) -> Self:
        return cls(
            **{name: getattr(record, name) for name in (*LockedPackage.model_fields, "subdir")}, pypi_name=pypi_name
        )

    @property
    def stem(self) -> str:
        return self.file.removesuffix(".conda").removesuffix(".tar.bz2")

    @property
    def explicit_line(self) -> str:
        """The line in an explicit spec file, without the channel's URL."""
        return f"{self.subdir}/{self.file}#{self.sha256}"

    @property
    def build(self) -> str:
        return self.stem.rpartition("-")[2]


class Wheel(LockedPackage):
    """A wheel or, rarely, a source distribution. It comes from PyPI unless `vendor` is set."""

    vendor: SafeToken | None = None
    page: PagePath | None = None
    # The packages of a source distribution's isolated build environment. None if they are not locked yet.
    build_tools: tuple[Wheel, ...] | None = Field(default=None, exclude_if=lambda tools: tools is None)

    @property
    def is_sdist(self) -> bool:
        return not self.file.endswith(".whl")

    @property
    def requirement(self) -> str:
        return f"{self.name}=={self.version} --hash=sha256:{self.sha256}"


class FrameworkBuild(FrozenModel):
    """The selected build of a framework. `cuda` is the version it was built with, or None for a CPU-only build."""

    framework: SafeToken
    name: SafeToken
    version: SafeToken
    source: SourceName
    cuda: SafeToken | None

    @property
    def build_source(self) -> BuildSource | None:
        build_sources = (
            build_source for build_source in load_recipes()[self.framework].offers if build_source.source == self.source
        )
        return next(
            (
                build_source
                for build_source in build_sources
                if build_source.provides(self.name, self.version, self.cuda)
            ),
            None,
        )

    def __str__(self) -> str:
        return f"{self.name} {self.version} ({self.source}, {f'CUDA {self.cuda}' if self.cuda else 'CPU only'})"


class Repair(FrozenModel):
    requirement: str
    reason: str


class SuppliedLibraries(FrozenModel):
    """CUDA libraries that the builds expect from the system, as conda specs and as requirements."""

    conda: tuple[str, ...] = ()
    wheels: tuple[str, ...] = ()


class Lock(VersionedModel):
    request: StackRequest
    unavailable: str | None = None
    python: SafeToken | None = None
    cuda_built: SafeToken | None = None
    cuda_libraries: tuple[SafeToken, ...] = ()
    builds: tuple[FrameworkBuild, ...] = ()
    repairs: tuple[Repair, ...] = ()
    supplied: SuppliedLibraries = SuppliedLibraries()
    left_out: dict[str, str] = {}
    notes: tuple[str, ...] = ()
    conda: tuple[CondaPackage, ...] = ()
    wheels: tuple[Wheel, ...] = ()
    built: tuple[SourcePackage, ...] = ()
    # The compilers. Before CUDA 12 they lack the nvcc of `toolkit`, which conda-forge does not have.
    toolchain: tuple[CondaPackage, ...] = ()
    toolkit: SafeToken | None = None
    # True if `build_tools` were added to an existing lock. They are then not in `digest`, so its results stay valid.
    migrated: bool = Field(default=False, exclude_if=lambda migrated: not migrated)

    def adapt_to_request(self, request: StackRequest) -> Lock:
        """Return this lock for `request`, which differs only in fields that do not affect resolution."""
        sources = (build.source for build in request.builds)
        built = tuple(
            package if package.file else replace(package, source=next(sources, package.source))
            for package in self.built
        )
        return replace(self, request=request, built=built)

    @property
    def toolchain_lock(self) -> Lock:
        return Lock(request=StackRequest(), conda=self.toolchain)

    @property
    def sdists(self) -> tuple[Wheel, ...]:
        """The source distributions that are built in isolation. Those in `built` are built against the stack."""
        return tuple(wheel for wheel in self.wheels if wheel.is_sdist)

    @property
    def lacks_build_tools(self) -> bool:
        return any(sdist.build_tools is None for sdist in self.sdists)

    def get_build_lock(self, sdist: Wheel) -> Lock:
        """Return the lock of the environment that builds `sdist`: the stack's interpreter and the build tools."""
        if sdist.build_tools is None:
            raise InputError(f"The lock has no build tools for {sdist.file}. Run `envbuilder lock --upgrade`.")
        return Lock(
            request=StackRequest(env=self.request.env, apt=self.request.apt, base=self.request.base),
            python=self.python,
            conda=tuple(
                package
                for package in self.conda
                if not package.pypi_name and not cuda_facts.is_conda_library(package.name)
            ),
            wheels=sdist.build_tools,
        )

    @property
    def digest(self) -> str:
        """The digest to which results apply."""
        request = self.request
        inputs = [request.env, request.apt, request.driver, self.built, [package.sha256 for package in self.toolchain]]
        if self.sdists and not self.lacks_build_tools and not self.migrated:
            return compute_digest(self.files_digest, inputs, self.sdists)
        return compute_digest(self.files_digest, inputs) if any(inputs) else self.files_digest

    @property
    def files_digest(self) -> str:
        """The digest of the installed files. Stacks that have the same one share an installation."""
        return compute_digest(sorted(package.sha256 for package in (*self.conda, *self.wheels)))

    @property
    def requirements(self) -> tuple[str, ...]:
        """The selected frameworks, pinned, and the request's other requirements."""
        frameworks = [
            f"{build.framework if build.source == 'conda-forge' else build.name}=={build.version}"
            for build in self.builds
        ]
        return (*frameworks, *(text for text in self.request.requirements if not find_recipe(Requirement(text).name)))

    def get_page_urls(self, vendor_urls: Mapping[str, str]) -> list[str]:
        return sorted({join_page_url(vendor_urls[wheel.vendor], wheel.page) for wheel in self.wheels if wheel.vendor})

    @property
    def vendor_pages(self) -> list[str]:
        """The vendors' page URLs. They are displayed, so they are never a mirror's."""
        return self.get_page_urls(load_vendor_urls())

    @property
    def cuda_versions(self) -> tuple[str, ...]:
        """The CUDA version of each GPU build."""
        return tuple(build.cuda for build in self.builds if build.cuda)

    @property
    def download_size(self) -> int:
        return sum(package.size for package in (*self.conda, *self.wheels))

    @property
    def packages(self) -> dict[str, str]:
        """The versions of Python, of the Python packages and of the CUDA libraries."""
        included_names = {"python", "cudatoolkit", *(library.conda for library in cuda_facts.load_libraries().values())}
        versions = {
            package.pypi_name or package.name: package.version
            for package in self.conda
            if package.pypi_name or package.name in included_names
        }
        versions |= {build.package: build.version for build in self.built if build.package and build.version}
        return dict(sorted((versions | {wheel.name: wheel.version for wheel in self.wheels}).items()))

    def get_attributes(self) -> StackAttributes:
        if self.unavailable:
            return self.request.get_attributes()
        cuda = self.cuda_built
        if not cuda or "." not in cuda:
            cuda = next(iter(self.cuda_libraries), cuda)
        versions: dict[str, str | None] = {build.package: None for build in self.built if build.package}
        versions |= add_framework_versions(self.packages)
        return StackAttributes(
            versions, cuda, self.python, True, self.request.driver, self.request.env, self.request.tags
        )


def parse_python_version(conda_version: str) -> Version | None:
    try:
        return Version(conda_version)
    except InvalidVersion:
        return None
