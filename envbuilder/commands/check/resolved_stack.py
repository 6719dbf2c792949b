"""Resolve a request to the binaries that it would install, from the catalogue if possible."""

import contextlib
from collections.abc import Iterator, Sequence
from copy import replace
from dataclasses import dataclass

from envbuilder.analysis.binaries.catalogue import CatalogueEntry
from envbuilder.analysis.binaries.inspector import BinaryInspector
from envbuilder.analysis.prediction import predictor
from envbuilder.analysis.prediction.model import Prediction, Reason
from envbuilder.analysis.prediction.stack_binaries import StackBinaries
from envbuilder.commands.check.catalogue_lookup import find_catalogue_entries
from envbuilder.errors import ResolutionError
from envbuilder.facts import cuda as cuda_facts
from envbuilder.facts.recipes import find_recipe, get_by_release, load_recipes
from envbuilder.facts.workloads import load_builtin_workloads
from envbuilder.matrix.plan.request import StackRequest
from envbuilder.resolution.clients.clients import Clients
from envbuilder.resolution.errors import MissingCudaLibrariesError
from envbuilder.resolution.model import FrameworkBuild, Lock, Repair
from envbuilder.resolution.requirements import partition_request
lazy from envbuilder.resolution.resolver import resolve_request


@dataclass(frozen=True)
class ResolvedStack:
    """What a request resolves to. If `binaries` is None, `resolution_error` gives the reason."""

    binaries: StackBinaries | None = None
    resolution_error: str = ""
    python: str | None = None
    builds: Sequence[FrameworkBuild] = ()
    repairs: Sequence[Repair] = ()
    notes: Sequence[str] = ()
    # Reasons that apply to every GPU.
    common_reasons: Sequence[Reason] = ()
    # One for each wheel whose torch release is unknown. A prediction appends the verdict that would otherwise apply.
    unknown_torch_reasons: Sequence[Reason] = ()

    def predict_workload(self, arch: str, driver: str | None, workload_name: str | None = None) -> Prediction:
        if self.binaries is None:
            detail = " ".join(self.resolution_error.split())
            reason = Reason(verdict="fails", cause="unresolvable", package="", detail=detail, evidence="the indexes")
            return Prediction.from_reasons(arch, driver, [reason])
        workload = load_builtin_workloads()[workload_name] if workload_name else None
        uses, calls = (workload.uses, workload.libraries) if workload else ((), None)
        prediction = predictor.predict_workload(self.binaries, arch, driver, uses, calls)
        reasons = [reason for reason in self.common_reasons if arch != "cpu" or reason.verdict == "fails"]
        reasons += prediction.reasons
        verdict = Prediction.from_reasons(arch, prediction.driver, reasons).verdict
        versions = self.binaries.versions
        torch = f"torch {versions['torch']}" if "torch" in versions else "the one installed"
        suffix = f" If that is {torch}: {verdict}." if verdict in ("works", "slow-start") else ""
        reasons += [replace(reason, detail=reason.detail + suffix) for reason in self.unknown_torch_reasons]
        return Prediction.from_reasons(arch, prediction.driver, reasons)


def resolve_stack(request: StackRequest, clients: Clients, inspector: BinaryInspector) -> ResolvedStack:
    request, notes = _use_build_cuda(request)
    if entries := find_catalogue_entries(request, clients):
        return _load_from_catalogue(entries, request, notes)
    try:
        return inspect_lock(resolve_request(request, clients), inspector, notes)
    except MissingCudaLibrariesError as error:
        # conda-forge lacks some toolkits, such as CUDA 9.0, that the user may have installed.
        notes.append("Its CUDA libraries are unavailable on conda-forge; the verdict assumes that the system has them.")
        with contextlib.suppress(ResolutionError):
            lock = resolve_request(request, clients, with_libraries=False)
            return inspect_lock(lock, inspector, notes, libraries_assumed=True)
        return ResolvedStack(resolution_error=str(error))
    except ResolutionError as error:
        return ResolvedStack(resolution_error=str(error))


def inspect_lock(
    lock: Lock, inspector: BinaryInspector, notes: Sequence[str] = (), *, libraries_assumed: bool = False
) -> ResolvedStack:
    if lock.unavailable:
        return ResolvedStack(resolution_error=lock.unavailable)
    packages = inspector.inspect_lock(lock, any_python=True)
    binaries = StackBinaries.from_lock(lock, packages, libraries_assumed=libraries_assumed)
    if not libraries_assumed:
        notes = [*notes, *_describe_supplied_libraries(binaries, lock.builds)]
    return ResolvedStack(binaries, python=lock.python, builds=lock.builds, repairs=lock.repairs, notes=notes)


def _load_from_catalogue(entries: Sequence[CatalogueEntry], request: StackRequest, notes: list[str]) -> ResolvedStack:
    binaries = StackBinaries.from_catalogue(entries)
    pythons = set.intersection(*(set(entry.pythons) for entry in entries))
    builds = [entry.build for entry in entries]
    return ResolvedStack(
        binaries,
        python=request.python or max(pythons, key=lambda python: int(python.removeprefix("3."))),
        builds=builds,
        repairs=[repair for entry in entries for repair in entry.repairs or _list_extension_repairs(entry.build)],
        notes=[*notes, *_describe_supplied_libraries(binaries, builds)],
    )


def _list_extension_repairs(build: FrameworkBuild) -> list[Repair]:
    """Return the repairs that an extension's entry lacks, as it was resolved without its dependency rules and host."""
    recipe = load_recipes()[build.framework]
    return [
        Repair(requirement=rule.requirement, reason=rule.reason)
        for rule in recipe.get_dependency_rules(build.version)
        if recipe.host and not rule.targets_framework
    ]


def _describe_supplied_libraries(binaries: StackBinaries, builds: Sequence[FrameworkBuild]) -> Iterator[str]:
    """Yield a note for each build whose CUDA libraries pip alone would not install."""
    for build in builds:
        package, source = binaries.gpu_packages.get(build.framework), build.build_source
        if not package or not build.cuda or not source:
            continue
        if source.extra:
            yield f"{build.name} is evaluated with the CUDA libraries of {build.name}[{source.extra}]."
        elif source.libraries:
            libraries = [*providers for providers in binaries.find_loaded_libraries(package).values()]
            suppliers = {str(library.package) for library in libraries if not find_recipe(library.package.name)}
            yield (
                f"{build.name} takes its CUDA libraries from the system. It is evaluated with those that its recipe "
                f"supplies: {', '.join(sorted(suppliers))}."
            )


def _use_build_cuda(request: StackRequest) -> tuple[StackRequest, list[str]]:
    """Replace `request.cuda` with the build's CUDA version, if it differs only in the minor version.

    TensorFlow has one build for each release, so --cuda can only describe the system's libraries.
    """
    frameworks, _ = partition_request(request, {})
    if not request.cuda or len(frameworks) != 1 or not (pin := frameworks[0].pin):
        return request, []
    sources = frameworks[0].recipe.offers
    build_cuda = next(filter(None, (get_by_release(source.cuda_by_release, pin) for source in sources)), None)
    if (
        not build_cuda
        or any(source.vendor for source in sources)
        or cuda_facts.versions_match(build_cuda, request.cuda)
        or not 11 <= cuda_facts.get_major_version(build_cuda) == cuda_facts.get_major_version(request.cuda)
    ):
        return request, []
    note = f"{frameworks[0].requirement} is built with CUDA {build_cuda}, and is evaluated with its recipe's libraries."
    return replace(request, cuda=build_cuda), [note]
