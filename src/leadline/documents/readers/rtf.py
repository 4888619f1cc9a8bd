"""Read RTF, with its headings, list numbers, tables and notes."""

import codecs
import re
import sys
from copy import copy
from dataclasses import dataclass

from leadline.documents import limits
from leadline.documents.readers.base import (
    ContentWriter,
    DocumentParseError,
    InputFile,
    ParsedContent,
    build_nesting_error,
    check_markup_size,
    normalize_line,
)
from leadline.documents.readers.blocks import Block, TextBlock, convert_table, write_blocks
from leadline.documents.readers.embedded_pictures import read_pictures
from leadline.documents.readers.inline_text import InlineText
from leadline.documents.readers.omissions import OmissionKind
from leadline.documents.readers.rtf_graphics import PICTURE_DATA, RtfColors, find_pictures
from leadline.documents.readers.rtf_table import RtfTable

_TOKEN = re.compile(
    r"\\(?P<word>[a-zA-Z]++)(?P<value>-?\d{1,10})? ?|\\'(?P<byte>[0-9a-fA-F]{2})"
    r"|(?P<text>[^\\{}\r\n]++|\\[\\{}])|\\(?P<symbol>.)|(?P<brace>[{}])",
    re.S,
)
_GROUP_TOKEN = re.compile(r"\\bin(\d{1,10}) ?|\\.|[{}]", re.S)
_CHARACTERS = dict(
    zip(
        "line tab emdash endash bullet lquote rquote ldblquote rdblquote ~ _".split(),  # noqa: SIM905
        "\n\t—–•‘’“” -",
        strict=True,
    )
) | dict.fromkeys(("emspace", "enspace", "qmspace", "nestcell", "nestrow"), " ")
_SKIPPED_GROUPS = re.compile(
    "colortbl|info|pict|objdata|fldinst|listtable|listoverridetable|revtbl|nonesttables|sp|shprslt"
    "|xe|tc|a?ftnsepc?|nesttableprops|private"
)
# A group that starts with \* is skipped, unless it is one of these.
_OPTIONAL_GROUPS = ("footnote", "annotation", "atnauthor", "shpinst", "htmltag", "ud", "do")
_MARGIN_GROUP = re.compile("(header|footer)[lrf]?")
_TABLE_WORDS = frozenset({"trowd", "cellx", "trhdr", "row", "clvmrg", "clmrg"})
_PARAGRAPH_ENDS = frozenset({"par", "sect", "page", "\n", "\r"})
_SYMBOL_CHARSET = 2
_CODE_PAGE_BY_CHARSET = {77: 10000, 128: 932, 129: 949, 134: 936, 136: 950, 161: 1253, 162: 1254}
_CODE_PAGE_BY_CHARSET |= {
    163: 1258,
    177: 1255,
    178: 1256,
    186: 1257,
    204: 1251,
    222: 874,
    238: 1250,
}
_CODEC_BY_CODE_PAGE = {936: "gb18030", 10000: "mac-roman", 20866: "koi8-r", 51932: "euc-jp"}
_SYMBOL_CHARACTERS = str.maketrans("·§Øü£³´¸¹»m", "••••≤≥×÷≠≈µ")
_HEADING_STYLE = re.compile(r"heading ([1-9])", re.I)
_FORM_SETTING = re.compile(r"\\ff(type|res|defres)(\d{1,3})")
_FORM_ENTRY = re.compile(r"\\ffl ([^{}]*+)")
_UNSET_FORM_RESULT = 25
_EQUATION_PART = (None, "has equations, which are not read from RTF. Save it as DOCX.")
_PAGE_FIELD = re.compile(r"\s*(?:\\\w+ ?|[{}]|\s)*(?:NUM)?PAGES?\b")


def read_rtf(file: InputFile) -> ParsedContent:
    writer = ContentWriter()
    write_rtf(writer, file.data)
    if writer.skipped_parts and not writer.length:
        raise DocumentParseError(writer.skipped_parts[0][1])
    return writer.build_content()


def write_rtf(writer: ContentWriter, data: bytes) -> None:
    _RtfParser(writer).parse(data)


