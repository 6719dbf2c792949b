"""The behaviour that every runtime must have, tested on the smallest real stack."""

import os
import shlex
import signal

import pytest

from tests.support.project import is_running, read_log, wait_until


def test_each_kind_of_termination_affects_only_its_own_result(project, runtime):
    project.write_file("train.py", "import six\nprint('six', six.__version__)\nopen('model.bin', 'w').write('x')\n")
    project.write_workloads(
        runtime,
        good="python train.py",
        raises="python -c 'raise ValueError(\"no good\")'",
        crashes="python -c 'import ctypes; ctypes.string_at(0)'",
        killed="kill -9 $$",
        early_line="false\necho done",
        piped="false | cat",
        missing="no-such-program",
        hangs={"run": "sleep 500", "timeout": 1},
        leaves_a_daemon="setsid sleep 500 &",
        floods="yes | head -c 30000000; echo the end",
    )
    results = project.get_results_by_workload(status=1)
    assert {name: result["state"] for name, result in results.items()} == {
        **dict.fromkeys(["good", "leaves_a_daemon", "floods"], "unknown"),
        **dict.fromkeys(["raises", "crashes", "killed", "early_line", "piped", "missing", "hangs"], "fail"),
    }
    good = results["good"]
    assert (good["gpu"], good["cpu"]["status"], good["cpu"]["runtime"]) == (None, "pass", runtime.split()[1])
    assert "six 1.16.0" in read_log(good["cpu"])
    reasons = {"raises": "ValueError: no good", "crashes": "SIGSEGV", "killed": "SIGKILL", "hangs": "time limit of 1 s"}
    for name, expected in reasons.items():
        assert expected in results[name]["reason"]
    flood = read_log(results["floods"]["cpu"])
    assert len(flood) < 6 * 2**20
    assert "the end" in flood[-100:]


def test_a_job_sees_its_own_stack_and_cannot_change_it(project, runtime):
    project.env |= {"PYTHONPATH": "/leak", "LD_LIBRARY_PATH": "/leak", "MY_TOKEN": "/leak"}
    project.write_workloads(
        runtime,
        look='env; test "$(command -v python)" = "$CONDA_PREFIX/bin/python" && touch "$HOME/x"',
        edit=f'echo "#" >> "$CONDA_PREFIX/lib/python{project.python}/site-packages/six.py"',
        add=f'touch "$CONDA_PREFIX/lib/python{project.python}/site-packages/new.py"',
    )
    results = project.get_results_by_workload(status=1)
    assert [results[name]["cpu"]["status"] for name in ("look", "edit", "add")] == ["pass", "fail", "fail"]
    assert "/leak" not in read_log(results["look"]["cpu"])


def test_only_unchanged_passes_are_reused(project, runtime):
    def get_finish_times(*arguments):
        results = project.get_results_by_workload(*arguments, status=None)
        return {name: result["cpu"]["finished"] for name, result in results.items()}

    def list_rerun_workloads(*arguments):
        nonlocal last
        before, last = last, get_finish_times(*arguments)
        return sorted(name for name in last if last[name] != before[name])

    project.write_file("train.py", "print(1)")
    project.write_file(".gitignore", "*.ckpt")
    inputs = {"inputs": ["*.py", "data"]}
    project.write_workloads(runtime, good={"run": "python train.py"} | inputs, bad={"run": "false"} | inputs)
    last = get_finish_times()
    project.write_file("epoch.ckpt", "ignored")
    assert list_rerun_workloads() == ["bad"]
    project.write_file("data/labels.txt", "new")
    assert list_rerun_workloads() == ["bad", "good"]
    assert list_rerun_workloads("--rerun") == ["bad", "good"]
    project.write_workloads(runtime, good={"run": "python train.py --fast"} | inputs, bad={"run": "false"} | inputs)
    assert list_rerun_workloads() == ["bad", "good"]
    spec = project.directory / "matrix.yaml"
    spec.write_text(spec.read_text().replace("1.16.0", "1.15.0"))
    assert list_rerun_workloads() == ["bad", "good"]


def test_a_command_can_write_into_an_ignored_directory_and_skip_its_cpu_run(project, runtime):
    project.write_file(".gitignore", "out/")
    project.write_file("out/old.txt", "x")
    project.write_workloads(runtime, writes="cp out/old.txt out/new.txt", gpu_only={"run": "false", "cpu": False})
    results = project.get_results_by_workload()
    assert (results["writes"]["cpu"]["status"], results["gpu_only"]["cpu"]) == ("pass", None)


def test_the_recorded_command_reproduces_one_result(project, runtime):
    project.write_workloads(runtime, bad="exit 7", other="true")
    first = project.get_results_by_workload(status=1)["bad"]["cpu"]
    [rerun] = project.get_results(*shlex.split(first["reproduce"])[2:], status=1)
    assert (rerun["workload"], rerun["cpu"]["lock_digest"]) == ("bad", first["lock_digest"])
    assert rerun["cpu"]["finished"] > first["finished"]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_stops_the_job_and_keeps_what_finished(project, runtime, signal_number):
    seconds = f"777.{os.getpid()}"
    project.write_workloads(runtime, quick="true", slow=f"sleep {seconds}")
    process = project.start_cli("run", "--jobs", "1")
    wait_until(lambda: is_running(seconds))
    process.send_signal(signal_number)
    assert "Traceback" not in process.communicate(timeout=120)[1]
    assert process.returncode == 130
    assert not is_running(seconds)
    saved = project.get_results_by_workload(command="report")
    assert (saved["quick"]["cpu"]["status"], saved["slow"]["cpu"]) == ("pass", None)


def test_a_job_can_read_its_stack_under_a_strict_umask(project, runtime, private_store):
    project.write_workloads(runtime, good="python -c 'import six'")
    assert project.get_results(umask=0o077)[0]["cpu"]["status"] == "pass"


def test_no_job_outlives_a_killed_run(project, runtime):
    seconds = f"778.{os.getpid()}"
    project.write_workloads(runtime, slow=f"sleep {seconds}")
    process = project.start_cli("run")
    wait_until(lambda: is_running(seconds))
    process.kill()
    process.communicate()
    wait_until(lambda: not is_running(seconds), timeout_seconds=60)
