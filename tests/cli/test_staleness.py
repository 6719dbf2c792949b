"""Each change that invalidates a cached pass. The project's files and the lock are in test_runtimes.py."""

import pytest

from tests.support.driver import USE_GPU
from tests.support.git import commit_files


def make_rerun_check(project, target_key):
    last = None

    def check_rerun(*arguments):
        nonlocal last
        before, last = last, project.get_results(*arguments)[0][target_key]["finished"]
        return before != last

    check_rerun()
    assert not check_rerun()
    return check_rerun


def test_a_new_gpu_model_driver_or_parameter_invalidates_a_pass(project, driver):
    driver.set_gpus("sm_89")
    project.write_file("use.py", USE_GPU)
    command = {"run": "python use.py", "cpu": False, "inputs": "use.py"}
    project.write_workloads("runtime: host", use=command)
    check_rerun = make_rerun_check(project, "gpu")
    driver.write_setting("gpus", (driver.directory / "gpus").read_text().replace("RTX 4060", "RTX 4090"))
    assert check_rerun()
    driver.write_setting("driver", "590.44.01")
    assert check_rerun()
    command["env"] = {"BATCH": "2"}
    project.write_workloads("runtime: host", use=command)
    assert check_rerun()
    project.write_workloads("runtime: host\nenv: {MODE: fast}", use=command)
    assert check_rerun()
    project.write_workloads("runtime: host\nenv: {MODE: fast}\nfail_on: never", use=command)
    assert not check_rerun()
    project.write_workloads("runtime: host", use=command | {"inputs": None})
    assert [check_rerun(), check_rerun()] == [True, True]


def test_a_tracked_file_is_an_input_although_gitignore_lists_it(project):
    commit_files(project.directory, {"data/loader.py": "print(1)"})
    project.write_file(".gitignore", "data/")
    project.write_workloads("runtime: host", use="python data/loader.py")
    project.get_results()
    project.write_file("data/images.bin", "new")
    assert project.get_results(command="report")[0]["cpu"]["status"] == "pass"
    project.write_file("data/loader.py", "print(2)")
    assert project.get_results(command="report")[0]["cpu"] is None


@pytest.mark.parametrize("restore", ["true", "printf broken >data.csv"])
def test_a_pass_with_a_modified_input_is_not_reused_for_the_original(project, restore):
    project.write_file("data.csv", "broken")
    project.write_file(".gitignore", "edit")
    project.write_workloads(
        "runtime: host", use="if test -e edit; then echo sound >data.csv; fi; grep -q sound data.csv; " + restore
    )
    project.write_file("edit", "")
    assert project.get_results()[0]["cpu"]["status"] == "pass"
    (project.directory / "edit").unlink()
    project.write_file("data.csv", "broken")
    assert project.get_results(status=1)[0]["cpu"]["status"] == "fail"


def test_settings_that_change_during_a_run_are_not_its_output(project):
    project.write_file("train.yaml", "batch: 1")
    project.write_workloads("runtime: host", use="echo 'batch: 2' >train.yaml")
    assert "train.yaml changed during the run" in project.get_results(status=3)[0]["reason"]
    project.write_workloads("runtime: host", use="echo 'loss: 2' >metrics.yaml")
    project.get_results()
    assert project.get_results(command="report")[0]["cpu"]["status"] == "pass"
