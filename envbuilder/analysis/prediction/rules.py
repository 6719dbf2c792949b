"""The prediction rules. Each checks one package on one GPU, and yields reasons."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.version import Version

from envbuilder.analysis.binaries.model import FatBinaryGroup, SharedLibrary
from envbuilder.analysis.prediction import kernels
from envbuilder.analysis.prediction.model import PTX_JIT, Reason, Verdict
from envbuilder.analysis.prediction.stack_binaries import CudaLibrary, GpuPackage, StackBinaries, get_library_kind
from envbuilder.facts import cuda as cuda_facts
from envbuilder.facts import gpus
from envbuilder.facts.hazards import load_hazards
from envbuilder.facts.recipes import get_framework_name, is_in_range

_MATH_LIBRARIES = ("cublas", "cudnn", "cufft", "curand", "cusolver", "cusparse")
# Nearly every model calls these, so their failure is certain even if the workload is unknown.
_ALWAYS_CALLED = ("cublas", "cudnn")
# A library with less GPU code than this is a stub or an auxiliary feature.
_MIN_CODE_BYTES = 2**20


@dataclass(frozen=True)
class PredictionContext:
    stack: StackBinaries
    gpu_package: GpuPackage
    arch: str
    driver: str | None
    # The CUDA libraries and compilers that the workload calls; None if that is not known.
    calls: Sequence[str] | None

    def may_call(self, kind: str | None) -> bool:
        return kind is None or self.calls is None or kind in self.calls

    def limit_verdict(self, verdict: Verdict, kind: str | None) -> Verdict:
        """Reduce `fails` to `at-risk` for a library of `kind` that the workload may never call."""
        certain = kind is None or self.calls is not None or kind in _ALWAYS_CALLED
        return "at-risk" if verdict == "fails" and not certain else verdict

    def create_reason(self, verdict: Verdict, cause: str, detail: str, evidence: str, package: str = "") -> Reason:
        package = package or self.gpu_package.package_name
        return Reason(verdict=verdict, cause=cause, package=package, detail=detail, evidence=evidence)

    def list_cuda_libraries(self) -> list[CudaLibrary]:
        return [providers[0] for providers in self.stack.find_loaded_libraries(self.gpu_package).values() if providers]


def check_readability(context: PredictionContext) -> Iterator[Reason]:
    for package in (*context.gpu_package.packages, *(provider.package for provider in context.list_cuda_libraries())):
        for error in package.damaged:
            yield context.create_reason(
                "unknown", "damaged-file", f"{package} cannot be read; reinstall it.", error, package.name
            )


def check_gpu_build(context: PredictionContext) -> Iterator[Reason]:
    gpu_package = context.gpu_package
    # A pure Python layer over another framework, such as PyG, has no kernels in any build.
    compiled = gpu_package.recipe and (gpu_package.libraries or not gpu_package.recipe.host)
    if compiled and not gpu_package.has_gpu_code and not any(package.damaged for package in gpu_package.packages):
        evidence = f"none of its {len(gpu_package.libraries)} shared libraries holds GPU code"
        yield context.create_reason("fails", "cpu-only-build", f"{gpu_package} is a CPU-only build.", evidence)


def check_package_kernels(context: PredictionContext) -> Iterator[Reason]:
    if context.gpu_package.has_gpu_code:
        yield from _check_kernels(
            context, str(context.gpu_package), context.gpu_package.package_name, context.gpu_package.libraries, None
        )


def check_library_kernels(context: PredictionContext) -> Iterator[Reason]:
    for provider in context.list_cuda_libraries():
        files = [
            library for library in provider.libraries if sum(group.size for group in library.code) > _MIN_CODE_BYTES
        ]
        if provider.kind in _MATH_LIBRARIES and context.may_call(provider.kind) and files:
            worst = max(
                (kernels.select_general_kernels(library, context.arch, context.driver) for library in files),
                key=lambda pair: pair[0],
            )[1]
            subject = f"{cuda_facts.get_library_title(provider.kind)} in {provider.package}"
            reasons = _check_kernels(context, subject, provider.package.name, [worst], provider.kind)
            # A library of single-target kernels compiles only the few that a call needs.
            ignored_verdicts = ("works", "slow-start") if len(worst.code[0].targets) == 1 else ("works",)
            yield from (reason for reason in reasons if reason.verdict not in ignored_verdicts)


def _check_kernels(
    context: PredictionContext, subject: str, package: str, libraries: Sequence[SharedLibrary], kind: str | None
) -> Iterator[Reason]:
    arch = context.arch
    coverage = kernels.compute_coverage(
        [group for library in libraries for group in library.code], arch, context.driver
    )

    def create_reason(verdict: Verdict, cause: str, detail: str, group: FatBinaryGroup) -> Reason:
        file = next(library.path for library in libraries if group in library.code)
        total = sum(other.count for other in coverage.list_groups())
        share = f"{group.count} of {total}" if group.count < total else f"{total}"
        evidence = f"{file}: {share} fat binaries hold {kernels.format_targets(group.targets)}"
        return context.create_reason(context.limit_verdict(verdict, kind), cause, detail, evidence, package)

    if coverage.outcome == "native":
        group = coverage.get_dominant_group("native", "jit")
        yield create_reason("works", "none", f"{subject} has machine code that runs on {arch}.", group)
    elif coverage.outcome != "none" and coverage.requires_jit:
        detail = f"{subject} has no machine code for {arch}, so the driver first compiles its PTX, for minutes."
        yield create_reason("slow-start", PTX_JIT, detail, coverage.get_dominant_group("jit"))
    if coverage.outcome in ("native", "jit"):
        return
    verdict: Verdict = "fails" if coverage.outcome == "none" else "at-risk"
    group = coverage.get_dominant_group("none", "needs-driver")
    targets = list(map(kernels.parse_target, group.targets))
    if group in coverage.groups["needs-driver"]:
        minimum_driver = min(kernels.get_driver_for_ptx(target.ptx) or "" for target in targets if target.ptx)
        detail = (
            f"On {arch}, {subject} relies on PTX that needs driver {minimum_driver}, and {context.driver} is older."
        )
        yield create_reason(verdict, "driver-too-old", detail, group)
    elif coverage.outcome == "partial":
        detail = f"Only part of {subject} loads on {arch}; the rest fails when called."
        yield create_reason(verdict, "arch-not-built", detail, group)
    else:
        relation = "older than" if int(arch[3:]) < min(target.number for target in targets) else "not among"
        detail = f"{subject} has no kernels for {arch}, which is {relation} those it was built for."
        yield create_reason(verdict, "arch-not-built", detail, group)


def check_driver(context: PredictionContext) -> Iterator[Reason]:
    cuda, arch, driver = context.gpu_package.cuda, context.arch, context.driver
    if not cuda:
        return
    minimum_driver, last_driver = cuda_facts.get_minimum_driver(cuda), gpus.get_last_driver(arch)
    evidence = f"built with CUDA {cuda}"
    if last_driver and not cuda_facts.is_driver_at_least(last_driver, minimum_driver):
        detail = (
            f"{context.gpu_package} needs driver {minimum_driver}, and no driver after {last_driver} supports {arch}."
        )
        yield context.create_reason("fails", "driver-too-old", detail, evidence)
    elif not cuda_facts.is_driver_at_least(driver, minimum_driver):
        detail = f"{context.gpu_package} needs driver {minimum_driver} or later, and {driver} is older."
        yield context.create_reason("fails", "driver-too-old", detail, evidence)
    elif driver and not minimum_driver:
        yield context.create_reason(
            "unknown", "driver-too-old", f"The driver that CUDA {cuda} needs is not known.", evidence
        )
    elif not cuda_facts.is_driver_at_least(driver, cuda_facts.get_bundled_driver(cuda)):
        detail = f"Driver {driver} is older than CUDA {cuda}, but runs its machine code (minor-version compatibility)."
        yield context.create_reason("works", "none", detail, evidence)


def check_missing_libraries(context: PredictionContext) -> Iterator[Reason]:
    if context.gpu_package.has_gpu_code and not context.stack.libraries_assumed:
        for soname, dependent in context.stack.find_missing_libraries(context.gpu_package).items():
            detail = f"{context.gpu_package} needs {soname.removesuffix('.*')}, and nothing in the stack supplies it."
            yield context.create_reason("fails", "cuda-library-missing", detail, f"required by {dependent}")


def check_cuda_conflicts(context: PredictionContext) -> Iterator[Reason]:
    package = context.gpu_package
    host = context.stack.gpu_packages.get(package.recipe.host or "") if package.recipe else None
    get_major = cuda_facts.get_major_version
    if host and host.cuda and package.cuda and get_major(host.cuda) != get_major(package.cuda):
        # An extension that links to its host checks this when it is imported.
        linked = package.main_library and any(name.startswith("libtorch") for name in package.main_library.needs)
        detail = f"{package} is built for CUDA {package.cuda} and {host} for CUDA {host.cuda}, in one process."
        evidence = f"{package.package_name} links to {package.cuda}"
        yield context.create_reason("fails" if linked else "at-risk", "cuda-library-mismatch", detail, evidence)
    for soname, providers in context.stack.find_loaded_libraries(package).items():
        provider_names = dict.fromkeys(str(provider.package) for provider in providers if provider.package.cuda)
        majors = {get_major(provider.package.cuda) for provider in providers if provider.package.cuda}
        kind = get_library_kind(soname)
        if len(majors) > 1 and "*" not in soname and kind in _MATH_LIBRARIES and context.may_call(kind):
            detail = f"{soname} is installed for two CUDA releases, and the copy that loads first is used for both."
            yield context.create_reason("at-risk", "cuda-library-mismatch", detail, " and ".join(provider_names))


def check_compilers(context: PredictionContext) -> Iterator[Reason]:
    gpu_package, arch = context.gpu_package, context.arch
    for use in gpu_package.recipe.compiles_with if gpu_package.recipe and gpu_package.cuda else ():
        if not is_in_range(gpu_package.version, use.when) or not (use.always or context.may_call(use.kind)):
            continue
        found_compilers = context.stack.find_compilers(use.kind, gpu_package)
        if (
            not found_compilers and use.always and use.kind != "nvrtc"
        ):  # a missing NVRTC is reported as a missing library
            detail = f"{gpu_package} compiles its kernels with {use.kind}, and the stack has none."
            yield context.create_reason(
                "at-risk", "cuda-library-missing", detail, f"no {use.kind} of CUDA {gpu_package.cuda}"
            )
        if not found_compilers or any(
            gpus.is_supported_by_toolkit(compiler.cuda, arch) for _, compiler in found_compilers
        ):
            continue
        package, compiler = max(found_compilers, key=lambda pair: Version(pair[1].cuda))
        name = f"The {cuda_facts.get_library_title(compiler.kind)} {compiler.cuda} of {package}"
        evidence = f"{compiler.path} is from CUDA {compiler.cuda}"
        verdict: Verdict
        if gpus.is_dropped_by_toolkit(compiler.cuda, arch):
            verdict, cause, relation = use.dropped, "arch-not-built", "no longer compiles for"
        else:
            verdict = use.next_generation if gpus.requires_jit(arch, compiler.cuda) else use.same_generation
            cause, relation = "toolkit-too-old-for-gpu", "is older than"
        if verdict != "works":
            detail = f"{name} {relation} {arch}, and {gpu_package.name} {use.purpose}."
            yield context.create_reason(
                verdict if use.always else context.limit_verdict(verdict, use.kind),
                cause,
                detail,
                evidence,
                package.name,
            )


def check_hazards(context: PredictionContext) -> Iterator[Reason]:
    gpu_package = context.gpu_package
    capability = str(gpus.get_compute_capability(context.arch))
    for hazard in load_hazards() if gpu_package.cuda else ():
        if not is_in_range(capability, hazard.arch) or not context.may_call(hazard.library):
            continue
        if not hazard.applies_to(gpu_package.name, gpu_package.version):
            continue
        groups = [group for library in gpu_package.libraries for group in library.code]
        if hazard.only_from_ptx and not kernels.compute_coverage(groups, context.arch, None).requires_jit:
            continue
        # A statically linked library has the CUDA version of the package that contains it.
        provider = next(
            (provider for provider in context.list_cuda_libraries() if provider.kind == hazard.library), None
        )
        package, cuda = (
            (provider.package, provider.package.cuda)
            if provider and provider.package.cuda
            else (gpu_package.main_package, gpu_package.cuda)
        )
        kinds = {
            None,
            *map(get_library_kind, context.stack.find_loaded_libraries(gpu_package)),
            *(gpu_package.recipe.embeds if gpu_package.recipe else ()),
        }
        if package and cuda and hazard.library in kinds and is_in_range(cuda, hazard.cuda):
            evidence = f"{package} is built with CUDA {cuda}; reported in {hazard.source}"
            yield context.create_reason(
                context.limit_verdict(hazard.verdict, hazard.library),
                hazard.cause,
                hazard.detail,
                evidence,
                package.name,
            )


def check_dependencies(context: PredictionContext) -> Iterator[Reason]:
    gpu_package, versions = context.gpu_package, context.stack.versions
    for rule in gpu_package.recipe.get_dependency_rules(gpu_package.version) if gpu_package.recipe else ():
        requirement = Requirement(rule.requirement)
        version = versions.get(get_framework_name(requirement.name))
        if not rule.otherwise:
            continue
        if version is None and rule.add and context.stack.complete:
            yield context.create_reason(
                rule.otherwise,
                "dependency-missing",
                f"{gpu_package} needs {requirement}: {rule.reason}.",
                f"no {requirement.name}",
            )
        elif version and not is_in_range(version, str(requirement.specifier)):
            detail = f"{gpu_package} needs {requirement}: {rule.reason}."
            yield context.create_reason(
                rule.otherwise, rule.cause, detail, f"the stack has {requirement.name} {version}"
            )


RULES: Sequence[Callable[[PredictionContext], Iterator[Reason]]] = (
    check_readability,
    check_gpu_build,
    check_package_kernels,
    check_driver,
    check_missing_libraries,
    check_library_kernels,
    check_cuda_conflicts,
    check_compilers,
    check_hazards,
    check_dependencies,
)
