"""The exit status of a run whose GPUs are busy, and --share-gpu."""

import sys

from tests.cli.test_gpu_path import get_states
from tests.cli.test_gpu_path import train as train
from tests.support.driver import format_uuid
from tests.support.project import read_log

SETTINGS = ("runtime: host", "gpu_wait: 0")
TRAIN = {"run": "echo device=$CUDA_VISIBLE_DEVICES; python train.py", "cpu": False}


def test_a_run_exits_3_if_every_selected_gpu_is_skipped(project, driver):
    driver.set_gpus("sm_89", "sm_90")
    driver.write_setting("busy-0")
    project.write_workloads(*SETTINGS, arch="sm_75, sm_89", train=TRAIN)
    assert get_states(project.get_results())["sm_90"] == "pass"
    [warning] = project.run_json("run", "--arch", "sm_89", status=3)["warnings"]
    assert "Skipped GPU 0" in warning and "process 4242" in warning and "--share-gpu" in warning
    assert get_states(project.get_results("--arch", "sm_75")) == {"sm_75": "unknown"}


def test_a_busy_gpu_can_be_shared_and_its_results_survive_a_skipped_run(project, driver):
    driver.set_gpus("sm_89")
    driver.write_setting("busy-0")
    project.write_workloads(*SETTINGS, train=TRAIN)
    [result] = project.get_results("--share-gpu")
    assert result["state"] == "pass" and "--share-gpu" in result["gpu"]["reproduce"]
    project.run_cli("run", "--rerun", status=3)
    assert get_states(project.get_results(command="report")) == {"sm_89": "pass"}


def test_a_busy_gpu_is_an_error_only_if_a_result_cannot_be_reused(project, driver):
    driver.set_gpus("sm_89")
    reusable = TRAIN | {"inputs": ["train.py"]}
    project.write_workloads(*SETTINGS, old=reusable)
    project.run_cli("run")
    driver.write_setting("busy-0")
    assert get_states(project.get_results()) == {"sm_89": "pass"}
    project.write_workloads(*SETTINGS, old=reusable, new=reusable)
    project.run_cli("run", status=3)


def test_a_busy_gpu_leaves_too_few_for_the_only_workload(project, driver):
    driver.set_gpus("sm_89", "sm_89")
    driver.write_setting("busy-0")
    project.write_workloads(*SETTINGS, pair=TRAIN | {"gpus": 2})
    assert "needs 2 GPUs" in project.run_cli("run", status=3).stdout
    assert get_states(project.get_results("--share-gpu")) == {"sm_89": "pass"}


def test_doctor_exits_3_unless_it_may_share_the_gpu(project, driver):
    driver.set_gpus("sm_89")
    driver.write_setting("busy-0")
    arguments = ("--interpreter", sys.executable, "--gpu-wait", "0", "--", "python", "train.py")
    assert "--share-gpu" in project.run_cli("doctor", *arguments, status=3).stdout
    [result] = project.get_results("--share-gpu", *arguments, command="doctor")
    assert result["state"] == "pass" and "--share-gpu" in result["gpu"]["reproduce"]


def test_a_run_names_a_forbidden_gpu_and_uses_the_other(project, driver):
    driver.set_gpus("sm_89", "sm_89")
    driver.write_setting("forbidden-0")
    project.write_workloads(*SETTINGS, train=TRAIN)
    assert "Skipped GPU 0" in project.run_cli("run").stderr
    assert f"device={format_uuid(1)}" in read_log(project.get_results(command="report")[0]["gpu"])


def test_gpus_newer_than_the_facts_run(project, driver):
    archs = ("sm_107", "sm_108", "sm_140")
    driver.set_gpus(*archs)
    project.write_workloads(*SETTINGS, arch="sm_107", train=TRAIN)
    assert get_states(project.get_results()) == dict.fromkeys(archs, "pass")
    assert get_states(project.get_results("--arch", "sm_108")) == {"sm_108": "pass"}
