"""table.md: the recommendations and the grid in GitHub-flavoured Markdown, for a README or a job summary."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from envbuilder.facts.gpus import load_architectures
from envbuilder.results.ranking import RankedStack, list_recommendations
from envbuilder.results.table import Table
from envbuilder.results.writers.grid import LEGEND, Grid, make_grid
from envbuilder.util.redaction import format_single_line

# Applies to the grid and to the notes separately: GitHub rejects a job summary of more than 1 MiB.
_MAX_SECTION_BYTES = 450_000
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=\bwww)\.")


def format_markdown(table: Table) -> str:
    grid = make_grid(table)
    notes = [f"- Warning: {_escape_text(warning)}" for warning in grid.warnings]
    # Changes come first, so that truncation does not remove them.
    for note in sorted(grid.notes, key=lambda note: note.state != "changed"):
        notes.append(f"- `{note.state}` {_escape_text(note.subject)}: {_escape_text(note.reason)}")
    sections = {
        "Newest good stack": _format_recommendations(table),
        "All results": _truncate_lines(list(_format_grid(grid))),
        "Legend": [f"- `{state}`: {meaning}" for state, meaning in LEGEND.items()],
        "Notes": _truncate_lines(notes),
    }
    return "\n".join(f"### {title}\n\n" + "\n".join(lines) + "\n" for title, lines in sections.items() if lines)


def _format_recommendations(table: Table) -> list[str]:
    rows = []
    for recommendation in list_recommendations(table.results):
        arch = recommendation.arch
        architecture = load_architectures().get(arch)
        stacks = (_format_stack(ranked, arch) for ranked in (recommendation.passed, recommendation.predicted))
        rows.append(_format_row([_escape_text(f"{arch} {architecture.family}" if architecture else arch), *stacks]))
    return [*_format_header(["GPU", "passed on that architecture", "only predicted to work"]), *rows] if rows else []


def _format_stack(ranked: RankedStack | None, arch: str) -> str:
    if ranked is None:
        return "-"
    name = _escape_text(ranked.stack.name)
    scope = f"for {', '.join(ranked.workloads)}"
    if ranked.shortfalls:
        scope += "; not " + ", ".join(
            f"{result.planned.workload} ({result.state_label})" for result in ranked.shortfalls
        )
    if ranked.stack.oldest_driver:
        scope += f"; driver {ranked.stack.get_oldest_driver([arch])} or newer"
    return (rf"*\~{name}* " if ranked.predicted_workloads else f"**{name}** ") + _escape_text(scope)


def _format_grid(grid: Grid) -> Iterator[str]:
    yield from _format_header(["stack", "", "workload", *grid.columns])
    for row in grid.rows:
        cells = (
            f"**{cell.text}**" if cell.state in ("pass", "fail") else _escape_text(cell.text) for cell in row.cells
        )
        yield _format_row([*map(_escape_text, (row.stack, row.summary, row.workload)), *cells])


def _truncate_lines(lines: list[str]) -> list[str]:
    kept_count = sum(size <= _MAX_SECTION_BYTES for size in accumulate(len(line.encode()) + 1 for line in lines))
    if kept_count == len(lines):
        return lines
    return [
        *lines[:kept_count],
        "",
        f"**{len(lines) - kept_count} more lines are omitted; index.html has every result.**",
    ]


def _format_header(titles: Sequence[str]) -> list[str]:
    return [_format_row(map(_escape_text, titles)), _format_row("---" for _ in titles)]


def _format_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _escape_text(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", format_single_line(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;")
