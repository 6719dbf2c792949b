import json
import sys
from pathlib import Path

from tests.support.driver import USE_GPU
from tests.support.project import TINY_STACK

T4, H100 = {"T4": {"partition": "small"}}, {"H100": {"constraint": "hopper", "gres": "gpu:h100"}}
TRAIN = {"run": "python train.py", "cpu": False, "inputs": ["train.py"]}


def write_slurm_spec(project, placements, *parts, slurm=None, arch=None, **workloads):
    section = json.dumps({"arch": placements, **(slurm or {})})
    project.write_workloads(
        "runtime: host", f"slurm: {section}", *parts, arch=arch or ", ".join(placements), **workloads
    )


def test_a_missing_slurm_client_is_an_error_unless_the_run_is_local(project, driver):
    driver.set_gpus("sm_75")
    project.write_file("train.py", USE_GPU)
    write_slurm_spec(project, T4, train=TRAIN)
    path, project.env["PATH"] = project.env["PATH"], str(Path(sys.executable).parent)
    assert "no sbatch" in project.run_cli("run", status=3).stderr
    assert not (project.directory / "stacks").exists()
    project.env["PATH"] = path
    [result] = project.get_results("--local")
    assert result["state"] == "pass" and "--local" in result["gpu"]["reproduce"]
    write_slurm_spec(project, T4, slurm={"by_default": False}, train=TRAIN)
    assert project.get_results()[0]["state"] == "pass"
    project.write_workloads(train=TRAIN)
    assert "needs a `slurm:` section" in project.run_cli("run", "--slurm", status=2).stderr


def test_each_invalid_slurm_setting_is_reported(project):
    project.write_spec(
        TINY_STACK,
        """
        slurm:
          account: "a\\n#SBATCH --exclusive"
          time: soon
          options: {wrap: reboot, mem: 4G}
          arch:
            T4: {partiton: small}
            H100: {constraint: "a; b"}
        """,
    )
    stderr = project.run_cli("plan", status=2).stderr
    for expected in (
        "not a name",
        "not a time limit",
        "wrap is not",
        "as memory:",
        "mean 'partition'",
        "not a constraint",
    ):
        assert expected in stderr
    project.write_spec(TINY_STACK, "slurm: {arch: {H100: {}, H200: {}}}")
    assert "both sm_90" in project.run_cli("plan", status=2).stderr
