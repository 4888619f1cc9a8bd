"""Print a review table, its estimate and its summary in a terminal."""

import os
import shutil
from collections.abc import Iterator

from leadline.costs.units import format_usd
from leadline.extraction.table import Cell, CellStatus, ExtractionEstimate, ReviewTable
from leadline.report.corpus import format_exclusions, format_skipped
from leadline.report.escaping import to_single_line
from leadline.report.terminal import (
    BOLD,
    DIM,
    GREEN,
    RED,
    YELLOW,
    Terminal,
    get_display_width,
    truncate_to_width,
    wrap_lines,
)
from leadline.text.numerals import format_count

_STYLES = dict(zip(CellStatus, (GREEN, YELLOW, DIM, RED), strict=True))
_MARKS = dict(zip(CellStatus, ("✓", "?", "-", "!"), strict=True))
_GAP = "  "
_MIN_COLUMN_WIDTH = 20
_MAX_COLUMN_WIDTH = 60


def format_estimate(estimate: ExtractionEstimate) -> str:
    cells, rows = format_count(estimate.cell_count, "cell"), format_count(estimate.row_count, "row")
    text = f"{cells} in {rows}, {estimate.cached_cell_count:,} of them cached."
    if not estimate.request_count:
        return text
    cost = "at an unknown price" if estimate.cost_usd is None else format_usd(estimate.cost_usd)
    requests = format_count(estimate.request_count, "request")
    return f"{text} {requests}: about {estimate.prompt_tokens:,} prompt tokens, {cost}."


def format_review_table(table: ReviewTable) -> Iterator[str]:
    """Yield one line per row, or one per cell if the terminal is too narrow for the columns."""
    terminal = Terminal()
    rows = [[(text, BOLD) for text in ("source", *(field.name for field in table.fields))]]
    directory = min((row.source.rpartition(os.sep)[0] for row in table.rows), key=len, default="")
    if not all(row.source.startswith(directory + os.sep) for row in table.rows):
        directory = ""
    for row in table.rows:
        name = row.source.removeprefix(directory + os.sep) if directory else row.source
        name += f" (+{len(row.related_sources)})" if row.related_sources else ""
        rows.append([(name, ""), *map(_format_cell, row.cells.values())])
    rows = [[(to_single_line(text), style) for text, style in row] for row in rows]
    widths = [max(get_display_width(text) for text, _ in x) for x in zip(*rows, strict=True)]
    columns = shutil.get_terminal_size().columns - 1 if terminal.is_interactive else None
    for max_width in range(_MAX_COLUMN_WIDTH, _MIN_COLUMN_WIDTH - 1, -1):
        # A shortened file name would not identify its row.
        fitted = [widths[0], *(min(width, max_width) for width in widths[1:])]
        if columns is None or sum(fitted) + len(_GAP) * (len(fitted) - 1) <= columns:
            for texts in rows:
                cells = zip(texts, fitted, strict=True)
                yield _GAP.join(_pad_text(terminal, *x, width) for x, width in cells).rstrip()
            return
    label_width = min(_MIN_COLUMN_WIDTH, max(get_display_width(text) for text, _ in rows[0][1:]))
    for index, ((name, _), *values) in enumerate(rows[1:]):
        yield ("\n" if index else "") + terminal.apply_style(name, BOLD)
        for (heading, _), (text, style) in zip(rows[0][1:], values, strict=True):
            label = _GAP + _pad_text(terminal, heading, "", label_width) + _GAP
            yield terminal.apply_style("\n".join(wrap_lines(text, terminal.columns, label)), style)


def format_summary(table: ReviewTable) -> Iterator[str]:
    """Yield the count of each status, the cost, and what could not be read."""
    terminal, counts = Terminal(), table.count_statuses()
    parts = [f"{_MARKS[x]} {counts[x]:,} {x.replace('_', ' ')}" for x in CellStatus if counts[x]]
    if table.usage.prompt_tokens:
        cost = f", {format_usd(table.usage.cost_usd)}" if table.usage.cost_usd else ""
        parts.append(f"{table.usage.prompt_tokens:,} prompt tokens{cost}")
    yield _GAP.join(parts) or "No document is permitted. Check --source and --label."
    for line in format_skipped([item for row in table.rows for item in row.skipped]):
        yield terminal.format_paragraph(line, YELLOW)
    if exclusions := format_exclusions(table.excluded):
        yield f"Excluded: {exclusions}."


def _format_cell(cell: Cell) -> tuple[str, str]:
    text = cell.format_value() or ("see the quote" if cell.citations else "")
    return f"{_MARKS[cell.status]} {text or cell.status.replace('_', ' ')}", _STYLES[cell.status]


def _pad_text(terminal: Terminal, text: str, style: str, width: int) -> str:
    if get_display_width(text) > width:
        text = truncate_to_width(text, width - 1) + "…"
    padding = " " * (width - get_display_width(text))
    return (terminal.apply_style(text, style) if style else text) + padding
