"""Find the CUDA libraries that a process has loaded, and evidence that it has used a GPU."""

import contextlib
import os
import re
import sys
from typing import Any, Callable, Dict, Iterable, List, Set

_CUDA_LIBRARY = re.compile(
    r"/lib(cu(da|blas|dnn|fft|rand|solver|sparse|pti|tensor|file)|nvrtc|nvJitLink|nccl)[^/]*\.so"
)
# TensorFlow allocates this much scratch space when it initializes a GPU.
_TENSORFLOW_SCRATCH_BYTES = 1280
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76


def read_mapped_files(pid: "int | str") -> Set[str]:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/maps", "rb") as maps:
        return {os.fsdecode(line[line.index(b"/") :].rstrip(b"\n")) for line in maps if b"/" in line}
    return set()


def filter_cuda_libraries(files: Iterable[str]) -> List[str]:
    return sorted(path for path in files if _CUDA_LIBRARY.search(path))


def _measure_torch_bytes(torch: Any) -> int:
    # The program can reset the peak, but not the cumulative total.
    if hasattr(torch.cuda, "memory_stats"):
        byte_count = int(torch.cuda.memory_stats().get("allocated_bytes.all.allocated", 0))
    else:
        byte_count = int(torch.cuda.max_memory_allocated())
    # A build without kernels for this GPU can still allocate on it, catch the error and continue on the CPU.
    return byte_count if byte_count and (torch.ones(1, device="cuda") + 1).item() == 2 else 0


def _measure_tensorflow_bytes(tf: Any) -> int:
    if not tf.__version__.startswith("1.") and hasattr(tf.config.experimental, "get_memory_info"):
        return int(tf.config.experimental.get_memory_info("GPU:0")["peak"]) - _TENSORFLOW_SCRATCH_BYTES
    if tf.__version__.startswith("1."):
        config = tf.ConfigProto(allow_soft_placement=False)
        with tf.Graph().as_default(), tf.device("/gpu:0"), tf.Session(config=config) as session:
            return int(session.run(tf.contrib.memory_stats.MaxBytesInUse())) - _TENSORFLOW_SCRATCH_BYTES
    from tensorflow.python.eager import context

    return int(context.context().get_total_memory_usage("GPU:0")) - _TENSORFLOW_SCRATCH_BYTES


def _measure_jax_bytes(jax: Any) -> int:
    return sum(device.memory_stats()["peak_bytes_in_use"] for device in jax.devices("gpu"))


def _measure_cupy_bytes(cupy: Any) -> int:
    return int(cupy.get_default_memory_pool().total_bytes())


_ALLOCATORS: Dict[str, Callable[[Any], int]] = {
    "torch": _measure_torch_bytes,
    "tensorflow": _measure_tensorflow_bytes,
    "jax": _measure_jax_bytes,
    "cupy": _measure_cupy_bytes,
}


def _list_archs_with_context() -> List[str]:
    """Return the architectures of the GPUs on which this process has a context. This never calls cuInit."""
    import ctypes

    driver = ctypes.CDLL("libcuda.so.1")

    def query_integer(function: str, *arguments: int) -> int:
        result = ctypes.c_int(0)
        return 0 if getattr(driver, function)(ctypes.byref(result), *arguments) else result.value

    archs = []
    for device in range(query_integer("cuDeviceGetCount")):
        flags, active = ctypes.c_uint(0), ctypes.c_int(0)
        driver.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(active))
        current = ctypes.c_int(-1)
        driver.cuCtxGetDevice(ctypes.byref(current))
        if active.value or current.value == device:
            major, minor = (
                query_integer("cuDeviceGetAttribute", attribute, device)
                for attribute in (_CAPABILITY_MAJOR, _CAPABILITY_MINOR)
            )
            archs.append(f"sm_{major}{minor}")
    return archs


def find_gpu_use(files: Set[str]) -> List[Dict[str, str]]:
    archs = _list_archs_with_context() if any("/libcuda.so" in path for path in files) else []
    frameworks = [name for name in _ALLOCATORS if name in sys.modules]
    # A framework creates a context merely to query a GPU, so if one is loaded only its allocator is evidence.
    evidence = [] if frameworks else ["the process held a CUDA context"]
    for name in frameworks if archs else ():
        with contextlib.suppress(Exception):
            byte_count = _ALLOCATORS[name](sys.modules[name])
            if byte_count > 0:
                evidence.append(f"{name} allocated {byte_count:,} bytes on the GPU")
    return [{"arch": arch, "evidence": line} for arch in archs for line in evidence]
