"""Read XLSX and ODS workbooks: one section per sheet, with each cell's displayed text.

The XML is streamed directly, because a cell's meaning depends on its number format (0.15 or 15%),
which calamine drops and openpyxl does not apply.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from leadline.documents.readers.archive import ZipPackage
from leadline.documents.readers.base import (
    ContentWriter,
    DocumentParseError,
    InputFile,
    ParsedContent,
    build_corruption_error,
    normalize_line,
    parse_int,
)
from leadline.documents.readers.cell_references import (
    MAX_COLUMNS,
    parse_cell_reference,
    parse_column,
    shift_formula,
)
from leadline.documents.readers.number_formats import (
    BUILTIN_FORMATS,
    CellFormatter,
    compile_formatter,
    format_general,
)
from leadline.documents.readers.sheet import Sheet
from leadline.documents.readers.table_grid import TableRow

_DIGITS = "0123456789"
_TRUE = ("1", "true")
_ESCAPE = re.compile(r"_x([0-9A-Ca-c][0-9A-Fa-f]{3})_")
# Excel stores a comment with replies as a note too, after a notice for older versions.
_THREAD_NOTICE = re.compile(r"\A\[Threaded comment\].*?\nComment:", re.S)


def read_xlsx(file: InputFile) -> ParsedContent:
    archive = ZipPackage(file.data)
    part = archive.find_main_part("xl/workbook.xml")
    workbook, relationships = archive.parse_xml(part), archive.read_relationships(part)
    starts_in_1904 = any(x.get("date1904") in _TRUE for x in workbook.iter("workbookPr"))
    formats = _read_formatters(archive.parse_related_part(relationships, "styles"), starts_in_1904)
    strings = []
    if strings_part := archive.find_related_part(relationships, "sharedStrings"):
        strings = [_read_string(item) for item in archive.iter_elements(strings_part, "si")]

    # A library that cannot calculate stores 0 for each formula, and requests a calculation.
    is_uncalculated = any(x.get("fullCalcOnLoad") in _TRUE for x in workbook.iter("calcPr"))

    writer = ContentWriter()
    for entry in workbook.iterfind("sheets/sheet"):
        relationship = relationships.get(entry.get("r:id", ""))
        if relationship is None or relationship.kind != "worksheet":
            continue
        elements = archive.iter_elements(relationship.part, "row", "col", "mergeCell")
        sheet = _read_sheet(elements, _CellReader(strings, formats, is_uncalculated))
        sheet_relationships = archive.read_relationships(relationship.part)
        _add_comments(sheet, archive.parse_related_part(sheet_relationships, "comments"))
        sheet.text_boxes += _iter_text_boxes(
            archive.parse_related_part(sheet_relationships, "drawing")
        )
        is_hidden = entry.get("state", "visible") != "visible"
        sheet.write(writer, entry.get("name", ""), is_hidden=is_hidden)
    return writer.build_content(is_prose=False)


def _read_formatters(styles: Element, starts_in_1904: bool) -> dict[str, CellFormatter]:
    """Return the formatter of each cell style, keyed by the cells' `s` attribute."""
    codes = dict(BUILTIN_FORMATS)
    for custom in styles.iterfind("numFmts/numFmt"):
        codes[parse_int(custom.get("numFmtId"))] = custom.get("formatCode", "")
    return {
        str(index): compile_formatter(
            codes.get(parse_int(style.get("numFmtId")), ""), starts_in_1904=starts_in_1904
        )
        for index, style in enumerate(styles.iterfind("cellXfs/xf"))
    }


def _read_string(item: Element) -> str:
    """Read plain or rich text, without the Japanese phonetic guides (`rPh`)."""
    if len(item) == 1 and not len(item[0]):
        text = item[0].text or ""
    else:
        text = "".join(x.text or "" for x in (*item.iterfind("{*}t"), *item.iterfind("{*}r/{*}t")))
    if "_x" in text:
        text = _ESCAPE.sub(lambda code: chr(int(code[1], 16)), text)
    return normalize_line(text)


