"""A matrix on a real Slurm cluster, whose GPUs are stubs."""

import json
import os
import shutil
import signal
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from envbuilder.util.store_layout.layout import get_store_root
from tests.cli.test_slurm import H100, T4, TRAIN, write_slurm_spec
from tests.conftest import skip_or_fail
from tests.support.cluster import SlurmCluster
from tests.support.driver import USE_GPU
from tests.support.project import read_log, wait_until


@pytest.fixture
def cluster(project, driver_library):
    if os.getuid() or not all(shutil.which(name, path="/usr/sbin") for name in ("slurmctld", "slurmd", "munged")):
        skip_or_fail("root, and Slurm's daemons")
    # The paths of pytest's temporary directories are too long for a socket.
    with tempfile.TemporaryDirectory(prefix="slurm-") as directory:
        started = SlurmCluster(Path(directory), driver_library)
        project.env = started.env | {"CUDA_VISIBLE_DEVICES": ""}
        project.write_file("train.py", USE_GPU)
        project.write_file(".gitignore", "marks/")
        (project.directory / "marks").mkdir()
        try:
            started.control_nodes("up")
            yield started
        finally:
            started.control_nodes("down")


def make_marking_workload(name, then="true"):
    """Return a workload that appends a line to marks/`name` each time that it starts, and then runs `then`."""
    return TRAIN | {"run": f"echo $CUDA_VISIBLE_DEVICES >>marks/{name}; {then}; python train.py"}


def make_blocking_workload(name):
    """Return a marking workload that blocks until the file marks/go exists."""
    return make_marking_workload(name, "until [ -e marks/go ]; do sleep 0.1; done")


def list_starts(project, name):
    mark = project.directory / "marks" / name
    return mark.read_text().splitlines() if mark.exists() else []


def get_states(results):
    return {(result["arch"], result["workload"]): result["state"] for result in results}


def wait_for_results(process, status=0):
    stdout, stderr = process.communicate(timeout=300)
    assert process.returncode == status and "Traceback" not in stderr, stderr
    return json.loads(stdout)["results"] if stdout else None


def test_unfinished_jobs_are_retried_after_a_node_failure(project, cluster):
    first = make_marking_workload("first") | {"cpu": True}
    pair = make_marking_workload("pair") | {"gpus": 2}
    write_slurm_spec(
        project, T4 | H100, arch="T4, H100, A100", first=first, second=make_blocking_workload("second"), pair=pair
    )
    cluster.h100.write_setting("busy-1")  # its two workloads for a single GPU then run sequentially
    run = project.start_cli("run", "--json")
    wait_until(lambda: len(list_starts(project, "second")) == 2)
    cluster.control_nodes("stop", "h100")
    (cluster.h100.directory / "busy-1").unlink()
    project.write_file("marks/go", "")
    assert any("on h100 lost its node. Retrying: second, pair." in line for line in run.stderr)
    cluster.control_nodes("start", "h100")
    results = wait_for_results(run)

    assert [key for key, state in get_states(results).items() if state == "pass"] == [
        *(("sm_75", name) for name in ("first", "second")),
        *(("sm_90", name) for name in ("first", "second", "pair")),
    ]
    assert len(results) == 9
    by_key = {(result["arch"], result["workload"]): result for result in results}
    assert by_key["sm_75", "first"]["gpu"]["device"]["name"] == "Tesla T4"
    assert "H100" in by_key["sm_90", "first"]["gpu"]["device"]["name"]
    assert "needs 2 GPUs" in by_key["sm_75", "pair"]["reason"]
    assert "has no entry" in by_key["sm_80", "first"]["reason"]
    # Once on each node and once on the CPU; only the interrupted job ran again.
    assert [len(list_starts(project, name)) for name in ("first", "second", "pair")] == [3, 3, 1]
    assert list_starts(project, "pair")[0].count("GPU-") == 2
    assert Counter(cluster.list_jobs()) == {"tiny/sm_75": 1, "tiny/sm_90": 2, "tiny/cpu": 1}
    assert len(list(project.directory.glob("results/tiny/*.*.json"))) == 6
    assert get_states(project.get_results(command="report")) == get_states(results)


def test_passes_are_reused_until_the_node_changes(project, cluster):
    stacks = "stacks: {a: {python: 3.11, packages: [six==1.16.0]}, b: {python: 3.11, packages: [six==1.16.0]}}"
    section = json.dumps({"arch": H100, "max_jobs": 1})
    project.write_spec(
        stacks,
        "arch: H100",
        "runtime: host",
        f"slurm: {section}",
        f"workloads: {{x: {json.dumps(make_marking_workload('x'))}}}",
    )
    assert [result["state"] for result in project.get_results()] == ["pass", "pass"]
    assert cluster.list_jobs(field="%V")[1] >= cluster.list_jobs(field="%e")[0], "max_jobs: 1"
    assert cluster.list_jobs(field="%l") == ["16:00", "16:00"]

    assert [result["state"] for result in project.get_results()] == ["pass", "pass"]
    assert len(list_starts(project, "x")) == 2 and cluster.list_jobs(field="%l")[2:] == ["5:00"]

    cluster.h100.write_setting("driver", "590.44.01")
    assert [result["gpu"]["device"]["driver"] for result in project.get_results()] == ["590.44.01"] * 2
    assert len(list_starts(project, "x")) == 4


