"""Resolve a request from the catalogue alone, with no network access and no solver."""

from collections.abc import Iterator
from copy import replace
from typing import override

from packaging.utils import canonicalize_name
from packaging.version import Version

from envbuilder.analysis.binaries.catalogue import CatalogueEntry, load_catalogue
from envbuilder.errors import ResolutionError
from envbuilder.facts import cuda as cuda_facts
from envbuilder.facts.recipes import Recipe
from envbuilder.matrix.plan.request import StackRequest
from envbuilder.resolution.build_selection import BuildSelector, NoBuildError
from envbuilder.resolution.candidates import Candidate, CandidateFinder
from envbuilder.resolution.clients.clients import Clients
from envbuilder.resolution.requirements import partition_request


class _CatalogueCandidateFinder(CandidateFinder):
    @override
    def find_candidates(
        self, recipe: Recipe, source: str, cuda: str | None, host: Candidate | None
    ) -> Iterator[Candidate]:
        for entry in load_catalogue().get_entries(recipe.name):
            build, pythons = entry.build, frozenset(entry.pythons)
            if build.build_source:
                yield Candidate(recipe, build.build_source, build.name, Version(build.version), build.cuda, pythons)


def find_catalogue_entries(request: StackRequest, clients: Clients) -> list[CatalogueEntry] | None:
    """Return the entries that `request` resolves to, or None if the resolver might select other builds."""
    frameworks, other_requirements = partition_request(request, {})
    # A later release than the catalogue's may exist, except under the discontinued names of DGL's builds.
    is_pinned = all(framework.pin or (framework.package and framework.recipe.host) for framework in frameworks)
    if not frameworks or not is_pinned or request.sources[0] != "pypi" or request.as_of:
        return None
    pythons = frozenset(
        [cuda_facts.get_minor_release(request.python)] if request.python else (f"3.{minor}" for minor in range(6, 30))
    )
    finder = _CatalogueCandidateFinder(clients, {}, None)
    try:
        builds = BuildSelector(finder, replace(request, sources=("pypi",)), frameworks).select_builds(pythons).builds
    except NoBuildError, ResolutionError:
        return None
    entries = [
        entry
        for name, build in builds.items()
        for entry in load_catalogue().get_entries(name)
        if (entry.build.name, entry.build.version, entry.build.cuda) == (build.name, str(build.version), build.cuda)
    ]
    versions = {**entry.versions for entry in entries}
    cuda_majors = [cuda_facts.get_major_version(cuda) for entry in entries for cuda in entry.cuda_libraries]
    requests_other_libraries = any(
        request.cuda
        and "." in request.cuda
        and "." not in (entry.build.cuda or ".")
        and entry.cuda_libraries != (request.cuda,)
        for entry in entries
    )
    is_satisfied = all(
        (version := versions.get(canonicalize_name(requirement.name))) and version in requirement.specifier
        for requirement in other_requirements
    )
    has_unique_majors = len(cuda_majors) == len(set(cuda_majors))
    return entries if is_satisfied and has_unique_majors and not requests_other_libraries else None
