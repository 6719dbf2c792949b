"""The command line, the training check and the report that all workloads share."""

import argparse
import json
import math
import os
import resource
import sys
import time
from typing import Callable, List, NamedTuple, Optional, Sequence, Tuple

MAX_STEPS = 100
# Dropout and sampling make single steps noisy, so the mean of the last AVERAGED_STEPS losses must reach the target.
AVERAGED_STEPS = 3
TARGET_LOSS_RATIO = 0.5


class CheckFailed(Exception):
    """The framework ran without an error, but its result is wrong."""


class Outcome(NamedTuple):
    losses: List[float]
    gpu_evidence: Optional[str] = None
    peak_gpu_memory_bytes: Optional[int] = None


def require(condition: object, message: str) -> None:
    """Raise CheckFailed with `message` unless `condition` holds."""
    if not condition:
        raise CheckFailed(message)


def release(version: str) -> Tuple[int, ...]:
    """Return the major and minor numbers of `version`."""
    return tuple(int(number) for number in version.split(".")[:2])


def train_until_loss_falls(step: Callable[[], float]) -> List[float]:
    """Call `step` until the loss is below TARGET_LOSS_RATIO of the first, and return every loss."""
    losses: List[float] = []
    for step_number in range(1, MAX_STEPS + 1):
        losses.append(float(step()))
        require(math.isfinite(losses[-1]), f"the loss is NaN or infinite at training step {step_number}")
        recent_losses = losses[-AVERAGED_STEPS:]
        if sum(recent_losses) / len(recent_losses) < TARGET_LOSS_RATIO * losses[0]:
            print(f"the loss fell from {losses[0]:.4g} to {losses[-1]:.4g} in {step_number} steps", flush=True)
            return losses
    raise CheckFailed(f"the loss did not fall enough: from {losses[0]:.4g} to {losses[-1]:.4g} in {MAX_STEPS} steps")


def main(run: Callable[[str, str], Outcome], variants: Sequence[str]) -> None:
    """Call `run(device, variant)` with the command-line arguments, and report a pass to $ENVBUILDER_REPORT."""
    parser = argparse.ArgumentParser(description=sys.modules[run.__module__].__doc__)
    parser.add_argument("--device", required=True, choices=["cpu", "cuda"])
    parser.add_argument("--variant", required=True, choices=variants)
    arguments = parser.parse_args()

    start_time = time.monotonic()
    try:
        outcome = run(arguments.device, arguments.variant)
    except CheckFailed as failure:
        sys.exit(f"check failed: {failure}")
    report = {
        "seconds": time.monotonic() - start_time,
        "peak_memory_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
        "peak_gpu_memory_bytes": outcome.peak_gpu_memory_bytes,
        "gpu_evidence": outcome.gpu_evidence,
        "first_loss": outcome.losses[0] if outcome.losses else None,
        "last_loss": outcome.losses[-1] if outcome.losses else None,
    }
    if os.environ.get("ENVBUILDER_REPORT"):
        with open(os.environ["ENVBUILDER_REPORT"], "w") as file:
            json.dump(report, file)
    print(f"passed on {arguments.device} in {report['seconds']:.1f} s")
