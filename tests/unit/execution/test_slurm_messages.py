from pathlib import Path

from envbuilder.execution.job import Job
from envbuilder.execution.job_environment import PreparedStack
from envbuilder.execution.outcomes import Completed, Errored, Skipped
from envbuilder.execution.slurm.messages import NodeReport, SlurmJobRequest
from envbuilder.execution.tasks import Task
from envbuilder.facts.workloads import load_builtin_workloads
from envbuilder.matrix.project.project import Project
from envbuilder.matrix.spec.model import Workload


def test_a_request_is_unchanged_by_saving_and_loading(tmp_path):
    command = Workload(
        run="python train.py\necho 'done'\n",
        uses=["torch>=2"],
        cpu=False,
        timeout=90,
        env={"BATCH": "02", "EMPTY": ""},
        secrets=["TOKEN"],
        gpus=2,
        shm="8g",
        data=["~/images"],
        network=True,
        inputs=[],
    )
    tasks = [
        Task("train", command, "digest", requested_packages=frozenset(["torch"])),
        *(Task(name, Workload(), "digest", entry.implementations) for name, entry in load_builtin_workloads().items()),
    ]
    request = SlurmJobRequest(
        project=Project(Path("matrix.yaml")),
        store_root=tmp_path,
        runtime="host",
        base="ubuntu:24.04",
        code_digest="code",
        gpu_wait=0,
        share_gpu=False,
        rerun=True,
        target="sm_90",
        driver="580",
        apt=("libgl1",),
        stack=PreparedStack("python", {"PATH": "/bin"}, {"six": "1.16.0"}, frozenset(["sm_90"]), [tmp_path]),
        jobs=tuple(Job("tiny", "lock", "env", task, "sm_90", "run", "shell", "stamp", ("TOKEN",)) for task in tasks),
    )
    request.save(tmp_path / "request.json")
    assert SlurmJobRequest.load(tmp_path / "request.json") == request


def test_a_report_preserves_each_kind_of_outcome(tmp_path):
    outcomes = {
        "a": Completed(record_path="a.json", finished="2026-01-01"),
        "b": Skipped(message="Busy.", cause="arch-unavailable"),
        "c": Errored(message="Failed."),
    }
    NodeReport(outcomes=outcomes).save(tmp_path / "1.json")
    assert NodeReport.load(tmp_path / "1.json").outcomes == outcomes


def test_an_outcome_contains_no_url_credentials():
    assert "s3cret" not in Errored(message="Cannot fetch https://user:s3cret@mirror.example/simple").message
