"""Secrets in results/, report/ and an export. Every secret here is made up."""

import json

from tests.support.driver import USE_GPU

SECRETS = {
    "SERVICE_LOGIN": "MADEUPaaaabbbbccccddddeeeeffffgggghhhh01",
    "SERVICE_JSON": '{"owner": "grace",\n "pin": "MADEUPjson0123"}',
    "SERVICE_PW": "MADEUPpw\\x/y z@1",
}
FAILING_TESTS = """
import os, pytest
LOGIN = os.environ["SERVICE_LOGIN"]
open("saved.out", "w").write(LOGIN)
def test_truncated(): assert LOGIN == "expected"
def test_escaped(): raise ValueError(repr(os.environ["SERVICE_JSON"]), {"value": os.environ["SERVICE_PW"]})
def test_cut(): raise ValueError("x" * 255 + LOGIN)
@pytest.mark.parametrize("value", [LOGIN])
def test_named(value): pytest.skip(value)
"""


def read_tree(directory):
    return "\n".join(file.read_text() for file in directory.rglob("*") if file.is_file())


def test_no_fragment_of_a_declared_secret_is_saved_or_published(project):
    project.env |= SECRETS
    project.write_file("test_service.py", FAILING_TESTS)
    project.write_file(".gitignore", "*.out\n")
    project.write_file("login.txt", SECRETS["SERVICE_LOGIN"])
    project.write_workloads(
        "runtime: host\npackages: [pytest]",
        tests={"run": "pytest -q -p no:cacheprovider", "secrets": list(SECRETS)},
        undeclared="cat login.txt; false",
        literal=f"test {SECRETS['SERVICE_LOGIN']} = other",
    )
    project.run_cli("run", "--cpu-only", status=1)
    fragments = [value[start : start + 8] for value in SECRETS.values() for start in range(len(value) - 7)]
    for name in ("results", "report"):
        content = read_tree(project.directory / name)
        assert [fragment for fragment in fragments if fragment in content] == []
        assert [variable for variable in SECRETS if f"<{variable}>" not in content] == []


def test_export_has_only_redacted_records_and_replaces_results(project, driver, tmp_path):
    driver.set_gpus("sm_89")
    project.write_file("use.py", USE_GPU)
    project.write_workloads("runtime: host", use="echo DB_PASS=madeup-$((40 + 2)); python use.py")
    assert "There are no results" in project.run_cli("export", tmp_path / "export", status=2).stderr
    [original] = project.get_results("--shard", "1/1")
    results, export = project.directory / "results", tmp_path / "export"
    own_files = ["metrics.json", "tiny/loss.1.json", "tiny/train.log", "other/stack.json", "shard-data.json"]
    for name in own_files:
        project.write_file(f"results/{name}", '{"value": "madeup-42"}')

    output = project.run_cli("export", export).stdout
    assert [name for name in own_files if name not in output or (export / name).exists()] == []
    assert "madeup-42" in (results / "tiny/use.cpu.log").read_text()
    assert "madeup-42" not in read_tree(export)
    assert "DB_PASS=[secret]" in (export / "tiny/use.cpu.log").read_text()
    assert json.loads((export / "tiny/stack.json").read_text())["private"] == []
    assert "not an empty directory" in project.run_cli("export", export, status=2).stderr

    results.rename(tmp_path / "original")
    report = project.run_json("report", export, "--baseline", export, "--require-gpu", "sm_89")
    [merged] = report["results"]
    assert (merged["state"], merged["devices"], report["changes"]) == ("pass", original["devices"], [])
    project.env["DOCKER_HOST"] = "unix:///none"
    assert project.run_json("pin", "--gpu", "sm_89", "--results", export, "--out", "pinned")["stack"] == "tiny"
