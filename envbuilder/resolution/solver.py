"""Solve the selected builds for one Python version to exact files: conda packages first, then wheels."""

from collections.abc import Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envbuilder.facts import cuda as cuda_facts
from envbuilder.facts.recipes import DependencyRule, find_recipe, get_by_release
from envbuilder.resolution import libraries
from envbuilder.resolution.build_selection import format_nearest_releases, format_versions
from envbuilder.resolution.candidates import Candidate, CandidateFinder
from envbuilder.resolution.clients import tags
from envbuilder.resolution.clients.conda import CondaRecord
from envbuilder.resolution.clients.index import IndexFile
from envbuilder.resolution.errors import MissingCudaLibrariesError, SolverError, replace_message
from envbuilder.resolution.libraries import CondaPackages, LibraryRequirement, Wheels
from envbuilder.resolution.model import SuppliedLibraries, parse_python_version
from envbuilder.resolution.requirements import FrameworkRequirement
from envbuilder.resolution.sdist_fallback import resolve_wheels


@dataclass(frozen=True)
class SolverInput:
    finder: CandidateFinder
    python: str
    cuda: str | None
    builds: Sequence[tuple[FrameworkRequirement, Candidate]]
    other_requirements: Sequence[Requirement]
    rules: Sequence[DependencyRule]
    with_libraries: bool


def get_pypi_name(record: CondaRecord) -> str | None:
    """Return the PyPI name of `record` if it is a Python package."""
    is_python = record.get_dependency_spec("python") is not None and record.name != "python_abi"
    return cuda_facts.get_pypi_name(record.name) if is_python and parse_python_version(record.version) else None


def solve_stack(solver_input: SolverInput) -> tuple[CondaPackages, Wheels, SuppliedLibraries]:
    conda = _solve_conda(solver_input, [])
    wheels = _solve_wheels(solver_input, conda, [])
    cuda_pins = []
    cuda = solver_input.cuda or ""
    build_cudas = {build.cuda for _, build in solver_input.builds if build.cuda}
    # A build for a whole major release, such as jax[cuda12], gets the requested minor release's libraries.
    needs_pin = "." in cuda and build_cudas == {str(cuda_facts.get_major_version(cuda))}
    if needs_pin and libraries.get_wheel_cuda_versions(wheels) not in ([], [cuda]):
        cuda_pins = [libraries.pin_wheels_to_cuda(cuda, wheels)]
        wheels = _solve_wheels(solver_input, conda, cuda_pins)
    specs, requirements = libraries.supply_libraries(
        _list_library_requirements(solver_input, wheels) if solver_input.with_libraries else [], conda, wheels
    )
    if specs:
        try:
            conda = _solve_conda(solver_input, specs)
        except MissingCudaLibrariesError as error:
            hint = _format_toolkit_hint(solver_input) if "cudatoolkit" in error.conda_names else ""
            raise replace_message(error, f"{error}{hint}") from None
    if specs or requirements:
        wheels = _solve_wheels(solver_input, conda, cuda_pins + requirements)
    libraries.reject_duplicate_libraries(conda, wheels)
    supplied = SuppliedLibraries(conda=tuple(sorted(set(specs))), wheels=tuple(sorted({*cuda_pins, *requirements})))
    return conda, wheels, supplied


def _format_toolkit_hint(solver_input: SolverInput) -> str:
    """Return sentences that name the build whose toolkit conda-forge lacks, and its releases that have one."""
    toolkits = {
        cuda_facts.get_minor_release(record.version)
        for record in solver_input.finder.clients.conda.search_records("cudatoolkit")
    }
    for framework, build in solver_input.builds:
        if (
            build.build_source.libraries
            and build.cuda
            and not any(cuda_facts.versions_match(build.cuda, toolkit) for toolkit in toolkits)
        ):
            others = solver_input.finder.find_candidates(build.recipe, build.build_source.source, None, None)
            releases = {other.version for other in others if other.cuda in toolkits and other.name == build.name}
            message = (
                f" {build} needs the libraries of CUDA {build.cuda}, and conda-forge has {format_versions(toolkits)}."
            )
            return message + format_nearest_releases(releases, framework.requirement)
    return ""


def _list_library_requirements(solver_input: SolverInput, wheels: Wheels) -> list[LibraryRequirement]:
    requirements = []
    for _, build in solver_input.builds:
        if build.cuda and build.build_source.libraries:
            accepts_any_minor = (
                "." not in build.cuda and solver_input.cuda and cuda_facts.versions_match(build.cuda, solver_input.cuda)
            )
            cudnn = get_by_release(build.build_source.cudnn_by_release, str(build.version))
            requirements.append(
                LibraryRequirement(
                    str(solver_input.cuda) if accepts_any_minor else build.cuda, build.build_source.libraries, cudnn
                )
            )
    lacks_cuda = not any(build.cuda for _, build in solver_input.builds) and not libraries.get_wheel_cuda_versions(
        wheels
    )
    return (
        [LibraryRequirement(solver_input.cuda, libraries.DEFAULT_LIBRARIES)]
        if solver_input.cuda and lacks_cuda
        else requirements
    )


