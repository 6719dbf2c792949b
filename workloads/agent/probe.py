"""Verify that a job can read the store, write a result and launch a kernel, before any stack is installed.

usage: python probe.py TOKEN_FILE RESULT_FILE [ARCH]
       python probe.py --order         prints the GPUs' UUIDs in CUDA's enumeration order
"""

import ctypes
import sys
from typing import Any

EXPECTED_VALUE = 0xC0DA
CAPABILITY_ATTRIBUTES = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR
# Every driver accepts this PTX version, and JIT-compiles it for any GPU.
PTX = b"""
.version 3.2
.target sm_30
.address_size 64
.visible .entry write_value(.param .u64 destination)
{
    .reg .b32 %%r<2>;
    .reg .b64 %%rd<3>;
    ld.param.u64 %%rd1, [destination];
    cvta.to.global.u64 %%rd2, %%rd1;
    mov.u32 %%r1, %d;
    st.global.u32 [%%rd2], %%r1;
    ret;
}
""" % (EXPECTED_VALUE,)


class CudaDriver:
    def __init__(self) -> None:
        try:
            self.library = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            sys.exit(f"libcuda.so.1 cannot be loaded: {error}")
        self.call("cuInit", 0)

    def call(self, function: str, *arguments: Any) -> None:
        status = getattr(self.library, function)(*arguments)
        if status:
            name = ctypes.c_char_p()
            self.library.cuGetErrorName(status, ctypes.byref(name))
            sys.exit("{} returned {} ({})".format(function, (name.value or b"an error").decode(), status))

    def query(self, result_type: Any, function: str, *arguments: Any) -> Any:
        """Call `function` with a pointer to a new `result_type` as its first argument, and return that result."""
        result = result_type()
        self.call(function, ctypes.byref(result), *arguments)
        return result


def launch_kernel(arch: str) -> None:
    driver = CudaDriver()
    device = driver.query(ctypes.c_int, "cuDeviceGet", 0)
    major, minor = (
        driver.query(ctypes.c_int, "cuDeviceGetAttribute", attribute, device).value
        for attribute in CAPABILITY_ATTRIBUTES
    )
    if f"sm_{major}{minor}" != arch:
        sys.exit(f"the job received the wrong GPU: sm_{major}{minor} instead of {arch}")
    driver.call("cuCtxSetCurrent", driver.query(ctypes.c_void_p, "cuDevicePrimaryCtxRetain", device))
    module = driver.query(ctypes.c_void_p, "cuModuleLoadData", PTX)
    kernel = driver.query(ctypes.c_void_p, "cuModuleGetFunction", module, b"write_value")
    pointer = driver.query(ctypes.c_uint64, "cuMemAlloc_v2", ctypes.c_size_t(4))
    driver.call("cuMemsetD32_v2", pointer, 0, ctypes.c_size_t(1))
    parameters = (ctypes.c_void_p * 1)(ctypes.addressof(pointer))
    driver.call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, None, parameters, None)
    driver.call("cuCtxSynchronize")
    if driver.query(ctypes.c_uint32, "cuMemcpyDtoH_v2", pointer, ctypes.c_size_t(4)).value != EXPECTED_VALUE:
        sys.exit("the kernel ran but wrote a wrong value")


def print_device_order() -> None:
    driver = CudaDriver()
    for ordinal in range(driver.query(ctypes.c_int, "cuDeviceGetCount").value):
        device = driver.query(ctypes.c_int, "cuDeviceGet", ordinal)
        print(bytes(driver.query(ctypes.c_ubyte * 16, "cuDeviceGetUuid", device)).hex())


def main(token_file: str, result_file: str, arch: str = "") -> None:
    if arch:
        launch_kernel(arch)
    try:
        with open(token_file, "rb") as token, open(result_file, "wb") as result:
            result.write(token.read())
    except OSError as error:
        sys.exit(f"the store cannot be used: {error}")


if __name__ == "__main__":
    if sys.argv[1:] == ["--order"]:
        print_device_order()
    else:
        main(*sys.argv[1:])
