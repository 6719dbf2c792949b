"""A stub of NVIDIA's driver; see stub_driver.c."""

import shutil

USE_GPU = """
import ctypes, sys
cuda = ctypes.CDLL("libcuda.so.1")
if cuda.cuInit(0):
    sys.exit("RuntimeError: No CUDA GPUs are available")
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
"""
MODELS = {"sm_75": "Tesla T4", "sm_89": "NVIDIA GeForce RTX 4060", "sm_90": "NVIDIA H100 80GB HBM3"}
MODELS |= {"sm_107": "NVIDIA Graphics Device", "sm_108": "NVIDIA Graphics Device", "sm_140": "NVIDIA Graphics Device"}


def format_uuid(index, machine="333344445555"):
    return f"GPU-{index}{index}abcdef-0000-1111-2222-{machine}"


class StubDriver:
    def __init__(self, library, directory, machine="333344445555"):
        self.directory = directory
        self.machine = machine
        directory.mkdir()
        for name in ("libnvidia-ml.so.1", "libcuda.so.1"):
            shutil.copy(library, directory / name)
        self.write_setting("driver", "580.65.06")

    def set_gpus(self, *archs):
        lines = [
            f"{format_uuid(index, self.machine)}|{MODELS[arch]}|{arch[3:-1]}|{arch[-1]}"
            for index, arch in enumerate(archs)
        ]
        self.write_setting("gpus", "\n".join(lines))

    def write_setting(self, name, text=""):
        (self.directory / name).write_text(text)

    def remove_functions(self, *names):
        """Make NVML lack these functions, as an older driver does, by changing their symbols."""
        library = self.directory / "libnvidia-ml.so.1"
        content = library.read_bytes()
        for name in names:
            assert f"{name}\0".encode() in content
            content = content.replace(f"{name}\0".encode(), f"_{name[1:]}\0".encode())
        library.write_bytes(content)
