"""The commands and files of docs/tutorial.md, with the stub driver and stub releases of torch."""

import json
import subprocess
import sys
from pathlib import Path

from tests.contract.scenario import KERNEL_LIBRARY
from tests.support.markdown import extract_code_blocks
from tests.support.project import REPOSITORY

# The part of torch that the tutorial's train.py and the GPU evidence check call.
STUB_TORCH = """
import ctypes, types

driver = ctypes.CDLL("libcuda.so.1")
stats = {}
cuda = types.SimpleNamespace(is_available=lambda: driver.cuInit(0) == 0, memory_stats=lambda: stats)

class Tensor(float):
    def __add__(self, other):
        return Tensor(float(self) + other)

    def sum(self):
        return self

    def item(self):
        return float(self)

def ones(size, device):
    if device == "cuda":
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
        stats["allocated_bytes.all.allocated"] = 4 * size
    return Tensor(size)
"""


def test_the_tutorial_goes_from_spec_to_pin(project, driver, index):
    driver.set_gpus("sm_89")
    index.publish("numpy", "2.0.0")
    for version in ("2.4.1", "2.8.0"):
        index.publish("torch", version, tag="py3-none-linux_x86_64", source=STUB_TORCH, binaries=[KERNEL_LIBRARY])
    environment = project.env | {
        "PATH": f"{Path(sys.executable).parent}:{project.env['PATH']}",
        "UV_DEFAULT_INDEX": f"{index.url}/simple",
        "DOCKER_HOST": "unix:///none",  # `pin` builds no image without an engine
    }

    # A block is either commands, or a file whose first line is a comment with its name.
    for language, content in extract_code_blocks((REPOSITORY / "docs/tutorial.md").read_text()):
        if language == "sh":
            command = ["bash", "-e", "-c", content]
            process = subprocess.run(command, cwd=project.directory, env=environment, capture_output=True, text=True)
            assert process.returncode == 0, content + process.stdout + process.stderr
        else:
            project.write_file(content.splitlines()[0].removeprefix("# "), content)

    results = json.loads((project.directory / "report/results.json").read_text())["results"]
    passes = {(result["stack"], result["arch"]) for result in results if result["state"] == "pass"}
    assert passes == {("torch-2.4.1", "sm_89"), ("torch-2.8.0", "sm_89")}
    pin = json.loads((project.directory / "pinned/pin.json").read_text())
    assert (pin["stack"], pin["predicted"]) == ("torch-2.8.0", False)
