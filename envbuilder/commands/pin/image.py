"""Builds a pin's own Dockerfile, and runs the pin's workloads in the image."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from envbuilder.commands.pin.files import list_copied_files
from envbuilder.commands.pin.record import Evidence, ImageCheck, Pin
from envbuilder.commands.pin.selection import PinError
from envbuilder.commands.run import RunOptions, run_locked_stack
from envbuilder.execution.run_context import RuntimeOptions, open_run_context
from envbuilder.execution.runtimes.base import ProcessSpec
from envbuilder.execution.runtimes.engine import ContainerEngine
from envbuilder.execution.runtimes.images import build_image
from envbuilder.execution.stack_preparer import StackPreparer
from envbuilder.matrix.plan.planner import Plan
from envbuilder.matrix.project.project import Project
from envbuilder.matrix.spec.model import Workload
from envbuilder.resolution.clients.index_urls import IndexUrls
from envbuilder.resolution.lock_file import LOCK_FILE
from envbuilder.resolution.model import Lock
from envbuilder.resolution.render import RENDERED_FILE_NAMES
from envbuilder.store.store import Store
from envbuilder.util.progress import Progress
from envbuilder.util.store_layout.layout import get_store_root

_LIST_PACKAGES = """
import glob, json, os, sys
conda = [os.path.basename(path)[:-5] for path in glob.glob(sys.prefix + "/conda-meta/*.json")]
installers = glob.glob(sys.prefix + "/lib/python%d.%d/site-packages/*.dist-info/INSTALLER" % sys.version_info[:2])
wheels = [path.split("/")[-2][:-10] for path in installers if open(path).read().strip() == "uv"]
print(json.dumps([conda, wheels]))
"""


@dataclass(frozen=True)
class ImageOptions:
    base: str | None
    network: str | None
    tag: str | None
    push: bool
    cpu_only: bool
    index_urls: IndexUrls


def build_and_check(
    engine: ContainerEngine,
    directory: Path,
    pin: Pin,
    workloads: Mapping[str, Workload],
    spec_file: Path,
    options: ImageOptions,
    progress: Progress,
) -> tuple[str, ImageCheck]:
    """Build the image of the pin in `directory` and run `workloads` in it. Return its tag and what passed.

    The user's commands run in the directory of `spec_file`.
    """
    lock = Lock.load(directory / LOCK_FILE)
    build_files = [*RENDERED_FILE_NAMES, *list_copied_files(directory)]
    with progress.track_activity(f"building the image of {pin.stack}"):
        tag = build_image(engine, pin.stack, directory, build_files, options.index_urls, options.network)
    _require_locked_versions(engine, tag, lock)
    not_run = tuple(name for name in pin.workloads if name not in workloads)
    if not workloads:
        return tag, ImageCheck(built=True, not_run=not_run)
    project = Project(spec_file, Store(get_store_root()).create_directory("verify", f"pin-{lock.digest[:16]}"))
    runtime_options = RuntimeOptions(engine.name, engine.base, image=tag)
    run_options = RunOptions(runtime_options=runtime_options, rerun=True, cpu_only=options.cpu_only)
    table = run_locked_stack(project, pin.stack, lock, workloads, pin.archs, options.index_urls, run_options, progress)
    table.raise_if_error("The image could not be checked.")
    for result in table.results:
        # A run on a GPU with no evidence of GPU use is not a pass either.
        if result.state == "fail" or (result.gpu and result.state != "pass"):
            run = result.gpu or result.cpu
            raise PinError(
                f"In the image, {result.planned.workload} did not pass. {result.reason}\nlog: {run and run.log}"
            )
    on_cpu = dict.fromkeys(
        result.planned.workload for result in table.results if result.cpu and result.cpu.record.is_verified_pass
    )
    on_gpu = tuple(
        Evidence(arch=result.planned.arch, workload=result.planned.workload, result="pass", devices=result.devices)
        for result in table.results
        if result.state == "pass"
    )
    passed = {*on_cpu, *(evidence.workload for evidence in on_gpu)}
    not_run += tuple(name for name in workloads if name not in passed)
    return tag, ImageCheck(built=True, passed_on_cpu=tuple(on_cpu), passed_on_gpu=on_gpu, not_run=not_run)


def list_built_wheels(
    project: Project, plan: Plan, pin: Pin, lock: Lock, options: ImageOptions, progress: Progress
) -> list[Path]:
    """Return the wheels of the source builds of `lock`: the tested ones, unless the store no longer has them."""
    runtime_options = RuntimeOptions(base=options.base, build_network=options.network)
    launcher = runtime_options.create_launcher(plan, progress)
    with open_run_context(project, runtime_options, launcher, options.index_urls, progress) as context:
        preparer = StackPreparer(context, plan.with_archs(pin.archs).archs, plan.spec.workloads.values())
        if failure := preparer.prepare_stack(pin.stack, lock).failed_build:
            raise PinError(str(failure.message))
        return preparer.list_built_wheels(lock)


def _require_locked_versions(engine: ContainerEngine, tag: str, lock: Lock) -> None:
    process = engine.run(ProcessSpec(["python", "-I", "-c", _LIST_PACKAGES], {}, [], Path("/"), 120, image=tag))
    if process.status:
        raise PinError(f"The image's Python does not start: {process.output.strip()}")
    conda_stems, wheel_stems = json.loads(process.output.splitlines()[-1])
    conda_names = {package.pypi_name for package in lock.conda}
    wheels = {
        (canonicalize_name(name), Version(version))
        for name, _, version in (stem.rpartition("-") for stem in wheel_stems)
    }
    installed = {*conda_stems, *((name, version) for name, version in wheels if name not in conda_names)}
    locked = {
        *(package.stem for package in lock.conda),
        *((wheel.name, Version(wheel.version)) for wheel in lock.wheels),
    }
    if installed != locked:
        raise PinError(f"The image and the lock differ in: {', '.join(sorted(map(str, installed ^ locked)))}.")
