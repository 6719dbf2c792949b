"""Checks that need a real GPU. They use nvcc and the frameworks of TEST_GPU_PYTHON, and download nothing."""

import os
import subprocess
import sys

import pytest

from envbuilder.analysis.prediction.predictor import predict_workload
from envbuilder.execution.gpus import list_visible_gpus
from envbuilder.execution.launcher import Launcher
from envbuilder.execution.probe import run_probe
from envbuilder.execution.runtimes.host import HostRuntime
from envbuilder.store.store import Store
from tests.support.nvcc import read_stack_binaries

pytestmark = pytest.mark.gpu

PYTHON = os.environ.get("TEST_GPU_PYTHON", sys.executable)
KERNEL = """
#include <unistd.h>
__global__ void set(int *pointer) { *pointer = 7; }
int main(int count, char **) {
    int devices, *pointer, answer = 7;
    cudaGetDeviceCount(&devices);
    if (count > 1) {
        answer = 0;
        cudaMalloc(&pointer, 4);
        set<<<1, 1>>>(pointer);
        cudaMemcpy(&answer, pointer, 4, cudaMemcpyDeviceToHost);
    }
    usleep(300000);
    return answer != 7;
}
"""
# For each framework: code that only queries the GPU, and code that computes on it.
FRAMEWORKS = {
    "torch": ("import torch; torch.cuda.synchronize()", "import torch; print(torch.ones(9, device='cuda').sum())"),
    "tensorflow": (
        "import tensorflow as tf; tf.config.list_logical_devices()",
        "import tensorflow as tf; print(tf.reduce_sum(tf.ones((99, 99)) @ tf.ones((99, 99))))",
    ),
    "jax": ("import jax; jax.devices()", "import jax; print(jax.numpy.ones(99).sum())"),
    "cupy": ("import cupy; cupy.cuda.Device().synchronize()", "import cupy; print(cupy.ones(9).sum())"),
}


@pytest.fixture(scope="module")
def gpus():
    visible_gpus = list_visible_gpus()
    assert visible_gpus, "these checks need an NVIDIA GPU"
    return visible_gpus


@pytest.fixture
def doctor(project, gpus):
    project.env = dict(os.environ)

    def run_doctor(*arguments):
        results = project.get_results("--interpreter", PYTHON, *arguments, command="doctor", status=None)
        return {(result["workload"], result["state"], result["reason"]) for result in results if result["gpu"]}

    return run_doctor


def get_only_state(states):
    [(_, state, _)] = states
    return state


def test_the_probe_runs_on_the_host(gpus, tmp_path):
    assert [run_probe(Launcher(Store(tmp_path), HostRuntime()), gpu) for gpu in gpus] == [None] * len(gpus)


def test_the_probe_runs_in_a_container(gpus, docker, tmp_path):
    assert [run_probe(Launcher(Store(tmp_path), docker), gpu) for gpu in gpus] == [None] * len(gpus)


def test_the_workloads_pass(doctor):
    states = doctor()
    if not states:
        pytest.skip("this interpreter has no framework")
    assert [state for state in states if state[1] != "pass"] == []


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_only_computing_on_the_gpu_is_evidence(doctor, framework):
    if subprocess.run([PYTHON, "-c", f"import importlib.util as u; exit(not u.find_spec({framework!r}))"]).returncode:
        pytest.skip(f"this interpreter has no {framework}")
    query_code, compute_code = FRAMEWORKS[framework]
    assert get_only_state(doctor("--", "python", "-c", query_code)) == "unknown"
    assert get_only_state(doctor("--", "python", "-c", compute_code)) == "pass"


def test_each_predicted_verdict_matches_the_gpu(gpus, nvcc, tmp_path):
    """Build one kernel for every target that nvcc supports, as machine code and as PTX."""
    gpu, mismatches = gpus[0], {}
    env = dict(os.environ, CUDA_VISIBLE_DEVICES=gpu.uuid)
    for number in nvcc.list_targets():
        for code in (f"sm_{number}", f"compute_{number}"):
            program = nvcc.build(tmp_path / code, [f"compute_{number}:{code}"], KERNEL, shared=False)
            verdict = predict_workload(read_stack_binaries(program), gpu.arch, gpu.driver).verdict
            succeeds = subprocess.run([program, "launch"], env=env).returncode == 0
            without_jit = subprocess.run(
                [program, "launch"], env=env | {"CUDA_DISABLE_PTX_JIT": "1", "CUDA_CACHE_DISABLE": "1"}
            )
            observed = "works" if without_jit.returncode == 0 else "slow-start" if succeeds else "fails"
            if verdict != observed:
                mismatches[code] = verdict, observed
    assert mismatches == {}


def test_a_native_program_leaves_evidence_only_if_it_launches(doctor, project, gpus, nvcc):
    number = gpus[0].arch[3:]
    nvcc.build(project.directory / "a.out", [f"compute_{number}:sm_{number}"], KERNEL, shared=False)
    assert get_only_state(doctor("--", "./a.out")) == "unknown"
    assert get_only_state(doctor("--", "./a.out", "launch")) == "pass"
