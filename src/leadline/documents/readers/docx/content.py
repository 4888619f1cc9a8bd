"""Convert the paragraphs, runs and tables of a Word part to blocks of current, visible text."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from xml.etree.ElementTree import Element

from leadline.documents.readers import parse_file
from leadline.documents.readers.archive import Relationship, ZipPackage, get_val
from leadline.documents.readers.base import (
    DocumentParseError,
    InputFile,
    ParsedContent,
    normalize_lines,
)
from leadline.documents.readers.blocks import Block, TextBlock, convert_table, join_blocks
from leadline.documents.readers.docx.fields import (
    PAGE_NUMBER_FIELD,
    Field,
    decode_symbol,
    read_content_control,
    read_form_field,
)
from leadline.documents.readers.docx.numbering import Numbering
from leadline.documents.readers.docx.styles import RunFormat, Styles
from leadline.documents.readers.docx.tables import (
    DELETION_TAGS,
    NON_TEXT_TAGS,
    iter_children,
    read_rows,
)
from leadline.documents.readers.equations import format_omml
from leadline.documents.readers.number_formats import format_list_number
from leadline.documents.readers.omissions import OmissionKind
from leadline.documents.readers.pptx import extract_drawing_lines
from leadline.documents.readers.superscripts import (
    mark_subscript,
    mark_superscript,
    resolve_scripts,
)

_CHARACTER_BY_TAG = {"tab": " ", "ptab": " ", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_NOTE_KIND_BY_TAG = {
    "footnoteReference": "footnote",
    "endnoteReference": "endnote",
    "commentReference": "comment",
}
# Contracts apply heading styles to entire clauses, which are not headings.
_MAX_HEADING_CHARACTERS = 160
_MIN_SUPERSCRIPT_HALF_POINTS = 4
_ALT_CHUNK_FORMATS = {"htm": "html", "html": "html", "xhtml": "html", "mht": "mail", "txt": "text"}
_FIGURE_CAPTION = re.compile(r"fig|abb|chart|graph|image|illus", re.I)
# Noncharacters, which stand for a page number and for the edge of an equation.
_PAGE_NUMBER, _EQUATION_EDGE = "\ufdd4\ufdd5"
_PAGE_LABEL = re.compile(
    r"(?:\b(?:page|seite|página|pagina|p\.) ?|[-–] ?)?\ufdd4++(?: ?(?:of|von|sur|de|di|/) ?"
    r"(?:\ufdd4++|\d++))?(?: ?[-–](?!\w)| ?\| ?p ?a ?g ?e\b)?",
    re.I,
)
_JOINED_EQUATION_EDGE = re.compile(r"(?<=[^\s(\[\ufdd5])\ufdd5++(?=[^\s.,;:)\]\ufdd5])")


@dataclass(slots=True)
class _ParagraphState:
    """The context of the runs of one paragraph. `baseline` is the position of its first run."""

    element: Element
    style_id: str = ""
    baseline: int | None = None
    fields: list[Field] = field(default_factory=list)
    last_omission: OmissionKind | None = None
    has_fill: bool | None = None


class ContentReader:
    """Reads the parts of one document. `omitted_texts` collects its struck and hidden text."""

    def __init__(
        self,
        archive: ZipPackage,
        relationships: dict[str, Relationship],
        roots: Sequence[Element],
        picture_contents: dict[Element, ParsedContent],
    ) -> None:
        self.omitted_texts: defaultdict[OmissionKind, list[str]] = defaultdict(list)
        self._archive, self._picture_contents = archive, picture_contents
        self._relationships = relationships
        parse_related = partial(archive.parse_related_part, relationships)
        self._styles = Styles(parse_related("styles"))
        self._numbering = Numbering(parse_related("numbering"), self._styles)
        self._notes = {
            (kind, note.get("id")): note
            for kind in _NOTE_KIND_BY_TAG.values()
            for note in parse_related(f"{kind}s")
        }
        self._note_labels: dict[tuple[str, str | None], str] = {}
        self._note_counts: Counter[str] = Counter()
        # Notes, text boxes and charts, deferred until the block that anchors them ends.
        self._deferred_blocks: list[Block] = []
        self._paragraph = _ParagraphState(Element(""))
        self._is_margin = False
        self._table: Element | None = None
        self._table_fills: dict[Element, bool] = {}
        # White text can be legible on a page color or over any floating shape.
        self._has_backdrop = any(
            next(root.iter(tag), None) is not None
            for root in roots
            for tag in ("background", "anchor", "pict", "txbxContent")
        )

    def iter_part(
        self, root: Element, relationships: dict[str, Relationship], *, is_margin: bool = False
    ) -> Iterator[Block]:
        """Yield the blocks of `root`. `is_margin` is true for a page header or footer."""
        self._relationships, self._is_margin = relationships, is_margin
        for block in self._iter_blocks(root):
            yield block
            yield from self._deferred_blocks
            self._deferred_blocks.clear()
        yield from self._deferred_blocks
        self._deferred_blocks.clear()

    def _iter_blocks(self, parent: Element) -> Iterator[Block]:
        """Yield the blocks in `parent`, and an empty one for a paragraph without text."""
        pending_text, caption = "", ""
        previous_tag = ""
        for element in iter_children(parent, "p", "tbl", "altChunk"):
            if caption and element.tag != "tbl":
                yield TextBlock(caption)
                caption = ""
            if element.tag == "tbl":
                yield TextBlock(_finish_text(pending_text))
                yield from self._read_table(element, caption)
                pending_text, caption = "", ""
            elif element.tag == "altChunk":
                yield self._read_alt_chunk(element)
            elif _is_joined_to_next(element):
                pending_text += self._read_runs(element)
            else:
                block, pending_text = self._read_paragraph(element, pending_text), ""
                if block.is_caption and previous_tag != "tbl":
                    caption = block.text
                else:
                    yield block
            previous_tag = element.tag
        if caption or pending_text:
            yield TextBlock(caption or _finish_text(pending_text))

    def _read_blocks(self, parent: Element) -> list[Block]:
        blocks = self._iter_blocks(parent)
        return [block for block in blocks if not isinstance(block, TextBlock) or block.text]

    def _read_paragraph(self, paragraph: Element, pending_text: str) -> TextBlock:
        properties = paragraph.find("pPr")
        style_id = get_val(properties, "pStyle")
        label = self._numbering.generate_label(style_id, properties)
        omitted_count = sum(map(len, self.omitted_texts.values()))
        words = _finish_text(pending_text + self._read_runs(paragraph))
        if not words:
            is_omitted = sum(map(len, self.omitted_texts.values())) > omitted_count
            return TextBlock("" if label == "•" or is_omitted else normalize_lines(label))
        text = normalize_lines(f"{label} {words}") if label else words
        if len(text) > _MAX_HEADING_CHARACTERS:
            return TextBlock(text)
        is_caption = self._styles.get_setting(style_id, "name").lower() == "caption"
        level = self._styles.get_heading_level(style_id, properties)
        return TextBlock(text, level, is_caption and not level and not _FIGURE_CAPTION.match(text))

    def _read_runs(self, paragraph: Element) -> str:
        style_id = get_val(paragraph.find("pPr"), "pStyle") or self._styles.default_style_id
        outer, self._paragraph = self._paragraph, _ParagraphState(paragraph, style_id)
        text = self._read_inline(paragraph)
        self._paragraph = outer
        return text

    def _read_inline(self, parent: Element) -> str:
        parts = []
        for element in parent:
            tag = element.tag
            if tag == "t":
                parts.append(element.text or "")
            elif tag == "r" or tag in DELETION_TAGS:
                parts.append(self._read_run(element))
            elif tag in _CHARACTER_BY_TAG:
                parts.append(_CHARACTER_BY_TAG[tag])
            elif tag not in NON_TEXT_TAGS:
                parts.append(self._read_object(element))
        return "".join(parts)

    def _read_object(self, element: Element) -> str:
        match element.tag:
            case "footnoteReference" | "endnoteReference" | "commentReference":
                return self._read_note(_NOTE_KIND_BY_TAG[element.tag], element)
            case "sym":
                return decode_symbol(element)
            case "fldChar":
                return self._read_field_character(element)
            case "instrText" if self._paragraph.fields:
                self._paragraph.fields[-1].instruction += element.text or ""
            case "fldSimple" if self._is_page_number(element.get("instr", "")):
                return _PAGE_NUMBER
            case "sdt":
                return read_content_control(element, self._read_inline(element))
            case "oMathPara":
                return "\n".join(map(self._read_object, iter_children(element, "oMath")))
            case "oMath":
                return _EQUATION_EDGE + format_omml(element, self._read_run) + _EQUATION_EDGE
            case "txbxContent":
                blocks = self._read_blocks(element)
                self._deferred_blocks += blocks
            case "textpath" if self._is_margin:
                self._omit_text("watermark", f" {element.get('string', '')}")
            case "textpath":
                self._deferred_blocks.append(TextBlock(normalize_lines(element.get("string", ""))))
            case "blipFill" | "imagedata" if element in self._picture_contents:
                self._deferred_blocks.append(self._picture_contents[element])
            case "chart" | "relIds":
                lines = extract_drawing_lines(self._archive, self._relationships, element)
                self._deferred_blocks.append(TextBlock("\n".join(lines)))
            case _:
                return self._read_inline(element)
        return ""

    def _read_run(self, run: Element) -> str:
        """Return the current text of a run, which is empty for a tracked deletion."""
        state = self._paragraph
        if run.tag in DELETION_TAGS:
            # Moved text is read at its destination.
            return self._omit_text("struck_text", _get_raw_text(run) * (run.tag == "del"))
        run_format = self._styles.get_run_format(state.style_id, run)
        is_hidden = run_format.is_hidden or (run_format.is_white and not self._has_fill())
        if is_hidden or run_format.is_struck:
            return self._omit_run(run, "hidden_text" if is_hidden else "struck_text")
        text = self._read_inline(run)
        if not text:
            return ""
        state.last_omission = None
        if state.fields and run.find("fldChar") is None:
            if not all(open_field.shows_runs for open_field in state.fields):
                return ""
            if self._is_page_number(state.fields[-1].instruction):
                return _PAGE_NUMBER
        return self._mark_script(text, run_format)

    def _mark_script(self, text: str, run_format: RunFormat) -> str:
        if self._paragraph.baseline is None:
            self._paragraph.baseline = run_format.position
        height = run_format.position - max(self._paragraph.baseline, 0)
        if run_format.vertical_alignment == "superscript" or height >= _MIN_SUPERSCRIPT_HALF_POINTS:
            return mark_superscript(text)
        return mark_subscript(text) if run_format.vertical_alignment == "subscript" else text

    def _omit_run(self, run: Element, kind: OmissionKind) -> str:
        """Count the text and notes of `run`. Its field characters and note numbers still apply."""
        texts = []
        for element in run:
            if element.tag in ("footnoteReference", "endnoteReference"):
                index = len(self._deferred_blocks)
                self._read_object(element)
                texts.append(f" {join_blocks(self._deferred_blocks[index:])}")
                del self._deferred_blocks[index:]
            elif element.tag in ("t", "tab", "br"):
                texts.append(element.text or " ")
            elif element.tag in ("fldChar", "commentReference") or kind == "struck_text":
                self._read_object(element)  # A line through a run does not strike its text box.
            else:
                texts.append(_get_raw_text(element))
        text = "".join(texts)
        self._omit_text(kind, text)
        # The words on either side stay apart if a struck run had the only space between them.
        is_spaced = kind == "struck_text" and text[:1].isspace() and text[-1:].isspace()
        return " " * is_spaced

    def _omit_text(self, kind: OmissionKind, text: str) -> str:
        if text:
            # Adjacent runs can be parts of one word.
            is_adjacent = self._paragraph.last_omission == kind
            self.omitted_texts[kind].append(text if is_adjacent else f" {text}")
            self._paragraph.last_omission = kind
        return ""

    def _has_fill(self) -> bool:
        """Return whether white text can be legible in the current paragraph."""
        state, table = self._paragraph, self._table
        if self._has_backdrop:
            return True
        if table is not None:
            if table not in self._table_fills:
                self._table_fills[table] = self._styles.has_fill(table)
            return self._table_fills[table]
        if state.has_fill is None:
            state.has_fill = self._styles.has_fill(state.element)
        return state.has_fill

    def _is_page_number(self, instruction: str) -> bool:
        return self._is_margin and bool(PAGE_NUMBER_FIELD.match(instruction))

    def _read_field_character(self, element: Element) -> str:
        fields, character_type = self._paragraph.fields, element.get("fldCharType")
        if character_type == "begin":
            value = read_form_field(element)
            fields.append(Field(has_form_value=bool(value)))
            return value
        if fields and character_type == "separate":
            fields[-1].has_separator = True
        elif fields and self._is_page_number(fields.pop().instruction):
            return _PAGE_NUMBER
        return ""

    def _read_note(self, kind: str, reference: Element) -> str:
        """Defer the text of a note, and return its reference marker."""
        key = kind, reference.get("id")
        if (note := self._notes.pop(key, None)) is not None:
            if kind == "comment":
                title = f"Comment by {note.get('author', 'a reviewer')}"
            else:
                self._note_counts[kind] += 1
                style = "lowerRoman" if kind == "endnote" else ""
                mark = format_list_number(self._note_counts[kind], style)
                self._note_labels[key], title = f"[{mark}]", f"{kind.capitalize()} {mark}"
            index = len(self._deferred_blocks)
            text = join_blocks([TextBlock(f"[{title}]"), *self._iter_blocks(note)])
            self._deferred_blocks.insert(index, TextBlock(text))
        return self._note_labels.get(key, "")

    def _read_table(self, table: Element, caption: str) -> list[Block]:
        outer = self._table
        self._table = table if outer is None else outer
        current_rows = []
        for row in iter_children(table, "tr"):
            if row.find("trPr/del") is None:
                current_rows.append(row)
            else:
                for paragraph in row.iter("p"):
                    self._omit_text("struck_text", f" {_get_raw_text(paragraph)}")
        rows = list(read_rows(current_rows, self._read_blocks))
        self._table = outer
        return convert_table(rows, caption)

    def _read_alt_chunk(self, chunk: Element) -> ParsedContent:
        """Read an embedded web page or text file, as report generators write them."""
        relationship = self._relationships.get(chunk.get("r:id", ""))
        part = relationship.part if relationship else ""
        if (suffix := part.rpartition(".")[2].lower()) not in _ALT_CHUNK_FORMATS:
            raise DocumentParseError("embeds a file that only Word converts. Save it in Word.")
        file = InputFile(self._archive.read(part), f".{suffix}")
        return parse_file(file, _ALT_CHUNK_FORMATS[suffix])


def _finish_text(text: str) -> str:
    """Resolve the superscripts, page numbers and equation edges of a paragraph."""
    text = resolve_scripts(text)
    if _PAGE_NUMBER in text:
        text = _PAGE_LABEL.sub(" ", normalize_lines(text)).strip(" |•·–-")
    if _EQUATION_EDGE in text:
        text = _JOINED_EQUATION_EDGE.sub(" ", text.replace(2 * _EQUATION_EDGE, " "))
        text = text.replace(_EQUATION_EDGE, "")
    return normalize_lines(text)


def _get_raw_text(element: Element) -> str:
    return "".join(x.text or "" for x in element.iter() if x.tag in ("t", "delText"))


def _is_joined_to_next(paragraph: Element) -> bool:
    """Return whether a tracked change removed the paragraph mark, and with it the list number."""
    properties = paragraph.find("pPr")
    mark = None if properties is None else properties.find("rPr")
    return mark is not None and any(change.tag in DELETION_TAGS for change in mark)
