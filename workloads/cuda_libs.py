"""The check of one framework's calls into the CUDA libraries: one library on a GPU, or every call on the CPU."""

from typing import Any, Callable, Dict, List, NamedTuple, Optional

import numpy as np

import harness
import reference
from cuda_libs_reference import Problem

CPU_VARIANT = "all"


class Call(NamedTuple):
    draw: Callable[[Any], Problem]
    function: Callable[..., Any]


class Result(NamedTuple):
    values: reference.Array
    gpu_evidence: Optional[str] = None
    peak_gpu_memory_bytes: Optional[int] = None


Calls = Dict[str, Call]
# Takes a library's name, the device and the inputs, and fails if the call ran elsewhere.
Compute = Callable[[str, str, List[reference.Array]], Result]


def variants(calls: Calls) -> List[str]:
    return [*calls, CPU_VARIANT]


def check(calls: Calls, compute: Compute, device: str, variant: str) -> harness.Outcome:
    required_device = "cpu" if variant == CPU_VARIANT else "cuda"
    harness.require(device == required_device, f"the variant {variant} runs only with --device {required_device}")
    for library in calls if variant == CPU_VARIANT else [variant]:
        problem = calls[library].draw(np.random.RandomState(0))
        result = compute(library, device, list(problem.inputs))
        error = reference.check_values(
            f"{library} result", _convert_to_real(result.values), _convert_to_real(problem.expected)
        )
        print(f"relative error: {library} {error:.1e}", flush=True)
    return harness.Outcome([], result.gpu_evidence, result.peak_gpu_memory_bytes)


def _convert_to_real(values: reference.Array) -> reference.Array:
    """Convert complex numbers to pairs, which is how torch before 1.8 returns them."""
    return np.stack([values.real, values.imag], -1) if np.iscomplexobj(values) else values
