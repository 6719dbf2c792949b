"""The table's rows, columns and legend, which the terminal and Markdown writers share."""

from collections.abc import Sequence
from dataclasses import dataclass

from envbuilder.results.ranking import list_archs
from envbuilder.results.records import StackRecord
from envbuilder.results.table import Result, Table, group_results
from envbuilder.results.writers.notes import ReportNote, make_notes

LEGEND = {
    "pass": "passed on a GPU of that architecture, and was seen to use it",
    "fail": "failed there; or, with no run there, failed on the CPU or cannot be resolved",
    "~works": "not run there; the binaries predict that it works",
    "~slow-start": "not run there; predicted to work after the driver has compiled its PTX",
    "~at-risk": "not run there; only part of its code loads, or a known hazard applies",
    "~fails": "not run there; predicted to fail",
    "unknown": "not shown to work or to fail on that architecture",
    "n/a": "no such build, excluded, or the workload does not apply",
    "error": "the machine, network or engine failed; this says nothing about the stack",
    "ok": "the CPU reference run passed; this says nothing about a GPU",
    "needs GPU": "the CPU reference run failed only because it had no GPU",
    "-": "no run",
}


@dataclass(frozen=True)
class GridCell:
    state: str
    text: str


@dataclass(frozen=True)
class GridRow:
    stack: str
    summary: str
    workload: str
    cells: Sequence[GridCell]


@dataclass(frozen=True)
class Grid:
    columns: Sequence[str]
    rows: Sequence[GridRow]
    notes: Sequence[ReportNote]
    warnings: Sequence[str]


def make_grid(table: Table) -> Grid:
    archs = list_archs(table.results)
    by_row = group_results(table.results, lambda result: (result.stack.name, result.planned.workload))
    rows = []
    for (stack, workload), results in by_row.items():
        # Rows that are n/a throughout are omitted, since they can outnumber the others. The notes give their reasons.
        if any(result.state != "n/a" for result in results):
            by_arch = group_results(results, lambda result: result.planned.arch)
            cells = [_make_cpu_cell(results), *(_make_gpu_cell(by_arch.get(arch, [])) for arch in archs)]
            rows.append(GridRow(stack, _summarize_stack(results[0].stack), workload, cells))
    return Grid(["CPU", *archs], rows, make_notes(table), table.list_warnings())


def _summarize_stack(stack: StackRecord) -> str:
    parts = [f"Python {stack.python.rpartition('.')[0]}"] if stack.python else []
    if stack.cuda_built:
        parts.append(f"CUDA {stack.cuda_built}")
    if stack.cuda_libraries and stack.cuda_libraries != (stack.cuda_built,):
        parts.append(f"libraries {'+'.join(stack.cuda_libraries)}")
    return ", ".join(parts)


def _make_cpu_cell(results: Sequence[Result]) -> GridCell:
    run = next((result.cpu.record for result in results if result.cpu), None)
    if not run:
        return GridCell("-", "-")
    if run.status == "pass":
        return GridCell("ok", "ok")
    return GridCell("needs GPU", "needs GPU") if run.needs_gpu else GridCell("fail", "fail")


def _make_gpu_cell(results: Sequence[Result]) -> GridCell:
    match results:
        case []:
            return GridCell("-", "-")
        case [result] if result.state == "fail" and result.planned.expected:
            return GridCell("expected", "fail (expected)")
        case [result]:
            label = result.state_label
            return GridCell(label, f"{label} (!)" if result.contradicts_prediction else label)
    return GridCell("fail", "/".join(result.state for result in results))