def _solve_conda(solver_input: SolverInput, extra_specs: list[str]) -> CondaPackages:
    specs = [f"python {solver_input.python}.*", *extra_specs]
    specs += [cuda_facts.get_conda_name(name) for name in _list_conda_forge_names(solver_input)]
    constraints = []
    conda_builds = [build for _, build in solver_input.builds if build.from_conda]
    for build in conda_builds:
        specs.append(f"{build.name} =={build.version} {build.conda_build}")
        if build.build_source.front:
            specs.append(f"{build.build_source.front} =={build.version}")
        if build.cuda and build.conda_build == "*":
            cuda = solver_input.cuda if solver_input.cuda and "." not in build.cuda else build.cuda
            constraints += [f"cuda-version {cuda}.*", f"cudatoolkit {cuda}.*"] if not build.build_source.cuda else []
    requirements = [*solver_input.other_requirements, *(Requirement(rule.requirement) for rule in solver_input.rules)]
    while True:
        # conda-forge added the old CUDA toolkits years late, so `as_of` applies only to conda frameworks.
        records = solver_input.finder.clients.conda.solve_specs(
            specs, constraints, solver_input.finder.as_of if conda_builds else None
        )
        by_pypi_name = {get_pypi_name(record): record for record in records}
        violated = {
            f"{record.name} {requirement.specifier}".replace("===", "==")
            for requirement in requirements
            if (record := by_pypi_name.get(canonicalize_name(requirement.name)))
            and not requirement.marker
            and not requirement.specifier.contains(record.version, prereleases=True)
        }
        if violated <= set(constraints):
            return {record.name: record for record in records}
        constraints += violated


def _list_conda_forge_names(solver_input: SolverInput) -> list[str]:
    return [
        name
        for name, origin in solver_input.finder.origins.items()
        if origin == "conda-forge" and not find_recipe(name)
    ]


def _solve_wheels(solver_input: SolverInput, conda: CondaPackages, extra_requirements: list[str]) -> Wheels:
    python = conda["python"].version
    provided = {
        name: str(parse_python_version(record.version)) for record in conda.values() if (name := get_pypi_name(record))
    }
    provided |= libraries.get_wheels_provided_by_conda(conda)
    requirements = [
        *map(str, solver_input.other_requirements),
        *extra_requirements,
        *(rule.add for rule in solver_input.rules if rule.add),
    ]
    for framework, build in solver_input.builds:
        if not build.from_conda:
            requirements += _format_build_requirements(framework, build, python)
            if build.name != build.recipe.name and not build.build_source.front:
                # A package that requires dgl must not add its CPU build beside dgl-cu110.
                provided[build.recipe.name] = build.version.public
    constraints = [rule.limit for rule in solver_input.rules if rule.limit]
    for name in solver_input.finder.origins:
        if solver_input.finder.get_custom_index(name) and not find_recipe(name):
            constraints.append(_pin_to_custom_index(solver_input, name, python))
    return resolve_wheels(solver_input.finder, requirements, python, constraints, provided)


def _pin_to_custom_index(solver_input: SolverInput, name: str, python: str) -> str:
    """Return a requirement for one file's URL, so that PyPI's package of the same name can never replace it."""
    finder = solver_input.finder
    requirement = Requirement(name)
    for other in solver_input.other_requirements:
        requirement.specifier &= other.specifier if canonicalize_name(other.name) == name else ""
    releases = finder.group_by_release(
        wheel for wheel in finder.list_wheels(name) if wheel.supports_python(python) and not wheel.yanked
    )
    allowed = list(requirement.specifier.filter(releases, prereleases=finder.policy.pre or None))
    if not allowed:
        message = f"The index {finder.origins[name]} has no wheel of {requirement} for Python {python}."
        raise SolverError(message + format_nearest_releases(releases, requirement))
    return _format_url_requirement(
        name, releases[min(allowed) if finder.policy.lowest and requirement.specifier else max(allowed)], python
    )


def _format_url_requirement(name: str, wheels: Sequence[IndexFile], python: str) -> str:
    best = tags.select_best_wheel([wheel.file for wheel in wheels], python)
    wheel = next(wheel for wheel in wheels if wheel.file == best)
    return f"{name} @ {wheel.url}" + (f"#sha256={wheel.sha256}" if wheel.sha256 else "")


def _format_build_requirements(framework: FrameworkRequirement, build: Candidate, python: str) -> list[str]:
    if build.build_source.front:
        extras, frontend = set(), [f"{build.build_source.front}=={build.version.public}"]
    else:
        extras, frontend = framework.requirement.extras | {build.build_source.extra or ""} - {""}, []
    name = f"{build.name}[{','.join(sorted(extras))}]" if extras else build.name
    if not build.build_source.vendor:
        return [f"{name}=={build.version}", *frontend]
    return [_format_url_requirement(name, build.wheels, python), *frontend]
