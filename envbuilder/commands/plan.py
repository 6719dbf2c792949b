"""The `plan` command: the selected stacks and cells, or the CI jobs that run them."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from envbuilder.matrix.plan.planner import Plan, Selection, create_plan
from envbuilder.matrix.plan.request import StackRequest
from envbuilder.matrix.spec.loader import load_spec
lazy from envbuilder.commands.ci.jobs import build_github_matrix


@dataclass(frozen=True)
class PlanSummary:
    stacks: Mapping[str, StackRequest]
    # Each stack name and arch, with the reason if the cell is excluded.
    cells: list[tuple[str, str, str | None]]
    workloads: tuple[str, ...]
    warnings: list[str]

    def to_document(self) -> dict[str, object]:
        return {
            "stacks": [
                {"name": name, "tags": request.tags, "driver": request.driver} | request.model_dump()
                for name, request in self.stacks.items()
            ],
            "cells": [{"stack": name, "arch": arch} for name, arch, reason in self.cells if not reason],
            "excluded": [
                {"stack": name, "arch": arch, "reason": reason} for name, arch, reason in self.cells if reason
            ],
            "workloads": self.workloads,
            "warnings": self.warnings,
        }


def load_plan(spec_file: Path) -> Plan:
    return create_plan(load_spec(spec_file), spec_file)


def summarize_plan(plan: Plan, selection: Selection) -> PlanSummary:
    selected = plan.select(selection)
    warnings = plan.list_unused_rule_warnings({})
    return PlanSummary(selected.stacks, list(selected.iterate_cells()), selected.workloads, warnings)


def plan_github_jobs(plan: Plan, selection: Selection, shard_count: int | None) -> dict[str, Any]:
    """Return the GitHub job matrix. Each job repeats `selection` as options, with its wildcards expanded."""
    selected = plan.select(selection)
    tags = dict.fromkeys(tag for request in selected.stacks.values() for tag in request.tags)
    values_by_option = {
        "--workload": selected.workloads if selection.workloads else (),
        "--stack": selected.stacks if selection.stacks else (),
        "--tag": [tag for tag in tags if any(fnmatchcase(tag, pattern) for pattern in selection.tags)],
    }
    arguments = [*(option, value) for option, values in values_by_option.items() for value in values]
    return build_github_matrix(selected, shard_count or plan.spec.ci.shards, arguments)
