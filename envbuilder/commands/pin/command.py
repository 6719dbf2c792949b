"""The `pin` command and `pin --verify`."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from envbuilder.commands.pin.files import (
    compute_file_digests,
    list_changed_files,
    render_build_context,
    render_install_files,
    write_files,
)
from envbuilder.commands.pin.image import ImageOptions, build_and_check, list_built_wheels
from envbuilder.commands.pin.output import require_replaceable, write_pin_directory
from envbuilder.commands.pin.record import PIN_FILE, Pin
from envbuilder.commands.pin.selection import PinError, collect_evidence, select_stack
from envbuilder.commands.report import load_project_results, merge_result_directories
from envbuilder.errors import InputError, MachineError
from envbuilder.execution.machine import require_linux
from envbuilder.execution.revocation import StackMonitor
from envbuilder.execution.runtimes.base import RuntimeNotSetUpError
from envbuilder.execution.runtimes.engine import ContainerEngine
from envbuilder.execution.runtimes.selection import select_engine
from envbuilder.facts.workloads import load_builtin_workloads
from envbuilder.matrix.plan.planner import Plan, select_names
from envbuilder.matrix.project.project import Project
from envbuilder.matrix.spec.fields import is_path
from envbuilder.matrix.spec.model import DEFAULT_BASE, Workload
from envbuilder.resolution.clients.clients import open_clients
from envbuilder.resolution.lock_file import load_current_lock, migrate_lock
from envbuilder.resolution.model import Lock
from envbuilder.results.records import get_host_identifiers, get_timestamp
from envbuilder.results.table import Result
from envbuilder.store.store import Store
from envbuilder.util.files import compute_digest
from envbuilder.util.progress import Progress
from envbuilder.util.store_layout.layout import get_store_root


@dataclass(frozen=True)
class PinOptions:
    archs: Sequence[str]
    workloads: Sequence[str]
    stack: str | None
    accept_predicted: bool
    # Result directories to merge, in place of the project's results/.
    results: Sequence[Path]


def write_pin(
    project: Project, plan: Plan, options: PinOptions, output_directory: Path, image: ImageOptions, progress: Progress
) -> Pin:
    """Pin the best stack for `options`. `output_directory` is written only after every possible check has passed."""
    require_linux()
    require_replaceable(output_directory)
    store = Store(get_store_root())
    names = select_names("stack", plan.stacks, [options.stack] if options.stack else [])
    workloads = select_names("workload", plan.workloads, options.workloads) if options.workloads else ()
    locks = {
        name: lock for name in names if (lock := load_current_lock(project.stacks_directory / name, plan.stacks[name]))
    }
    monitors = {name: StackMonitor(store, project.results_directory, name, lock) for name, lock in locks.items()}
    for monitor in monitors.values():
        monitor.revoke_earlier_runs()
    results = _load_current_results(project, plan, locks, options.results)
    best = select_stack(results, options.archs, workloads, accept_predicted=options.accept_predicted)
    name = best.stack.name
    with progress.track_activity(f"verifying the installed files of {name}"):
        _require_intact_stack(name, monitors[name], results)
    with open_clients(image.index_urls) as clients:
        lock = migrate_lock(locks[name], clients)
    base = image.base or lock.request.base or plan.spec.base
    base = DEFAULT_BASE if is_path(base) else base
    if engine := _find_engine(plan.spec.runtime, base, progress, is_required=bool(image.tag)):
        engine.base = base = engine.get_pinned_base()
    pinned_workloads = {workload: plan.spec.workloads[workload] for workload in best.workloads}
    pin = Pin(
        stack=name,
        lock_digest=lock.digest,
        base=base,
        archs=tuple(options.archs),
        workloads=best.workloads,
        commands={key: compute_digest(workload) for key, workload in pinned_workloads.items() if workload.run},
        predicted=bool(best.predicted_workloads),
        evidence=collect_evidence(best, results, options.archs),
        oldest_driver=best.stack.get_oldest_driver(options.archs),
        written=get_timestamp(),
    )
    wheels = list_built_wheels(project, plan, pin, lock, image, progress) if lock.built else []
    files = render_build_context(pin, lock, image.index_urls.vendors, wheels)
    tag = None
    if engine:
        with store.create_scratch_directory() as build_context:
            write_files(build_context, files)
            tag, check = build_and_check(
                engine, build_context, pin, pinned_workloads, project.spec_file, image, progress
            )
        pin = pin.with_image_check(check)
    files |= render_install_files(pin, lock, image.index_urls.vendors)
    pin = copy.replace(pin, files=compute_file_digests(files))
    write_pin_directory(output_directory, files | {PIN_FILE: pin.model_dump_json(indent=1) + "\n"})
    if engine and tag:
        _publish_image(engine, tag, image, progress)
    return pin


def verify_pin(
    directory: Path, spec_file: Path, spec_workloads: Mapping[str, Workload], image: ImageOptions, progress: Progress
) -> Pin:
    """Build and check the pin in `directory`, which is not modified, and return it with the new check.

    A pin is untrusted, so one of its commands runs only if `spec_workloads` has an identical one.
    """
    require_linux()
    if not (directory / PIN_FILE).is_file():
        raise InputError(f"{directory} is not a pin: it has no {PIN_FILE}.")
    pin = Pin.load(directory / PIN_FILE)
    if changed := list_changed_files(directory, pin):
        raise PinError(f"Changed or missing since the stack was pinned: {', '.join(changed)}.")
    engine = select_engine("auto", image.base or pin.base, progress)
    workloads = {name: Workload() for name in pin.workloads if name in load_builtin_workloads()}
    for name, workload in spec_workloads.items():
        if pin.commands.get(name) == compute_digest(workload):
            workloads[name] = workload
    tag, check = build_and_check(engine, directory, pin, workloads, spec_file, image, progress)
    _publish_image(engine, tag, image, progress)
    return pin.with_image_check(check)


def _load_current_results(
    project: Project, plan: Plan, locks: Mapping[str, Lock], directories: Sequence[Path]
) -> list[Result]:
    """Return the results for `locks` and the workloads of `plan`. Raise `PinError` if there are none."""
    saved = (
        merge_result_directories(directories, (project, plan)) if directories else load_project_results(project, plan)
    )
    results = [
        result
        for result in saved
        if result.stack.name in locks and result.stack.lock_digest == locks[result.stack.name].digest
        if result.planned.workload in plan.workloads
    ]
    if not results:
        raise PinError("There are no results for the present locks; `envbuilder run` makes them.")
    return results


def _require_intact_stack(name: str, monitor: StackMonitor, results: Sequence[Result]) -> None:
    """Verify every installed file. Results from other hosts are of other stores, which their own runs verified."""
    runs = [run.record for result in results if result.stack.name == name for run in (result.gpu, result.cpu) if run]
    # Runs in the project's results/ are revoked already, but `--results` may name a copy of them.
    is_suspect = any(run.private == get_host_identifiers() and run.finished <= monitor.corruption_time for run in runs)
    if is_suspect or not monitor.verify_files("all"):
        raise PinError(
            f"Installed files of {name} were found to differ from its lock, so its results may be of other files. "
            f"`envbuilder run --stack {name}` reinstalls it and runs its workloads again."
        )


def _find_engine(runtime: str, base: str, progress: Progress, *, is_required: bool) -> ContainerEngine | None:
    try:
        return select_engine(runtime if runtime in ("docker", "podman") else "auto", base, progress)
    except MachineError as error:
        # A spec for the host or Apptainer does not depend on an engine.
        is_optional = isinstance(error, RuntimeNotSetUpError) or runtime in ("host", "apptainer")
        if is_required or not is_optional:
            raise
        progress.log_message(f"{error} So the image is not built; `envbuilder pin --verify` does that later.")
        return None


def _publish_image(engine: ContainerEngine, tag: str, image: ImageOptions, progress: Progress) -> None:
    if image.tag:
        engine.tag(tag, image.tag)
        if image.push:
            with progress.track_activity(f"pushing {image.tag}"):
                engine.push(image.tag)
        progress.log_message(f"{'Pushed' if image.push else 'Tagged'} {image.tag}.")