def extract_encapsulated_html(data: bytes) -> str:
    """Return the HTML that Outlook wrapped in RTF ([MS-OXRTFEX])."""
    parser = _RtfParser(ContentWriter(), is_html=True)
    parser.parse(data)
    return parser.body.pop_raw_text()


def get_code_page_codec(code_page: int) -> str | None:
    """Return the Python codec for a Windows code page, or None."""
    is_iso = 28591 <= code_page <= 28605
    name = f"iso-8859-{code_page - 28590}" if is_iso else f"cp{code_page}"
    try:
        codecs.lookup(name := _CODEC_BY_CODE_PAGE.get(code_page, name))
    except LookupError:
        return None
    return name


@dataclass(slots=True)
class _GroupState:
    """The formatting that a closing brace restores. `target` receives the text."""

    target: InlineText
    destination: str = ""
    font: int | None = None
    fallback_length: int = 1
    is_struck: bool = False
    is_deleted: bool = False
    is_hidden: bool = False
    is_raised: bool = False
    is_rtf_only: bool = False
    is_in_table: bool = False
    style: int = 0
    outline_level: int = 0
    color: int = 0
    has_run_fill: bool = False
    has_paragraph_fill: bool = False

    @property
    def omission(self) -> OmissionKind | None:
        if self.is_struck or self.is_deleted:
            return "struck_text"
        return "hidden_text" if self.is_hidden else None


_FLAG_ATTRIBUTES = {
    **dict.fromkeys(("strike", "striked"), "is_struck"),
    **dict.fromkeys(("super", "up"), "is_raised"),
    "deleted": "is_deleted",
    "v": "is_hidden",
    "htmlrtf": "is_rtf_only",
    "intbl": "is_in_table",
}


