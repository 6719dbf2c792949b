"""Compile a stack's bytecode inside the runtime, for the Python versions that ignore PYTHONPYCACHEPREFIX."""

import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from packaging.version import Version

from envbuilder.execution.launcher import Launcher
from envbuilder.execution.runtimes.base import Mount, ProcessSpec
from envbuilder.resolution.model import Lock
from envbuilder.util.concurrency import check_interrupt
from envbuilder.util.files import WORKLOADS_DIRECTORY

_EXCLUDED_DIRECTORIES = {"test", "tests", "idlelib", "__pycache__"}
_TIMEOUT_SECONDS = 1800


def needs_bytecode(lock: Lock) -> bool:
    """Return whether the bytecode must be in the prefix. From 3.8 on, jobs write it to a cache as they import."""
    return bool(lock.python and Version(lock.python) < Version("3.8"))


def compile_bytecode(launcher: Launcher, image: str | None, python_version: str, prefix: Path) -> None:
    """Add the missing bytecode to `prefix`. The job gets it read-only, because its files are shared hard links."""
    version = Version(python_version)
    cache_suffix = f".cpython-{version.major}{version.minor}.pyc"
    pairs = [
        (source, source.parent / "__pycache__" / f"{source.stem}{cache_suffix}")
        for source in _find_sources(prefix, prefix / f"lib/python{version.major}.{version.minor}")
    ]
    with launcher.create_scratch_directory() as directory:
        (directory / "sources.json").write_text(json.dumps(pairs, default=str))
        launcher.change_owner(directory / "sources.json")
        script = WORKLOADS_DIRECTORY / "agent/compile_bytecode.py"
        launch = ProcessSpec(
            command=[str(prefix / "bin/python"), "-I", "-S", "-B", str(script), str(directory)],
            env={"LANG": "C.UTF-8"},
            mounts=[*launcher.list_common_mounts(directory), Mount(prefix)],
            workdir=directory,
            timeout_seconds=_TIMEOUT_SECONDS,
            image=image,
        )
        # Bytecode is only a cache: an interpreter that cannot start is reported by the stack's own jobs.
        launcher.runtime.run(launch)
        check_interrupt()
        for index, (_, cache_file) in enumerate(pairs):
            output_file = directory / f"{index}.pyc"
            if output_file.is_file(follow_symlinks=False) and not cache_file.parent.is_symlink():
                cache_file.parent.mkdir(exist_ok=True)
                cache_file.unlink(missing_ok=True)
                shutil.move(output_file, cache_file)


def _find_sources(prefix: Path, library_directory: Path) -> Iterator[Path]:
    if not library_directory.resolve().is_relative_to(prefix.resolve()):
        return
    for parent, directory_names, file_names in os.walk(library_directory):
        directory_names[:] = set(directory_names) - _EXCLUDED_DIRECTORIES
        yield from (Path(parent, name) for name in file_names if name.endswith(".py"))
