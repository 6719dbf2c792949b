import json

from tests.support.driver import USE_GPU


def test_two_lines_give_matrix_and_a_session_per_cell(project, driver):
    driver.set_gpus("sm_89")
    project.run_cli("init")
    project.write_file("train.py", USE_GPU)
    project.write_workloads("runtime: host", arch="sm_89, sm_90", train="python train.py")
    listed = json.loads(project.run_cli("-l", "--json", program="nox").stdout)
    assert "matrix" in [session["session"] for session in listed]
    assert "cell(tiny/sm_90)" in project.run_cli("-l", program="nox").stdout
    output = project.run_cli("-s", "cell", program="nox").stderr
    assert "cell(tiny/sm_89): success" in output
    assert "cell(tiny/sm_90): skipped" in output
    assert json.loads(project.run_cli("-s", "matrix", "--", "--json", program="nox").stdout)["results"]
    project.write_file("train.py", "raise ValueError")
    assert "something failed" in project.run_cli("-s", "matrix", program="nox", status=1).stderr


def test_a_broken_spec_is_reported_by_the_matrix_session(project):
    project.run_cli("init")
    project.write_spec("framworks: {}")
    assert "did you mean 'frameworks'" in project.run_cli("-s", "matrix", program="nox", status=1).stderr


def test_add_sessions_takes_a_path_relative_to_the_noxfile(project):
    project.write_file("ci/gpus.yaml", "arch: [T4]\nstacks: {tiny: {packages: six}}")
    project.write_file("noxfile.py", 'from envbuilder.sessions import add_sessions\nadd_sessions("ci/gpus.yaml")\n')
    assert "cell(tiny/sm_75)" in project.run_cli("-l", program="nox").stdout
