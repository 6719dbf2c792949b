import shutil

from tests.support.project import REPOSITORY


def test_rscnns_kernels_are_built_and_tested_on_two_torch_versions(project, docker):
    outputs = shutil.ignore_patterns("stacks", "results", "report")
    shutil.copytree(REPOSITORY / "examples/rscnn-kernels", project.directory, ignore=outputs, dirs_exist_ok=True)
    compile_script = (
        "from triton.runtime import build; import os, subprocess; subprocess.check_call([os.environ['CC'], '-v'])"
    )
    results = project.get_results("--runtime", "docker", "--base", docker.base)
    for result in results:
        outcomes = {
            (test["name"].partition("[")[2][:4].strip("-]"), test["outcome"]) for test in result["cpu"]["tests"]
        }
        assert result["cpu"]["status"] == "pass"
        assert {outcome for _, outcome in outcomes} == {"passed", "skipped"}
    assert [result["state"] for result in results] == ["works"] * 3 + ["fails"] + ["works"] * 4
    project.run_cli(
        "shell", "torch-2.10.0", "--runtime", "docker", "--base", docker.base, "--", "python", "-c", compile_script
    )
