import json

from tests.support.project import TINY_STACK
from tests.support.store import read_tree


def test_check_finds_drift_and_writes_nothing(project):
    project.write_spec(TINY_STACK)
    assert "lock.json is missing" in project.run_cli("render", "--check", status=1).stdout
    project.run_cli("render")
    project.run_cli("render", "--check")
    dockerfile = project.directory / "stacks/tiny/Dockerfile"
    rendered = dockerfile.read_text()
    dockerfile.write_text(rendered + "RUN true\n")
    assert "stacks/tiny/Dockerfile differs" in project.run_cli("render", "--check", status=1).stdout
    assert dockerfile.read_text() != rendered
    assert "Dockerfile has edits that would be lost" in project.run_cli("render", status=2).stderr
    dockerfile.unlink()
    project.run_cli("render")
    assert dockerfile.read_text() == rendered
    project.write_spec(TINY_STACK.replace("1.16.0", "1.15.0"))
    assert "out of date" in project.run_cli("render", "--check", status=1).stdout


def test_an_edited_lock_cannot_add_an_instruction(project):
    project.write_spec(TINY_STACK)
    project.run_cli("lock")
    lock = project.read_lock("tiny")
    project.write_file("stacks/tiny/lock.json", json.dumps(lock | {"python": "3.11\nRUN id"}))
    assert "is corrupt" in project.run_cli("render", status=2).stderr


def test_a_foreign_file_is_rejected_before_any_stack_is_written(project):
    project.write_spec("stacks: {a: {packages: [six==1.15.0]}, b: {packages: [six==1.16.0]}}", "runtime: host")
    project.write_file("stacks/b/wheels.txt", "mine")
    for command in (["lock", "--upgrade"], ["run"]):
        assert "b/wheels.txt is not envbuilder's" in project.run_cli(*command, status=2).stderr
    assert read_tree(project.directory / "stacks") == {"b/wheels.txt": b"mine"}
