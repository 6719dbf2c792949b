"""Partition a request into frameworks, which have recipes, and other packages."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from envbuilder.facts import cuda as cuda_facts
from envbuilder.facts.recipes import Recipe, find_recipe, get_framework_name, load_recipes
from envbuilder.matrix.plan.request import StackRequest
from envbuilder.matrix.plan.rules import get_pinned_version


class Role(IntEnum):
    FRAMEWORK = 1  # listed in `frameworks`: select its GPU build
    PACKAGE = 2  # listed in `packages`: select what pip would, unless the stack sets `cuda`
    COMPANION = 3  # listed in `with`, or a plugin: select its GPU build, or skip it


@dataclass(frozen=True)
class FrameworkRequirement:
    recipe: Recipe
    requirement: Requirement
    role: Role
    preferred_version: Version | None = None
    allow_prereleases: bool = False

    @property
    def pin(self) -> str | None:
        return get_pinned_version(self.requirement)

    @property
    def package(self) -> str | None:
        """The distribution's name if it differs from the framework's, such as dgl-cu110."""
        name = canonicalize_name(self.requirement.name)
        return None if name == self.recipe.name or name in self.recipe.aliases else name

    @property
    def explicit_cuda(self) -> str | None:
        """The CUDA version in the requirement itself, as in dgl-cu110, +cu118 or jax[cuda12]."""
        label = (self.pin or "").partition("+")[2]
        return cuda_facts.parse_cuda_label(" ".join([label, self.package or "", *self.requirement.extras]))

    @property
    def has_explicit_build(self) -> bool:
        return bool(self.explicit_cuda) or "cpu" in f"{self.package}{self.pin}"

    def allows_version(self, version: Version) -> bool:
        specifier = self.requirement.specifier
        return specifier.contains(version, prereleases=self.allow_prereleases or bool(specifier.prereleases))


def partition_request(
    request: StackRequest, implied: Mapping[str, Version]
) -> tuple[list[FrameworkRequirement], list[Requirement]]:
    """Return the frameworks and other requirements. `implied` maps indirectly required frameworks to versions."""
    frameworks: dict[str, FrameworkRequirement] = {}
    other_requirements = []
    frontends = []
    requested = [(request.framework, Role.FRAMEWORK)] if request.framework else []
    requested += [(text, Role.PACKAGE) for text in request.packages]
    requested += [(text, Role.COMPANION) for text in request.companions]
    for text, role in requested:
        requirement = Requirement(text)
        recipe = find_recipe(requirement.name)
        if recipe is None or requirement.marker:
            other_requirements.append(requirement)
            frontends += [(frontend, requirement) for frontend in _find_frontends(requirement.name)]
        else:
            frameworks[recipe.name] = _merge_requirements(
                frameworks.get(recipe.name), FrameworkRequirement(recipe, requirement, role)
            )

    def add_framework(name: str, role: Role, specifier: str = "") -> None:
        frameworks.setdefault(name, FrameworkRequirement(load_recipes()[name], Requirement(name + specifier), role))

    for frontend, requirement in frontends:
        # A requirement for jaxlib alone implies JAX, through which it gets its GPU support.
        add_framework(frontend, Role.PACKAGE, str(requirement.specifier))
    for framework in list(frameworks.values()):
        if framework.recipe.host and (request.repair or framework.recipe.version_follows_host):
            add_framework(framework.recipe.host, Role.PACKAGE)
        if framework.role != Role.PACKAGE:
            for plugin in framework.recipe.plugins:
                add_framework(plugin, Role.COMPANION)
    for name, version in implied.items():
        add_framework(name, Role.PACKAGE)
        frameworks[name] = replace(frameworks[name], preferred_version=version)
    for override in map(Requirement, request.overrides):
        if (name := get_framework_name(override.name)) in frameworks:
            frameworks[name] = replace(frameworks[name], requirement=override)
        other_requirements = [
            override if get_framework_name(other.name) == name else other for other in other_requirements
        ]
    frameworks = {name: replace(framework, allow_prereleases=request.pre) for name, framework in frameworks.items()}
    return sorted(
        frameworks.values(), key=lambda framework: (bool(framework.recipe.host), framework.role, framework.recipe.name)
    ), other_requirements


def _find_frontends(package: str) -> set[str]:
    sources = (source for recipe in load_recipes().values() for source in recipe.offers)
    return {source.front for source in sources if source.front and source.name == canonicalize_name(package)}


def _merge_requirements(earlier: FrameworkRequirement | None, later: FrameworkRequirement) -> FrameworkRequirement:
    if earlier is None:
        return later
    requirement = Requirement(earlier.package or later.requirement.name)
    requirement.specifier = earlier.requirement.specifier & later.requirement.specifier
    requirement.extras = earlier.requirement.extras | later.requirement.extras
    return replace(earlier, requirement=requirement)
