import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from envbuilder.errors import MachineError
from envbuilder.execution.gpus import Gpu
from envbuilder.execution.launcher import Launcher
from envbuilder.execution.probe import run_probe
from envbuilder.execution.runtimes.base import Mount, ProcessSpec
from envbuilder.execution.runtimes.docker import DockerRuntime
from envbuilder.store.store import Store
from envbuilder.util.progress import Progress
from tests.cli.test_gpu_path import TRAIN
from tests.cli.test_gpu_path import train as train
from tests.support.driver import format_uuid


def test_the_container_requests_its_gpu_by_uuid(docker):
    container = docker.create_container(
        ProcessSpec(["true"], {}, [Mount(Path("/usr"), target=Path("/mnt"))], Path("/"), 1, [format_uuid(3)])
    )
    container.remove()
    settings = container.attrs["HostConfig"]
    assert [(request["DeviceIDs"], request["Capabilities"]) for request in settings["DeviceRequests"]] == [
        ([format_uuid(3)], [["gpu"]])
    ]
    assert (settings["Privileged"], settings["NetworkMode"], settings["Mounts"][0]["ReadOnly"]) == (False, "none", True)


@pytest.mark.parametrize(("option", "user", "labels"), [("rootless", "0:0", []), ("selinux", None, ["label=disable"])])
def test_rootless_and_selinux_engines(docker, option, user, labels):
    engine = DockerRuntime(docker.base, Progress())
    engine._engine_info["SecurityOptions"] = [f"name={option}"]
    container = engine.create_container(ProcessSpec(["true"], {}, [], Path("/"), 1))
    container.remove()
    assert container.attrs["HostConfig"]["SecurityOpt"] == ["no-new-privileges", *labels]
    assert user in (None, container.attrs["Config"]["User"])


def test_an_engine_that_cannot_expose_the_gpu_is_an_error_with_its_fix(project, driver, docker, private_store):
    driver.set_gpus("sm_89")
    project.write_workloads(f"base: {docker.base}", train=TRAIN)
    [result] = project.get_results(status=3)
    assert (result["state"], result["cpu"]) == ("error", None)
    assert "NVIDIA Container Toolkit" in result["reason"] or shutil.which("nvidia-ctk")
    assert not list(private_store.glob("packages/*"))


def test_the_probe_launches_its_kernel_in_an_image_without_python(driver, docker, tmp_path):
    class StubDriverRuntime(DockerRuntime):
        extra_mounts = ()

        def run(self, process_spec):
            return super().run(replace(process_spec, gpu_uuids=(), mounts=[*process_spec.mounts, *self.extra_mounts]))

    driver.set_gpus("sm_89")
    engine = StubDriverRuntime(docker.base, Progress())
    launcher, gpu = Launcher(Store(tmp_path / "store"), engine), Gpu(0, format_uuid(0), "RTX 4060", "sm_89", "580")
    with pytest.raises(MachineError, match="libraries did not reach the job"):
        run_probe(launcher, gpu)
    engine.extra_mounts = [Mount(driver.directory, target=Path("/usr/lib/wsl/lib"))]
    run_probe(launcher, gpu)
    with pytest.raises(MachineError, match="received the wrong GPU"):
        run_probe(launcher, replace(gpu, arch="sm_90"))
