"""Validation of the outcome.json that a job writes."""

import json

import pytest

from envbuilder.errors import MachineError
from envbuilder.execution.job_protocol import parse_outcome

STEP = {"name": "train", "exit_status": 0, "exit_description": "exit status 0", "failed_line": "", "seconds": 1}
STEP |= {"working_directory": "/", "shell_pid": 2, "report": None, "other_python": None}
STEP |= {key: [] for key in ("gpu_use", "libraries", "shadowed", "tests", "python_exits", "events")}


def format_outcome(**fields):
    return json.dumps({"steps": [STEP | fields]})


def test_keys_that_only_the_agent_reads_are_ignored():
    [step] = parse_outcome(format_outcome(events=[{"kind": "status-checked", "child_pid": 4, "pid": 3}]))
    assert (step.has_exited, step.events[0].child_pid) == (True, 4)


@pytest.mark.parametrize(
    ("outcome_json", "location"),
    [
        (format_outcome()[:40], "top level"),
        ("[]", "top level"),
        ('{"steps": []}', "steps"),
        (format_outcome(exit_status="ok"), "steps.0.exit_status"),
        (format_outcome(events=[{"kind": "other"}]), "steps.0.events.0"),
        (format_outcome(events=[{"kind": "unfinished", "lineage": []}]), "steps.0.events.0.unfinished.lineage"),
    ],
)
def test_a_malformed_outcome_is_an_error_that_names_the_location(outcome_json, location):
    with pytest.raises(MachineError, match=rf"malformed outcome\.json \({location}: "):
        parse_outcome(outcome_json)
