"""The torch release of a local wheel. A library that links to libtorch loads only with the release it was built for."""

import re
from collections.abc import Sequence
from copy import replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from envbuilder.analysis.binaries.catalogue import load_catalogue
from envbuilder.analysis.binaries.model import PackageFacts
from envbuilder.analysis.prediction.model import Reason
from envbuilder.facts import cuda as cuda_facts
from envbuilder.matrix.plan.request import StackRequest
from envbuilder.matrix.readers.reader import parse_requirements
from envbuilder.matrix.readers.requirements import get_pin

ABI_MISMATCH = "extension-abi-mismatch"


def infer_build_torch(facts: PackageFacts, requirements: Sequence[str], python: str | None) -> SpecifierSet | None:
    """Return the torch that `facts` links to, if `requirements` or its local version limit that to one series."""
    if not _list_linked_torch_libraries(facts):
        return None
    specifier = parse_requirements(requirements, (), python).requirements.get_specifier("torch")
    if pin := get_pin(specifier):
        return SpecifierSet(f"=={pin.partition('+')[0]}")
    releases = [Version(entry.build.version) for entry in load_catalogue().get_entries("torch")]
    if oldest := min(specifier.filter(releases), default=None):
        other_series = (f"<{oldest.major}.{oldest.minor}", f">={oldest.major}.{oldest.minor + 1}")
        if all((specifier & bound).is_unsatisfiable() for bound in other_series):
            return specifier
    # Matches torch2.4 and pt2.4.1, PyG's pt24 and pt113, and pt241.
    if match := re.search(r"(?:torch|(?<![a-z])pt)\.?([12])(\.?)(\d+)", Version(facts.version).local or ""):
        major, dot, digits = match.groups()
        known_series = {f"{release.major}.{release.minor}" for release in releases}
        minor = digits if dot or len(digits) == 1 or f"{major}.{digits}" in known_series else digits[:-1]
        return SpecifierSet(f"=={major}.{minor}.*")
    return None


def constrain_torch(request: StackRequest, build_torch: SpecifierSet) -> StackRequest:
    """Add `build_torch` to `request`, unless it requests a conflicting torch, which the verdict then reports."""
    requested = [text for text in request.packages if _is_torch(text)]
    others = [text for text in request.packages if text not in requested]
    if conflicting := [text for text in requested if (Requirement(text).specifier & build_torch).is_unsatisfiable()]:
        requested = conflicting
    elif not get_pin(_get_torch_specifier(request)):
        requested.append(f"torch{build_torch}")
    return replace(request, packages=tuple(dict.fromkeys([*others, *requested])))


def find_torch_for_cuda(request: StackRequest, cuda: str) -> str | None:
    """Return the catalogue's newest torch for `cuda`, or else for its major version, unless `request` pins torch."""
    specifier = _get_torch_specifier(request)
    if request.cuda or not any(map(_is_torch, request.packages)) or "*" not in (get_pin(specifier) or "*"):
        return None
    candidates = [
        (cuda_facts.versions_match(build.cuda, cuda), Version(build.version))
        for entry in load_catalogue().get_entries("torch")
        if (build := entry.build).cuda
        and cuda_facts.get_major_version(build.cuda) == cuda_facts.get_major_version(cuda)
        and build.version in specifier
        and (not request.python or cuda_facts.get_minor_release(request.python) in entry.pythons)
    ]
    return str(max(candidates)[1]) if candidates else None


def check_torch_abi(facts: PackageFacts, build_torch: SpecifierSet | None, torch_version: str | None) -> Reason | None:
    """Return a reason if `facts` links to torch and `build_torch` is unknown or excludes `torch_version`."""
    libraries = _list_linked_torch_libraries(facts)
    evidence = f"it links to {', '.join(libraries)}"
    if libraries and build_torch is None:
        detail = f"Nothing says which torch {facts} was built for, and it loads with no other."
        return Reason(verdict="unknown", cause=ABI_MISMATCH, package=facts.name, detail=detail, evidence=evidence)
    if build_torch and torch_version and torch_version not in build_torch:
        detail = f"{facts} was built for torch{build_torch}, and the stack has torch {torch_version}."
        return Reason(verdict="fails", cause=ABI_MISMATCH, package=facts.name, detail=detail, evidence=evidence)
    return None


def _list_linked_torch_libraries(facts: PackageFacts) -> list[str]:
    """Return the sonames of the torch libraries that `facts` links to and does not contain."""
    sonames = {*library.needs for library in facts.libraries} - {*library.names for library in facts.libraries}
    return sorted(soname for soname in sonames if re.match(r"lib(torch|c10)(_\w+)?\.so", soname))


def _is_torch(text: str) -> bool:
    requirement = Requirement(text)
    return canonicalize_name(requirement.name) == "torch" and not requirement.marker


def _get_torch_specifier(request: StackRequest) -> SpecifierSet:
    return SpecifierSet(",".join(str(Requirement(text).specifier) for text in request.packages if _is_torch(text)))
