"""Faults in a fake of CuPy, which cannot run without a GPU. numpy and SciPy share its interface."""

import sys
from types import SimpleNamespace

import numpy as np
import scipy.sparse
from driver import create_library_faults, run_with_fault


class DeviceArray(np.ndarray):
    device = SimpleNamespace(compute_capability="86")

    def get(self):
        return np.asarray(self)


def on_device(function):
    return lambda *arrays: function(*arrays).view(DeviceArray)


def elementwise_kernel(inputs, outputs, operation, name):
    return on_device(lambda x: eval(operation.partition("=")[2], {"sin": np.sin, "x": x}))


def csr_matrix(arrays, shape):
    return SimpleNamespace(dot=on_device(scipy.sparse.csr_matrix(arrays, shape=shape).dot))


cupy = SimpleNamespace(
    ndarray=DeviceArray,
    asarray=np.asarray,
    dot=on_device(np.dot),
    fft=SimpleNamespace(rfft=on_device(np.fft.rfft)),
    linalg=SimpleNamespace(inv=on_device(np.linalg.inv)),
    ElementwiseKernel=elementwise_kernel,
    get_default_memory_pool=lambda: SimpleNamespace(total_bytes=lambda: 4096),
)
cupyx = SimpleNamespace(scipy=SimpleNamespace(sparse=SimpleNamespace(csr_matrix=csr_matrix)))
sys.modules.update({"cupy": cupy, "cupyx": cupyx, "cupyx.scipy.sparse": cupyx.scipy.sparse})

run_with_fault(
    {
        **create_library_faults(cublas=(cupy, "dot"), cusolver=(cupy.linalg, "inv")),
        "cpu-fall-back": lambda: setattr(cupy, "dot", np.dot),
        "fake-gpu": lambda: None,
    }
)
