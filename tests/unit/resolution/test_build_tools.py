"""The build tools of source distributions: how they are read, locked and added to released locks."""

import json

import pytest

from envbuilder.errors import InputError, ResolutionError
from envbuilder.matrix.plan.request import StackRequest
from envbuilder.resolution.clients.build_requirements import read_build_requirements
from envbuilder.resolution.clients.clients import open_clients
from envbuilder.resolution.lock_file import migrate_lock, resolve_lock
from envbuilder.resolution.model import Lock
from envbuilder.resolution.render import render_files
from tests.support.project import REPOSITORY
from tests.support.sdists import create_setuptools_files, format_build_system, publish_sdist

DEFAULT = "setuptools>=40.8.0"
HATCH = format_build_system("hatchling", backend="hatchling.build")
FLIT = format_build_system("flit_core", backend="flit_core.buildapi")
PROJECT = '[project]\nname = "demo"\ndynamic = ["version"]\ndependencies = ["runtime"]\n'
# What release 2a90ff2 computes for the shipped TensorFlow 1.15.5 lock, which has gast-0.2.2.tar.gz.
RELEASED_DIGEST = "b6cadf94badb6fca27cec0a1114409aec90631ea5286b06791cf5e7980a4013f"


@pytest.fixture
def loopback_clients(index, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{index.url}/simple")
    with open_clients() as opened:
        yield opened


def get_tool_versions(sdist):
    return {tool.name: tool.version for tool in sdist.build_tools}


def remove_build_tools(lock):
    content = lock.model_dump(mode="json", exclude={"migrated": True, "wheels": {"__all__": {"build_tools"}}})
    return Lock.model_validate_json(json.dumps(content))


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"setup.py": "setup()"}, [DEFAULT]),
        ({"setup.py": "setup(setup_requires=['pbr>=2'])"}, ["pbr>=2", DEFAULT]),
        ({"setup.cfg": "[options]\nsetup_requires = pbr"}, ["pbr", DEFAULT]),
        ({"setup.py": "setup(install_requires=['listed'])"}, [DEFAULT]),
        ({"setup.py": "setup(setup_requires=compute('Listed', 'unlisted'))"}, ["listed", DEFAULT]),
        ({"setup.py": "exec 'Python 2'", "pyproject.toml": "[build-system]\nrequires = ['tool']"}, [DEFAULT, "tool"]),
        ({"pyproject.toml": format_build_system(backend="own")}, []),
        (
            {"pyproject.toml": format_build_system(backend="own") + "backend-path = ['.']", "own.py": "['listed']"},
            ["listed"],
        ),
        ({"pyproject.toml": HATCH + PROJECT}, ["hatchling"]),
        ({"pyproject.toml": HATCH + "[tool.hatch.build.hooks.vcs]\ndependencies = ['a']"}, ["a", "hatchling"]),
        (
            {"pyproject.toml": HATCH + PROJECT + "[tool.hatch.build.targets.wheel]\nrequire-runtime-dependencies=true"},
            ["hatchling", "runtime"],
        ),
        ({"pyproject.toml": FLIT + PROJECT, "src/demo/__init__.py": "__version__ = '1.0'"}, ["flit_core"]),
        ({"pyproject.toml": FLIT + PROJECT, "demo.py": "__version__ = compute()"}, ["flit_core", "runtime"]),
    ],
)
def test_build_requirements_are_read_statically(tmp_path, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert read_build_requirements(tmp_path, "demo-1.0.tar.gz", {"listed"}) == expected


@pytest.mark.parametrize(
    ("pyproject", "message"),
    [
        ("[build-system", "are invalid"),
        ("build-system = 1", "are invalid"),
        ("[build-system]\nrequires = [1]", "are invalid"),
        (format_build_system("not a requirement"), "are invalid"),
        (format_build_system("tool @ https://example.org/tool.zip"), "tool by URL"),
    ],
)
def test_invalid_build_requirements_name_the_sdist(tmp_path, pyproject, message):
    (tmp_path / "pyproject.toml").write_text(pyproject)
    with pytest.raises(ResolutionError, match=f"demo-1.0.tar.gz.*{message}"):
        read_build_requirements(tmp_path, "demo-1.0.tar.gz", ())


def test_tools_are_independent_of_the_stack_and_old_setuptools_gets_wheel(index, loopback_clients):
    for name, version in [("setuptools", "59.0"), ("setuptools", "65.0"), ("setuptools", "80.0"), ("wheel", "1.0")]:
        index.publish(name, version)
    publish_sdist(index, "old", create_setuptools_files("old", ["setuptools<60"]))
    publish_sdist(index, "new", create_setuptools_files("new"))
    lock = resolve_lock(StackRequest(packages=("new", "old", "setuptools==65.0")), loopback_clients)
    assert list(map(get_tool_versions, lock.sdists)) == [{"setuptools": "80.0"}, {"setuptools": "59.0", "wheel": "1.0"}]
    assert (lock.packages["setuptools"], "wheel" in lock.packages) == ("65.0", False)


def test_a_cycle_or_a_missing_tool_fails_the_lock(index, loopback_clients):
    index.publish("setuptools", "80.0")
    for name, tool in [("first", "second"), ("second", "first"), ("third", "absent")]:
        publish_sdist(index, name, create_setuptools_files(name, [tool]))
    with pytest.raises(ResolutionError, match=r"cycle: first-1\.0\.tar\.gz -> second-1\.0\.tar\.gz -> first"):
        resolve_lock(StackRequest(packages=("first",)), loopback_clients)
    with pytest.raises(ResolutionError, match=r"(?s)build tools of third-1\.0\.tar\.gz.*absent"):
        resolve_lock(StackRequest(packages=("third",)), loopback_clients)


def test_migration_keeps_versions_and_digests_but_an_upgrade_of_tools_changes_the_digest(index, loopback_clients):
    index.publish("setuptools", "80.0")
    index.publish("dependency", "1.0")
    publish_sdist(index, "demo", create_setuptools_files("demo"), requires=["dependency"])
    first = resolve_lock(StackRequest(packages=("demo",)), loopback_clients)
    released = remove_build_tools(first)
    index.publish("setuptools", "81.0")
    index.publish("dependency", "2.0")
    migrated = migrate_lock(released, loopback_clients)
    assert get_tool_versions(migrated.sdists[0]) == {"setuptools": "81.0"}
    assert (migrated.digest, migrated.packages) == (released.digest, released.packages)
    assert remove_build_tools(migrated) == released
    assert migrate_lock(migrated, loopback_clients) is migrated
    assert resolve_lock(StackRequest(packages=("demo", "dependency==1.0")), loopback_clients).digest != first.digest


def test_a_released_lock_keeps_its_digest_and_is_never_rendered_without_tools():
    migrated = Lock.load(REPOSITORY / "stacks/tensorflow-1.15.5-cu10.0/lock.json")
    released = remove_build_tools(migrated)
    assert (released.digest, migrated.digest) == (RELEASED_DIGEST, RELEASED_DIGEST)
    assert "build_tools" not in released.model_dump_json()
    assert "migrated" not in released.model_dump_json()
    with pytest.raises(InputError, match=r"no build tools for gast-0\.2\.2\.tar\.gz"):
        render_files("stack", released, "debian", {})
