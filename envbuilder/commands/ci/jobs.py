"""Create a GitHub Actions job for each architecture, driver and shard."""

import copy
from collections.abc import Iterator
from typing import Any

from envbuilder.errors import InputError
from envbuilder.matrix.plan.planner import Plan
from envbuilder.matrix.plan.shards import group_stacks_by_lock

GITHUB_JOB_LIMIT = 256


def list_archs_with_runners(plan: Plan) -> list[str]:
    included_archs = {arch for _, arch, exclusion_reason in plan.iterate_cells() if not exclusion_reason}
    runners = plan.spec.ci.runners
    return [arch for arch in plan.archs if arch in included_archs and (arch in runners or not runners)]


def build_github_matrix(plan: Plan, max_shards: int, selection_arguments: list[str]) -> dict[str, Any]:
    """Return the `strategy.matrix` value. Each job receives `selection_arguments`, the options that selected `plan`."""
    jobs = [
        job
        for arch in list_archs_with_runners(plan)
        for job in _iterate_jobs(copy.replace(plan, archs=(arch,)), max_shards, selection_arguments)
    ]
    if not 0 < len(jobs) <= GITHUB_JOB_LIMIT:
        advice = "Use fewer shards." if jobs else "No selected cell is for a GPU that `ci.runners` lists."
        raise InputError(f"The matrix has {len(jobs)} jobs, and GitHub accepts 1 to {GITHUB_JOB_LIMIT}. {advice}")
    return {"include": jobs}


def _iterate_jobs(plan: Plan, max_shards: int, selection_arguments: list[str]) -> Iterator[dict[str, Any]]:
    [arch] = plan.archs
    drivers = dict.fromkeys(plan.stacks[name].driver for name in plan.list_included_stacks())
    for driver in drivers:
        job_name, labels = arch, list(plan.spec.ci.runners.get(arch, ("self-hosted", arch)))
        if driver:
            job_name += f"-driver{driver}"
            labels.append(f"driver-{driver}")
        arguments = [*selection_arguments, "--arch", arch, "--require-gpu", arch]
        if plan.spec.slurm:
            arguments.append("--local")
        if any(drivers):
            arguments += ["--driver", driver or "none"]
        stacks = {name: request for name, request in plan.stacks.items() if request.driver == driver}
        shard_count = min(max_shards, len(group_stacks_by_lock(copy.replace(plan, stacks=stacks))))
        for number in range(1, shard_count + 1):
            yield {
                "name": f"{job_name}-{number}of{shard_count}" if shard_count > 1 else job_name,
                "arch": arch,
                "shard": f"{number}/{shard_count}",
                "runner": labels,
                "arguments": " ".join([*arguments, "--shard", f"{number}/{shard_count}"]),
            }
