"""Forks commands from a process that has imported envbuilder, because the imports take half of a short command.

The server reads one JSON request from each line of stdin, and prints the child's pid and then its exit status.
"""

import gc
import importlib
import json
import os
import pkgutil
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, closing
from pathlib import Path

LAZY_LIBRARIES = ("filelock", "indexed_bzip2", "jinja2", "pynvml", "pypi_simple", "rattler", "requests")
STREAM_NAMES = ("stdin", "stdout", "stderr")


def get_startup_variables(env):
    """Return the variables that the dynamic loader and the interpreter read only when a process starts."""
    return {name: value for name, value in env.items() if name.startswith(("LD_", "PYTHON", "LC_", "LANG"))}


class ForkServer:
    def __init__(self, env):
        self.startup_variables = get_startup_variables(env)
        self._env = env
        self._process = None

    def run_command(self, arguments, directory, env, stdin):
        """Run `python -m envbuilder ARGUMENTS`, and return its exit status, stdout and stderr."""
        if not self._process:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            self._process = subprocess.Popen([sys.executable, "-P", __file__], env=self._env, **pipes)
        with tempfile.TemporaryDirectory() as stream_directory:
            streams = [Path(stream_directory, name) for name in STREAM_NAMES]
            for stream, text in zip(streams, (stdin, "", ""), strict=True):
                stream.write_text(text)
            request = {"arguments": arguments, "directory": directory, "env": env, "streams": streams}
            print(json.dumps(request, default=os.fspath), file=self._process.stdin, flush=True)
            pid = int(self._process.stdout.readline())
            try:
                returncode = int(self._process.stdout.readline())
            except BaseException:  # a timeout of the test, or Ctrl-C
                os.kill(pid, signal.SIGKILL)
                self.close()
                raise
            return returncode, streams[1].read_text(), streams[2].read_text()

    def close(self):
        if self._process:
            self._process.communicate()
            self._process = None


class ForkServers(ExitStack):
    """One server for each of `environments`, started on first use."""

    def __init__(self, *environments):
        super().__init__()
        self._servers = [self.enter_context(closing(ForkServer(env))) for env in environments]

    def find_server(self, env):
        """Return None if `env` needs a new interpreter, or if the caller runs commands from several threads."""
        if threading.current_thread() is not threading.main_thread():
            return None
        variables = get_startup_variables(env)
        return next((server for server in self._servers if server.startup_variables == variables), None)


def import_package():
    """Import envbuilder and the libraries that it imports lazily, and build its deferred pydantic models."""
    import envbuilder
    from envbuilder.util.files import FrozenModel

    names = [module.name for module in pkgutil.walk_packages(envbuilder.__path__, "envbuilder.")]
    for name in (*names, *LAZY_LIBRARIES):
        if not name.endswith(("__main__", "conda_worker", "sessions")):
            importlib.import_module(name)
    models = [FrozenModel]
    for model in models:
        model.model_rebuild()
        models += model.__subclasses__()
    gc.freeze()


def wait_for_request():
    """Return a request in each child. The server itself exits at the end of stdin."""
    with open(os.dup(0)) as requests:
        for line in requests:
            if not (pid := os.fork()):
                return json.loads(line)
            print(pid, flush=True)
            print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
    sys.exit()


def run_request(request):
    os.chdir(request["directory"])
    os.environ.clear()
    os.environ.update(request["env"])
    for descriptor, path in enumerate(request["streams"]):
        with open(path, "ab" if descriptor else "rb") as stream:
            os.dup2(stream.fileno(), descriptor)
    sys.argv[1:] = request["arguments"]
    runpy.run_module("envbuilder", run_name="__main__")


if __name__ == "__main__":
    import_package()
    run_request(wait_for_request())
