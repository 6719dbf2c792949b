from tests.cli.test_staleness import make_rerun_check


def test_a_new_runtime_or_a_retagged_image_invalidates_a_pass(project, docker, tmp_path):
    name = f"envbuilder-test/moving:{tmp_path.name[-8:]}"
    docker.tag(docker.base, name)
    project.write_workloads(f"runtime: docker\nbase: {name}", use={"run": "true", "inputs": []})
    check_rerun = make_rerun_check(project, "cpu")
    container = docker.client.containers.create(docker.base, "true")
    container.commit(*name.split(":"), changes="ENV UPDATED=1")
    container.remove()
    assert check_rerun()
    assert check_rerun("--runtime", "host")
    docker.client.images.remove(name)
