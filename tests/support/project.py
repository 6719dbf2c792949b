"""A user's project directory, and the commands that tests run in it through the real command line."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import textwrap
import time
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
# The smallest stack: a Python and one wheel.
TINY_STACK = "stacks:\n  tiny: {packages: [six==1.16.0]}\n"


class ProjectFixture:
    def __init__(self, directory, python=None):
        """`python` is the minor version that `write_workloads` pins; by default, that of the running interpreter."""
        self.directory = directory
        self.fork_servers = None
        self.python = python or sysconfig.get_python_version()
        directory.mkdir(exist_ok=True)
        # Hide the developer's real GPUs. The `driver` fixture removes this variable.
        self.env = dict(os.environ, CUDA_VISIBLE_DEVICES="")

    def write_file(self, name, text):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))

    def write_spec(self, *parts):
        self.write_file("matrix.yaml", "".join(textwrap.dedent(part).strip("\n") + "\n" for part in parts))

    def write_workloads(self, *parts, arch="sm_89", **commands):
        """Write a spec of the tiny stack, with `commands` as its workloads and `parts` as further lines."""
        workloads = {name: run if isinstance(run, dict) else {"run": run} for name, run in commands.items()}
        stack = TINY_STACK.replace("{", f"{{python: {self.python}, ")
        self.write_spec(stack, f"arch: [{arch}]", f"workloads: {json.dumps(workloads)}", *parts)

    def copy_shipped_matrix(self):
        shutil.copy(REPOSITORY / "matrix.yaml", self.directory)
        rendered = shutil.ignore_patterns("*.txt", "Dockerfile")
        shutil.copytree(REPOSITORY / "stacks", self.directory / "stacks", ignore=rendered)

    def start_cli(self, *arguments, program="envbuilder", **options):
        command = [sys.executable, "-m", program, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.directory, env=self.env, **pipes, **options)

    def run_cli(self, *arguments, status=0, stdin=None, **options):
        """Run a command, and assert that it exits with `status`. None accepts any status."""
        if self.fork_servers and not options and (server := self.fork_servers.find_server(self.env)):
            returncode, stdout_text, stderr_text = server.run_command(
                list(map(str, arguments)), self.directory, self.env, stdin or ""
            )
        else:
            process = self.start_cli(*arguments, stdin=subprocess.PIPE, **options)
            try:
                stdout_text, stderr_text = process.communicate(stdin)
            finally:
                process.kill()  # after a timeout of the test
            returncode = process.returncode
        assert "Traceback" not in stderr_text, stderr_text
        assert status is None or returncode == status, stdout_text + stderr_text
        return subprocess.CompletedProcess(arguments, returncode, stdout_text, stderr_text)

    def run_json(self, command, *arguments, **options):
        return json.loads(self.run_cli(command, "--json", *arguments, **options).stdout)

    def get_results(self, *arguments, command="run", **options):
        return self.run_json(command, *arguments, **options)["results"]

    def get_results_by_workload(self, *arguments, **options):
        return {result["workload"]: result for result in self.get_results(*arguments, **options)}

    def read_lock(self, stack):
        return json.loads((self.directory / "stacks" / stack / "lock.json").read_text())


def read_log(run):
    return Path(run["log"]).read_text()


def is_running(text):
    """Return whether any process has `text` in its command line."""
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if text.encode() in file.read_bytes():
                return True
    return False


def wait_until(condition, timeout_seconds=300):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)
