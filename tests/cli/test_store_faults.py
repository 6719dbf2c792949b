"""A failure of the index, the disk or the process is an error, and the next run repairs the store."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from envbuilder.store.packages import LARGE_WHEEL_BYTES
from envbuilder.util.temporary_directory import remove_tree
from tests.support.project import wait_until
from tests.unit.store.test_store_faults import LARGE_SOURCE

WIDGET = "stacks: {a: {packages: [widget]}}\narch: [H100]\nruntime: host"


@pytest.fixture
def widget(project, index, private_store):
    project.env["UV_DEFAULT_INDEX"] = f"{index.url}/simple"
    project.write_spec(WIDGET, f"python: {project.python}", "workloads: {hello: python -c 'import widget'}")
    return index.publish("widget", "1.0", source=LARGE_SOURCE)


def read_command_line(pid):
    return subprocess.run(["cat", f"/proc/{pid}/cmdline"], capture_output=True, text=True).stdout


def summarize_results(results):
    return [
        (result["stack"], result["arch"], result["state"], result["packages"], result["cpu"]["status"])
        for result in results
    ]


def test_after_a_kill_at_any_stage_the_next_run_gives_the_same_table(project, index, widget, private_store, tmp_path):
    block_file, started_file = tmp_path / "block_file", tmp_path / "started_file"
    command = f"python -c 'import widget' && touch {started_file} && while [ -e {block_file} ]; do sleep 0.1; done"
    project.write_spec(WIDGET, f'workloads: {{hello: "{command}"}}')
    (temporary := tmp_path / "temporary").mkdir()
    project.env["TMPDIR"] = str(temporary)
    expected = summarize_results(project.get_results())
    package = private_store / "packages" / project.read_lock("a")["wheels"][0]["sha256"]
    [stack_directory] = private_store.glob("stacks/*")
    stages = {
        "locking": lambda: ("GET", "/simple/widget/") in index.requests,
        "extracting": (package / "widget/__init__.py").exists,
        "linking": (stack_directory / "env/lib").exists,
        "running": started_file.exists,
        "saving": lambda: list(project.directory.glob("results/a/**/*.log")),
    }
    for stage, reached in stages.items():
        paths_to_remove = [
            stack_directory,
            package,
            started_file,
            project.directory / "results",
            project.directory / "report",
        ]
        if stage == "locking":
            paths_to_remove.append(project.directory / "stacks")
        for path in paths_to_remove:
            remove_tree(path)
        index.requests.clear()
        gate = threading.Event()
        index.faults = {"locking": {"/simple/widget/": [gate]}, "extracting": {widget: [gate]}}.get(stage, {})
        if stage == "running":
            block_file.touch()
        with project.start_cli("run") as killed:
            while not reached() and killed.poll() is None:
                time.sleep(0.002)
            killed.kill()
        gate.set()
        block_file.unlink(missing_ok=True)
        assert killed.returncode == -signal.SIGKILL, stage
        assert summarize_results(project.get_results()) == expected, stage
        temporary_files = [
            *project.directory.rglob(".*draft"),
            *private_store.glob("*/.*draft"),
            *stack_directory.glob(".*draft"),
        ]
        assert [*private_store.glob("*/scratch/*"), *temporary.iterdir(), *temporary_files] == [], stage


def test_ctrl_c_does_not_wait_for_a_stalled_download(project, index, widget, private_store):
    project.run_cli("lock")
    project.env["UV_HTTP_TIMEOUT"] = "600"
    index.faults[widget] = [gate := threading.Event()]
    with project.start_cli("run") as running:
        wait_until(lambda: list(private_store.glob("packages/*/widget")))
        running.send_signal(signal.SIGINT)
        assert running.wait(60) == 130
    gate.set()
    assert [
        *private_store.glob("packages/*/widget"),
        *private_store.glob("stacks/*/env"),
        *private_store.glob("*/scratch/*"),
    ] == []


@pytest.mark.parametrize(
    ("target", "signal_number", "status"),
    [("run", signal.SIGINT, 130), ("run", signal.SIGKILL, -9), ("worker", signal.SIGKILL, 3)],
)
def test_a_worker_exits_with_its_run_and_a_killed_worker_is_an_error(
    project, index, widget, private_store, target, signal_number, status
):
    project.run_cli("lock")
    lock = project.read_lock("a")
    lock["wheels"][0]["size"] = LARGE_WHEEL_BYTES
    project.write_file("stacks/a/lock.json", json.dumps(lock))
    project.env["UV_HTTP_TIMEOUT"] = "600"
    index.faults[widget] = [gate := threading.Event()]
    with project.start_cli("run") as running:
        wait_until(lambda: list(private_store.glob("packages/*/widget")))
        children = " ".join(file.read_text() for file in Path(f"/proc/{running.pid}/task").glob("*/children")).split()
        [worker] = [pid for pid in children if "extraction.workers" in read_command_line(pid)]
        os.kill(running.pid if target == "run" else int(worker), signal_number)
        assert running.wait(120) == status
    wait_until(lambda: not read_command_line(worker))
    gate.set()
    assert status == -9 or not list(private_store.glob("packages/*/widget"))
    assert project.get_results()[0]["cpu"]["status"] == "pass"


@pytest.mark.parametrize("fault", [429, 500, threading.Event()])
def test_an_index_that_fails_while_locking_is_an_error(project, index, fault):
    project.env |= {"UV_DEFAULT_INDEX": f"{index.url}/simple", "UV_HTTP_TIMEOUT": "1", "UV_HTTP_RETRIES": "0"}
    project.write_spec(WIDGET, "workloads: {hello: echo}")
    index.publish("widget", "1.0")
    index.faults["/simple/widget/"] = [fault] * 20
    assert [result["state"] for result in project.get_results(status=3)] == ["error"]


def test_two_runs_share_a_store_on_another_file_system(project, index, widget, tmp_path):
    project.run_cli("lock")
    other = type(project)(shutil.copytree(project.directory, tmp_path / "other"))
    other.env = project.env
    index.requests.clear()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as store, ThreadPoolExecutor() as pool:
        if shutil.disk_usage(store).free < 2**29 or os.statvfs(store).f_flag & os.ST_NOEXEC:
            pytest.skip("needs a /dev/shm that can hold and run a stack")
        project.env["ENVBUILDER_CACHE"] = store
        first, second = pool.map(lambda checkout: summarize_results(checkout.get_results()), [project, other])
    assert (first, first[0][-1], index.requests.count(("GET", widget))) == (second, "pass", 1)
