"""Write a review table as CSV or XLSX. Text is never written in a form that would be a formula."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from datetime import date
from functools import cache
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

from leadline.answering.extractive.questions import ValueType
from leadline.context.formatting import truncate_text
from leadline.core.document import Citation, Validity
from leadline.extraction.table import Cell, CellStatus, CellValue, Field, ReviewTable, Row
from leadline.report.escaping import to_single_line
from leadline.report.flags import replace_parameters
from leadline.tokens.escaping import sanitize_unicode

# A spreadsheet in a locale with decimal commas starts a new cell at each semicolon.
_FORMULA_START = re.compile(r'(^|;"?)(?=[=+\-@＝＋－＠])')
_ISO_DAY = re.compile(r"(?:19\d[1-9]|19[1-9]0|2\d{3})-\d\d-\d\d")
_MAX_CELL_CHARS = 32_000
_MAX_NOTE_CHARS = 900
_MAX_EXACT_INTEGER = 10**15
_MIN_GROUPED_INTEGER = 10_000
_LINE_FILL_FRACTION = 0.85
_LINE_HEIGHT_POINTS = 15
_MAX_ROW_LINES = 12
_UNIT_TYPES = (ValueType.NUMBER, ValueType.MONEY, ValueType.DURATION)
_STATUS_FORMATS: dict[CellStatus | None, dict[str, Any]] = {
    None: {},
    CellStatus.SUPPORTED: {"bg_color": "#DFF2DF"},
    CellStatus.UNVERIFIED: {"bg_color": "#FFEFB8"},
    CellStatus.NOT_FOUND: {"bg_color": "#ECECEC", "font_color": "#555555", "italic": True},
    CellStatus.NOT_READ: {"bg_color": "#F9CFCF", "font_color": "#8F0000", "bold": True},
}
_HEADER_FORMAT = {"bold": True, "bg_color": "#22384F", "font_color": "#FFFFFF", "text_wrap": True}
_EVIDENCE_WIDTHS = {"source": 28, "field": 18, "value": 24, "unit": 10, "status": 12}
_EVIDENCE_WIDTHS |= {"wording": 24, "quote": 80, "file": 28, "page": 8, "section": 22}
_EVIDENCE_WIDTHS |= {"reason": 40, "other citations": 60}


class _SheetCell(NamedTuple):
    value: CellValue | date
    status: CellStatus | None = None
    note: str = ""


def format_csv(table: ReviewTable) -> bytes:
    """Return one line per row, in UTF-8 with the byte order mark that Excel needs."""
    details = ("status", "wording", "quote", "file", "page", "reason")
    columns = [(x, key) for x in table.fields for key in (*_list_value_keys(x), *details)]
    lines: list[Sequence[CellValue]] = [
        ["source", "related_sources", *(_format_heading(*column) for column in columns)]
    ]
    for row in table.rows:
        records = {field: _describe_cell(row, field) for field in table.fields}
        values = (records[field][key] for field, key in columns)
        lines.append([row.source, "; ".join(row.related_sources), *values])
    output = io.StringIO()
    csv.writer(output).writerows(map(_escape_csv_value, line) for line in lines)
    return output.getvalue().encode("utf-8-sig")


def format_xlsx(table: ReviewTable) -> bytes:
    """Return a workbook with the table, the evidence of each cell, and the fields."""
    import xlsxwriter

    output = io.BytesIO()
    # In memory, no temporary file holds the documents' text.
    with xlsxwriter.Workbook(output, {"in_memory": True}) as workbook:
        columns = [(x, key) for x in table.fields for key in (*_list_value_keys(x), "status")]
        headings = [("source", 32), *((_format_heading(*x), _get_width(*x)) for x in columns)]
        rows = (_build_table_row(row, columns) for row in table.rows)
        _write_sheet(workbook, "Table", [*headings, ("related sources", 40)], rows)
        _write_sheet(workbook, "Evidence", [*_EVIDENCE_WIDTHS.items()], _iter_evidence_rows(table))
        fields = ((x.name, x.question, x.type, " | ".join(x.choices)) for x in table.fields)
        headings = [("name", 24), ("question", 80), ("type", 12), ("choices", 40)]
        _write_sheet(workbook, "Fields", headings, ([*map(_SheetCell, x)] for x in fields))
    return output.getvalue()


def _list_value_keys(field: Field) -> tuple[str, ...]:
    return ("value", "unit") if field.type in _UNIT_TYPES else ("value",)


def _format_heading(field: Field, key: str) -> str:
    return field.name if key == "value" else f"{field.name} {key}"


def _get_width(field: Field, key: str) -> int:
    return 12 if key != "value" else 30 if field.type is ValueType.TEXT else 16


def _describe_cell(row: Row, field: Field) -> dict[str, CellValue]:
    """Return the columns of a cell's evidence, which are those of its first citation."""
    cell = row.cells[field.name]
    citation = cell.citations[0] if cell.citations else None
    return {
        "source": row.source,
        "field": field.name,
        "value": cell.format_value() if isinstance(cell.value, bool) else cell.value,
        "unit": cell.unit,
        "status": cell.status.value,
        "wording": cell.wording,
        "quote": citation.quote if citation else None,
        "file": citation.source if citation else None,
        "page": citation.page if citation else None,
        "section": citation.section if citation else None,
        "reason": replace_parameters(cell.reason),
        "other citations": " ".join(map(_format_citation, cell.citations[1:])),
    }


