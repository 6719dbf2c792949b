"""The files of release 0.1.0 open with every value and the same digests, and their results are still shown."""

import json
import shutil
import tarfile

import pytest

from envbuilder.cli.main import invoke
from envbuilder.commands.coverage import ShardMarker
from envbuilder.commands.pin.files import list_changed_files
from envbuilder.commands.pin.record import ImageCheck, Pin
from envbuilder.matrix.plan.planner import create_plan
from envbuilder.matrix.spec.loader import load_spec
from envbuilder.resolution.lock_file import load_current_lock
from envbuilder.resolution.model import Lock
from envbuilder.results.records import RunRecord, StackRecord, get_run_path
from tests.contract.scenario import RELEASE_DIRECTORY, read_released_json

MATRIX = read_released_json("matrix.json")
MATRIX_FILE = RELEASE_DIRECTORY / "matrix/matrix.yaml"
RUN_FILES = sorted(RELEASE_DIRECTORY.glob("*/results/*/*.*.json"))
MODELS = {
    **dict.fromkeys(sorted(RELEASE_DIRECTORY.glob("*/stacks/*/lock.json")), Lock),
    **dict.fromkeys(sorted(RELEASE_DIRECTORY.glob("*/results/*/stack.json")), StackRecord),
    **dict.fromkeys(sorted(RELEASE_DIRECTORY.glob("*/results/shard-*.json")), ShardMarker),
    **dict.fromkeys(RUN_FILES, RunRecord),
}


def select_released_keys(current, released):
    """Return `current` without the keys, at any depth, that were added after `released` was written."""
    if isinstance(current, dict) and isinstance(released, dict):
        return {key: select_released_keys(value, released[key]) for key, value in current.items() if key in released}
    if isinstance(current, list) and isinstance(released, list) and len(current) == len(released):
        return list(map(select_released_keys, current, released, strict=True))
    return current


def assert_values_kept(model, released):
    assert select_released_keys(model.model_dump(mode="json", by_alias=True), released) == released


def summarize_results(document):
    def summarize_run(run):
        return run and [run[key] for key in ("status", "lock_digest", "workload_digest", "finished", "tests")]

    return {
        (result["stack"], result["arch"], result["workload"]): [
            result["state"],
            result["packages"],
            summarize_run(result["gpu"]),
            summarize_run(result["cpu"]),
        ]
        for result in document["results"]
    }


@pytest.fixture
def pin_directory(tmp_path):
    with tarfile.open(RELEASE_DIRECTORY / "pin.tar.gz") as archive:
        archive.extractall(tmp_path)
    return tmp_path / "pin"


def test_every_kind_of_file_is_present():
    """git ignores directories named results, so a changed .gitignore could drop them unnoticed."""
    assert set(MODELS.values()) == {Lock, StackRecord, ShardMarker, RunRecord}


def test_the_spec_keeps_every_value():
    assert_values_kept(load_spec(MATRIX_FILE), MATRIX["spec"])


@pytest.mark.parametrize("file", MODELS, ids=lambda file: str(file.relative_to(RELEASE_DIRECTORY)))
def test_a_file_keeps_every_value(file):
    assert_values_kept(MODELS[file].load(file), json.loads(file.read_text()))


def test_requests_and_locks_keep_their_digests():
    digests = {}
    for name, request in create_plan(load_spec(MATRIX_FILE), MATRIX_FILE).stacks.items():
        lock = load_current_lock(MATRIX_FILE.parent / "stacks" / name, request)
        assert lock, f"The lock of {name} no longer matches its request."
        digests[name] = {"request": request.digest, "lock": lock.digest, "files": lock.files_digest}
    assert digests == MATRIX["stacks"]


def test_a_run_keeps_its_file_name():
    """The name holds the digest of the run's Device."""
    for file in RUN_FILES:
        run = RunRecord.load(file)
        assert get_run_path(file.parents[1], run.stack, run.workload, run.target, run.device) == file


