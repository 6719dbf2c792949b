"""The ranking, the exit status, the notes and the JSON document of a table."""

import copy
import json
import os
from pathlib import Path

import pytest

from envbuilder.results.document import format_json, read_document
from envbuilder.results.history import build_baselines
from envbuilder.results.ranking import list_recommendations
from envbuilder.results.table import SavedRun, Table
from envbuilder.results.writers.notes import make_notes
from tests.support.ranking import EXPECTED_RECOMMENDATIONS, add_ranking_results
from tests.support.tables import TableBuilder, make_change, make_stack

STACK = make_stack("2.8.0")


@pytest.fixture
def builder(tmp_path):
    return TableBuilder(tmp_path)


def replace_gpu_run(result, log=None, **fields):
    return copy.replace(result, gpu=SavedRun(copy.replace(result.gpu.record, **fields), log or result.gpu.log))


def test_stacks_are_ranked_by_workloads_then_predictions_then_version(builder):
    add_ranking_results(builder)
    assert {
        item.arch: {
            "passed": item.passed and item.passed.stack.name,
            "predicted": item.predicted and item.predicted.stack.name,
        }
        for item in list_recommendations(builder.results)
    } == EXPECTED_RECOMMENDATIONS


@pytest.mark.parametrize(
    ("fail_on", "statuses"), [("fail", [1, 1, 3]), ("regression", [0, 1, 3]), ("never", [0, 0, 3])]
)
def test_exit_status_of_a_failure_a_regression_and_a_gap(builder, fail_on, statuses):
    builder.add_result(STACK, gpu="fail")
    variants = [{}, {"changes": [make_change(STACK, "train", None)]}, {"gaps": ["Shard 1/2 is missing."]}]
    tables = [Table(builder.results, **fields).with_fail_on(fail_on) for fields in variants]
    assert [table.exit_status for table in tables] == statuses
    assert [bool(table.warnings) for table in tables] == [fail_on == "regression", False, False]


@pytest.mark.parametrize(
    ("reproduce", "recorded", "expected"),
    [
        ("envbuilder run --stack a", "envbuilder shell b", ["shell: envbuilder shell b"]),
        ("envbuilder run --stack a --rerun --share-gpu --images", None, ["shell: envbuilder shell a --images"]),
        ("envbuilder doctor", None, []),
    ],
)
def test_a_failure_names_its_shell_command(builder, reproduce, recorded, expected):
    builder.add_result(STACK, gpu="fail")
    [note] = make_notes(Table([replace_gpu_run(builder.results[0], reproduce=reproduce, shell_command=recorded)]))
    assert note.hints[1:] == [f"reproduce: {reproduce}", *expected]


def test_a_log_path_need_not_be_valid_utf8(builder):
    builder.add_result(STACK, gpu="pass")
    log = os.fsdecode(b"/caf\xe9/run.log")
    document = json.loads(format_json(Table([replace_gpu_run(builder.results[0], Path(log))], warnings=[log])))
    assert (document["results"][0]["gpu"]["log"], document["warnings"]) == (log, [log])


def test_a_document_with_unknown_fields_is_the_same_baseline_as_its_results(builder, tmp_path):
    add_ranking_results(builder)
    builder.add_result(STACK, cpu="pass")
    builder.add_result(STACK, "broken", cpu="fail")
    text = format_json(Table(builder.results, changes=[make_change(STACK, "broken", None)]))
    document = json.loads(text, object_hook=lambda fields: fields if "numpy" in fields else fields | {"added": 1})
    (tmp_path / "results.json").write_text(json.dumps(document))
    assert build_baselines(read_document(tmp_path / "results.json").results) == build_baselines(builder.results)
