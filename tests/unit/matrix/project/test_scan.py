"""Which files are a project's inputs, how they are fingerprinted, and how they are copied."""

import json
import os
import shutil

import pytest

from envbuilder.execution.project_copy import copy_project
from envbuilder.matrix.project import fingerprints
from envbuilder.matrix.project.fingerprints import FingerprintCache
from envbuilder.matrix.project.project import Project
from envbuilder.matrix.project.scan import scan_pattern


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def scan_files(root):
    return dict(Project(root / "matrix.yaml").scan().iterate_files())


def test_generated_files_are_identified_by_content(tmp_path):
    generated = {
        "matrix.yaml": "",
        "stacks/a/lock.json": '{"format": 1, "request": {}}',
        "stacks/a/wheels.txt": "# Written by envbuilder from lock.json",
        "results/a/stack.json": '{"format": 1, "request_digest": ""}',
        "results/a/w.cpu.log": "",
        "results/a/w.sm_89-0123abcd.json": "",
        "report/.envbuilder": "envbuilder writes index.html, table.md and its logs here.",
        "report/index.html": "",
        f"report/logs/{'a' * 20}.txt": "",
        "pinned/pin.json": json.dumps({"lock_digest": "", "files": {"workloads/a.py": "", "Dockerfile": ""}}),
        "pinned/workloads/a.py": "",
        "venv/pyvenv.cfg": "",
        "src/__pycache__/a.pyc": "",
    }
    user_files = (
        "stacks/a/notes.txt stacks/x.py results/a/x.py report/plots.py pinned/x.py deploy/stack.json deploy/x.py"
    )
    user_files += " board/pin.json board/x.py lock/lock.json config/model.cpu.json"
    write_files(tmp_path, generated | dict.fromkeys(user_files.split(), "{}"))
    assert set(scan_files(tmp_path)) == set(user_files.split())


def test_gitignore_rules_apply_as_in_git(tmp_path):
    rules = "*.py[cod]\n/top\nlogs/\nout/*\n!out/keep\ndocs/**/*.png\n\\#literal\n"
    ignored = "a.pyc top x/logs/a out/a docs/a/b.png #literal x/local"
    kept = "a.py x/top logs out/keep b.png local"
    write_files(
        tmp_path, dict.fromkeys(f"{ignored} {kept}".split(), "") | {".gitignore": rules, "x/.gitignore": "local"}
    )
    assert set(scan_files(tmp_path)) == {*kept.split(), ".gitignore", "x/.gitignore"}


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.py", ".h.py a.py"),
        ("**/*.py", ".h.py a.py src/b.py src/sub/c.py"),
        ("./src/", "src/b.py src/sub/c.py src/sub/d.txt"),
        ("s*/sub", "src/sub/c.py src/sub/d.txt"),
        ("src/**/*.txt", "src/sub/d.txt"),
        (".", ".h.py a.py src/b.py src/sub/c.py src/sub/d.txt"),
        ("../e.py", "../e.py"),
        ("absent/*", ""),
    ],
)
def test_a_pattern_matches_files_and_whole_directories(tmp_path, pattern, expected):
    root = tmp_path / "project"
    write_files(root, dict.fromkeys([".h.py", "a.py", "src/b.py", "src/sub/c.py", "src/sub/d.txt", "../e.py"], ""))
    (root / "src/loop").symlink_to(root / "src")
    assert list(scan_pattern(root, pattern, ())) == expected.split()


def test_the_stat_cache_skips_unchanged_files_and_detects_an_edit_that_keeps_size_and_mtime(tmp_path, monkeypatch):
    def compute_fingerprints():
        cache = FingerprintCache(root, tmp_path / "cache.json")
        result = dict(cache.compute_fingerprints(scan_files(root)))
        cache.save()
        return result

    root, hashed, hash_file = tmp_path / "project", [], FingerprintCache._hash_file
    monkeypatch.setattr(fingerprints, "_TIMESTAMP_RESOLUTION_NS", -(10**9))
    monkeypatch.setattr(
        FingerprintCache, "_hash_file", lambda self, name, size: hashed.append(name) or hash_file(self, name, size)
    )
    write_files(root, {"a": "1", "b": "1"})
    before, status = compute_fingerprints(), (root / "b").stat()
    while (root / "b").stat().st_ctime_ns == status.st_ctime_ns:
        (root / "b").write_text("2")
        os.utime(root / "b", ns=(status.st_atime_ns, status.st_mtime_ns))
    after = compute_fingerprints()
    assert (hashed, after["a"] == before["a"], after["b"] == before["b"]) == (["a", "b", "b"], True, False)


def test_a_copy_links_the_directories_that_exceed_its_budget(tmp_path):
    root, copy = tmp_path / "project", tmp_path / "copy"
    names = ["train.py", "src/model.py", "data/labels", *(f"data/images/{number}" for number in range(30))]
    write_files(root, dict.fromkeys(names, "x"))
    copy_project(Project(root / "matrix.yaml").scan(), root, copy, root, budget=20)
    assert [path.relative_to(copy).as_posix() for path in copy.rglob("*") if path.is_symlink()] == ["data/images"]
    assert all((copy / name).read_text() == "x" for name in names)


def test_a_copy_tolerates_an_excluded_file_that_vanishes(tmp_path, monkeypatch):
    def remove_and_copy(source, target):
        source.unlink()
        shutil.copyfile(source, target)

    root = tmp_path / "project"
    write_files(root, {".a.envbuilder-draft": ""})
    monkeypatch.setattr(shutil, "copy2", remove_and_copy)
    copy_project(Project(root / "matrix.yaml").scan(), root, tmp_path / "copy", root)
    assert list((tmp_path / "copy").iterdir()) == []
