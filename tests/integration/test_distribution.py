"""The installed distribution, outside the checkout."""

import json
import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

from tests.conftest import RUNTIMES, skip_or_fail
from tests.support.project import REPOSITORY


@pytest.mark.parametrize("runtime", RUNTIMES, indirect=True)
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_installs_and_runs_outside_the_checkout(project, tmp_path, runtime, origin):
    def run_command(*command, cwd=project.directory):
        return subprocess.run(command, cwd=cwd, env=project.env, check=True, stdout=subprocess.PIPE).stdout

    if origin == "wheel":
        run_command(find_uv_bin(), "build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path, REPOSITORY)
        [requirement] = tmp_path.glob("*.whl")
    elif shutil.which("git") and (REPOSITORY / ".git").exists():
        requirement = f"git+{REPOSITORY.as_uri()}"
    else:
        skip_or_fail("a git checkout")
    run_command(find_uv_bin(), "venv", "--python", sys.executable, tmp_path / "venv")
    run_command(find_uv_bin(), "pip", "install", "--python", tmp_path / "venv/bin/python", requirement)
    run_command(tmp_path / "venv/bin/envbuilder", "init")
    assert b"cell(torch" in run_command(tmp_path / "venv/bin/nox", "-l")
    project.write_workloads(runtime, hello="python -c 'import six'")
    [result] = json.loads(run_command(tmp_path / "venv/bin/envbuilder", "run", "--json"))["results"]
    assert result["cpu"]["status"] == "pass"
