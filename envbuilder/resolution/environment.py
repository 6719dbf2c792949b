"""The environment variables of a stack, which are the same for mounted runs, host runs and images."""

from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from envbuilder.facts import cuda as cuda_facts
from envbuilder.resolution.model import Lock

# Where WSL and Kubernetes' device plug-ins put the driver's libraries.
DRIVER_DIRECTORIES = ("/usr/lib/wsl/lib", "/usr/local/nvidia/lib64")
# If pip is among a build's tools, setuptools uses it to download each of `setup_requires` that is not installed.
ISOLATED_BUILD_ENVIRONMENT = {"PIP_NO_INDEX": "1"}

_SEARCH_PATH_VARIABLES = {"PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "PYTHONPATH"}


def merge_environment(environment: Mapping[str, str], overrides: Mapping[str, str]) -> dict[str, str]:
    """Return `environment` with `overrides`, which are prepended to search paths and replace other variables."""
    joined = {
        name: f"{overrides[name]}:{environment[name]}"
        for name in _SEARCH_PATH_VARIABLES
        if overrides.get(name) and environment.get(name)
    }
    return {**environment, **overrides, **joined}


def add_built_packages(environment: Mapping[str, str], directories: Sequence[PurePosixPath]) -> dict[str, str]:
    """Add the `directories` into which source builds were installed to the search paths of `environment`."""
    if not directories:
        return dict(environment)
    search_path = ":".join(map(str, directories))
    bin_directories = ":".join(str(directory / "bin") for directory in directories)
    return merge_environment(
        environment, {"PYTHONPATH": search_path, "ENVBUILDER_BUILT": search_path, "PATH": bin_directories}
    )


def create_stack_environment(
    lock: Lock, prefix: PurePosixPath, inherited_path: str, toolchain: PurePosixPath | None = None
) -> dict[str, str]:
    """Return the variables of a stack in `prefix`, without the spec's `env`, which the caller merges over them."""
    site_packages = prefix / f"lib/python{cuda_facts.get_minor_release(lock.python or '')}/site-packages"
    families = {library.wheel for library in cuda_facts.load_libraries().values()}
    wheel_directories = {
        wheel.name: site_packages / "nvidia" / _get_wheel_directory_name(wheel.name, lock)
        for wheel in lock.wheels
        if cuda_facts.get_wheel_family(wheel.name) in families
    }
    libraries = [str(directory / "lib") for directory in wheel_directories.values()]
    conda_names = {package.name for package in lock.conda}
    if conda_names & {"cudatoolkit", "cuda-version"}:
        libraries.append(str(prefix / "lib"))

    nvcc = cuda_facts.load_libraries()["nvcc"]
    compilers = [
        directory for name, directory in wheel_directories.items() if cuda_facts.get_wheel_family(name) == nvcc.wheel
    ]
    compilers += [prefix] if nvcc.conda in conda_names else []
    bin_directories = dict.fromkeys(
        str(directory / "bin") for directory in (prefix, toolchain, *compilers) if directory
    )
    if toolchain:
        libraries.append(str(toolchain / "lib"))  # the compiled code needs the toolchain's libstdc++
    environment = {
        "PATH": ":".join([*bin_directories, inherited_path]),
        "LD_LIBRARY_PATH": ":".join(dict.fromkeys([*libraries, *DRIVER_DIRECTORIES])),
        "CONDA_PREFIX": str(prefix),
        "LANG": "C.UTF-8",
    }
    frameworks = {build.framework for build in lock.builds}
    if compilers and frameworks & {"tensorflow", "jax"}:
        environment["XLA_FLAGS"] = f"--xla_gpu_cuda_data_dir={compilers[0]}"
    if {"dgl", "torch"} <= frameworks:
        environment["DGLBACKEND"] = "pytorch"
    if toolchain:
        environment |= {"CC": str(toolchain / "bin/gcc"), "CXX": str(toolchain / "bin/g++")}
    if toolchain and any(package.name == "cuda-nvcc" for package in lock.toolchain):
        # conda-forge keeps CUDA's headers where only nvcc looks. NVIDIA's wheels add those of the libraries.
        target = toolchain / "targets/x86_64-linux"
        roots = dict.fromkeys([target, *wheel_directories.values()])
        environment |= {
            "CUDA_HOME": str(toolchain),
            "CUDACXX": str(toolchain / "bin/nvcc"),
            "CPATH": ":".join([*(str(root / "include") for root in roots), str(target / "include/cccl")]),
            "LIBRARY_PATH": f"{target}/lib:{target}/lib/stubs",
        }
    return environment


def _get_wheel_directory_name(wheel: str, lock: Lock) -> str:
    """Return the directory of `wheel` under nvidia/. From CUDA 13 on, the wheels without a suffix share one."""
    family = cuda_facts.get_wheel_family(wheel)
    if family == wheel:
        return f"cu{max([13, *map(cuda_facts.get_major_version, lock.cuda_libraries)])}"
    return family.removeprefix("nvidia-").replace("-", "_")
