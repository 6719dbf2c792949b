"""Match `exclude` and `expect` rules. Before a stack is locked, the result can be None, for undetermined."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from envbuilder.facts.gpus import get_compute_capability
from envbuilder.facts.recipes import find_recipe, get_framework_name
from envbuilder.matrix.spec.model import CellRule

_parse_requirement = cache(Requirement)


@dataclass(frozen=True)
class StackAttributes:
    """The properties of a stack that rules and workloads can test."""

    # By framework or package name. None is a version that is not known yet.
    versions: Mapping[str, str | None]
    cuda: str | None
    python: str | None
    locked: bool
    driver: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    tags: Sequence[str] = ()

    def satisfies(self, requirement: str) -> bool | None:
        parsed = _parse_requirement(requirement)
        name = get_framework_name(parsed.name)
        if name not in self.versions:
            return False if self.locked else None
        if not parsed.specifier:
            return True
        version = self.versions[name]
        return None if version is None else parsed.specifier.contains(version, prereleases=True)

    def lacks(self, requirement: str) -> bool:
        """Return whether `requirement` is unsatisfied. A framework that an unlocked stack does not name is absent."""
        name = get_framework_name(_parse_requirement(requirement).name)
        return self.satisfies(requirement) is False or (name not in self.versions and find_recipe(name) is not None)


def get_pinned_version(requirement: Requirement) -> str | None:
    pins = (clause.version for clause in requirement.specifier if clause.operator == "==" and "*" not in clause.version)
    return next(pins, None)


def match_rule(
    rule: CellRule, stack_name: str, attributes: StackAttributes, archs: Sequence[str], workloads: Sequence[str]
) -> bool | None:
    """Return whether `rule` matches the stack on any of `archs` and `workloads`, or None if the lock decides."""
    if not (_matches_any_glob([stack_name], rule.stack) and _matches_any_glob(workloads, rule.workload)):
        return False
    if rule.arch and not any(_is_in_any_range(str(get_compute_capability(arch)), rule.arch) for arch in archs):
        return False
    if rule.driver and not (attributes.driver and _is_in_any_range(attributes.driver, rule.driver)):
        return False
    if not rule.env.items() <= attributes.env.items() or not _matches_any_glob(attributes.tags, rule.tags):
        return False
    results = {attributes.satisfies(requirement) for requirement in rule.packages}
    for version, ranges in ((attributes.cuda, rule.cuda), (attributes.python, rule.python)):
        if ranges:
            results.add(_match_version(version, ranges, locked=attributes.locked))
    if False in results:
        return False
    return None if None in results else True


def find_matching_reason(
    rules: Iterable[CellRule], stack_name: str, attributes: StackAttributes, arch: str, workload: str
) -> str | None:
    return next((rule.reason for rule in rules if match_rule(rule, stack_name, attributes, [arch], [workload])), None)


def _match_version(version: str | None, ranges: tuple[str, ...], *, locked: bool) -> bool | None:
    if not version:
        return False if locked else None
    if locked or "." in version:
        return _is_in_any_range(version, ranges)
    # An unlocked major version has a result only if all of its minor versions agree.
    results = {_is_in_any_range(f"{version}.{minor}", ranges) for minor in range(10)}
    return results.pop() if len(results) == 1 else None


def _matches_any_glob(names: Sequence[str], globs: Sequence[str]) -> bool:
    return not globs or any(fnmatchcase(name, glob) for name in names for glob in globs)


@cache
def _is_in_any_range(version: str, ranges: tuple[str, ...]) -> bool:
    return any(SpecifierSet(specifier).contains(version) for specifier in ranges)
