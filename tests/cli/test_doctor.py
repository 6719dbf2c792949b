import sys

import pytest

from tests.support.driver import USE_GPU
from tests.support.project import read_log


def test_a_command_runs_with_the_users_own_variables(project, driver):
    driver.set_gpus("sm_90")
    project.write_file("train.py", USE_GPU + "import os; print(os.environ['USER_VARIABLE'], sys.argv[1])")
    project.env["USER_VARIABLE"] = "kept"
    [result] = project.get_results(
        "--interpreter", sys.executable, "--", "python", "train.py", "a $b", command="doctor"
    )
    assert (result["arch"], result["state"]) == ("sm_90", "pass")
    assert "kept a $b" in read_log(result["gpu"])


@pytest.mark.parametrize("interpreter", ["/no/python", "/bin/true"])
def test_an_invalid_interpreter_is_an_input_error(project, interpreter):
    assert interpreter in project.run_cli("doctor", "--interpreter", interpreter, status=2).stderr
