"""One checked call from torch into each CUDA library."""

import os
from typing import Any, List

import torch

import cuda_libs
import cuda_libs_reference as problems
import harness
import harness_torch
import reference
from cuda_libs import Call

RELEASE = harness.release(torch.__version__)
# TorchScript profiles a function's first runs before it compiles it.
RUNS_UNTIL_FUSED = 4
WAVE_IN_CUDA = "template <typename T> T wave(T x) { return ::sin(x) * x + x; }"


def convolve(images: torch.Tensor, filters: torch.Tensor) -> torch.Tensor:
    if images.is_cuda:
        harness.require(torch.backends.cudnn.is_acceptable(images), "the convolution did not run on cuDNN")
    return torch.nn.functional.conv2d(images, filters)


def compute_real_fft(signals: torch.Tensor) -> torch.Tensor:
    return torch.fft.rfft(signals) if RELEASE >= (1, 8) else torch.rfft(signals, 1)


def multiply_sparse(values: Any, columns: Any, row_starts: Any, dense: torch.Tensor) -> torch.Tensor:
    """Multiply in the COO layout, which every release has and dispatches to cuSPARSE."""
    row_lengths = (row_starts[1:] - row_starts[:-1]).tolist()
    rows = [row for row, length in enumerate(row_lengths) for _ in range(length)]
    indices = torch.tensor([rows, columns.tolist()], device=values.device)
    return torch.mm(torch.sparse_coo_tensor(indices, values, (problems.SIZE,) * 2, device=values.device), dense)


def compute_wave(x: torch.Tensor) -> torch.Tensor:
    return torch.sin(x) * x + x


def compute_compiled_wave(values: torch.Tensor) -> torch.Tensor:
    if not values.is_cuda:
        return compute_wave(values)
    if RELEASE >= (1, 12):
        from torch.cuda import jiterator

        # A kernel cached by an earlier run would bypass NVRTC.
        os.environ["USE_PYTORCH_KERNEL_CACHE"] = "0"
        return jiterator._create_jit_fn(WAVE_IN_CUDA)(values)
    scripted = torch.jit.script(compute_wave)
    results = [scripted(values) for _ in range(RUNS_UNTIL_FUSED)]
    fused = "TensorExprGroup" in str(torch.jit.last_executed_optimized_graph())
    harness.require(fused, "TorchScript compiled no kernel, so NVRTC did not run")
    return results[-1]


CALLS = {
    "cublas": Call(problems.product, torch.mm),
    "cudnn": Call(problems.convolution, convolve),
    "cufft": Call(problems.real_fft, compute_real_fft),
    "cusparse": Call(problems.sparse_product, multiply_sparse),
}
# Before 1.8, both depend on the build: MAGMA may invert, and TorchScript may compile nothing.
if RELEASE >= (1, 8):
    CALLS["cusolver"] = Call(problems.inverse, torch.inverse)
    CALLS["nvrtc"] = Call(problems.wave, compute_compiled_wave)
# From 1.9 one Cholesky factor always comes from cuSOLVER, whereas the inverse follows changing heuristics.
if RELEASE >= (1, 9):
    CALLS["cusolver"] = Call(problems.cholesky_factor, torch.linalg.cholesky)


def compute(library: str, device: str, inputs: List[reference.Array]) -> cuda_libs.Result:
    with harness_torch.without_tf32():
        result = CALLS[library].function(*(torch.from_numpy(array).to(device) for array in inputs))
    harness_torch.require_device(result, device)
    values = harness_torch.to_array(result)
    if device == "cpu":
        return cuda_libs.Result(values)
    evidence = f"the result of the {library} call was a CUDA tensor on {torch.cuda.get_device_name(0)}"
    return cuda_libs.Result(values, evidence, torch.cuda.max_memory_allocated())


def run(device: str, variant: str) -> harness.Outcome:
    return cuda_libs.check(CALLS, compute, device, variant)


if __name__ == "__main__":
    harness.main(run, cuda_libs.variants(CALLS))
