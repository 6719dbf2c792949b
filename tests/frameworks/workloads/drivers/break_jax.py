"""Faults in JAX, and a CPU that claims to be a GPU."""

import types

import jax
import jax.numpy as jnp
from driver import create_library_faults, run_with_fault


def fake_gpu():
    gpu = types.SimpleNamespace(
        platform="gpu", device_kind="Fake GPU", memory_stats=lambda: {"peak_bytes_in_use": 4096}
    )
    type(jax.device_put(0)).devices = lambda self: [gpu]


run_with_fault(
    {
        **create_library_faults(cublas=(jnp, "matmul"), ptxas=(jnp, "sin")),
        # Without its CUDA plug-in, JAX falls back by itself.
        "cpu-fall-back": lambda: None,
        "fake-gpu": fake_gpu,
    }
)
