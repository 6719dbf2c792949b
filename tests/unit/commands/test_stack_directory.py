import pytest

from envbuilder.commands.stack_directory import list_drifted_files, write_stack_directory
from envbuilder.errors import InputError
from envbuilder.matrix.plan.request import StackRequest
from envbuilder.resolution.model import Lock, Wheel
from envbuilder.resolution.render import RENDERED_FILE_NAMES, render_files
from tests.support.store import read_tree


def make_lock(version, suffix="-py3-none-any.whl"):
    wheel = Wheel(name="six", version=version, file=f"six-{version}{suffix}", sha256="0" * 64, size=1)
    return Lock(request=StackRequest(), python="3.11.0", wheels=[wheel])


def render(lock):
    return render_files("tiny", lock, "debian:bookworm-slim", {})


OLD_LOCK, NEW_LOCK = make_lock("1.15.0"), make_lock("1.16.0")


@pytest.fixture(params=["with checksums", "without checksums"])
def directory(request, tmp_path):
    write_stack_directory(tmp_path / "tiny", OLD_LOCK, render)
    for name, text in render(OLD_LOCK).items() if request.param == "without checksums" else ():
        (tmp_path / "tiny" / name).write_text(text)
    return tmp_path / "tiny"


def assert_refused(directory, message):
    before = read_tree(directory.parent)
    with pytest.raises(InputError, match=message):
        write_stack_directory(directory, NEW_LOCK, render)
    assert read_tree(directory.parent) == before


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_own_files_are_replaced(directory, newline):
    for file in directory.iterdir():
        file.write_bytes(file.read_bytes().replace(b"\n", newline))
    assert list_drifted_files(directory, render(OLD_LOCK)) == []
    write_stack_directory(directory, NEW_LOCK, render)
    assert list_drifted_files(directory, render(NEW_LOCK)) == []


def test_own_files_are_recognized_without_their_lock(directory):
    (directory / "lock.json").unlink()
    write_stack_directory(directory, OLD_LOCK, render)
    assert Lock.load(directory / "lock.json") == OLD_LOCK


def test_files_without_checksums_may_list_an_sdist_among_the_wheels(directory):
    make_lock("1.15.0", ".tar.gz").save(directory / "lock.json")
    write_stack_directory(directory, NEW_LOCK, render)
    assert "six==1.16.0" in (directory / "wheels.txt").read_text()


@pytest.mark.parametrize("has_lock", [True, False])
@pytest.mark.parametrize("content", ["mine\n", ""])
def test_a_foreign_file_is_refused(directory, has_lock, content):
    if not has_lock:
        for file in directory.iterdir():
            file.unlink()
    for name in (*RENDERED_FILE_NAMES, "lock.json"):
        original = read_tree(directory).get(name)
        (directory / name).write_text(content)
        assert_refused(directory, f"{name} is (not envbuilder's|corrupt)")
        (directory / name).write_bytes(original) if original else (directory / name).unlink()


@pytest.mark.parametrize("name", ["Dockerfile", "wheels.txt"])
@pytest.mark.parametrize("has_lock", [True, False])
def test_an_edit_below_the_header_is_refused(directory, name, has_lock):
    with (directory / name).open("a") as file:
        file.write("# mine\n")
    if not has_lock:
        (directory / "lock.json").unlink()
    assert_refused(directory, "has edits that would be lost")


@pytest.mark.parametrize("name", ["Dockerfile", "lock.json"])
@pytest.mark.parametrize("is_dangling", [False, True])
def test_a_symbolic_link_is_not_replaced(directory, name, is_dangling):
    target = (directory / name).rename(directory.parent / "target")
    (directory / name).symlink_to(target.with_name("missing") if is_dangling else target)
    assert_refused(directory, f"{name} is (not a regular file|a symbolic link)")
