def test_no_command_falls_back_from_an_engine_that_is_not_responding(project, tmp_path):
    project.env["DOCKER_HOST"] = f"unix://{tmp_path}/none.sock"
    project.write_workloads(touch="touch ran")
    for arguments in (
        ["run"],
        ["run", "--runtime", "docker"],
        ["run", "--images"],
        ["shell", "tiny", "--", "touch", "ran"],
    ):
        assert "none.sock is not responding" in project.run_cli(*arguments, status=3).stderr
    assert not (project.directory / "ran").exists()
    project.run_cli("run", "--runtime", "host")
    assert (project.directory / "ran").exists()
