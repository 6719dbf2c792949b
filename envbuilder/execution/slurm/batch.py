"""One sbatch job: its options, its script and its submission."""

import math
import os
import re
import shlex
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import override

import submitit
from submitit.core.utils import FailedJobError

from envbuilder.errors import MachineError
from envbuilder.execution.job import compute_job_timeout
from envbuilder.execution.slurm import client
from envbuilder.execution.slurm.messages import REQUEST_FILE, SlurmJobRequest, encrypt_secrets
from envbuilder.execution.slurm.node import serve_request
from envbuilder.matrix.spec.slurm import Placement
from envbuilder.results.records import CPU

# The time to start Python from a cold file system and probe the GPU.
_STARTUP_MINUTES = 5
_NO_NODES_ERROR = re.compile(
    "node configuration is not|Invalid feature|Invalid generic resource|Invalid partition name|node not available|"
    "partition not available|partition configuration not available",
    re.IGNORECASE,
)
# The script's own exit statuses, which squeue reports even for a node that cannot write a log.
_NO_STORE, _NO_PROJECT, _SETUP_FAILED, _NO_PYTHON = range(91, 95)
# The user's other SBATCH_ variables would change what kind of job it is.
_INHERITED_VARIABLES = {"SBATCH_ACCOUNT", "SBATCH_QOS", "SBATCH_PARTITION", "SBATCH_RESERVATION", "SBATCH_WCKEY"}


class _SubmititExecutor(submitit.SlurmExecutor):
    """submitit's executor, with the options on the command line: sbatch parses a script's quoting in its own way."""

    sbatch_command: list[str]

    @override
    def _make_submission_command(self, submission_file_path: Path) -> list[str]:
        return [*self.sbatch_command, str(submission_file_path)]


def count_required_gpus(request: SlurmJobRequest) -> int:
    return 0 if request.target == CPU else max((job.task.workload.gpus for job in request.jobs), default=1)


def build_options(
    request: SlurmJobRequest, placement: Placement, partition: client.Partition, excluded_nodes: Collection[str]
) -> list[str]:
    """Return sbatch's options for `request`."""
    seconds = sum(compute_job_timeout(request.stack, job.task, request.target) for job in request.jobs)
    minutes = min(_STARTUP_MINUTES + math.ceil(seconds / 60), partition.time_limit_minutes or sys.maxsize)
    time_limit = placement.time or minutes
    # Some clusters do not track GPUs as a resource, and reject a request for one.
    gres = placement.gres or ("gpu" if partition.has_gpu_gres else None)
    options = {
        "partition": placement.partition,
        "constraint": placement.constraint,
        "gres": _set_gres_count(gres, count_required_gpus(request)) if gres and request.target != CPU else None,
        "account": placement.account,
        "qos": placement.qos,
        "time": time_limit if request.jobs else min(minutes, time_limit),
        "mem": placement.memory and f"{math.ceil(placement.memory / 2**20)}M",
        "cpus-per-task": placement.cpus,
        **placement.options,
        "exclude": ",".join(filter(None, [placement.options.get("exclude"), *sorted(excluded_nodes)])),
    }
    enabled = {name: value for name, value in options.items() if value and value != "false"}
    return [f"--{name}" if value == "true" else f"--{name}={value}" for name, value in enabled.items()]


def describe_missing_nodes(options: Sequence[str]) -> str | None:
    """Return a message if no node that is up satisfies `options`. A real submission would only stay pending."""
    try:
        client.run_slurm_command(*_build_sbatch_command(options), "--test-only", "--nodes=1", "--wrap=true")
    except client.ControllerUnavailableError:
        raise
    except MachineError as error:  # the real submission raises any other error again
        requested = shlex.join(option for option in options if not option.startswith("--time="))
        if _NO_NODES_ERROR.search(str(error)):
            return f"No node that is up can take {requested or 'a job'}. {error}"
    return None


def require_accepted(name: str, options: Sequence[str]) -> None:
    """Submit an empty job named `name` and cancel it. Raise SubmissionRejectedError if Slurm rejects `options`.

    --test-only gives one message both for nodes that are down and for a request that no node can ever satisfy, and
    --hold accepts both. Only a real submission is queued in the first case and rejected in the second.
    """
    empty_job = [f"--job-name={name}", f"--output={os.devnull}", "--chdir=/", "--nodes=1", "--wrap=true"]
    try:
        output = client.run_slurm_command(*_build_sbatch_command(options), "--parsable", "--export=NONE", *empty_job)
    except MachineError as error:
        if "inactive or drain" not in str(error):  # the partition is valid, and an administrator has closed it
            raise _describe_rejection(options, error) from None
    else:
        client.cancel_jobs(re.findall(r"^\d+", output, re.MULTILINE))


