"""Add the commits, requirements and compilers of source builds to a lock."""

import re
from collections.abc import Iterator, Sequence
from copy import replace

from packaging.requirements import Requirement
from packaging.version import Version

from envbuilder.errors import InputError, ResolutionError
from envbuilder.facts import cuda as cuda_facts
from envbuilder.facts.recipes import find_recipe, get_framework_name
from envbuilder.matrix.plan.request import SourcePackage, StackRequest, require_package
from envbuilder.matrix.readers.declared import read_declared_metadata
from envbuilder.matrix.spec.model import SourceBuild
from envbuilder.resolution import libraries
from envbuilder.resolution.build_selection import format_versions
from envbuilder.resolution.clients.clients import Clients
from envbuilder.resolution.clients.sdists import read_sdist_metadata
from envbuilder.resolution.model import CondaPackage, Lock, Wheel
from envbuilder.util.files import walk_files

_DEFAULT_BUILD_REQUIREMENTS = ("pip", "setuptools", "wheel")
# This package pins NumPy for an isolated build, and these builds use the stack's NumPy.
_ISOLATED_BUILD_ONLY_NAMES = {"oldest-supported-numpy"}


def pin_git_builds(builds: Sequence[SourcePackage], clients: Clients) -> Iterator[SourcePackage]:
    for build in builds:
        source = build.source
        if not source.git:
            yield build
            continue
        tree = clients.git.checkout(source.git, source.ref)
        try:
            require_package(tree / source.path, str(source))
            yield SourcePackage.from_metadata(
                source, read_declared_metadata(tree / source.path, root=tree), list(walk_files(tree)), tree.name
            )
        except InputError as error:
            raise ResolutionError(str(error).replace(str(tree), source.git)) from None


def find_unisolated_sdists(wheels: Sequence[Wheel], clients: Clients) -> Iterator[SourcePackage]:
    """Yield the sdists that must be built in the stack: those that compile, or import pip, NumPy or torch."""
    for wheel in (wheel for wheel in wheels if wheel.is_sdist):
        tree = clients.sdists.fetch_source_tree(wheel.name, wheel.file, wheel.sha256)
        # Its requirements are in the lock already.
        build = SourcePackage.from_metadata(
            SourceBuild(dependencies=False), read_sdist_metadata(tree), list(walk_files(tree)), wheel.sha256
        )
        script = (tree / "setup.py").read_text("utf-8", "replace") if (tree / "setup.py").is_file() else ""
        if build.language != "python" or re.search(r"\b(import|from) +(pip|numpy|torch)\b", script):
            yield replace(build, package=wheel.name, version=wheel.version, file=wheel.file)


def add_build_requirements(request: StackRequest, builds: Sequence[SourcePackage]) -> StackRequest:
    """Add the requirements of `builds`. They run in the stack, so its pins override `build-system.requires`."""
    if not builds:
        return request
    requirements = [text for build in builds for text in (*build.requires, *build.source.requires)]
    required_names = {_get_name(text) for text in (*request.requirements, *requirements)} | _ISOLATED_BUILD_ONLY_NAMES
    tools = [text for build in builds for text in build.build_requires if _get_name(text) not in required_names]
    requirements += [
        Requirement(text).name if find_recipe(_get_name(text)) else text
        for text in (*tools, *_DEFAULT_BUILD_REQUIREMENTS)
    ]
    requirements += ["cmake"] if any(build.cmake for build in builds) else []
    built = {build.package for build in builds if not build.file}
    packages = {*request.packages, *(text for text in requirements if _get_name(text) not in built)}
    return replace(request, packages=tuple(sorted(packages)))


def _get_name(requirement: str) -> str:
    return get_framework_name(Requirement(requirement).name)


def add_toolchain(lock: Lock, clients: Clients) -> Lock:
    """Add the compilers. They have a separate prefix, which stacks share and which adds no second CUDA runtime."""
    languages = {build.language for build in lock.built} - {"python"}
    if not languages and not lock.request.toolkit and not any("triton" in name for name in lock.packages):
        return lock
    toolkit = lock.request.toolkit or (lock.get_attributes().cuda if languages else None)
    if "cuda" in languages and not toolkit and not lock.builds:
        raise ResolutionError("The build has CUDA sources, and no framework says which CUDA. Name one with `toolkit`.")
    specs, notes = ["sysroot_linux-64 2.28.*", "make", "ninja"], []
    if toolkit and cuda_facts.get_major_version(toolkit) >= 12:
        requested, toolkit = toolkit, _find_nearest_nvcc(toolkit, clients, exact=bool(lock.request.toolkit))
        if not cuda_facts.versions_match(requested, toolkit):
            notes.append(f"conda-forge has no nvcc {requested}, so {toolkit} compiles.")
        specs += [f"cuda-nvcc {toolkit}.*", f"cuda-version {toolkit}.*"]
        # torch's headers include those of cuBLAS and cuSPARSE. NVIDIA's wheels have them, but not where CMake looks.
        in_wheels = libraries.get_wheel_name("cublas", cuda_facts.get_major_version(toolkit)) in lock.packages
        if (lock.cuda_built and not in_wheels) or any(build.cmake for build in lock.built):
            specs.append("cuda-libraries-dev")
    specs.append(f"gxx {cuda_facts.get_gcc_version(toolkit)}.*")
    records = sorted(clients.conda.solve_specs(specs, [], None), key=lambda record: record.name)
    toolchain = tuple(map(CondaPackage.from_record, records))
    return replace(lock, toolchain=toolchain, toolkit=toolkit, notes=(*lock.notes, *notes))


def _find_nearest_nvcc(cuda: str, clients: Clients, *, exact: bool) -> str:
    available = {cuda_facts.get_minor_release(record.version) for record in clients.conda.search_records("cuda-nvcc")}
    series = sorted(
        (
            version
            for version in available
            if cuda_facts.get_major_version(version) == cuda_facts.get_major_version(cuda)
        ),
        key=Version,
    )
    if matching := [version for version in series if cuda_facts.versions_match(version, cuda)]:
        return matching[-1]
    if exact or not series:
        raise ResolutionError(
            f"conda-forge has no nvcc {cuda}. It has {format_versions(available)}; name one with `toolkit`."
        )
    return next((version for version in series if Version(version) > Version(cuda)), series[-1])
