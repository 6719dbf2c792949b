import json

import jsonschema
import pytest
import yaml

from envbuilder.facts import loader as facts
from envbuilder.matrix.spec.loader import format_schema, load_spec
from scripts.catalogue.page import render_support_page
from tests.support.project import REPOSITORY
from tests.unit.matrix.spec.test_spec import CONTRACT


def test_every_cause_is_documented():
    page = (REPOSITORY / "docs/explain.md").read_text("utf-8")
    assert [name for name in facts.load_facts("causes") if f"`{name}`" not in page] == []


def test_the_reference_page_is_current():
    assert (REPOSITORY / "docs/gpu-support.md").read_text() == render_support_page()


def test_the_published_schema_is_current_and_accepts_real_specs():
    assert (REPOSITORY / "docs/matrix.schema.json").read_text() == format_schema()
    schema = json.loads(format_schema())
    files = [REPOSITORY / "matrix.yaml", *REPOSITORY.glob("examples/*/matrix.yaml")]
    for text in [CONTRACT, "x-a: 1\nframeworks: {torch: [2.8.0]}", *(file.read_text() for file in files)]:
        jsonschema.validate(yaml.safe_load(text), schema)
    for file in files:
        assert load_spec(file).arch
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"stacks": {"a": {"package": ["six"]}}}, schema)
