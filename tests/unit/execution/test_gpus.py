"""GPU discovery through nvidia-ml-py, against the stub driver."""

import ctypes
import secrets
import subprocess

import pynvml
import pytest

from envbuilder.errors import MachineError
from envbuilder.execution.gpus import list_visible_gpus
from envbuilder.facts.gpus import get_first_driver, parse_architecture
from tests.support.driver import format_uuid

PROCESS_KINDS = ("Compute", "MPSCompute", "Graphics")
NOT_SUPPORTED, NO_PERMISSION, UNKNOWN = 3, 4, 999


@pytest.fixture
def discover(driver, monkeypatch):
    """Load the stub into this process, and return the visible GPUs and the messages about skipped ones."""

    def discover_gpus(**variables):
        for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):
            monkeypatch.delenv(name, raising=False)
        for name, value in {"LD_LIBRARY_PATH": str(driver.directory), **variables}.items():
            monkeypatch.setenv(name, value)
        # dlopen would return an earlier test's library for the same path.
        library = (driver.directory / "libnvidia-ml.so.1").copy(driver.directory / f"{secrets.token_hex()}.so")
        monkeypatch.setattr(pynvml, "nvmlLib", ctypes.CDLL(str(library)))
        monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
        messages = []
        return list_visible_gpus(messages.append), messages

    return discover_gpus


def break_function(driver, name, status):
    """Make the NVML function return `status`, or with None remove it."""
    driver.remove_functions(name) if status is None else driver.write_setting(name, str(status))


each_failure = pytest.mark.parametrize("status", [None, NOT_SUPPORTED, NO_PERMISSION, UNKNOWN, 12345])


@each_failure
@pytest.mark.parametrize(
    "function",
    [
        "nvmlInitWithFlags",
        "nvmlSystemGetDriverVersion",
        "nvmlDeviceGetCount_v2",
        "nvmlDeviceGetHandleByIndex_v2",
        "nvmlDeviceGetCudaComputeCapability",
        "nvmlDeviceGetUUID",
        "nvmlDeviceGetMaxMigDeviceCount",
        "nvmlDeviceGetMigDeviceHandleByIndex",
    ],
)
def test_a_required_function_that_fails_is_named(driver, discover, function, status):
    driver.set_gpus("sm_90")
    driver.write_setting("mig-0", "1")
    break_function(driver, function, status)
    name = function.removesuffix("_v2").removesuffix("WithFlags")
    with pytest.raises(MachineError, match=f"{name} failed: .*--cpu-only"):
        discover()


@each_failure
@pytest.mark.parametrize(
    "function",
    [
        "nvmlDeviceGetName",
        "nvmlDeviceGetMigMode",
        "nvmlSystemGetProcessName",
        *(f"nvmlDeviceGet{kind}RunningProcesses_v3" for kind in PROCESS_KINDS),
    ],
)
def test_an_optional_function_may_fail(driver, discover, function, status):
    driver.set_gpus("sm_89")
    driver.write_setting("busy-0")
    break_function(driver, function, status)
    [gpu], messages = discover()
    assert (gpu.uuid, gpu.arch, gpu.list_compute_pids(), messages) == (format_uuid(0), "sm_89", [4242], [])


def test_a_device_name_may_be_invalid_utf8(driver, discover):
    (driver.directory / "gpus").write_bytes(format_uuid(0).encode() + b"|\xf8\x95|8|9")
    [gpu], _ = discover()
    assert gpu.name == "NVIDIA GPU"


@pytest.mark.parametrize(
    ("absent_versions", "expected"),
    [([], [4242, 5001]), (["_v3"], [4242, 5001]), (["_v3", "_v2"], [4242, 5001]), (["_v3", "_v2", ""], [])],
)
def test_jobs_are_listed_by_any_version_of_the_query(driver, discover, absent_versions, expected):
    driver.set_gpus("sm_75")
    for setting in ("busy-0", "mps-0", "client-0"):
        driver.write_setting(setting)
    driver.remove_functions(
        *(f"nvmlDeviceGet{kind}RunningProcesses{suffix}" for kind in PROCESS_KINDS for suffix in absent_versions)
    )
    [gpu], _ = discover()
    assert gpu.list_compute_pids() == expected


