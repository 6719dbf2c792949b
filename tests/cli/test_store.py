import os
import time

from tests.support.driver import USE_GPU
from tests.support.project import TINY_STACK, wait_until
from tests.support.store import add_user_files, list_files
from tests.support.store_fixture import SITE_PACKAGES, add_wheel_metadata, create_zip

HOST = "runtime: host"


def test_stacks_share_files_and_each_wheel_is_fetched_once(project, index, private_store):
    shared = index.publish("shared", "1.0")
    index.publish("own", "1.0")
    project.env["UV_DEFAULT_INDEX"] = f"{index.url}/simple"
    rows = "stacks: {a: {packages: [shared]}, b: {packages: [shared, own]}}"
    project.write_spec(rows, HOST, "workloads: {hello: python -c 'import shared'}")
    project.env["ENVBUILDER_CACHE"] = str(private_store.with_name("locking"))
    project.run_cli("lock")
    project.env["ENVBUILDER_CACHE"] = str(private_store)
    index.requests.clear()
    project.run_cli("run")
    assert index.requests.count(("GET", shared)) == 1
    first, second = private_store.glob("stacks/*/env/lib/python3.*/site-packages/shared/__init__.py")
    assert first.samefile(second)
    assert first.stat().st_mode & 0o222 == 0
    index.fixed_response = (500, b"")
    project.run_cli("run", "--rerun")  # a warm store needs no index


def test_gc_keeps_what_is_in_use(project, private_store, tmp_path):
    project.write_workloads(HOST, waits=f"touch {tmp_path}/in; until [ -e {tmp_path}/go ]; do sleep 0.1; done")
    running = project.start_cli("run")
    wait_until((tmp_path / "in").exists)
    assert "in use" in project.run_cli("gc").stdout
    (tmp_path / "go").touch()
    running.communicate(timeout=120)
    assert running.returncode == 0

    assert "kept tiny" in project.run_cli("gc", "--older-than", "7").stdout
    assert "would remove tiny" in project.run_cli("gc", "--dry-run").stdout
    project.run_cli("run", "--rerun", "--workload", "waits")
    project.run_cli("gc")
    assert sum(file.stat().st_size for file in private_store.rglob("*") if file.is_file()) < 2**20


def test_gc_removes_the_least_recently_used_first_and_reports_sizes(project, store_fixture):
    def run_gc(*arguments):
        lines = project.run_cli("gc", *arguments).stdout.replace("would remove", "removed").splitlines()
        return [line for line in lines if "of large files" not in line]  # two caches of negligible size

    project.env["ENVBUILDER_CACHE"] = str(store_fixture.store.root)
    shared = store_fixture.publish_wheel("shared", source="#" * 5_000_000)
    directories = {}
    for name, days in (("old", 30), ("middle", 10), ("new", 0)):
        directories[name] = store_fixture.install(
            shared, store_fixture.publish_wheel(name, source="#" * 2_000_000 + name), name=name
        ).parent
        os.utime(directories[name] / "installed", (0, time.time() - days * 86400))
    checkout = store_fixture.store.create_directory("git", "abc")
    for directory, size in (
        (store_fixture.store.create_directory("stacks", directories["old"].name, "builds"), 1_000_000),
        (checkout, 4_000_000),
    ):
        (directory / "file").write_bytes(bytes(size))
    os.utime(checkout, (0, time.time() - 20 * 86400))

    with store_fixture.store.create_scratch_directory():
        assert "kept the checkout abc: in use" in run_gc("--dry-run")
    planned = run_gc("--max-size", "12MB", "--dry-run")
    assert planned == [
        f"removed old ({directories['old'].name}): 3 MB",
        "removed the checkout abc: 4 MB",
        f"kept middle ({directories['middle'].name}): used 10 days ago",
        f"kept new ({directories['new'].name}): used 0 days ago",
        "Would free 7 MB and leave 9 MB.",
    ]
    assert run_gc("--max-size", "12MB") == [*planned[:-1], "Freed 7 MB; the store holds 9 MB."]
    assert run_gc("--older-than", "5", "--max-size", "1GiB")[-1] == "Freed 2 MB; the store holds 7 MB."
    assert [directory.exists() for directory in (*directories.values(), checkout)] == [False, False, True, False]
    store_fixture.install(shared)
    assert store_fixture.count_requests(shared) == 1
    assert "with its unit" in project.run_cli("gc", "--max-size", "50", status=2).stderr


def test_a_store_that_cannot_be_created_is_a_machine_error(project):
    project.write_spec(TINY_STACK, HOST, "workloads: {hello: echo}")
    project.env["ENVBUILDER_CACHE"] = f"{os.devnull}/store"
    result = project.run_cli("run", status=3)
    assert "Not a directory" in result.stdout + result.stderr


def test_releases_share_a_large_file_only_if_it_is_the_same(project, store_fixture):
    def install_library(name, last_byte):
        files = add_wheel_metadata(name, {"large.so": bytes(2**19) + last_byte})
        return (
            store_fixture.install(
                store_fixture.publish_file(f"{name}-1.0-py3-none-any.whl", create_zip(files)), name=name
            )
            / SITE_PACKAGES
            / "large.so"
        )

    first, same, other = install_library("first", b"a"), install_library("same", b"a"), install_library("other", b"b")
    assert (first.samefile(same), first.samefile(other), other.read_bytes()[-1:]) == (True, False, b"b")
    project.env["ENVBUILDER_CACHE"] = str(store_fixture.store.root)
    project.run_cli("gc")
    assert not list(store_fixture.store.root.glob("packages/*"))


def test_gc_leaves_only_lock_files_and_the_users_own(project, driver, tmp_path):
    """The store is the project directory, so `stacks/` has both kinds of entries."""
    root = project.directory = tmp_path / "project"  # a store's path cannot have a space
    project.env["ENVBUILDER_CACHE"] = str(root)
    driver.set_gpus("sm_89")
    project.write_file("train.py", USE_GPU)
    project.write_workloads(HOST, train="python train.py")
    user_files = {*add_user_files(root, tmp_path / "elsewhere")[1:], root / "train.py", root / "matrix.yaml"}
    project.run_cli("run")
    project.run_cli("doctor", "--cpu-only", "--", "true")
    project.run_cli("gc")
    outputs = {*list_files(root / name) for name in ("stacks/tiny", "results", "report")}
    assert root / "stacks/tiny/lock.json" in outputs
    assert user_files <= list_files(root)
    remaining = list_files(root) - user_files - outputs - {root / ".envbuilder-store/envbuilder.lock"}
    assert {(file.parent, file.stat().st_size) for file in remaining} == {(root / "locks", 0)}
