"""Each built-in model passes on a working stack, and fails for the expected reason on a broken one."""

import subprocess
from collections.abc import Callable
from typing import Any

import pytest

from envbuilder.facts.workloads import load_builtin_workloads
from envbuilder.util.files import WORKLOADS_DIRECTORY
from tests.frameworks.workloads.runner import CPU_VARIANTS, Runner

IMPLEMENTATIONS = {
    implementation.file: implementation
    for name, workload in load_builtin_workloads().items()
    if name != "cuda-libs"
    for implementation in workload.implementations
}
TENSORFLOW_FILES = ["bidaf_tf1.py", "bidaf_tf2.py"]
TORCH_FILES = [file for file in IMPLEMENTATIONS if file not in TENSORFLOW_FILES]


@pytest.mark.parametrize(
    ("file", "variant", "stack"),
    [
        *((file, variant, "") for file in IMPLEMENTATIONS for variant in CPU_VARIANTS[file]),
        ("edge_loader_dgl.py", "workers", "torch-dgl2"),
    ],
)
def test_passes_on_the_cpu(run: Runner, file: str, variant: str, stack: str) -> None:
    report = run(file, variant, stack=stack).assert_passed()
    assert 0 < report["last_loss"] < report["first_loss"]
    assert report["seconds"] > 0
    assert report["peak_memory_bytes"] > 20 * 2**20
    assert (report["gpu_evidence"], report["peak_gpu_memory_bytes"]) == (None, None)


@pytest.mark.parametrize("file", IMPLEMENTATIONS)
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("wrong-forward", "wrong outputs: relative error"),
        ("wrong-gradient", "wrong gradient of"),
        ("nan", "NaN or infinity in the outputs"),
        ("no-update", "the loss did not fall"),
    ],
)
def test_a_broken_framework_fails(run: Runner, file: str, fault: str, reason: str) -> None:
    assert run(file, fault=fault).get_failed_check().startswith(reason)


@pytest.mark.parametrize("file", IMPLEMENTATIONS)
def test_falling_back_to_the_cpu_fails(run: Runner, file: str) -> None:
    assert "computed on cpu instead of cuda" in run(file, fault="cpu-fall-back", device="cuda").get_failed_check()


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("nan-gradient", "NaN or infinity in the gradient of"),
        ("nan-update", "the loss is NaN or infinite at training step 2"),
    ],
)
def test_a_nan_after_the_forward_pass_fails(run: Runner, fault: str, reason: str) -> None:
    assert run("bidaf_torch.py", fault=fault).get_failed_check().startswith(reason)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("no-exclusion", "a buys edge is excluded, repeated or not in the graph"),
        ("other-seeds", "the positive edges are not the seed edges"),
        ("small-fan-out", "the fan-out over buys is not 4"),
        ("large-fan-out", "the fan-out over buys is not 4"),
    ],
)
def test_a_wrong_sample_fails(run: Runner, fault: str, reason: str) -> None:
    assert run("edge_loader_dgl.py", fault=fault).get_failed_check() == f"wrong sample: {reason}"


@pytest.mark.parametrize("file", TORCH_FILES)
def test_other_rounding_passes_and_tf32_is_off_only_for_the_comparison(run: Runner, file: str) -> None:
    result = run(file, fault="rounding")
    result.assert_passed()
    compared, _, trained = result.output.partition("relative error")
    assert "rounded to float32" in compared and "rounded to TF32" not in compared
    assert "rounded to TF32" in trained and "rounded to float32" not in trained


@pytest.mark.parametrize("file", ["rscnn_torch.py", "bidaf_torch.py", "bidaf_tf2.py"])
def test_a_cudnn_variant_fails_without_cudnn(run: Runner, file: str) -> None:
    [variant] = IMPLEMENTATIONS[file].gpu_only
    assert "did not run on cuDNN" in run(file, variant).get_failed_check()


def test_tf1_cudnn_lstm_on_the_cpu_raises_tensorflows_own_error(run: Runner) -> None:
    result = run("bidaf_tf1.py", "cudnn-lstm")
    assert (result.status, result.report) == (1, None)
    assert "No OpKernel was registered to support Op 'CudnnRNN" in result.output


@pytest.mark.parametrize("file", TENSORFLOW_FILES)
def test_cudnn_lstm_passes_on_a_fake_gpu_with_cudnns_weight_layout(run: Runner, file: str) -> None:
    report = run(file, "cudnn-lstm", fault="fake-gpu", device="cuda").assert_passed()
    assert "CudnnRNN" in report["gpu_evidence"]
    assert report["peak_gpu_memory_bytes"] == 4096


def test_one_op_placed_on_the_cpu_fails(run: Runner) -> None:
    result = run("bidaf_tf1.py", "cudnn-lstm", fault="fake-gpu-but-softmax", device="cuda")
    assert result.get_failed_check() == "TensorFlow computed on cpu instead of cuda: Softmax"


@pytest.mark.parametrize(
    ("branch", "close_values"),
    [("relu(values)", [1e-6, 1.0]), ("maximum(values, 0)", [1.0, 1.000001])],
)
def test_a_draw_with_a_tie_is_skipped(
    installed_stack: Callable[[str], Any], branch: str, close_values: list[float]
) -> None:
    script = f"""
import numpy, reference
draws = iter([{close_values}, [2.0, 2.0]])
def draw(random):
    values = numpy.array(next(draws))
    return reference.Problem({{}}, {{"values": values}}, lambda parameters: reference.{branch})
print(reference.draw_without_ties(draw).batch["values"].tolist())
"""
    stack = installed_stack("torch-dgl")
    output = subprocess.check_output([stack.python, "-Bc", script], cwd=WORKLOADS_DIRECTORY, env=stack.env, text=True)
    assert output == "[2.0, 2.0]\n"
