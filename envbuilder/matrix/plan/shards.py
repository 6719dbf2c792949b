"""Split a plan into shards of stacks, identically on every machine."""

import re
from collections import defaultdict
from typing import NamedTuple, Self

from envbuilder.errors import InputError
from envbuilder.matrix.plan.planner import Plan


class Shard(NamedTuple):
    number: int
    total: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text, re.ASCII)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(f"--shard takes I/N with I from 1 to N, such as 2/4, not {text!r}.")
        return cls(int(match[1]), int(match[2]))


def group_stacks_by_lock(plan: Plan) -> list[list[str]]:
    """Group the stacks that share an installation. Adjacent groups have the same CUDA or framework packages."""
    included_names = set(plan.list_included_stacks())
    names_by_lock = defaultdict(list)
    for name, request in plan.stacks.items():
        if name in included_names:
            names_by_lock[request.cuda or "", request.requirements, request.resolution_digest].append(name)
    return [names_by_lock[key] for key in sorted(names_by_lock)]


def list_shard_stacks(plan: Plan, shard: Shard) -> list[str]:
    """Return the stacks of `shard`. The first shard includes the excluded stacks, so that they appear in the table."""
    groups = group_stacks_by_lock(plan)
    names = [
        name
        for index, group in enumerate(groups)
        if index * shard.total // len(groups) == shard.number - 1
        for name in group
    ]
    excluded = plan.stacks.keys() - {name for group in groups for name in group}
    return [*names, *(sorted(excluded) if shard.number == 1 else ())]
