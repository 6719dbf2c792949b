import json
import re
import tracemalloc
from pathlib import Path

import pytest

from envbuilder.analysis.diagnosis.cause import get_cause_definition
from envbuilder.analysis.diagnosis.logs import find_causes, find_causes_in_chunks
from envbuilder.analysis.diagnosis.phrases import SearchWindow, compile_phrase
from envbuilder.analysis.diagnosis.signatures import (
    find_status_signature,
    get_context_phrases,
    load_signatures,
    load_status_tables,
)
from envbuilder.analysis.diagnosis.text import CHUNK_LENGTH, MAX_EXCERPT_LENGTH
from envbuilder.execution.diagnosis import diagnose_run
from envbuilder.facts import loader as facts
from envbuilder.results.records import RunRecord

LOGS = Path(__file__).with_name("logs")
PUBLIC_REPORTS = [json.loads(line) for line in (LOGS / "public.jsonl").read_text("utf-8").splitlines()]
PASSING_LOG = (LOGS / "passing.log").read_text()
TENSORFLOW_START = PASSING_LOG.partition("relative error")[0]
NO_KERNEL = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
OLD_GLIBC = "ImportError: /lib64/libm.so.6: version `GLIBC_2.29' not found"
USER_ERROR = 'Traceback (most recent call last):\n  File "train.py", line 3, in <module>\nKeyError: 4\n'
PROGRESS_BAR = " 42%|████▏     | 42/100 [00:04<00:06,  9.50it/s, loss=0.123]\r"
NO_GPU_CAUSES = ("gpu-not-visible", "gpu-only-op-on-cpu")


def list_cause_names(log):
    return [diagnosed.cause for diagnosed in find_causes(log)]


@pytest.mark.parametrize("case", PUBLIC_REPORTS, ids=lambda case: case["id"])
@pytest.mark.parametrize("surrounding_log", ["", PASSING_LOG], ids=["alone", "buried"])
def test_public_reports(case, surrounding_log):
    names = list_cause_names(f"{surrounding_log}{case['log']}\n{surrounding_log}")
    assert case["cause"] in (names[: 3 if case["needs_context"] else 1] or ["none"])


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("nvcc fatal   : Unsupported gpu architecture 'compute_120'", "toolkit-too-old-for-gpu"),
        ("nvcc fatal   : Unsupported gpu architecture 'compute_30'", "api-removed"),
        ("Check failed: e == CUSPARSE_STATUS_SUCCESS: CUSPARSE ERROR: 10", "toolkit-too-old-for-gpu"),
        ("TypeError: can't convert np.ndarray of type numpy.object_.", "bad-input-data"),
        ("TypeError: expected np.ndarray (got numpy.ndarray)", "numpy-abi"),
        ("ValueError: Expected more than 1 value per channel when training", "shape-error"),
        ('ValueError: Input 0 of layer "dense" is incompatible with the layer: expected axis -1', "shape-error"),
        ("AssertionError: Torch not compiled with CUDA enabled", "cpu-only-build"),
        ("ImportError: libcudnn.so.8: cannot open shared object file", "cuda-library-missing"),
        ("ImportError: libGL.so.1: cannot open shared object file", "system-library"),
        ("ImportError: libtorch_cuda.so: undefined symbol: ncclCommRegister", "cuda-library-mismatch"),
        ("TypeError: Descriptors cannot not be created directly.", "dependency-too-new"),
        ("OSError: [Errno 28] No space left on device: 'model.pt'", "disk-full"),
        ("OSError: [Errno 28] No space left on device: '/dev/shm/batch'", "shared-memory"),
        ("run.sh: line 5:  4321 Killed   python train.py", "host-out-of-memory"),
        ("slurmstepd: error: Detected 1 oom_kill event in StepId=7.batch.", "host-out-of-memory"),
        ("[envbuilder] mine: killed by SIGKILL", "host-out-of-memory"),
        ("[envbuilder] a process was killed for want of memory", "host-out-of-memory"),
        ("[envbuilder] mine: killed by SIGSEGV", "native-crash"),
        ("[envbuilder] mine: killed by SIGILL", "cpu-unsupported"),
        ("[envbuilder] mine: stopped at the time limit of 600 s", "time-limit"),
        ("check failed: wrong outputs: relative error 1.0e-01 against the float64 reference", "wrong-result"),
        ("check failed: the loss is NaN or infinite at training step 2", "wrong-result"),
        ("check failed: torch computed on cpu instead of cuda", "gpu-not-used"),
    ],
)
def test_names_the_cause(log, cause):
    assert list_cause_names(log)[0] == cause


