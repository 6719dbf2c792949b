import pytest

from tests.support.driver import USE_GPU
from tests.support.project import read_log


def test_data_is_read_only_and_shared_memory_has_its_size(project, docker, tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / "set").chmod(0o777)
    project.write_workloads(
        f"runtime: docker\nbase: {docker.base}",
        write={"run": f"touch {tmp_path}/set/x", "data": f"{tmp_path}/set"},
        shm={"run": "df -m --output=size /dev/shm", "shm": "96m"},
    )
    results = project.get_results_by_workload(status=1)
    assert "Read-only file system" in results["write"]["reason"]
    assert "96" in read_log(results["shm"]["cpu"]).split()


@pytest.mark.parametrize("python", ["3.6", "3.11", "3.13"])
def test_unittest_is_reported_test_by_test_and_skips_do_not_pass(project, driver, python):
    driver.set_gpus("sm_89")
    prologue = f"import os, subprocess, unittest\nif os.environ['CUDA_VISIBLE_DEVICES']:\n    exec({USE_GPU!r})\n"
    suites = {
        "good": "def test_a(self): subprocess.call(['python', 'bad.py'])\n"
        " @unittest.skip('later')\n def test_b(self): pass\n"
        " @unittest.expectedFailure\n def test_c(self): 1 / 0",
        "bad": "def test_a(self):\n  for n in (2, 1):\n   with self.subTest(n): self.assertEqual(n, 1)",
        "skips": "def test_a(self): self.skipTest('no GPU')",
        "set_up": "@classmethod\n def setUpClass(cls): raise unittest.SkipTest('no GPU')\n def test_a(self): pass",
        "quits": "def test_a(self): os._exit(0)",
        "empty": "pass",
    }
    for name, body in suites.items():
        epilogue = "if __name__ == '__main__': unittest.main(exit=False)"
        project.write_file(f"{name}.py", f"{prologue}class T(unittest.TestCase):\n {body}\n{epilogue}\n")
    commands = {name: f"python -m unittest {name}" for name in suites} | {"bad": "python bad.py; python good.py"}
    project.write_workloads("runtime: host", **commands)
    spec = project.directory / "matrix.yaml"
    spec.write_text(spec.read_text().replace("3.11", python))
    results = project.get_results_by_workload(status=1)
    assert [result["state"] for result in results.values()] == ["pass"] + ["fail"] * 5
    assert [test["outcome"] for test in results["good"]["gpu"]["tests"]] == ["passed", "skipped", "xfailed"]
    assert results["bad"]["reason"] == "1 of 4 tests failed. bad.py::T.test_a: AssertionError: 2 != 1"
    assert {results[name]["causes"][0]["cause"] for name in ("skips", "set_up", "empty")} == {"tests-skipped"}
    assert project.get_results_by_workload("--cpu-only", status=1)["skips"]["cpu"]["tests"][0]["message"] == "no GPU"
