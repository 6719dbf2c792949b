"""A command passes only if it tested the stack and no failure in it was ignored."""

from tests.support.driver import USE_GPU

WORKER = """
import multiprocessing, os, signal, subprocess, sys, threading

def crash():
    raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

def run(worker):
    worker.start()
    worker.join()
    return worker

class Thread(threading.Thread):
    run = staticmethod(crash)

FORK = multiprocessing.get_context("fork")
CHILD = [sys.executable, "crash.py"]
if __name__ == "__main__":
    exec(sys.argv[1])
"""


def get_reasons(project, **options):
    """Return why each workload's CPU reference run failed, or None where it passed."""
    return {name: result["cpu"]["message"] for name, result in project.get_results_by_workload(**options).items()}


def test_an_uncaught_exception_fails_unless_its_exit_status_is_handled(project, runtime):
    project.write_file("worker.py", WORKER)
    project.write_file("crash.py", "import worker; worker.crash()")
    project.write_file("ignores.sh", "python crash.py | cat\necho done")
    project.write_file("handles.sh", "python crash.py || true\nif python crash.py; then exit 1; fi")
    failing = {
        "thread": "run(threading.Thread(target=crash))",
        "subclass": "run(Thread(daemon=True))",
        "own-hook": "threading.excepthook = id; run(Thread())",
        "process": "run(FORK.Process(target=crash))",
        "spawned": "run(multiprocessing.get_context('spawn').Process(target=crash))",
        "fork": "os.wait() if os.fork() else crash()",
        "unchecked": "subprocess.run(CHILD)",
        "sweep": "FORK.Pool(1).map(os.system, ['python crash.py'])",
        "system": "os.system('python crash.py')",
    }
    passing = {
        "compared": "assert subprocess.run(CHILD).returncode == 1",
        "system-compared": "assert os.system('python crash.py')",
        "probe": "try: subprocess.check_call(CHILD)\nexcept subprocess.CalledProcessError: pass",
        "sweep-compared": "assert all(FORK.Pool(1).map(os.system, ['python crash.py']))",
        "thread-exits": "run(threading.Thread(target=sys.exit))",
        "terminated": "p = FORK.Process(target=signal.pause); p.start(); p.kill(); p.join()",
        "pool": "p = FORK.Pool(1); p.apply_async(crash).wait(); p.terminate()",
    }
    commands = {name: f'python worker.py "{code}"' for name, code in (failing | passing).items()}
    project.write_workloads(
        runtime,
        **commands,
        aborted='python worker.py "run(FORK.Process(target=os.abort))"',
        script="bash ignores.sh",
        posix="sh ignores.sh",
        function="run() { python crash.py; true; }; run || exit 1",
        substitution="cat <(python crash.py)",
        waited="python crash.py & wait $! || true",
        handled="bash handles.sh; bash ignores.sh || true; python crash.py || true",
        reported='python worker.py "run(Thread()); sys.exit(1)" || true',
    )
    reasons = get_reasons(project, status=1)
    assert {name for name, reason in reasons.items() if reason is None} == {*passing, "handled", "waited", "reported"}
    assert [
        name
        for name in (*failing, "script", "posix", "function", "substitution")
        if "no kernel image" not in reasons[name]
    ] == []
    assert reasons["aborted"] == "A worker process was killed by signal 6, and its exit code was ignored."


def test_a_fault_or_a_failure_status_that_a_script_ignores_fails(project):
    project.write_file("fault.py", "import os; os.abort()")
    project.write_file("status.py", "import sys\ndef main(): sys.exit('accuracy too low')\nmain()")
    project.write_file("caught.py", "import sys\ntry: sys.exit(1)\nexcept SystemExit: pass")
    project.write_file("replaced.py", "import os; os.execvp('true', ['true'])")
    project.write_file("server.py", "import time; open('/dev/stdout', 'w').write('up\\n'); time.sleep(600)")
    scripts = {name: f"python {name}.py; echo done" for name in ("fault", "status", "missing", "caught", "replaced")}
    scripts |= {"daemon": "python server.py & sleep 1", "killed": "python server.py & sleep 1; kill $!; wait"}
    for name, script in scripts.items():
        project.write_file(f"{name}.sh", script)
    project.write_workloads(
        "runtime: host",
        **{name: f"bash {name}.sh" for name in scripts},
        system="python -c \"import os; os.system('python fault.py')\"",
        compared="python -c \"import subprocess; assert subprocess.call(['python', 'fault.py'])\"",
        timeout="timeout 1 python server.py || true",
    )
    reasons = get_reasons(project, status=1)
    assert {name for name, reason in reasons.items() if reason} == {"fault", "status", "missing", "system"}
    assert reasons["fault"] == "fault.py failed or was killed, and its exit status was ignored."


def test_a_failed_line_is_named_and_no_trap_hides_it(project):
    project.write_workloads("runtime: host", line="echo start\nfalse && echo\ntrue", trap="trap 'exit 0' EXIT; false")
    assert get_reasons(project, status=1) == {"line": "start (line 2 of the command failed)", "trap": "exit status 1"}


