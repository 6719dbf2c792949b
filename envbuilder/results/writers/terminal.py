"""The grid for a terminal. Columns are padded directly, because a layout engine is slow at thousands of rows."""

import itertools
from collections.abc import Iterator

from typer import style

from envbuilder.results.writers.grid import LEGEND, Grid

_COLOURS = {"pass": "green", "fail": "red", "error": "magenta", "expected": "yellow", "ok": "cyan"}
_COLOURS |= {"~slow-start": "yellow", "~at-risk": "yellow", "~fails": "red"}


def format_terminal_lines(grid: Grid) -> Iterator[str]:
    if grid.rows:
        yield from _format_rows(grid)
        yield ""
    states = {cell.state for row in grid.rows for cell in row.cells} | {note.state for note in grid.notes}
    for state, meaning in LEGEND.items():
        if state in states or state == "pass":
            yield f"{_style_state(state, state.ljust(11))} {style(meaning, dim=True)}"
    if grid.notes:
        yield ""
    for note in grid.notes:
        yield f"{_style_state(note.state, note.state)} {style(note.subject, bold=True)}"
        yield from (f"    {line.strip()}" for line in [*note.reason.splitlines(), *note.hints])
    for warning in grid.warnings:
        yield f"{style('warning', fg='yellow')} {warning}"


def _format_rows(grid: Grid) -> Iterator[str]:
    label_width = max(len(row.workload) for row in grid.rows) + 2
    widths = [
        max(len(title), *(len(row.cells[index].text) for row in grid.rows)) for index, title in enumerate(grid.columns)
    ]
    titles = (title.ljust(width) for title, width in zip(grid.columns, widths, strict=True))
    yield style("  ".join([" " * label_width, *titles]).rstrip(), bold=True)
    for (stack, summary), rows in itertools.groupby(grid.rows, key=lambda row: (row.stack, row.summary)):
        yield f"{style(stack, bold=True)}  {style(summary, dim=True)}"
        for row in rows:
            cells = zip(row.cells, widths, strict=True)
            texts = (_style_state(cell.state, cell.text.ljust(width)) for cell, width in cells)
            yield "  ".join([f"  {row.workload}".ljust(label_width), *texts])


def _style_state(state: str, text: str) -> str:
    """Colour `text` for `state`. Only the outcome of a run is in full colour."""
    is_predicted = state.startswith("~")
    return style(text, fg=_COLOURS.get(state), dim=is_predicted or state not in _COLOURS, italic=is_predicted)
