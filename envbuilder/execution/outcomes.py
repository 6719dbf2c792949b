"""The outcome of a submitted job. A workload that ran and failed is `Completed`: its record holds the failure."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from envbuilder.errors import EnvbuilderError
from envbuilder.execution.gpu_pool import ArchUnavailableError, GpuFailureError, GpuUnavailableError, NoSuitableGpuError
from envbuilder.execution.slurm.client import SubmissionRejectedError
from envbuilder.util.files import FrozenModel
from envbuilder.util.redaction import strip_url_credentials

# A message is saved in stack.json, and may quote a URL from a node's log.
type _Message = Annotated[str, AfterValidator(strip_url_credentials)]


class Completed(FrozenModel):
    """The job has a saved record."""

    kind: Literal["completed"] = "completed"
    # The path and the `finished` time of a new record. Both are empty for a cached one.
    record_path: str = ""
    finished: str = ""
    # Set if Slurm allocated a GPU of another architecture than the job's target. `message` then says so.
    actual_arch: str | None = None
    message: _Message | None = None


class Skipped(FrozenModel):
    """The job did not run, because there was no suitable GPU or nothing to run on one."""

    kind: Literal["skipped"] = "skipped"
    message: _Message
    # "some-gpus-unavailable" and "arch-unavailable": suitable GPUs exist, and too many or all are busy or down.
    cause: Literal["unsupported", "some-gpus-unavailable", "arch-unavailable"] = "unsupported"


class Errored(FrozenModel):
    """The machine or the cluster failed, which says nothing about the stack."""

    kind: Literal["errored"] = "errored"
    message: _Message
    cause: Literal["machine", "gpu-failure", "submission-rejected"] = "machine"


type JobOutcome = Annotated[Completed | Skipped | Errored, Field(discriminator="kind")]


def convert_error(error: EnvbuilderError | OSError) -> Skipped | Errored:
    """Return the outcome of a job that `error` prevented from saving a record."""
    match error:
        case ArchUnavailableError():
            return Skipped(message=str(error), cause="arch-unavailable")
        case GpuUnavailableError():
            return Skipped(message=str(error), cause="some-gpus-unavailable")
        case NoSuitableGpuError():
            return Skipped(message=str(error))
        case GpuFailureError():
            return Errored(message=str(error), cause="gpu-failure")
        case SubmissionRejectedError():
            return Errored(message=str(error), cause="submission-rejected")
    return Errored(message=str(error))
