import json

import jsonschema
import pytest

from tests.support.driver import USE_GPU

HOST_RUNTIME = "runtime: host"


def test_every_report_format_agrees_and_escapes_text(project):
    project.write_workloads(
        HOST_RUNTIME,
        "exclude: [{arch: H100, reason: 'no <b>time</b> | *yet*'}]",
        arch="sm_89, sm_90",
        good="true",
        bad="printf 'ValueError: \\033[2J<script>x</script>\\n'; false",
        graphs={"run": "true", "uses": ["dgl"]},
    )
    terminal = project.run_cli("run", status=1).stdout
    assert ["good", "ok", "unknown", "n/a"] in [line.split() for line in terminal.splitlines()]
    assert "The stack has no dgl." in terminal
    markdown = (project.directory / "report/table.md").read_text()
    assert "| good | ok | unknown | n/a |" in markdown
    assert r"no &lt;b>time&lt;/b> \| \*yet\*" in markdown
    page = (project.directory / "report/index.html").read_text()
    assert "<script>x" not in page
    assert not [text for text in (terminal, markdown, page) if "\x1b" in text]
    published = json.loads((project.directory / "report/results.json").read_text())
    printed = project.run_json("report", status=1)
    for document in (published, printed):
        jsonschema.validate(document, json.loads((project.directory / "report/results.schema.json").read_text()))
    assert [result["state"] for result in published["results"]] == [result["state"] for result in printed["results"]]
    [failed] = [result["cpu"] for result in published["results"] if result["state"] == "fail"]
    assert "ValueError: <script>x</script>" in (project.directory / "report" / failed["log"]).read_text()


def test_a_result_counts_only_for_the_lock_and_code_that_it_ran_on(project, driver):
    driver.set_gpus("sm_89")
    project.write_file("train.py", USE_GPU)
    project.write_workloads(HOST_RUNTIME, train="python train.py")
    assert project.get_results()[0]["state"] == "pass"
    project.write_file("train.py", USE_GPU + "print('changed')")
    assert project.get_results(command="report")[0]["state"] == "unknown"
    assert project.get_results("--cpu-only")[0]["state"] == "unknown"
    project.run_cli("run")
    spec = project.directory / "matrix.yaml"
    spec.write_text(spec.read_text().replace("1.16.0", "1.15.0"))
    assert "no results for this spec" in project.run_cli("report", status=2).stderr
    assert project.get_results("--cpu-only")[0]["state"] == "unknown"


@pytest.mark.parametrize(
    ("fail_on", "statuses"), [("fail", [1, 0, 1]), ("regression", [0, 0, 1]), ("never", [0, 0, 0])]
)
def test_fail_on_decides_the_exit_status(project, fail_on, statuses):
    project.write_workloads(HOST_RUNTIME, f"fail_on: {fail_on}", check="sh check.sh")
    actual = []
    for script in ("false", "true", "false"):
        project.write_file("check.sh", script)
        actual.append(project.run_cli("run", status=None).returncode)
    assert actual == statuses


def test_the_users_files_are_never_overwritten(project):
    project.write_workloads(HOST_RUNTIME, check="true")
    for name in ("report/index.html", "stacks/tiny/Dockerfile"):
        project.write_file(name, "mine")
        assert "is not envbuilder's" in project.run_cli("run", status=2).stderr
        assert (project.directory / name).read_text() == "mine"
        (project.directory / name).unlink()


def test_a_run_that_tests_nothing_warns(project):
    project.write_workloads(HOST_RUNTIME, typo={"run": "true", "uses": ["troch"]})
    assert project.run_json("run")["warnings"] == ["Nothing was tested: every result is n/a."]


def test_a_selection_that_excludes_a_stack_keeps_its_other_results(project):
    rows = "stacks: {a: {packages: [six==1.16.0]}, b: {packages: [six==1.15.0]}}"
    project.write_spec(
        rows, HOST_RUNTIME, "arch: [T4, H100]\nworkloads: {hello: echo}", "exclude: [{stack: a, arch: H100, reason: x}]"
    )
    project.run_cli("run")
    project.run_cli("run", "--arch", "H100")
    kept = [
        result
        for result in project.get_results(command="report")
        if (result["stack"], result["arch"]) == ("a", "sm_75")
    ]
    assert kept[0]["cpu"]["status"] == "pass"


def test_code_that_is_edited_during_a_run_has_not_passed(project, driver):
    driver.set_gpus("sm_89")
    project.write_file("train.py", USE_GPU)
    command = {"run": "python train.py; echo 1 > loss.txt", "cpu": False}
    project.write_workloads("runtime: host", train=command)
    project.get_results()
    assert project.get_results(command="report")[0]["state"] == "pass"
    project.write_workloads(
        "runtime: host", train=command | {"run": "python train.py; echo 'raise SystemExit(1)' > train.py"}
    )
    assert "train.py changed during the run" in project.get_results(status=3)[0]["reason"]
    project.write_file("train.py", USE_GPU)
    assert project.get_results(command="report", status=3)[0]["state"] == "error"
