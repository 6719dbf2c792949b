"""The requirements of one imported stack: the builder that the readers fill, and the frozen value that they return."""

import copy
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from typing import Literal, NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from envbuilder.errors import InputError
from envbuilder.facts import cuda as cuda_facts
from envbuilder.facts.recipes import find_recipe, get_framework_name, load_recipes
from envbuilder.matrix.readers.notes import NoteLog
from envbuilder.matrix.readers.text import SourceLine
from envbuilder.matrix.spec.fields import Cuda, validate_option
from envbuilder.matrix.spec.model import IndexSpec, SourceBuild

MAX_PACKAGES = 5000
PYTHON_VERSIONS = tuple(f"3.{minor}" for minor in range(6, 20))
_get_framework_name = cache(get_framework_name)


class CudaPriority(IntEnum):
    """How reliably a mention of a CUDA release identifies the framework's build."""

    SYSTEM = 1  # prose or a base image, which pip's wheels ignore
    COMPANION = 2  # the index page of an extension
    TOOLKIT = 3  # conda's cudatoolkit, which only conda's builds follow
    INDEX = 4
    BUILD = 5


class CudaHint(NamedTuple):
    priority: CudaPriority
    cuda: str
    line: SourceLine


class ImportedPackage(NamedTuple):
    """A requirement and its origin. Stacks share instances, so `requirement` must not be modified."""

    requirement: Requirement
    line: SourceLine
    reader: Literal["pip", "conda", "hint"]

    @property
    def name(self) -> str:
        return _get_framework_name(self.requirement.name)

    def with_specifier(self, specifier: SpecifierSet) -> ImportedPackage:
        requirement = copy.copy(self.requirement)
        requirement.specifier = specifier
        return self._replace(requirement=requirement)

    def without_marker(self) -> ImportedPackage:
        requirement = copy.copy(self.requirement)
        requirement.marker = None
        return self._replace(requirement=requirement)


class _PackageQueries:
    """The queries that the builder and the frozen value share."""

    packages: Sequence[ImportedPackage]
    fallback_packages: Sequence[ImportedPackage]
    cuda_hints: Sequence[CudaHint]

    def find_packages(self, name: str | None) -> list[ImportedPackage]:
        return [package for package in self.packages if package.name == name]

    def get_specifier(self, name: str) -> SpecifierSet:
        """Return the intersection of the requirements on `name` that have no marker."""
        requirements = (package.requirement for package in self.find_packages(name))
        return SpecifierSet(",".join(str(entry.specifier) for entry in requirements if not entry.marker))

    @property
    def names(self) -> set[str]:
        return {package.name for package in (*self.packages, *self.fallback_packages)}

    @property
    def main_framework(self) -> str | None:
        """The first framework, in recipe order, that is required itself or through an extension."""
        hosts = {recipe.host or recipe.name for recipe in map(find_recipe, self.names) if recipe}
        return next((name for name in load_recipes() if name in hosts), None)

    @property
    def is_pinned(self) -> bool:
        """Whether the main framework is pinned to a release or series, directly or through, e.g., torchvision."""
        if not (framework := self.main_framework):
            return False
        return bool(self.conditional_pins) or any(
            get_pin(self.get_specifier(name))
            for name, recipe in load_recipes().items()
            if name == framework or (recipe.version_follows_host and recipe.host == framework)
        )

    @property
    def conditional_pins(self) -> set[str]:
        """The main framework's pins that have a marker, and so apply only to some Python versions."""
        requirements = (package.requirement for package in self.find_packages(self.main_framework))
        return {
            str(requirement) for requirement in requirements if requirement.marker and get_pin(requirement.specifier)
        }

    @property
    def cuda_hint(self) -> CudaHint | None:
        """The hint with the highest priority, among those that apply to the framework's installer."""
        ignored = set()
        if (
            any(package.reader != "hint" and find_recipe(package.name) for package in self.packages)
            or not self.is_pinned
        ):
            ignored.add(CudaPriority.SYSTEM)
        if {package.reader for package in self.find_packages(self.main_framework)} == {"pip"}:
            ignored.add(CudaPriority.TOOLKIT)
        hints = (hint for hint in self.cuda_hints if hint.priority not in ignored)
        return max(hints, key=lambda hint: (hint.priority, "." in hint.cuda), default=None)


@dataclass(frozen=True)
class ImportedRequirements(_PackageQueries):
    """What an input requires of one stack."""

    name: str
    packages: Sequence[ImportedPackage]
    # The closest index requirement for each framework that the input gives by URL.
    fallback_packages: Sequence[ImportedPackage]
    constraints: Sequence[ImportedPackage]
    python: str | None
    python_range: SpecifierSet
    cuda_hints: Sequence[CudaHint]
    builds: Mapping[SourceLine, SourceBuild]
    local_installs: Sequence[SourceLine]
    indexes: Mapping[SourceLine, IndexSpec]
    # By package name: "conda-forge", or the URL of one of `indexes`.
    origins: Mapping[str, str]
    apt: Sequence[str]
    env: Mapping[str, str]
    pre: bool
    # Lines that were skipped although they determine which build is installed.
    unresolved_lines: Sequence[SourceLine]

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, list | dict):
                object.__setattr__(self, name, tuple(value) if isinstance(value, list) else frozendict(value))

    def log_cuda_choice(self, notes: NoteLog, selected_hint: CudaHint | None, cuda: str | None) -> None:
        """Add a note for `selected_hint`, and for each hint that disagrees with `cuda`."""
        if selected_hint:
            line = selected_hint.line
            notes.guess(line.location, f"CUDA {selected_hint.cuda} is taken from '{line.text}'")
        for hint in self.cuda_hints:
            if not cuda or not cuda_facts.versions_match(hint.cuda, cuda):
                notes.skip(hint.line, "it does not select the framework's build")


