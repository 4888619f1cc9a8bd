"""Read Markdown and Jupyter notebooks. The text is unchanged; headings and tables are parsed.

One pattern matches just the relevant lines, which is many times faster than a full parse.
"""

import html
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from leadline.core.table import Table
from leadline.documents.readers.base import (
    Heading,
    InputFile,
    ParsedContent,
    build_corruption_error,
    check_markup_size,
)

_FRONT_MATTER = re.compile(r"\n(---|\+\+\+)[ \t]*\n[\w#].*?\n(?:\1|\.\.\.)[ \t]*(?=\n|\Z)", re.S)
_BLOCK_START = re.compile(
    r"""\n(?:
        [ ]{0,3}(?:
            (?P<hashes>\#{1,6})[ \t](?P<title>.*)
          | (?P<underline>=++|--++)[ \t]*+$
          | (?P<delimiter>(?=.*\|)\|?+(?:[ \t]*+:?-++:?[ \t]*+(?:\||$))++)[ \t]*+$
          | <(?P<raw>!--|(?:pre|script|style)\b)
        )
      | (?P<indent>[ \t]*+(?:[-*+][ ]++|\d{1,9}[.)][ ]++)?)(?P<fence>`{3,}+(?!.*`)|~{3,}+)
    )""",
    re.M | re.X,
)
_CLOSING_FENCE = re.compile(r"\n([ \t]*+)(`{3,}+|~{3,}+)[ \t]*+$", re.M)
_NON_PARAGRAPH = re.compile(r" {4}|\t|\s*(?:$|[#><|]|[-*+] |```|~~~|[-=*_ ]+$)")
_LINK = re.compile(r"!?\[([^\[\]]*)\](?:\([^()]*\)|\[[^\[\]]*\])")
_DECORATION = re.compile(r"\\(\W)|[*`]|\{#[\w-]+\}|</?\w[^<>]*>|(?<!\S)#++\s*+$")


def read_markdown(file: InputFile) -> ParsedContent:
    text = file.decode_text()
    return replace(_parse_structure(text), has_file_lines=True)


def _parse_structure(text: str) -> ParsedContent:
    items = list(_iter_structure(text))
    headings = [item for item in items if isinstance(item, Heading)]
    return ParsedContent(text, headings, tables=[item for item in items if isinstance(item, Table)])


def _iter_structure(source: str) -> Iterator[Heading | Table]:
    # Every match starts with its line's "\n", so its offset here is the line's offset in `source`.
    text, table_end = "\n" + source, 0
    front_matter = _FRONT_MATTER.match(text)
    position = front_matter.end() if front_matter else 0
    while match := _BLOCK_START.search(text, position):
        position = match.end()
        if match["hashes"]:
            if title := _strip_markup(match["title"]):
                yield Heading(match.start(), len(match["hashes"]), title)
        elif match["underline"]:
            start = max(text.rfind("\n", 0, match.start()), 0)
            line = text[start + 1 : match.start()]
            if not _NON_PARAGRAPH.match(line) and (title := _strip_markup(line)):
                yield Heading(start, 1 if match["underline"][0] == "=" else 2, title)
        elif match["delimiter"]:
            from leadline.documents.readers.markdown_tables import parse_table

            span = match.start(), match.end() - 1
            if table := parse_table(source, span, table_end, _strip_markup):
                yield table
                table_end, position = table.end, max(position, table.end + 1)
        elif match["raw"]:
            end = text.find("-->" if match["raw"] == "!--" else f"</{match['raw']}>", position)
            position = len(text) if end < 0 else end
        else:
            position = _find_fence_end(text, match)


def _find_fence_end(text: str, start_fence: re.Match[str]) -> int:
    for end_fence in _CLOSING_FENCE.finditer(text, start_fence.end()):
        is_aligned = len(end_fence[1]) < len(start_fence["indent"]) + 4
        if is_aligned and end_fence[2].startswith(start_fence["fence"]):
            return end_fence.end()
    return len(text)


def _strip_markup(title: str) -> str:
    title = _DECORATION.sub(lambda match: match[1] or "", _LINK.sub(r"\1", title))
    return " ".join(html.unescape(title).split())


def read_notebook(file: InputFile) -> ParsedContent:
    """Read the cells and their text output, without images."""
    check_markup_size(len(file.data))
    try:
        text = "\n\n".join(filter(None, _iter_blocks(json.loads(file.decode_text())["cells"])))
        text = text.encode("utf-8", "replace").decode()
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise build_corruption_error("not a valid notebook") from error
    return replace(_parse_structure(text), is_prose=False)


def _iter_blocks(cells: list[dict[str, Any]]) -> Iterator[str]:
    for cell in cells:
        source = "".join(cell.get("source", ""))
        yield source if cell.get("cell_type") == "markdown" else _format_code_fence(source)
        for output in cell.get("outputs", ()):
            printed = output.get("text") or output.get("data", {}).get("text/plain")
            yield _format_code_fence("".join(printed or output.get("evalue", "")))


def _format_code_fence(code: str) -> str:
    return f"````\n{code.rstrip()}\n````" if code.strip() else ""