def test_trusted_nodes_are_not_probed_until_they_restart(project, cluster):
    write_slurm_spec(project, T4, slurm={"trust_nodes_for": 3600}, train=TRAIN)
    for _ in range(2):
        assert project.get_results()[0]["state"] == "pass" and len(cluster.list_jobs()) == 1
    cluster.control_nodes("stop", "t4")
    cluster.t4.write_setting("driver", "590.44.01")
    cluster.control_nodes("start", "t4")
    assert project.get_results()[0]["gpu"]["device"]["driver"] == "590.44.01"


def test_results_are_saved_under_the_actual_gpu_and_driver(project, cluster):
    cluster.t4.set_gpus("sm_89")
    cluster.h100.write_setting("driver", "550.54.15")
    write_slurm_spec(project, T4 | H100, "driver: 580", train=TRAIN)
    results = {result["arch"]: result for result in project.get_results()}
    assert {arch for arch, result in results.items() if result["gpu"]} == {"sm_89"}
    assert results["sm_89"]["state"] == "pass"
    assert "saved under sm_89" in results["sm_75"]["reason"]
    assert "for driver 580" in results["sm_90"]["reason"] and "550.54.15" in results["sm_90"]["reason"]


def test_architectures_whose_nodes_are_down_stay_predicted(project, cluster):
    cluster.read_output("scontrol", "update", "nodename=t4", "state=drain", "reason=repair")
    cluster.occupy_node("h100")
    cluster.read_output("scontrol", "update", "partition=urgent", "state=drain")
    write_slurm_spec(project, T4 | H100 | {"L4": {"partition": "urgent"}}, "gpu_wait: 0", train=TRAIN)
    run = project.start_cli("run", "--json")
    assert any("is queued (" in line for line in run.stderr)
    cluster.read_output("scontrol", "update", "nodename=h100", "state=drain", "reason=repair")
    results = wait_for_results(run, status=3)
    assert len(results) == 3
    assert all(result["prediction"] and "No node that is up" in result["reason"] for result in results)
    assert cluster.list_jobs("pending") == []
    cluster.read_output("scontrol", "update", "nodename=t4", "state=resume")
    assert get_states(project.get_results())["sm_75", "train"] == "pass"
    assert "Not tested on sm_90" in project.run_cli("run", "--require-gpu", "H100", status=3).stdout


def test_each_rejected_submission_is_an_error(project, cluster):
    rejected = {
        "T4": {"partition": "none"},
        "A100": {"constraint": "ampere"},
        "V100": {"gres": "gpu:v100"},
        "A10": {"gres": "accelerator"},
        "L4": {"partition": "small", "constraint": "hopper"},
        "H100": {"memory": "999g"},
        "B200": {"options": {"reservation": "none"}},
    }
    write_slurm_spec(project, rejected, train=TRAIN)
    results = project.get_results(status=3)
    assert [result["state"] for result in results] == ["error"] * len(rejected)
    assert all("Slurm reports" in result["reason"] and "slurm section" in result["reason"] for result in results)
    assert cluster.list_jobs("pending,running") == []

    write_slurm_spec(project, T4, slurm={"controls": {"partition": "none"}}, train=TRAIN | {"cpu": True})
    table = project.run_json("run", status=3)
    assert table["results"][0]["state"] == "pass"
    assert "slurm.controls" in table["warnings"][0] and "Invalid partition" in table["warnings"][1]


def test_a_busy_gpu_of_a_node_is_skipped_or_shared(project, cluster):
    cluster.t4.write_setting("busy-0")
    write_slurm_spec(project, T4, "gpu_wait: 0", train=TRAIN)
    assert "No selected GPU was available" in project.run_cli("run", status=3).stdout
    assert project.get_results("--share-gpu")[0]["state"] == "pass"


def test_a_job_that_is_pre_empted_too_often_is_an_error(project, cluster):
    write_slurm_spec(project, T4, slurm={"retries": 1}, train=make_blocking_workload("train"))
    run = project.start_cli("run", "--json")
    for count in (1, 2):
        wait_until(lambda: len(list_starts(project, "train")) == count)  # noqa: B023
        urgent = cluster.occupy_node("t4", "--partition=urgent")
        wait_until(lambda: len(cluster.list_jobs("preempted")) == count)  # noqa: B023
        cluster.read_output("scancel", urgent)
    [result] = wait_for_results(run, status=3)
    assert result["state"] == "error" and "was pre-empted" in result["reason"]
    assert not list(project.directory.glob("results/tiny/train.*"))


