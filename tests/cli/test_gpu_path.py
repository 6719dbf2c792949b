"""GPU runs against the stub driver."""

import shlex
import sys
from pathlib import Path

import pytest

from tests.support.driver import USE_GPU, format_uuid
from tests.support.project import read_log

HOST = "runtime: host"
TRAIN = "echo device=$CUDA_VISIBLE_DEVICES; python train.py"


@pytest.fixture(autouse=True)
def train(project):
    project.write_file("train.py", USE_GPU)


def get_states(results):
    return {result["arch"]: result["state"] for result in results}


def test_a_pass_belongs_to_the_gpu_that_it_ran_on(project, driver):
    driver.set_gpus("sm_89", "sm_90")
    project.write_workloads(HOST, arch="sm_75, sm_89", train=f"env; {TRAIN}")
    results = project.get_results()
    assert get_states(results) == {"sm_75": "unknown", "sm_89": "pass", "sm_90": "pass"}
    run = results[1]["gpu"]
    assert run["device"] == {"name": "NVIDIA GeForce RTX 4060", "driver": "580.65.06"}
    assert run["libraries"] == [str(driver.directory / "libcuda.so.1")]
    for line in (
        f"device={format_uuid(0)}",
        "TF_FORCE_GPU_ALLOW_GROWTH=true",
        "PREALLOCATE=false",
        "CUDA_CACHE_PATH=/",
    ):
        assert line in read_log(run)
    # The CPU reference run failed only because it had no GPU, so sm_75 stays unknown.
    assert results[0]["cpu"]["status"] == "fail"


def test_no_pass_without_evidence(project, driver):
    driver.set_gpus("sm_89", "sm_90")
    query_code = "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)"
    fork_code = "import multiprocessing as m; p = m.Process(target=exec, args=[open('train.py').read()]); p.start()"
    project.write_file("lazy/torch.py", "")
    project.write_workloads(
        HOST,
        idle="true",
        looks=f'python -c "{query_code}"',
        framework_only_opens_it=f"cd lazy; python -c {shlex.quote('import torch' + USE_GPU)}",
        takes_another_gpu="CUDA_VISIBLE_DEVICES=1 python train.py",
        crashes_then_falls_back="python -c 'import train; raise ValueError' || true",
        grandchild="sh -c 'PYTHONPATH=. python train.py'",
        forked_child=f'python -c "{fork_code}"',
    )
    results = project.get_results_by_workload("--arch", "sm_89")
    assert [name for name, result in results.items() if result["state"] == "pass"] == ["grandchild", "forked_child"]
    assert (results["idle"]["state"], results["idle"]["gpu"]["gpu_evidence"]) == ("unknown", None)
    assert "nothing showed that it used the GPU" in results["idle"]["reason"]


def test_a_python_from_outside_the_stack_fails(project, driver):
    driver.set_gpus("sm_89")
    project.env["PATH"] = f"{Path(sys.executable).parent}:{project.env['PATH']}"
    project.write_workloads(HOST, by_path=f"{sys.executable} train.py", users_own_tool="pytest --version")
    results = project.get_results_by_workload(status=1)
    assert "not the stack's" in results["by_path"]["reason"]
    assert results["users_own_tool"]["state"] == "fail"


def test_a_run_applies_only_to_the_gpus_that_it_can_use(project, driver):
    driver.set_gpus("sm_89")
    project.write_workloads(HOST, "gpu_wait: 0", train=TRAIN)
    assert get_states(project.get_results()) == {"sm_89": "pass"}
    assert get_states(project.get_results("--cpu-only")) == {"sm_89": "unknown"}
    assert get_states(project.get_results(command="report")) == {"sm_89": "pass"}
    driver.write_setting("busy-0")
    assert get_states(project.get_results("--rerun", status=3)) == {"sm_89": "unknown"}


def test_a_new_driver_invalidates_cached_results(project, driver):
    driver.set_gpus("sm_89")
    project.write_workloads(HOST, train={"run": TRAIN, "inputs": ["train.py"]})
    first = project.get_results()[0]["gpu"]
    assert project.get_results()[0]["gpu"] == first
    driver.write_setting("driver", "590.44.01")
    assert project.get_results()[0]["gpu"]["device"]["driver"] == "590.44.01"


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"CUDA_VISIBLE_DEVICES": format_uuid(1)[:10]}, ["sm_90"]),
        ({"CUDA_VISIBLE_DEVICES": "1,7,0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, ["sm_90"]),
        ({"CUDA_VISIBLE_DEVICES": "1"}, ["sm_89"]),
        ({"CUDA_VISIBLE_DEVICES": ""}, []),
    ],
)
def test_cuda_visible_devices_is_read_as_cuda_reads_it(project, driver, variables, expected):
    driver.set_gpus("sm_89", "sm_90")
    driver.write_setting("reversed")
    project.env |= variables
    project.write_workloads(HOST, train=TRAIN)
    assert [result["arch"] for result in project.get_results() if result["gpu"]] == expected


