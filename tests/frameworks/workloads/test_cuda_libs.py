"""Each call into a CUDA library is compared with its reference, and fails unless it ran on the requested device."""

import re
from collections.abc import Callable
from typing import Any

import pytest

from envbuilder.facts.workloads import load_builtin_workloads
from tests.frameworks.workloads.runner import Runner

TORCH, TENSORFLOW, JAX, CUPY = (f"cuda_libs_{name}.py" for name in ("torch", "tensorflow", "jax", "cupy"))
IMPLEMENTATIONS = load_builtin_workloads()["cuda-libs"].implementations
[CUPY_LIBRARIES] = [implementation.variants for implementation in IMPLEMENTATIONS if implementation.file == CUPY]


@pytest.mark.parametrize(
    ("file", "stack"),
    [(TORCH, "torch-dgl"), (TORCH, "torch-dgl2"), (TENSORFLOW, "tf1"), (TENSORFLOW, "tf2"), (JAX, "jax")],
)
def test_the_cpu_reference_run_checks_every_call_that_the_catalogue_lists(
    run: Runner, installed_stack: Callable[[str], Any], file: str, stack: str
) -> None:
    result = run(file, stack=stack)
    report = result.assert_passed()
    assert [report[key] for key in ("first_loss", "last_loss", "gpu_evidence", "peak_gpu_memory_bytes")] == [None] * 4
    attributes = installed_stack(stack).lock.get_attributes()
    applicable = [
        implementation
        for implementation in IMPLEMENTATIONS
        if implementation.file == file and all(map(attributes.satisfies, implementation.uses))
    ]
    listed = [library for implementation in applicable for library in implementation.variants]
    assert sorted(re.findall(r"relative error: (\w+)", result.output)) == sorted(listed)


@pytest.mark.parametrize(
    ("file", "library"),
    [
        *((TORCH, library) for library in ("cublas", "cudnn", "cufft", "cusparse", "cusolver", "nvrtc")),
        (TENSORFLOW, "ptxas"),
        (JAX, "ptxas"),
    ],
)
def test_a_wrong_result_fails_and_names_its_library(run: Runner, file: str, library: str) -> None:
    assert run(file, fault=f"wrong-{library}").get_failed_check().startswith(f"wrong {library} result: relative error")


@pytest.mark.parametrize("file", [TORCH, TENSORFLOW, JAX])
def test_a_nan_fails(run: Runner, file: str) -> None:
    assert run(file, fault="nan-cublas").get_failed_check() == "NaN or infinity in the cublas result"


@pytest.mark.parametrize(
    ("file", "library"),
    [(TORCH, "cusparse"), (TENSORFLOW, "cusolver"), (TENSORFLOW, "ptxas"), (JAX, "cufft"), (CUPY, "cublas")],
)
def test_falling_back_to_the_cpu_fails(run: Runner, file: str, library: str) -> None:
    assert (
        "computed on cpu instead of cuda" in run(file, library, fault="cpu-fall-back", device="cuda").get_failed_check()
    )


@pytest.mark.parametrize(("variant", "device"), [("cublas", "cpu"), ("all", "cuda")])
def test_a_variant_rejects_the_other_device(run: Runner, variant: str, device: str) -> None:
    assert run(TORCH, variant, device=device).get_failed_check().startswith(f"the variant {variant} runs only with")


@pytest.mark.parametrize(
    ("file", "library", "reason"),
    [
        (TORCH, "cudnn", "the convolution did not run on cuDNN"),
        (TORCH, "nvrtc", "TorchScript compiled no kernel, so NVRTC did not run"),
        *(
            (JAX, library, f"the program that XLA compiled does not use {library}")
            for library in ("cublas", "cudnn", "cusparse", "cusolver")
        ),
    ],
)
def test_a_correct_result_that_bypassed_the_library_fails(run: Runner, file: str, library: str, reason: str) -> None:
    assert run(file, library, fault="fake-gpu", device="cuda").get_failed_check() == reason


@pytest.mark.parametrize(
    ("file", "stack", "library", "fault", "evidence"),
    [
        (TORCH, "", "nvrtc", "fake-gpu-that-fuses", "a CUDA tensor on Fake GPU"),
        (TENSORFLOW, "tf1", "cusparse", "fake-gpu", "every TridiagonalSolve on the GPU"),
        (JAX, "", "cufft", "fake-gpu", "holds fft_type=RFFT, and its result was on Fake GPU"),
        (JAX, "", "ptxas", "fake-gpu", "holds fusion, and its result was on Fake GPU"),
        *((CUPY, "", library, "fake-gpu", "a CuPy array on sm_86") for library in CUPY_LIBRARIES),
    ],
)
def test_a_pass_on_a_fake_gpu_reports_its_evidence(
    run: Runner, file: str, stack: str, library: str, fault: str, evidence: str
) -> None:
    report = run(file, library, fault=fault, device="cuda", stack=stack).assert_passed()
    assert report["gpu_evidence"].endswith(evidence)
    assert report["peak_gpu_memory_bytes"] == 4096


@pytest.mark.parametrize(
    ("library", "fault", "reason"),
    [("cusolver", "wrong-cusolver", "wrong cusolver result"), ("cublas", "nan-cublas", "NaN or infinity")],
)
def test_a_broken_cupy_fake_fails(run: Runner, library: str, fault: str, reason: str) -> None:
    assert run(CUPY, library, fault=fault, device="cuda").get_failed_check().startswith(reason)
