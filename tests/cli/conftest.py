"""In this tier `project.run_cli` forks from a server. `project.start_cli` always starts a new interpreter."""

import os

import pytest

from tests.support.fork_server import ForkServers


@pytest.fixture(scope="session")
def fork_servers(driver_directory):
    with ForkServers(dict(os.environ), dict(os.environ, LD_LIBRARY_PATH=str(driver_directory))) as servers:
        yield servers


@pytest.fixture
def project(project, fork_servers):
    project.fork_servers = fork_servers
    return project
