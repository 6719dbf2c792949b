"""Runs of an earlier version of a built-in workload are shown and marked, and are never pinned."""

import copy
import json

import jsonschema
import pytest

from envbuilder.commands.export import export_results
from envbuilder.commands.pin.selection import PinError, select_stack
from envbuilder.commands.report import ReportOptions, merge_result_directories, run_report
from envbuilder.results.records import CPU, STACK_FILE, PlannedResult, get_log_path, get_run_path
from tests.support.tables import L4, RTX, make_run, make_stack


def save_results(directory, runs, *, is_earlier, day, arch="sm_89", **run_fields):
    """Save a stack's record, and `runs` as outcomes by device. An earlier record has the format of 0.1.0."""
    stack = make_stack(
        "2.8.0",
        written=f"2026-01-0{day}",
        workload_digests={"rscnn": "earlier" if is_earlier else "current"},
        planned_results=[PlannedResult(arch=arch, workload="rscnn")],
    )
    (directory / stack.name).mkdir(parents=True, exist_ok=True)
    excluded = {"workload_code_digest"} if is_earlier else None
    (directory / stack.name / STACK_FILE).write_text(stack.model_dump_json(exclude=excluded))
    for device, outcome in runs.items():
        run = copy.replace(make_run(stack, "rscnn", arch if device else CPU, outcome, device), **run_fields)
        run.save(get_run_path(directory, stack.name, run.workload, run.target, device))
        get_log_path(directory, run).write_text(f"[envbuilder] day {day} in /srv/people/ada\n")
    return directory


def read_report(tmp_path, *directories):
    run_report(tmp_path / "matrix.yaml", ReportOptions(result_directories=directories))
    document = json.loads((tmp_path / "report/results.json").read_text())
    jsonschema.validate(document, json.loads((tmp_path / "report/results.schema.json").read_text()))
    return document


def pin_stack(*directories):
    return select_stack(merge_result_directories(directories), ["sm_89"], [], accept_predicted=True)


@pytest.mark.parametrize("is_exported", [False, True])
def test_without_a_newer_record_a_pass_is_marked_and_not_pinned(tmp_path, is_exported):
    directory = save_results(tmp_path / "results", {RTX: "pass"}, is_earlier=True, day=1)
    if is_exported:
        export_results(directory, directory := tmp_path / "export", {})
    document = read_report(tmp_path, directory)
    assert [(result["state"], result["earlier_workload"]) for result in document["results"]] == [("pass", True)]
    [warning] = document["warnings"]
    assert warning.startswith("rscnn in torch-2.8.0: The result is of an earlier version of the workload.")
    with pytest.raises(PinError, match="earlier version of the workload"):
        pin_stack(directory)


@pytest.mark.parametrize("arch", ["sm_89", "sm_90"])
def test_with_a_newer_record_a_pass_is_listed_and_does_not_count(tmp_path, arch):
    directory = tmp_path / "results"
    save_results(directory, {RTX: "pass", None: "pass"}, is_earlier=True, day=1, private=("/srv/people/ada",))
    save_results(directory, {None: "pass"}, is_earlier=False, day=2, arch=arch)
    [result] = [result for result in read_report(tmp_path, directory)["results"] if result["arch"] == "sm_89"]
    assert (result["state"], result["gpu"], result["earlier_workload"]) == ("unknown", None, False)
    [run] = result["earlier_runs"]
    assert (tmp_path / "report" / run["log"]).read_text("utf-8-sig") == "[envbuilder] day 1 in ~\n"
    for name in ("table.md", "results.csv", "junit.xml", "index.html"):
        assert f"do not count: pass on {RTX.label}." in (tmp_path / "report" / name).read_text()
    with pytest.raises(PinError, match="has not passed"):
        pin_stack(directory)


@pytest.mark.parametrize("earlier_day", [1, 3])
@pytest.mark.parametrize(("earlier", "current"), [("pass", "fail"), ("fail", "pass")])
def test_current_code_decides_the_state_whichever_host_ran_last(tmp_path, earlier_day, earlier, current):
    directories = [
        save_results(tmp_path / "a", {RTX: earlier, L4: earlier}, is_earlier=True, day=earlier_day),
        save_results(tmp_path / "b", {RTX: current}, is_earlier=False, day=2),
    ]
    [result] = merge_result_directories(directories)
    assert (result.state, result.is_earlier_workload) == (current, False)
    assert [run.record.device for run in result.earlier_runs] == [L4]
    if current == "pass":
        assert pin_stack(*directories).workloads == ("rscnn",)


@pytest.mark.parametrize("fields", [{"workload_digest": ""}, {"lock_digest": "other"}], ids=["revoked", "other lock"])
def test_other_invalid_runs_are_not_listed(tmp_path, fields):
    save_results(tmp_path, {RTX: "pass"}, is_earlier=True, day=1, **fields)
    [result] = merge_result_directories([save_results(tmp_path, {}, is_earlier=False, day=2)])
    assert (result.state, result.earlier_runs) == ("unknown", ())
