"""The binaries of a stack as the dynamic loader sees them: the packages with GPU code and the libraries they load."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from typing import Self

from packaging.requirements import Requirement
from packaging.version import Version

from envbuilder.analysis.binaries.catalogue import CatalogueEntry, load_catalogue
from envbuilder.analysis.binaries.model import PackageFacts, RuntimeCompiler, SharedLibrary
from envbuilder.facts import cuda as cuda_facts
from envbuilder.facts.loader import load_facts
from envbuilder.facts.recipes import Recipe, add_framework_versions, get_by_release, get_framework_name, load_recipes
from envbuilder.resolution.model import Lock
lazy from envbuilder.analysis.binaries.environment import (
    list_project_names,
    read_installed_packages,
    read_system_packages,
)

_TOOLKIT_PACKAGE_PREFIXES = ("nvidia-", "cuda-", "cudatoolkit", "triton")
_MAX_SYSTEM_LIBRARY_DEPTH = 3


@dataclass(frozen=True)
class CudaLibrary:
    """One of NVIDIA's libraries, such as cuDNN with all of its files, and the package that provides it."""

    kind: str
    package: PackageFacts
    libraries: Sequence[SharedLibrary]


@dataclass(frozen=True)
class GpuPackage:
    """A framework, or any other package, that may run code on a GPU. `packages` are its distributions."""

    name: str
    version: str
    recipe: Recipe | None
    packages: Sequence[PackageFacts]

    @cached_property
    def libraries(self) -> list[SharedLibrary]:
        """Its shared libraries, excluding bundled copies of NVIDIA's."""
        libraries = (library for package in self.packages for library in package.libraries)
        return [library for library in libraries if not get_library_kind(library.path)]

    @cached_property
    def main_library(self) -> SharedLibrary | None:
        return max(self.libraries, key=lambda library: sum(group.size for group in library.code), default=None)

    @cached_property
    def main_package(self) -> PackageFacts | None:
        return next((package for package in self.packages if self.main_library in package.libraries), None)

    @cached_property
    def has_gpu_code(self) -> bool:
        return any(library.code for library in self.libraries)

    @property
    def cuda(self) -> str | None:
        return self.main_package.cuda if self.main_package and self.has_gpu_code else None

    @property
    def package_name(self) -> str:
        return self.main_package.name if self.main_package else self.name

    def __str__(self) -> str:
        return str(self.main_package) if self.main_package and self.has_gpu_code else f"{self.name} {self.version}"

    @cached_property
    def dlopened_libraries(self) -> list[str]:
        """The sonames that it loads with dlopen, which no ELF header lists."""
        if not self.recipe or not self.cuda:
            return []
        cudnn_versions = (get_by_release(source.cudnn_by_release, self.version) for source in self.recipe.offers)
        cudnn = next(filter(None, cudnn_versions), "")
        linked_kinds = {get_library_kind(name) for library in self.libraries for name in library.needs}
        return [
            f"libcudnn.so.{cudnn[:1] or '*'}" if kind == "cudnn" else cuda_facts.get_soname(kind, self.cuda)
            for kind in self.recipe.opens
            if kind not in linked_kinds or kind == "nvrtc"
        ]


@cache
def get_library_kind(path: str) -> str | None:
    """Return `cublas` for libcublasLt.so.12, and None for a library that is not NVIDIA's."""
    match = re.match(f"lib({'|'.join(load_facts('cuda')['library_files'])})", path.rpartition("/")[2])
    return match[1].lower() if match else None


