"""Read LaTeX. The text is unchanged; sectioning commands and `tabular` environments are parsed."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from leadline.core.table import Table
from leadline.documents.readers.base import Heading, InputFile, ParsedContent, parse_int
from leadline.documents.readers.number_formats import format_list_number
from leadline.documents.readers.table_builder import SAMPLE_ROW_COUNT, TableBuilder
from leadline.documents.readers.table_grid import MAX_COLUMN_SPAN, GridMarkup
from leadline.documents.readers.table_headers import infer_header, infer_title_and_unit


def _build_group_pattern(max_depth: int) -> str:
    """Return a pattern for the content of a brace group, with groups nested to `max_depth`."""
    nested = rf"|\{{{_build_group_pattern(max_depth - 1)}\}}" if max_depth else ""
    return rf"(?:[^{{}}\\]++|\\[\s\S]{nested})*+"


_CONTENT = _build_group_pattern(5)
_GROUP = rf"\s*+\{{{_CONTENT}\}}"
_OPTION = r"(?:\s*+\[[^\[\]]*+\])?"
_INACTIVE = re.compile(
    r"""(?P<escape>\\[\\%])
      | %[^\n]*+
      | \\verb\*?(?P<delimiter>[^\w\s])[^\n]{0,200}?(?P=delimiter)
      | \\begin\{(?P<name>[vV]erbatim\*?|lstlisting|minted|comment)\}.*?(?:\\end\{(?P=name)\}|\Z)
      | \\iffalse\b.*?(?:\\(?:fi|else)\b|\Z)""",
    re.S | re.X,
)
_LEVELS = ("part", "chapter", "section", "subsection", "subsubsection", "paragraph", "subparagraph")
_STRUCTURE = re.compile(
    rf"""\\(?:(?P<command>{"|".join(_LEVELS)})(?P<star>\*?){_OPTION}\s*+\{{(?P<title>{_CONTENT})\}}
        | (?P<abstract>begin\{{abstract\}})
        | (?P<switch>appendix|frontmatter|mainmatter|backmatter|input|include|subfile)\b)""",
    re.X,
)
_TABULAR = re.compile(
    rf"\\begin\{{(?:tabular|longtable|(?:tabular[*xy]|xltabular)\}}\s*+\{{[^{{}}]*+)\}}"
    rf"{_OPTION}{_GROUP}"
)
_TABLE_TOKEN = re.compile(
    r"(?P<row_end>\\(?:\\\*?|tabularnewline)(?:\[[^\[\]]*+\])?)|\\(?:begin|end)\b|\\.|[{}&]"
)
_ROW_PREFIX = re.compile(
    r"(?:\s++|\\(?:hline|(?:top|mid|bottom|cmid|special)rule|cline|hhline|addlinespace|rowcolor"
    r"|noalign|caption|label|end(?:first)?head|end(?:last)?foot|hdashline)\b\*?"
    rf"{_OPTION}(?:\([lr]*+\))?(?:\{{{_CONTENT}\}})*+)*+"
)
_CELL_WRAPPER = re.compile(
    rf"(?:\\multicolumn\s*+\{{(?P<span>\d{{1,4}})\}}{_GROUP}|\\multirow{_OPTION}{_GROUP}{_GROUP}"
    rf"|\\(?:text\w\w|emph|underline|mathbf|num))?\s*+\{{(?P<content>{_CONTENT})\}}"
    r"|\$(?P<math>[^$]*+)\$|\\(?:bf(?:series)?|it(?:shape)?)\b(?P<rest>[\s\S]*+)"
)
_FLOAT_EDGE = re.compile(r"\\(?:begin|end)\{(?:(?:sub|sideways|wrap)?table|figure)\*?\}")
_CAPTION = re.compile(rf"\\caption\*?{_OPTION}\s*+\{{({_CONTENT})\}}")
_ACCENTS = dict(zip("`'^~\"", "\u0300\u0301\u0302\u0303\u0308", strict=True))
_MARKUP = re.compile(
    rf"""\\(?:label|footnote|thanks|index|cite\w*+|texorpdfstring){_GROUP}
      | \\(?P<accent>[`'^~"])\{{?(?P<letter>[a-zA-Z])
      | \\(?P<literal>[&%$\#_{{}}]|(?:La)?TeX\b)
      | (?P<space>~|\\[\\ ,;])
      | \\(?:text[a-z]{{2}}|math[a-z]{{2,4}}|emph|underline|bf|it|em|protect)\b|[{{}}$]""",
    re.X,
)
_MAX_NUMBERED_DEPTH = 3
_MAX_CAPTION_DISTANCE = 3000


def read_latex(file: InputFile) -> ParsedContent:
    text = file.decode_text()
    # Comments and verbatim text become spaces, which preserves the offsets.
    source = _INACTIVE.sub(lambda match: match["escape"] or " " * len(match[0]), text)
    body_start = source.find(r"\begin{document}")
    headings = list(_iter_headings(source, body_start))
    tables = list(_iter_tables(text, source, max(body_start, 0)))
    return ParsedContent(text, headings, is_prose=not headings, tables=tables, has_file_lines=True)


def _strip_markup(source: str) -> str:
    def replace_markup(match: re.Match[str]) -> str:
        if match["accent"]:
            return unicodedata.normalize("NFC", match["letter"] + _ACCENTS[match["accent"]])
        return " " if match["space"] else match["literal"] or ""

    return " ".join(_MARKUP.sub(replace_markup, source).split())


def _iter_headings(source: str, body_start: int) -> Iterator[Heading]:
    """Yield the headings, with their printed numbers until another file may add sections."""
    matches = list(_STRUCTURE.finditer(source, max(body_start, 0)))
    has_chapters = any(match["command"] == "chapter" for match in matches)
    top_level = _LEVELS.index("chapter" if has_chapters else "section")
    has_known_counts = body_start >= 0 and "secnumdepth" not in source
    is_main_matter, top_style = True, "decimal"
    counts = [0] * _MAX_NUMBERED_DEPTH
    for match in matches:
        if match["abstract"]:
            yield Heading(match.start(), top_level + 1, "Abstract")
        elif match["switch"] == "appendix":
            counts, top_style = [0] * _MAX_NUMBERED_DEPTH, "upperLetter"
        elif (switch := match["switch"]) and switch.endswith("matter"):
            is_main_matter = switch == "mainmatter"
        elif switch:
            has_known_counts = False
        elif title := _strip_markup(match["title"]):
            level = _LEVELS.index(match["command"])
            depth = level - top_level
            if (
                has_known_counts
                and is_main_matter
                and not match["star"]
                and 0 <= depth < len(counts)
            ):
                counts[depth:] = [counts[depth] + 1] + [0] * (len(counts) - depth - 1)
                parts = [format_list_number(counts[0], top_style), *map(str, counts[1 : depth + 1])]
                prefix = "Appendix " if top_style != "decimal" and not depth else ""
                title = f"{prefix}{'.'.join(parts)} {title}"
            yield Heading(match.start(), level + 1, title)


class _LatexRow(NamedTuple):
    """The start and end offsets of the non-empty cells, and the end columns of the merged ones."""

    spans: dict[int, tuple[int, int]]
    column_ends: dict[int, int]


def _iter_tables(text: str, source: str, position: int) -> Iterator[Table]:
    while match := _TABULAR.search(source, position):
        cell_spans, end = _split_cells(source, match.end())
        rows = [row for spans in cell_spans if (row := _parse_row(source, spans)).spans]
        if any(len(row.spans) > 1 for row in rows):
            caption = _find_caption(source, match.start(), end)
            yield _build_table(text, rows, caption)
        position = end


def _split_cells(source: str, start: int) -> tuple[list[list[tuple[int, int]]], int]:
    """Return the spans of each row's cells, and the offset of the environment's `\\end`."""
    rows: list[list[tuple[int, int]]] = [[]]
    depth = 0
    for token in _TABLE_TOKEN.finditer(source, start):
        depth += (token[0] in ("{", r"\begin")) - (token[0] in ("}", r"\end"))
        if depth < 0 or (not depth and (token[0] == "&" or token["row_end"])):
            rows[-1].append((start, token.start()))
            start = token.end()
            if depth < 0:
                return rows, token.start()
            if token["row_end"]:
                rows.append([])
    return [], len(source)


def _parse_row(source: str, cell_spans: list[tuple[int, int]]) -> _LatexRow:
    """Narrow each of `cell_spans` to its content, inside rules and formatting commands."""
    row, column = _LatexRow({}, {}), 0
    for start, end in cell_spans:
        if not column and (prefix := _ROW_PREFIX.match(source, start, end)):
            start = prefix.end()
        column_span = 1
        for _ in range(5):
            content = source[start:end]
            start, end = end - len(content.lstrip()), start + len(content.rstrip())
            if start >= end or not (wrapper := _CELL_WRAPPER.fullmatch(source, start, end)):
                break
            column_span = min(max(parse_int(wrapper["span"], column_span), 1), MAX_COLUMN_SPAN)
            start, end = wrapper.span(wrapper.lastgroup or 0)
        if start < end:
            row.spans[column] = start, end
            if column_span > 1:
                row.column_ends[column] = column + column_span
        column += column_span
    return row


def _find_caption(source: str, start: int, end: int) -> str | None:
    """Return the caption in the environment at `start:end`, or in the float that contains it."""
    caption = _CAPTION.search(source, start, end)
    edges = list(_FLOAT_EDGE.finditer(source, max(start - _MAX_CAPTION_DISTANCE, 0), start))
    if caption is None and edges and edges[-1][0].startswith(r"\begin"):
        window_end = end + _MAX_CAPTION_DISTANCE
        closing = _FLOAT_EDGE.search(source, end, window_end)
        caption = _CAPTION.search(
            source, edges[-1].end(), closing.start() if closing else window_end
        )
    return _strip_markup(caption[1]) if caption else None


def _build_table(text: str, rows: list[_LatexRow], caption: str | None) -> Table:
    cells = [{column: text[a:b] for column, (a, b) in row.spans.items()} for row in rows]
    sample = [
        {i: _strip_markup(x) or x for i, x in row.items()} for row in cells[:SAMPLE_ROW_COUNT]
    ]
    ends = {index: row.column_ends for index, row in enumerate(rows) if row.column_ends}
    header = infer_header(sample, GridMarkup(ends))
    builder = TableBuilder(header)
    for row, row_cells in zip(rows, cells, strict=True):
        edges = [edge for span in row.spans.values() for edge in span]
        steps = [0, *(right - left for left, right in pairwise(edges))]
        builder.add_row(row_cells, edges[0], edges[-1], steps)
    return builder.build_table(*infer_title_and_unit(header, caption, [], ""), False)
