"""Each command keeps the exit status of release 0.1.0, and every key of its --json document with its type."""

import json

import jsonschema

from tests.contract.scenario import RELEASE_DIRECTORY, read_released_json, run_scenario
from tests.support.project import REPOSITORY


def list_typed_paths(value, path=""):
    """Yield each path, and each path with the type of its value unless that is null. List items share one path."""
    yield path
    if value is not None:
        yield f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}"
    if isinstance(value, list):
        for item in value:
            yield from list_typed_paths(item, f"{path}[]")
    elif isinstance(value, dict) and path != ".files":  # a pin's file names are data
        for key, item in value.items():
            yield from list_typed_paths(item, f"{path}.{key}")


def test_commands_keep_their_exit_status_and_keys(project, driver, index):
    current = run_scenario(project, driver, index)
    released = {file.stem: read_released_json(file) for file in RELEASE_DIRECTORY.glob("json/*.json")}
    assert {name: output["exit_status"] for name, output in current.items()} == {
        name: output["exit_status"] for name, output in released.items()
    }
    current["published"] = {"document": json.loads((project.directory / "report/results.json").read_text())}
    released["published"] = {"document": read_released_json("commands/report/results.json")}
    missing_paths = {
        name: sorted(missing)
        for name, output in released.items()
        if (missing := {*list_typed_paths(output["document"])} - {*list_typed_paths(current[name]["document"])})
    }
    assert missing_paths == {}
    assert current["pin"]["document"]["commands"] == released["pin"]["document"]["commands"]


def test_the_schema_accepts_a_released_report():
    schema = json.loads((REPOSITORY / "docs/results.schema.json").read_text())
    jsonschema.validate(read_released_json("commands/report/results.json"), schema)
