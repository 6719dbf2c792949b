"""The settings of a user's own workload, the reporting of its tests, and `shell`."""

from xml.etree import ElementTree

from tests.support.driver import USE_GPU, format_uuid
from tests.support.project import read_log

WITH_PYTEST = "packages: [pytest]\nruntime: host"


def test_variables_secrets_and_data(project, runtime, tmp_path):
    (tmp_path / "data set").mkdir(mode=0o755)
    (tmp_path / "data set/labels.txt").write_text("cat")
    (project.directory / "data").symlink_to(tmp_path / "data set")
    project.env["HUB_TOKEN"] = "very-private"
    project.write_workloads(
        runtime,
        given={
            "run": 'echo "$A $HUB_TOKEN"; cat data/labels.txt',
            "env": {"A": "$x"},
            "secrets": "HUB_TOKEN",
            "data": "data",
        },
        other={"run": 'test -z "$HUB_TOKEN"', "inputs": []},
        missing_data={"run": "true", "data": "/no/such/set"},
    )
    results = project.get_results_by_workload(status=3)
    assert "$x <HUB_TOKEN>\ncat" in read_log(results["given"]["cpu"])
    assert results["other"]["cpu"]["status"] == "pass"
    assert (results["missing_data"]["state"], "/no/such/set" in results["missing_data"]["reason"]) == ("error", True)
    second_results = project.get_results_by_workload(status=3)
    assert [second_results[name]["cpu"] == results[name]["cpu"] for name in ("given", "other")] == [False, True]


def test_a_job_gets_as_many_gpus_as_it_requests_or_does_not_run(project, driver):
    driver.set_gpus("sm_89", "sm_89", "sm_90")
    project.write_file("use.py", USE_GPU)
    pair = {"run": "CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES%,*} python use.py; env", "gpus": 2, "cpu": False}
    project.write_workloads("runtime: host", pair=pair, other_pair=pair, single=pair | {"gpus": 1})
    results = {(result["workload"], result["arch"]): result for result in project.get_results()}
    assert [results[name, "sm_89"]["state"] for name in ("pair", "other_pair", "single")] == ["pass"] * 3
    assert f"{format_uuid(0)},{format_uuid(1)}" in read_log(results["pair", "sm_89"]["gpu"])
    single_gpu_result = results["pair", "sm_90"]
    assert (single_gpu_result["gpu"], single_gpu_result["state"], "needs 2 GPUs" in single_gpu_result["reason"]) == (
        None,
        "unknown",
        True,
    )


def test_a_stack_with_a_driver_runs_only_on_its_driver(project, driver):
    driver.set_gpus("sm_89")
    project.write_file("use.py", USE_GPU)
    project.write_workloads("runtime: host\ndriver: [470, 580]", use="python use.py")
    old, present = project.get_results()
    assert (old["stack"], old["gpu"], old["state"], old["prediction"]["driver"]) == (
        "tiny-driver470",
        None,
        "fails",
        "470",
    )
    assert present["state"] == "pass"


def test_pytest_is_reported_test_by_test_and_skips_do_not_pass(project, driver):
    driver.set_gpus("sm_89")
    project.write_file("conftest.py", f"import os\nif os.environ['CUDA_VISIBLE_DEVICES']:\n    exec({USE_GPU!r})\n")
    project.write_file("test_good.py", "import pytest\ndef test_a(): pass\ndef test_b(): pytest.skip('later')\n")
    project.write_file("test_bad.py", "def test_c(): assert 1 == 2\ndef test_d(): pass\n")
    project.write_file("test_skips.py", "import pytest\ndef test_e(): pytest.skip('no GPU')\n")
    project.write_file("test_module.py", "import pytest\npytest.importorskip('absent')\n")
    project.write_file("test_quits.py", "import os\ndef test_f(): pass\ndef test_g(): os._exit(0)\n")
    project.write_workloads(
        WITH_PYTEST,
        good="pytest test_good.py",
        hidden="PYTHONPATH=. python -m pytest test_bad.py || true",
        skips="pytest test_skips.py",
        module="pytest test_module.py",
        quits="pytest test_quits.py",
    )
    results = project.get_results_by_workload(status=1)
    assert [result["state"] for result in results.values()] == ["pass", "fail", "fail", "fail", "fail"]
    outcomes = [(test["name"], test["outcome"], test["message"]) for test in results["good"]["gpu"]["tests"]]
    assert outcomes == [("test_good.py::test_a", "passed", None), ("test_good.py::test_b", "skipped", "later")]
    assert results["hidden"]["reason"] == "1 of 2 tests failed. test_bad.py::test_c: assert 1 == 2"
    assert {results[name]["causes"][0]["cause"] for name in ("skips", "module")} == {"tests-skipped"}
    cases = {
        case.get("name"): [part.tag for part in case]
        for case in ElementTree.parse(project.directory / "report/junit.xml").iter("testcase")
    }
    assert (cases["test_good.py::test_a"], cases["test_bad.py::test_c"]) == ([], ["failure"])

    # With no GPU, tests that skip because they need one neither fail nor pass.
    cpu_results = project.get_results_by_workload("--cpu-only", status=1)
    assert [cpu_results[name]["state"] for name in ("skips", "module")] == ["unknown", "fail"]


def test_a_suites_verdict_is_the_same_under_any_runner(project):
    parts = "def test(self):\n  for n in (0, 1):\n   with self.subTest(n): "
    suites = {
        "one_fails": parts + "self.assertTrue(n)",
        "one_skips": parts + "n or self.skipTest('later')",
        "all_skip": parts + "self.skipTest('later')",
        "skipped": "def test(self): self.skipTest('later')",
        "mocks": "def test(self): mock.patch('builtins.open').start()\n"
        " @classmethod\n def tearDownClass(cls): mock.patch.stopall()",
        "duplicates": "def test(self): self.assertTrue(next(values))\n"
        "values = iter([0, 1])\ndef load_tests(*_): return unittest.TestSuite([T('test'), T('test')])",
        "quits": "def test(self): pass\nclass U(T):\n @classmethod\n def setUpClass(cls): raise SystemExit",
    }
    for name, body in suites.items():
        project.write_file(
            f"{name}.py", f"import unittest\nfrom unittest import mock\nclass T(unittest.TestCase):\n {body}"
        )
    commands = {f"unittest-{name}": f"python -m unittest {name} || true" for name in suites}
    commands |= {f"pytest-{name}": f"pytest {name}.py || true" for name in list(suites)[:4]}
    commands |= {f"nose2-{name}": f"nose2 {name}" for name in ("one_fails", "skipped", "mocks")}
    project.write_workloads("packages: [pytest, nose2]\nruntime: host", **commands)
    passed = {
        name for name, result in project.get_results_by_workload(status=1).items() if result["cpu"]["status"] == "pass"
    }
    assert passed == {"unittest-one_skips", "pytest-one_skips", "unittest-mocks", "nose2-mocks"}


def test_the_suggested_shell_has_the_failed_jobs_environment(project, runtime):
    project.write_workloads(runtime, bad={"run": "false", "env": {"MODE": "odd"}})
    [line] = [line for line in project.run_cli("run", status=1).stdout.splitlines() if "shell: " in line]
    script = """python -c 'import six; print(six.__version__)'; echo "$MODE"; pwd; exit 7"""
    process = project.run_cli(*line.split()[2:], stdin=script, status=7)
    assert process.stdout.splitlines() == ["1.16.0", "odd", str(project.directory)]
