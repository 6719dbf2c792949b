import os
import random
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from envbuilder.errors import MachineError
from tests.support.store_fixture import SITE_PACKAGES

LARGE_SOURCE = f"# {random.Random(1).randbytes(1_600_000).hex()}"


@pytest.fixture(params=["thread", "worker"])
def extraction_mode(request, monkeypatch):
    if request.param == "worker":
        monkeypatch.setattr("envbuilder.store.packages.LARGE_WHEEL_BYTES", 0)


def test_a_killed_write_keeps_the_file_and_the_next_write_removes_its_temporary_file(tmp_path):
    setup_code = "import os, pathlib; from envbuilder.util.files import write_text_atomically as write_text"
    setup_code += "; file = pathlib.Path('file')"
    kill_code = "os.replace = lambda *_: os.kill(os.getpid(), 9)"
    for code, content, files in (("", "a", 1), (kill_code, "b", 2), ("", "c", 1)):
        subprocess.run([sys.executable, "-c", f"{setup_code}\n{code}\nwrite_text(file, '{content}')"], cwd=tmp_path)
        assert ((tmp_path / "file").read_text(), len(os.listdir(tmp_path))) == (content.replace("b", "a"), files)


@pytest.mark.parametrize("ranges", [True, False])
def test_a_download_recovers_from_transient_errors(store_fixture, extraction_mode, monkeypatch, ranges):
    monkeypatch.setenv("UV_HTTP_TIMEOUT", "1")
    wheel = store_fixture.publish_wheel("widget", source=LARGE_SOURCE)
    store_fixture.index.supports_ranges = ranges
    store_fixture.index.faults = {
        "/simple/widget/": [503],
        f"/files/{wheel.file}": [429, "cut", 500, threading.Event()],
    }
    assert (store_fixture.install(wheel) / SITE_PACKAGES / "widget/__init__.py").read_text().endswith(LARGE_SOURCE)


@pytest.mark.parametrize(
    ("fault", "expected"),
    [(429, "HTTP 429"), (500, "HTTP 500"), (404, "HTTP 404"), (threading.Event(), "stalled")],
)
def test_a_persistent_failure_is_a_machine_error_without_credentials(
    store_fixture, extraction_mode, monkeypatch, fault, expected
):
    monkeypatch.setenv("UV_HTTP_TIMEOUT", "1")
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{store_fixture.index.url.replace('//', '//me:hunter2@')}/simple")
    wheel = store_fixture.publish_wheel("widget")
    store_fixture.index.faults[f"/files/{wheel.file}"] = [fault] * 9
    with pytest.raises(MachineError, match=expected) as raised:
        store_fixture.install(wheel)
    assert "hunter2" not in str(raised.value)
    store_fixture.index.faults.clear()
    assert (store_fixture.install(wheel) / SITE_PACKAGES / "widget").is_dir()


def test_files_are_copied_if_hard_links_fail(store_fixture):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other_file_system:
        store_fixture.store.root.mkdir(exist_ok=True)
        (store_fixture.store.root / "stacks").symlink_to(other_file_system)
        file = store_fixture.install(store_fixture.publish_wheel("widget")) / SITE_PACKAGES / "widget/__init__.py"
        assert (file.stat().st_nlink, file.read_text()) == (1, "__version__ = '1.0'\n")


def modify_file(file: Path, change):
    file.parent.chmod(0o755)
    file.chmod(0o644)
    if change == "deleted":
        file.unlink()
    elif change == "added":
        file.with_name("more.py").touch()
    else:
        file.write_bytes(file.read_bytes().swapcase()[: 20 if change == "truncated" else None])


@pytest.mark.parametrize("change", ["deleted", "truncated", "edited", "added"])
def test_a_corrupt_stack_or_package_is_repaired(store_fixture, change):
    def read_files(prefix):
        return {file.name: file.read_text() for file in (prefix / SITE_PACKAGES / "widget").iterdir()}

    wheel, other = store_fixture.publish_wheel("widget"), store_fixture.publish_wheel("other")
    prefix = store_fixture.install(wheel, other)
    expected = read_files(prefix)
    modify_file(prefix / SITE_PACKAGES / "widget/__init__.py", change)
    assert read_files(store_fixture.install(wheel, other)) == expected
    # An edit goes through the hard link; otherwise the package is still good.
    assert (store_fixture.count_requests(wheel), store_fixture.count_requests(other)) == (
        1 if change in ("deleted", "added") else 2,
        1,
    )
    modify_file(store_fixture.store.claim_package_directory(wheel.sha256) / "widget/__init__.py", change)
    assert read_files(store_fixture.install(wheel)) == read_files(store_fixture.install(wheel, other)) == expected
