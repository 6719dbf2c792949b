"""index.html, which embeds its data, style and scripts because a page on file:// cannot fetch them."""

from collections.abc import Callable, Hashable
from typing import Any

from envbuilder.facts.gpus import get_first_driver, get_last_driver, load_architectures
from envbuilder.facts.recipes import load_recipes
from envbuilder.results.ranking import get_recency_key, list_archs
from envbuilder.results.records import StackRecord
from envbuilder.results.table import Result, SavedRun, Table
from envbuilder.results.writers.grid import LEGEND
from envbuilder.util.files import render_template

_STACK_FIELDS = {"name", "python", "cuda_built", "cuda_libraries", "packages", "oldest_driver"}
_RUN_FIELDS = {
    "status",
    "message",
    "causes",
    "runtime",
    "device",
    "gpu_evidence",
    "steps",
    "tests",
    "finished",
    "reproduce",
}


class _ValuePool:
    """Values that many results share. The page has each once, and results refer to it by index."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self._indexes: dict[Hashable, int] = {}

    def add_value(self, key: Hashable, serialize: Callable[[], Any]) -> int:
        """Return the index for `key`. `serialize` is called only if `key` is new, and must not add values itself."""
        index = self._indexes.setdefault(key, len(self.values))
        if index == len(self.values):
            self.values.append(serialize())
        return index


def format_page(table: Table) -> str:
    pool = _ValuePool()
    stacks = {result.stack.name: result.stack for result in table.results}.values()
    data = {
        "stacks": [_serialize_stack(stack) for stack in sorted(stacks, key=get_recency_key, reverse=True)],
        "archs": [_serialize_arch(arch) for arch in list_archs(table.results)],
        "products": {arch: architecture.products for arch, architecture in load_architectures().items()},
        "results": [_serialize_result(result, pool) for result in table.results],
        "pool": pool.values,
        "changes": [change.model_dump(by_alias=False) for change in table.changes],
        "legend": LEGEND,
    }
    updated = max((stack.written for stack in stacks), default="")[:10]
    return render_template("index.html.j2", data=data, updated=updated, warnings=table.list_warnings())


def _serialize_stack(stack: StackRecord) -> dict[str, Any]:
    frameworks = [name for name in load_recipes() if name in stack.packages]
    return stack.model_dump(include=_STACK_FIELDS) | {"frameworks": frameworks}


def _serialize_arch(arch: str) -> dict[str, Any]:
    architecture = load_architectures().get(arch)
    return {
        "name": arch,
        "family": architecture.family if architecture else "",
        "first_driver": get_first_driver(arch),
        "last_driver": get_last_driver(arch),
    }


def _serialize_result(result: Result, pool: _ValuePool) -> dict[str, Any]:
    planned, prediction = result.planned, result.planned.prediction
    fields = {
        "stack": result.stack.name,
        "arch": planned.arch,
        "workload": planned.workload,
        "state": result.state_label,
        "reason": result.reason,
        "expected": planned.expected,
        "contradicts": result.contradicts_prediction or None,
        "devices": [vars(device) for device in result.devices] or None,
        "causes": pool.add_value(result.causes, lambda: list(map(vars, result.causes))) if result.causes else None,
        "prediction": prediction and pool.add_value(prediction, prediction.model_dump),
        "gpu": result.gpu and _add_run(result.gpu, pool),
        "cpu": result.cpu and _add_run(result.cpu, pool),
        "earlier_workload": result.is_earlier_workload or None,
        "earlier_runs": [_add_run(run, pool) for run in result.earlier_runs] or None,
    }
    return {name: value for name, value in fields.items() if value is not None}


def _add_run(run: SavedRun, pool: _ValuePool) -> int:
    record = run.record
    libraries = pool.add_value(record.libraries, lambda: record.libraries)
    extra_fields = {"log": run.log.as_posix(), "needs_gpu": record.needs_gpu, "libraries": libraries}
    return pool.add_value(id(run), lambda: record.model_dump(include=_RUN_FIELDS) | extra_fields)
