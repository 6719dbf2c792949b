"""Import a framework once, then fork for each script: `python fork_server.py MODULE...`.

Each line read is a JSON request, and each line written is an exit status.
"""

import importlib
import json
import os
import runpy
import signal
import sys

TIMEOUT_SECONDS = 300


def run_script(command, output, report):
    signal.alarm(TIMEOUT_SECONDS)
    os.environ["ENVBUILDER_REPORT"] = report
    file = os.open(output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(file, 1)
    os.dup2(file, 2)
    sys.argv = command
    sys.path[0] = os.path.dirname(command[0])
    runpy.run_path(command[0], run_name="__main__")


statuses = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
for module in sys.argv[1:]:
    importlib.import_module(module)
sys.stdout.flush()
for line in sys.stdin:
    if os.fork() == 0:
        run_script(**json.loads(line))
        break
    status = os.wait()[1]
    print(os.WEXITSTATUS(status) if os.WIFEXITED(status) else -os.WTERMSIG(status), file=statuses, flush=True)
