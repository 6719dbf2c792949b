"""The details that the uv client extracts from a failed resolution, and its reading of uv's output."""

import pytest

from envbuilder.matrix.plan.request import StackRequest
from envbuilder.resolution.clients.clients import open_clients
from envbuilder.resolution.errors import SolverError
from envbuilder.resolution.resolver import resolve_request
from tests.support.sdists import create_setuptools_files, publish_sdist


@pytest.fixture
def loopback_clients(index, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{index.url}/simple")
    index.publish("widget", "1.0")
    with open_clients() as clients:
        yield clients


@pytest.mark.parametrize(
    ("requirement", "attribute", "expected"),
    [
        ("absent", "missing_names", ["absent"]),
        ("widget==7", "unmatched_names", ["widget"]),
        ("widget>7", "unmatched_names", ["widget"]),
        ("demo==1.0", "requirements_without_wheels", ["demo==1.0"]),
    ],
)
def test_solver_error_names_the_package(index, loopback_clients, requirement, attribute, expected):
    publish_sdist(index, "demo", create_setuptools_files("demo"))
    with pytest.raises(SolverError) as raised:
        loopback_clients.uv.resolve_requirements([requirement], "3.11.9")
    assert getattr(raised.value, attribute) == expected


@pytest.mark.parametrize(
    ("requirement", "hint"), [("tensorflw", "did you mean 'tensorflow'"), ("widget==7", "nearest releases are 1.0")]
)
def test_resolver_appends_a_hint(loopback_clients, requirement, hint):
    with pytest.raises(SolverError, match=hint):
        resolve_request(StackRequest(packages=(requirement,)), loopback_clients)


@pytest.mark.parametrize("sdist_file", ["widget-1.0.tar.bz2", "widget-1.0.tgz"])
def test_wheel_is_locked_although_its_sdist_has_a_legacy_file_name(index, loopback_clients, sdist_file):
    index.add_file("/simple/widget/", sdist_file, b"unused")
    assert loopback_clients.uv.resolve_requirements(["widget"], "3.11.9")["widget"].file.endswith(".whl")


def test_wheel_is_locked_although_the_index_lists_no_hash(index, loopback_clients):
    index.add_wheel("/simple/unhashed/", "unhashed", "1.0", with_hash=False)
    assert len(loopback_clients.uv.resolve_requirements(["unhashed"], "3.11.9")["unhashed"].sha256) == 64
