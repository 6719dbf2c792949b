def test_passing_built_in_workloads_mean_not_reproduced(project, installed_stack):
    arguments = ["--interpreter", installed_stack("torch-dgl").python, "--workload", "rscnn"]
    table = project.run_json("doctor", *arguments, "--", "python", "-c", "{}[1]", status=1)
    assert [(result["workload"], result["cpu"]["status"]) for result in table["results"]] == [
        ("command", "fail"),
        ("rscnn", "pass"),
    ]
    assert "do not reproduce" in table["warnings"][0]
    assert table["results"][0]["causes"] == []
