"""The built-in workloads, as workloads/catalog.yaml lists them."""

from functools import cache

from envbuilder.facts.loader import load_shipped_yaml
from envbuilder.util.files import WORKLOADS_DIRECTORY, FrozenModel, compute_digest, compute_file_digest

# Installed as sitecustomize.py in the standard library of each stack.
STARTUP_HOOK = WORKLOADS_DIRECTORY / "agent/stack_sitecustomize.py"


class Implementation(FrozenModel):
    file: str
    uses: tuple[str, ...]
    variants: tuple[str, ...]
    gpu_only: tuple[str, ...] = ()
    cpu_variants: tuple[str, ...] = ()


class BuiltinWorkload(FrozenModel):
    summary: str
    libraries: tuple[str, ...]
    implementations: tuple[Implementation, ...]

    @property
    def uses(self) -> list[str]:
        return [use for implementation in self.implementations for use in implementation.uses]


@cache
def load_builtin_workloads() -> dict[str, BuiltinWorkload]:
    return {
        name: BuiltinWorkload(**entry)
        for name, entry in load_shipped_yaml(WORKLOADS_DIRECTORY / "catalog.yaml").items()
    }


@cache
def compute_workload_code_digest() -> str:
    """Hash the models, their harness and the agent that evaluates every run."""
    files = [*WORKLOADS_DIRECTORY.rglob("*.py"), *WORKLOADS_DIRECTORY.rglob("*.bash")]
    return compute_digest([(path.name, compute_file_digest(path)) for path in sorted(files)])
