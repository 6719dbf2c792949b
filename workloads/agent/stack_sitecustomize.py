"""Load envbuilder's observers in a job's process that does not get them through PYTHONPATH.

This file is installed as sitecustomize.py in a stack's standard library, where `python -I`, a cleared environment and
a virtual environment all find it. Outside a job it does nothing.
"""

import os
import sys


def load_observers() -> None:
    pid = os.getppid()
    while pid:
        with open(f"/proc/{pid}/cmdline", "rb") as cmdline, open(f"/proc/{pid}/stat", "rb") as stat:
            arguments = os.fsdecode(cmdline.read()).split("\0")[-3:-1]
            pid = int(stat.read().rpartition(b")")[2].split()[1])
        if len(arguments) == 2 and arguments[0].endswith("/agent/supervise.py"):
            os.environ["ENVBUILDER_WATCH"] = os.readlink(os.path.join(arguments[1], "current-step"))
            sys.path.append(os.path.join(os.path.dirname(arguments[0]), "watch"))
            import envbuilder_watch

            envbuilder_watch.run_hidden_sitecustomize()
            return


try:  # noqa: SIM105  (contextlib would slow every start)
    load_observers()
except OSError:  # an ancestor belongs to another user, or has just exited
    pass