def _format_citation(citation: Citation) -> str:
    page = f"page {citation.page}" if citation.page else None
    validity = "superseded" if citation.validity is Validity.SUPERSEDED else None
    location = ", ".join(filter(None, (Path(citation.source).name, page, validity)))
    return f"[{location}] “{citation.quote}”"


def _clean_text(text: str) -> str:
    return to_single_line(sanitize_unicode(text))


def _escape_csv_value(value: CellValue) -> CellValue:
    return _FORMULA_START.sub(r"\1'", _clean_text(value)) if isinstance(value, str) else value


def _build_sheet_cell(row: Row, field: Field, key: str, value: CellValue) -> _SheetCell:
    is_day = key == "value" and field.type is ValueType.DATE and _ISO_DAY.fullmatch(str(value))
    status = row.cells[field.name].status if key in ("value", "unit", "status") else None
    return _SheetCell(date.fromisoformat(str(value)) if is_day else value, status)


def _build_table_row(row: Row, columns: Sequence[tuple[Field, str]]) -> list[_SheetCell]:
    cells = [_SheetCell(row.source)]
    for field, key in columns:
        cell = _build_sheet_cell(row, field, key, _describe_cell(row, field)[key])
        note = _format_note(row.cells[field.name]) if key == "value" else ""
        cells.append(cell._replace(note=note))
    return [*cells, _SheetCell("; ".join(row.related_sources))]


def _format_note(cell: Cell) -> str:
    if cell.citations:
        return _format_citation(cell.citations[0])
    return replace_parameters(cell.reason) if cell.status is CellStatus.NOT_READ else ""


def _iter_evidence_rows(table: ReviewTable) -> Iterator[list[_SheetCell]]:
    for row in table.rows:
        for field in table.fields:
            record = _describe_cell(row, field)
            yield [_build_sheet_cell(row, field, key, record[key]) for key in _EVIDENCE_WIDTHS]


def _write_sheet(
    workbook: Any,
    name: str,
    headings: Sequence[tuple[str, int]],
    rows: Iterator[list[_SheetCell]],
) -> None:
    sheet, header_format = workbook.add_worksheet(name), workbook.add_format(_HEADER_FORMAT)
    base_format = {"valign": "top", "text_wrap": True, "border": 1, "border_color": "#D0D0D0"}

    @cache
    def get_format(status: CellStatus | None, number_format: str) -> Any:
        properties = _STATUS_FORMATS[status] | {"num_format": number_format}
        return workbook.add_format(base_format | properties)

    widths = [width for _, width in headings]
    sheet.set_row(0, _compute_row_height([heading for heading, _ in headings], widths))
    for column_index, (heading, width) in enumerate(headings):
        sheet.set_column(column_index, column_index, width)
        _write_value(sheet, (0, column_index), heading, header_format)
    row_index = 0
    for row_index, row in enumerate(rows, 1):
        sheet.set_row(row_index, _compute_row_height([cell.value for cell in row], widths))
        for column_index, (value, status, note) in enumerate(row):
            position = row_index, column_index
            _write_value(sheet, position, value, get_format(status, _get_number_format(value)))
            if note:
                text = truncate_text(_clean_text(note), _MAX_NOTE_CHARS)
                sheet.write_comment(*position, text, {"width": 420, "height": 60 + len(text) // 4})
    sheet.freeze_panes(1, 1)
    sheet.autofilter(0, 0, row_index, len(headings) - 1)
    sheet.set_landscape()
    sheet.repeat_rows(0)


def _get_number_format(value: CellValue | date) -> str:
    if isinstance(value, date):
        return "yyyy-mm-dd"
    # A smaller integer may be a year.
    return "#,##0" if isinstance(value, int) and abs(value) >= _MIN_GROUPED_INTEGER else "General"


def _compute_row_height(values: Sequence[CellValue | date], widths: Sequence[int]) -> int:
    """Estimate the height of the wrapped text in points, which LibreOffice does not adjust."""
    pairs = zip(values, widths, strict=True)
    line_count = max(
        ceil(len(str(value)) / (_LINE_FILL_FRACTION * width)) for value, width in pairs
    )
    return _LINE_HEIGHT_POINTS * min(max(1, line_count), _MAX_ROW_LINES)


def _write_value(
    sheet: Any, position: tuple[int, int], value: CellValue | date, cell_format: Any
) -> None:
    if value is None or value == "":
        sheet.write_blank(*position, None, cell_format)
    elif isinstance(value, date):
        sheet.write_datetime(*position, value, cell_format)
    elif not isinstance(value, str) and abs(value) < _MAX_EXACT_INTEGER:
        sheet.write_number(*position, value, cell_format)
    else:
        text = truncate_text(_clean_text(str(value)), _MAX_CELL_CHARS)
        # XlsxWriter takes a string within <r> tags for its own markup, and does not escape it.
        sheet.write_string(*position, f" {text}" if text.startswith("<r>") else text, cell_format)
