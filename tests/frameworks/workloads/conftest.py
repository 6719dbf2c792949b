from contextlib import closing

import pytest

from tests.frameworks.stacks import open_stacks
from tests.frameworks.workloads.runner import Runner


@pytest.fixture(scope="package")
def installed_stack(clients, tmp_path_factory):
    """The modules of this package use the same stacks, so they are one group."""
    with open_stacks(clients, tmp_path_factory.mktemp("stacks")) as install_stack:
        yield install_stack


@pytest.fixture(scope="package")
def run(installed_stack, tmp_path_factory):
    with closing(Runner(installed_stack, tmp_path_factory.mktemp("runs"))) as runner:
        yield runner
