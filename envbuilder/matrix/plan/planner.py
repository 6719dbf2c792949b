"""Create the plan for a spec, and select a part of it."""

import copy
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from envbuilder.errors import InputError, format_spelling_hint
from envbuilder.facts.gpus import get_compute_capability, parse_architecture
from envbuilder.matrix.plan.expand import count_stacks, expand_stacks
from envbuilder.matrix.plan.request import SourcePackage, StackRequest, require_package
from envbuilder.matrix.plan.rules import StackAttributes, find_matching_reason, match_rule
from envbuilder.matrix.project.project import Project
from envbuilder.matrix.readers.declared import read_declared_metadata
from envbuilder.matrix.spec.fields import is_path
from envbuilder.matrix.spec.model import CellRule, SourceBuild, Spec

MAX_CELLS = 100_000


@dataclass(frozen=True)
class Selection:
    """The names or globs to select. An empty field selects everything."""

    stacks: Sequence[str] = ()
    archs: Sequence[str] = ()
    workloads: Sequence[str] = ()
    tags: Sequence[str] = ()
    # "none" selects the rows that have no driver.
    drivers: Sequence[str] = ()


@dataclass(frozen=True)
class Plan:
    spec: Spec
    stacks: Mapping[str, StackRequest]
    archs: tuple[str, ...]
    workloads: tuple[str, ...]

    def with_archs(self, archs: Iterable[str]) -> Plan:
        """Return a plan that has `archs` in addition to its own."""
        return copy.replace(self, archs=tuple(dict.fromkeys([*self.archs, *archs])))

    def get_exclude_rules(self, request: StackRequest) -> Sequence[CellRule]:
        return (*self.spec.exclude, _exclude_other_archs(request.archs)) if request.archs else self.spec.exclude

    def iterate_cells(self) -> Iterator[tuple[str, str, str | None]]:
        """Yield (stack name, arch, reason). The reason is None unless the spec excludes all of the cell's workloads."""
        for name, request in self.stacks.items():
            if not (rules := self.get_exclude_rules(request)):
                yield from ((name, arch, None) for arch in self.archs)
                continue
            attributes = request.get_attributes()
            for arch in self.archs:
                reasons = [find_matching_reason(rules, name, attributes, arch, workload) for workload in self.workloads]
                yield name, arch, reasons[0] if all(reasons) else None

    def list_included_stacks(self) -> list[str]:
        return list(dict.fromkeys(name for name, _, exclusion_reason in self.iterate_cells() if not exclusion_reason))

    def select(self, selection: Selection) -> Plan:
        """Return the part of the plan that `selection` matches. Raise InputError if it is empty."""
        try:
            archs = [parse_architecture(gpu) for gpu in selection.archs]
        except ValueError as error:
            raise InputError(f"--arch: {error}") from None
        stacks = {name: self.stacks[name] for name in select_names("stack", self.stacks, selection.stacks)}
        requests = self.stacks.values()
        if selection.tags:
            tags = set(select_names("tag", (tag for request in requests for tag in request.tags), selection.tags))
            stacks = {name: request for name, request in stacks.items() if tags & set(request.tags)}
        if selection.drivers:
            drivers = select_names("driver", (request.driver or "none" for request in requests), selection.drivers)
            stacks = {name: request for name, request in stacks.items() if (request.driver or "none") in drivers}
        if not stacks:
            raise InputError("Nothing is selected: no stack matches all of --stack, --tag and --driver.")
        plan = copy.replace(
            self,
            stacks=stacks,
            archs=select_names("arch", self.archs, archs),
            workloads=select_names("workload", self.workloads, selection.workloads),
        )
        if all(exclusion_reason for *_, exclusion_reason in plan.iterate_cells()):
            raise InputError("Nothing is selected: the spec's exclude rules cover every selected cell.")
        return plan

    def list_unused_rule_warnings(self, locked: Mapping[str, StackAttributes]) -> list[str]:
        """Return a warning for each rule that cannot match, whatever the stacks that are not in `locked` resolve to."""
        if not self.spec.exclude and not self.spec.expect:
            return []
        stacks = {name: locked.get(name) or request.get_attributes() for name, request in self.stacks.items()}
        return [
            f"{section} rule {number} ({rule.reason}) matches nothing."
            for section, rules in (("exclude", self.spec.exclude), ("expect", self.spec.expect))
            for number, rule in enumerate(rules, 1)
            if all(match_rule(rule, *stack, self.archs, self.workloads) is False for stack in stacks.items())
        ]


def create_plan(spec: Spec, spec_file: Path = Path("matrix.yaml")) -> Plan:
    """Expand `spec`. Its relative paths, including those of source builds, start at the directory of `spec_file`."""
    rows = [*spec.frameworks.values(), *spec.stacks.values()]
    shared_archs = spec.arch if "arch" in spec.model_fields_set or not all(row.arch for row in rows) else ()
    archs = tuple(dict.fromkeys([*shared_archs, *(arch for row in rows for arch in row.arch)]))
    if (cell_count := count_stacks(spec) * len(archs)) > MAX_CELLS:
        count_text = f"{cell_count:,}" if cell_count < 10**15 else "too many"
        raise InputError(f"The matrix has {count_text} cells; the limit is {MAX_CELLS:,}.")
    project = Project(spec_file)
    list_source_files = cache(lambda: list(project.list_source_files()))

    def resolve_base(base: str) -> str:
        return str(project.directory / os.path.expanduser(base)) if is_path(base) else base

    def read_source_package(source: SourceBuild) -> SourcePackage:
        if source.git:
            return SourcePackage(source=source)
        directory = project.directory / source.path
        require_package(directory, f"build: {directory}")
        return SourcePackage.from_metadata(source, read_declared_metadata(directory), list_source_files())

    spec = copy.replace(spec, base=resolve_base(spec.base))
    stacks = list(expand_stacks(spec, read_source_package, resolve_base))
    # Stack names become directory names, and some file systems are case-insensitive.
    if duplicates := [name for name, count in Counter(name.lower() for name, _ in stacks).items() if count > 1]:
        raise InputError(f"Two stacks would have the same name: {', '.join(duplicates[:10])}.")
    return Plan(spec, dict(stacks), archs, tuple(spec.workloads))


@cache
def _exclude_other_archs(archs: tuple[str, ...]) -> CellRule:
    arch_range = ",".join(f"!={get_compute_capability(arch)}" for arch in archs)
    return CellRule.model_construct(arch=(arch_range,), reason=f"The row is for {', '.join(archs)} only.")


def select_names(kind: str, names: Iterable[str], patterns: Sequence[str]) -> tuple[str, ...]:
    """Return the `names` that match a glob, or all if `patterns` is empty. Raise InputError if a glob matches none."""
    names = dict.fromkeys(names)
    selected = set()
    for pattern in patterns:
        if not (matches := [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]):
            hint = format_spelling_hint(pattern, names) if kind not in ("arch", "driver") else ""
            hint = hint or f"; the spec has {', '.join(list(names)[:20]) or 'none'}"
            raise InputError(f"No {kind} matches '{pattern}'{hint}")
        selected.update(matches)
    return tuple(name for name in names if not patterns or name in selected)