class ImportedStack(NamedTuple):
    requirements: ImportedRequirements
    notes: NoteLog


@dataclass
class RequirementsBuilder(_PackageQueries):
    """The mutable form of `ImportedRequirements`, which documents the fields. Only the readers use it."""

    name: str = ""
    packages: list[ImportedPackage] = field(default_factory=list)
    fallback_packages: list[ImportedPackage] = field(default_factory=list)
    constraints: list[ImportedPackage] = field(default_factory=list)
    python: str | None = None
    python_range: SpecifierSet = field(default_factory=SpecifierSet)
    cuda_hints: list[CudaHint] = field(default_factory=list)
    builds: dict[SourceLine, SourceBuild] = field(default_factory=dict)
    local_installs: list[SourceLine] = field(default_factory=list)
    indexes: dict[SourceLine, IndexSpec] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    apt: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    pre: bool = False
    unresolved_lines: list[SourceLine] = field(default_factory=list)
    notes: NoteLog = field(default_factory=NoteLog)

    def build(self) -> ImportedStack:
        values = {name: value for name, value in vars(self).items() if name != "notes"}
        return ImportedStack(ImportedRequirements(**values), NoteLog(self.notes))

    def add_package(self, package: ImportedPackage) -> None:
        if len(self.packages) >= MAX_PACKAGES:
            raise InputError(f"{package.line.location}: there are more than the limit of {MAX_PACKAGES:,} packages.")
        self.packages.append(package)

    def add_cuda_hint(self, priority: CudaPriority, version: str, line: SourceLine) -> None:
        match = re.match(r"[=\s]*(\d+(\.\d+)?)", version)
        try:
            self.cuda_hints.append(CudaHint(priority, validate_option(Cuda, match[1] if match else "", ""), line))
        except InputError:
            self.notes.skip(line, "it does not name a single CUDA release")

    def add_python(self, specifier: SpecifierSet, line: SourceLine) -> None:
        pins = [re.match(r"\d+\.\d+", clause.version) for clause in specifier if clause.operator in ("==", "===")]
        if not pins or not pins[0]:
            self.python_range &= specifier
        elif not re.fullmatch(r"3\.([6-9]|[1-9]\d)", pins[0][0]):
            self.notes.skip(line, "a stack requires Python 3.6 or later")
        else:
            self.python = pins[0][0]
            if re.search(r"\d\.\d+\.\d", str(specifier)):
                self.notes.substitute(line, f"Python {self.python}", "conda-forge lacks some patch releases")

    def find_conflicts(self, other: RequirementsBuilder) -> list[ImportedPackage]:
        """Return the packages of this builder that the specifiers of `other` exclude."""
        specifiers = {name: other.get_specifier(name) for name in self.names & other.names}
        return [
            package
            for package in self.packages
            if package.name in specifiers
            and not package.requirement.marker
            and (package.requirement.specifier & specifiers[package.name]).is_unsatisfiable()
        ]

    def merge(self, other: RequirementsBuilder, *, override: bool = False) -> None:
        """Add the content of `other`. With `override`, `other` is installed later and takes precedence in conflicts."""
        primary, secondary = (other, self) if override else (self, other)
        conflicts = secondary.find_conflicts(primary)
        for package in conflicts:
            replacement = f"{package.requirement.name}{primary.get_specifier(package.name)}"
            self.notes.substitute(
                package.line, replacement, "it is installed later" if override else "the two conflict"
            )
        self.packages = [package for package in self.packages if package not in conflicts]
        for package in other.packages:
            if package not in conflicts:
                self.add_package(package)
        dropped_lines = {package.line for package in conflicts}
        self.cuda_hints = primary.cuda_hints + [hint for hint in secondary.cuda_hints if hint.line not in dropped_lines]
        self.python = primary.python or secondary.python
        self.python_range &= other.python_range
        self.origins, self.env = secondary.origins | primary.origins, secondary.env | primary.env
        self.builds |= other.builds
        self.indexes |= other.indexes
        self.pre |= other.pre
        for name in ("fallback_packages", "constraints", "local_installs", "apt", "notes", "unresolved_lines"):
            getattr(self, name).extend(getattr(other, name))


def get_pin(specifier: SpecifierSet) -> str | None:
    """Return the single release or series that `specifier` allows, such as `1.9.1+cu111` or `1.9.*`."""
    pins = [clause.version for clause in specifier if re.match(r"==\d+(\.\d|$)", str(clause))]
    pins += [f"{match[1]}.*" for clause in specifier if (match := re.match(r"~=(\d+\.\d+)\.\d", str(clause)))]
    return max(pins, key=lambda pin: ("*" not in pin, len(pin), pin), default=None)
