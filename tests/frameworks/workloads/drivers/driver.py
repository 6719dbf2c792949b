"""Run a workload after a fault has patched its framework: `python DRIVER FAULT WORKLOAD ARGUMENT...`.

The drivers run in the stacks' own interpreters, back to Python 3.6.
"""

import functools
import os
import runpy
import sys

ERROR = 0.01


def wrap(owner, name, change):
    """Replace `owner.name` by a function that passes its result through `change`."""
    original = getattr(owner, name)
    setattr(owner, name, lambda *arguments, **options: change(original(*arguments, **options)))


def create_library_faults(**functions):
    """Return the faults `wrong-LIBRARY` and `nan-LIBRARY`, given the owner and name of each library's function."""
    return {
        f"{kind}-{library}": functools.partial(wrap, *function, lambda result, factor=factor: result * factor)
        for library, function in functions.items()
        for kind, factor in [("wrong", 1 + ERROR), ("nan", float("nan"))]
    }


def run_with_fault(faults):
    _, fault, *sys.argv = sys.argv
    sys.path.insert(0, os.path.dirname(sys.argv[0]))
    faults[fault]()
    runpy.run_path(sys.argv[0], run_name="__main__")
