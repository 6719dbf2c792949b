"""The evidence rules with real Pythons, virtual environments and test runners."""

import pytest

from tests.cli.test_evidence import get_reasons


def test_tox_and_virtual_environments_do_not_test_the_stack(project):
    project.write_file("use.py", "import six")
    project.write_file(
        "tox.ini", "[tox]\nskipsdist=true\n[testenv]\npassenv=*CERT*,PIP_*\ndeps=six>=1.17\ncommands=python use.py"
    )
    project.write_file("test_flaky.py", "runs = []\ndef test_x():\n runs.append(1)\n assert len(runs) > 1")
    project.write_file(
        "suite.py", "import testtools\nclass T(testtools.TestCase):\n def test(self): self.skipTest('later')"
    )
    project.write_file("Makefile", "all:\n\tpython -c '1 / 0' | cat")
    settings = {name: value for name, value in project.env.items() if name.startswith("PIP_") and value}
    online = {"network": True, "env": settings}
    project.write_workloads(
        "runtime: host\npackages: [tox, testtools, pytest, pytest-rerunfailures, uv, setuptools]",
        tox={"run": "tox --workdir ~/tox"} | online,
        venv={"run": "python -m venv ~/v; ~/v/bin/pip install six==1.16.0; env -i ~/v/bin/python -I use.py"} | online,
        tool={"run": "python -m venv ~/v; ~/v/bin/pip install --no-binary :all: docopt; python use.py"} | online,
        uv={"run": "uv run --system-certs --no-project --with six==1.15.0 python use.py"} | online,
        uv_build={"run": "uv pip install --system-certs --target ~/t --no-binary :all: docopt"} | online,
        make="make -s",
        retried="pytest --reruns 1 test_flaky.py",
        testtools="python -m testtools.run suite",
    )
    reasons = get_reasons(project, status=1)
    assert "locks six 1.16.0, but six 1.1" in reasons["tox"]
    assert "locks six 1.16.0, but six 1.16.0 was imported from" in reasons["venv"]
    assert "but six 1.15.0 was imported" in reasons["uv"]
    assert reasons["make"].startswith("ZeroDivisionError")
    assert (reasons["tool"], reasons["uv_build"]) == (None, None)
    assert reasons["retried"].startswith("1 of 2 tests failed.")
    assert reasons["testtools"].endswith("suite.T.test: later")


@pytest.mark.parametrize("python", ["3.6", "3.8"])
def test_old_pythons_are_observed_too(project, python):
    project.python = python
    project.write_file("vendored/six.py", "__version__ = '0.9'")
    start = "import {0}; worker = {0}.{1}(target=lambda: 1 / 0); worker.start(); worker.join()"
    project.write_workloads(
        "runtime: host",
        shadowed="env -i $(which python) -c 'import sys; sys.path.insert(0, \"vendored\"); import six'",
        thread=f"python -c '{start.format('threading', 'Thread')}'",
        process=f"python -c '{start.format('multiprocessing', 'Process')}'",
        child="python -c \"import subprocess; subprocess.call(['python', '-c', '1 / 0'])\"",
        handled="python -c \"import subprocess, six; assert subprocess.call(['python', '-c', '1 / 0'])\"",
    )
    reasons = get_reasons(project, status=1)
    assert "but six 0.9 was imported" in reasons.pop("shadowed")
    assert reasons.pop("handled") is None
    assert [reason[:17] for reason in reasons.values()] == ["ZeroDivisionError"] * 3


def test_an_image_is_observed_like_the_store(project, docker):
    project.write_file("vendored/six.py", "__version__ = '0.9'")
    command = "python -I -c 'import sys; sys.path.insert(0, \"vendored\"); import six'"
    project.write_workloads(f"runtime: docker\nbase: {docker.base}", shadowed=command)
    [result] = project.get_results("--images", "--build-network", "host", status=1)
    assert "but six 0.9 was imported" in result["reason"]


@pytest.mark.parametrize("python", ["3.6", "3.11"])
def test_a_script_cannot_ignore_any_failure_status_of_python(project, python):
    project.python = python
    failing = {
        "exit": "import sys; sys.exit('the loss is NaN')",
        "raised": "raise SystemExit(3)",
        "immediate": "import os; os._exit(3)",
        "fault": "import os; os.abort()",
    }
    sound = {
        "zero": "raise SystemExit(0)",
        "immediate-zero": "import os; os._exit(0)",
        "closes": "import os; os.closerange(3, 99)",
    }
    for name, code in (failing | sound).items():
        project.write_file(f"{name}.py", code)
        project.write_file(f"{name}.sh", f'# a skill model\npython {name}.py\necho "status $?"')
    project.write_file(
        "idioms.sh",
        """
        python -c 'import sys; sys.exit(1)' && X=1
        python -c 'for number in range(10**6): print(number)' | head -1
        """,
    )
    project.write_workloads("runtime: host", **{name: f"bash {name}.sh" for name in (*failing, *sound, "idioms")})
    assert {name for name, reason in get_reasons(project, status=1).items() if reason} == failing.keys()
