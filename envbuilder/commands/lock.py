"""Locks a plan's stacks, and renders them into stacks/."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from functools import cache
from itertools import product

from envbuilder.commands.stack_directory import Renderer, list_drifted_files, require_own_files, write_stack_directory
from envbuilder.errors import EnvbuilderError, InputError, MachineError, ResolutionError
from envbuilder.matrix.plan.planner import Plan
from envbuilder.matrix.plan.request import StackRequest
from envbuilder.matrix.plan.rules import StackAttributes, find_matching_reason
from envbuilder.matrix.project.project import Project
from envbuilder.resolution.clients.clients import Clients
from envbuilder.resolution.clients.index_urls import IndexUrls
from envbuilder.resolution.lock_file import LOCK_FILE, load_current_lock, migrate_lock, resolve_lock
from envbuilder.resolution.model import Lock
from envbuilder.resolution.render import render_files
from envbuilder.util.concurrency import SingleFlightCache, cancel_on_error, check_interrupt, get_cpu_count
from envbuilder.util.progress import Progress
from envbuilder.util.store_layout.output_lock import lock_output
lazy from envbuilder.results.table import compute_exit_status


@dataclass(frozen=True)
class LockResult:
    """A stack's lock, or the error that prevented it. A stack that the spec excludes entirely has neither."""

    name: str
    request: StackRequest
    lock: Lock | None = None
    error: EnvbuilderError | None = None

    def get_attributes(self) -> StackAttributes:
        return self.lock.get_attributes() if self.lock else self.request.get_attributes()

    @property
    def state(self) -> str:
        if self.error:
            return "fail" if isinstance(self.error, ResolutionError) else "error"
        return "locked" if self.lock and not self.lock.unavailable else "n/a"

    def get_exit_status(self, plan: Plan) -> int:
        if self.state != "fail":
            return self.error.exit_status if self.error else 0
        rules, attributes = (*plan.spec.expect, *plan.get_exclude_rules(self.request)), self.get_attributes()
        cells = product(plan.archs, plan.workloads)
        is_expected = all(
            find_matching_reason(rules, self.name, attributes, arch, workload) for arch, workload in cells
        )
        return compute_exit_status(plan.spec.fail_on, has_failure=not is_expected)

    def as_dict(self) -> dict[str, object]:
        reason = self.lock.unavailable if self.lock else str(self.error or "Excluded.")
        return {"name": self.name, "state": self.state, "reason": reason, "packages": self.lock and self.lock.packages}


def lock_stacks(
    project: Project,
    plan: Plan,
    clients: Clients,
    progress: Progress,
    *,
    upgrade: bool = False,
    before_fetching: Callable[[], None] = lambda: None,
) -> Iterator[LockResult]:
    """Lock and render the stacks, and yield each when it is ready. `before_fetching` precedes any network request."""
    included = set(plan.list_included_stacks())
    for name in sorted(included):
        require_own_files(project.stacks_directory / name, _make_renderer(name, plan))
    resolved: SingleFlightCache[Lock] = SingleFlightCache()

    @cache
    def load_saved_locks() -> dict[str, Lock]:
        """Index every saved lock by its request, including those of stacks that were renamed by a new axis."""
        locks = {}
        for file in sorted(project.stacks_directory.glob(f"*/{LOCK_FILE}"), reverse=True):
            with contextlib.suppress(InputError, OSError):
                lock = Lock.load(file)
                locks[lock.request.resolution_digest] = lock
        return locks

    def lock_stack(name: str, request: StackRequest) -> LockResult:
        check_interrupt()
        directory = project.stacks_directory / name
        if name not in included:
            # Excluded from this selection only, it may have a lock and results for other architectures.
            return LockResult(name, request, load_current_lock(directory, request))
        render = _make_renderer(name, plan)
        lock = None if upgrade else load_current_lock(directory, request)
        try:
            if lock is None:
                before_fetching()
                with progress.track_activity(f"locking {name}"), lock_output(directory):
                    # Stacks that differ only in a variable or a driver must have identical packages.
                    if not upgrade:
                        lock = load_current_lock(directory, request) or load_saved_locks().get(
                            request.resolution_digest
                        )
                    lock = lock or resolved.get(request.resolution_digest, lambda: resolve_lock(request, clients))
                    lock = migrate_lock(lock.adapt_to_request(request), clients)
                    write_stack_directory(directory, lock, render)
                progress.log_message(f"{name}: {format_lock(lock)}")
                return LockResult(name, request, lock)
            if lock.lacks_build_tools:
                before_fetching()
                with progress.track_activity(f"locking the build tools of {name}"):
                    lock = migrate_lock(lock, clients)
        except (ResolutionError, MachineError) as error:
            return LockResult(name, request, error=error)
        write_stack_directory(directory, lock, render)
        return LockResult(name, request, lock)

    with cancel_on_error(ThreadPoolExecutor(min(16, 4 * get_cpu_count()))) as pool:
        for future in as_completed([pool.submit(lock_stack, *stack) for stack in plan.stacks.items()]):
            yield future.result()


def _make_renderer(name: str, plan: Plan) -> Renderer:
    vendors = IndexUrls(plan.spec.indexes).vendors
    return lambda lock: render_files(name, lock, lock.request.base or plan.spec.base, vendors)


def format_lock(lock: Lock) -> str:
    if lock.unavailable:
        return f"n/a. {lock.unavailable}"
    lines = [", ".join([f"locked Python {lock.python}", *map(str, lock.builds)])]
    lines += [f"with {repair.requirement}: {repair.reason}" for repair in lock.repairs]
    lines += [
        f"building {build}" + ("" if build.file else f" at {build.commit}") for build in lock.built if build.commit
    ]
    lines += [f"without {name}: {reason}" for name, reason in lock.left_out.items()]
    return "\n    ".join([*lines, *lock.notes])


def find_drift(project: Project, plan: Plan) -> Iterator[str]:
    """Yield a line for each file in stacks/ that `lock` would write or change."""
    for name in plan.list_included_stacks():
        directory = project.stacks_directory / name
        if (lock := load_current_lock(directory, plan.stacks[name])) and not lock.lacks_build_tools:
            files = list_drifted_files(directory, _make_renderer(name, plan)(lock))
            for file in files:
                state = "differs from what its lock gives" if (directory / file).exists() else "is missing"
                yield f"stacks/{name}/{file} {state}"
        else:
            state = "is out of date" if (directory / LOCK_FILE).exists() else "is missing"
            yield f"stacks/{name}/{LOCK_FILE} {state}"


def describe_orphaned_stacks(project: Project, full_plan: Plan) -> list[str]:
    names = [file.parent.name for file in sorted(project.stacks_directory.glob(f"*/{LOCK_FILE}"))]
    return [
        f"stacks/{name} is no longer in the spec; it can be deleted." for name in names if name not in full_plan.stacks
    ]
