"""The prediction rules, on the catalogue's real builds and on deliberately modified stacks."""

import pytest

from envbuilder.analysis.binaries.catalogue import load_catalogue
from envbuilder.analysis.binaries.model import FatBinaryGroup, PackageFacts, SharedLibrary
from envbuilder.analysis.prediction.kernels import get_load_mode
from envbuilder.analysis.prediction.predictor import predict_workload
from envbuilder.analysis.prediction.stack_binaries import StackBinaries
from envbuilder.facts.workloads import load_builtin_workloads
from envbuilder.matrix.plan.request import StackRequest
from envbuilder.resolution.model import Lock


def find_entry(name, version, cuda=""):
    entries = load_catalogue().get_entries(name.partition("-")[0])
    entries = [entry for entry in entries if (entry.build.cuda or "none").startswith(cuda)]
    return next(entry for entry in entries if entry.build.name == name and entry.build.version.startswith(version))


def get_verdict(stack, arch, driver=None, workload=None):
    if isinstance(stack, str):
        stack = StackBinaries.from_catalogue([find_entry(*build.split()) for build in stack.split(",")])
    built_in = load_builtin_workloads().get(workload)
    uses, calls = (built_in.uses, built_in.libraries) if built_in else ((), None)
    prediction = predict_workload(stack, arch, driver, uses, calls)
    assert all(reason.detail.endswith(".") and reason.evidence for reason in prediction.reasons)
    return prediction.verdict, prediction.reasons[0].cause


@pytest.mark.parametrize(
    ("target", "gpu", "driver", "expected"),
    [
        ("sm_86", 89, None, "native"),
        ("sm_86", 80, None, "none"),
        ("sm_86", 90, None, "none"),
        ("sm_100a", 100, None, "native"),
        ("sm_100a", 103, None, "none"),
        ("sm_100f", 103, None, "native"),
        ("compute_90a@8.0", 100, None, "none"),
        ("compute_100f@8.8", 120, None, "none"),
        ("compute_70@6.3", 120, "570.1", "jit"),
        ("compute_80@8.7", 75, None, "none"),
        ("compute_80@8.7", 90, "550.54.15", "needs-driver"),
        ("compute_80@8.7", 90, "570", "jit"),
    ],
)
def test_load_mode(target, gpu, driver, expected):
    assert get_load_mode([target], f"sm_{gpu}", driver) == expected


@pytest.mark.parametrize(
    ("builds", "arch", "driver", "verdict", "cause"),
    [
        ("torch 1.8.1", "sm_75", None, "works", "none"),
        ("torch 1.8.1", "sm_80", None, "fails", "arch-not-built"),
        ("torch 1.8.1", "sm_35", None, "fails", "arch-not-built"),  # only its linked libraries have sm_35
        ("torch 2.8.0", "sm_61", None, "fails", "arch-not-built"),  # only its linalg library has sm_60
        ("torch 2.11.0", "sm_75", None, "works", "none"),  # its linalg library starts at sm_80
        ("torch 2.8.0", "sm_86", "535.104.05", "works", "none"),
        ("torch 2.8.0", "sm_86", "470.82", "fails", "driver-too-old"),
        ("torch 1.9.1", "sm_70", "440.32", "fails", "driver-too-old"),
        ("torch 2.8.0", "sm_120", "550", "fails", "driver-too-old"),
        ("torch 2.4.1", "sm_61", "590.44.01", "fails", "gpu-not-visible"),
        ("torch 2.9.1", "sm_103", None, "at-risk", "toolkit-too-old-for-gpu"),
        ("tensorflow 1.13", "sm_70", None, "fails", "cpu-only-build"),
        ("tensorflow-gpu 1.15", "sm_86", None, "fails", "toolkit-too-old-for-gpu"),
        ("tensorflow 2.10", "sm_90", None, "slow-start", "ptx-jit"),
        ("tensorflow 2.12", "sm_80", None, "works", "none"),  # it depends on JAX's CPU build
        ("tensorflow 2.20", "sm_70", None, "works", "none"),
        ("jax 0.6 none", "sm_80", None, "fails", "cpu-only-build"),
        ("jax 0.6 12", "sm_120", None, "works", "none"),
        ("jax 0.8 13", "sm_70", None, "fails", "arch-not-built"),
        ("cupy-cuda11x 13.6", "sm_120", None, "fails", "toolkit-too-old-for-gpu"),
        ("torch 2.8.0,dgl-cu111 0.6", "sm_80", None, "at-risk", "cuda-library-mismatch"),
        ("torch 2.2.2,dgl 2.1", "sm_80", None, "fails", "cpu-only-build"),
    ],
)
def test_verdicts(builds, arch, driver, verdict, cause):
    assert get_verdict(builds, arch, driver) == (verdict, cause)


