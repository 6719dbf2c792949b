"""A command's result applies to its current inputs, and results/ is shared with the user's own files."""

import signal
import subprocess
import sys

import pytest

from tests.support.driver import USE_GPU
from tests.support.project import wait_until


def list_reported(project, **options):
    return [
        name for name, result in project.get_results_by_workload(command="report", **options).items() if result["cpu"]
    ]


def test_only_a_command_with_unchanged_declared_inputs_is_reused(project, tmp_path):
    def list_rerun():
        before = dict(finished)
        finished.update({name: result["cpu"]["finished"] for name, result in project.get_results_by_workload().items()})
        return [name for name in finished if finished[name] != before.get(name)]

    finished = {}
    for name in ("../shared/a/lib.py", "data/x.csv", "src/deep/model.py", "../set/image"):
        project.write_file(name, "1")
    project.write_file(".gitignore", "data/")
    inputs = {"none": [], "external": "../shared", "ignored": "data/*.csv", "deep": "**/*.py"}
    project.write_workloads(
        "runtime: host",
        default="true",
        **{name: {"run": "true", "inputs": patterns} for name, patterns in inputs.items()},
        mounted={"run": "true", "inputs": [], "data": "../set"},
    )
    list_rerun()
    for name in ("src/notes.txt", "data/x.csv"):
        project.write_file(name, "1")
    assert list_rerun() == ["default"]
    for name in ("../shared/a/lib.py", "data/y.csv", "src/deep/model.py", "../set/image"):
        project.write_file(name, "2")
    assert list_reported(project) == ["none", "mounted"]
    assert list_rerun() == ["default", "external", "ignored", "deep", "mounted"]


def test_an_input_that_changes_during_a_run_counts_for_neither_report_nor_pin(project, driver):
    driver.set_gpus("sm_89")
    project.write_file("use.py", USE_GPU)
    project.write_file("params.json", "1\n")
    # The edit is undone, so only the file's state shows it.
    command = {"run": "python use.py; echo 2 >params.json; echo 1 >params.json", "cpu": False}
    project.write_workloads(
        "runtime: host",
        default=command,
        declared=command | {"inputs": ["params.json", "absent"]},
        other=command | {"inputs": "use.py"},
    )
    table = project.run_json("run", status=3)
    assert [result["state"] for result in table["results"]] == ["pass", "error", "pass"]
    assert [warning[:43] for warning in table["warnings"]] == [
        "default: params.json changed during the run",
        "The pattern 'absent' in the `inputs` of dec",
    ]
    assert [result["state"] for result in project.get_results(command="report", status=3)] == [
        "unknown",
        "error",
        "pass",
    ]
    assert project.get_results(project.directory / "results", command="report", status=3)[0]["gpu"] is None
    project.run_cli("pin", "--gpu", "sm_89", "--workload", "default", "--out", "pinned", status=1)


def test_an_interrupted_run_counts_only_while_its_inputs_are_untouched(project):
    project.write_file("params.json", "1")
    project.write_workloads("runtime: host", quick={"run": "true", "inputs": "params.json"}, slow="sleep 600")
    process = project.start_cli("run", "--jobs", "1")
    wait_until((project.directory / "results/tiny/quick.cpu.json").exists)
    wait_until((project.directory / "results/tiny/stack.json").exists)
    process.send_signal(signal.SIGTERM)
    process.communicate()
    assert list_reported(project) == ["quick"]
    project.write_file("params.json", "1")
    assert list_reported(project) == []


def test_a_command_can_write_its_outputs_on_every_run(project, runtime):
    (project.directory / "results").mkdir()
    write = "mkdir -p results/tiny out; date +%N | tee results/metrics.json out/run.yaml"
    project.write_workloads(runtime, first=write, second="true")
    project.get_results()
    project.write_file("results/tiny/metrics.final.json", "{}")
    project.write_file("results/shard-0.json", "[]")
    project.get_results()
    assert project.run_json("run", "--workload", "first")["warnings"] == []
    assert list_reported(project) == ["first", "second"]
    assert (project.directory / "results/tiny/metrics.final.json").read_text() == "{}"


@pytest.mark.parametrize("name", ["tiny/stack.json", "tiny/mine.cpu.json", "tiny/mine.cpu.log", "tiny"])
def test_a_users_file_at_the_path_of_a_result_is_refused_and_kept(project, name):
    project.write_file(f"results/{name}", '{"accuracy": 0.9}')
    project.write_workloads("runtime: host", mine="true")
    assert f"results/{name} " in project.run_cli("run", status=2).stderr
    assert (project.directory / "results" / name).read_text() == '{"accuracy": 0.9}'


def test_a_built_project_is_an_input_whatever_a_command_declares(project):
    project.write_file(
        "pyproject.toml", '[project]\nname = "own"\nversion = "1"\n[tool.setuptools]\npy-modules = ["own"]'
    )
    project.write_file("own.py", "")
    project.write_workloads("runtime: host\nbuild: .", use={"run": "python -c 'import own'", "inputs": []})
    assert project.get_results() == project.get_results()
    assert list_reported(project) == ["use"]
    project.write_file("own.py", "1 / 0")
    assert list_reported(project) == []


def test_a_file_that_envbuilders_output_is_redirected_to_is_no_input(project):
    project.write_workloads("runtime: host", mine="true")
    with (project.directory / "run.log").open("w") as log:
        command = [sys.executable, "-m", "envbuilder", "run"]
        subprocess.run(command, cwd=project.directory, env=project.env, stdout=log, stderr=log, check=True)
    assert list_reported(project) == ["mine"]


def test_a_command_that_takes_the_name_of_its_own_log_is_an_error(project):
    project.write_workloads("runtime: host", mine="mkdir -p results/tiny; echo mine >results/tiny/mine.cpu.log; false")
    assert "mine.cpu.log was not written by envbuilder" in project.get_results(status=3)[0]["reason"]
    assert (project.directory / "results/tiny/mine.cpu.log").read_text() == "mine\n"
