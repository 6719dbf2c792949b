"""Merging result directories, and comparing with earlier runs."""

import itertools
import shutil

from tests.support.driver import USE_GPU

HOST_RUNTIME = "runtime: host"


def test_hosts_and_days_merge_identically_in_any_order(project, driver, tmp_path):
    def run_on_host(name, arch, version, status=0):
        driver.set_gpus(arch)
        driver.write_setting("driver", version)
        project.run_cli("run", status=status)
        return shutil.move(project.directory / "results", tmp_path / name)

    project.write_file("train.py", USE_GPU + f"assert open('{driver.directory}/driver').read() != '535.104.05'")
    project.write_workloads(HOST_RUNTIME, train="python train.py")
    directories = [
        run_on_host("a", "sm_89", "580.65.06"),
        run_on_host("b", "sm_90", "580.65.06"),
        run_on_host("c", "sm_89", "535.104.05", 1),
    ]
    driver.write_setting("broken-0")
    directories.append(run_on_host("d", "sm_90", "580.65.06", 3))
    tables = [
        project.run_json("report", *order, status=1)
        for order in itertools.islice(itertools.permutations(directories), 0, 24, 7)
    ]
    assert all(table == tables[0] for table in tables)
    actual = {(result["arch"], result["state"], result["gpu"]["device"]["driver"]) for result in tables[0]["results"]}
    assert actual == {("sm_89", "pass", "580.65.06"), ("sm_89", "fail", "535.104.05"), ("sm_90", "pass", "580.65.06")}
    assert "fail/pass" in project.run_cli("report", *directories, status=1).stdout

    (driver.directory / "broken-0").unlink()
    spec = project.directory / "matrix.yaml"
    spec.write_text(spec.read_text().replace("1.16.0", "1.15.0"))
    relocked = project.get_results(*directories, run_on_host("e", "sm_90", "580.65.06"), command="report")
    assert {result["arch"]: result["state"] for result in relocked} == {"sm_89": "unknown", "sm_90": "pass"}


def test_changes_list_broken_and_fixed_cells_and_package_versions(project, tmp_path):
    def run_with_six(version, *arguments, status=0):
        project.write_workloads(HOST_RUNTIME, "fail_on: regression", **checks)
        spec = project.directory / "matrix.yaml"
        spec.write_text(spec.read_text().replace("six==1.16.0", f"six=={version}"))
        return project.run_json("run", *arguments, status=status)["changes"]

    checks = {f"requires{n}": f"python -c 'import six; assert six.__version__[2:4] == \"{n}\"'" for n in (15, 16)}
    assert run_with_six("1.15.0") == []
    shutil.copytree(project.directory / "results", tmp_path / "results")
    shutil.copytree(project.directory / "report", tmp_path / "report")
    [change] = run_with_six("1.16.0", status=1)
    assert change == {
        "stack": "tiny",
        "broke": [{"workload": "requires15", "arch": "sm_89"}],
        "mended": [{"workload": "requires16", "arch": "sm_89"}],
        "packages": {"six": {"before": "1.15.0", "after": "1.16.0"}},
    }
    assert "six 1.15.0 -> 1.16.0" in project.run_cli("report", status=1).stdout
    assert run_with_six("1.16.0") == []
    for baseline in ("results", "report", "report/results.json"):
        assert run_with_six("1.16.0", "--baseline", tmp_path / baseline, status=1) == [change]
    assert "not the results.json" in project.run_cli("report", "--baseline", "matrix.yaml", status=2).stderr


def test_a_pass_of_other_code_does_not_erase_a_failure_of_the_current_code(project, driver):
    driver.set_gpus("sm_89")
    project.write_workloads(HOST_RUNTIME, train="python train.py")
    for name, last_line, status in (("ours", "assert False", 1), ("theirs", "", 0)):
        project.write_file("train.py", USE_GPU + last_line)
        project.run_cli("run", status=status)
        shutil.move(project.directory / "results", project.directory / name)
    project.write_file("train.py", USE_GPU + "assert False")
    table = project.run_json("report", "ours", "theirs", status=1)
    assert [result["state"] for result in table["results"]] == ["fail"]
    assert "different locks or code" in table["warnings"][0]
    project.write_workloads(HOST_RUNTIME, train="python train.py --other")
    assert [result["state"] for result in project.get_results("ours", "theirs", command="report")] == ["unknown"]
