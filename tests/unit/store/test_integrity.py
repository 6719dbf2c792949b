"""A change that preserves a file's size and mtime is found, without reading unchanged files again."""

import base64
import hashlib
import json

import pytest

from envbuilder.store import checksums
from envbuilder.store.integrity import get_corruption_time, verify_stack
from envbuilder.store.manifest import get_manifest_file, verify_manifest, write_manifest
from tests.support.store import corrupt_file, remove_marks
from tests.support.store_fixture import SITE_PACKAGES, add_wheel_metadata, create_zip

CONTENTS = {"small.py": b"value = 1\n", "large.so": bytes(2**20)}


@pytest.fixture
def wheel(store_fixture):
    hashes = {name: base64.urlsafe_b64encode(hashlib.sha256(data).digest()) for name, data in CONTENTS.items()}
    record = "".join(f"{name},sha256={value.decode().rstrip('=')},\n" for name, value in hashes.items())
    files = add_wheel_metadata("widget", CONTENTS) | {"widget-1.0.dist-info/RECORD": record}
    return store_fixture.publish_file("widget-1.0-py3-none-any.whl", create_zip(files))


@pytest.mark.parametrize("name", CONTENTS)
@pytest.mark.parametrize("is_unmarked", [False, True])
def test_a_corrupt_file_is_replaced_in_old_and_new_stacks(store_fixture, wheel, name, is_unmarked):
    prefix = store_fixture.install(wheel)
    if is_unmarked:
        remove_marks(store_fixture.store.root)
    corrupt_file(prefix / SITE_PACKAGES / name)
    for packages in ([wheel, store_fixture.publish_wheel("other")], [wheel]):
        assert (store_fixture.install(*packages) / SITE_PACKAGES / name).read_bytes() == CONTENTS[name]
    assert store_fixture.count_requests(wheel) == 2
    assert get_corruption_time(prefix.parent)


def test_new_hard_links_cause_no_large_file_to_be_read(store_fixture, wheel, monkeypatch):
    read_files, compute_checksum = [], checksums._compute_checksum
    monkeypatch.setattr(checksums, "_compute_checksum", lambda file: read_files.append(file) or compute_checksum(file))
    prefix = store_fixture.install(wheel)
    store_fixture.install(wheel, store_fixture.publish_wheel("other"))
    store_fixture.install(wheel)
    assert "large.so" not in {file.name for file in read_files}
    read_files.clear()
    store_fixture.install(wheel)
    assert (read_files, get_corruption_time(prefix.parent)) == ([], "")


def test_a_full_check_finds_a_change_that_preserved_the_ctime(store_fixture, wheel):
    prefix = store_fixture.install(wheel)
    corrupt_file(file := prefix / SITE_PACKAGES / "large.so")
    # What a failing disk leaves: the recorded states are those of the corrupt file.
    for manifest_file in store_fixture.store.root.rglob("*.checksums"):
        manifest = json.loads(manifest_file.read_text())
        for entry in (entry for path, entry in manifest.items() if path.endswith(file.name)):
            entry[2] = file.stat().st_ctime_ns
        manifest_file.write_text(json.dumps(manifest))
    assert verify_manifest(prefix) is not None
    verify_stack(store_fixture.store, prefix.parent, "all")
    assert (store_fixture.install(wheel) / SITE_PACKAGES / "large.so").read_bytes() == CONTENTS["large.so"]


@pytest.mark.parametrize("part", ["site", "wheel"])
def test_a_corrupt_source_build_loses_its_manifest_and_its_bytecode(store_fixture, wheel, part):
    stack = store_fixture.install(wheel).parent
    build, bytecode = stack / "builds/host/slot/build", stack / "bytecode/host/module.pyc"
    for file in (build / "site/file", build / "wheel/file", bytecode):
        file.parent.mkdir(parents=True)
        file.write_text("content")
    write_manifest(build / "site")
    write_manifest(build / "wheel")
    verify_stack(store_fixture.store, stack)
    assert not get_corruption_time(stack)
    corrupt_file(build / part / "file")
    verify_stack(store_fixture.store, stack)
    assert (bool(get_corruption_time(stack)), verify_manifest(build / "site"), bytecode.exists()) == (True, None, False)
    assert get_manifest_file(stack / "env").exists()


@pytest.mark.parametrize("is_corrupt", [False, True])
def test_an_unmarked_conda_file_is_compared_with_its_hash_in_the_prefix(tmp_path, is_corrupt):
    entry = {"_path": "script", "sha256": "0" * 64, "sha256_in_prefix": hashlib.sha256(b"relocated").hexdigest()}
    (tmp_path / "env/conda-meta").mkdir(parents=True)
    (tmp_path / "env/conda-meta/a-1-0.json").write_text(json.dumps({"paths_data": {"paths": [entry]}}))
    (tmp_path / "env/script").write_text("relocated")
    write_manifest(tmp_path / "env")
    (tmp_path / "env.checksums").unlink()
    if is_corrupt:
        corrupt_file(tmp_path / "env/script")
    assert (verify_manifest(tmp_path / "env") is None) == is_corrupt
