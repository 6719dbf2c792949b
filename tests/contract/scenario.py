"""The commands whose --json output is in release_0_1_0/json/. The tests run them again with the current code."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.driver import USE_GPU

RELEASE_DIRECTORY = Path(__file__).with_name("release_0_1_0")
# Built by nvcc 13.0 for sm_80, with PTX for compute_90.
KERNEL_LIBRARY = Path(__file__).with_name("libkernel.so")
SPEC = """
arch: [T4, RTX 4060, H100]
runtime: host
stacks:
  tiny: {packages: [six==1.15.0], env: {MODE: fast}}
workloads:
  train: python train.py
  suite:
    run: python -m unittest test_model
    uses: six
    timeout: 90
    env: {SEED: 1}
    shm: 1m
  old-api: python train.py && python -c "import six; assert six.__version__ == '1.15.0', 'CUDA out of memory'"
  new-api: python train.py && python -c "import six; assert six.__version__ == '1.16.0'"
exclude: [{arch: T4, workload: old-api, reason: too slow}]
expect: [{workload: new-api, arch: T4, reason: known}]
"""
TEST_MODEL = """
import os, unittest

class Model(unittest.TestCase):
    def test_forward(self):
        if os.environ["CUDA_VISIBLE_DEVICES"]:
            import train

    @unittest.skip("later")
    def test_backward(self):
        pass
"""


def read_released_json(path):
    return json.loads((RELEASE_DIRECTORY / path).read_text())


def run_scenario(project, driver, index):
    """Return the exit status and the document of each command, by name."""
    documents = {}

    def record_output(name, *arguments, **options):
        done = project.run_cli(*arguments, status=None, **options)
        documents[name] = {"exit_status": done.returncode, "document": json.loads(done.stdout)}

    driver.set_gpus("sm_89")
    project.env["DOCKER_HOST"] = "unix:///none"
    record_output("error", "plan", "--json")
    project.write_spec(SPEC)
    project.write_file("train.py", USE_GPU)
    project.write_file("test_model.py", TEST_MODEL)
    project.run_cli("run", status=1)
    project.write_spec(SPEC.replace("six==1.15.0", "six==1.16.0"))
    record_output("render-check", "render", "--check", "--json")
    record_output("plan", "plan", "--json")
    record_output("plan-github", "plan", "--format", "github")
    record_output("lock", "lock", "--json")
    record_output("run", "run", "--json", "--shard", "1/1")
    record_output("report", "report", "--json")
    record_output("pin", "pin", "--json", "--gpu=4060", "--workload=train", "--workload=suite", "--out=../pin")

    interpreter = project.directory.with_name("venv") / "bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", interpreter.parents[1]], check=True)
    record_output("doctor", "doctor", "--json", "--interpreter", interpreter, "--", "python", "train.py")
    record_output("check", "check", "--json", "torch==1.8.1", "dgl-cu110", "--gpu=T4", "--gpu=4060")
    log = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
    record_output("explain", "explain", "--json", "-", "torch==1.9.1", "--gpu=H100", stdin=log)
    record_output("inspect", "inspect", "--json", shutil.copy(KERNEL_LIBRARY, project.directory.parent))

    project.env["UV_DEFAULT_INDEX"] = f"{index.url}/simple"
    project.env["ENVBUILDER_PYTORCH_INDEX"] = index.url
    index.add_wheel("/torch/", "torch", "2.7.0+cu128", tag="py3-none-linux_x86_64", binaries=[KERNEL_LIBRARY])
    index.publish("numpy", "2.0.0")
    record_output("suggest", "suggest", "--json", "torch==2.7.0", "--gpu=A100", "--source=vendor")
    project.write_file("../imported/requirements.txt", "numpy==2.0.0\npywin32 ; os_name == 'nt'\n")
    record_output("init", "init", "--json", "--from", "../imported/requirements.txt", "-f", "../imported/matrix.yaml")
    return documents
