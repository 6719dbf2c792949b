"""Shards, required GPUs, the job matrix and parallel nox sessions."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.support.driver import USE_GPU
from tests.support.project import ProjectFixture

CI_SPEC = """
arch: [T4, RTX 4060, H100]
runtime: host
stacks:
  old: {packages: six==1.15.0}
  new: {packages: six==1.16.0, env: {MODE: [a, b]}}
  gone: {packages: six==1.14.0}
exclude: [{stack: gone, reason: retired}]
ci: {runners: {RTX 4060: [self-hosted, ada], H100: hopper}, shards: 3}
workloads:
  use: python use.py && test "$MODE" != "$BAD"
env: {BAD: none}
"""


@pytest.fixture
def ci_project(project, driver):
    project.write_spec(CI_SPEC)
    project.write_file("use.py", USE_GPU)
    return project


def summarize_results(results):
    return [
        (result["stack"], result["arch"], result["state"], result["reason"], result["causes"]) for result in results
    ]


def test_merged_shards_equal_an_unsharded_run_and_a_missing_shard_fails(ci_project, driver, tmp_path):
    driver.set_gpus("sm_89")
    ci_project.write_spec(CI_SPEC.replace("BAD: none", "BAD: b"))
    (ci_project.directory / "weights.bin").write_bytes(bytes(9 * 2**20))
    unsharded_results, stacks = ci_project.get_results(status=1), []
    for number in (1, 2, 3):
        shutil.rmtree(ci_project.directory / "results")
        (ci_project.directory / "weights.bin").touch()  # as in another checkout
        stacks.append({result["stack"] for result in ci_project.get_results("--shard", f"{number}/3", status=None)})
        shutil.copytree(ci_project.directory / "results", tmp_path / str(number))
    assert stacks == [{"old", "gone"}, {"new-MODE.a", "new-MODE.b"}, set()]
    directories = [tmp_path / name for name in "312"]
    assert summarize_results(ci_project.get_results(*directories, command="report", status=1)) == summarize_results(
        unsharded_results
    )
    assert "Shard 2/3 is missing." in ci_project.run_cli("report", *directories[:2], status=3).stdout
    assert "from 1 to N" in ci_project.run_cli("run", "--shard", "0/3", status=2).stderr


def test_a_required_gpu_must_be_present_and_used(ci_project, driver):
    driver.set_gpus("sm_89")
    assert (
        "this machine has GPU 0 (NVIDIA GeForce RTX 4060"
        in ci_project.run_cli("run", "--require-gpu", "H100", status=3).stderr
    )
    assert not (ci_project.directory / "stacks").exists()
    ci_project.run_cli("run", "--require-gpu", "Ada")
    assert "Not tested on sm_90: old use" in ci_project.run_cli("report", "--require-runners", status=3).stdout
    ci_project.write_file("use.py", "print('on the CPU')")
    assert "not seen to use it" in ci_project.run_cli("run", "--require-gpu", "Ada", status=3).stdout


def test_rows_for_a_driver_go_to_runners_with_that_driver(ci_project, driver):
    ci_project.write_spec(CI_SPEC.replace("six==1.15.0", "six==1.15.0, driver: 535"))
    jobs = json.loads(ci_project.run_cli("plan", "--format", "github", "--arch", "H100").stdout)["include"]
    assert [(job["name"], job["runner"]) for job in jobs] == [
        ("sm_90-driver535", ["hopper", "driver-535"]),
        ("sm_90", ["hopper"]),
    ]
    driver.set_gpus("sm_90")
    assert "with driver 535" in ci_project.run_cli("run", *jobs[0]["arguments"].split(), status=3).stderr
    assert {result["stack"] for result in ci_project.get_results(*jobs[1]["arguments"].split())} == {
        "new-MODE.a",
        "new-MODE.b",
        "gone",
    }


def test_parallel_cell_sessions_lose_no_result(ci_project, driver):
    driver.set_gpus("sm_89", "sm_90")
    ci_project.write_file("noxfile.py", "from envbuilder.sessions import add_sessions\nadd_sessions()\n")
    ci_project.run_cli("--parallel", "6", "-s", "cell", "-k", "not sm_75", program="nox")
    results = json.loads((ci_project.directory / "report/results.json").read_text())["results"]
    assert [result["state"] for result in results if result["arch"] != "sm_75"] == ["pass"] * 6 + ["n/a"] * 2
    assert all((ci_project.directory / "report" / result["gpu"]["log"]).exists() for result in results if result["gpu"])


@pytest.fixture
def workflow(ci_project):
    (ci_project.directory / ".git").mkdir()
    ci_project.run_cli("init", "--ci", "github")
    return ci_project.directory / ".github/workflows/envbuilder.yml"


def test_the_workflows_scripts_take_a_matrix_from_plan_to_summarize_results(ci_project, workflow, driver, tmp_path):
    """Run each job in its own checkout, with directories that replace GitHub's artifacts and cache."""
    jobs, runner_temp = yaml.safe_load(workflow.read_text())["jobs"], tmp_path / "temp"
    runner_temp.mkdir()
    env = ci_project.env | {"SPEC": "matrix.yaml", "PROJECT_DIRECTORY": ".", "RUNNER_TEMP": str(runner_temp)}
    env |= {"GITHUB_OUTPUT": str(runner_temp / "output"), "GITHUB_STEP_SUMMARY": str(runner_temp / "summary")}
    env["PATH"] = f"{os.path.dirname(sys.executable)}:{env['PATH']}"

    def run_job(job, name, **extra_env):
        checkout = ProjectFixture(shutil.copytree(ci_project.directory, tmp_path / name))
        scripts = [step["run"] for step in jobs[job]["steps"] if "run" in step]
        script = "\n".join(text for text in scripts if "pip" not in text and " gc " not in text)
        process = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script],
            cwd=checkout.directory,
            env=env | extra_env,
            capture_output=True,
            text=True,
        )
        return checkout.directory, process

    assert run_job("plan", "plan")[1].returncode == 0
    matrix = json.loads((runner_temp / "output").read_text().removeprefix("matrix="))["include"]
    assert [job["name"] for job in matrix] == ["sm_89-1of2", "sm_89-2of2", "sm_90-1of2", "sm_90-2of2"]
    [upload] = [step for step in jobs["run"]["steps"] if "upload-artifact" in step.get("uses", "")]
    upload_path = upload["with"]["path"].replace("${{ runner.temp }}", str(runner_temp))
    for job in matrix:
        driver.set_gpus(job["arch"])
        _, process = run_job("run", job["name"], ARGUMENTS=job["arguments"])
        assert process.returncode == 0, process.stderr
        shutil.move(upload_path, runner_temp / "results" / job["name"])
    ci_project.write_file("report/committed.txt", "not for the published site")
    checkout_directory, process = run_job("report", "first")
    assert not (checkout_directory / "report/committed.txt").exists()
    assert process.returncode == 0, process.stdout + process.stderr
    assert (runner_temp / "summary").read_text().count("pass") >= 6
    for job in matrix[2:]:
        shutil.rmtree(runner_temp / "results" / job["name"])
    _, process = run_job("report", "second")
    assert (process.returncode, "Not tested on sm_90" in process.stdout) == (3, True)


def test_results_of_an_older_spec_meet_no_requirement(ci_project, driver, tmp_path):
    driver.set_gpus("sm_89")
    ci_project.get_results()
    shutil.move(ci_project.directory / "results", tmp_path / "old")
    ci_project.run_cli("report", tmp_path / "old", "--require-gpu", "Ada")
    ci_project.write_spec(CI_SPEC.replace("1.15.0", "1.13.0"))
    assert (
        "Not tested on sm_89: old."
        in ci_project.run_cli("report", tmp_path / "old", "--require-gpu", "Ada", status=3).stdout
    )
