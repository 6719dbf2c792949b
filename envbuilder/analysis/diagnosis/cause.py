"""The causes of failure: their definitions in facts/causes.yaml, and a diagnosed cause as results store it."""

from dataclasses import dataclass
from typing import Literal

from envbuilder.facts.loader import load_facts

Blame = Literal["environment", "code", "resources"]


@dataclass(frozen=True)
class CauseDefinition:
    name: str
    blame: Blame
    meaning: str
    fix: str


# A dataclass, so that `explain` does not import pydantic. Models that contain it still validate it.
@dataclass(frozen=True)
class Cause:
    """A diagnosed cause of a failure."""

    cause: str
    blame: Blame
    evidence: str
    fix: str
    likelihood: float = 0.5


def get_cause_definition(name: str) -> CauseDefinition:
    return CauseDefinition(name, **load_facts("causes")[name])
