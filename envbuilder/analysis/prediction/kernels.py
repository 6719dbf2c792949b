"""Determine which fat binaries of a library a GPU can load, and what fraction of its code they are."""

import re
from collections.abc import Iterable, Sequence
from copy import replace
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal, NamedTuple

from envbuilder.analysis.binaries.model import FatBinaryGroup, SharedLibrary
from envbuilder.facts import cuda as cuda_facts

LoadMode = Literal["native", "jit", "needs-driver", "none"]
LOAD_MODES: tuple[LoadMode, ...] = ("native", "jit", "needs-driver", "none")

# A fraction of the code that almost every job uses some of.
_LARGE_FRACTION = 0.25
# If the rest is JIT-compiled, a missing target is unintended, so this smaller fraction counts.
_JIT_GAP_FRACTION = 0.01
# One fat binary is one source file. This many must be the framework's own, whatever else is linked in.
_MIN_FRAMEWORK_FILES = 50


class KernelTarget(NamedTuple):
    number: int
    suffix: str
    ptx: str | None

    def supports_gpu(self, gpu: int) -> bool:
        if self.suffix == "a":
            return gpu == self.number
        crosses_generations = self.ptx is not None and not self.suffix
        return gpu >= self.number and (crosses_generations or gpu // 10 == self.number // 10)


@cache
def parse_target(target: str) -> KernelTarget:
    match = re.fullmatch(r"[a-z]+_(\d+)([af]?)(?:@(.*))?", target)
    assert match, target
    return KernelTarget(int(match[1]), match[2], match[3])


def get_load_mode(targets: Iterable[str], arch: str, driver: str | None) -> LoadMode:
    """Return how the driver loads one fat binary: as compatible machine code, or else from PTX that it supports."""
    compatible = [target for target in map(parse_target, targets) if target.supports_gpu(int(arch[3:]))]
    if not compatible:
        return "none"
    if any(target.ptx is None for target in compatible):
        return "native"
    is_supported = any(
        cuda_facts.is_driver_at_least(driver, get_driver_for_ptx(target.ptx or "")) for target in compatible
    )
    return "jit" if is_supported else "needs-driver"


def get_driver_for_ptx(isa: str) -> str | None:
    release = cuda_facts.find_release_with_ptx(isa)
    # Only the branch, because a branch's first drivers are released before its toolkit.
    return (cuda_facts.get_bundled_driver(release) or "").partition(".")[0] if release else None


@dataclass(frozen=True)
class KernelCoverage:
    """A library's general-purpose fat binaries, grouped by how one GPU loads them."""

    groups: dict[LoadMode, list[FatBinaryGroup]]

    def list_groups(self, *modes: LoadMode) -> list[FatBinaryGroup]:
        return [group for mode in modes or self.groups for group in self.groups[mode]]

    def get_size_fraction(self, *modes: LoadMode) -> float:
        return sum(group.size for group in self.list_groups(*modes)) / max(
            1, sum(group.size for group in self.list_groups())
        )

    def get_count_fraction(self, *modes: LoadMode) -> float:
        return sum(group.count for group in self.list_groups(*modes)) / sum(group.count for group in self.list_groups())

    def get_dominant_group(self, *modes: LoadMode) -> FatBinaryGroup:
        return max(self.list_groups(*modes), key=lambda group: group.size * group.count)

    @property
    def requires_jit(self) -> bool:
        return self.get_size_fraction("jit") >= _LARGE_FRACTION

    @cached_property
    def outcome(self) -> Literal["native", "jit", "partial", "none"]:
        size, count = self.get_size_fraction("none", "needs-driver"), self.get_count_fraction("none", "needs-driver")
        file_count = sum(group.count for group in self.list_groups("none", "needs-driver"))
        if min(size, count) >= (_LARGE_FRACTION if file_count >= _MIN_FRAMEWORK_FILES else 1 - _LARGE_FRACTION):
            return "none"
        if max(size, count) >= _LARGE_FRACTION or (self.requires_jit and min(size, count) >= _JIT_GAP_FRACTION):
            return "partial"
        return "jit" if self.requires_jit else "native"


def compute_coverage(groups: Sequence[FatBinaryGroup], arch: str, driver: str | None) -> KernelCoverage:
    """Classify `groups`, skipping those for few GPU generations: a library selects such variants only if they fit."""
    max_generations = max(map(_count_generations, groups))
    by_mode: dict[LoadMode, list[FatBinaryGroup]] = {mode: [] for mode in LOAD_MODES}
    for group in groups:
        if _count_generations(group) > max_generations / 2:
            by_mode[get_load_mode(group.targets, arch, driver)].append(group)
    return KernelCoverage(by_mode)


def select_general_kernels(library: SharedLibrary, arch: str, driver: str | None) -> tuple[int, SharedLibrary]:
    """Return the index in `LOAD_MODES` of an NVIDIA `library`, and the library without its tuned variants."""

    def get_load_rank(group: FatBinaryGroup) -> int:
        return LOAD_MODES.index(get_load_mode(group.targets, arch, driver))

    max_generations = max(map(_count_generations, library.code))
    general = [group for group in library.code if _count_generations(group) == max_generations]
    # cuFFT has only single-target kernels, and selects the nearest.
    main = min(general, key=get_load_rank) if max_generations == 1 else max(general, key=lambda group: group.count)
    loads = LOAD_MODES[get_load_rank(main)] in ("native", "jit")
    return get_load_rank(main), replace(library, code=(main,) if loads else tuple(general))


def _count_generations(group: FatBinaryGroup) -> int:
    return len({parse_target(target).number // 10 for target in group.targets})


def format_targets(targets: Sequence[str]) -> str:
    machine = sorted(
        (target for target in map(parse_target, targets) if target.ptx is None), key=lambda target: target[:2]
    )
    ptx = [target for target in map(parse_target, targets) if target.ptx]

    def join_archs(targets: Iterable[KernelTarget]) -> str:
        return ", ".join(f"{target.number}{target.suffix}" for target in targets)

    machine_text = f"machine code for sm_{join_archs(machine)}" if machine else "no machine code"
    ptx_text = f"PTX {ptx[0].ptx} for compute_{join_archs(ptx)}" if ptx else "no PTX"
    return f"{machine_text} and {ptx_text}"
