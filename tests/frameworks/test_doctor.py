def test_the_workloads_run_in_an_existing_interpreter(project, installed_stack):
    stack = installed_stack("torch-dgl")
    project.env |= {"LD_LIBRARY_PATH": stack.env["LD_LIBRARY_PATH"], "DGLBACKEND": "pytorch"}
    arguments = ["--interpreter", stack.python, "--workload", "edge-loader", "--workload", "rscnn"]
    results = project.get_results_by_workload(*arguments, command="doctor")
    assert {name: result["cpu"]["status"] for name, result in results.items()} == {
        "edge-loader": "pass",
        "rscnn": "pass",
    }
    assert results["rscnn"]["packages"]["dgl"] == "0.6.1"
    assert not list(project.directory.iterdir())


def test_a_framework_that_cannot_reach_the_gpu_does_not_pass(project, installed_stack, driver):
    driver.set_gpus("sm_75")
    results = project.get_results(
        "--interpreter", installed_stack("torch-dgl").python, "--workload", "rscnn", command="doctor", status=1
    )
    assert [(result["arch"], result["state"], result["cpu"]["status"]) for result in results] == [
        ("sm_75", "fail", "pass")
    ]
