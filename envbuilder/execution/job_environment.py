"""The environment variables and mounts of a process in a stack."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from envbuilder.errors import MachineError
from envbuilder.execution.gpus import Gpu
from envbuilder.execution.launcher import Launcher
from envbuilder.execution.project_copy import copy_project
from envbuilder.execution.runtimes.base import Mount, ProcessSpec
from envbuilder.facts.cuda import get_minor_release
from envbuilder.facts.workloads import STARTUP_HOOK
from envbuilder.matrix.project.project import Project
from envbuilder.matrix.project.scan import Directory
from envbuilder.matrix.spec.model import Workload
from envbuilder.resolution.environment import merge_environment
from envbuilder.results.records import STACK_FILE, JobResult
from envbuilder.results.results_directory import is_result_file

_ORIGINAL_PROJECT = Path("/envbuilder/project")


@dataclass(frozen=True)
class PreparedStack:
    """A stack that is ready to run: in the store, in an image, or an environment of the user's own."""

    python: str
    env: Mapping[str, str]
    packages: Mapping[str, str]
    # The architectures on which some kernels must first be compiled from PTX.
    jit_archs: frozenset[str] = frozenset()
    # The stack, its compilers and its source builds.
    directories: Sequence[Path] = ()
    image: str | None = None
    files_digest: str | None = None
    # The result of a source build that failed. It is the result of every job.
    failed_build: JobResult | None = None
    # The lock has compilers, and they were not installed.
    lacks_compilers: bool = False


@dataclass(frozen=True)
class WorkingDirectory:
    path: Path
    mounts: Sequence[Mount] = ()


def make_process_spec(
    launcher: Launcher,
    stack: PreparedStack,
    workload: Workload,
    gpus: Sequence[Gpu],
    thread_count: int,
    scratch: Path,
    directory: WorkingDirectory,
) -> ProcessSpec:
    """Return a process with the variables and mounts of a job. The caller sets its command and timeout."""
    env = {"OMP_NUM_THREADS": str(thread_count), "PYTHONUNBUFFERED": "1", **stack.env}
    mounts = [*launcher.list_common_mounts(scratch), *map(Mount, stack.directories), *directory.mounts]
    if stack.files_digest:
        # Per stack: shared bytecode would run another version's code.
        bytecode = launcher.create_cache_directory(
            launcher.store.claim_stack_directory(stack.files_digest) / "bytecode"
        )
        mounts.append(Mount(bytecode, writable=True))
        env |= {"HOME": str(scratch), "USER": "envbuilder", "PYTHONPYCACHEPREFIX": str(bytecode)}
    if stack.image and stack.files_digest and not Path(stack.python).is_relative_to(launcher.store.root):
        mounts.append(_mount_startup_hook(stack, scratch))
    device_env = launcher.get_device_environment(gpus, stack.env)
    if gpus and "CUDA_VISIBLE_DEVICES" in device_env and stack.packages.get("torch", "").startswith("1.13."):
        # torch 1.13 counts no devices when they are named by UUID.
        ordinals = ",".join(str(gpu.ordinal) for gpu in gpus)
        device_env |= {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": ordinals}
    return ProcessSpec(
        command=[],
        env=merge_environment(env | device_env, workload.env) | read_workload_secrets(workload),
        mounts=mounts,
        workdir=directory.path,
        timeout_seconds=0,
        gpu_uuids=[gpu.uuid for gpu in gpus],
        image=stack.image,
        network=workload.network,
        shared_memory_bytes=workload.shm,
    )


def _mount_startup_hook(stack: PreparedStack, scratch: Path) -> Mount:
    """Mount the hook into an image, which has no file of envbuilder's. A stack in the store has it already."""
    copy = Path(shutil.copyfile(STARTUP_HOOK, scratch / STARTUP_HOOK.name))
    copy.chmod(0o444)
    library = Path(stack.python).parents[1] / f"lib/python{get_minor_release(stack.packages['python'])}"
    return Mount(copy, target=library / "sitecustomize.py")


def read_workload_secrets(workload: Workload) -> dict[str, str]:
    if unset := [name for name in workload.secrets if not os.environ.get(name)]:
        raise MachineError(f"The workload's `secrets` lists {', '.join(unset)}, which is not set in the environment.")
    return {name: os.environ[name] for name in workload.secrets}


def mount_project(
    launcher: Launcher, project: Project, workload: Workload, scratch: Path, tree: Directory | None = None
) -> WorkingDirectory:
    """Return the project as the working directory of `workload`. `tree` is a scan of it, if the caller has one."""
    root = project.directory
    data_mounts = [*_list_data_mounts(project, entry) for entry in workload.data]
    if launcher.runtime.uid_override is None:
        # The rest of results/ is the user's to write. The host's git would run hooks that a job added.
        records = [file.parent for file in project.results_directory.glob(f"*/{STACK_FILE}") if is_result_file(file)]
        read_only = [Mount(path) for path in (project.stacks_directory, root / ".git", *records) if path.is_dir()]
        return WorkingDirectory(root, [Mount(root, writable=True), *read_only, *data_mounts])
    # Root's jobs run as the user `nobody`, who cannot write root's directory, so they get a copy at the same path.
    copy = scratch / "project"
    copy_project(tree or project.scan(), root, copy, _ORIGINAL_PROJECT)
    change_tree_owner(launcher, copy)
    mounts = [Mount(copy, writable=True, target=root), Mount(root, target=_ORIGINAL_PROJECT)]
    return WorkingDirectory(root, [*mounts, *data_mounts])


def change_tree_owner(launcher: Launcher, root: Path) -> None:
    for parent, directory_names, file_names in launcher.change_owner(root).walk():
        for name in directory_names + file_names:
            launcher.change_owner(parent / name)


def _list_data_mounts(project: Project, entry: str) -> list[Mount]:
    """Mount `entry` at its real path, and outside the project also at its given path, whose links a job lacks."""
    path = Path(os.path.normpath(project.directory / os.path.expanduser(entry)))
    real_path = path.resolve()
    if not real_path.exists():
        raise MachineError(f"The workload's data {path} is not on this machine.")
    if project.directory.is_relative_to(real_path):
        raise MachineError(f"The workload's data {path} contains the project; name a directory beside or inside it.")
    targets = [real_path] if path.is_relative_to(project.directory) else [real_path, path]
    return [Mount(real_path, target=target) for target in dict.fromkeys(targets)]
