"""Find the CUDA libraries that a stack has and lacks, and select one provider for each."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from packaging.version import Version

from envbuilder.facts import cuda as cuda_facts
from envbuilder.resolution.clients.conda import CondaRecord
from envbuilder.resolution.clients.uv import ResolvedFile
from envbuilder.resolution.errors import SolverError

type Wheels = Mapping[str, ResolvedFile]
type CondaPackages = Mapping[str, CondaRecord]

# The libraries for a package that has no recipe.
DEFAULT_LIBRARIES = ("cudart", "cublas", "cufft", "curand", "cusolver", "cusparse", "nvrtc", "cudnn")
_NOT_TOOLKIT_EXTRAS = {"cudnn", "nccl", "headers"}


@dataclass(frozen=True)
class LibraryRequirement:
    """Libraries that a build loads but does not declare."""

    cuda: str
    libraries: tuple[str, ...]
    cudnn: str | None = None


def get_wheel_cuda_versions(wheels: Wheels) -> list[str]:
    runtime = cuda_facts.load_libraries()["cudart"].wheel
    versions = [wheel.version for name, wheel in wheels.items() if cuda_facts.get_wheel_family(name) == runtime]
    return [cuda_facts.get_minor_release(version) for version in versions]


def get_conda_cuda_versions(packages: CondaPackages) -> list[str]:
    names = ("cudatoolkit", *(cuda_facts.load_libraries()[name].conda for name in ("cudart", "nvrtc")))
    return [cuda_facts.get_minor_release(packages[name].version) for name in names if name in packages][:1]


def get_wheel_name(library: str, major: int) -> str:
    family = cuda_facts.load_libraries()[library].wheel
    return f"{family}-cu{major}" if major < 13 or library in ("cudnn", "nccl") else family


def get_wheels_provided_by_conda(packages: CondaPackages) -> dict[str, str]:
    """Return the NVIDIA wheels that `packages` replace. Wheels and conda's split packages share version numbers."""
    return {
        get_wheel_name(name, cuda_facts.get_major_version(cuda)): packages[library.conda].version
        for cuda in get_conda_cuda_versions(packages)
        for name, library in cuda_facts.load_libraries().items()
        if library.conda in packages
    }


def supply_libraries(
    library_requirements: Iterable[LibraryRequirement], conda: CondaPackages, wheels: Wheels
) -> tuple[list[str], list[str]]:
    """Return conda specs and requirements for the missing libraries. Prefer NVIDIA's wheels if the stack has any."""
    specs: list[str] = []
    requirements: list[str] = []
    for required in library_requirements:
        major = cuda_facts.get_major_version(required.cuda)
        if present := [cuda for cuda in get_wheel_cuda_versions(wheels) if cuda_facts.get_major_version(cuda) == major]:
            requirements += _get_wheel_requirements(required, present[0], wheels)
            continue
        # From CUDA 11 on, a conda framework's libraries suffice if they have the same major version.
        present = [
            cuda
            for cuda in get_conda_cuda_versions(conda)
            if major >= 11 and cuda_facts.get_major_version(cuda) == major
        ]
        specs.append(f"{'cudatoolkit' if major < 12 else 'cuda-version'} {next(iter(present), required.cuda)}.*")
        for name in required.libraries:
            library = cuda_facts.load_libraries()[name]
            if name == "cudnn":
                specs.append(f"cudnn {required.cudnn}.*" if required.cudnn else "cudnn")
            elif major >= 12:
                specs.append(library.conda)
            elif name == "nvcc" and major == 11:
                requirements.append(get_wheel_name(name, major))  # cudatoolkit has no ptxas
    return specs, requirements


def _get_wheel_requirements(required: LibraryRequirement, cuda: str, wheels: Wheels) -> list[str]:
    major = cuda_facts.get_major_version(cuda)
    missing = [name for name in required.libraries if get_wheel_name(name, major) not in wheels and name != "cudnn"]
    cudnn = get_wheel_name("cudnn", major) + (f"=={required.cudnn}.*" if required.cudnn else "")
    requirements = [cudnn] if "cudnn" in required.libraries else []
    if missing and Version(cuda) >= Version("11.8"):
        return [*requirements, _format_toolkit_requirement(missing, cuda)]
    return requirements + [get_wheel_name(name, major) for name in missing]


def pin_wheels_to_cuda(cuda: str, wheels: Wheels) -> str:
    """Return a requirement that pins all NVIDIA wheels among `wheels` to the minor release `cuda`."""
    major = cuda_facts.get_major_version(cuda)
    return _format_toolkit_requirement(
        [name for name in cuda_facts.load_libraries() if get_wheel_name(name, major) in wheels], cuda
    )


def _format_toolkit_requirement(libraries: Iterable[str], cuda: str) -> str:
    return f"cuda-toolkit[{','.join(sorted(set(libraries) - _NOT_TOOLKIT_EXTRAS))}]=={cuda}.*"


def reject_duplicate_libraries(conda: CondaPackages, wheels: Wheels) -> None:
    for cuda in get_conda_cuda_versions(conda):
        for name, library in cuda_facts.load_libraries().items():
            in_conda = library.conda in conda or (library.in_toolkit and "cudatoolkit" in conda)
            if in_conda and (wheel := get_wheel_name(name, cuda_facts.get_major_version(cuda))) in wheels:
                raise SolverError(
                    f"The stack would hold {name} twice: from conda-forge's CUDA {cuda}, and as the wheel {wheel}. "
                    "Take all of its frameworks from one of `sources`."
                )
