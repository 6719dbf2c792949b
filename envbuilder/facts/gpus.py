"""GPU architectures, and the product names that identify them."""

import re
from collections.abc import Iterable
from functools import cache

from packaging.version import Version

from envbuilder.errors import format_spelling_hint
from envbuilder.facts import cuda as cuda_facts
from envbuilder.facts.loader import load_facts
from envbuilder.util.files import FrozenModel

_COMPUTE_CAPABILITY = re.compile(r"(?:(?:sm|compute|cc)[ _-]?)?(\d{1,2})\.?(\d)[af]?")
# Words that distinguish boards but never architectures.
_IGNORED_WORDS = re.compile(
    r"\d+ ?gb?\b|\b(?:nvidia|geforce|tesla|gpu|laptop|mobile|notebook|with|max q|design|generation|lovelace"
    r"|pcie|sxm\d?|nvl|hbm\de?|\de|dgxs|fhhl|sff|oem|workstation|server|edition|collectors|active|mig .*)\b"
    r"|(?:\b|(?<=\d))(?:ti|super|d(?: v2)?)\b"
)


class Architecture(FrozenModel):
    family: str
    since: str
    until: str | None = None
    last_driver: str | None = None
    products: tuple[str, ...]


@cache
def load_architectures() -> dict[str, Architecture]:
    return {name: Architecture(**entry) for name, entry in load_facts("gpus").items()}


@cache
def get_compute_capability(arch: str) -> Version:
    """Return the compute capability of `arch`: 8.9 for sm_89, and 12.0 for sm_120."""
    return Version(f"{arch[3:-1]}.{arch[-1]}")


def has_arm_host(name: str) -> bool:
    """Return whether the product `name` is sold only with an Arm CPU."""
    return bool(
        _tokenize_product_name(name) & {"jetson", "orin", "xavier", "thor", "spark", "gh200", "gb10", "gb200", "gb300"}
    )


def get_first_driver(arch: str) -> str | None:
    """Return the first driver branch that supports `arch`."""
    entry = load_architectures().get(arch)
    driver = cuda_facts.get_bundled_driver(entry.since) if entry else None
    return driver.partition(".")[0] if driver else None


def compute_minimum_driver(lower_bounds: Iterable[str | None], archs: Iterable[str]) -> str | None:
    """Return the oldest driver that meets all `lower_bounds` and supports all `archs`."""
    return max(filter(None, [*lower_bounds, *map(get_first_driver, archs)]), key=Version, default=None)


def get_last_driver(arch: str) -> str | None:
    return load_architectures()[arch].last_driver if arch in load_architectures() else None


def is_dropped_by_toolkit(cuda: str, arch: str) -> bool:
    until = load_architectures()[arch].until if arch in load_architectures() else None
    return until is not None and Version(cuda) > Version(until)


def is_supported_by_toolkit(cuda: str, arch: str) -> bool:
    entry = load_architectures().get(arch)
    return entry is not None and Version(cuda) >= Version(entry.since) and not is_dropped_by_toolkit(cuda, arch)


def requires_jit(arch: str, cuda: str) -> bool:
    """Return whether `cuda` predates the generation of `arch`, so that only JIT-compiled PTX can run."""
    generation = get_compute_capability(arch).major
    first_releases = [
        Version(entry.since)
        for name, entry in load_architectures().items()
        if get_compute_capability(name).major == generation
    ]
    release = Version(cuda).release
    return not first_releases or release < min(first_releases).release[: len(release)]


def parse_architecture(name: str) -> str:
    """Return sm_XY for a product name or compute capability. Raise ValueError if `name` is unknown or ambiguous."""
    architectures = load_architectures()
    if capability_match := _COMPUTE_CAPABILITY.fullmatch(name.strip().lower()):
        arch = f"sm_{capability_match[1]}{capability_match[2]}"
        # NVIDIA adds architectures between recent ones too, as it did sm_107 after sm_121. Those need the prefix,
        # since 11.8 is more likely to be a CUDA version.
        lower_bound = (
            Version("10") if capability_match[0].startswith("sm") else max(map(get_compute_capability, architectures))
        )
        if arch in architectures or lower_bound < get_compute_capability(arch) < Version("20"):
            return arch
        raise ValueError(f"no GPU has the architecture '{name}'{format_spelling_hint(arch, architectures)}")
    words = _tokenize_product_name(name)
    products = {product: arch for arch, entry in architectures.items() for product in entry.products}
    matches = {product: arch for product, arch in products.items() if words == _tokenize_product_name(product)}
    family = {arch: entry for arch, entry in architectures.items() if words == {entry.family.lower()}}
    matches = (
        matches
        or {f"{entry.products[-1]} ({entry.family})": arch for arch, entry in family.items() if entry.products}
        or {arch: arch for arch in family}
    )
    if not matches and words - {"rtx", "gtx", "gt"}:
        matches = {product: arch for product, arch in products.items() if words <= _tokenize_product_name(product)}
    if len(set(matches.values())) == 1:
        return next(iter(matches.values()))
    if matches:
        candidates = ", ".join(f"{product} = {arch}" for product, arch in matches.items())
        raise ValueError(f"'{name}' is ambiguous; it could be: {candidates}")
    hint = format_spelling_hint(name, products) or "; give its compute capability, such as sm_89 or 8.9"
    if re.search(r"\b(amd|radeon|instinct|mi\d+x?|rx|intel|arc|apple)\b", name, re.IGNORECASE):
        hint = "; only NVIDIA's GPUs run CUDA"
    raise ValueError(f"unknown GPU '{name}'{hint}")


@cache
def _tokenize_product_name(name: str) -> frozenset[str]:
    text = re.sub(r"[\W_]+", " ", name.lower())
    text = re.sub(
        r"\b(rtx(?=\w)|gtx?(?=\d)|titan(?=\w))|\b(mx) ", lambda match: f"{match[1]} " if match[1] else match[2], text
    )
    return frozenset(_IGNORED_WORDS.sub(" ", text).split())
