"""Source distributions that are built in isolation and linked into the stack."""

import json
import os
from pathlib import Path

import pytest

from envbuilder.resolution.model import Lock
from envbuilder.store.manifest import write_manifest
from envbuilder.store.store import Store
from tests.support.driver import USE_GPU
from tests.support.index import create_wheel
from tests.support.project import read_log
from tests.support.sdists import create_setuptools_files, publish_sdist

# It records what the build can reach in a module of the wheel.
PROBING_SETUP = """
import contextlib, importlib.util, os, socket
from setuptools import setup
import generator, helper

observed = {{"variables": dict(os.environ), "helper": helper.__version__, "network": False}}
observed["stack_visible"] = importlib.util.find_spec("second") is not None
with contextlib.suppress(OSError):
    socket.create_connection(("127.0.0.1", {port})).close()
    observed["network"] = True
with contextlib.suppress(OSError):
    open({marker!r}, "w").close()
with open("first.py", "w") as module:
    module.write("import json\\ndef main(): print('OBSERVED', json.dumps(%r))" % observed)
setup(
    name="first",
    version="1.0",
    py_modules=["first", "colorsys"],
    packages=["helper.plugin"],
    package_dir={{"helper.plugin": "plugin"}},
    entry_points={{"console_scripts": ["first = first:main"]}},
    data_files=[("share/first", ["data.txt"]), ("lib/python{python}/site-packages", ["first.pth"])],
)
"""
CHECK_INSTALL = f"""
import colorsys, importlib.metadata, importlib.util, os, pathlib, sys
import helper.plugin, second
assert helper.__version__ == "3.0"
assert importlib.util.find_spec("generator") is None
assert colorsys.rgb_to_hsv, "the standard library precedes a backport"
assert sys.pth_was_processed
assert pathlib.Path(sys.prefix, "share/first/data.txt").read_text() == "data"
assert importlib.metadata.version("first") == "1.0"
if os.environ.get("CUDA_VISIBLE_DEVICES"):
    exec({USE_GPU!r})
"""


@pytest.fixture
def sdist_index(project, index):
    index.publish_tools()
    project.env["UV_DEFAULT_INDEX"] = f"{index.url}/simple"
    return index


def write_spec(project, packages, command, *lines):
    stacks = {"stack": {"python": project.python, "packages": packages}}
    project.write_spec(
        f"stacks: {json.dumps(stacks)}", "arch: [H100]", f"workloads: {json.dumps({'use': command})}", *lines
    )


def write_probing_project(project, index, marker, *lines):
    """Write a stack whose two sdists and own pin each need another `helper`. The tool `generator` is an sdist too."""
    for version in ("1.0", "2.0", "3.0"):
        index.publish("helper", version)
    publish_sdist(index, "generator", create_setuptools_files("generator"))
    setup = PROBING_SETUP.format(port=index.server.server_port, marker=str(marker), python=project.python)
    files = {"setup.py": setup, "colorsys.py": "", "plugin/__init__.py": "", "data.txt": "data"}
    files["first.pth"] = "import sys; sys.pth_was_processed = True\n"
    publish_sdist(index, "first", create_setuptools_files("first", ["helper==1.0", "generator"]) | files)
    preamble = "import helper; assert helper.__version__ == '2.0'"
    publish_sdist(index, "second", create_setuptools_files("second", None, preamble, "setup_requires=['helper==2.0']"))
    project.write_file("check_install.py", CHECK_INSTALL)
    project.env["MY_TOKEN"] = "made-up-value"
    command = "first && python -I check_install.py"
    write_spec(project, ["first", "second", "helper==3.0"], command, "env: {GREETING: 'a \"$b\" `c`'}", *lines)


def assert_build_was_isolated(result):
    """Return what the build observed."""
    log = read_log(result["cpu"]) if result["cpu"] else result["reason"]
    assert result["cpu"] and result["cpu"]["status"] == "pass", log
    observed = json.loads(log.partition("OBSERVED")[2].splitlines()[0])
    assert (observed["helper"], observed["stack_visible"]) == ("1.0", False)
    assert observed["variables"]["GREETING"] == 'a "$b" `c`'
    assert not {"MY_TOKEN", "UV_DEFAULT_INDEX"} & observed["variables"].keys()
    return observed


def test_sdists_are_built_in_the_runtime_with_their_own_locked_tools(project, sdist_index, runtime, tmp_path):
    marker = tmp_path / "written-by-setup"
    write_probing_project(project, sdist_index, marker, runtime)
    project.run_cli("lock")
    assert not marker.exists()
    sdist_index.publish("setuptools", "999.0")
    [result] = project.get_results(umask=0o077)
    observed = assert_build_was_isolated(result)
    if runtime != "runtime: host":
        assert (observed["network"], marker.exists()) == (False, False)
    shell = project.run_cli("shell", "stack", "--", "first")
    assert ("OBSERVED" in shell.stdout, "built " in shell.stderr) == (True, False)


def test_a_released_lock_is_migrated_and_its_host_built_stack_is_not_used(project, sdist_index):
    publish_sdist(sdist_index, "demo", create_setuptools_files("demo"))
    write_spec(project, ["demo"], "python -c 'import demo'", "runtime: host")
    project.run_cli("lock")
    content = project.read_lock("stack")
    del content["wheels"][0]["build_tools"]
    project.write_file("stacks/stack/lock.json", json.dumps(content))
    lock_file = project.directory / "stacks/stack/lock.json"
    released = Lock.load(lock_file)
    released_prefix = Store(Path(os.environ["ENVBUILDER_CACHE"])).claim_stack_directory(released.files_digest) / "env"
    (released_prefix / "bin").mkdir(parents=True)
    write_manifest(released_prefix)
    publish_sdist(sdist_index, "demo", create_setuptools_files("demo"), version="2.0")
    assert "out of date" in project.run_cli("render", "--check", status=1).stdout
    [result] = project.get_results()
    assert (result["cpu"]["status"], result["packages"]["demo"]) == ("pass", "1.0")
    migrated = Lock.load(lock_file)
    assert (migrated.digest, migrated.lacks_build_tools) == (released.digest, False)


def test_a_failed_build_fails_its_stack_and_a_replaced_tool_is_an_error(project, sdist_index):
    publish_sdist(sdist_index, "broken", create_setuptools_files("broken", preamble="import undeclared"))
    publish_sdist(sdist_index, "renumbered", create_setuptools_files("renumbered"), version="2.0")
    publish_sdist(sdist_index, "tampered", create_setuptools_files("tampered", ["replaced"]))
    tool_path = sdist_index.publish("replaced", "1.0")
    stacks = {name: {"packages": [name]} for name in ("broken", "renumbered", "tampered")}
    project.write_spec(f"stacks: {json.dumps(stacks)}", "arch: [H100]\nruntime: host\nworkloads: {use: 'true'}")
    project.run_cli("lock")
    sdist_index.pages[tool_path] = create_wheel("replaced", "1.0", source="changed = True")[1]
    results = {result["stack"]: result for result in project.get_results(status=3)}
    assert [results[name]["state"] for name in stacks] == ["fail", "fail", "error"]
    assert "No module named 'undeclared'" in results["broken"]["reason"]
    assert "locked tools (setuptools" in results["broken"]["reason"]
    assert "renumbered 1.0, but the lock has renumbered 2.0" in results["renumbered"]["reason"]
    assert "Hash mismatch" in results["tampered"]["reason"]
