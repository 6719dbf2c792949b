"""Verifies a suggestion by running the built-in workloads on this machine's GPUs and CPU."""

from envbuilder.commands.run import RunOptions, run_locked_stack
from envbuilder.commands.suggest.goal import SuggestionGoal
from envbuilder.commands.suggest.suggestion import Verification
from envbuilder.facts.workloads import load_builtin_workloads
from envbuilder.matrix.project.project import Project
from envbuilder.matrix.spec.model import DEFAULT_ARCHS, Workload
from envbuilder.resolution.clients.index_urls import IndexUrls
from envbuilder.resolution.model import Lock
from envbuilder.store.store import Store
from envbuilder.util.progress import Progress
from envbuilder.util.store_layout.layout import get_store_root


def verify_suggestion(lock: Lock, goal: SuggestionGoal, options: RunOptions, progress: Progress) -> Verification:
    """Run the workload of `goal`, or every built-in one, in `lock`. The results are cached in the store."""
    project = Project(Store(get_store_root()).create_directory("verify", lock.digest[:16]) / "matrix.yaml")
    archs = tuple(dict.fromkeys(arch for arch, _ in goal.gpus)) or DEFAULT_ARCHS[:1]
    workloads = dict.fromkeys([goal.workload] if goal.workload else load_builtin_workloads(), Workload())
    table = run_locked_stack(project, "suggestion", lock, workloads, archs, IndexUrls({}), options, progress)
    table.raise_if_error("A suggestion could not be verified.")
    if failed := next((result for result in table.results if result.state == "fail"), None):
        return Verification(False, f"{failed.planned.workload} failed. {failed.reason}")
    passes = [
        result
        for result in table.results
        if result.state == "pass" or (result.cpu and result.cpu.record.is_verified_pass)
    ]
    if not passes:
        return Verification(None, "No built-in workload can run in this stack on this machine.")
    names = ", ".join(dict.fromkeys(result.planned.workload for result in passes))
    gpu_archs = ", ".join(dict.fromkeys(result.planned.arch for result in passes if result.state == "pass"))
    return Verification(True, f"{names} passed on {gpu_archs or 'the CPU; nothing ran on a GPU'}.")