def test_every_run_of_every_suite_counts(project):
    project.write_file("test_mode.py", "import os\ndef test_x(): assert os.environ['MODE'] == 'good'")
    project.write_file("test_skips.py", "import pytest\ndef test_x(): pytest.skip('needs sm_90')")
    project.write_file("test_name.py", "import os\ndef test_x(): raise ValueError(os.fsdecode(b'caf\\xe9'))")
    project.write_file("broken/conftest.py", "import absent")
    project.write_file(
        "test_children.py",
        """
        import subprocess, sys
        def test_x():
            subprocess.run([sys.executable, "-c", "1 / 0"])
            subprocess.run([sys.executable, "-m", "pytest", "test_skips.py"], env={})
        """,
    )
    project.write_file(
        "suite.py", "import unittest\nclass T(unittest.TestCase):\n def test(self): self.skipTest('later')"
    )
    own_runner = "import suite, unittest; unittest.TestSuite([suite.T('test')]).run(unittest.TestResult())"
    project.write_workloads(
        "runtime: host\npackages: [pytest]",
        repeated="MODE=bad pytest test_mode.py || MODE=good pytest test_mode.py",
        second="MODE=good pytest test_mode.py; pytest test_skips.py",
        isolated="python -I -m pytest test_skips.py",
        nothing="pytest test_mode.py -k absent || true",
        conftest="pytest broken || true",
        runner=f'python -c "{own_runner}"',
        native=r"printf '[  PASSED  ] 0 tests.\n[  SKIPPED ] 1 test\n'",
        surrogate="pytest test_name.py",
        children="pytest test_children.py",
        listing="pytest --collect-only test_mode.py",
    )
    reasons = get_reasons(project, status=1)
    assert reasons.pop("repeated").startswith("1 of 2 tests failed. test_mode.py::test_x: ")
    assert "No module named 'absent'" in reasons.pop("conftest")
    assert reasons.pop("surrogate").endswith("ValueError: caf?")
    assert (reasons.pop("children"), reasons.pop("listing")) == (None, None)
    assert {name: reason.split(";")[0] for name, reason in reasons.items()} == dict.fromkeys(reasons, "No test passed")


def test_a_locked_package_from_outside_the_stack_fails_and_an_added_one_does_not(project):
    project.write_file("use.py", "import six")
    project.write_file("vendored/six.py", "__version__ = '0.9'")
    project.write_file("stub/six.py", "")
    project.write_file("own/iniconfig.py", "")
    install = "pip install -q --disable-pip-version-check"
    project.write_workloads(
        "runtime: host\npackages: [pytest, pip]",
        user=f"{install} six==1.15.0 && python use.py",
        target=f"{install} --target ~/t six==1.15.0; PYTHONPATH=~/t python use.py; rm -r ~/t",
        vendored="PYTHONPATH=vendored python use.py",
        killed="python -c 'import sys, os; sys.path.insert(0, \"vendored\"); import six; os.abort()' || true",
        isolated="python -I -c 'import sys; sys.path.insert(0, \"vendored\"); import six'",
        stub="PYTHONPATH=stub python use.py",
        added=f"{install} nose2 && python -c 'import nose2, six'",
        unused=f"{install} --target ~/t six==1.15.0; python use.py",
        unrelated="PYTHONPATH=own python -c 'import iniconfig'",
    )
    results = project.get_results_by_workload(status=1)
    assert {name for name, result in results.items() if result["state"] != "fail"} == {"added", "unused", "unrelated"}
    for name, version in {"user": "1.15.0", "target": "1.15.0", "vendored": "0.9", "isolated": "0.9"}.items():
        assert f"locks six 1.16.0, but six {version} was imported from" in results[name]["reason"]
        assert f"put six=={version} in the stack's `packages`" in results[name]["reason"]
        assert results[name]["causes"][0]["cause"] == "stack-bypassed"


def test_gpu_use_counts_only_in_a_python_that_has_the_stack(project, driver):
    driver.set_gpus("sm_89")
    project.write_file("use.py", USE_GPU)
    project.write_file(
        "leave.py", "import sys; sys.path[:] = [p for p in sys.path if 'site-packages' not in p]; import use"
    )
    project.write_workloads(
        "runtime: host",
        isolated={"run": "python -I use.py", "cpu": False},
        outside={"run": "python -c pass; python leave.py", "cpu": False},
    )
    assert [result["state"] for result in project.get_results()] == ["pass", "unknown"]


def test_an_ignored_crash_fails_even_if_its_parent_is_terminated(project):
    """A pool terminates its workers at exit, possibly before they have recorded their own exit."""
    project.write_file("worker.py", WORKER)
    project.write_file("crash.py", "import worker; worker.crash()")
    command = 'python worker.py "run(FORK.Process(target=lambda: ({}, signal.raise_signal(signal.SIGTERM))))"'
    system_call = "os.system('python crash.py')"
    project.write_workloads(
        "runtime: host", ignored=command.format(system_call), compared=command.format(f"{system_call} != 0")
    )
    reasons = get_reasons(project, status=1)
    assert (reasons["compared"], "no kernel image" in reasons["ignored"]) == (None, True)
