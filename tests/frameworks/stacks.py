"""Real stacks, installed in the tests' store."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import PurePosixPath
from types import SimpleNamespace

from envbuilder.execution.run_context import RunContext, RuntimeOptions
from envbuilder.execution.stack_preparer import StackPreparer
from envbuilder.matrix.plan.planner import create_plan
from envbuilder.matrix.plan.request import StackRequest
from envbuilder.matrix.project.project import Project
from envbuilder.matrix.spec.loader import load_spec
from envbuilder.resolution.environment import create_stack_environment
from envbuilder.resolution.lock_file import load_current_lock, resolve_and_save_lock
from envbuilder.util.progress import Progress
from tests.support.project import REPOSITORY

SHIPPED_STACKS = {"tf1": "tensorflow-1.15.5-cu10.0", "tf2": "tensorflow-2.20.0-cu12.5"}
EXTRA_STACKS = {
    "torch-dgl": StackRequest(framework="torch==1.9.1", companions=("dgl",), python="3.6", sources=("pypi",)),
    "torch-dgl2": StackRequest(packages=("dgl==2.1.0", "torch==2.2.1", "torch-geometric"), sources=("pypi",)),
    "jax": StackRequest(packages=("jax==0.6.2",), sources=("pypi",)),
    "tiny": StackRequest(packages=("six==1.16.0",), python="3.11"),
}


def empty_store():
    """Run `envbuilder gc`, unless TEST_STORE names a store to keep."""
    if "TEST_STORE" not in os.environ:
        subprocess.run([sys.executable, "-m", "envbuilder", "gc"], check=True)


@contextmanager
def open_stacks(clients, directory):
    """Yield a function that installs one of SHIPPED_STACKS or EXTRA_STACKS by name. New locks go to `directory`."""

    def install_stack(name):
        request = EXTRA_STACKS.get(name) or plan.stacks[SHIPPED_STACKS[name]]
        lock = load_current_lock(REPOSITORY / "stacks" / SHIPPED_STACKS.get(name, name), request)
        lock = (
            lock
            or load_current_lock(directory / name, request)
            or resolve_and_save_lock(directory / name, request, clients)
        )
        prefix = preparer.prepare_stack(name, lock, cpu_only=True).directories[0]
        env = create_stack_environment(lock, PurePosixPath(prefix), os.defpath) | {
            "HOME": str(directory),
            "USER": "tester",
            "OMP_NUM_THREADS": "1",
            "CUDA_VISIBLE_DEVICES": "",
            "PYTHONPYCACHEPREFIX": str(prefix.parent / "bytecode/host"),
        }
        return SimpleNamespace(python=prefix / "bin/python", env=env, lock=lock)

    empty_store()
    project, runtime_options, progress = Project(REPOSITORY / "matrix.yaml"), RuntimeOptions(runtime="host"), Progress()
    plan = create_plan(load_spec(project.spec_file))
    with ExitStack() as exit_stack:
        launcher = runtime_options.create_launcher(plan, progress)
        context = RunContext(project, runtime_options, launcher, clients, exit_stack, progress)
        preparer = StackPreparer(context, plan.archs, plan.spec.workloads.values())
        yield install_stack
