"""The checks of this machine at the start of a run: its platform, its GPUs and its Slurm client."""

import os
import platform
import shutil
import sys
from collections.abc import Sequence
from copy import replace
from typing import override

from envbuilder.errors import InputError, MachineError
from envbuilder.execution.gpus import Gpu, list_visible_gpus
from envbuilder.execution.launcher import Launcher
from envbuilder.execution.run_context import RuntimeOptions
from envbuilder.execution.runtimes.base import BaseSystem
from envbuilder.execution.runtimes.host import HostRuntime
from envbuilder.matrix.plan.planner import Plan
from envbuilder.matrix.spec.fields import is_path
from envbuilder.matrix.spec.model import Spec
from envbuilder.util.progress import Progress

_SLURM_CLIENTS = ("sbatch", "squeue", "sinfo", "scancel", "scontrol", "srun")


def require_linux() -> None:
    if sys.platform != "linux" or platform.machine() != "x86_64":
        raise MachineError("Stacks run on x86-64 Linux only. On Windows, run this command under WSL2.")


def find_gpus(cpu_only: bool, progress: Progress) -> list[Gpu]:
    gpus = [] if cpu_only else list_visible_gpus(progress.log_message)
    for gpu in gpus:
        progress.log_message(f"{gpu}, driver {gpu.driver}.")
    if not gpus and not cpu_only:
        is_hidden = "CUDA_VISIBLE_DEVICES" in os.environ
        reason = "CUDA_VISIBLE_DEVICES hides them" if is_hidden else "no NVIDIA driver lists one"
        progress.log_message(f"No GPU ({reason}): only the CPU reference jobs run, and no cell can be a pass.")
    return gpus


def should_use_slurm(spec: Spec, requested: bool | None) -> bool:
    """Return whether to run under Slurm. `requested` is --slurm or --local; if it is None, the spec decides."""
    if requested and not spec.slurm:
        raise InputError("--slurm needs a `slurm:` section in the spec, which says where each GPU is.")
    uses_slurm = bool(spec.slurm and spec.slurm.by_default) if requested is None else requested
    if uses_slurm and (missing := next((name for name in _SLURM_CLIENTS if not shutil.which(name)), None)):
        raise MachineError(
            f"The matrix is to run under Slurm, and this machine has no {missing}. Run it on a login node, or pass "
            "--local to use this machine's own GPUs."
        )
    return uses_slurm


class _LoginNodeRuntime(HostRuntime):
    @override
    def prepare_system(self, base: str | None = None, apt: Sequence[str] = ()) -> BaseSystem:
        """Omit the host name from the digest, since the next login may be to another node."""
        system = super().prepare_system(base, apt)
        return replace(system, digest=system.digest.removeprefix(platform.node()))


def create_slurm_launcher(options: RuntimeOptions, plan: Plan, progress: Progress) -> Launcher:
    """Select the runtime for compute nodes.

    `auto` selects no engine, which would keep its images on one host and run its containers outside the Slurm job.
    """
    if options.images:
        raise InputError("--images builds into this machine's engine, which no node can use. Drop it, or pass --local.")
    if (options.runtime or plan.spec.runtime) == "auto":
        uses_apptainer = shutil.which("apptainer") or is_path(options.base or plan.spec.base)
        options = replace(options, runtime="apptainer" if uses_apptainer else "host")
        if options.runtime == "host":
            progress.log_message(
                "Runtime: host, with no containers. Apptainer is not installed, or its module is not loaded."
            )
    launcher = options.create_launcher(plan, progress)
    return launcher if launcher.runtime.is_containerized else replace(launcher, runtime=_LoginNodeRuntime())


def add_slurm_columns(plan: Plan, progress: Progress) -> Plan:
    """Add the architectures of the `slurm` section, unless the spec sets `arch`: no allocation is spent on others."""
    extra_archs = [arch for arch in (plan.spec.slurm.arch if plan.spec.slurm else ()) if arch not in plan.archs]
    if "arch" not in plan.spec.model_fields_set:
        return plan.with_archs(extra_archs)
    if extra_archs:
        progress.log_message(f"Skipped, because `arch` does not list them: {', '.join(extra_archs)}.")
    return plan


def add_gpu_columns(plan: Plan, gpus: Sequence[Gpu]) -> Plan:
    return plan.with_archs(gpu.arch for gpu in gpus)
