"""Weight the causes in a log with the prediction, the CPU reference run and the other stacks' results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from envbuilder.analysis.diagnosis.cause import Cause, get_cause_definition
from envbuilder.analysis.prediction.model import Prediction

# The causes that the binaries can confirm or rule out, and those that occur only on a GPU.
_PREDICTABLE_CAUSES = {"arch-not-built", "toolkit-too-old-for-gpu", "cpu-only-build", "cuda-library-missing"}
_GPU_ONLY_CAUSES = {"arch-not-built", "toolkit-too-old-for-gpu", "driver-too-old", "gpu-out-of-memory"}
# Odds are multiplied or divided by this for each piece of evidence.
_ODDS_FACTOR = 6
# A cause with at least this likelihood is conclusive, so no other is added.
_CONCLUSIVE_LIKELIHOOD = 0.6


@dataclass(frozen=True)
class DiagnosisContext:
    on_gpu: bool
    message: str = ""
    prediction: Prediction | None = None
    # The failure is the same with no GPU.
    same_failure_on_cpu: bool = False
    # The number of stacks that ran the user's command, if it failed in the same way in all of them.
    same_failure_stack_count: int = 0
    passing_stacks: Sequence[str] = ()


def weight_causes(causes: Sequence[Cause], context: DiagnosisContext) -> tuple[Cause, ...]:
    predicted = {cause.cause: cause for cause in reversed(list(_iterate_predicted_causes(context)))}
    fails_everywhere = context.same_failure_stack_count > 1 and context.same_failure_on_cpu
    weighted = []
    for cause in causes:
        support = (cause.cause in predicted) - (cause.cause in _GPU_ONLY_CAUSES and context.same_failure_on_cpu)
        if context.prediction and context.prediction.verdict == "works":
            support -= cause.cause in _PREDICTABLE_CAUSES
        if cause.blame == "code":
            support += fails_everywhere
        elif cause.blame == "environment":
            support += bool(context.passing_stacks)
        weighted.append(replace(cause, likelihood=_scale_odds(cause.likelihood, support)))
    conclusive = any(cause.likelihood >= _CONCLUSIVE_LIKELIHOOD for cause in causes)
    if not conclusive:
        weighted += [cause for name, cause in predicted.items() if name not in {logged.cause for logged in causes}]
    if fails_everywhere and not conclusive and not any(cause.blame == "code" for cause in weighted):
        evidence = (
            f"It fails alike in all {context.same_failure_stack_count} stacks, and with no GPU: {context.message}"
        )
        weighted.append(create_cause("code-error", evidence, 0.7))
    if context.passing_stacks and not weighted:
        evidence = f"It passes in {', '.join(context.passing_stacks[:3])}, and here says: {context.message}"
        weighted.append(create_cause("stack-specific", evidence, 0.5))
    return tuple(sorted(weighted, key=lambda cause: -cause.likelihood))


def create_cause(name: str, evidence: str, likelihood: float) -> Cause:
    definition = get_cause_definition(name)
    return Cause(cause=name, blame=definition.blame, evidence=evidence, fix=definition.fix, likelihood=likelihood)


def _iterate_predicted_causes(context: DiagnosisContext) -> Iterator[Cause]:
    for reason in context.prediction.reasons if context.prediction else ():
        needs_gpu = reason.cause in _GPU_ONLY_CAUSES | {"cpu-only-build", "gpu-not-visible", "cuda-library-mismatch"}
        relevant = not needs_gpu or (context.on_gpu and not context.same_failure_on_cpu)
        if relevant and reason.verdict in ("fails", "at-risk"):
            yield create_cause(reason.cause, f"Predicted: {reason.detail}", 0.65 if reason.verdict == "fails" else 0.35)


def _scale_odds(likelihood: float, support: int) -> float:
    bounded = min(likelihood, 0.99)
    odds = bounded / (1 - bounded) * float(_ODDS_FACTOR) ** support
    return round(odds / (1 + odds), 3)
