"""Real CUDA binaries for tests, from NVIDIA's wheels or else the nvcc on PATH."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

from envbuilder.analysis.binaries.elf import read_library
from envbuilder.analysis.binaries.model import PackageFacts
from envbuilder.analysis.binaries.package import detect_cuda_version
from envbuilder.analysis.prediction.stack_binaries import StackBinaries

WHEELS = Path(sysconfig.get_path("purelib"), "nvidia/cu13")
KERNEL = "__global__ void fill_NAME(float *x) { x[threadIdx.x] = sinf(x[0]); }"


class Nvcc:
    @staticmethod
    def find_tool(program):
        return shutil.which(program, path=f"{WHEELS}/bin:{os.environ['PATH']}")

    def run_tool(self, program, *arguments):
        return subprocess.run(
            [self.find_tool(program), *arguments], check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    def list_targets(self):
        """Return nvcc's architecture numbers, including the `a` and `f` variants."""
        plain = re.findall(r"sm_(\d+)", self.run_tool("nvcc", "--list-gpu-code"))
        return plain + sorted(set(re.findall(r"'sm_(\d+[af])'", self.run_tool("nvcc", "--help"))))

    def build(self, output, targets, source=KERNEL, shared=True, options=(), objects=()):
        """Compile `source` for `targets` such as compute_80:sm_86. Each of `objects` links in one more fat binary."""
        code = output.with_name(f"{output.name}.cu")
        code.write_text(source.replace("NAME", re.sub(r"\W", "_", output.name)))
        flags = ["-gencode=arch={},code={}".format(*target.split(":")) for target in targets]
        flags += ["-Xcompiler=-fPIC", "-c" if output.suffix == ".o" else "-shared"] if shared else []
        self.run_tool("nvcc", *flags, *options, f"-L{WHEELS}/lib", "-o", output, code, *objects)
        return output


def read_stack_binaries(binary):
    library = read_library(binary, binary.name)
    package = PackageFacts(name="sample", version="1", cuda=detect_cuda_version([library]), libraries=(library,))
    return StackBinaries([package], {"sample": "1"}, complete=True)