def test_an_mps_server_is_a_job_only_through_its_clients(driver, discover):
    driver.set_gpus("sm_90")
    driver.write_setting("mps-0")
    [gpu], _ = discover()
    assert gpu.list_compute_pids() == []
    driver.write_setting("client-0")
    assert gpu.list_compute_pids() == [5001]


def test_an_mps_server_is_recognised_without_nvml_process_names(driver, discover):
    driver.set_gpus("sm_90")
    driver.remove_functions("nvmlSystemGetProcessName")
    command = ["nvidia-cuda-mps-server"]
    with subprocess.Popen(command, executable="cat", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdin.write(b"started\n")
        server.stdin.flush()
        server.stdout.readline()
        driver.write_setting("busy-0", str(server.pid))
        [gpu], _ = discover()
        assert gpu.list_compute_pids() == []
    assert gpu.list_compute_pids() == [server.pid]


@pytest.mark.parametrize(("setting", "fix"), [("forbidden", "/dev/dxg"), ("lost", "Reboot"), ("mig", "disable MIG")])
def test_an_unusable_gpu_is_named_and_does_not_stop_the_others(driver, discover, setting, fix):
    driver.set_gpus("sm_89", "sm_89", "sm_90")
    driver.write_setting(f"{setting}-1")
    gpus, [message] = discover()
    assert [gpu.index for gpu in gpus] == [0, 2]
    assert message.startswith("Skipped GPU 1") and fix in message
    driver.write_setting(f"{setting}-0")
    driver.write_setting(f"{setting}-2")
    with pytest.raises(MachineError, match=r"No GPU can be used.*GPU 0.*GPU 1.*GPU 2"):
        discover()


@pytest.mark.parametrize("setting", ["forbidden", "lost"])
def test_ordinals_do_not_count_a_gpu_that_cuda_cannot_open(driver, discover, setting):
    driver.set_gpus("sm_89", "sm_89", "sm_90")
    driver.write_setting(f"{setting}-0")
    driver.write_setting("reversed")
    assert [(gpu.index, gpu.ordinal) for gpu in discover()[0]] == [(1, 0), (2, 1)]
    assert [gpu.index for gpu in discover(CUDA_VISIBLE_DEVICES="0")[0]] == [2]
    assert [gpu.index for gpu in discover(CUDA_VISIBLE_DEVICES="0", CUDA_DEVICE_ORDER="PCI_BUS_ID")[0]] == [1]
    assert [gpu.index for gpu in discover(CUDA_VISIBLE_DEVICES=f"{format_uuid(0)},{format_uuid(2)}")[0]] == [2]
    for selection in ("2", format_uuid(0)):
        with pytest.raises(MachineError, match="Skipped GPU 0"):
            discover(CUDA_VISIBLE_DEVICES=selection)


def test_mig_instances_replace_their_gpu(driver, discover):
    driver.set_gpus("sm_90", "sm_90")
    driver.write_setting("mig-1", "2")
    assert [gpu.uuid for gpu in discover()[0]] == [format_uuid(0), "MIG-1-0", "MIG-1-1"]
    assert [gpu.uuid for gpu in discover(CUDA_VISIBLE_DEVICES="MIG-1-1")[0]] == ["MIG-1-1"]


def test_recent_and_future_architectures_are_parsed():
    assert {parse_architecture(name) for name in ("sm_107", "sm_107a", "10.7", "compute_107f", "Rubin")} == {"sm_107"}
    assert get_first_driver("sm_107") == "615"
    assert [parse_architecture(name) for name in ("sm_108", "14.0")] == ["sm_108", "sm_140"]
    with pytest.raises(ValueError, match="no GPU has"):
        parse_architecture("11.8")
