"""A pin is written atomically, and replaces no file of the user's."""

import errno
import itertools
import os
import sys
from pathlib import Path

import pytest

from envbuilder.commands.pin.files import compute_file_digests
from envbuilder.commands.pin.output import write_pin_directory
from envbuilder.commands.pin.record import Pin
from envbuilder.errors import InputError, MachineError
from envbuilder.util.temporary_directory import remove_tree
from tests.support.store import read_tree

STATES = ["absent", "empty", "older pin", "working directory", "older pin with a user's file"]


def make_files(version, *names):
    files = dict.fromkeys(["Dockerfile", "lock.json", "workloads/harness.py", *names], version)
    fields = {"stack": "tiny", "lock_digest": version, "base": "debian", "written": "", "oldest_driver": None}
    pin = Pin(**fields, archs=(), workloads=(), predicted=False, evidence=(), files=compute_file_digests(files))
    return files | {"pin.json": pin.model_dump_json()}


def encode_files(files):
    return {name: text.encode() for name, text in files.items()}


OLD_FILES, NEW_FILES = make_files("old", "conda-cuda.txt", "built/list"), make_files("new", "toolchain.txt")


def prepare_directory(directory, state, monkeypatch):
    """Return the user's files in it."""
    remove_tree(directory)
    if state != "absent":
        directory.mkdir()
    if state == "working directory":
        monkeypatch.chdir(directory)
    if "older pin" in state:
        write_pin_directory(directory, OLD_FILES)
    if "user's file" not in state:
        return {}
    (directory / "notes.txt").write_text("mine")
    return {"notes.txt": b"mine"}


def write_until_killed(directory, operation_count):
    """Write the new pin in a process that dies before its next file operation. Return whether it finished."""
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status in (0, 9)
        return status == 0
    counter, status = itertools.count(), 1
    events = ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod")
    sys.addaudithook(lambda event, _: event in events and next(counter) == operation_count and os._exit(9))
    try:
        write_pin_directory(directory, NEW_FILES)
        status = 0
    finally:
        os._exit(status)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("state", STATES)
def test_after_a_kill_there_is_no_partial_pin_and_a_retry_works(tmp_path, monkeypatch, state):
    directory = tmp_path / "pin"
    for operation_count in itertools.count():
        user_files = prepare_directory(directory, state, monkeypatch)
        before, expected = read_tree(directory), encode_files(NEW_FILES) | user_files
        has_finished = write_until_killed(directory, operation_count)
        visible = {name: data for name, data in read_tree(directory).items() if not name.startswith(".envbuilder-")}
        is_in_place = state in STATES[-2:]
        assert visible in (before, expected) or (is_in_place and "pin.json" not in visible)
        write_pin_directory(directory, NEW_FILES)
        assert (read_tree(directory), os.listdir(tmp_path)) == (expected, ["pin"])
        if state == "working directory":
            assert Path("pin.json").exists()
        if has_finished:
            break
    assert operation_count > 5


@pytest.mark.parametrize("state", STATES)
def test_a_full_disk_changes_nothing(tmp_path, monkeypatch, state):
    prepare_directory(tmp_path / "pin", state, monkeypatch)
    before = read_tree(tmp_path), os.listdir(tmp_path)

    def fail_copy(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("shutil.copyfile", fail_copy)
    with pytest.raises(MachineError, match="is full, so no pin was written"):
        write_pin_directory(tmp_path / "pin", NEW_FILES | {"built/a.whl": Path(__file__)})
    assert (read_tree(tmp_path), os.listdir(tmp_path)) == before


@pytest.mark.parametrize("name", ["toolchain.txt", "Dockerfile", "conda-cuda.txt", "workloads/mine.py"])
@pytest.mark.parametrize("is_link", [False, True])
def test_a_file_that_the_user_added_or_edited_is_not_lost(tmp_path, name, is_link):
    write_pin_directory(directory := tmp_path / "pin", OLD_FILES)
    (tmp_path / "target").write_text("old")
    (directory / name).unlink(missing_ok=True)
    (directory / name).symlink_to(tmp_path / "target") if is_link else (directory / name).write_text("mine")
    before = read_tree(tmp_path)
    with pytest.raises(InputError, match=f"would lose: {name}"):
        write_pin_directory(directory, NEW_FILES)
    assert read_tree(tmp_path) == before


def test_a_pin_cannot_claim_a_file_outside_its_directory(tmp_path):
    (tmp_path / "pin").mkdir()
    (tmp_path / "outside").write_text("old")
    (tmp_path / "pin/pin.json").write_text(make_files("old", "../outside")["pin.json"])
    write_pin_directory(tmp_path / "pin", NEW_FILES)
    assert (tmp_path / "outside").read_text() == "old"
