import subprocess
import sys
import sysconfig

import pytest

from tests.cli.test_check import offline as offline
from tests.cli.test_check import write_local_wheel
from tests.support.driver import USE_GPU


@pytest.fixture(scope="module")
def kernel(nvcc, tmp_path_factory):
    return nvcc.build(tmp_path_factory.mktemp("kernel") / "_C.so", ["compute_80:sm_80", "compute_90:compute_90"])


@pytest.fixture
def extension(project, index, kernel):
    project.env["UV_DEFAULT_INDEX"] = f"{index.url}/simple"
    source = f"# {project.directory}"  # a new digest, so that no earlier test has read it
    return index.publish("my-ext", "1.0", tag="py3-none-linux_x86_64", binaries=[kernel], source=source)


def test_a_local_wheel_shows_a_missing_architecture(project, offline, kernel):
    path = write_local_wheel(project, binaries=[kernel], requires=["torch==2.8.0", "sphinx; extra == 'docs'"])
    result = project.run_json("check", path, "--gpu", "T4", "--gpu", "A100", "--workload", "rscnn", status=1)
    assert [gpu["verdict"] for gpu in result["gpus"]] == ["fails", "works"]
    assert [result["reasons"][0][key] for key in ("cause", "package")] == ["arch-not-built", "cuda-ops"]
    assert (result["python"], result["builds"][0]["version"]) == ("3.11", "2.8.0")
    assert "add 7.5, 9.0, 12.0 to the build's architectures" in project.run_cli("check", path, status=1).stdout


def test_a_local_wheel_is_evaluated_with_the_requested_stack(project, offline, kernel):
    path = write_local_wheel(project, binaries=[kernel], tag="cp38-abi3-linux_x86_64")
    assert project.run_json("check", path, "--gpu", "A100")["verdict"] == "works"
    result = project.run_json("check", path, "torch==1.8.1", "--gpu", "A100", status=1)
    assert result["reasons"][0]["package"] == "torch"


@pytest.fixture(scope="module")
def torch_kernel(nvcc, tmp_path_factory):
    directory, names = tmp_path_factory.mktemp("linked"), ("libc10.so", "libcudart.so.12")
    for name in names:
        subprocess.run(["gcc", "-shared", "-xc", "/dev/null", "-o", directory / name], check=True)
    link_options = [f"-L{directory}", f"-Xlinker=--no-as-needed,{','.join(f'-l:{name}' for name in names)}"]
    return nvcc.build(directory / "_C.so", ["compute_80:sm_80"], options=link_options)


@pytest.mark.parametrize(
    ("version", "required", "requested", "verdict", "torch"),
    [
        ("1.0", "torch>=2.2", ["torch==2.10.0"], "unknown", "2.10.0"),
        ("1.0", "torch>=2.2", [], "unknown", "2.10.0"),
        ("1.0", "torch==2.2.1", [], "works", "2.2.1"),
        ("1.0", "torch==2.2.1", ["torch==2.10.0"], "fails", "2.10.0"),
        ("1.0", "torch>=2.2,<2.3", [], "works", "2.2.2"),
        ("1.0+pt22cu121", "torch", [], "works", "2.2.2"),
        ("1.0+cu12torch2.2cxx11abifalse", "torch", ["torch==2.10.0"], "fails", "2.10.0"),
    ],
)
def test_a_wheel_loads_only_with_its_own_torch(
    project, offline, torch_kernel, version, required, requested, verdict, torch
):
    path = write_local_wheel(project, version=version, binaries=[torch_kernel], requires=[required])
    result = project.run_json("check", path, *requested, "--gpu", "A100", status=int(verdict == "fails"))
    assert (result["verdict"], result["builds"][0]["version"]) == (verdict, torch)
    assert (result["reasons"][0]["cause"] == "extension-abi-mismatch") == (verdict != "works")


