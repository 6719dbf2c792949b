"""The interface that `LocalExecutor` and `SlurmExecutor` implement."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from typing import Protocol, Self

from envbuilder.execution.gpus import Gpu
from envbuilder.execution.job import Job
from envbuilder.execution.job_environment import PreparedStack
from envbuilder.execution.outcomes import JobOutcome

# Installs the compilers that a prepared stack lacks, and returns the stack with them.
type CompilerInstaller = Callable[[], PreparedStack]


class Executor(Protocol):
    """A scheduler of jobs. Its `__exit__` waits for the running jobs and cancels the others."""

    # Whether it accepts a stack with `lacks_compilers`.
    can_install_compilers: bool

    def __enter__(self) -> Self: ...

    def __exit__(self, *_: object) -> None: ...

    @property
    def gpus(self) -> Sequence[Gpu]:
        """The GPUs that are known so far."""

    def check_machine(self) -> None:
        """Raise MachineError if no result from this machine could be trusted. The probe runs only once."""

    def list_archs(self, driver: str | None) -> Collection[str]:
        """Return the architectures to submit jobs for, for a stack that requires `driver`."""

    def is_cached(self, job: Job) -> bool:
        """Return whether `job` has a saved pass that is still valid, so that it need not be submitted."""

    def submit_jobs(
        self, jobs: Sequence[Job], stack: PreparedStack, install_compilers: CompilerInstaller | None = None
    ) -> list[Future[JobOutcome]]:
        """Queue `jobs`, all of which run in `stack`, and return their futures in the same order."""
