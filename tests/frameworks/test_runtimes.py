import pytest

from tests.support.project import read_log


@pytest.mark.parametrize("runtime", ["podman", "apptainer"], indirect=True)
def test_a_built_in_workload_passes(project, runtime):
    stack = "frameworks: {torch: {versions: [1.9.1], with: [dgl], python: 3.6}}\nsources: [pypi]"
    project.write_spec(stack, "arch: [T4]\nworkloads: [edge-loader]", runtime)
    [result] = project.get_results()
    assert (result["cpu"]["status"], result["cpu"]["runtime"]) == ("pass", runtime.split()[1])
    assert "passed on cpu" in read_log(result["cpu"])
