"""The vendors' indexes and PyPI mirrors, served on loopback."""

import pytest

from tests.support.project import read_log

SPEC = """
arch: [sm_89]
cuda: [11.8]
frameworks:
  torch: {versions: [2.4.1], with: [dgl, torchvision], repair: false}
workloads:
  versions: python -c "import torch, dgl, torchvision; print(torch.__version__, dgl.__version__)"
runtime: host
"""


@pytest.fixture
def mirror(index, project):
    project.env["UV_DEFAULT_INDEX"] = f"{index.url}/simple"
    return index


@pytest.fixture
def vendors(mirror, project):
    for vendor in ("pytorch", "dgl", "pyg"):
        project.env[f"ENVBUILDER_{vendor.upper()}_INDEX"] = f"{mirror.url}/{vendor}"
    for library in ("cuda-runtime", "cublas", "cusparse", "curand"):
        mirror.publish(f"nvidia-{library}-cu11", "11.8.89")
    runtime = [f"nvidia-{name}-cu11" for name in ("cuda-runtime", "cublas", "cusparse", "curand")]
    mirror.publish("torch", "2.4.1")
    mirror.publish("dgl", "2.1.0")
    for label in ("cpu", "cu118", "cu124", "rocm6.1"):
        mirror.add_wheel("/pytorch/torch/", "torch", f"2.4.1+{label}", requires=runtime)
    for version, torch in (("0.19.1", "2.4.1"), ("0.20.0", "2.5.0")):
        mirror.publish("torchvision", version, requires=[f"torch=={torch}"])
        mirror.add_wheel("/pytorch/torchvision/", "torchvision", f"{version}+cu118", requires=[f"torch=={torch}"])
    mirror.add_wheel("/dgl/torch-2.4/cu118/repo.html", "dgl", "2.4.0+cu118", with_hash=False)
    return mirror


def test_vendor_builds_are_locked_installed_and_run(project, vendors):
    project.write_spec(SPEC)
    [result] = project.get_results()
    assert "2.4.1+cu118 2.4.0+cu118" in read_log(result["cpu"])
    assert result["packages"]["torchvision"] == "0.19.1+cu118"
    directory = project.directory / "stacks/torch-2.4.1-cu11.8"
    assert '--find-links "${ENVBUILDER_DGL_INDEX}/torch-2.4/cu118/repo.html"' in (directory / "Dockerfile").read_text()
    assert not [file.name for file in directory.iterdir() if "127.0.0.1" in file.read_text()]
    assert "://" not in (directory / "lock.json").read_text()


def test_pyg_gets_its_plugins(project, vendors):
    vendors.publish("torch-geometric", "2.6.1")
    vendors.add_wheel("/pyg/torch-2.4.0+cu118.html", "torch-scatter", "2.1.2+pt24cu118")
    project.write_spec(SPEC.replace("dgl, torchvision]", "pyg]"))
    [stack] = project.run_json("lock")["stacks"]
    assert stack["packages"]["torch-scatter"] == "2.1.2+pt24cu118"
    assert set(project.read_lock(stack["name"])["left_out"]) == {"pyg-lib", "torch-sparse"}


def test_a_pinned_label_needs_no_cuda_key(project, vendors):
    project.write_spec("stacks: {old: {packages: [torch==2.4.1+cu118], repair: false}}")
    project.run_cli("lock")
    assert project.read_lock("old")["cuda_built"] == "11.8"


def test_no_such_build_is_not_a_failure(project, vendors):
    project.write_spec(SPEC.replace("11.8", "12.6"), "sources: [pypi, vendor]")
    [result] = project.get_results()
    assert result["state"] == "n/a"
    assert "CUDA 12.1 on pypi; CUDA 11.8, 12.4 on vendor" in result["reason"]


@pytest.mark.parametrize("response", [(500, b""), (403, b"blocked by policy")])
def test_a_source_that_fails_is_an_error_and_the_next_is_not_tried(project, index, response):
    index.fixed_response = response
    project.env["ENVBUILDER_PYTORCH_INDEX"] = index.url.replace("//", "//me:hunter2@")
    project.write_spec("cuda: [11.8]\nframeworks: {torch: [2.3.1]}\nruntime: host")  # conda-forge has this build
    process = project.run_cli("run", status=3)
    assert f"answered {response[0]}" in process.stdout
    assert {result["state"] for result in project.get_results(command="report", status=3)} == {"error", "n/a"}
    written = [file.read_text() for file in project.directory.rglob("*") if file.is_file()]
    assert not [text for text in [process.stdout, process.stderr, *written] if "hunter2" in text]
    assert not (project.directory / "stacks").exists()


def test_a_lock_is_kept_until_its_spec_changes_or_an_upgrade_is_requested(project, mirror):
    def get_locked_version(*arguments):
        return project.run_json("lock", *arguments)["stacks"][0]["packages"]["widget"]

    mirror.publish("widget", "1.0")
    project.write_spec("stacks: {a: {packages: [widget]}}")
    assert get_locked_version() == "1.0"
    mirror.publish("widget", "2.0")
    project.write_spec("stacks: {a: {packages: [widget]}}", "arch: [H100]", "base: ubuntu:24.04")
    mirror.requests.clear()
    assert (get_locked_version(), mirror.requests) == ("1.0", [])
    assert get_locked_version("--upgrade") == "2.0"
    project.write_spec("stacks: {a: {packages: [widget<2]}}")
    assert get_locked_version() == "1.0"


def test_a_stack_that_cannot_be_resolved_fails_alone(project, mirror):
    mirror.publish("widget", "1.0")
    rows = "stacks: {good: {packages: [widget]}, bad: {packages: [widget==7]}}"
    project.write_spec(rows, "arch: [H100]\nruntime: host\nworkloads: {hello: echo}")
    project.run_cli("lock", status=1)
    states = {result["stack"]: result["state"] for result in project.get_results(status=1)}
    assert states == {"good": "unknown", "bad": "fail"}
    project.write_spec(rows, "expect: [{stack: bad, reason: not released}]")
    project.run_cli("lock")


def test_a_wrong_hash_stops_the_install_as_an_error(project, mirror):
    path = mirror.publish("tampered", "1.0", source=f"# {project.directory}")
    project.write_spec("stacks: {a: {packages: [tampered]}}", "runtime: host\nworkloads: {hello: echo}")
    project.run_cli("lock")
    lock = project.directory / "stacks/a/lock.json"
    lock.write_text(lock.read_text().replace(project.read_lock("a")["wheels"][0]["sha256"], "0" * 64))
    assert path in mirror.pages
    assert {(result["state"], "ash mismatch" in result["reason"]) for result in project.get_results(status=3)} == {
        ("error", True)
    }


def test_an_invalid_or_newer_lock_is_reported_and_kept(project):
    project.write_spec("stacks: {a: {packages: [six]}}")
    for text, message in (("<<<<<<< HEAD", "is corrupt"), ('{"format": 2}', "newer envbuilder")):
        project.write_file("stacks/a/lock.json", text)
        assert message in project.run_cli("lock", status=2).stderr
        assert (project.directory / "stacks/a/lock.json").read_text() == text


def test_the_mirror_in_pip_conf_is_used(project, index, tmp_path):
    index.publish("only-here", "1.0")
    (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = {index.url}/simple\n")
    project.env["PIP_CONFIG_FILE"] = str(tmp_path / "pip.conf")
    del project.env["UV_DEFAULT_INDEX"]
    project.write_spec("stacks: {a: {packages: [only-here]}}")
    assert project.run_json("lock")["stacks"][0]["packages"]["only-here"] == "1.0"
