"""Read local wheels, and add them to the stack that their requirements resolve to."""

import re
from collections.abc import Iterable, Sequence
from copy import replace
from dataclasses import dataclass
from pathlib import Path
lazy import zipfile

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion
lazy from packaging.metadata import parse_email

from envbuilder.analysis.binaries.inspector import BinaryInspector
from envbuilder.analysis.binaries.model import PackageFacts
from envbuilder.analysis.prediction.model import Reason
from envbuilder.analysis.prediction.stack_binaries import StackBinaries, get_library_kind
from envbuilder.commands.check.resolved_stack import ResolvedStack, resolve_stack
from envbuilder.commands.check.torch_linkage import (
    check_torch_abi,
    constrain_torch,
    find_torch_for_cuda,
    infer_build_torch,
)
from envbuilder.errors import InputError
from envbuilder.facts import cuda as cuda_facts
from envbuilder.facts.recipes import get_framework_name
from envbuilder.matrix.plan.request import StackRequest
from envbuilder.matrix.readers.text import MAX_BYTES
from envbuilder.resolution.clients import tags
from envbuilder.resolution.clients.clients import Clients
lazy from envbuilder.commands.inspection import inspect_path


@dataclass(frozen=True)
class LocalWheel:
    facts: PackageFacts
    requirements: Sequence[str]
    # The minor version, if the ABI tags name exactly one.
    python: str | None


def is_wheel_file(argument: str) -> bool:
    return argument.endswith(".whl") and not re.search("://| @ ", argument)


def read_wheels(paths: Sequence[str]) -> list[LocalWheel]:
    wheels = [_read_wheel(Path(path)) for path in dict.fromkeys(paths)]
    names = [wheel.facts.name for wheel in wheels]
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise InputError(f"A stack can contain only one wheel of {duplicates[0]}; check them one at a time.")
    return wheels


def resolve_with_wheels(
    wheels: Sequence[LocalWheel], request: StackRequest, clients: Clients, inspector: BinaryInspector
) -> ResolvedStack:
    """Resolve `request`, which includes the requirements of `wheels`, and add the wheels to the result."""
    packages = [wheel.facts for wheel in wheels]
    python = request.python and cuda_facts.get_minor_release(request.python)
    build_torches = {wheel.facts.name: infer_build_torch(wheel.facts, wheel.requirements, python) for wheel in wheels}
    torch_specifiers = () if "torch" in build_torches else filter(None, build_torches.values())
    resolved = _resolve_dependencies(packages, torch_specifiers, request, clients, inspector)
    if not resolved.binaries:
        return resolved
    binaries = StackBinaries.from_wheels(packages, resolved.binaries)
    notes, reasons, unknown_torch_reasons = list(resolved.notes), [], []
    for facts in packages:
        sonames = sorted({*library.needs for library in facts.libraries})
        missing = [soname for soname in sonames if get_library_kind(soname) and not binaries.find_providers(soname)]
        if missing and not binaries.dependencies_provide_cuda:
            notes.append(f"Nothing that {facts} requires supplies {', '.join(missing)}; the system is assumed to.")
        abi_reason = check_torch_abi(facts, build_torches[facts.name], binaries.versions.get("torch"))
        if abi_reason and abi_reason.verdict == "fails":
            reasons.append(abi_reason)
        elif abi_reason:
            unknown_torch_reasons.append(abi_reason)
            notes.append(
                f"{facts} links to torch. For a verdict, pin the torch that it is built with in its requirements, "
                f"or name it in a local version such as {facts.version.partition('+')[0]}+torch2.8."
            )
        if not facts.libraries:
            notes.append(f"{facts} has no compiled code, so the verdict is that of its requirements.")
        elif not any(library.code for library in facts.libraries):
            detail = f"{facts} contains no GPU code. If it has CUDA sources, they were not compiled."
            evidence = f"{len(facts.libraries)} shared libraries were read"
            reasons.append(
                Reason(verdict="unknown", cause="cpu-only-build", package=facts.name, detail=detail, evidence=evidence)
            )
    return replace(
        resolved, binaries=binaries, notes=notes, common_reasons=reasons, unknown_torch_reasons=unknown_torch_reasons
    )


def _read_wheel(path: Path) -> LocalWheel:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        name, version, _, wheel_tags = parse_wheel_filename(path.name)
    except InvalidWheelFilename, InvalidVersion:
        raise InputError(f"{path} is not a valid wheel file name; `envbuilder inspect` can read the file.") from None
    if not tags.is_for_linux(wheel_tags):
        raise InputError(f"{path} is not for x86-64 Linux, and only those wheels can be analyzed.")
    facts = replace(inspect_path(path), name=name, version=str(version), file=path.name)
    with zipfile.ZipFile(path) as archive:
        members = (member for member in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", member))
        try:
            metadata, _ = parse_email(archive.open(next(members, "")).read(MAX_BYTES))
        except KeyError, zipfile.BadZipFile:
            raise InputError(f"{path} is corrupt: its METADATA cannot be read.") from None
    minors = {match[1] for tag in wheel_tags if (match := re.fullmatch(r"cp3(\d+)m?", tag.abi))}
    return LocalWheel(facts, metadata.get("requires_dist", []), f"3.{minors.pop()}" if len(minors) == 1 else None)


def _resolve_dependencies(
    local_packages: Sequence[PackageFacts],
    torch_specifiers: Iterable[SpecifierSet],
    request: StackRequest,
    clients: Clients,
    inspector: BinaryInspector,
) -> ResolvedStack:
    """Resolve `request` without `local_packages`, and with a torch that matches them."""
    local_names = {facts.name for facts in local_packages}
    packages = (text for text in request.packages if get_framework_name(Requirement(text).name) not in local_names)
    request = replace(request, packages=tuple(packages))
    for specifier in torch_specifiers:
        request = constrain_torch(request, specifier)
    if not request.packages:
        return ResolvedStack(StackBinaries.empty(), python=request.python)
    for facts in local_packages:
        # The binaries often identify only the major version.
        label = cuda_facts.parse_cuda_label(facts.version.partition("+")[2])
        cuda = label if label and cuda_facts.versions_match(label, facts.cuda or label) else facts.cuda
        if cuda and (release := find_torch_for_cuda(request, cuda)):
            pinned_request = replace(request, packages=(*request.packages, f"torch=={release}"))
            # Another requirement, such as a pinned torchvision, may exclude that release.
            if (resolved := resolve_stack(pinned_request, clients, inspector)).binaries:
                note = f"torch is unpinned, so {release} is selected to match the CUDA {cuda} of {facts}."
                return replace(resolved, notes=[*resolved.notes, note])
    return resolve_stack(request, clients, inspector)
