"""Locking against the real PyPI and conda-forge."""

import re
from pathlib import PurePosixPath

import pytest

from envbuilder.errors import ResolutionError
from envbuilder.matrix.plan.request import StackRequest
from envbuilder.resolution.environment import create_stack_environment
from envbuilder.resolution.resolver import resolve_request


@pytest.fixture
def lock(clients):

    def resolve(framework=None, packages="", companions="", sources=("pypi", "conda-forge"), **fields):
        requirements = {"packages": tuple(packages.split()), "companions": tuple(companions.split())}
        return resolve_request(StackRequest(framework=framework, sources=sources, **requirements, **fields), clients)

    return resolve


def get_builds(lock):
    return {build.name: (build.source, build.cuda) for build in lock.builds}


def test_cuda_selects_the_first_source_that_has_the_build(lock):
    wheels = lock("torch==1.9.1", companions="dgl", cuda="10.2")
    assert get_builds(wheels) == {"torch": ("pypi", "10.2"), "dgl-cu102": ("pypi", "10.2")}
    assert wheels.python.startswith("3.9.")
    assert wheels.packages["cudatoolkit"].startswith("10.2")
    conda_first = lock("torch==1.10.0", cuda="10.2", sources=("conda-forge", "pypi"))
    assert get_builds(conda_first) == {"pytorch": ("conda-forge", "10.2")}


def test_wheels_do_not_duplicate_conda_packages(lock):
    mixed = lock("torch==2.3.1", packages="einops torchmetrics numpy<2", cuda="11.8")
    wheels = {wheel.name for wheel in mixed.wheels}
    assert "torchmetrics" in wheels
    assert not wheels & {package.pypi_name for package in mixed.conda}
    assert not [name for name in wheels if name.startswith("nvidia")]
    assert (mixed.packages["torch"], mixed.packages["numpy"][:2]) == ("2.3.1", "1.")


def test_a_wheel_that_needs_another_torch_is_a_conflict(lock):
    with pytest.raises(ResolutionError, match="torch"):
        lock("torch==2.3.1", packages="xformers==0.0.23", cuda="11.8")


def test_missing_libraries_come_from_the_provider_that_the_stack_has(lock):
    with_wheels = lock(packages="torch==1.13.1 dgl-cu111")
    assert "nvidia-cusparse-cu11" in with_wheels.packages
    assert "cudatoolkit" not in with_wheels.packages
    alone = lock("cupy==13.3.0", cuda="12.4")
    assert alone.packages["cuda-nvrtc"].startswith("12.4")
    assert not [name for name in alone.packages if name.startswith("nvidia")]


def test_no_such_build_names_those_that_exist(lock):
    reason = lock("torch==1.9.1", cuda="12.8").unavailable
    assert re.search(r"10\.2 on pypi.*11\.1.* on conda-forge", reason)


def test_a_companion_is_never_its_cpu_build(lock):
    recent = lock("torch==2.8.0", companions="dgl torchvision", cuda="12")
    assert "no CUDA 12.8 build" in recent.left_out["dgl"]
    assert "dgl" not in recent.packages
    assert recent.packages["torchvision"] == "0.23.0"


def test_the_cuda_built_with_and_the_libraries_are_both_recorded(lock):
    tensorflow = lock("tensorflow==2.20.0")
    assert tensorflow.cuda_built == "12.5"
    assert tensorflow.cuda_libraries > ("12.5",)
    env = create_stack_environment(tensorflow, PurePosixPath("/s"), "/bin")
    assert env["PATH"].startswith("/s/bin:")
    assert env["XLA_FLAGS"].endswith("site-packages/nvidia/cuda_nvcc")
    assert "/s/lib:" not in env["LD_LIBRARY_PATH"]


def test_a_build_for_a_whole_major_release_gets_the_requested_minor(lock):
    jax = lock("jax==0.6.2", cuda="12.6")
    assert "jax-cuda12-plugin" in jax.packages
    assert jax.cuda_libraries == ("12.6",)


def test_indirectly_required_framework(lock):
    assert get_builds(lock(packages="lightning", cuda="12.1")) == {"torch": ("pypi", "12.1")}
    assert get_builds(lock("tensorflow==2.12.1", cuda="11.8")) == {"tensorflow": ("pypi", "11.8")}  # it requires JAX


def test_cuda_version_of_an_unlisted_release_is_detected(lock):
    newest = lock("torch==2.13.0")
    assert newest.cuda_built == newest.cuda_libraries[0]
    assert newest.cuda_built.startswith("13.")


def test_a_package_without_a_recipe_gets_the_requested_cuda(lock):
    assert lock("numba==0.60.0", cuda="12.4").cuda_libraries == ("12.4",)


def test_unpinned_versions_are_selected_so_that_the_stack_works(lock):
    dgl = lock(packages="dgl==2.1.0")
    assert (dgl.packages["torch"], dgl.packages["torchdata"]) == ("2.2.1", "0.7.1")
    assert "GraphBolt" in {repair.requirement: repair.reason for repair in dgl.repairs}["pandas"]
    assert lock(packages="torch xformers==0.0.23").packages["torch"] == "2.1.1"
    assert not lock(packages="dgl").packages["dgl"].startswith("0.")


def test_a_pin_overrides_the_recipe(lock):
    pinned = lock(packages="dgl==2.1.0 torch==2.2.2 numpy==2.0.0")
    assert (pinned.packages["torch"], pinned.packages["numpy"]) == ("2.2.2", "2.0.0")
    assert any("overrules numpy<2" in note for note in pinned.notes)


def test_repair_false_adds_nothing(lock):
    bare = lock(packages="dgl==1.1.3", repair=False)
    assert (bare.repairs, "torch" in bare.packages) == ((), False)


def test_as_of(lock):
    dated = lock(packages="torch requests", as_of="2021-06-01")
    assert (dated.packages["torch"], dated.packages["requests"]) == ("1.8.1", "2.25.1")


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"framework": "torch==2.8.9"}, "nearest releases are .*2.8.0"),
        ({"packages": "torch==1.6.0", "python": "3.11"}, "has builds for Python 3.6"),
        ({"packages": "torch==2.8.0 numpy==1.16.6"}, "needs Python 3.6, 3.7"),
        ({"packages": "six", "python": "3.99"}, "no Python 3.99"),
    ],
)
def test_resolution_error_states_the_reason(lock, request_, message):
    with pytest.raises(ResolutionError, match=message):
        lock(**request_)