def test_hazard_applies_only_to_libraries_that_the_workload_calls():
    verdicts = [get_verdict("torch 1.13.1", "sm_89", workload=name)[0] for name in (None, "cuda-libs", "rscnn")]
    assert verdicts == ["at-risk", "at-risk", "works"]
    assert get_verdict("dgl-cu110 0.6", "sm_89", workload="gcn-spmm") == ("at-risk", "toolkit-too-old-for-gpu")
    # DGL's old libraries, and its CPU-only build, do not affect a workload that uses only torch.
    assert get_verdict("torch 2.8.0,dgl-cu102 0.6", "sm_120", workload="rscnn")[0] == "works"
    assert get_verdict("torch 2.2.1,dgl 2.1", "sm_80", workload="rscnn")[0] == "works"


def create_modified_stack(build, keep, added=(), **versions):
    stack = StackBinaries.from_catalogue([find_entry(*build.split())])
    return StackBinaries([*filter(keep, stack.packages), *added], stack.versions | versions, complete=False)


@pytest.mark.parametrize(
    ("build", "removed"),
    [("dgl-cu110 0.6", "cudatoolkit"), ("torch 2.4.1", "nvidia-nvjitlink"), ("tensorflow 2.20", "nvidia-cudnn")],
)
def test_missing_library_is_found_whether_linked_or_dlopened(build, removed):
    stack = create_modified_stack(build, lambda package: not package.name.startswith(removed))
    assert get_verdict(stack, "sm_80") == ("fails", "cuda-library-missing")


def test_library_without_the_arch_fails_only_workloads_that_call_it():
    newer = [
        package
        for package in StackBinaries.from_catalogue([find_entry("torch", "2.11.0")]).packages
        if "cudnn" in package.name
    ]
    stack = create_modified_stack("torch 2.7.1", lambda package: "cudnn" not in package.name, newer)
    assert get_verdict(stack, "sm_70", workload="rscnn") == ("fails", "arch-not-built")
    assert get_verdict(stack, "sm_70", workload="gcn-pyg")[0] == "works"


def test_violated_dependency_rule_is_a_reason():
    assert get_verdict(create_modified_stack("tensorflow 2.8", bool, protobuf="4.21.0"), "sm_80") == (
        "fails",
        "dependency-too-new",
    )


def create_extension(*groups, damaged=(), name="ext"):
    code = tuple(
        FatBinaryGroup(targets=tuple(targets.split()), count=count, size=count * 1000) for targets, count in groups
    )
    package = PackageFacts(name=name, version="1", libraries=(SharedLibrary(path="e.so", code=code),), damaged=damaged)
    return StackBinaries([package], {name: "1"}, complete=True)


def test_partial_kernel_coverage_is_at_risk():
    stack = create_extension(("sm_70 sm_80 compute_80@7.0", 3), ("sm_70 sm_80", 1))
    assert [get_verdict(stack, arch)[0] for arch in ("sm_86", "sm_90", "sm_60")] == ["works", "at-risk", "fails"]
    assert get_verdict(create_extension(("sm_70 sm_80 sm_90", 3), ("sm_90a", 9)), "sm_80")[0] == "works"


def test_unreadable_or_absent_gpu_code_is_unknown():
    assert get_verdict(create_extension(("sm_80", 1), damaged=("x.so is corrupt",)), "sm_80") == (
        "unknown",
        "damaged-file",
    )
    assert predict_workload(StackBinaries([], {"six": "1.16.0"}, complete=True), "sm_80").verdict == "unknown"


def test_project_package_with_a_toolkit_name_is_checked_in_a_lock_and_as_a_wheel():
    package = create_extension(("sm_80", 1), name="cuda-ops").packages[0]
    lock = Lock(request=StackRequest())
    for stack in (
        StackBinaries.from_lock(lock, [], [package]),
        StackBinaries.from_wheels([package], StackBinaries.empty()),
    ):
        assert get_verdict(stack, "sm_90") == ("fails", "arch-not-built")
    assert get_verdict(StackBinaries.from_lock(lock, [package]), "sm_90")[0] == "unknown"


@pytest.mark.parametrize(("installer", "expected"), [("pip", ["cuda-ops"]), ("conda", [])])
def test_package_installed_from_a_directory_belongs_to_the_project(tmp_path, installer, expected):
    (metadata_directory := tmp_path / "cuda_ops-1.dist-info").mkdir()
    (metadata_directory / "METADATA").write_text("Name: cuda_ops\nVersion: 1\n")
    (metadata_directory / "INSTALLER").write_text(installer)
    (metadata_directory / "direct_url.json").write_text('{"dir_info": {}, "url": "file:///source"}')
    assert StackBinaries.from_environment(tmp_path, [str(tmp_path)], {}).project_names == expected


def test_project_package_affects_only_a_workload_that_calls_it():
    torch = StackBinaries.from_catalogue([find_entry("torch", "2.8.0")])
    stack = StackBinaries.from_wheels(create_extension(("sm_80", 1)).packages, torch)
    assert predict_workload(stack, "sm_90", uses=["torch"]).verdict == "fails"
    assert predict_workload(stack, "sm_90", uses=["torch"], calls_project=False).verdict == "works"