class _RtfParser:
    def __init__(self, writer: ContentWriter, *, is_html: bool = False) -> None:
        self.body = InlineText()
        self._writer, self._is_html = writer, is_html
        self._state = _GroupState(self.body)
        self._stack: list[_GroupState] = []
        self._table = RtfTable()
        self._pending_bytes: list[str] = []
        self._fallback_count = 0
        self._codec, self._default_font = "cp1252", 0
        self._font_charsets: dict[int | None, int] = {}
        self._heading_levels: dict[int, int] = {}
        self._notes: list[Block] = []
        self._colors = RtfColors("")
        self._picture_contents: dict[int, ParsedContent] = {}
        self._note_count, self._author = 0, ""
        self._margin_texts: set[str] = set()
        self._footer_lines: list[str] = []

    def parse(self, data: bytes) -> None:
        source, position, is_optional = _decode_source(data), 0, False
        if not self._is_html:
            self._colors = RtfColors(source)
            self._picture_contents = read_pictures(find_pictures(source))
        markup_bytes = 0
        while match := _TOKEN.search(source, position):
            position, kind = match.end(), match.lastgroup
            if kind in ("text", "byte"):
                text = chr(int(match[kind], 16)) if kind == "byte" else match[kind]
                self._add_bytes(text[1:] if kind == "text" and text[0] == "\\" else text)
                continue
            self._flush_bytes()
            self._fallback_count = 0
            if kind == "brace":
                self._open_group() if match[0] == "{" else self._close_group()
                if not self._stack:
                    break
                continue
            check_markup_size(markup_bytes := markup_bytes + len(match[0]))
            word = match["word"] or match["symbol"]
            if word == "bin":
                position += max(int(match["value"] or 0), 0)
            elif (is_optional and word not in _OPTIONAL_GROUPS) or _SKIPPED_GROUPS.fullmatch(word):
                start, position = position, _find_group_end(source, position)
                self._inspect_skipped_group(word, source, start, position)
            elif word == "upr":  # Its first group repeats the second without Unicode.
                position = _find_group_end(source, source.find("{", position) + 1 or position) + 1
            else:
                self._apply_control_word(word, int(match["value"] or 1))
            is_optional = word == "*"
        self._flush_bytes()
        if self._stack:
            self._writer.skipped_parts.append((None, "is truncated. Download or save it again."))
        if not self._is_html:
            self._state.is_in_table = False
            self._end_paragraph()
            self._writer.write_lines(self._footer_lines)
            for omission, parts in self.body.omitted_parts.items():
                self._writer.count_omitted_text(omission, "".join(parts))

    def _inspect_skipped_group(self, word: str, source: str, start: int, end: int) -> None:
        if word == "fldinst" and _PAGE_FIELD.match(source, start, start + 200):
            self._stack[-1].target = InlineText()  # This discards the stale page number.
        elif word == "fldinst":
            self._add_text(_read_form_value(source[start:end]))
        elif word in ("moMath", "moMathPara") and _EQUATION_PART not in self._writer.skipped_parts:
            self._writer.skipped_parts.append(_EQUATION_PART)
        elif word in ("pict", "shppict", "sp") and self._picture_contents:
            match = PICTURE_DATA.search(source, start, end)
            content = match and self._picture_contents.get(match.start())
            if content and self._state.target is self.body and not self._state.omission:
                self._notes.append(content)

    def _open_group(self) -> None:
        if len(self._stack) >= limits.MAX_HTML_NESTING:
            raise build_nesting_error(limits.MAX_HTML_NESTING)
        self._stack.append(self._state)
        self._state = copy(self._state)

    def _close_group(self) -> None:
        if len(self._stack) <= 1:  # The last paragraph keeps its formatting.
            self._stack.clear()
            return
        closed, self._state = self._state, self._stack.pop()
        if closed.destination == "stylesheet":
            if match := _HEADING_STYLE.match(closed.target.pop_text()):
                self._heading_levels[closed.style] = int(match[1])
        elif closed.target is not self._state.target:
            self._add_note(closed.destination, normalize_line(closed.target.pop_raw_text()))

    def _add_note(self, destination: str, text: str) -> None:
        if not text or self._state.omission:
            return
        if destination == "footnote":
            self._note_count += 1
            self._state.target.add_run(f"[{self._note_count}]")
            self._notes.append(TextBlock(f"[Footnote {self._note_count}] {text}"))
        elif destination == "atnauthor":
            self._author = text
        elif destination == "annotation":
            self._notes.append(TextBlock(f"[Comment by {self._author or 'a reviewer'}] {text}"))
        elif destination == "shptxt":
            self._notes.append(TextBlock(text))
        elif (margin := _MARGIN_GROUP.fullmatch(destination)) and text not in self._margin_texts:
            self._margin_texts.add(text)
            if margin[1] == "header":
                self._writer.write(f"[Header] {text}")
            else:
                self._footer_lines.append(f"[Footer] {text}")

    def _apply_control_word(self, word: str, value: int) -> None:
        state = self._state
        if word in _FLAG_ATTRIBUTES:
            setattr(state, _FLAG_ATTRIBUTES[word], value != 0)
        elif word in _CHARACTERS:
            self._add_text(_CHARACTERS[word])
        elif word in _PARAGRAPH_ENDS or word == "cell":
            if self._is_html or state.target is not self.body:
                self._add_text("\n")
            elif word == "cell":
                self._table.cell_blocks += self._pop_paragraph()
                self._table.apply_control_word(word, value)
            elif not (state.is_deleted or state.is_hidden):
                self._end_paragraph()
        elif word in _TABLE_WORDS:
            if state.target is self.body:
                self._table.apply_control_word(word, value)
        else:
            self._apply_setting(word, value)

    def _apply_setting(self, word: str, value: int) -> None:
        state = self._state
        match word:
            case "u":
                self._add_text(chr(value if 0 <= value <= sys.maxunicode else value % 0x10000))
                self._fallback_count = state.fallback_length
            case "uc":
                state.fallback_length = max(value, 0)
            case "f":
                state.font = value
            case "fcharset":
                self._font_charsets[state.font] = value
            case "deff":
                self._default_font = value
            case "ansicpg" | "mac":
                self._codec = get_code_page_codec(10000 if word == "mac" else value) or self._codec
            case "plain":
                state.is_struck = state.is_deleted = state.is_hidden = state.is_raised = False
                state.font, state.color, state.has_run_fill = None, 0, False
            case "cf":
                state.color = value
            case "cb" | "highlight" | "chcbpat" | "chshdng":
                state.has_run_fill |= self._colors.is_fill(value)
            case "cbpat" | "shading":
                state.has_paragraph_fill |= self._colors.is_fill(value)
            case "nosupersub" | "sub":
                state.is_raised = False
            case "pard":
                state.is_in_table, state.style, state.outline_level = False, 0, 0
                state.has_paragraph_fill = False
            case "s":
                state.style = value
            case "outlinelevel":
                state.outline_level = value + 1 if 0 <= value < 9 else 0
            case "htmltag":
                state.is_rtf_only = False
            case "fonttbl" | "stylesheet" | "footnote" | "annotation" | "atnauthor" | "shptxt":
                state.destination, state.target = word, InlineText()
                state.is_raised = False
            case _ if _MARGIN_GROUP.fullmatch(word):
                state.destination, state.target = word, InlineText()

    def _add_bytes(self, text: str) -> None:
        skipped_count = min(self._fallback_count, len(text))
        self._fallback_count -= skipped_count
        self._pending_bytes.append(text[skipped_count:])

    def _flush_bytes(self) -> None:
        """Decode consecutive bytes together, since a character may have two."""
        if not self._pending_bytes:
            return
        text = "".join(self._pending_bytes)
        self._pending_bytes.clear()
        font = self._default_font if self._state.font is None else self._state.font
        charset = self._font_charsets.get(font, 1)
        if charset == _SYMBOL_CHARSET:
            text = text.translate(_SYMBOL_CHARACTERS)
        elif not text.isascii():
            code_page = _CODE_PAGE_BY_CHARSET.get(charset, 0)
            codec = get_code_page_codec(code_page) or self._codec
            text = text.encode("latin-1").decode(codec, "replace")
        self._add_text(text)

    def _add_text(self, text: str) -> None:
        state = self._state
        if not self._is_html:
            omission = state.omission
            is_on_paper = state.color and not (
                state.has_run_fill or state.has_paragraph_fill or state.destination
            )
            if is_on_paper and self._colors.is_invisible(
                state.color, is_in_table=state.is_in_table
            ):
                omission = omission or "hidden_text"
            state.target.add_run(text, omission, state.is_raised)
        elif not state.is_rtf_only:
            state.target.add_run(text)

    def _pop_paragraph(self) -> list[TextBlock]:
        level = self._state.outline_level or self._heading_levels.get(self._state.style)
        return [TextBlock(text, level)] if (text := self.body.pop_text()) else []

    def _end_paragraph(self) -> None:
        if self._state.is_in_table:
            self._table.cell_blocks += self._pop_paragraph()
            return
        if rows := self._table.pop_rows():
            write_blocks(self._writer, convert_table(rows))
        write_blocks(self._writer, self._pop_paragraph())
        write_blocks(self._writer, self._notes)
        self._notes.clear()


