"""Convert the elements of a web page to paragraphs, headings and tables."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from selectolax.lexbor import LexborNode

from leadline.documents import limits
from leadline.documents.readers.base import (
    build_nesting_error,
    normalize_line,
    normalize_lines,
    parse_int,
)
from leadline.documents.readers.blocks import (
    Block,
    MarkupCell,
    MarkupRow,
    TextBlock,
    convert_table,
    group_blocks,
    join_blocks,
)
from leadline.documents.readers.equations import format_mathml
from leadline.documents.readers.html.appearance import BLOCK_TAGS, Appearance, PageAppearance
from leadline.documents.readers.number_formats import format_list_number
from leadline.documents.readers.omissions import OmissionKind
from leadline.documents.readers.superscripts import (
    mark_subscript,
    mark_superscript,
    resolve_scripts,
)

_HEADING_LEVELS = {f"h{level}": level for level in range(1, 7)}
_LIST_STYLES = {"a": "lowerLetter", "A": "upperLetter", "i": "lowerRoman", "I": "upperRoman"}
_MATH_TAGS = ("math", "m:math", "mml:math")
_ATOMIC_TAGS = frozenset({"select", "input", *_MATH_TAGS})
_VALUELESS_INPUT_TYPES = ("hidden", "password", "submit", "reset", "button", "image", "file")
_BLANK_LINE = re.compile(r"\n\s*\n")
_MAX_NUMBER_PARTS = 5


@dataclass(slots=True)
class _HtmlList:
    style: str | None
    count: int
    parent_prefix: str

    def format_marker(self) -> str:
        if self.style is None:
            return "• "
        if self.parent_prefix:
            return f"{self.parent_prefix}{self.count} "
        return f"{format_list_number(self.count, self.style)}. "

    def format_prefix(self) -> str:
        """Return the prefix for nested items: item 2 within item 3 is cited as 3.2."""
        is_numbered = self.style == "decimal" and self.count > 0
        is_shallow = self.parent_prefix.count(".") < _MAX_NUMBER_PARTS
        return f"{self.parent_prefix}{self.count}." if is_numbered and is_shallow else ""


@dataclass(slots=True)
class _HtmlTable:
    """An open table. `section_rows` belong to the open `thead`, `tbody` or `tfoot`."""

    caption: str = ""
    rows: list[MarkupRow] = field(default_factory=list)
    footer_rows: list[MarkupRow] = field(default_factory=list)
    section_rows: list[MarkupRow] = field(default_factory=list)

    def close_section(self, tag: str) -> None:
        """End the row spans with their section, as browsers do. A span of 0 extends to its end."""
        for remaining_count, row in enumerate(reversed(self.section_rows), 1):
            for cell in row:
                cell.row_span = min(cell.row_span or remaining_count, remaining_count)
                cell.is_header |= tag == "thead"
        (self.footer_rows if tag == "tfoot" else self.rows).extend(self.section_rows)
        self.section_rows = []


class HtmlRenderer:
    """Renders one page. `omitted_texts` collects its struck and hidden text."""

    def __init__(self, appearance: PageAppearance) -> None:
        self.omitted_texts: defaultdict[OmissionKind, list[str]] = defaultdict(list)
        self._appearance = appearance
        # The blocks of the page, then those of each open cell or caption.
        self._block_stack: list[list[Block]] = [[]]
        self._text_parts: list[str] = []
        self._marker = ""
        self._lists: list[_HtmlList] = []
        self._tables: list[_HtmlTable] = []
        # The open heading or preformatted block: blocks inside it do not end it.
        self._container: LexborNode | None = None
        self._is_preformatted = False

    def render(self, body: LexborNode | None) -> list[Block]:
        """Traverse `body` without recursion, and return its blocks."""
        open_nodes: list[tuple[str, LexborNode, Appearance]] = []
        node, inherited = None if body is None else body.child, Appearance()
        while node is not None or open_nodes:
            if node is None:
                if inherited.is_block:
                    self._text_parts.append(" ")
                tag, node, inherited = open_nodes.pop()
                self._handle_tag(tag, node, is_start=False)
            elif (tag := node.tag or "") == "-text":
                self._add_text(node.text_content or "", inherited)
            elif node.is_element_node:
                appearance = self._appearance.compute_appearance(tag, node, inherited)
                if appearance is None:
                    self.omitted_texts["hidden_text"].append(node.text(separator=" "))
                elif tag in _ATOMIC_TAGS:
                    self._add_text(_read_atomic_element(tag, node), appearance)
                else:
                    if tag == "sup" and inherited.script == "super" and node.prev is not None:
                        self._add_text("^", appearance)
                    elif appearance.is_block:
                        self._text_parts.append(" ")
                    self._handle_tag(tag, node, is_start=True)
                    open_nodes.append((tag, node, inherited))
                    node, inherited = node.child, appearance
                    continue
            node = node.next
        self._flush_paragraph()
        return self._block_stack[0]

    def _add_text(self, text: str, appearance: Appearance) -> None:
        if kind := appearance.omission:
            self.omitted_texts[kind].append(text)
            text = " " if text[:1].isspace() or text[-1:].isspace() else ""
        elif not self._is_preformatted:
            text = text.replace("\n", " ")
        if appearance.script:
            text = (mark_superscript if appearance.script == "super" else mark_subscript)(text)
        self._text_parts.append(text)

    def _handle_tag(self, tag: str, node: LexborNode, *, is_start: bool) -> None:
        if tag not in BLOCK_TAGS:
            if tag in ("button", "label", "textarea", "img"):
                self._text_parts.append(" ")
            elif is_start and tag == "br":
                self._text_parts.append("\n")
        elif node is self._container:
            self._close_container(tag)
        elif self._container is not None:
            self._text_parts.append("" if is_start and self._is_preformatted else "\n")
        else:
            self._flush_paragraph()
            (self._open_block if is_start else self._close_block)(tag, node)

    def _open_block(self, tag: str, node: LexborNode) -> None:
        if tag in ("td", "th", "caption"):
            self._block_stack.append([])
        elif tag in _HEADING_LEVELS or tag == "pre":
            self._container, self._is_preformatted = node, tag == "pre"
        elif tag == "table":
            self._tables.append(_HtmlTable())
        elif tag == "tr" and self._tables:
            self._tables[-1].section_rows.append([])
        elif tag in ("ul", "ol"):
            style = _LIST_STYLES.get(node.attrs.get("type") or "", "decimal")
            start = parse_int(node.attrs.get("start"), 1)
            outer = self._lists[-1].format_prefix() if self._lists and style == "decimal" else ""
            self._lists.append(_HtmlList(style if tag == "ol" else None, start - 1, outer))
        elif tag == "li" and self._lists:
            items = self._lists[-1]
            items.count = parse_int(node.attrs.get("value"), items.count + 1)
            self._marker = items.format_marker()

    def _close_block(self, tag: str, node: LexborNode) -> None:
        if tag in ("td", "th", "caption"):
            self._close_cell(tag, node, self._block_stack.pop())
        elif tag in ("thead", "tbody", "tfoot") and self._tables:
            self._tables[-1].close_section(tag)
        elif tag == "table":
            table = self._tables.pop()
            blocks = convert_table(table.rows + table.footer_rows, table.caption)
            self._block_stack[-1] += group_blocks(blocks)
        elif tag in ("ul", "ol"):
            self._lists.pop()
        elif tag == "li":
            self._marker = ""

    def _close_cell(self, tag: str, node: LexborNode, blocks: list[Block]) -> None:
        if tag == "caption" and self._tables:
            self._tables[-1].caption += join_blocks(blocks)
        elif self._tables and self._tables[-1].section_rows:
            attributes = node.attributes
            spans = (max(parse_int(attributes.get(x), 1), 0) for x in ("rowspan", "colspan"))
            cell = MarkupCell(blocks, next(spans), next(spans), is_header=tag == "th")
            self._tables[-1].section_rows[-1].append(cell)
        else:
            self._block_stack[-1] += blocks

    def _close_container(self, tag: str) -> None:
        self._container, self._is_preformatted = None, False
        if tag == "pre":
            text = self._pop_text().strip("\n").rstrip()
        elif text := normalize_line(self._pop_text()):
            text = self._marker.removeprefix("• ") + text
            self._marker = ""
        if text:
            self._block_stack[-1].append(TextBlock(text, _HEADING_LEVELS.get(tag)))

    def _pop_text(self) -> str:
        text = "".join(self._text_parts)
        self._text_parts.clear()
        return resolve_scripts(text)

    def _flush_paragraph(self) -> None:
        if not self._text_parts or (text := self._pop_text()).isspace():
            return
        for part in _BLANK_LINE.split(text):
            if part := normalize_lines(part):
                self._block_stack[-1].append(TextBlock(self._marker + part))
                self._marker = ""


def _read_atomic_element(tag: str, node: LexborNode) -> str:
    """Return an equation or the value of a form control, between spaces."""
    attributes = node.attributes
    input_type = (attributes.get("type") or "").lower()
    if tag in _MATH_TAGS:
        value = format_mathml(_convert_to_element(node, limits.MAX_NESTING))
        following = node.next
        if following is not None and (following.text_content or "").startswith((".", ",")):
            return f" {value}"
    elif tag == "select":
        options = node.css("option[selected]")
        if "multiple" not in attributes:
            options = options[-1:] or node.css("option:not([disabled])")[:1]
        value = ", ".join(option.attributes.get("label") or option.text() for option in options)
    elif input_type in _VALUELESS_INPUT_TYPES or attributes.get("role") == "button":
        value = ""
    elif input_type in ("checkbox", "radio"):
        value = "☒" if "checked" in attributes else "☐"
    else:
        value = attributes.get("value") or ""
    return f" {value} "


def _convert_to_element(node: LexborNode, max_depth: int) -> Element:
    if not max_depth:
        raise build_nesting_error(limits.MAX_NESTING)
    attributes = {name: value or "" for name, value in node.attributes.items()}
    element = Element((node.tag or "").rpartition(":")[2], attributes)
    children = [child for child in node.iter() if child.is_element_node]
    if children and element.tag != "mtext":
        element.extend([_convert_to_element(child, max_depth - 1) for child in children])
    else:
        element.text = node.text()
    return element
