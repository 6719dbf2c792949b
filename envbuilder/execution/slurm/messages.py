"""The files through which the login node and a compute node communicate, in a directory that they share."""

import os
from collections.abc import Mapping
from pathlib import Path

from envbuilder.execution.gpus import Gpu
from envbuilder.execution.job import Job
from envbuilder.execution.job_environment import PreparedStack
from envbuilder.execution.outcomes import JobOutcome
from envbuilder.matrix.project.project import Project
from envbuilder.util.files import FrozenModel, VersionedModel

REQUEST_FILE = "request.json"
SECRETS_FILE = "secrets"
_PAD_VARIABLE = "ENVBUILDER_SECRETS_PAD"


class SlurmJobRequest(VersionedModel):
    """The jobs of one stack on one target. With no `jobs`, the node only reports its GPUs."""

    project: Project
    store_root: Path
    runtime: str
    base: str
    code_digest: str
    gpu_wait: int
    share_gpu: bool
    rerun: bool
    target: str
    driver: str | None
    apt: tuple[str, ...]
    stack: PreparedStack
    jobs: tuple[Job, ...]


class Node(FrozenModel):
    name: str
    # The digest of what a job gets from the node's own system. Empty for a container.
    system: str
    gpus: tuple[Gpu, ...]


class NodeReport(VersionedModel):
    """The progress of a Slurm job. The node rewrites it after each change."""

    node: Node | None = None
    messages: tuple[str, ...] = ()
    # By workload name.
    outcomes: dict[str, JobOutcome] = {}
    # Why this node cannot run jobs. Another node may.
    error: str | None = None
    is_complete: bool = False


def get_report_path(directory: Path, job_id: str) -> Path:
    return directory / f"{job_id}.json"


def is_listed(path: Path) -> bool:
    """Return whether `path` exists. NFS caches a missing name for up to a minute, unless its directory is read."""
    return path.parent.is_dir() and path.name in os.listdir(path.parent)


def encrypt_secrets(secrets: Mapping[str, str], directory: Path) -> dict[str, str]:
    """Write `secrets` to `directory`, encrypted with a one-time pad, and return the variable that holds the pad.

    Slurm writes a job's variables to its own files, so it must not get the secrets themselves.
    """
    if not secrets:
        return {}
    plaintext = os.fsencode("\0".join(f"{name}={value}" for name, value in secrets.items()))
    pad = os.urandom(len(plaintext))
    (directory / SECRETS_FILE).write_bytes(_xor_bytes(plaintext, pad))
    return {_PAD_VARIABLE: pad.hex()}


def decrypt_secrets(directory: Path) -> dict[str, str]:
    """Return what `encrypt_secrets` wrote to `directory`, and delete both the file and the pad's variable."""
    if not (pad := os.environ.pop(_PAD_VARIABLE, None)):
        return {}
    plaintext = os.fsdecode(_xor_bytes((directory / SECRETS_FILE).read_bytes(), bytes.fromhex(pad)))
    (directory / SECRETS_FILE).unlink()
    return dict(entry.split("=", 1) for entry in plaintext.split("\0"))


def _xor_bytes(data: bytes, pad: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(data, pad, strict=True))
