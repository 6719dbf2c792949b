"""One checked call from CuPy into each CUDA library."""

import os
from typing import Any, List

import cupy
import cupyx.scipy.sparse

import cuda_libs
import cuda_libs_reference as problems
import harness
import reference
from cuda_libs import Call


def multiply_sparse(values: Any, columns: Any, row_starts: Any, dense: Any) -> Any:
    return cupyx.scipy.sparse.csr_matrix((values, columns, row_starts), shape=(problems.SIZE,) * 2).dot(dense)


def compiled_wave(values: Any) -> Any:
    return cupy.ElementwiseKernel("float32 x", "float32 y", "y = sin(x) * x + x", "wave")(values)


# No cuDNN: it is an optional extra that CuPy's own functions do not use, and CuPy 14 dropped it.
CALLS = {
    "cublas": Call(problems.product, cupy.dot),
    "cufft": Call(problems.real_fft, cupy.fft.rfft),
    "cusparse": Call(problems.sparse_product, multiply_sparse),
    "cusolver": Call(problems.inverse, cupy.linalg.inv),
    "nvrtc": Call(problems.wave, compiled_wave),
}


def compute(library: str, device: str, inputs: List[reference.Array]) -> cuda_libs.Result:
    result = CALLS[library].function(*map(cupy.asarray, inputs))
    harness.require(isinstance(result, cupy.ndarray), f"CuPy computed on cpu instead of {device}")
    evidence = f"the result of the {library} call was a CuPy array on sm_{result.device.compute_capability}"
    return cuda_libs.Result(result.get(), evidence, cupy.get_default_memory_pool().total_bytes())


def run(device: str, variant: str) -> harness.Outcome:
    # A kernel cached by an earlier run would bypass NVRTC.
    os.environ["CUPY_CACHE_IN_MEMORY"] = "1"
    return cuda_libs.check(CALLS, compute, device, variant)


if __name__ == "__main__":
    harness.main(run, list(CALLS))