class StackBinaries:
    """The inspected packages of a stack. Use the named constructors.

    `complete` is True if `versions` lists every package, so that an absent one is missing from the stack.
    `requested_names` are the packages that the user requested, and `project_names` the user's own.
    `libraries_assumed` is True if the system is assumed to provide the missing CUDA libraries.
    """

    def __init__(
        self,
        packages: Iterable[PackageFacts],
        versions: Mapping[str, str],
        *,
        complete: bool,
        requested_names: Iterable[str] = (),
        project_names: Iterable[str] = (),
        libraries_assumed: bool = False,
    ) -> None:
        self.requested_names = set(requested_names)
        self.project_names = list(dict.fromkeys(project_names))
        self.libraries_assumed = libraries_assumed
        self.packages = list(packages)
        self.versions = add_framework_versions(versions)
        self.complete = complete
        self.cuda_libraries = list(self._iterate_cuda_libraries())
        self.find_providers = cache(self._find_providers)
        self.gpu_packages = {package.name: package for package in self._iterate_gpu_packages()}

    @classmethod
    def empty(cls) -> Self:
        return cls([], {}, complete=True)

    @classmethod
    def from_lock(
        cls,
        lock: Lock,
        packages: Iterable[PackageFacts],
        built: Sequence[PackageFacts] = (),
        *,
        libraries_assumed: bool = False,
    ) -> Self:
        """Combine the facts of the locked `packages` with those of the source builds that are `built` already."""
        built_versions = {package.name: package.version for package in built}
        return cls(
            [*packages, *built],
            lock.packages | built_versions,
            complete=True,
            requested_names=lock.request.get_attributes().versions,
            project_names=[*built_versions, *(source.package for source in lock.built if source.package)],
            libraries_assumed=libraries_assumed,
        )

    @classmethod
    def from_environment(cls, prefix: Path, search_path: Sequence[str], versions: Mapping[str, str]) -> Self:
        """Read the packages of an existing environment, and the system's CUDA libraries that they would load."""
        packages = read_installed_packages(prefix, search_path)
        versions = {package.name: package.version for package in packages} | dict(versions)
        project_names = list_project_names(search_path)
        stack = cls(packages, versions, complete=True, project_names=project_names)
        # A system library may depend on further ones.
        for _ in range(_MAX_SYSTEM_LIBRARY_DEPTH):
            sonames: set[str] = set()
            for gpu_package in stack.gpu_packages.values():
                sonames.update(stack.find_missing_libraries(gpu_package))
                sonames.update(name for name, found in stack.find_loaded_libraries(gpu_package).items() if not found)
            packages += [package for package in read_system_packages(sorted(sonames)) if package not in packages]
            stack = cls(packages, versions, complete=True, project_names=project_names)
        return stack

    @classmethod
    def from_wheels(cls, wheels: Sequence[PackageFacts], dependencies: StackBinaries) -> Self:
        """Add the user's local `wheels` to `dependencies`, replacing any packages of the same names."""
        wheel_versions = {wheel.name: wheel.version for wheel in wheels}
        stack = cls(
            [*(package for package in dependencies.packages if package.name not in wheel_versions), *wheels],
            dependencies.versions | wheel_versions,
            complete=dependencies.complete,
            requested_names=dependencies.requested_names,
            project_names=wheel_versions,
        )
        # A wheel whose requirements provide no CUDA can only load the system's.
        stack.libraries_assumed = dependencies.libraries_assumed or not stack.dependencies_provide_cuda
        return stack

    @classmethod
    def from_catalogue(cls, entries: Sequence[CatalogueEntry]) -> Self:
        digests = (digest for entry in entries for digest in entry.digests)
        versions = {name: version for entry in entries for name, version in entry.versions.items()}
        # Each entry was resolved alone. The resolver would choose a version that satisfies the rules of all of them.
        for entry in entries:
            for rule in load_recipes()[entry.build.framework].get_dependency_rules(entry.build.version):
                if not rule.targets_framework:
                    versions.pop(rule.package, None)
        packages = filter(None, map(load_catalogue().find_by_digest, digests))
        return cls(packages, versions, complete=False, requested_names=(entry.build.framework for entry in entries))

    @property
    def dependencies_provide_cuda(self) -> bool:
        """Whether any package other than the user's own is built with CUDA or contains one of NVIDIA's libraries."""
        return any(
            package.cuda or any(get_library_kind(library.path) for library in package.libraries)
            for package in self.packages
            if package.name not in self.project_names
        )

    @property
    def oldest_driver(self) -> str | None:
        cuda_versions = filter(None, (package.cuda for package in self.gpu_packages.values()))
        return max(filter(None, map(cuda_facts.get_minimum_driver, cuda_versions)), key=Version, default=None)

    @property
    def oldest_glibc(self) -> str | None:
        versions = (library.glibc for package in self.packages for library in package.libraries)
        return max(filter(None, versions), key=Version, default=None)

    def select_gpu_packages(self, uses: Sequence[str], *, include_project: bool = True) -> list[GpuPackage]:
        """Return the GPU packages that `uses` names, with their hosts and plugins; all of them if it names none."""
        names = [get_framework_name(Requirement(text).name) for text in uses]
        for recipe in list(filter(None, map(load_recipes().get, names))):
            names += filter(None, [recipe.host, *recipe.plugins])
        if any(name in self.gpu_packages for name in names):
            names += self.project_names if include_project else []
            return [self.gpu_packages[name] for name in dict.fromkeys(names) if name in self.gpu_packages]
        # Skip a CPU-only framework that is only a dependency of another, as JAX is of TensorFlow 2.12.
        hosts = [package for package in self.gpu_packages.values() if package.recipe and not package.recipe.host]
        skipped_names = set()
        if any(host.has_gpu_code for host in hosts):
            skipped_names = {host.name for host in hosts if not host.has_gpu_code} - self.requested_names
        return [package for name, package in self.gpu_packages.items() if name not in skipped_names]

    def _find_providers(self, soname: str) -> list[CudaLibrary]:
        return [
            provider
            for provider in self.cuda_libraries
            if any(fnmatchcase(name, soname) for library in provider.libraries for name in library.names)
        ]

    def find_loaded_libraries(self, package: GpuPackage) -> dict[str, list[CudaLibrary]]:
        """Map the soname of each NVIDIA library that `package` loads to its providers."""
        sonames = [*(name for library in package.libraries for name in library.needs), *package.dlopened_libraries]
        return {name: self.find_providers(name) for name in dict.fromkeys(sonames) if get_library_kind(name)}

    def find_missing_libraries(self, package: GpuPackage) -> dict[str, str]:
        """Map each missing soname that the GPU code of `package` requires to its dependent. Skip optional modules."""
        bundled = {name: library for library in package.libraries for name in library.names}
        pending = [(name, str(package)) for name in package.dlopened_libraries]
        if package.main_library:
            pending += [(name, package.main_library.path) for name in package.main_library.needs]
        missing, visited = {}, set()
        while pending:
            name, dependent = pending.pop()
            if name in visited:
                continue
            visited.add(name)
            providers = self.find_providers(name)
            if name in bundled:
                libraries = [bundled[name]]
            else:
                libraries = [library for found in providers for library in found.libraries if name in library.names]
                if get_library_kind(name) and not providers:
                    missing[name] = dependent
            pending += [(needed, library.path) for library in libraries for needed in library.needs]
        return missing

    def find_compilers(self, kind: str, gpu_package: GpuPackage) -> list[tuple[PackageFacts, RuntimeCompiler]]:
        """Return the compilers of `kind` that `gpu_package` would load.

        Triton uses its bundled ptxas. Any other compiler must have the package's major CUDA version.
        """
        compilers = [(package, compiler) for package in self.packages for compiler in package.compilers]
        if kind == "triton":
            return [(package, compiler) for package, compiler in compilers if "triton" in package.name]
        major = cuda_facts.get_major_version(gpu_package.cuda or "0")
        return [
            (package, compiler)
            for package, compiler in compilers
            if compiler.kind == kind and "triton" not in package.name
            if cuda_facts.get_major_version(compiler.cuda) == major
            if package in gpu_package.packages
            or not any(package in other.packages for other in self.gpu_packages.values())
        ]

    def _iterate_cuda_libraries(self) -> Iterator[CudaLibrary]:
        for package in self.packages:
            by_kind = defaultdict(list)
            for library in package.libraries:
                by_kind[get_library_kind(library.path)].append(library)
            yield from (CudaLibrary(kind, package, libraries) for kind, libraries in by_kind.items() if kind)

    def _iterate_gpu_packages(self) -> Iterator[GpuPackage]:
        framework_package_names = set()
        for name, recipe in load_recipes().items():
            if name in self.versions:
                packages = [
                    package
                    for package in self.packages
                    if get_framework_name(package.name) == name
                    or any(fnmatchcase(package.name, pattern) for pattern in recipe.parts)
                ]
                framework_package_names |= {package.name for package in packages}
                yield GpuPackage(name, self.versions[name], recipe, packages)
        for package in self.packages:
            is_toolkit = package.name.startswith(_TOOLKIT_PACKAGE_PREFIXES) and package.name not in self.project_names
            if package.name not in framework_package_names and not is_toolkit:
                gpu_package = GpuPackage(package.name, package.version, None, [package])
                if gpu_package.has_gpu_code or package.damaged:
                    yield gpu_package