def test_the_pin_keeps_every_value_and_its_files_match(pin_directory):
    pin = Pin.load(pin_directory / "pin.json")
    assert_values_kept(pin, json.loads((pin_directory / "pin.json").read_text()))
    assert list_changed_files(pin_directory, pin) == []
    assert Lock.load(pin_directory / "lock.json").digest == pin.lock_digest


def test_verifying_a_pin_recognizes_its_commands(pin_directory, monkeypatch):
    """pin.json identifies a user's command by the digest of its Workload."""
    checked_workloads = []

    def record_workloads(_engine, _directory, _pin, workloads, *_):
        checked_workloads.extend(workloads)
        return "tag", ImageCheck()

    monkeypatch.setattr("envbuilder.commands.pin.command.select_engine", lambda *_: None)
    monkeypatch.setattr("envbuilder.commands.pin.command.build_and_check", record_workloads)
    pin = json.loads((pin_directory / "pin.json").read_text())
    pin["commands"] |= MATRIX["commands"]
    (pin_directory / "pin.json").write_text(json.dumps(pin))
    for spec_file in (RELEASE_DIRECTORY / "commands/matrix.yaml", MATRIX_FILE):
        assert invoke(["pin", "--verify", str(pin_directory), "-f", str(spec_file)]).status == 0
    assert checked_workloads == ["train", "suite", "distributed"]


@pytest.mark.parametrize("with_spec", [False, True], ids=["without the spec", "with the spec"])
def test_results_of_user_commands_are_shown(project, tmp_path, with_spec):
    directory = shutil.copytree(RELEASE_DIRECTORY / "commands", tmp_path / "released")
    if with_spec:
        shutil.copytree(directory, project.directory, dirs_exist_ok=True, ignore=shutil.ignore_patterns("report"))
    document = project.run_json(
        "report", project.directory / "results" if with_spec else directory / "results", status=1
    )
    released = read_released_json("json/report.json")["document"]
    assert select_released_keys(summarize_results(document), summarize_results(released)) == summarize_results(released)
    assert select_released_keys(document["changes"], released["changes"]) == released["changes"]
    assert len(list(project.directory.glob("report/logs/*"))) == len(list(directory.glob("results/*/*.log")))


def test_results_of_built_in_workloads_are_shown(project):
    shutil.copytree(MATRIX_FILE.parent, project.directory, dirs_exist_ok=True)
    results = project.get_results(command="report", status=1)
    runs = {
        result["workload"]: (result["state"], result["gpu"]["causes"][0]["cause"], result["cpu"]["status"])
        for result in results
        if result["gpu"]
    }
    assert runs == dict.fromkeys(("rscnn", "gcn-spmm"), ("fail", "gpu-not-visible", "pass"))


def test_a_published_report_is_a_baseline(project, tmp_path):
    results = shutil.copytree(RELEASE_DIRECTORY / "commands/results", tmp_path / "results")
    baseline = RELEASE_DIRECTORY / "commands/report/results.json"
    assert project.run_json("report", results, "--baseline", baseline, status=1)["changes"] == []
    # With every outcome of the baseline a pass, the failure is a regression: its results were read.
    (tmp_path / "passed.json").write_text(baseline.read_text().replace('"fail"', '"pass"'))
    [change] = project.run_json("report", results, "--baseline", tmp_path / "passed.json", status=1)["changes"]
    assert {"workload": "old-api", "arch": "sm_89"} in change["broke"]


def test_a_released_pass_of_a_users_command_must_run_again_before_it_is_pinned(project):
    shutil.copytree(
        RELEASE_DIRECTORY / "commands", project.directory, dirs_exist_ok=True, ignore=shutil.ignore_patterns("report")
    )
    refusal = project.run_cli("pin", "--gpu=4060", "--workload=train", "--out=pin", status=1).stderr
    assert "weaker checks of an earlier envbuilder. Run it again" in refusal