@pytest.mark.parametrize(
    "log",
    [
        "",
        PASSING_LOG,
        USER_ERROR,
        "[envbuilder] mine: python -c \"print('CUDA out of memory')\"\n[envbuilder] mine: exit status 1",
        ": W dso_loader.cc:64] Could not load dynamic library 'libnvinfer.so.8'; dlerror: libnvinfer.so.8: cannot "
        "open shared object file",
        ": W dso_loader.cc:59] Could not load dynamic library 'cudart64_101.dll'; dlerror: cudart64_101.dll not found"
        "\n: I cudart_stub.cc:29] Ignore above cudart dlerror if you do not have a GPU set up on your machine.",
        "UserWarning: Plan failed with a cudnnException: cudnnFinalize Descriptor Failed CUDNN_STATUS_NOT_SUPPORTED",
        "UserWarning: Failed to initialize NumPy: No module named 'numpy' (Triggered internally at tensor_numpy.cpp)",
        "node:1:1 [0] NCCL INFO NET/Plugin : libnccl-net.so: cannot open shared object file",
        "CUDA not available, using CPU",
        "no worker was killed",
    ],
)
def test_harmless_log_has_no_cause(log):
    assert list_cause_names(log) == []


@pytest.mark.parametrize(
    "log",
    [
        "RuntimeError: Found no NVIDIA driver on your system.",
        "RuntimeError: No CUDA GPUs are available",
        "RuntimeError: Unknown backend: 'gpu' requested, but no platforms that are instances of gpu are present.",
        "RuntimeError: Unable to initialize backend 'cuda': FAILED_PRECONDITION: No visible GPU devices.",
        "CUDARuntimeError: cudaErrorInsufficientDriver: CUDA driver version is insufficient for CUDA runtime version",
        "ImportError: Failed to import CuPy.\n  ImportError: libcuda.so.1: cannot open shared object file",
        "DGLError: Check failed: e == cudaSuccess: CUDA: no CUDA-capable device is detected",
        "    assert torch.cuda.is_available()\nAssertionError",
        ">       assert torch.cuda.is_available()\nE       assert False\nE        +  where False = <is_available>()",
        "AssertionError: this test needs a GPU",
        "InvalidArgumentError: Could not satisfy device specification '/job:localhost/replica:0/task:0/device:GPU:0'.",
        f"{TENSORFLOW_START}InvalidArgumentError: No OpKernel was registered to support Op 'CudnnRNN' used by",
        f"{TENSORFLOW_START}Cannot assign a device for operation a: it was assigned to GPU:0 but available devices are",
        # pytest lists the function that failed, with the errors that it did not raise.
        """
            if _is_in_bad_fork():
                raise RuntimeError(
                    "Cannot re-initialize CUDA in forked subprocess. To use CUDA with "
                )
            if not hasattr(torch._C, "_cuda_getDeviceCount"):
                raise AssertionError("Torch not compiled with CUDA enabled")
>           torch._C._cuda_init()
E           RuntimeError: Found no NVIDIA driver on your system.""",
    ],
)
def test_missing_gpu_is_ranked_first(log):
    assert list_cause_names(log)[0] in NO_GPU_CAUSES


@pytest.mark.parametrize(
    "start",
    [
        TENSORFLOW_START,
        "E cuda_driver.cc:271] failed call to cuInit: CUDA_ERROR_NO_DEVICE: no CUDA-capable device is detected\n",
        "WARNING:jax._src.xla_bridge:No GPU/TPU found, falling back to CPU.\n",
        "ERROR:jax._src.xla_bridge:444: Jax plugin configuration error: Exception when calling initialize()\n"
        "Traceback (most recent call last):\nRuntimeError: operation cuInit(0) failed: CUDA_ERROR_NO_DEVICE\n",
        "__init__.py:52: UserWarning: CUDA initialization: Found no NVIDIA driver on your system.\n",
    ],
)
def test_start_up_warnings_do_not_mask_another_error(start):
    assert not set(list_cause_names(start + USER_ERROR)) & set(NO_GPU_CAUSES)
    assert list_cause_names(start + "ValueError: Dimensions must be equal, but are 3 and 4")[0] == "shape-error"


@pytest.mark.parametrize(
    ("root", "secondary_error", "cause"),
    [
        ("Assertion `t >= 0 && t < n_classes` failed.", "CUBLAS_STATUS_EXECUTION_FAILED", "index-out-of-range"),
        ("UserWarning: The NVIDIA driver on your system is too old", "No CUDA GPUs are available", "driver-too-old"),
        (
            "requires CUDA_VERSION >= 9000 but was compiled\n with CUDA_VERSION 8000",
            "Killed",
            "arch-not-built",
        ),
        (
            "Loaded runtime CuDNN library: 7.0.5 but source was compiled with: 7.2.1.",
            "UnknownError: Failed to get convolution algorithm.",
            "cuda-library-mismatch",
        ),
    ],
)
def test_root_cause_outranks_a_secondary_error(root, secondary_error, cause):
    assert list_cause_names(secondary_error)[0] != cause
    assert list_cause_names(f"{root}\n{secondary_error}")[0] == cause


@pytest.mark.parametrize("log", ["CUBLAS_STATUS_EXECUTION_FAILED", "CUSPARSE ERROR: 10", "Killed", "cuda error (11)"])
def test_ambiguous_line_gives_several_causes_of_low_likelihood(log):
    likelihoods = [diagnosed.likelihood for diagnosed in find_causes(log)]
    assert len(likelihoods) > 1
    assert likelihoods == sorted(likelihoods, reverse=True)
    assert likelihoods[0] < 0.7


