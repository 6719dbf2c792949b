"""The resources that preparing and running a locked stack requires."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from envbuilder.execution.launcher import Launcher
from envbuilder.execution.runtimes.selection import select_engine, select_runtime
from envbuilder.matrix.plan.planner import Plan
from envbuilder.matrix.project.project import Project
from envbuilder.matrix.spec.model import DEFAULT_BASE
from envbuilder.resolution.clients.clients import Clients, open_clients
from envbuilder.resolution.clients.index_urls import IndexUrls
from envbuilder.store.store import Store
from envbuilder.util.progress import Progress
from envbuilder.util.store_layout.layout import get_store_root


@dataclass(frozen=True)
class RuntimeOptions:
    """The command-line options that override the spec's runtime settings."""

    runtime: str | None = None
    base: str | None = None
    # Build an image for each stack, instead of mounting it from the store.
    images: bool = False
    build_network: str | None = None
    # An existing image that contains the only stack to run, with its source builds.
    image: str | None = None

    @property
    def uses_images(self) -> bool:
        return bool(self.images or self.image)

    def create_launcher(self, plan: Plan | None, progress: Progress) -> Launcher:
        """Select the runtime. An option that is not set comes from the spec of `plan`, or else has its default."""
        runtime, base = (plan.spec.runtime, plan.spec.base) if plan else ("auto", DEFAULT_BASE)
        select = select_engine if self.images else select_runtime
        selected = select(self.runtime or runtime, self.base or base, progress, self.build_network)
        return Launcher(Store(get_store_root()), selected, uses_images=self.uses_images)


@dataclass(frozen=True)
class RunContext:
    project: Project
    runtime_options: RuntimeOptions
    # Has the store and the runtime.
    launcher: Launcher
    clients: Clients
    # Holds the store locks that protect the prepared stacks from `gc`.
    exit_stack: ExitStack
    progress: Progress


@contextmanager
def open_run_context(
    project: Project, runtime_options: RuntimeOptions, launcher: Launcher, index_urls: IndexUrls, progress: Progress
) -> Iterator[RunContext]:
    """Yield a context. Every job must have ended before it closes."""
    with ExitStack() as exit_stack, open_clients(index_urls) as clients:
        yield RunContext(project, runtime_options, launcher, clients, exit_stack, progress)
