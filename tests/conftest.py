"""Fixtures of every tier. A test's tier is its directory under tests/; see docs/development.md."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from envbuilder.errors import MachineError
from envbuilder.execution.runtimes.docker import DockerRuntime
from envbuilder.execution.runtimes.selection import select_runtime
from envbuilder.resolution.clients.clients import open_clients
from envbuilder.util.progress import Progress
from envbuilder.util.temporary_directory import remove_tree
from tests.support.driver import StubDriver
from tests.support.engines import serve_registry
from tests.support.index import LoopbackIndex
from tests.support.mirror import block_network, create_mirror
from tests.support.nvcc import Nvcc
from tests.support.project import ProjectFixture
from tests.support.store_fixture import StoreFixture

BASE_IMAGE = os.environ.get("TEST_BASE_IMAGE", "debian:bookworm-slim")
# Apptainer is for ordinary users; CI runs its tests again as one.
CONTAINERS = ["docker", "podman", *(["apptainer"] if os.getuid() else [])]
RUNTIMES = ["host", *CONTAINERS]
OFFLINE_TIERS = ("unit", "contract", "cli")
ONLINE_TIERS = ("integration", "frameworks")
TIMEOUT_SECONDS = dict.fromkeys(OFFLINE_TIERS, 180) | {"integration": 600, "frameworks": 3600}
# A shell starts background jobs with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def get_tier(node_id):
    return node_id.split("/")[1]


def skip_or_fail(requirement):
    """Fail the current test in CI and in ONLINE_TIERS, which run only on request. Otherwise skip it."""
    required = os.environ.get("CI") or get_tier(os.environ["PYTEST_CURRENT_TEST"]) in ONLINE_TIERS
    (pytest.fail if required else pytest.skip)(f"needs {requirement}")


def pytest_configure(config):
    """Point ENVBUILDER_CACHE at TEST_STORE, or at a temporary store that the xdist workers inherit."""
    if "TEST_STORE" in os.environ:
        os.environ["ENVBUILDER_CACHE"] = os.path.abspath(os.environ["TEST_STORE"])
    elif not hasattr(config, "workerinput"):
        os.environ["ENVBUILDER_CACHE"] = tempfile.mkdtemp(prefix="envbuilder-test-store-")
        config.add_cleanup(partial(remove_tree, Path(os.environ["ENVBUILDER_CACHE"])))
    # Without bytecode, every command would compile envbuilder and its dependencies again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_collection_modifyitems(items):
    for item in items:
        if seconds := TIMEOUT_SECONDS.get(get_tier(item.nodeid)):
            item.add_marker(pytest.mark.timeout(seconds))


def pytest_generate_tests(metafunc):
    """Give `runtime` the container runtimes in ONLINE_TIERS and the host elsewhere, unless the test names its own."""
    markers = metafunc.definition.iter_markers("parametrize")
    if "runtime" in metafunc.fixturenames and not any("runtime" in marker.args[0] for marker in markers):
        is_online = get_tier(metafunc.definition.nodeid) in ONLINE_TIERS
        metafunc.parametrize("runtime", CONTAINERS if is_online else ["host"], indirect=True)


@pytest.fixture(scope="session")
def package_mirror():
    """The PyPI index and conda channel of OFFLINE_TIERS. Tests share it, so a test publishes to `index`."""
    with closing(create_mirror()) as server:
        yield server


@pytest.fixture(scope="session")
def offline_store(tmp_path_factory):
    """One store for each xdist worker, because a job holds its GPU's lock in the store."""
    return tmp_path_factory.mktemp("store")


@pytest.fixture(autouse=True)
def isolate_offline_tiers(request, monkeypatch):
    if get_tier(request.node.nodeid) not in OFFLINE_TIERS:
        yield
        return
    for name in list(os.environ):
        if name.startswith(("UV_", "PIP_", "CONDA", "ENVBUILDER_", "DOCKER_")):
            monkeypatch.delenv(name)
    url = request.getfixturevalue("package_mirror").url
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{url}/simple")
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", url)
    monkeypatch.setenv("ENVBUILDER_CACHE", str(request.getfixturevalue("offline_store")))
    with block_network(monkeypatch):
        yield


