import os
import shutil
import subprocess

import requests

from envbuilder.execution.runtimes.images import _find_docker_client

LIST_FILES = "find / -xdev -type f ! -path '/etc/*' -exec sha256sum {} + | sort -k 2"


def run_docker_build(directory, tag, *options):
    ca_options = [f"--secret=id=ca,src={os.environ['SSL_CERT_FILE']}"] if "SSL_CERT_FILE" in os.environ else []
    command = [_find_docker_client(), "build", "--network=host", *ca_options, *options, "-t", tag, directory]
    return subprocess.run(command, env=os.environ | {"DOCKER_BUILDKIT": "1"}, capture_output=True, text=True)


def test_a_pin_is_self_contained_and_builds_reproducibly(project, docker, registry, index, nvcc, tmp_path):
    docker.tag(docker.base, f"{registry}/base:1")
    docker.push(f"{registry}/base:1")
    kernels = nvcc.build(tmp_path / "_C.so", ["compute_90:sm_90"])
    index.add_wheel("/torch/", "torch", "2.4.1+cu121", tag="py3-none-linux_x86_64", binaries=[kernels])
    project.env["ENVBUILDER_PYTORCH_INDEX"] = index.url
    row = "{python: 3.11, repair: false, packages: [torch==2.4.1+cu121, nvidia-nvtx-cu12==12.1.105, six==%s]}"
    project.write_spec(
        f"stacks: {{a: {row % '1.15.0'}, b: {row % '1.16.0'}}}",
        f"arch: [H100]\nruntime: host\nbase: {registry}/base:1\nworkloads: {{hello: python -c 'import six'}}",
    )
    project.run_cli("run")
    pin_command = ["pin", "--gpu", "H100", "--build-network", "host"]
    assert "b is predicted to work; --accept predicted" in project.run_cli(*pin_command, "--out", "b", status=1).stderr
    pinned = project.run_json(
        *pin_command, "--accept", "predicted", "--out", "b", "--tag", f"{registry}/pinned:b", "--push"
    )
    assert (pinned["predicted"], pinned["image"]["passed_on_cpu"], pinned["image_ran_on_gpu"]) == (
        True,
        ["hello"],
        False,
    )
    assert "Not all of this has run on a GPU" in (project.directory / "b/README.md").read_text()
    assert f"ARG BASE={registry}/base:1@sha256:" in (project.directory / "b/Dockerfile").read_text()
    assert requests.get(f"http://{registry}/v2/pinned/tags/list", timeout=30).json()["tags"] == ["b"]

    project.run_cli(*pin_command, "--accept", "predicted", "--stack", "a", "--out", "a", "--tag", "pinned:a")
    image_a, image_b = (docker.client.images.get(tag) for tag in ("pinned:a", f"{registry}/pinned:b"))
    shared = set(image_a.attrs["RootFS"]["Layers"]) & set(image_b.attrs["RootFS"]["Layers"])
    steps = [step["CreatedBy"] for step in reversed(image_a.history()) if step["Size"]]
    layers = zip(image_a.attrs["RootFS"]["Layers"], steps, strict=False)
    cuda_layers = {layer for layer, step in layers if "wheels-cuda.txt" in step}
    assert len(cuda_layers) == 2  # the list, and what it installs
    assert cuda_layers <= shared
    assert image_a.id != image_b.id

    moved_pin = shutil.move(project.directory / "b", tmp_path / "elsewhere")
    mirror = f"--build-arg=ENVBUILDER_PYTORCH_INDEX={index.url}"
    assert run_docker_build(moved_pin, "pinned:again", "--no-cache", mirror).returncode == 0
    listings = [
        docker.client.containers.run(tag, ["sh", "-c", LIST_FILES], network_mode="none", remove=True).decode()
        for tag in (image_b.id, "pinned:again")
    ]
    assert listings[0].splitlines() == listings[1].splitlines()
    assert "/opt/workloads/harness.py" in listings[0]

    verified = project.run_json("pin", "--verify", moved_pin, "--build-network", "host")
    assert verified["image"]["passed_on_cpu"] == ["hello"]
    (project.directory / "matrix.yaml").unlink()
    assert "Not run in it: hello" in project.run_cli("pin", "--verify", moved_pin).stdout

    for name in ("wheels.txt", "conda.txt"):
        original = (moved_pin / name).read_text()
        (moved_pin / name).write_text(original[:-9] + "00000000\n")
        failed = run_docker_build(moved_pin, "pinned:tampered", mirror)
        assert failed.returncode != 0
        assert "Hash mismatch" in failed.stderr or "incorrect SHA256" in failed.stderr
        assert name in project.run_cli("pin", "--verify", moved_pin, status=1).stderr
        (moved_pin / name).write_text(original)
