"""Known failures that cannot be predicted from the binaries."""

from functools import cache
from typing import Literal

from packaging.requirements import Requirement

from envbuilder.facts.loader import load_facts
from envbuilder.facts.recipes import is_in_range
from envbuilder.util.files import FrozenModel


class Hazard(FrozenModel):
    framework: str | None = None
    library: str | None = None
    cuda: str = ""
    arch: str
    only_from_ptx: bool = False
    verdict: Literal["at-risk", "fails"]
    cause: str = "toolkit-too-old-for-gpu"
    detail: str
    source: str

    def applies_to(self, framework: str, version: str) -> bool:
        requirement = Requirement(self.framework or framework)
        return requirement.name == framework and is_in_range(version, str(requirement.specifier))


@cache
def load_hazards() -> list[Hazard]:
    return [Hazard(**entry) for entry in load_facts("hazards")]