@pytest.fixture
def project(request, tmp_path, isolate_offline_tiers):
    return ProjectFixture(tmp_path / "my project", "3.11" if get_tier(request.node.nodeid) in ONLINE_TIERS else None)


@pytest.fixture
def index():
    with closing(LoopbackIndex()) as server:
        yield server


@pytest.fixture
def store_fixture(index, tmp_path, monkeypatch):
    return StoreFixture(index, tmp_path / "store", monkeypatch)


@pytest.fixture
def private_store(project, tmp_path):
    """A store for one test, which may corrupt or empty it. Other tests share a store, to install less."""
    project.env["ENVBUILDER_CACHE"] = str(tmp_path / "store")
    return tmp_path / "store"


@pytest.fixture(scope="session")
def docker():
    try:
        return DockerRuntime(BASE_IMAGE, Progress())
    except MachineError:
        return skip_or_fail("a Docker engine")


@pytest.fixture
def set_up_runtime(request, project, monkeypatch, tmp_path):
    """A function that makes a runtime available to this process and to `project`, and returns its base image."""

    def set_up(name):
        if name in ("podman", "apptainer"):
            program = shutil.which(name, path=os.environ.get("TEST_ENGINES")) or skip_or_fail(name)
            link = tmp_path / f"{name}-bin" / name
            link.parent.mkdir(exist_ok=True)
            if not link.exists():
                link.symlink_to(program)
            monkeypatch.setenv("PATH", str(link.parent), prepend=os.pathsep)
            project.env["PATH"] = os.environ["PATH"]
        if name == "docker":
            request.getfixturevalue("docker")
        return os.environ.get("TEST_BASE_SANDBOX", BASE_IMAGE) if name == "apptainer" else BASE_IMAGE

    return set_up


@pytest.fixture
def runtime(request, set_up_runtime):
    """The lines of a spec that select the runtime."""
    base = "" if request.param == "host" else f"\nbase: {set_up_runtime(request.param)}"
    return f"runtime: {request.param}{base}"


@pytest.fixture
def runtime_instance(runtime):
    """The `Runtime` object that the `runtime` fixture selects."""
    words = runtime.split()
    return select_runtime(words[1], words[-1], Progress(), "host")


@pytest.fixture
def registry(tmp_path):
    with (
        serve_registry(tmp_path)
        if shutil.which("docker-registry")
        else skip_or_fail("docker-registry") as host_and_port
    ):
        yield host_and_port


@pytest.fixture(scope="session")
def driver_library(tmp_path_factory):
    if not shutil.which("cc"):
        skip_or_fail("a C compiler")
    library = tmp_path_factory.mktemp("driver") / "stub.so"
    source = Path(__file__).parent / "support/stub_driver.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return library


@pytest.fixture(scope="session")
def nvcc():
    if not (Nvcc.find_tool("nvcc") and shutil.which("c++")):
        skip_or_fail("nvcc and a C++ compiler")
    return Nvcc()


@pytest.fixture(scope="session")
def driver_directory(tmp_path_factory):
    """The same path for every test, because a fork server's LD_LIBRARY_PATH is fixed when it starts."""
    return tmp_path_factory.mktemp("installed-driver")


@pytest.fixture
def driver(driver_library, driver_directory, project):
    remove_tree(driver_directory)
    stub = StubDriver(driver_library, driver_directory)
    project.env["LD_LIBRARY_PATH"] = str(stub.directory)
    del project.env["CUDA_VISIBLE_DEVICES"]
    return stub


@pytest.fixture(scope="session")
def clients():
    with open_clients() as clients:
        yield clients
