"""The store holds one group of stacks at a time: those of one test, or those of one `installed_stack` fixture."""

import pytest

from tests.frameworks.stacks import empty_store, open_stacks


@pytest.fixture(scope="module")
def installed_stack(clients, tmp_path_factory):
    with open_stacks(clients, tmp_path_factory.mktemp("stacks")) as install_stack:
        yield install_stack


@pytest.fixture(autouse=True)
def start_with_empty_store(request):
    if "installed_stack" not in request.fixturenames:
        empty_store()
