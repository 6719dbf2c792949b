"""Load the log signatures and the status code tables."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from envbuilder.analysis.diagnosis.phrases import SearchWindow
from envbuilder.facts import loader as facts

Level = Literal["harmless", "startup", "warning", "error"]


@dataclass(frozen=True)
class Interpretation:
    """The possible causes of a message, each with a weight. `fix` applies to the first."""

    causes: Mapping[str, float]
    fix: str | None
    context_phrases: tuple[str, ...]

    @property
    def certainty(self) -> float:
        return max(self.causes.values(), default=0)


@dataclass(frozen=True, eq=False)
class Signature:
    phrases: tuple[str, ...]
    level: Level
    default: Interpretation
    alternatives: tuple[Interpretation, ...]

    def select_interpretation(self, found_phrases: Container[str]) -> Interpretation:
        """Return the first alternative that has a context phrase in `found_phrases`, or else the default."""
        matching = (
            alternative
            for alternative in self.alternatives
            if any(phrase in found_phrases for phrase in alternative.context_phrases)
        )
        return next(matching, self.default)


@dataclass(frozen=True)
class StatusTable:
    """The phrases in which a library prints a numeric status, and the name of each status."""

    library: str
    phrases: tuple[str, ...]
    names: Mapping[str, str]


def _parse_interpretation(entry: dict[str, Any]) -> Interpretation:
    causes = {cause: float(weight) for cause, weight in entry.get("causes", {}).items()}
    return Interpretation(causes, entry.get("fix"), tuple(entry.get("given", "").splitlines()))


@cache
def load_signatures() -> list[Signature]:
    """Return the signatures in matching order: harmless and start-up messages, then by descending certainty."""
    signatures = [
        Signature(
            phrases=tuple(entry["match"].splitlines()),
            level=entry.get("level", "error"),
            default=_parse_interpretation(entry),
            alternatives=tuple(map(_parse_interpretation, entry.get("but", ()))),
        )
        for file in sorted((facts.FACTS_DIRECTORY / "signatures").glob("*.yaml"))
        for entry in facts.load_shipped_yaml(file)
    ]
    return sorted(
        signatures,
        key=lambda signature: (
            signature.level != "harmless",
            signature.level != "startup",
            -signature.default.certainty,
        ),
    )


@cache
def get_context_phrases() -> frozenset[str]:
    return frozenset(
        phrase
        for signature in load_signatures()
        for alternative in signature.alternatives
        for phrase in alternative.context_phrases
    )


@cache
def load_status_tables() -> list[StatusTable]:
    return [
        StatusTable(library, tuple(entry["match"].splitlines()), entry["names"])
        for library, entry in facts.load_facts("statuses").items()
    ]


@cache
def find_status_signature(status_name: str) -> Signature | None:
    window = SearchWindow(status_name)
    return next(
        (signature for signature in load_signatures() if any(map(window.contains_phrase, signature.phrases))), None
    )
