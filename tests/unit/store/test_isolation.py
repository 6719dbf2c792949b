"""Resolving, fetching and linking execute no code of a package and read no file on its behalf."""

import io
import json
import platform
import tarfile

import pytest

from envbuilder.errors import ResolutionError
from envbuilder.execution.build_output import is_real_directory, move_output, unpack_built_wheel
from envbuilder.facts.workloads import STARTUP_HOOK
from envbuilder.matrix.plan.request import SourcePackage, StackRequest
from envbuilder.matrix.spec.model import SourceBuild
from envbuilder.resolution.clients.clients import open_clients
from envbuilder.resolution.lock_file import resolve_lock
from envbuilder.store.manifest import write_manifest
from tests.support.git import commit_files
from tests.support.index import create_wheel
from tests.support.sdists import create_setuptools_files, publish_sdist
from tests.unit.resolution.test_build_tools import loopback_clients as loopback_clients


@pytest.fixture
def marker(tmp_path):
    """A file that package code creates if it runs."""
    return tmp_path / "executed"


def test_conda_scripts_do_not_run_during_an_install(store_fixture, marker):
    names = ["bin/python", "bin/.hooked-post-link.sh", "bin/.hooked-pre-link.sh", "etc/conda/activate.d/hooked.sh"]
    files = dict.fromkeys(names, f"#!/bin/sh\ntouch {marker}\n")
    paths = [{"_path": name, "path_type": "hardlink"} for name in names]
    files["info/index.json"] = json.dumps({"name": "hooked", "version": "1.0", "build": "0", "build_number": 0})
    files["info/paths.json"] = json.dumps({"paths": paths, "paths_version": 1})
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:bz2") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    prefix = store_fixture.install(
        store_fixture.publish_file("hooked-1.0-0.tar.bz2", content.getvalue()), store_fixture.publish_wheel("plain")
    )
    assert (all((prefix / name).exists() for name in names), marker.exists()) == (True, False)


def test_a_stack_of_an_earlier_release_gets_the_startup_hook(store_fixture):
    package = store_fixture.publish_wheel("plain")
    prefix = store_fixture.install(package)
    hook_file = prefix / "lib/python3.11/sitecustomize.py"
    hook_file.parent.chmod(0o755)
    hook_file.unlink()
    write_manifest(prefix, with_bytecode=False)
    assert store_fixture.install(package) == prefix
    assert hook_file.read_bytes() == STARTUP_HOOK.read_bytes()


def test_the_resolver_does_not_build_a_dependency_that_is_given_by_url(index, loopback_clients, marker):
    index.publish_tools()
    files = create_setuptools_files("inner", preamble=f"open({str(marker)!r}, 'w')") | {"PKG-INFO": ""}
    inner_path = publish_sdist(index, "inner", files)
    outer_path = index.publish("outer", "1.0", requires=[f"inner @ {index.url}{inner_path}"])
    with pytest.raises(ResolutionError, match="inner"):
        loopback_clients.uv.resolve_requirements([f"outer @ {index.url}{outer_path}"], platform.python_version())
    assert not marker.exists()


@pytest.mark.parametrize("key", ["install_requires", "setup_requires"])
def test_an_sdist_cannot_send_a_local_file_to_the_index(index, loopback_clients, tmp_path, key):
    index.publish("setuptools", "80.0")
    (tmp_path / "token").write_text("privatevalue\n")
    setup_cfg = f"[options]\n{key} = file: {tmp_path / 'token'}\n"
    publish_sdist(index, "demo", create_setuptools_files("demo") | {"setup.cfg": setup_cfg})
    lock = resolve_lock(StackRequest(packages=("demo",)), loopback_clients)
    assert "privatevalue" not in f"{index.requests} {lock.model_dump_json()}"


def test_a_repository_cannot_include_a_local_file(tmp_path):
    (tmp_path / "token").write_text("private value\n")
    commit_files(
        tmp_path / "repository", {"setup.py": "", "setup.cfg": f"[options]\ninstall_requires = file: {tmp_path}/token"}
    )
    build = SourcePackage(source=SourceBuild(git=(tmp_path / "repository").as_uri()))
    with open_clients() as clients, pytest.raises(ResolutionError, match="outside its source tree") as caught:
        resolve_lock(StackRequest(builds=(build,)), clients)
    assert "private value" not in str(caught.value)


def test_a_checkout_runs_no_hook_of_the_repository(tmp_path, monkeypatch, marker):
    repository = tmp_path / "repository"
    hook = repository / ".githooks/post-checkout"
    hook.parent.mkdir(parents=True)
    hook.touch(0o755)
    commit_files(repository, {".githooks/post-checkout": f"#!/bin/sh\ntouch {marker}\n"})
    (tmp_path / "gitconfig").write_text("[core]\nhooksPath = .githooks\nfsmonitor = .githooks/post-checkout\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    with open_clients() as clients:
        tree = clients.git.checkout(repository.as_uri(), None)
    assert ((tree / ".githooks/post-checkout").exists(), marker.exists()) == (True, False)


def test_links_in_a_builds_output_are_not_followed(tmp_path):
    build = SourcePackage(source=SourceBuild(), package="demo", version="1.0", file="demo-1.0.tar.gz")
    private, output = tmp_path / "private", tmp_path / "output"
    (private / "temp.objects").mkdir(parents=True)
    (output / "wheel").mkdir(parents=True)
    file_name, content = create_wheel("demo", "1.0")
    (private / file_name).write_bytes(content)
    (output / "site").symlink_to(private)
    (output / "wheel" / file_name).symlink_to(private / file_name)
    with pytest.raises(ResolutionError, match="site/ is not a directory"):
        move_output(build, output / "site", tmp_path / "site")
    with pytest.raises(ResolutionError, match="produced 0 wheels"):
        unpack_built_wheel(build, output / "wheel", tmp_path / "site")
    assert (is_real_directory(output / "wheel", output), is_real_directory(output / "site/temp.objects", output)) == (
        True,
        False,
    )
