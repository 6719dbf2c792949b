"""Source builds, with the real nvcc and GCC of conda-forge."""

import pytest

from tests.conftest import RUNTIMES
from tests.support.project import read_log

SETUP = """
import os, subprocess
from setuptools import setup

if not os.path.exists("kern/libfill.so"):
    numbers = [arch.partition("-")[0] for arch in os.environ["CUDAARCHS"].split(";")]
    flags = [f"-gencode=arch=compute_{number},code=sm_{number}" for number in numbers]
    subprocess.run(["nvcc", "-shared", "-Xcompiler=-fPIC", *flags, "-o", "kern/libfill.so", "fill.cu"], check=True)
setup(name="kern", version="1.0", packages=["kern"], package_data={"kern": ["*.so"]}, install_requires=["six"])
"""
KERNEL = '__global__ void fill(float *x) { x[0] = 1; }\nextern "C" int answer() { return 42; }\n'
MODULE = "import ctypes, six\nanswer = ctypes.CDLL(__path__[0] + '/libfill.so').answer()\n"


@pytest.fixture
def write_extension(project):
    def write(*lines):
        project.write_file("setup.py", SETUP)
        project.write_file("fill.cu", KERNEL)
        project.write_file("kern/__init__.py", MODULE)
        workload = """workloads: {use: {run: "python -c 'import kern; print(kern.answer)'", uses: kern}}"""
        project.write_spec("arch: [T4, H100, RTX 5090]\nstacks: {s: {python: 3.11, toolkit: 12.1}}", workload, *lines)

    return write


def get_states(results):
    return {result["arch"]: result["state"] for result in results}


@pytest.mark.parametrize("runtime", RUNTIMES, indirect=True)
def test_a_project_is_built_once_and_analyzed_like_any_wheel(project, write_extension, runtime):
    write_extension("build: .", runtime)
    results = project.get_results()
    assert "42" in read_log(results[0]["cpu"]).split()
    assert get_states(results) == {"sm_75": "works", "sm_90": "works", "sm_120": "fails"}
    assert results[2]["prediction"]["reasons"][0]["cause"] == "toolkit-too-old-for-gpu"
    assert not (project.directory / "kern/libfill.so").exists()
    assert "built" not in project.run_cli("run", "--rerun").stderr

    project.write_file("kern/__init__.py", MODULE + "answer += 1\n")
    edited = project.get_results()[0]["cpu"]
    assert ("43" in read_log(edited).split(), edited["lock_digest"]) == (True, results[0]["cpu"]["lock_digest"])


def test_a_missing_architecture_is_detected_without_a_gpu(project, write_extension):
    write_extension("build: {archs: [7.5]}\nruntime: host")
    hopper = project.get_results()[1]
    assert (hopper["state"], hopper["prediction"]["reasons"][0]["cause"]) == ("fails", "arch-not-built")
    assert "Add it to the build's `archs`" in hopper["prediction"]["reasons"][0]["detail"]


def test_a_compile_error_is_a_result_even_without_a_cpu_reference_run(project, write_extension):
    write_extension("build: .\nruntime: host")
    spec = project.directory / "matrix.yaml"
    spec.write_text(spec.read_text().replace("uses: kern", "cpu: false"))
    project.write_file("fill.cu", KERNEL.replace("x[0]", "y[0]"))
    results = project.get_results(status=1)
    assert set(get_states(results).values()) == {"fail"}
    assert results[0]["reason"].startswith('Building the project failed: fill.cu(1): error: identifier "y"')
    assert (results[0]["causes"][0]["cause"], results[0]["cpu"]["build_failed"]) == ("compile-error", True)
    assert "12.1" in project.run_cli("shell", "s", "--", "nvcc", "--version").stdout

    project.write_file("fill.cu", KERNEL)
    assert get_states(project.get_results())["sm_90"] == "works"
    assert not list(project.directory.glob("results/s/use.*"))


def test_an_unavailable_nvcc_is_an_error_with_its_fix(project, write_extension):
    write_extension("build: .\nruntime: host")
    spec = project.directory / "matrix.yaml"
    spec.write_text(spec.read_text().replace("12.1", "11.7"))
    result = project.get_results(status=3)[0]
    assert (result["state"], "nvidia/cuda:11.7" in result["reason"]) == ("error", True)


def test_a_source_distribution_that_needs_the_stack_is_built_in_it(project):
    """chumpy's setup.py imports pip. That of absl-py 0.9.0 cannot run on a recent Python."""
    project.write_spec("""
        stacks: {s: {python: 3.8, packages: [chumpy==0.70, absl-py==0.9.0, "numpy<1.20"]}}
        workloads: {use: python -c "import absl.app; import chumpy"}
        runtime: host
    """)
    result = project.get_results()[0]
    assert (result["cpu"]["status"], result["packages"]["chumpy"], "scipy" in result["packages"]) == (
        "pass",
        "0.70",
        True,
    )
    assert [build["file"] for build in project.read_lock("s")["built"]] == ["chumpy-0.70.tar.gz"]


def test_a_pin_contains_the_built_wheel_and_its_image_runs_it(project, write_extension, docker):
    write_extension("build: .\nenv: {GREETING: 'a \"$b\"'}", f"runtime: docker\nbase: {docker.base}")
    project.get_results()
    pin = project.run_json(
        "pin", "--gpu", "H100", "--accept", "predicted", "--build-network", "host", "--out", "pinned"
    )
    assert pin["image"]["passed_on_cpu"] == ["use"]
    [image] = docker.client.images.list("envbuilder/s")[:1]
    assert 'GREETING=a "$b"' in image.attrs["Config"]["Env"]
    [wheel] = project.directory.glob("pinned/built/kern-*.whl")
    wheel.write_bytes(b"other")
    assert "built/kern" in project.run_cli("pin", "--verify", "pinned", status=1).stderr
    docker.client.images.remove(image.id, force=True)


def test_a_stack_with_triton_has_a_compiler_for_any_job_that_needs_one(project, index, docker, private_store):
    index.publish("triton", "3.0")
    project.env["UV_DEFAULT_INDEX"] = f"{index.url}/simple"
    project.write_file("hello.c", "int main(void) { return 0; }")
    stack = f"stacks: {{s: {{python: 3.11, packages: triton}}}}\nruntime: docker\nbase: {docker.base}"
    project.write_spec(stack, "workloads: {plain: python -c 'import triton'}")
    project.get_results()
    assert not list(private_store.glob("stacks/*/env/bin/gcc"))
    project.write_spec(stack, "workloads: {compiles: gcc hello.c -o ~/hello && ~/hello}")
    assert project.get_results()[0]["cpu"]["status"] == "pass"
