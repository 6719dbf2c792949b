import subprocess
import sys

import pytest

from tests.support.index import create_wheel


@pytest.fixture
def offline(project, index, private_store):
    """Fail the test if it sends any request to an index."""
    index.fixed_response = (500, b"")
    project.env |= {"UV_DEFAULT_INDEX": index.url, "CONDA_CHANNEL_ALIAS": index.url}
    yield
    assert index.requests == []


def test_common_builds_are_resolved_from_the_catalogue(project, offline):
    result = project.run_json("check", "torch==1.8.1", "dgl-cu110", "--gpu", "RTX 4060", status=1)
    assert (result["verdict"], result["arch"]) == ("fails", "sm_89")
    assert [result["reasons"][0][key] for key in ("cause", "package")] == ["arch-not-built", "torch"]
    assert "dgl-cu110 takes its CUDA libraries from the system" in result["notes"][0]
    assert project.run_json("check", "jaxlib==0.6.2", "--cuda", "12", "--gpu", "A100")["verdict"] == "works"
    assert project.run_json("check", "tensorflow==2.10.1", "--cuda", "11.7", "--gpu", "T4")["verdict"] == "works"


def test_several_gpus_give_a_table_and_a_suggested_fix(project, offline):
    lines = project.run_cli("check", "torch==2.4.1", "--gpu", "V100", "--gpu", "5090", status=1).stdout.splitlines()
    assert [line.split()[:3] for line in lines[2:4]] == [["V100", "(sm_70)", "works"], ["5090", "(sm_120)", "fails"]]
    assert lines[-1].endswith("envbuilder suggest torch==2.4.1 --gpu sm_70 --gpu sm_120")


def test_the_local_gpus_and_driver_are_the_default(project, offline, driver):
    driver.set_gpus("sm_75")
    driver.write_setting("driver", "470.82.01")
    result = project.run_json("check", "torch==2.4.1", status=1)
    assert (result["arch"], result["reasons"][0]["cause"]) == ("sm_75", "driver-too-old")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_requirements_files_in_common_encodings(project, offline, encoding):
    project.write_file("base.txt", "Torch == 2.4.1 \\\n  --hash=sha256:00  # comment\n")
    text = "# café\r\n-r base.txt\r\n\r\n-e .\r\npywin32==301 ; sys_platform == 'win32'\r\n"
    (project.directory / "requirements.txt").write_bytes(text.encode(encoding))
    result = project.run_json("check", "-r", "requirements.txt", "--gpu", "H100")
    assert (result["verdict"], result["notes"]) == ("works", ["Skipped requirements.txt:4: -e ."])


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("torch==2.4.1", "no GPU to take as the default"),
        ("--gpu T4", "Name at least one package"),
        ("./ torch==2.4.1 --gpu T4", "is a directory"),
        ("-r . --gpu T4", "envbuilder init --from ."),
        ("torch=2.4.1 --gpu T4", "did you mean 'torch==2.4.1'"),
        ("torch==2.4.1 --gpu T4 --driver 12.4", "not a driver version"),
        ("torch==2.4.1 --gpu Ampere", "ambiguous"),
        ("-r none.txt --gpu T4", "no file none.txt"),
        ("dist/none-1-py3-none-any.whl --gpu T4", "no file dist/none"),
    ],
)
def test_bad_input(project, offline, arguments, expected_message):
    assert expected_message in project.run_cli("check", *arguments.split(), status=2).stderr


@pytest.mark.parametrize(
    ("line", "gpu"),
    [
        ("--index-url https://download.pytorch.org/whl/cpu", "T4"),
        ("dgl-cu110 @ https://example.org/dgl.whl", "T4"),
        ("dgl @ file:///wheels/dgl-0.5-py3-none-any.whl", "T4"),
        ("", "Jetson Orin"),
        ("", "GH200"),
    ],
)
def test_no_verdict_where_another_build_would_be_installed(project, offline, line, gpu):
    project.write_file("requirements.txt", f"{line}\ntorch==2.4.1\n")
    assert project.run_json("check", "-r", "requirements.txt", "--gpu", gpu)["verdict"] == "unknown"


def test_an_index_line_selects_the_cuda(project, offline):
    project.write_file("requirements.txt", "--extra-index-url https://download.pytorch.org/whl/cu121\ntorch==2.4.1\n")
    assert "CUDA 12.1 is taken from" in project.run_json("check", "-r", "requirements.txt", "--gpu", "T4")["notes"][0]


def test_a_conda_environment_gives_its_python_and_cuda(project, offline):
    project.write_file(
        "environment.yml", "dependencies: [python=3.8, pytorch=1.8.1, cudatoolkit=10.2, dgl-cuda10.2=0.6.1]"
    )
    result = project.run_json("check", "-r", "environment.yml", "--gpu", "T4")
    assert (result["verdict"], result["python"]) == ("works", "3.8")
    assert [(build["name"], build["cuda"]) for build in result["builds"]] == [("torch", "10.2"), ("dgl-cu102", "10.2")]


def test_a_constraint_determines_the_release(project, offline):
    project.write_file("constraints.txt", "torch==1.8.1\n")
    project.write_file("requirements.txt", "-c constraints.txt\ntorch\n")
    assert project.run_json("check", "-r", "requirements.txt", "--gpu", "A100", status=1)["verdict"] == "fails"


@pytest.mark.parametrize("entries", ["cpuonly", "pytorch=2.4.1=py3.11_cpu_0"])
def test_no_verdict_on_condas_cpu_builds(project, offline, entries):
    project.write_file("environment.yml", f"dependencies: [pytorch=2.4.1, {entries}]")
    assert project.run_json("check", "-r", "environment.yml", "--gpu", "T4")["verdict"] == "unknown"


def write_local_wheel(project, name="cuda-ops", tag="cp311-cp311-linux_x86_64", version="1.0", **options):
    file, content = create_wheel(name, version, tag=tag, **options)
    (project.directory / file).write_bytes(content)
    return f"./{file}"


def test_a_wheel_whose_kernels_were_not_compiled_has_an_unknown_verdict(project, offline, driver_library):
    path = write_local_wheel(project, binaries=[driver_library], requires=["torch==2.8.0"])
    result = project.run_json("check", path, "--gpu", "A100")
    assert (result["verdict"], result["reasons"][0]["cause"]) == ("unknown", "cpu-only-build")


def test_wheels_that_cannot_be_analyzed(project, offline):
    assert (
        "x86-64 Linux"
        in project.run_cli("check", write_local_wheel(project, tag="cp311-cp311-win_amd64"), status=2).stderr
    )
    project.write_file("truncated-1-py3-none-any.whl", "PK")
    assert "corrupt" in project.run_cli("check", "truncated-1-py3-none-any.whl", status=2).stderr


def test_check_uses_no_linux_only_api(project, offline):
    script = (
        "import sys, os; from envbuilder.cli.main import main; import envbuilder.commands.query as query, types;"
        "query.sys = types.SimpleNamespace(platform='win32'); sys.modules['fcntl'] = None;"
        "[delattr(os, name) for name in ('getuid', 'sched_getaffinity', 'fwalk', 'confstr', 'chown')]; main()"
    )
    command = [sys.executable, "-c", script, "check", "torch==2.4.1", "--gpu", "T4"]
    assert "for the Linux builds" in subprocess.run(command, env=project.env, capture_output=True, text=True).stdout
