"""The run of one locked stack without a spec, which `pin` and `suggest --verify` use."""

from envbuilder.commands.run import RunOptions, run_locked_stack
from envbuilder.execution.run_context import RuntimeOptions
from envbuilder.matrix.project.project import Project
from envbuilder.matrix.spec.model import Workload
from envbuilder.resolution.clients.index_urls import IndexUrls
from envbuilder.resolution.model import Lock
from envbuilder.util.progress import Progress


def test_a_locked_stack_runs_its_workloads_and_writes_only_results(project, tmp_path, monkeypatch):
    project.write_workloads("runtime: host", unused="true")
    project.run_cli("lock")
    monkeypatch.setenv("TOKEN", "made-up-secret-value")
    lock = Lock.load(project.directory / "stacks/tiny/lock.json")
    workloads = {
        "passes": Workload(run="python -c 'import six'"),
        "fails": Workload(run='echo "$TOKEN"; false', secrets=["TOKEN"]),
    }
    options = RunOptions(runtime_options=RuntimeOptions(runtime="host"), cpu_only=True)
    target = Project(project.directory / "matrix.yaml", tmp_path / "output")
    table = run_locked_stack(target, "tiny", lock, workloads, ["sm_89"], IndexUrls({}), options, Progress())
    assert [(result.planned.arch, result.cpu.record.status) for result in table.results] == [
        ("sm_89", "pass"),
        ("sm_89", "fail"),
    ]
    assert table.results[1].cpu.record.message == "<TOKEN>"
    assert [path.name for path in (tmp_path / "output").iterdir()] == ["results"]