def _decode_source(data: bytes) -> str:
    """Return one character per byte. Raw UTF-8, which scripts write, becomes Unicode escapes."""
    try:
        source = data.decode()
    except UnicodeDecodeError:
        return data.decode("latin-1")
    if data.isascii() or "\\bin" in source:
        return data.decode("latin-1")
    return re.sub(
        r"[^\0-\x7f]", lambda match: rf"{{\uc0\u{ord(match[0])}}}", source.lstrip("\ufeff")
    )


def _read_form_value(instruction: str) -> str:
    """Return the state of a check box, or the selected entry of a drop-down list."""
    settings = {name: int(value) for name, value in _FORM_SETTING.findall(instruction)}
    if (result := settings.get("res", _UNSET_FORM_RESULT)) == _UNSET_FORM_RESULT:
        result = settings.get("defres", 0)
    if settings.get("type") == 1:
        return "☒ " if result else "☐ "
    entry = "".join(_FORM_ENTRY.findall(instruction)[result : result + 1])
    return entry and extract_encapsulated_html(f"{{{entry}}}".encode("latin-1"))


def _find_group_end(source: str, position: int) -> int:
    """Return the offset of the brace that closes the group at `position`."""
    depth = 0
    while match := _GROUP_TOKEN.search(source, position):
        depth += (match[0] == "{") - (match[0] == "}")
        if depth < 0:
            return match.start()
        position = match.end() + int(match[1] or 0)
    return len(source)
