"""Diagnosis from a failure's log, the CPU reference run, the prediction and the other stacks."""

import sys

import pytest

from tests.support.driver import USE_GPU

TWO_STACKS = """
arch: [T4]
runtime: host
stacks:
  old: {packages: [six==1.15.0]}
  new: {packages: [six==1.16.0]}
workloads:
  train: python train.py
"""
AMBIGUOUS = "RuntimeError: CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasSgemm( handle, opa)`"


def get_first_causes(results):
    first_causes = {result["stack"]: result["causes"][0] for result in results if result["causes"]}
    return {stack: (cause["cause"], cause["blame"]) for stack, cause in first_causes.items()}


def test_a_failure_in_every_stack_and_on_the_cpu_is_attributed_to_the_code(project, driver):
    driver.set_gpus("sm_75")
    project.write_spec(TWO_STACKS)
    project.write_file("train.py", "{}['learning_rate']")
    results = project.get_results(status=1)
    assert set(get_first_causes(results).values()) == {("code-error", "code")}
    assert results[0]["gpu"]["causes"] == results[0]["causes"]
    assert project.run_cli("report", status=1).stdout.count("code-error (blame: code)") == 1


def test_a_failure_in_one_stack_is_attributed_to_that_stack(project):
    project.write_spec(TWO_STACKS)
    project.write_file("train.py", "import six\n{'1.16.0': 0}[six.__version__]")
    results = project.get_results(status=1)
    assert get_first_causes(results) == {"old": ("stack-specific", "environment")}
    assert "It passes in new" in results[0]["causes"][0]["evidence"]


def test_a_line_that_names_its_cause_outranks_the_comparison(project):
    project.write_spec(TWO_STACKS)
    project.write_file("train.py", "import pandas")
    assert set(get_first_causes(project.get_results(status=1)).values()) == {("dependency-missing", "environment")}


def test_a_single_stack_is_insufficient_to_blame_the_code(project):
    project.write_workloads("runtime: host", train="python -c '{}[1]'")
    assert project.get_results(status=1)[0]["causes"] == []
    assert "no cause was recognised" in project.run_cli("report", status=1).stdout


def test_a_test_suite_that_only_lacks_a_gpu_is_no_failure(project):
    output = "FAILED test_model.py::test_model - RuntimeError: No CUDA GPUs are available"
    project.write_workloads("runtime: host", suite=f"echo '{output}'; echo '1 failed in 0.02s'; false")
    assert project.get_results()[0]["state"] == "unknown"


@pytest.mark.parametrize(("requirement", "blame"), [("tensorflow-gpu==1.15.5", True), ("torch==2.8.0", False)])
def test_explain_weighs_an_ambiguous_line_with_the_prediction(project, requirement, blame):
    causes = project.run_json("explain", "-", requirement, "--gpu", "RTX 3090", stdin=AMBIGUOUS)["causes"]
    assert (causes[0]["cause"] == "toolkit-too-old-for-gpu") is blame


def test_explain_reports_the_prediction_if_the_log_matches_no_signature(project):
    document = project.run_json("explain", "-", "torch==1.9.1", "--gpu", "H100", stdin="it just stopped")
    assert (document["causes"][0]["cause"], document["causes"][0]["evidence"][:9]) == ("arch-not-built", "Predicted")
    assert "envbuilder suggest torch==1.9.1 --gpu sm_90" in document["notes"][0]


def test_doctor_does_not_repeat_a_command_that_passed_on_the_gpu(project, driver):
    driver.set_gpus("sm_75")
    project.write_file("train.py", USE_GPU)
    [result] = project.get_results("--interpreter", sys.executable, "--", "python", "train.py", command="doctor")
    assert (result["state"], result["cpu"]) == ("pass", None)
