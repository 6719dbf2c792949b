"""The store deletes and overwrites only what it wrote, and `gc` frees all of that."""

import json
import os

import pytest

from envbuilder.errors import InputError
from envbuilder.store.garbage_collection import collect_garbage
from envbuilder.store.store import Store
from envbuilder.util.files import compute_digest
from envbuilder.util.store_layout.layout import PRIVATE_DIRECTORIES, PRIVATE_ROOT, claim_source_tree
from envbuilder.util.temporary_directory import create_scratch_directory, remove_tree
from tests.support.store import add_user_files, list_files, read_tree, remove_marks
from tests.support.store_fixture import SITE_PACKAGES


def run_gc(store, older_than_days=None, dry_run=False):
    return list(collect_garbage(store, older_than_days, None, dry_run, ()))


def list_non_lock_files(root):
    files = list_files(root) - {root / PRIVATE_ROOT / "envbuilder.lock"}
    return {file for file in files if file.parent != root / "locks" or file.lstat().st_size}


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)


@pytest.mark.parametrize("state", ["new", "used", "unmarked"])
def test_gc_frees_exactly_its_own_files(store_fixture, tmp_path, state):
    root, wheel = store_fixture.store.root, store_fixture.publish_wheel("widget")
    if state != "new":
        store_fixture.install(wheel)
    if state == "unmarked":
        remove_marks(root)
    user_files = add_user_files(root, tmp_path / "elsewhere")
    prefix = store_fixture.install(wheel)
    assert store_fixture.count_requests(wheel) == 1
    user_files.append(prefix.parent / "notes.txt")
    user_files[-1].write_text("{}")
    for name in PRIVATE_DIRECTORIES.keys() - {"scratch"}:
        (store_fixture.store.create_directory(name) / "file").touch()
    with store_fixture.store.create_scratch_directory() as scratch:
        (scratch / "file").touch()

    before = read_tree(root)
    run_gc(store_fixture.store, dry_run=True)
    assert {name: content for name, content in read_tree(root).items() if name in before} == before
    run_gc(store_fixture.store)
    assert list_non_lock_files(tmp_path) - set(user_files) <= {
        *list_files(root / "locks"),
        *root.glob(f"{PRIVATE_ROOT}/envbuilder.lock"),
        root / PRIVATE_ROOT / "owned/stacks" / prefix.parent.name,
    }
    assert all(path.is_symlink() or path.read_text() == "{}" for path in user_files)
    assert (store_fixture.install(wheel) / SITE_PACKAGES / "widget").is_dir()


@pytest.mark.parametrize("kind", ["directory", "file", "link"])
@pytest.mark.parametrize("name", ["stack", "package", "seal", "lock", "private"])
def test_a_conflicting_foreign_path_is_rejected(store_fixture, tmp_path, name, kind):
    wheel, root = store_fixture.publish_wheel("widget"), store_fixture.store.root
    stack, package = store_fixture.install(wheel).parent, store_fixture.store.claim_package_directory(wheel.sha256)
    run_gc(store_fixture.store)
    paths = {"stack": stack, "package": package, "seal": package.with_suffix(".seal")}
    path = (paths | {"lock": root / "locks/caches", "private": root / PRIVATE_ROOT})[name]
    remove_tree(path)
    file = {"directory": path / "env/data", "file": path, "link": tmp_path / "elsewhere/data"}[kind]
    write_files(file.parent, {file.name: "mine"})
    if kind == "link":
        path.symlink_to(file.parent)
    if (name, kind) == ("lock", "file"):  # it is only ever locked
        store_fixture.install(wheel)
    else:
        with pytest.raises(InputError, match=f"needs the path {path},"):
            store_fixture.install(wheel)
    if name not in ("lock", "private"):
        run_gc(store_fixture.store)
    assert (file.read_text(), os.path.lexists(path)) == ("mine", True)


def test_gc_frees_the_caches_of_an_unmarked_store(tmp_path):
    commit, slot, sha256, short = "a" * 40, "b" * 16, "a" * 64, "a" * 16
    own_files = {
        f"git/{commit}/setup.py": "",
        f"git/{sha256}/PKG-INFO": "",
        f"images/debian-{short}.sif": "image",
        f"stacks/{short}/bytecode/docker/module.pyc": "",
        f"packages/{sha256}/unfinished.py": "",
        "conda/repodata/3018e552.info.json": "{}",
        f"digests/{sha256}": sha256,
        "doctor/tmpiuzx5fyb/installed/command.cpu.log": "",
        f"driver/{short}/libcuda.so.1": "",
        f"facts-1/{sha256}.json": json.dumps({"name": "a", "version": "1", "file": "a.whl"}),
        "jit/host/index": "",
        f"probe/{short}/lib/ld-linux-x86-64.so.2": "",
        f"scratch/{'a' * 12}.lock": "",
        f"slurm/envbuilder-{'a' * 8}/tiny/sm_89/{'a' * 12}-{'a' * 8}/needs": "",
        "uv/CACHEDIR.TAG": "",
        "uv/simple-v28/pypi/six.rkyv": "",
        f"verify/pin-{short}/stacks/tiny/lock.json": "",
        f"workloads/{short}/harness.py": "",
        f"workloads/{short}/catalog.yaml": "",
    }
    locks = [f"{slot}.build", f"{compute_digest(slot, commit)[:16]}.built", f"debian-{short}.sif", f"{sha256}.fetch"]
    root = tmp_path / "store"
    write_files(root, own_files | {f"locks/{name}": "" for name in locks})
    remove_marks(root)
    user_files = set(add_user_files(root, tmp_path / "elsewhere")[1:])
    assert claim_source_tree(root / "git", commit) == root / "git" / commit
    run_gc(Store(root))
    assert list_non_lock_files(root) == user_files


@pytest.mark.parametrize("is_unmarked_store", [False, True])
def test_the_users_own_uv_cache_is_kept(tmp_path, monkeypatch, is_unmarked_store):
    files = {"uv/CACHEDIR.TAG": "", "uv/archive-v0/a/module.py": ""}
    write_files(tmp_path, files | {"locks/caches": ""})
    if is_unmarked_store:
        remove_marks(tmp_path)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    run_gc(Store(tmp_path))
    assert list_non_lock_files(tmp_path) == {tmp_path / name for name in files}


def test_a_foreign_directory_is_not_claimed_as_a_checkout(tmp_path):
    write_files(tmp_path, {f"git/{'a' * 40}/setup.py": "mine"})
    with pytest.raises(InputError, match="did not write"):
        claim_source_tree(tmp_path / "git", "a" * 40)


def test_a_stack_with_several_source_builds_is_in_use_only_while_one_is_locked(store_fixture):
    stack = store_fixture.install(store_fixture.publish_wheel("widget")).parent
    for path in ("first/tree", "first/build1", "second/tree", "second/build2"):
        (stack / "builds/host" / path).mkdir(parents=True)
    with store_fixture.store.lock("build2.built", shared=True):
        assert f"kept stack ({stack.name}): in use" in run_gc(store_fixture.store)
    run_gc(store_fixture.store)
    assert not stack.exists()


def test_only_abandoned_scratch_directories_are_removed(tmp_path):
    with create_scratch_directory(tmp_path) as abandoned:
        pass
    user_names = ["experiment", "a" * 12, "a" * 16, f"{abandoned.name}.bak"]
    write_files(tmp_path, {f"{name}/model.ckpt": "" for name in (abandoned.name, *user_names)})
    with create_scratch_directory(tmp_path) as live, create_scratch_directory(tmp_path):
        assert live.is_dir()
    assert sorted(os.listdir(tmp_path)) == sorted(user_names)
