"""Checks of device placement, precision and memory use, for TensorFlow 1 and 2."""

import contextlib
import re
from typing import Any, Iterable, Iterator, List, Optional, Tuple

import tensorflow as tf

import harness

# The type of an op, and the device that it ran on.
Placement = Tuple[str, str]


def require_device(ops: Iterable[Placement], checked_types: str, device: str) -> List[str]:
    """Return the op types that match the pattern `checked_types`, once all are known to have run on `device`."""
    checked = {(op, "cuda" if "GPU:" in op_device else "cpu") for op, op_device in ops if re.search(checked_types, op)}
    harness.require(checked, "TensorFlow did not say where its ops ran")
    misplaced_ops = ", ".join(sorted(op for op, op_device in checked if op_device != device))
    other_device = "cpu" if device == "cuda" else "cuda"
    harness.require(not misplaced_ops, f"TensorFlow computed on {other_device} instead of {device}: {misplaced_ops}")
    return sorted(op for op, _ in checked)


def gpu_evidence(op_types: List[str], device: str) -> Optional[str]:
    return f"TensorFlow ran every {', '.join(op_types)} on the GPU" if device == "cuda" else None


def open_session(device: str) -> Any:
    """Open a session with default placement, which puts each op that has a GPU kernel on the GPU."""
    return tf.compat.v1.Session(config=tf.compat.v1.ConfigProto(device_count={"GPU": int(device == "cuda")}))


def run_traced(session: Any, fetches: Any, feeds: Any) -> Tuple[Any, List[Placement], Optional[int]]:
    """Return the fetched values, the ops that ran, and the peak GPU memory in bytes."""
    metadata = tf.compat.v1.RunMetadata()
    # A software trace records memory and, unlike a full one, needs no CUPTI.
    options = tf.compat.v1.RunOptions(output_partition_graphs=True, trace_level="SOFTWARE_TRACE")
    values = session.run(fetches, feeds, options, metadata)
    ops = [(node.op, node.device) for graph in metadata.partition_graphs for node in graph.node]
    gpu_bytes = (
        memory.allocator_bytes_in_use
        for device in metadata.step_stats.dev_stats
        for node in device.node_stats
        for memory in node.memory
        if memory.allocator_name.startswith("GPU")
    )
    return values, ops, max(gpu_bytes, default=None)


def peak_eager_gpu_memory(device: str) -> Optional[int]:
    if device == "cuda" and hasattr(tf.config.experimental, "get_memory_info"):
        return tf.config.experimental.get_memory_info("GPU:0")["peak"]
    return None


@contextlib.contextmanager
def without_tf32() -> Iterator[None]:
    """Disable TF32, which TensorFlow 2.4 introduced and enables by default."""
    has_tf32 = harness.release(tf.__version__) >= (2, 4)
    allow_tf32 = tf.config.experimental.enable_tensor_float_32_execution if has_tf32 else lambda allowed: None
    allow_tf32(False)
    yield
    allow_tf32(True)
