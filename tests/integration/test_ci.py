import shutil
import subprocess

from tests.cli.test_ci import CI_SPEC
from tests.cli.test_ci import ci_project as ci_project
from tests.cli.test_ci import workflow as workflow
from tests.conftest import skip_or_fail


def test_the_workflow_is_clean_under_actionlint(ci_project, workflow):
    if not shutil.which("actionlint"):
        skip_or_fail("actionlint")
    assert "was not modified" in ci_project.run_cli("init", "--ci", "github", status=2).stderr
    ci_project.write_file(
        "gpu tests/other.yaml", CI_SPEC.replace("use: python", "hub: {run: x, secrets: HF_TOKEN}\n  use: python")
    )
    ci_project.run_cli("init", "--ci", "github", "-f", "gpu tests/other.yaml")
    workflows = list(workflow.parent.iterdir())
    process = subprocess.run(["actionlint", *workflows], capture_output=True, text=True)
    assert (len(workflows), process.returncode, process.stdout) == (2, 0, "")
