"""The baseline: nox with uv, and no container."""

import os

import nox


@nox.session(python=os.environ["INTERPRETER"], venv_backend="uv")
@nox.parametrize("version", os.environ["STACKS"].split())
def stack(session: nox.Session, version: str) -> None:
    session.install("--require-hashes", "--no-deps", "-r", f"{version}/lock.txt")
    session.run("python", "workload.py")
