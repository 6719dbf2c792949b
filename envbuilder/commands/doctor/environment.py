"""An existing Python environment: its interpreter and packages."""

import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from envbuilder.analysis.binaries.environment import (
    iterate_distributions,
)
from envbuilder.errors import InputError
from envbuilder.util.processes import run_command

# The empty entry is the current directory, where a project may have a json.py of its own.
_DESCRIBE_SCRIPT = """
import sys
sys.path[:] = filter(None, sys.path)
import json, platform
print(json.dumps([platform.python_version(), sys.base_prefix, sys.path]))
"""


@dataclass(frozen=True)
class PythonEnvironment:
    python: str
    version: str
    prefix: Path
    search_path: Sequence[str]
    packages: dict[str, str]

    @property
    def path(self) -> str:
        """The value of PATH with the interpreter's directory first."""
        return f"{Path(self.python).parent}:{os.environ.get('PATH', os.defpath)}"


def read_environment(interpreter: str | None) -> PythonEnvironment:
    python = shutil.which(interpreter) if interpreter else shutil.which("python") or shutil.which("python3")
    if python is None:
        raise InputError(f"There is no interpreter at {interpreter or 'python'}; name one with --interpreter.")
    try:
        version, prefix, search_path = json.loads(run_command([python, "-c", _DESCRIBE_SCRIPT]).stdout.splitlines()[-1])
    except OSError, ValueError, IndexError:
        raise InputError(f"{python} is not a working Python interpreter.") from None
    if tuple(map(int, version.split(".")[:2])) < (3, 6):
        raise InputError(f"{python} is Python {version}; the workloads need 3.6 or later.")
    distributions = reversed(list(iterate_distributions(search_path)))
    packages = {str(canonicalize_name(distribution.name)): distribution.version for distribution in distributions}
    return PythonEnvironment(
        os.path.abspath(python), version, Path(prefix), search_path, dict(sorted(packages.items()))
    )