def test_all_gpus_run_concurrently_with_one_job_each(project, driver, tmp_path):
    driver.set_gpus("sm_89", "sm_89")
    # A job fails if its GPU is in use, and waits until both GPUs have had one.
    barrier_script = (
        f'test -n "$CUDA_VISIBLE_DEVICES" || exit 0; cd {tmp_path}; mkdir "now-$CUDA_VISIBLE_DEVICES" || exit 1; '
        'touch "had-$CUDA_VISIBLE_DEVICES"; until [ $(ls -d had-* | wc -l) = 2 ]; do sleep 0.05; done; '
        'rmdir "now-$CUDA_VISIBLE_DEVICES"; cd -; python train.py'
    )
    project.write_workloads(HOST, **{f"job{index}": {"run": barrier_script, "timeout": 120} for index in range(5)})
    assert [result["state"] for result in project.get_results()] == ["pass"] * 5


def test_a_busy_gpu_is_waited_for(project, driver):
    driver.set_gpus("sm_89")
    driver.write_setting("busy-0")
    project.write_workloads(HOST, train=TRAIN)
    process = project.start_cli("run")
    assert any("waiting up to 300 s" in line for line in process.stderr)
    (driver.directory / "busy-0").unlink()
    process.communicate(timeout=300)
    assert get_states(project.get_results(command="report")) == {"sm_89": "pass"}


def test_a_gpu_that_stays_busy_is_skipped_and_named(project, driver):
    driver.set_gpus("sm_89", "sm_90")
    for setting in ("busy-0", "busy-1", "desktop-1"):
        driver.write_setting(setting)
    project.write_workloads(HOST, "gpu_wait: 1", train=TRAIN)
    results = project.get_results()
    assert get_states(results) == {"sm_89": "unknown", "sm_90": "pass"}
    assert "Skipped GPU 0 (NVIDIA GeForce RTX 4060, sm_89): process 4242" in results[0]["reason"]


def test_a_broken_host_is_one_error_before_any_download(project, driver, private_store):
    driver.set_gpus("sm_89")
    driver.write_setting("broken-0")
    project.write_workloads(HOST, arch="sm_75, sm_89", one=TRAIN, two=TRAIN)
    assert project.run_cli("run", status=3).stdout.count("nvidia_uvm") == 1
    assert {result["state"] for result in project.get_results(status=3)} == {"error"}
    assert not [
        name
        for name in (".envbuilder-store/conda", ".envbuilder-store/uv", "stacks")
        if (private_store / name).exists()
    ]


def test_a_driver_that_does_not_start_is_never_a_silent_cpu_run(project, driver):
    driver.write_setting("nvml-error", "18")
    project.write_workloads(HOST, train="true")
    assert "reboot" in project.run_cli("run", status=3).stderr
    assert get_states(project.get_results("--cpu-only")) == {"sm_89": "unknown"}


def test_a_gpu_that_breaks_during_a_job_is_not_blamed_on_the_stack(project, driver):
    driver.set_gpus("sm_89", "sm_90")
    marker = driver.directory / "broken-0"
    break_script = f'case "$CUDA_VISIBLE_DEVICES" in {format_uuid(0)}) touch {marker};; "") exit 0;; esac; false'
    project.write_workloads(HOST, train=break_script)
    assert get_states(project.get_results(status=3)) == {"sm_89": "error", "sm_90": "fail"}


def test_jobs_move_from_a_broken_gpu_to_another_of_its_architecture(project, driver):
    driver.set_gpus("sm_89", "sm_89")
    driver.write_setting("broken-0")
    project.write_workloads(HOST, one=TRAIN, two=TRAIN, three=TRAIN)
    assert all(f"device={format_uuid(1)}" in read_log(result["gpu"]) for result in project.get_results())


def test_expected_failures_and_unexpected_passes(project, driver):
    driver.set_gpus("sm_89")
    rules = "expect: [{arch: '>=8.0', packages: 'six<2', reason: known}]"
    project.write_workloads(HOST, rules, bad="false", good=TRAIN)
    table = project.run_json("run")
    assert [(result["state"], result["expected"]) for result in table["results"]] == [
        ("fail", "known"),
        ("pass", "known"),
    ]
    assert table["warnings"] == ["tiny good passed on sm_89, but is expected to fail (known)."]