def _read_sheet(elements: Iterator[Element], cell_reader: _CellReader) -> Sheet:
    sheet = Sheet()
    row_number = 0
    for element in elements:
        is_hidden = element.get("hidden") in _TRUE
        if element.tag.endswith("}row"):
            row_number = parse_int(element.get("r"), row_number + 1)
            if row := cell_reader.read_row(element, row_number):
                sheet.rows[row_number] = row
                if is_hidden:
                    sheet.markup.hidden_rows.add(row_number)
        elif span := element.get("ref"):
            first, _, last = span.partition(":")
            (top, left), (bottom, right) = map(parse_cell_reference, (first, last or first))
            sheet.merge_cells(range(top, bottom + 1), range(left, right + 1))
        elif is_hidden:
            start, end = parse_int(element.get("min"), 1) - 1, parse_int(element.get("max"))
            sheet.markup.hidden_columns.update(range(MAX_COLUMNS)[start:end])
    return sheet


@dataclass(slots=True)
class _CellReader:
    """Formats the cells of one sheet."""

    strings: list[str]
    formats: dict[str, CellFormatter]
    is_uncalculated: bool
    # By id: the formula of a range's first cell, and that cell's row and column.
    shared_formulas: dict[str, tuple[str, int, int]] = field(default_factory=dict)

    def read_row(self, element: Element, row_number: int) -> TableRow:
        row: TableRow = {}
        column = -1
        for cell in element:
            name = cell.get("r")
            column = parse_column(name.rstrip(_DIGITS)) if name else column + 1
            if len(cell) and (text := self._format_cell(cell, row_number, column)):
                row[column] = text
        return row

    def _format_cell(self, cell: Element, row_number: int, column: int) -> str:
        kind, first, last = cell.get("t"), cell[0], cell[-1]
        if kind == "inlineStr":
            return _read_string(last)
        stored = last.text if last.tag.endswith("}v") else cell.findtext("{*}v")
        if first.tag.endswith("}f"):
            if first.text and (shared_id := first.get("si")):
                self.shared_formulas[shared_id] = first.text, row_number, column
            if kind != "str" and (not stored or (stored == "0" and self.is_uncalculated)):
                return self._format_formula(first, row_number, column)
        if not stored:
            return ""
        if kind is None or kind == "n":
            return self.formats.get(cell.get("s", "0"), format_general)(stored)
        if kind == "s":
            try:
                return self.strings[int(stored)]
            except (ValueError, IndexError) as error:
                raise build_corruption_error("a cell's text is missing") from error
        if kind == "b":
            return "TRUE" if stored == "1" else "FALSE"
        return stored.removesuffix("T00:00:00") if kind == "d" else normalize_line(stored)

    def _format_formula(self, element: Element, row_number: int, column: int) -> str:
        formula = element.text
        if not formula and (shared := self.shared_formulas.get(element.get("si", ""))):
            formula = shift_formula(shared[0], row_number - shared[1], column - shared[2])
        return normalize_line(f"={formula}") if formula else ""


def _iter_text_boxes(drawing: Element) -> Iterator[str]:
    for body in drawing.iter("txBody"):
        parts = (
            x.text or "" if x.tag == "t" else " " * (x.tag in ("p", "br")) for x in body.iter()
        )
        if text := normalize_line("".join(parts)):
            yield text


def _add_comments(sheet: Sheet, comments: Element) -> None:
    for comment in comments.iter("comment"):
        text = _THREAD_NOTICE.sub("", "".join(part.text or "" for part in comment.iter("t")))
        sheet.add_comment(*parse_cell_reference(comment.get("ref", "")), normalize_line(text))


_OFFICE, _STYLE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("office", "style", "table", "text")
)
_PARAGRAPH, _NOTE, _DATE = f"{_TEXT}p", f"{_OFFICE}annotation", f"{_OFFICE}date-value"
_COLUMNS_REPEATED = f"{_TABLE}number-columns-repeated"
_ROWS_SPANNED, _COLUMNS_SPANNED = f"{_TABLE}number-rows-spanned", f"{_TABLE}number-columns-spanned"
_VISIBILITY = f"{_TABLE}visibility"
_SHAPES = ("}text-box", "}custom-shape", "}rect")
_SPACES = (f"{_TEXT}s", f"{_TEXT}tab", f"{_TEXT}line-break")
_ODS_TAGS = ("table-row", "table-column", "table", "style", "text-box", "custom-shape", "rect")
_MAX_FILLED_ROWS = 2**21


