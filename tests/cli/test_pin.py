import inspect
import json
import shutil

import pytest
import yaml

from tests.support.driver import USE_GPU
from tests.support.store import corrupt_file

SPEC = """
arch: [sm_75, sm_89, sm_90]
runtime: host
stacks:
  old: {packages: [six==1.15.0]}
  new: {packages: [six==1.16.0]}
workloads:
  train: python train.py
  graphs: {run: python train.py, uses: [dgl]}
"""
# The old stack fails on the second GPU, and the new one on the third.
TRAIN_SCRIPT = (
    USE_GPU
    + """
import os, six
assert (six.__version__, os.environ["CUDA_VISIBLE_DEVICES"][4]) not in [("1.15.0", "1"), ("1.16.0", "2")]
"""
)


@pytest.fixture
def no_engine(project):
    project.env["DOCKER_HOST"] = "unix:///none"


def test_the_newest_stack_that_passed_on_every_gpu_is_pinned(project, driver, no_engine):
    def call_pin(*gpus, status=0, options=()):
        return project.run_json("pin", *(f"--gpu={gpu}" for gpu in gpus), "--out", "pinned", *options, status=status)

    driver.set_gpus("sm_75", "sm_89", "sm_90")
    project.write_spec(SPEC)
    project.write_file("train.py", TRAIN_SCRIPT)
    assert "`envbuilder run` makes them" in call_pin("T4", status=1)["error"]
    project.run_cli("run", status=1)
    error = call_pin("4060", "H100", status=1)["error"]
    assert "--gpu sm_89 --stack new" in error
    assert "--gpu sm_90 --stack old" in error
    assert "No stack has passed graphs" in call_pin("T4", status=1, options=["--workload", "graphs"])["error"]
    call_pin("H100", status=1, options=["--stack", "new"])
    assert not (project.directory / "pinned").exists()

    assert call_pin("T4")["stack"] == "new"
    pinned = call_pin("T4", "H100")
    assert (pinned["stack"], list(pinned["workloads"]), pinned["predicted"]) == ("old", ["train"], False)
    assert (pinned["oldest_driver"], pinned["image_ran_on_gpu"]) == ("520", False)
    readme = (project.directory / "pinned/README.md").read_text()
    assert "| sm_90 | train | pass | NVIDIA H100 80GB HBM3, driver 580.65.06 |" in readme
    assert "has not been built" in readme
    assert (project.directory / "pinned/requirements.txt").read_text().startswith("six==1.15.0 --hash=sha256:")
    dependencies = yaml.safe_load((project.directory / "pinned/environment.yml").read_text())["dependencies"]
    assert any(str(dependency).startswith(f"python={project.python}.") for dependency in dependencies)

    assert "train.py" not in (project.directory / "pinned/pin.json").read_text()
    project.write_file("pinned/requirements.txt", "mine")
    assert "would lose: requirements.txt" in call_pin("T4", status=2)["error"]
    assert "requirements.txt" in project.run_cli("pin", "--verify", "pinned", status=1).stderr
    shutil.rmtree(project.directory / "pinned")

    project.write_file("train.py", "raise SystemExit(1)")
    for options in ([], ["--results", "results"]):
        assert "have changed since it ran" in call_pin("T4", status=1, options=options)["error"]


def test_a_directory_that_is_not_a_pin_is_rejected(project, no_engine):
    project.write_spec(SPEC)
    project.write_file("mine/Dockerfile", "FROM scratch")
    assert "is not a pin" in project.run_cli("pin", "--gpu", "T4", "--out", "mine", status=2).stderr
    assert "is not a pin" in project.run_cli("pin", "--verify", "mine", status=2).stderr


def test_a_pass_on_a_stack_that_is_found_corrupt_is_neither_pinned_nor_reused(
    project, driver, private_store, no_engine
):
    def call_pin(*arguments, status):
        return project.run_cli("pin", "--gpu", "sm_89", "--out", "pinned", *arguments, status=status).stderr

    driver.set_gpus("sm_89")
    project.write_file("train.py", USE_GPU + "\nimport six")
    project.write_workloads("runtime: host", train={"run": "python train.py", "inputs": ["train.py"]})
    project.run_cli("run")
    copied_results = shutil.copytree(project.directory / "results", private_store.with_name("copy"))
    [file] = private_store.glob("stacks/*/env/lib/python3.*/site-packages/six.py")
    original = file.read_bytes()
    corrupt_file(file)
    assert "were found to differ from its lock" in call_pin(status=1)
    assert "were found to differ from its lock" in call_pin("--results", copied_results, status=1)
    assert "has not passed" in call_pin(status=1)
    assert not (project.directory / "pinned").exists()
    assert "reused" not in project.run_cli("run").stderr
    assert file.read_bytes() == original
    call_pin(status=0)

    # Another host's results are of its own store.
    for record in copied_results.glob("tiny/*.json"):
        record.write_text(json.dumps(json.loads(record.read_text()) | {"private": ["other-host"]}))
    call_pin("--results", copied_results, status=0)

    project.write_workloads("runtime: auto", train={"run": "python train.py", "inputs": ["train.py"]})
    call_pin(status=3)  # DOCKER_HOST names an engine that does not respond


def test_a_job_that_corrupts_its_stack_has_not_passed(project, private_store):
    imports, call = "import os, pathlib, six, time", "corrupt_file(pathlib.Path(six.__file__))"
    project.write_file("corrupt.py", f"{imports}\n{inspect.getsource(corrupt_file)}\n{call}")
    project.write_workloads("runtime: host", corrupt="python corrupt.py")
    [result] = project.get_results(status=3)
    assert (result["state"], "were modified" in result["reason"], result["cpu"]) == ("error", True, None)
