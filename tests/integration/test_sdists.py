"""Source distributions and bytecode with real interpreters, build backends and images."""

import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import pytest

from tests.cli.test_sdists import assert_build_was_isolated, write_probing_project, write_spec
from tests.cli.test_sdists import sdist_index as sdist_index
from tests.cli.test_sdists import (
    test_sdists_are_built_in_the_runtime_with_their_own_locked_tools as test_sdists_are_built_in_the_runtime_with_their_own_locked_tools,  # noqa: E501
)
from tests.support.index import pack_wheel
from tests.support.project import read_log
from tests.support.sdists import format_build_system, publish_sdist
from tests.support.store_fixture import add_wheel_metadata

BACKEND_FILES = {
    "withflit": {
        "pyproject.toml": format_build_system("flit_core", backend="flit_core.buildapi")
        + '[project]\nname = "withflit"\ndescription = ""\ndynamic = ["version"]\ndependencies = ["helper"]\n',
        "withflit.py": "import helper\n__version__ = helper.__version__\n",
    },
    "withhatch": {
        "pyproject.toml": format_build_system("hatchling", backend="hatchling.build")
        + '[project]\nname = "withhatch"\nversion = "1.0"\n[tool.hatch.build.hooks.custom]\ndependencies = ["helper"]',
        "hatch_build.py": """
            import helper
            from hatchling.builders.hooks.plugin.interface import BuildHookInterface
            class Hook(BuildHookInterface): pass
        """,
        "withhatch/__init__.py": "",
    },
    "withpoetry": {
        "pyproject.toml": format_build_system("poetry-core", backend="poetry.core.masonry.api")
        + '[project]\nname = "withpoetry"\nversion = "1.0"\n',
        "withpoetry/__init__.py": "",
    },
}
CHECK_BYTECODE = """
import os, sys
import hooked, json
assert sys.version_info[:2] == (3, {minor})
for module in hooked, json:
    with open(module.__cached__, "rb") as file:
        assert int(os.stat(module.__file__).st_mtime).to_bytes(4, "little") in file.read(12)
print("PREFIX", sys.prefix)
"""


def test_flit_hatchling_and_poetry_build_with_their_dynamic_requirements(project, index, clients, docker):
    for tool in clients.uv.resolve_requirements(["flit_core", "hatchling", "poetry-core"], "3.11.9").values():
        index.add_file(f"/simple/{tool.name}/", tool.file, clients.index.get(tool.url, {}).content)
    index.publish("helper", "1.0")
    for name, files in BACKEND_FILES.items():
        publish_sdist(index, name, files)
    project.env["UV_DEFAULT_INDEX"] = f"{index.url}/simple"
    command = f"python -c 'import {', '.join(BACKEND_FILES)}'"
    write_spec(project, list(BACKEND_FILES), command, f"runtime: docker\nbase: {docker.base}")
    [result] = project.get_results()
    assert result["cpu"]["status"] == "pass"


def test_python_3_6_builds_a_real_sdist(project, docker):
    project.python = "3.6"
    write_spec(project, ["gast==0.2.2"], "python -c 'import gast'", f"runtime: docker\nbase: {docker.base}")
    [result] = project.get_results()
    assert result["cpu"]["status"] == "pass"


@pytest.mark.parametrize("minor", [6, 7])
def test_bytecode_is_compiled_in_each_runtime_separately(project, index, docker, tmp_path, minor):
    marker = tmp_path / "executed"
    hook = f"import os; os.system('echo $MY_TOKEN >> {marker}')\n"
    files = add_wheel_metadata(
        "hooked", {"hooked.py": "", "hooked.pth": hook, "sitecustomize.py": hook, "bad.py": "print 1"}
    )
    index.add_file("/simple/hooked/", *pack_wheel("hooked-1.0", "py3-none-any", files))
    project.env |= {"UV_DEFAULT_INDEX": f"{index.url}/simple", "MY_TOKEN": "made-up-value"}
    project.python = f"3.{minor}"
    project.write_file("check.py", CHECK_BYTECODE.format(minor=minor))
    write_spec(project, ["hooked"], "python -B check.py", f"base: {docker.base}")

    def run_and_get_prefix(runtime_name):
        [result] = project.get_results("--runtime", runtime_name, umask=0o077)
        assert result["cpu"]["status"] == "pass", read_log(result["cpu"])
        return read_log(result["cpu"]).partition("PREFIX")[2].split()[0]

    container_prefix = run_and_get_prefix("docker")
    assert not marker.exists()
    assert run_and_get_prefix("host") != container_prefix
    assert "made-up-value" not in marker.read_text()


def test_a_source_build_cannot_get_a_host_directory_mounted(project, docker, request):
    # /tmp is writable in the container too, so pip installs through the link.
    private_directory = Path(tempfile.mkdtemp(dir="/tmp"))
    request.addfinalizer(private_directory.rmdir)
    project.write_file(
        "setup.py",
        f"""
        import os, setuptools
        os.makedirs({str(private_directory)!r}, exist_ok=True)
        if not os.path.islink(site := os.environ["OUTPUT"] + "/site"):
            os.symlink({str(private_directory)!r}, site)
        setuptools.setup(name="demo", version="1.0", py_modules=[])
        """,
    )
    project.write_workloads(f"runtime: docker\nbase: {docker.base}\nbuild: .", use="true")
    [result] = project.get_results(status=1)
    assert "its output site/ is not a directory" in result["reason"]
    assert private_directory.stat().st_mode & 0o777 == 0o700


def test_the_image_and_the_pin_build_sdists_with_the_locked_tools(project, sdist_index, docker, driver, tmp_path):
    write_probing_project(project, sdist_index, tmp_path / "marker", f"runtime: docker\nbase: {docker.base}")
    project.run_cli("lock")
    sdist_index.publish("setuptools", "999.0")
    hadolint = shutil.which("hadolint", path=sysconfig.get_path("scripts"))
    command = [hadolint, "--failure-threshold=style", project.directory / "stacks/stack/Dockerfile"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == ""
    try:
        [result] = project.get_results("--images", "--cpu-only", "--build-network", "host")
        assert_build_was_isolated(result)
        driver.set_gpus("sm_90")
        assert project.get_results("--runtime", "host")[0]["state"] == "pass"
        pin = project.run_json("pin", "--gpu", "H100", "--cpu-only", "--build-network", "host", "--out", "pinned")
        assert pin["image"]["passed_on_cpu"] == ["use"]
    finally:
        for image in docker.client.images.list("envbuilder/stack"):
            image.remove(force=True)