def read_ods(file: InputFile) -> ParsedContent:
    archive = ZipPackage(file.data)
    manifest = "META-INF/manifest.xml"
    if manifest in archive and b"encryption-data" in archive.read(manifest):
        raise DocumentParseError("is encrypted. Save an unprotected copy.", kind="encrypted")
    writer = ContentWriter()
    hidden_styles = set()
    table = _OdsTable()
    for element in archive.iter_elements("content.xml", *_ODS_TAGS):
        if element.tag == f"{_TABLE}table-row":
            table.add_row(element)
        elif element.tag == f"{_TABLE}table-column":
            table.add_column(element)
        elif element.tag.endswith(_SHAPES):
            table.add_text_box(element)
        elif element.tag == f"{_TABLE}table":
            is_hidden = element.get(f"{_TABLE}style-name") in hidden_styles
            table.build_sheet().write(writer, element.get(f"{_TABLE}name", ""), is_hidden=is_hidden)
            table = _OdsTable()
        elif any(setting.get(f"{_TABLE}display") == "false" for setting in element):
            hidden_styles.add(element.get(f"{_STYLE}name", ""))
    return writer.build_content(is_prose=False)


class _OdsTable:
    """Expands ODS's run-length encoding, except the million empty rows that end each sheet."""

    def __init__(self) -> None:
        self._sheet = Sheet()
        self._index = self._column_count = 0
        self._merges: list[tuple[range, range]] = []
        self._comments: list[tuple[int, int, str]] = []

    def add_column(self, element: Element) -> None:
        start = self._column_count
        self._column_count += max(parse_int(element.get(_COLUMNS_REPEATED, "1")), 1)
        if element.get(_VISIBILITY, "visible") != "visible":
            self._sheet.markup.hidden_columns.update(range(MAX_COLUMNS)[start : self._column_count])

    def add_text_box(self, element: Element) -> None:
        if text := _read_ods_paragraphs(element):
            self._sheet.text_boxes.append(text)

    def add_row(self, element: Element) -> None:
        row: TableRow = {}
        column = 0
        for cell in element:
            end_column = column + max(parse_int(cell.get(_COLUMNS_REPEATED, "1")), 1)
            if text := _format_ods_cell(cell):
                for filled in range(column, min(end_column, MAX_COLUMNS)):
                    row[filled] = text
            if (rows := cell.get(_ROWS_SPANNED)) or _COLUMNS_SPANNED in cell.attrib:
                columns = range(column, column + parse_int(cell.get(_COLUMNS_SPANNED), 1))
                self._merges.append((range(self._index, self._index + parse_int(rows, 1)), columns))
            if (note := cell.find(_NOTE)) is not None:
                self._comments.append((self._index, column, _read_ods_paragraphs(note)))
            column = end_column
        count = max(parse_int(element.get(f"{_TABLE}number-rows-repeated", "1")), 1)
        if row:
            if len(self._sheet.rows) + count > _MAX_FILLED_ROWS:
                raise DocumentParseError(f"has a sheet over {_MAX_FILLED_ROWS:,} rows. Split it.")
            indexes = range(self._index, self._index + count)
            self._sheet.rows |= dict.fromkeys(indexes, row)
            if element.get(_VISIBILITY, "visible") != "visible":
                self._sheet.markup.hidden_rows.update(indexes)
        self._index += count

    def build_sheet(self) -> Sheet:
        for merge in self._merges:
            self._sheet.merge_cells(*merge)
        for comment in self._comments:
            self._sheet.add_comment(*comment)
        return self._sheet


def _format_ods_cell(cell: Element) -> str:
    if timestamp := cell.get(_DATE):
        date, _, time = timestamp.partition("T")
        return date if time in ("", "00:00:00") else f"{date} {time[:8].removesuffix(':00')}"
    text = _read_ods_paragraphs(cell)
    # A column too narrow for its number shows ###, and scripts write no text at all.
    return text if text.strip("#") else cell.get(f"{_OFFICE}value", text)


def _read_ods_paragraphs(parent: Element) -> str:
    paragraphs = parent.findall(_PARAGRAPH)
    if len(paragraphs) == 1 and not len(paragraphs[0]):
        return normalize_line(paragraphs[0].text or "")
    for element in (inner for paragraph in paragraphs for inner in paragraph.iter()):
        if element.tag in _SPACES:
            element.text = " "
    return normalize_line(" ".join("".join(paragraph.itertext()) for paragraph in paragraphs))
