"""Weight the signature matches in a log, and rank the causes."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, replace

from envbuilder.analysis.diagnosis.cause import Cause, get_cause_definition
from envbuilder.analysis.diagnosis.scan import ScanResult, SignatureMatch, scan_log
from envbuilder.analysis.diagnosis.signatures import Interpretation
from envbuilder.analysis.diagnosis.text import CHUNK_LENGTH

# A message with at least this weight is decisive. A less specific one may be a secondary error.
_DECISIVE_WEIGHT = 0.75
# A warning with less than this weight counts only in support of an error.
_MIN_WARNING_WEIGHT = 0.5
# Multiplies a weight that the rest of the log contradicts.
_DISCOUNT_FACTOR = 0.3
_MIN_LIKELIHOOD = 0.1


@dataclass(frozen=True)
class _WeightedMatch:
    signature_match: SignatureMatch
    interpretation: Interpretation
    at_startup: bool
    weights: Mapping[str, float]

    def supports_any(self, causes: Set[str]) -> bool:
        return not causes.isdisjoint(self.weights)

    def restrict_to(self, causes: Set[str]) -> _WeightedMatch:
        return replace(self, weights={cause: weight for cause, weight in self.weights.items() if cause in causes})

    def discount_except(self, causes: Set[str]) -> _WeightedMatch:
        factors = {cause: 1 if cause in causes else _DISCOUNT_FACTOR for cause in self.weights}
        return replace(self, weights={cause: weight * factors[cause] for cause, weight in self.weights.items()})


def find_causes(log: str) -> list[Cause]:
    """Return each cause in `log` once, most likely first."""
    return find_causes_in_chunks(log[start : start + CHUNK_LENGTH] for start in range(0, len(log), CHUNK_LENGTH))


def find_causes_in_chunks(chunks: Iterable[str]) -> list[Cause]:
    """Return the causes in a log that is split into `chunks` at arbitrary offsets."""
    by_cause = defaultdict(list)
    for match in _discount_secondary_errors(_weight_matches(scan_log(chunks))):
        for cause in match.weights:
            by_cause[cause].append(match)
    causes = [_combine_matches(cause, matches) for cause, matches in by_cause.items()]
    # The sort is stable, so equally likely causes stay in the order of the log.
    return sorted(
        (cause for cause in causes if cause.likelihood >= _MIN_LIKELIHOOD), key=lambda cause: -cause.likelihood
    )


def _weight_matches(scan: ScanResult) -> list[_WeightedMatch]:
    matches = [
        _WeightedMatch(signature_match, interpretation, signature.level == "startup", interpretation.causes)
        for signature, signature_match in sorted(scan.matches.items(), key=lambda pair: pair[1].position)
        if (interpretation := signature.select_interpretation(scan.found_phrases)).causes
    ]
    error_causes = {cause for match in matches if not match.signature_match.is_warning for cause in match.weights}
    failed = scan.shows_failure or bool(error_causes)
    return [
        _weight_warning(match, error_causes, failed) if match.signature_match.is_warning else match for match in matches
    ]


def _weight_warning(match: _WeightedMatch, error_causes: set[str], failed: bool) -> _WeightedMatch:
    """Give a warning its full weight only if it explains an error, or if the log shows no failure."""
    is_specific = match.interpretation.certainty >= _MIN_WARNING_WEIGHT
    if is_specific and not failed:
        return match
    if match.at_startup or not is_specific:
        return match.restrict_to(error_causes)
    # Any job on a CPU may warn that it has no GPU, whatever the cause of its failure.
    return match.restrict_to(error_causes | (match.weights.keys() - {"gpu-not-visible"})).discount_except(error_causes)


def _discount_secondary_errors(matches: list[_WeightedMatch]) -> list[_WeightedMatch]:
    """Discount the other causes of an unspecific message that a decisive cause explains."""
    decisive_causes = {
        cause for match in matches for cause, weight in match.weights.items() if weight >= _DECISIVE_WEIGHT
    }
    return [
        match.discount_except(decisive_causes)
        if match.interpretation.certainty < _DECISIVE_WEIGHT and match.supports_any(decisive_causes)
        else match
        for match in matches
    ]


def _combine_matches(cause: str, matches: list[_WeightedMatch]) -> Cause:
    definition = get_cause_definition(cause)
    best = max(matches, key=lambda match: match.weights[cause])
    specific_fix = best.interpretation.fix if cause == next(iter(best.interpretation.causes)) else None
    likelihood = 1 - math.prod(1 - match.weights[cause] for match in matches)
    fix = best.signature_match.status_description + (specific_fix or definition.fix)
    return Cause(cause, definition.blame, best.signature_match.evidence, fix, round(likelihood, 3))