def submit_request(
    name: str,
    directory: Path,
    request: SlurmJobRequest,
    placement: Placement,
    options: Sequence[str],
    secret_names: Collection[str],
) -> str:
    """Write `request` to `directory`, submit a job named `name` for it, and return the job's id."""
    request.save(directory / REQUEST_FILE)
    # Every secret, because the node redacts its results, and a workload may print another's secret from a file.
    secrets = {variable: os.environ[variable] for variable in secret_names if variable in os.environ}
    executor = _SubmititExecutor(directory, python=f"exec {shlex.quote(sys.executable)}")
    executor.sbatch_command = _build_sbatch_command(options, secret_names, encrypt_secrets(secrets, directory))
    executor.update_parameters(
        job_name=name,
        setup=_build_preamble(request, placement, directory),
        use_srun=False,
        wckey=None,
        stderr_to_stdout=True,
        additional_parameters={"output": os.devnull, "chdir": "/", "export": "ALL", "no-requeue": True},
    )
    try:
        # submitit pickles this call. Its only argument is a string, so the pickle names none of our classes.
        return str(executor.submit(serve_request, str(directory)).job_id)
    except FailedJobError as error:
        raise _describe_rejection(options, client.parse_error(str(error))) from None


def describe_startup_failure(entry: client.QueueEntry, request: SlurmJobRequest) -> str | None:
    """Return why the job's script exited before it started envbuilder, if it did."""
    shared = "a file system that the nodes share"
    return {
        _NO_STORE: f"It cannot write the store, {request.store_root}. Set ENVBUILDER_CACHE to a directory on {shared}.",
        _NO_PROJECT: f"It cannot write the project, {request.project.directory}. Move that to {shared}.",
        _SETUP_FAILED: "A setup line failed.",
        _NO_PYTHON: f"It cannot start {sys.executable}. Install envbuilder on {shared}, and load its Python in setup.",
    }.get(entry.exit_status)


def _describe_rejection(options: Sequence[str], error: MachineError) -> MachineError:
    if isinstance(error, client.ControllerUnavailableError):
        return error
    return client.SubmissionRejectedError(
        f"No job can be submitted with {shlex.join(options)}. {error} Correct the spec's slurm section; "
        "`sinfo -o '%P %G %f %c %m'` lists each partition's GRES, features, CPUs and memory."
    )


def _set_gres_count(gres: str, gpu_count: int) -> str:
    kind, _, last = gres.rpartition(":")
    return f"{kind}:{max(gpu_count, int(last))}" if last.isdigit() else f"{gres}:{gpu_count}"


def _build_sbatch_command(
    options: Sequence[str], secret_names: Collection[str] = (), extra_env: Mapping[str, str] = {}
) -> list[str]:
    sbatch_variables = {name for name in os.environ if name.startswith("SBATCH_")} - _INHERITED_VARIABLES
    unset = [f"--unset={name}" for name in sorted({*sbatch_variables, "CUDA_VISIBLE_DEVICES", *secret_names})]
    return ["env", *unset, *(f"{name}={value}" for name, value in extra_env.items()), "sbatch", *options]


def _build_preamble(request: SlurmJobRequest, placement: Placement, directory: Path) -> list[str]:
    def quote(word: Path | str) -> str:
        return shlex.quote(str(word))

    def test_writable(path: Path) -> str:
        # Listing the parent directory invalidates NFS's cache of missing names.
        return f"ls {quote(path.parent)} >/dev/null; [ -w {quote(path)} ]"

    project = request.project
    return [
        f'{test_writable(directory)} && exec >>{quote(directory)}/"$SLURM_JOB_ID".log 2>&1 || exit {_NO_STORE}',
        f"{test_writable(project.results_directory)} && cd {quote(project.directory)} || exit {_NO_PROJECT}",
        *(f"{{ {line}\n}} || {{ echo in: {quote(line)}; exit {_SETUP_FAILED}; }}" for line in placement.setup),
        # The project's own modules must not shadow envbuilder's.
        "export PYTHONSAFEPATH=1",
        f"{quote(sys.executable)} -c 'import envbuilder' || exit {_NO_PYTHON}",
    ]