@pytest.mark.parametrize(
    ("log", "name", "cause"),
    [
        ("cuda runtime error (48)", "cudaErrorNoKernelImageForDevice", "arch-not-built"),
        ("CUDA error 209", "cudaErrorNoKernelImageForDevice", "arch-not-built"),
        ("cuDNN error: 6", "CUDNN_STATUS_ARCH_MISMATCH", "arch-not-built"),
        ("cudnn status 3007", "CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH", "arch-not-built"),
        ("cublasCreate() returned 3", "CUBLAS_STATUS_ALLOC_FAILED", "gpu-out-of-memory"),
    ],
)
def test_statuses_are_decoded_in_both_numberings(log, name, cause):
    first = find_causes(log)[0]
    assert first.cause == cause
    assert name in first.fix


@pytest.mark.parametrize(
    "pasted",
    [
        OLD_GLIBC.replace("version", "\x1b[1;31mversion\x1b[0m").replace("not", "\x1b[1mnot\x1b[0m"),
        OLD_GLIBC.replace("not", "[1mnot[0m"),
        OLD_GLIBC.replace("`", "\u2018").replace("'", "\u2019").replace(" ", "\xa0"),
        OLD_GLIBC.replace(" found", "\r\n   found"),
        f"2025-01-02T10:00:00.1Z #8 12.3 [rank0]: {OLD_GLIBC}",
        f"UserWarning: deprecatedTraceback (most recent call last):{OLD_GLIBC}During handling",
    ],
)
def test_reads_logs_as_they_are_pasted(pasted):
    (diagnosed,) = find_causes(pasted)
    assert diagnosed.cause == "system-library"
    assert "\x1b" not in diagnosed.evidence


def test_evidence_is_short_and_has_no_credentials():
    line = f"{'x ' * 900}https://me:{'secret' * 30}@example.org/simple {NO_KERNEL}{' y' * 900}"
    evidence = find_causes(line)[0].evidence
    assert NO_KERNEL in evidence
    assert "secret" not in evidence
    assert len(evidence) <= MAX_EXCERPT_LENGTH + len("......")


def test_a_module_is_never_named_as_a_package_to_install():
    causes = find_causes("ModuleNotFoundError: No module named 'importune'")
    assert causes[0].fix == get_cause_definition("dependency-missing").fix
    assert not any("importune" in diagnosed.fix for diagnosed in causes)


@pytest.mark.parametrize("filler", [PROGRESS_BAR, "x"], ids=["lines", "one line"])
@pytest.mark.parametrize("offset", [1, 40, 90])
def test_message_is_found_across_a_chunk_boundary(filler, offset):
    log = (filler * CHUNK_LENGTH)[: 2 * CHUNK_LENGTH - offset].ljust(2 * CHUNK_LENGTH - offset)
    assert list_cause_names(log + NO_KERNEL + filler * 9000)[0] == "arch-not-built"


def test_memory_does_not_grow_with_the_log():
    def measure_peak_memory(chunk_count):
        tracemalloc.start()
        causes = find_causes_in_chunks([*[PROGRESS_BAR * 2000] * chunk_count, "Killed"])
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert causes[0].cause == "host-out-of-memory"
        return peak_bytes

    assert measure_peak_memory(80) < 1.2 * measure_peak_memory(30)


def test_the_data_is_consistent():
    interpretations = [
        interpretation
        for signature in load_signatures()
        for interpretation in (signature.default, *signature.alternatives)
    ]
    causes_without_signature = {
        "code-error",
        "stack-specific",
        "compile-error",
        "build-failed",
        "module-not-packaged",
        "tests-skipped",
    }
    causes_without_signature |= {"stack-bypassed"}
    assert {cause for interpretation in interpretations for cause in interpretation.causes} == set(
        facts.load_facts("causes")
    ) - causes_without_signature
    assert all(0 < weight < 1 for interpretation in interpretations for weight in interpretation.causes.values())
    assert {get_cause_definition(name).blame for name in facts.load_facts("causes")} == {
        "environment",
        "code",
        "resources",
    }
    assert {signature.level for signature in load_signatures()} == {"harmless", "startup", "warning", "error"}
    assert [
        name for table in load_status_tables() for name in table.names.values() if not find_status_signature(name)
    ] == []


def test_every_phrase_is_well_formed():
    phrases = {
        phrase for source in [*load_signatures(), *load_status_tables()] for phrase in source.phrases
    } | get_context_phrases()
    for phrase in phrases:
        assert not re.search(r"[{}|]", re.sub(r"\{[^{}*]*\}", "", phrase)), phrase
        assert not compile_phrase(phrase).search(b"an ordinary line"), phrase
        assert not SearchWindow("").contains_phrase(phrase), phrase


@pytest.mark.parametrize(("target", "cause"), [("cpu", "gpu-not-visible"), ("sm_89", "driver-too-old")])
def test_cpu_reference_run_is_not_blamed_on_the_driver(target, cause):
    run = RunRecord.model_construct(target=target, status="fail")
    assert diagnose_run(run, "CUDA driver version is insufficient for CUDA runtime version").causes[0].cause == cause
