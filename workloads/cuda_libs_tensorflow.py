"""One checked call from TensorFlow 1 or 2 into each CUDA library."""

import os
from typing import Any, List

import tensorflow as tf

import cuda_libs
import cuda_libs_reference as problems
import harness
import harness_tensorflow
import reference
from cuda_libs import Call

RELEASE = harness.release(tf.__version__)
# The GPU kernel of each of these ops is a call into its library.
LIBRARY_OPS = {
    "cublas": "MatMul",
    "cudnn": "Conv2D",
    "cufft": "RFFT",
    "cusolver": "MatrixInverse",
    "cusparse": "TridiagonalSolve",
}


def convolve(images: Any, filters: Any) -> Any:
    """Convolve in NHWC, the only layout that the CPU kernel accepts."""
    result = tf.nn.conv2d(tf.transpose(images, [0, 2, 3, 1]), tf.transpose(filters, [2, 3, 1, 0]), [1] * 4, "VALID")
    return tf.transpose(result, [0, 3, 1, 2])


def wave(x: Any) -> Any:
    return tf.sin(x) * x + x


CALLS = {
    "cublas": Call(problems.product, tf.matmul),
    "cudnn": Call(problems.convolution, convolve),
    "cufft": Call(problems.real_fft, tf.signal.rfft),
    "cusolver": Call(problems.inverse, tf.linalg.inv),
}
# The product with a SparseTensor has a kernel of TensorFlow's own, and would prove nothing.
if RELEASE >= (1, 15):
    CALLS["cusparse"] = Call(problems.tridiagonal_solution, tf.linalg.tridiagonal_solve)
# Earlier builds use CUDA 10, whose conda package has no ptxas, and their XLA uses the driver's compiler instead.
if RELEASE >= (2, 4):
    CALLS["ptxas"] = Call(problems.wave, wave)


def compute_in_session(library: str, device: str, inputs: List[reference.Array]) -> cuda_libs.Result:
    """Feed `inputs` through placeholders, because TensorFlow would fold constants on the CPU."""
    with tf.Graph().as_default(), harness_tensorflow.without_tf32():
        placeholders = [tf.compat.v1.placeholder(array.dtype, array.shape) for array in inputs]
        result = CALLS[library].function(*placeholders)
        with harness_tensorflow.open_session(device) as session:
            values, ops, peak_bytes = harness_tensorflow.run_traced(session, result, dict(zip(placeholders, inputs)))
    op_types = harness_tensorflow.require_device(ops, LIBRARY_OPS[library], device)
    return cuda_libs.Result(values, harness_tensorflow.gpu_evidence(op_types, device), peak_bytes)


def compute_with_xla(library: str, device: str, inputs: List[reference.Array]) -> cuda_libs.Result:
    """Use a compiled function, which unlike a session's clusters fails if XLA cannot compile it."""
    compile_options = {"jit_compile" if RELEASE >= (2, 5) else "experimental_compile": True}
    result = tf.function(CALLS[library].function, autograph=False, **compile_options)(*map(tf.constant, inputs))
    op_types = harness_tensorflow.require_device([("XLA kernel", result.device)], "XLA", device)
    evidence = harness_tensorflow.gpu_evidence(op_types, device)
    return cuda_libs.Result(result.numpy(), evidence, harness_tensorflow.peak_eager_gpu_memory(device))


def compute(library: str, device: str, inputs: List[reference.Array]) -> cuda_libs.Result:
    return (compute_in_session if library in LIBRARY_OPS else compute_with_xla)(library, device, inputs)


def run(device: str, variant: str) -> harness.Outcome:
    if device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    return cuda_libs.check(CALLS, compute, device, variant)


if __name__ == "__main__":
    harness.main(run, cuda_libs.variants(CALLS))
