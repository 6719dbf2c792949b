"""The shipped matrix's sessions, and the project's own."""

import os
import sys
from importlib.util import find_spec

import nox

from envbuilder.sessions import add_sessions

add_sessions()

PROJECT = nox.project.load_toml("pyproject.toml")
# One worker more than there are cores, because tests also wait for timeouts, engines and downloads.
XDIST_OPTIONS = (f"--numprocesses={min((os.process_cpu_count() or 1) + 1, 8)}", "--dist=worksteal")


def install_groups(session: nox.Session, *groups: str) -> None:
    session.install("-e", ".", *nox.project.dependency_groups(PROJECT, *groups))


@nox.session(default=False, venv_backend="uv", reuse_venv=True)
def tests(session: nox.Session) -> None:
    """Run the unit, contract and cli tiers, which need no network and no container engine."""
    install_groups(session, "test")
    session.run("pytest", *XDIST_OPTIONS, *session.posargs)


@nox.session(default=False, venv_backend="uv", reuse_venv=True)
def integration(session: nox.Session) -> None:
    """Run the tests that need PyPI, conda-forge, container engines, Slurm, nvcc or Chromium."""
    install_groups(session, "integration")
    session.run("pytest", "--override-ini=testpaths=tests/integration", *XDIST_OPTIONS, *session.posargs)


@nox.session(default=False, venv_backend="uv", reuse_venv=True)
def frameworks(session: nox.Session) -> None:
    """Run the tests that install real frameworks, in one process so that the store holds one group of stacks."""
    install_groups(session, "test")
    session.run("pytest", "--override-ini=testpaths=tests/frameworks", *session.posargs)


@nox.session(default=False, venv_backend="uv", reuse_venv=True)
def lint(session: nox.Session) -> None:
    """Run ruff, mypy and import-linter."""
    install_groups(session, "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("mypy", "--config-file", "workloads/mypy.ini")
    session.run("lint-imports")


@nox.session(default=False, venv_backend="uv", reuse_venv=True)
def bench(session: nox.Session) -> None:
    """Compare envbuilder with BuildKit and plain nox, and time every command. `-- --help` lists the options."""
    install_groups(session, "bench")
    session.run("python", "-m", "benchmarks", *session.posargs)


@nox.session(default=False, python=False)
def gpu(session: nox.Session) -> None:
    """Run the checks for a real GPU. `-- PYTHON [PYTEST_OPTION...]` names the interpreter that has the frameworks."""
    if not session.posargs:
        session.error("Name the interpreter that has the frameworks: nox -s gpu -- /path/to/python")
    interpreter, *pytest_options = session.posargs
    if not find_spec("pytest"):
        session.run(sys.executable, "-m", "pip", "install", "pytest")
    env = {"TEST_GPU_PYTHON": interpreter}
    session.run(sys.executable, "-m", "pytest", "-m", "gpu", "tests/gpu", *pytest_options, env=env)
