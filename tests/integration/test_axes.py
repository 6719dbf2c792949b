def test_a_package_from_conda_forge(project):
    project.write_spec("stacks: {s: {python: 3.11, packages: six, from: {six: conda-forge}}}")
    project.run_cli("lock")
    lock = project.read_lock("s")
    assert (lock["wheels"], "six" in [package["name"] for package in lock["conda"]]) == ([], True)
