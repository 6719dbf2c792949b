"""A prediction: a verdict and the reasons for it."""

import shlex
from collections.abc import Iterable
from typing import Literal, Self

from envbuilder.util.files import FrozenModel

Verdict = Literal["works", "slow-start", "at-risk", "fails", "unknown"]
VERDICTS_WORST_FIRST: tuple[Verdict, ...] = ("fails", "at-risk", "unknown", "slow-start", "works")
PTX_JIT = "ptx-jit"


class Reason(FrozenModel):
    verdict: Verdict
    cause: str
    package: str
    detail: str
    evidence: str


class Prediction(FrozenModel):
    verdict: Verdict
    arch: str
    driver: str | None = None
    reasons: tuple[Reason, ...]

    @classmethod
    def from_reasons(cls, arch: str, driver: str | None, reasons: Iterable[Reason]) -> Self:
        ordered = sorted(dict.fromkeys(reasons), key=lambda reason: VERDICTS_WORST_FIRST.index(reason.verdict))
        if ordered[0].verdict != "works":
            ordered = [reason for reason in ordered if reason.verdict != "works"]
        return cls(verdict=ordered[0].verdict, arch=arch, driver=driver, reasons=tuple(ordered))


def format_suggest_command(
    packages: Iterable[str],
    archs: Iterable[str],
    driver: str | None,
    python: str | None = None,
    sources: Iterable[str] = (),
) -> str:
    arguments = [
        "envbuilder",
        "suggest",
        *packages,
        *(argument for arch in dict.fromkeys(archs) for argument in ("--gpu", arch)),
    ]
    arguments += (argument for source in sources for argument in ("--source", source))
    return shlex.join(
        [*arguments, *(["--driver", driver] if driver else []), *(["--python", python] if python else [])]
    )
