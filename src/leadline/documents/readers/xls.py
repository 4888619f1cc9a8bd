"""Read legacy XLS workbooks: one section per sheet, with each cell's displayed text."""

import io
from collections.abc import Iterator
from contextlib import closing

import xlrd

from leadline.documents.isolation import WorkerCrashedError, run_isolated
from leadline.documents.readers.base import (
    ContentWriter,
    DocumentParseError,
    InputFile,
    ParsedContent,
    build_corruption_error,
    normalize_line,
)
from leadline.documents.readers.number_formats import (
    BUILTIN_FORMATS,
    CellFormatter,
    compile_formatter,
    format_general,
)
from leadline.documents.readers.sheet import Sheet


def read_xls(file: InputFile) -> ParsedContent:
    writer = ContentWriter()
    try:
        with closing(run_isolated(__name__, [(file.data,)])) as sheets:
            for name, is_hidden, sheet in sheets:
                sheet.write(writer, name, is_hidden=is_hidden)
    except WorkerCrashedError as error:
        raise build_corruption_error("not a valid workbook") from error
    return writer.build_content(is_prose=False)


def iter_parts(data: bytes) -> Iterator[tuple[str, bool, Sheet]]:
    """Yield (name, is_hidden, sheet). Runs isolated: xlrd may crash or hang on a damaged file."""
    book = _open_workbook(data)
    formats = {i: _get_formatter(book, style.format_key) for i, style in enumerate(book.xf_list)}
    for source in book:
        yield source.name, bool(source.visibility), _read_sheet(source, formats)
        book.unload_sheet(source.number)


def _open_workbook(data: bytes) -> xlrd.Book:
    try:
        return xlrd.open_workbook(
            file_contents=data,
            formatting_info=True,
            on_demand=True,
            ragged_rows=True,
            logfile=io.StringIO(),
        )
    except xlrd.XLRDError as error:
        if "encrypted" in str(error):
            reason = "is encrypted. Save an unprotected copy."
            raise DocumentParseError(reason, kind="encrypted") from error
        raise


def _get_formatter(book: xlrd.Book, key: int) -> CellFormatter:
    """Return the formatter for `key`. xlrd's built-in currency formats always use dollars."""
    stored = book.format_map[key].format_str if key in book.format_map else None
    code = BUILTIN_FORMATS.get(key) or stored or ""
    return compile_formatter(code, starts_in_1904=bool(book.datemode))


def _read_sheet(source: xlrd.sheet.Sheet, formats: dict[int, CellFormatter]) -> Sheet:
    sheet = Sheet()
    for index, cells in enumerate(source.get_rows()):
        if row := {i: text for i, x in enumerate(cells) if (text := _format_cell(x, formats))}:
            sheet.rows[index] = row
    for top, end_row, left, end_column in source.merged_cells:
        sheet.merge_cells(range(top, end_row), range(left, end_column))
    sheet.markup.hidden_rows = {i for i, info in source.rowinfo_map.items() if info.hidden}
    sheet.markup.hidden_columns = {i for i, info in source.colinfo_map.items() if info.hidden}
    for (index, column), note in source.cell_note_map.items():
        sheet.add_comment(index, column, normalize_line(note.text))
    return sheet


def _format_cell(cell: xlrd.sheet.Cell, formats: dict[int, CellFormatter]) -> str:
    if cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
        return formats.get(cell.xf_index, format_general)(repr(cell.value))
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return "TRUE" if cell.value else "FALSE"
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return str(xlrd.error_text_from_code.get(cell.value, "#ERROR"))
    return normalize_line(cell.value)
