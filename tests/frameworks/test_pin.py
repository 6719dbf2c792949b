def test_a_pinned_image_runs_a_built_in_workload_without_envbuilder(project, docker):
    project.copy_shipped_matrix()
    selection = ["--stack", "torch-1.9.1-cu10.2", "--workload", "gcn-spmm"]
    project.run_cli("run", *selection, "--runtime", "host")
    image_options = ["--base", docker.base, "--build-network", "host", "--tag", "pinned:dgl"]
    project.run_cli("pin", "--gpu", "T4", *selection, "--accept", "predicted", "--out", "pinned", *image_options)
    line = next(
        line for line in (project.directory / "pinned/README.md").read_text().splitlines() if "docker run" in line
    )
    command = line[line.index("python") :].replace("cuda", "cpu")
    assert b"passed on cpu" in docker.client.containers.run("pinned:dgl", command, network_mode="none", remove=True)
    docker.client.images.remove("pinned:dgl")
