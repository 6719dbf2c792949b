import shutil
import subprocess

import pytest

from envbuilder.commands.pin.output import write_pin_directory
from envbuilder.errors import MachineError
from envbuilder.util.temporary_directory import remove_tree
from tests.cli.test_store_faults import WIDGET, summarize_results
from tests.cli.test_store_faults import widget as widget
from tests.conftest import skip_or_fail
from tests.support.store import list_files, read_tree
from tests.support.store_fixture import SITE_PACKAGES, StoreFixture
from tests.unit.commands.pin.test_output import NEW_FILES, OLD_FILES, encode_files
from tests.unit.store.test_store_faults import LARGE_SOURCE, modify_file
from tests.unit.store.test_store_faults import extraction_mode as extraction_mode


@pytest.fixture
def small_disk(tmp_path):
    (mount_point := tmp_path / "small").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", mount_point], capture_output=True).returncode:
        skip_or_fail("permission to mount a tmpfs")
    yield mount_point
    subprocess.run(["umount", "--lazy", mount_point], check=True)


def test_a_full_disk_is_detected_before_anything_is_fetched(project, index, widget, small_disk):
    project.run_cli("lock")
    project.env["ENVBUILDER_CACHE"] = str(small_disk)
    index.requests.clear()
    [result] = project.get_results(status=3)
    assert (result["state"], "The disk is too full" in result["reason"], index.requests) == ("error", True, [])


def test_a_disk_that_fills_during_an_install_is_cleaned_up(index, extraction_mode, small_disk, monkeypatch):
    store_fixture = StoreFixture(index, small_disk, monkeypatch)
    unsized_wheel = store_fixture.publish_wheel("widget", source=LARGE_SOURCE).model_copy(update={"size": 0})
    with pytest.raises(MachineError, match="The disk is full"):
        store_fixture.install(unsized_wheel)
    assert shutil.disk_usage(small_disk).used < 50_000
    assert (store_fixture.install(store_fixture.publish_wheel("small")) / SITE_PACKAGES / "small").is_dir()


def test_a_corrupt_store_never_fails_a_stack_and_a_warm_store_needs_no_network(project, index, widget, private_store):
    expected = summarize_results(project.get_results())
    [stack_directory] = private_store.glob("stacks/*")
    modify_file(next(stack_directory.glob("env/lib/libz.so.1.*")), "truncated")
    modify_file(next(stack_directory.glob("bytecode/**/widget/*.pyc")), "truncated")
    remove_tree(private_store / ".envbuilder-store/facts")
    assert summarize_results(project.get_results()) == expected  # reused, and predicted again
    assert summarize_results(project.get_results("--rerun")) == expected

    index.fixed_response = (500, b"")
    project.env["CONDA_CHANNEL_ALIAS"] = index.url
    index.requests.clear()
    modify_file(next(stack_directory.glob("env/bin/python3.11")), "deleted")
    assert (summarize_results(project.get_results("--rerun")), index.requests) == (expected, [])

    file = stack_directory / "env" / SITE_PACKAGES / "widget/__init__.py"
    workloads = f"workloads: {{hello: chmod u+w {file}; echo oops > {file}; python -c 'import widget'}}"
    project.write_spec(WIDGET, f"python: {project.python}", workloads)
    [result] = project.get_results(status=3)
    assert (result["state"], "were modified" in result["reason"]) == ("error", True)


@pytest.mark.parametrize("name", [".", "pin"])
def test_a_pin_that_fills_the_disk_leaves_the_older_one(small_disk, name):
    write_pin_directory(directory := small_disk / name, OLD_FILES)
    with pytest.raises(MachineError, match="no pin was written"):
        write_pin_directory(directory, NEW_FILES | {"README.md": "#" * 2**22})
    assert read_tree(directory) == encode_files(OLD_FILES)
    write_pin_directory(directory, NEW_FILES)
    assert (read_tree(directory), len(list_files(small_disk))) == (encode_files(NEW_FILES), len(NEW_FILES))
