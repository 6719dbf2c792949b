"""The facts read from the binaries of one package."""

from envbuilder.util.files import FrozenModel


class FatBinaryGroup(FrozenModel):
    """The fat binaries of a library that have the same targets.

    A target is machine code (sm_86, sm_90a, sm_100f), or PTX with its ISA version (compute_90@8.5). `size` is the sum
    of each fat binary's largest image, and estimates the number of kernels.
    """

    targets: tuple[str, ...]
    count: int
    size: int
    # Registered with the CUDA runtime as the library loads, rather than embedded as data for later.
    registered: bool = True


class SharedLibrary(FrozenModel):
    path: str
    soname: str | None = None
    needs: tuple[str, ...] = ()
    glibc: str | None = None
    code: tuple[FatBinaryGroup, ...] = ()

    @property
    def names(self) -> set[str]:
        return {self.path.rpartition("/")[2], self.soname or ""} - {""}


class RuntimeCompiler(FrozenModel):
    """NVRTC or ptxas, which compile kernels while a job runs."""

    kind: str
    path: str
    cuda: str


class PackageFacts(FrozenModel):
    name: str
    version: str
    file: str = ""
    cuda: str | None = None
    libraries: tuple[SharedLibrary, ...] = ()
    compilers: tuple[RuntimeCompiler, ...] = ()
    damaged: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.name} {self.version}"
