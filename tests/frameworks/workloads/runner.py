"""Runs of a workload on a real stack, with or without an injected fault."""

import json
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envbuilder.facts.workloads import load_builtin_workloads
from envbuilder.util.files import WORKLOADS_DIRECTORY

DRIVERS = Path(__file__).parent / "drivers"
# The stack that each file runs on, where that is not torch-dgl.
STACKS = {
    "bidaf_tf1.py": "tf1",
    "bidaf_tf2.py": "tf2",
    "gcn_pyg.py": "torch-dgl2",
    "cuda_libs_tensorflow.py": "tf2",
    "cuda_libs_jax.py": "jax",
    "cuda_libs_cupy.py": "jax",
}
# The slow imports of each stack, the first of which names its driver.
IMPORTS = {
    "torch-dgl": ["torch", "dgl"],
    "torch-dgl2": ["torch", "torch._dynamo", "dgl", "torch_geometric"],
    "tf1": ["tensorflow", "tensorflow.compat.v1"],
    "tf2": ["tensorflow", "keras"],
    "jax": ["jax", "jax.experimental.sparse"],
}
CPU_VARIANTS = {
    implementation.file: variants
    for workload in load_builtin_workloads().values()
    for implementation in workload.implementations
    if (
        variants := [
            *implementation.cpu_variants,
            *(name for name in implementation.variants if name not in implementation.gpu_only),
        ]
    )
}


@dataclass(frozen=True)
class Run:
    status: int
    output: str
    report: dict[str, Any] | None

    def assert_passed(self) -> dict[str, Any]:
        assert self.status == 0, self.output
        assert self.report is not None
        return self.report

    def get_failed_check(self) -> str:
        last_line = self.output.splitlines()[-1]
        assert (self.status, self.report) == (1, None), self.output
        assert last_line.startswith("check failed: "), self.output
        return last_line.removeprefix("check failed: ")


class Runner:
    """Forks each run from a process that has imported the framework, because the import is slower than most runs."""

    def __init__(self, installed_stack: Callable[[str], Any], directory: Path) -> None:
        self.installed_stack = installed_stack
        self.directory = directory
        self.servers: dict[str, Any] = {}

    def __call__(self, file: str, variant: str = "", *, fault: str = "", device: str = "cpu", stack: str = "") -> Run:
        stack = stack or STACKS.get(file, "torch-dgl")
        framework = "cupy" if file == "cuda_libs_cupy.py" else IMPORTS[stack][0]
        driver = [str(DRIVERS / f"break_{framework}.py"), fault] if fault else []
        options = ["--device", device, "--variant", variant or CPU_VARIANTS[file][0]]
        output, report = self.directory / "output", self.directory / "report.json"
        report.unlink(missing_ok=True)
        request = {
            "command": [*driver, str(WORKLOADS_DIRECTORY / file), *options],
            "output": str(output),
            "report": str(report),
        }
        server = self._get_server(stack)
        print(json.dumps(request), file=server.stdin, flush=True)
        status = int(server.stdout.readline())
        return Run(status, output.read_text(), json.loads(report.read_text()) if report.exists() else None)

    def close(self) -> None:
        for server in self.servers.values():
            server.communicate()

    def _get_server(self, stack: str) -> Any:
        if stack not in self.servers:
            installed = self.installed_stack(stack)
            self.servers[stack] = subprocess.Popen(
                [installed.python, "-u", DRIVERS / "fork_server.py", *IMPORTS[stack]],
                cwd=self.directory,
                env=installed.env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        return self.servers[stack]
