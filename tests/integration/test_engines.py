"""Runtime-specific behaviour: selection, images, CDI devices and engine failures."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from envbuilder.errors import InputError, MachineError
from envbuilder.execution.runtimes import docker_endpoint
from envbuilder.execution.runtimes.apptainer import ApptainerRuntime
from envbuilder.execution.runtimes.owner import OWNER_LABEL, get_owner_label
from envbuilder.execution.runtimes.selection import select_engine, select_runtime
from envbuilder.store.store import Store
from envbuilder.util.progress import Progress
from tests.conftest import BASE_IMAGE, skip_or_fail
from tests.support.driver import USE_GPU, format_uuid
from tests.support.engines import Relay, write_cdi_file
from tests.support.project import is_running, read_log, wait_until
from tests.unit.execution.runtimes.test_launches import create_shell_spec
from tests.unit.execution.runtimes.test_owner import capture_output, get_exited_owner_label

on_engines = pytest.mark.parametrize("runtime", ["docker", "podman"], indirect=True)


def test_auto_selects_podman_before_apptainer_unless_the_base_is_a_path(set_up_runtime, monkeypatch, tmp_path):
    set_up_runtime("apptainer")
    set_up_runtime("podman")
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.setenv("DOCKER_CONTEXT", "default")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    monkeypatch.setattr(docker_endpoint, "SYSTEM_SOCKET", tmp_path / "none.sock")
    assert select_runtime("auto", BASE_IMAGE, Progress()).name == "podman"
    assert select_engine("auto", BASE_IMAGE, Progress()).name == "podman"
    assert select_runtime("auto", "./base.sif", Progress()).name == "apptainer"
    with pytest.raises(InputError, match="only the apptainer runtime"):
        select_runtime("podman", "./base.sif", Progress()).prepare_system()
    with pytest.raises(InputError, match="neither an image file nor a sandbox"):
        select_runtime("apptainer", str(tmp_path), Progress()).prepare_system()
    with pytest.raises(InputError, match="Docker or Podman"):
        select_engine("apptainer", BASE_IMAGE, Progress())


def test_podman_builds_and_runs_a_stacks_whole_image(project, set_up_runtime):
    project.write_workloads(
        f"runtime: podman\nbase: {set_up_runtime('podman')}", where="python -c 'import six; print(six)'"
    )
    assert "/opt/stack/lib" in read_log(project.get_results("--images", "--build-network", "host")[0]["cpu"])


def test_podman_and_apptainer_pull_once_and_then_need_no_registry(set_up_runtime, registry, tmp_path, monkeypatch):
    if "TEST_ENGINES" not in os.environ:
        skip_or_fail("the Podman of .ci/daemonless, which trusts a registry on loopback")
    monkeypatch.setenv("APPTAINER_NO_HTTPS", "true")
    set_up_runtime("apptainer")
    name, podman = f"{registry}/base:1", select_engine("podman", set_up_runtime("podman"), Progress())
    podman.tag(podman.prepare_system().digest, name)
    podman.push(name)
    capture_output("podman", "untag", podman.prepare_system().digest, name)
    assert select_engine("podman", name, Progress()).get_pinned_base().startswith(f"{name}@sha256:")
    store = Store(tmp_path / "store")
    pulled = ApptainerRuntime(name, Progress(), store).prepare_system()
    assert Path(pulled.image).is_relative_to(store.root)

    shutil.rmtree(tmp_path / "registry")
    node = ApptainerRuntime(name, Progress(), store)
    assert (node.prepare_system(), node.run(create_shell_spec("cat /etc/debian_version")).status) == (pulled, 0)
    assert ApptainerRuntime(pulled.image, Progress(), store).prepare_system() == pulled
    for runtime in (node, podman):
        with pytest.raises(MachineError, match="base:2 is unavailable"):
            runtime.prepare_system(f"{registry}/base:2")
    assert len(list(store.root.glob("images/*.sif"))) == 1


def test_apt_without_network_is_a_machine_error(runtime_instance, monkeypatch):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{closed_port.getsockname()[1]}")
        with pytest.raises(MachineError, match="Failed to fetch"):
            runtime_instance.prepare_system(apt=["sl"])


@pytest.fixture(params=["podman", "docker"])
def with_cdi(request, project, set_up_runtime, monkeypatch, tmp_path_factory):
    """An engine that reads CDI files from a directory: its name, and that directory."""
    directory = tmp_path_factory.mktemp("cdi")
    (directory / "cdi").mkdir()

    def export(name, value):
        project.env[name] = value
        monkeypatch.setenv(name, value)

    set_up_runtime(request.param)
    if request.param == "podman":
        (directory / "override.conf").write_text(f'[engine]\ncdi_spec_dirs = ["{directory}/cdi"]\n')
        export("CONTAINERS_CONF_OVERRIDE", str(directory / "override.conf"))
        yield "podman", directory / "cdi"
        return
    dockerd = os.environ.get("TEST_CDI_DOCKERD") or skip_or_fail("TEST_CDI_DOCKERD, a dockerd 25 or later")
    capture_output("docker", "save", f"--output={directory}/base.tar", BASE_IMAGE)
    export("DOCKER_HOST", f"unix://{directory}/socket")
    settings = {"hosts": [os.environ["DOCKER_HOST"]], "features": {"cdi": True}, "cdi-spec-dirs": [f"{directory}/cdi"]}
    settings |= {"bridge": "none", "iptables": False, "ip-forward": False, "ip-masq": False}
    settings |= {"data-root": f"{directory}/data", "exec-root": f"{directory}/x", "pidfile": f"{directory}/pid"}
    (directory / "config.json").write_text(json.dumps(settings))
    with subprocess.Popen([dockerd, f"--config-file={directory}/config.json"]) as engine:
        try:
            wait_until(
                lambda: subprocess.run(["docker", "info"], capture_output=True).returncode == 0, timeout_seconds=60
            )
            capture_output("docker", "load", f"--input={directory}/base.tar")
            yield "docker", directory / "cdi"
        finally:
            engine.terminate()
    shutil.rmtree(directory, ignore_errors=True)


def test_gpus_are_passed_by_cdi(project, driver, with_cdi):
    name, cdi_directory = with_cdi
    driver.set_gpus("sm_89")
    project.write_file("train.py", USE_GPU)
    project.write_workloads(f"runtime: {name}\nbase: {BASE_IMAGE}", train={"run": "python train.py", "cpu": False})
    [result] = project.get_results(status=3)
    assert (result["state"], "NVIDIA Container Toolkit" in result["reason"]) == ("error", True)

    write_cdi_file(cdi_directory, driver, map(format_uuid, range(3)))
    assert project.get_results()[0]["state"] == "pass"
    engine, list_devices = (
        select_runtime(name, BASE_IMAGE, Progress()),
        create_shell_spec("ls /dev | sed -n s/^stub-//p"),
    )
    assert engine.run(replace(list_devices, gpu_uuids=[format_uuid(0), format_uuid(2)])).output.split() == [
        format_uuid(0),
        format_uuid(2),
    ]
    assert engine.run(list_devices).output == ""

    # A driver update removes the files that the spec lists.
    write_cdi_file(
        cdi_directory, SimpleNamespace(directory=driver.directory / "libEGL_nvidia.so.570.86.10"), [format_uuid(0)]
    )
    [result] = project.get_results("--rerun", status=3)
    assert "The CDI spec is stale" in result["reason"] and "--images" not in result["reason"]


def test_apptainer_mounts_the_driver_and_selects_the_gpus(project, driver, set_up_runtime, tmp_path):
    """--nv mounts the libraries that ldconfig lists. The stub driver also needs its configuration file."""
    driver.set_gpus("sm_75", "sm_89")
    project.write_file("train.py", f"{USE_GPU}\nimport os; print(os.environ['CUDA_VISIBLE_DEVICES'])")
    job = {"run": "python train.py", "cpu": False}
    project.write_workloads(f"runtime: apptainer\nbase: {set_up_runtime('apptainer')}", train=job)
    assert "libraries did not reach the job" in project.get_results("--arch", "sm_89", status=3)[0]["reason"]

    (tmp_path / "ld.conf").write_text(str(driver.directory))
    capture_output("/sbin/ldconfig", "-X", "-i", "-f", tmp_path / "ld.conf", "-C", tmp_path / "ld.cache")
    ldconfig = tmp_path / "apptainer-bin/ldconfig"
    ldconfig.write_text(f'#!/bin/sh\nexec /sbin/ldconfig -C {tmp_path}/ld.cache "$@"\n')
    ldconfig.chmod(0o755)
    client = tmp_path / "apptainer-bin/apptainer"
    real = client.readlink()
    client.unlink()
    client.write_text(f'#!/bin/sh\nAPPTAINER_CONTAINLIBS={driver.directory}/gpus exec {real} "$@"\n')
    client.chmod(0o755)
    [result] = project.get_results("--arch", "sm_89")
    assert result["state"] == "pass"
    assert format_uuid(1) in read_log(result["gpu"])


def start_slow_job(project, runtime):
    seconds = f"780.{os.getpid()}"
    project.write_workloads(runtime, slow=f"sleep {seconds}")
    process = project.start_cli("run", "--json")
    wait_until(lambda: is_running(seconds))
    return process, seconds


def find_child(parent, *programs):
    children = [pid for file in Path(f"/proc/{parent}/task").glob("*/children") for pid in file.read_text().split()]
    [child_pid] = [int(pid) for pid in children if Path(f"/proc/{pid}/exe").resolve().name in programs]
    return child_pid


def assert_error_result(process):
    out, err = process.communicate(timeout=120)
    [result] = json.loads(out)["results"]
    assert (process.returncode, result["state"], result["cpu"]) == (3, "error", None), err


def test_a_docker_engine_that_dies_is_an_error_and_the_next_run_cleans_up(project, docker, tmp_path):
    relay = Relay(tmp_path / "sock", os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://"))
    project.env["DOCKER_HOST"] = f"unix://{tmp_path}/sock"
    process, seconds = start_slow_job(project, f"runtime: docker\nbase: {BASE_IMAGE}")
    relay.disconnect()
    assert_error_result(process)
    select_runtime("docker", BASE_IMAGE, Progress()).prepare_system()
    wait_until(lambda: not is_running(seconds), timeout_seconds=20)


@pytest.mark.parametrize(
    ("runtime", "part"), [("podman", "conmon"), ("podman", "podman"), ("apptainer", "starter")], indirect=["runtime"]
)
def test_a_part_of_the_runtime_that_dies_is_an_error(project, runtime, part):
    process, seconds = start_slow_job(project, runtime)
    client = find_child(process.pid, "podman", "starter")
    if part == "conmon":
        arguments = Path(f"/proc/{client}/cmdline").read_text().split("\0")
        name = next(word.removeprefix("--name=") for word in arguments if word.startswith("--name="))
        client = int(capture_output("podman", "inspect", "--format={{.State.ConmonPid}}", name))
    os.kill(client, signal.SIGKILL)
    assert_error_result(process)
    wait_until(lambda: not is_running(seconds), timeout_seconds=20)


@pytest.mark.skipif(not os.access("/dev/fuse", os.R_OK | os.W_OK), reason="without FUSE, no helper serves an image")
def test_an_unreadable_apptainer_image_is_an_error(project, set_up_runtime, tmp_path, monkeypatch):
    base = set_up_runtime("apptainer")
    monkeypatch.setenv("APPTAINER_MKSQUASHFS_ARGS", "-no-compression")
    capture_output("apptainer", "build", tmp_path / "base.sif", base if base.startswith("/") else f"docker://{base}")
    project.write_workloads(f"base: {tmp_path}/base.sif", waits="touch began; until [ -e lost ]; do :; done; perl -e 1")
    process = project.start_cli("run", "--json")
    wait_until((project.directory / "began").exists)
    os.kill(find_child(find_child(process.pid, "starter"), "squashfuse_ll", "squashfuse"), signal.SIGKILL)
    project.write_file("lost", "")
    assert_error_result(process)


@on_engines
def test_a_killed_run_leaves_no_container(project, runtime):
    def has_container():
        return f" {process.pid} " in capture_output(runtime.split()[1], "ps", "--all", "--format={{.Labels}}")

    process, _ = start_slow_job(project, runtime)
    assert has_container()
    process.kill()
    process.communicate()
    wait_until(lambda: not has_container(), timeout_seconds=60)


@on_engines
def test_only_containers_whose_owner_has_certainly_exited_are_removed(runtime_instance):
    def create_container(label):
        return capture_output(
            runtime_instance.name, "create", "--network=none", f"--label={OWNER_LABEL}={label}", BASE_IMAGE, "true"
        )

    exited_label = get_exited_owner_label()
    kept, orphan = (
        [
            create_container(get_owner_label()),
            create_container(f"another-{exited_label}"),
            create_container("unreadable"),
        ],
        create_container(exited_label),
    )
    runtime_instance.prepare_system()
    listed = capture_output(runtime_instance.name, "ps", "--all", "--quiet", "--no-trunc").split()
    subprocess.run([runtime_instance.name, "rm", *kept], capture_output=True)
    assert [container in listed for container in (*kept, orphan)] == [True, True, True, False]


def test_an_engine_that_cannot_mount_the_store_points_to_images_which_then_work(project, docker, private_store):
    """The store is a file system that only envbuilder's own mount namespace has."""
    if os.getuid():
        skip_or_fail("root")
    private_store.mkdir()
    project.write_workloads(f"runtime: docker\nbase: {BASE_IMAGE}", good="python -c 'import six'")

    def run(*arguments):
        unshare_prefix = [
            "unshare",
            "--mount",
            "sh",
            "-c",
            'mount -t tmpfs store "$ENVBUILDER_CACHE" && exec "$@"',
            "sh",
        ]
        command = [*unshare_prefix, sys.executable, "-m", "envbuilder", "run", "--json", *arguments]
        result = subprocess.run(command, cwd=project.directory, env=project.env, stdout=subprocess.PIPE)
        return json.loads(result.stdout)["results"][0]

    error_result = run()
    assert (error_result["state"], "pass --images" in error_result["reason"]) == ("error", True)
    assert run("--images", "--build-network", "host")["cpu"]["status"] == "pass"