def test_each_problem_gets_its_own_suggested_fix(project, offline, torch_kernel):
    path = write_local_wheel(project, binaries=[torch_kernel], requires=["torch"])
    output = project.run_cli("check", path, "--gpu=5090", "--gpu=A100", "--gpu=T4", status=1).stdout
    assert "was built for, and it loads with no other. If that is torch 2.10.0: works." in output
    assert output.endswith("Suggested fix: add 7.5, 12.0 to the build's architectures.\n")
    fixes = project.run_cli("check", path, "torch==2.11.0", "--gpu=V100", status=1).stdout.splitlines()[-3:]
    for fix, expected in zip(fixes, ("this stack's CUDA", "add 7.0", "envbuilder suggest"), strict=True):
        assert expected in fix


def test_an_unresolvable_request_fails(project):
    result = project.run_json("check", "torch==1.6.0", "--python", "3.12", "--gpu", "T4", "--source", "pypi", status=1)
    assert result["reasons"][0]["cause"] == "unresolvable"


def test_any_other_package_is_downloaded_and_read_once(project, index, extension):
    arguments = ["my-ext==1.0", "--python", "3.11", *(f"--gpu=sm_{number}" for number in (75, 86, 120))]
    verdicts = [gpu["verdict"] for gpu in project.run_json("check", *arguments, status=1)["gpus"]]
    assert verdicts == ["fails", "works", "slow-start"]
    index.requests.clear()
    project.run_cli("check", *arguments, status=1)
    assert ("GET", extension) not in index.requests


def test_the_table_predicts_what_did_not_run_and_flags_a_contradiction(project, driver, extension):
    driver.set_gpus("sm_75")
    project.write_file("train.py", USE_GPU)
    rows = "stacks: {ext: {python: 3.11, packages: [my-ext]}}"
    project.write_spec(rows, "arch: [75, 86, 120]\nruntime: host\nworkloads: {train: python train.py}")
    table = project.run_json("run")
    assert [(result["state"], result["prediction"]["verdict"]) for result in table["results"]] == [
        ("pass", "fails"),
        ("works", "works"),
        ("slow-start", "slow-start"),
    ]
    assert "the run (pass) contradicts the prediction (fails" in table["warnings"][0]
    assert "pass (!)  ~works  ~slow-start" in project.run_cli("report").stdout


def test_a_stack_that_needs_jit_gets_a_longer_timeout(project, driver, index, nvcc, tmp_path):
    ptx_only = nvcc.build(tmp_path / "_C.so", ["compute_75:compute_75"])
    index.publish("old-ext", "1.0", tag="py3-none-linux_x86_64", binaries=[ptx_only])
    project.env["UV_DEFAULT_INDEX"] = f"{index.url}/simple"
    driver.set_gpus("sm_90")
    slow = {"run": 'test -z "$CUDA_VISIBLE_DEVICES" || sleep 3', "timeout": 1}
    project.write_spec(
        "stacks: {old: {python: 3.11, packages: [old-ext]}}", f"runtime: host\nworkloads: {{slow: {slow}}}"
    )
    assert "with a timeout 45 minutes longer" in project.run_cli("run").stderr


def test_doctor_inspects_the_installed_files_and_the_systems_libraries(project, nvcc, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    site = tmp_path / "venv/lib" / f"python{sysconfig.get_python_version()}" / "site-packages"
    (site / "ext-1.dist-info").mkdir()
    (site / "ext-1.dist-info/METADATA").write_text("Name: ext\nVersion: 1\n")
    (site / "ext-1.dist-info/RECORD").write_text("_C.so,,\n")
    (tmp_path / "system").mkdir()
    nvcc.build(tmp_path / "system/libcublas.so.99", ["compute_80:sm_80"], options=["-Xlinker=-soname,libcublas.so.99"])
    link_options = [f"-L{tmp_path}/system", "-Xlinker=--no-as-needed,-l:libcublas.so.99"]
    nvcc.build(site / "_C.so", ["compute_80:sm_80"], options=link_options)

    def get_prediction():
        arguments = ["--interpreter", tmp_path / "venv/bin/python", "--gpu", "A100", "--", "true"]
        return project.get_results(*arguments, command="doctor")[0]["prediction"]

    assert get_prediction()["reasons"][0]["cause"] == "cuda-library-missing"
    project.env["LD_LIBRARY_PATH"] = str(tmp_path / "system")
    assert get_prediction()["verdict"] == "works"
