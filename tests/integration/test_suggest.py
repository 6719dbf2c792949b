import shlex
import subprocess

import pytest

from envbuilder.analysis.binaries.inspector import BinaryInspector
from envbuilder.commands.suggest.command import find_suggestions
from envbuilder.commands.suggest.goal import SuggestionGoal
from envbuilder.commands.suggest.search import SuggestionSearch
from envbuilder.commands.suggest.suggestion import Verification
from envbuilder.matrix.plan.request import StackRequest
from envbuilder.util.progress import Progress


@pytest.fixture
def suggest(project, index):
    """A function that runs `suggest --json` while the vendors' indexes return 403."""
    index.fixed_response = (403, b"blocked")
    project.env |= {f"ENVBUILDER_{vendor}_INDEX": index.url for vendor in ("PYTORCH", "DGL", "JAX")}

    def run_suggest(arguments, **options):
        return project.run_json("suggest", *shlex.split(arguments), **options)

    return run_suggest


def test_another_cuda_build_of_the_same_release_comes_first(project, index, nvcc, tmp_path):
    for label, arch in (("cu126", 90), ("cu128", 120)):
        kernels = nvcc.build(tmp_path / f"lib{label}.so", [f"compute_{arch}:sm_{arch}"])
        index.add_wheel("/torch/", "torch", f"2.7.0+{label}", tag="py3-none-linux_x86_64", binaries=[kernels])
    project.env["ENVBUILDER_PYTORCH_INDEX"] = index.url
    [suggestion] = project.run_json("suggest", "torch==2.7.0", "--gpu", "RTX 5090", "--python", "3.11")["suggestions"]
    assert suggestion["packages"] == ["torch==2.7.0+cu128", "numpy"]
    assert [suggestion[key] for key in ("python", "cuda", "source", "verdict")] == ["3.11", "12.8", "vendor", "works"]
    assert suggestion["diff"][:2] == ["- torch==2.7.0", "+ torch==2.7.0+cu128"]
    assert "--find-links https://download.pytorch.org/whl/torch/" in suggestion["install"]


def test_the_nearest_release_comes_next_with_the_python_that_it_needs(suggest):
    result = suggest("torch==1.12.1 six==1.16.0 --python 3.7 --gpu H100 --source pypi --source vendor")
    first = result["suggestions"][0]
    assert (first["packages"][0][:10], first["python"]) == ("torch==2.1", "3.8")
    assert "six==1.16.0" in first["packages"]
    assert result["notes"][0].startswith("Skipped vendor (torch)")


def test_a_too_new_dependency_is_repaired_without_a_new_release(suggest):
    [suggestion] = suggest("torch==2.2.2 numpy==2.0.0 --gpu A100")["suggestions"]
    assert {"torch==2.2.2", "numpy<2"} <= set(suggestion["packages"])
    assert "- numpy==2.0.0" in suggestion["diff"]


def test_an_old_driver_leads_to_an_older_release(suggest):
    first = suggest("torch==2.4.1 --gpu V100 --driver 470.82 --source pypi")["suggestions"][0]
    assert (first["packages"][0], first["cuda"]) == ("torch==2.0.1", "11.7")


def test_a_driver_that_nothing_supports_gets_the_minimum_driver(suggest):
    result = suggest("torch==2.8.0 --gpu 5090 --driver 535.104.05", status=1)
    assert result["suggestions"] == []
    assert "With driver 570 or later, this would: torch==2.8.0" in result["notes"][1]


def test_gpus_with_no_common_build_get_one_build_each(suggest):
    note = suggest("torch==2.8.0 --gpu 5090 --gpu K80 --source pypi", status=1)["notes"][0]
    assert "For sm_120 alone: torch==2.8.0" in note
    assert "For sm_37 alone: torch==2.0.1" in note


def test_a_stack_that_works_needs_no_change(suggest):
    [suggestion] = suggest("jax==0.6.2 --python 3.11")["suggestions"]
    assert suggestion["diff"] == []
    arguments = shlex.split(suggestion["install"].rpartition("&& ")[2])
    assert arguments == ["python", "-m", "pip", "install", "jax==0.6.2"]
    assert subprocess.run(["bash", "-n", "-c", suggestion["install"]]).returncode == 0


def test_after_a_failed_run_the_same_pins_are_tried_as_of_their_release(clients):
    def verify_backdated(lock, _):
        return Verification(lock.request.as_of is not None, "")

    request = StackRequest(packages=("jax==0.4.30",), python="3.11")
    result = find_suggestions(
        SuggestionSearch(request, SuggestionGoal(()), clients, BinaryInspector(clients, Progress()), Progress()),
        verify_backdated,
    )
    assert len(result.rejected) == 1
    assert {"jax==0.4.30", "scipy==1.14.0"} <= set(result.suggestions[0].packages)
