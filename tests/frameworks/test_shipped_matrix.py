def test_the_shipped_matrix_passes_its_cpu_reference_runs(project):
    """Run in containers if an engine is available, and on the host otherwise."""
    project.copy_shipped_matrix()
    base = project.env.get("TEST_BASE_IMAGE")
    results = project.get_results(*(["--runtime", "docker", "--base", base] if base else []))
    applicable = {(result["stack"], result["workload"]): result for result in results if result["state"] != "n/a"}
    assert {result["cpu"]["status"] for result in applicable.values()} == {"pass"}
    assert all(result["state"] == result["prediction"]["verdict"] for result in results if result["state"] != "n/a")
    states = {(result["stack"], result["arch"]): result["state"] for result in results if result["workload"] == "bidaf"}
    assert [states["torch-1.9.1-cu11.1", arch] for arch in ("sm_75", "sm_89")] == ["works", "works"]
    assert [states[stack, "sm_120"] for stack in ("torch-1.9.1-cu10.2", "torch-2.10.0-cu12.8")] == ["fails", "works"]
    assert len(applicable) == 17
    assert len({result["cuda_built"] for result in applicable.values()}) == 5
    assert all(step["peak_memory_bytes"] for result in applicable.values() for step in result["cpu"]["steps"])
    loaded = " ".join(applicable["torch-1.9.1-cu10.2", "gcn-spmm"]["cpu"]["libraries"])
    assert "libcusparse.so.10" in loaded