def test_jobs_of_a_killed_run_are_adopted_and_ctrl_c_cancels(project, cluster):
    cluster.occupy_node("h100")
    write_slurm_spec(project, T4 | H100, train=make_blocking_workload("train"))
    killed = project.start_cli("run")
    wait_until(lambda: list_starts(project, "train") and "tiny/sm_90" in cluster.list_jobs("pending"))
    killed.kill()
    killed.communicate()

    resumed = project.start_cli("run", "--json", "--arch", "T4")
    assert any("following job" in line for line in resumed.stderr)
    project.write_file("marks/go", "")
    assert get_states(wait_for_results(resumed)) == {("sm_75", "train"): "pass"}
    assert len(list_starts(project, "train")) == 1 and cluster.list_jobs().count("tiny/sm_75") == 1
    assert cluster.list_jobs("pending") == ["tiny/sm_90"]  # it is for a cell that this run did not select

    (project.directory / "marks/go").unlink()
    stopped = project.start_cli("run", "--rerun")
    wait_until(
        lambda: (
            len(list_starts(project, "train")) == 2 and cluster.list_jobs("cancelled") and cluster.list_jobs("pending")
        )
    )
    stopped.send_signal(signal.SIGINT)
    wait_for_results(stopped, status=130)
    wait_until(lambda: cluster.list_jobs("pending,running,completing") == ["wrap"])
    assert project.get_results(command="report")[0]["state"] == "pass"


def test_gc_keeps_the_stack_of_a_killed_runs_job_until_it_ends(project, cluster, private_store):
    cluster.occupy_node("t4")
    write_slurm_spec(project, T4, train=TRAIN)
    killed = project.start_cli("run")
    wait_until(lambda: "tiny/sm_75" in cluster.list_jobs("pending"))
    killed.kill()
    killed.communicate()
    assert "kept tiny" in project.run_cli("gc").stdout
    cluster.read_output("scancel", *cluster.list_jobs("pending", "%i"))
    assert "removed tiny" in project.run_cli("gc").stdout


def test_job_files_contain_no_secret_and_options_are_not_evaluated(project, cluster):
    secret, text = f"s3cret-{os.urandom(8).hex()}", 'it\'s $(touch marks/ran) # `x` "y"'
    project.env |= {"TOKEN": secret, "SBATCH_PARTITION": "nowhere", "SQUEUE_PARTITION": "nowhere"}
    slurm = {
        "setup": ["echo $SLURMD_NODENAME >marks/setup", "echo a module of the project >submitit.py"],
        "options": {"comment": text},
        "memory": "2g",
        "cpus": 3,
    }
    workload = make_marking_workload(
        "x", 'until [ -e marks/go ]; do sleep 0.1; done; echo "$TOKEN" | rev; echo "$TOKEN"'
    )
    write_slurm_spec(project, T4, slurm=slurm | {"time": "1:30:00"}, x=workload | {"secrets": ["TOKEN"]})
    run = project.start_cli("run", "--json")
    wait_until(lambda: list_starts(project, "x") or run.poll())
    [name] = cluster.read_output("squeue", "--noheader", "--format=%j").split()
    files = [
        path
        for root in (cluster.directory, get_store_root() / ".envbuilder-store/slurm" / name)
        for path in root.rglob("*")
        if path.is_file()
    ]
    assert {"environment", "script", "request.json"} <= {file.name for file in files} and any(
        file.suffix == ".pkl" for file in files
    )
    assert [file for file in files if secret.encode() in file.read_bytes()] == []
    assert cluster.list_jobs(field="%k|%m|%c|%l") == [f"{text}|2G|3|1:30:00"]
    project.write_file("marks/go", "")
    [result] = wait_for_results(run)
    assert result["state"] == "pass" and f"{secret[::-1]}\n<TOKEN>" in read_log(result["gpu"])
    assert list_starts(project, "setup") == ["t4"] and not (project.directory / "marks/ran").exists()


def test_the_cause_of_each_node_failure_is_reported(project, cluster):
    cluster.t4.write_setting("broken-0")
    placements = T4 | {"H100": H100["H100"] | {"setup": "module load nothing"}, "A100": {"time": "2:00:00"}}
    write_slurm_spec(project, placements, train=TRAIN)
    results = project.get_results(status=3)
    assert {result["state"] for result in results} == {"error"}
    for result, cause in zip(
        results, ["cannot be used", "module: command not found", "PartitionTimeLimit"], strict=True
    ):
        assert cause in result["reason"]

    write_slurm_spec(project, H100, train=TRAIN)
    project.directory = shutil.copytree(project.directory, cluster.directory / "unshared/project")
    assert "cannot write the project" in project.get_results(status=3)[0]["reason"]
    project.env["ENVBUILDER_CACHE"] = str(cluster.directory / "unshared/store")
    assert "Set ENVBUILDER_CACHE" in project.get_results(status=3)[0]["reason"]


def test_a_report_keeps_the_results_of_a_local_run(project, cluster, driver):
    driver.set_gpus("sm_89")
    write_slurm_spec(project, T4, arch="T4, L4", train=TRAIN)
    project.run_cli("run", "--local")
    assert [result["state"] for result in project.get_results()] == ["pass", "unknown"]
    assert [result["state"] for result in project.get_results(command="report")] == ["pass", "pass"]
