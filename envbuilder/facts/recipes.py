"""Recipes: the sources of each framework's builds, and its undeclared dependencies."""

from collections.abc import Mapping
from functools import cache
from typing import Any, Literal

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from pydantic import model_validator

from envbuilder.facts.loader import load_facts
from envbuilder.util.files import FrozenModel

SourceName = Literal["pypi", "vendor", "conda-forge"]


class BuildSource(FrozenModel):
    """An index or channel that has builds of a framework. docs/recipes.md describes the fields."""

    source: SourceName
    name: str
    vendor: str | None = None
    page: str | None = None
    when: str = ""
    cuda: tuple[str, ...] = ()
    oldest_cuda: str | None = None
    cuda_by_release: dict[str, str] = {}
    cudnn_by_release: dict[str, str] = {}
    extra: str | None = None
    front: str | None = None
    libraries: tuple[str, ...] = ()
    with_host_source: bool = False
    links_to_host: bool = False

    @model_validator(mode="before")
    @classmethod
    def _apply_like_key(cls, entry: dict[str, Any]) -> dict[str, Any]:
        return dict(entry.get("like", {})) | {key: value for key, value in entry.items() if key != "like"}

    def provides(self, name: str, version: str, cuda: str | None) -> bool:
        cuda_by_package = self.get_cuda_by_package()
        return (
            name in cuda_by_package
            and cuda_by_package[name] in (None, "host", cuda or "none")
            and is_in_range(version, self.when)
        )

    def get_cuda_by_package(self) -> dict[str, str | None]:
        """Map each package name of this source to the CUDA version that the source declares for it."""
        if not self.cuda:
            return {self.name: None}
        return {self.name.format(cu=cuda.replace(".", "")): cuda for cuda in self.cuda}


class DependencyRule(FrozenModel):
    """A dependency (`add`) or a version constraint (`limit`) that a framework does not declare."""

    when: str = ""
    add: str | None = None
    limit: str | None = None
    reason: str
    otherwise: Literal["at-risk", "fails"] | None = None
    cause: str = "dependency-too-new"

    @property
    def requirement(self) -> str:
        return self.add or self.limit or ""

    @property
    def package(self) -> str:
        return Requirement(self.requirement).name

    @property
    def targets_framework(self) -> bool:
        return self.package in load_recipes()


class CompilerUse(FrozenModel):
    """A framework's use of a compiler at run time, with the verdicts for GPUs that the compiler does not support."""

    kind: Literal["nvrtc", "ptxas", "triton"]
    when: str = ""
    always: bool = False
    purpose: str
    same_generation: Literal["works", "at-risk", "fails"] = "fails"
    dropped: Literal["works", "fails"] = "fails"
    next_generation: Literal["works", "at-risk", "fails"] = "fails"


class Recipe(FrozenModel):
    name: str
    aliases: tuple[str, ...] = ()
    host: str | None = None
    version_follows_host: bool = False
    plugins: tuple[str, ...] = ()
    parts: tuple[str, ...] = ()
    opens: tuple[str, ...] = ()
    embeds: tuple[str, ...] = ()
    compiles_with: tuple[CompilerUse, ...] = ()
    offers: tuple[BuildSource, ...]
    needs: tuple[DependencyRule, ...] = ()

    def get_dependency_rules(self, version: str) -> list[DependencyRule]:
        return [rule for rule in self.needs if is_in_range(version, rule.when)]


@cache
def is_in_range(version: str, specifier: str) -> bool:
    """Return whether `specifier` contains `version`. A pre-release or a +cuXXX build counts as its release."""
    try:
        parsed = Version(version)
    except InvalidVersion:
        return not specifier
    return SpecifierSet(specifier).contains(parsed.base_version if parsed.is_prerelease else parsed.public)


def get_by_release(table: Mapping[str, str], version: str) -> str | None:
    """Return the value of the first specifier in `table` that contains `version`."""
    return next((value for specifier, value in table.items() if is_in_range(version, specifier)), None)


@cache
def load_recipes() -> dict[str, Recipe]:
    return {name: Recipe(name=name, **entry) for name, entry in load_facts("recipes")["recipes"].items()}


def load_vendor_urls() -> dict[str, str]:
    return dict(load_facts("recipes")["vendors"])


@cache
def _index_recipes_by_package() -> dict[str, Recipe]:
    recipes: dict[str, Recipe] = {}
    for recipe in load_recipes().values():
        sources = (source for source in recipe.offers if source.source != "conda-forge" and not source.front)
        wheels = [name for source in sources for name in source.get_cuda_by_package()]
        recipes |= dict.fromkeys([recipe.name, *recipe.aliases, *wheels], recipe)
    return recipes


def find_recipe(package: str) -> Recipe | None:
    return _index_recipes_by_package().get(canonicalize_name(package))


def get_framework_name(package: str) -> str:
    """Return the name of the recipe for `package` (dgl for dgl-cu110), or else its normalized name."""
    recipe = find_recipe(package)
    return recipe.name if recipe else canonicalize_name(package)


def add_framework_versions(packages: Mapping[str, str]) -> dict[str, str]:
    """Return `packages` with each version also listed under its framework name."""
    return {get_framework_name(name): version for name, version in packages.items()} | dict(packages)
