"""One checked call from JAX into each CUDA library."""

import re
from typing import Any, List

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import sparse

import cuda_libs
import cuda_libs_reference as problems
import harness
import reference
from cuda_libs import Call

WITHOUT_TF32 = jax.lax.Precision.HIGHEST
# XLA may generate its own kernel instead of a library call. These patterns find the call in the compiled program.
LIBRARY_MARKS = {
    "cublas": r"__cublas\$[\w$]+",
    "cudnn": r"__cudnn\$[\w$]+",
    "cufft": r"fft_type=RFFT",
    "cusparse": r'(?<=custom_call_target=")cusparse_\w+',
    "cusolver": r'(?<=custom_call_target=")cusolver_\w+',
    "ptxas": r"fusion(?=\()",
}


def multiply_sparse(values: Any, columns: Any, row_starts: Any, dense: Any) -> Any:
    """Multiply in the CSR format, which unlike BCOO is dispatched to cuSPARSE by default."""
    return sparse.CSR((values, columns, row_starts), shape=(problems.SIZE,) * 2) @ dense


CALLS = {
    # XLA may dispatch a real product to Triton, which has no complex numbers.
    "cublas": Call(problems.complex_product, lambda left, right: jnp.matmul(left, right, precision=WITHOUT_TF32)),
    "cudnn": Call(
        problems.convolution,
        lambda images, filters: jax.lax.conv(images, filters, (1, 1), "VALID", precision=WITHOUT_TF32),
    ),
    "cufft": Call(problems.real_fft, jnp.fft.rfft),
    "cusparse": Call(problems.sparse_product, multiply_sparse),
    "cusolver": Call(problems.inverse, jnp.linalg.inv),
    "ptxas": Call(problems.wave, lambda x: jnp.sin(x) * x + x),
}


def compute(library: str, device: str, inputs: List[reference.Array]) -> cuda_libs.Result:
    program = jax.jit(CALLS[library].function).lower(*inputs).compile()
    result = program(*inputs)
    [result_device] = result.devices()
    actual_device = "cuda" if result_device.platform == "gpu" else result_device.platform
    harness.require(actual_device == device, f"JAX computed on {actual_device} instead of {device}")
    values = np.asarray(result)
    if device == "cpu":
        return cuda_libs.Result(values)
    matches = re.findall(LIBRARY_MARKS[library], program.as_text())
    harness.require(matches, f"the program that XLA compiled does not use {library}")
    evidence = f"XLA's program holds {matches[0]}, and its result was on {result_device.device_kind}"
    return cuda_libs.Result(values, evidence, (result_device.memory_stats() or {}).get("peak_bytes_in_use"))


def run(device: str, variant: str) -> harness.Outcome:
    if device == "cpu":
        jax.config.update("jax_platforms", "cpu")
    return cuda_libs.check(CALLS, compute, device, variant)


if __name__ == "__main__":
    harness.main(run, cuda_libs.variants(CALLS))
