"""Read OpenDocument text (ODT) and presentations (ODP)."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from leadline.documents import limits
from leadline.documents.readers.archive import ZipPackage, resolve_part_path
from leadline.documents.readers.base import (
    ContentWriter,
    DocumentParseError,
    InputFile,
    ParsedContent,
    normalize_line,
    parse_int,
)
from leadline.documents.readers.blocks import (
    Block,
    MarkupCell,
    MarkupRow,
    TextBlock,
    convert_table,
    join_blocks,
    write_blocks,
)
from leadline.documents.readers.embedded_pictures import (
    NO_TEXT_MESSAGE,
    PackagePictures,
    read_pictures,
)
from leadline.documents.readers.inline_text import InlineText
from leadline.documents.readers.odf_styles import ListCounter, OdfStyles, has_fill, is_white
from leadline.documents.readers.omissions import OmissionKind

# Templates, descriptions, cached labels and phonetic guides are not part of the visible text.
_IGNORED_TAGS = frozenset(
    {"forms", "notes", "binary-data", "number", "ruby-text", "desc", "script", "page-number"}
    | {"page-count", "creator", "date-string", "note-citation", "change-info"}
)
_SHAPE_TAGS = frozenset({"frame", "custom-shape", "g", "rect", "ellipse", "line", "caption"})
_MARGIN_CLASSES = ("header", "footer", "date-time", "page-number")
_NOTE_PREFIXES = ("[Footnote ", "[Endnote ", "[Comment by ")
_WHITESPACE = {"s": " ", "tab": " ", "line-break": "\n"}


class _RunFormat(NamedTuple):
    is_struck: bool = False
    is_hidden: bool = False
    is_raised: bool = False
    is_white: bool = False
    # Whether anything other than white paper may be behind the run.
    has_fill: bool = False

    @property
    def omission(self) -> OmissionKind | None:
        is_hidden = self.is_hidden or (self.is_white and not self.has_fill)
        return "struck_text" if self.is_struck else "hidden_text" if is_hidden else None

    def apply_style(self, properties: dict[str, str]) -> _RunFormat:
        position = properties.get("text-position", "").partition(" ")[0]
        line = properties.get("text-line-through-style")
        return _RunFormat(
            self.is_struck if line is None else line != "none",
            self.is_hidden or properties.get("display") == "none",
            position[0] not in "-0" and position != "sub" if position else self.is_raised,
            is_white(properties) if "color" in properties else self.is_white,
            self.has_fill or has_fill(properties),
        )


def read_odt(file: InputFile) -> ParsedContent:
    reader = _OdfReader(file)
    reader.write_margins("header")
    write_blocks(reader.writer, reader.iter_blocks(reader.root.iterfind("body/text/*")))
    reader.write_margins("footer")
    content = reader.writer.build_content()
    if content.skipped_parts and not content.text:
        raise DocumentParseError(content.skipped_parts[0][1])
    return content


def read_odp(file: InputFile) -> ParsedContent:
    """Read each slide as a page, with its title as a heading and its speaker notes last."""
    reader = _OdfReader(file)
    for slide in reader.root.iterfind("body/*/page"):
        reader.writer.start_page()
        if not reader.write_slide(slide) and slide.find(".//image") is not None:
            reader.writer.add_skipped_part(NO_TEXT_MESSAGE)
    content = reader.writer.build_content(is_prose=False)
    if content.skipped_parts and not content.text:
        raise DocumentParseError(content.skipped_parts[0][1])
    return content


class _OdfReader:
    def __init__(self, file: InputFile) -> None:
        self._archive = archive = ZipPackage(file.data)
        manifest = "META-INF/manifest.xml"
        if manifest in archive and b"encryption-data" in archive.read(manifest):
            raise DocumentParseError("is encrypted. Save an unprotected copy.", kind="encrypted")
        self.root = archive.parse_xml("content.xml")
        self._style_root = archive.parse_xml("styles.xml" if "styles.xml" in archive else None)
        self._styles = OdfStyles((self._style_root, self.root))
        self.writer = ContentWriter()
        self._heading_counter = ListCounter()
        self._list_counters: dict[str, ListCounter] = {}
        self._note_count = self._repeated_cell_count = 0
        self._object_parts: set[str] = set()
        self._backdrop_paragraphs = self._styles.find_backdrop_paragraphs(
            self.root, self._style_root
        )
        pictures = PackagePictures(archive)
        for image in self.root.iter("image"):
            pictures.add_part(image, resolve_part_path("content.xml", image.get("href", "")))
        self._picture_contents = read_pictures(pictures.by_element)

    def write_margins(self, kind: str) -> None:
        """Write each distinct page header or footer once."""
        own_styles, self._styles = self._styles, OdfStyles([self._style_root])
        lines = [
            f"[{kind.title()}] {text}"
            for margin in self._style_root.iterfind("master-styles/master-page/*")
            if margin.tag.startswith(kind) and margin.get("display") != "false"
            if (text := self._read_flat_text(margin))
        ]
        self.writer.write_lines(dict.fromkeys(lines))
        self._styles = own_styles

    def write_slide(self, slide: Element) -> bool:
        """Write `slide`, and return whether it has text."""
        shapes = [shape for shape in slide if shape.get("class") not in _MARGIN_CLASSES]
        title = self._read_flat_text(x for x in shapes if x.get("class") == "title")
        blocks = list(self.iter_blocks(x for x in shapes if x.get("class") != "title"))
        self.writer.write_heading(title, 1)
        if self._styles.get_properties("drawing-page", slide).get("visibility") == "hidden":
            self.writer.write("(Hidden slide)")
        write_blocks(self.writer, blocks)
        notes = (x for x in slide.iterfind("notes/*") if x.get("class") not in _MARGIN_CLASSES)
        if notes_text := self._read_flat_text(notes):
            self.writer.write(f"Speaker notes: {notes_text}")
        return bool(title or blocks)

    def iter_blocks(self, elements: Iterable[Element], label: str | None = None) -> Iterator[Block]:
        """Yield the blocks of `elements`. `label` numbers the first paragraph of a list item."""
        for element in elements:
            tag = element.tag
            if tag in ("p", "h"):
                yield from self._iter_paragraph_blocks(element, label)
                label = None if label is None else ""
            elif tag == "list":
                yield from self._iter_list_blocks(element)
            elif tag == "table":
                notes: list[Block] = []
                yield from convert_table(list(self._iter_rows(element, notes)))
                yield from notes
            elif tag == "tracked-changes":
                for paragraph in element.iterfind("changed-region/deletion/*"):
                    if paragraph.tag != "change-info":
                        self.writer.count_omitted_text("struck_text", "".join(paragraph.itertext()))
            elif tag == "annotation":
                author = normalize_line(element.findtext("creator") or "a reviewer")
                yield TextBlock(f"[Comment by {author}] {self._read_flat_text(element)}")
            elif element in self._picture_contents:
                yield self._picture_contents[element]
            elif tag == "object":
                yield from self._iter_object_blocks(element)
            elif element.get("display") == "none" or element.get("is-hidden") == "true":
                self.writer.count_omitted_text("hidden_text", self._read_flat_text(element))
            elif tag not in _IGNORED_TAGS and not tag.endswith("-source"):
                yield from self.iter_blocks(element)

    def _iter_paragraph_blocks(self, element: Element, label: str | None) -> Iterator[Block]:
        properties = self._styles.get_properties("paragraph", element)
        level = max(parse_int(element.get("outline-level"), 1), 1) if element.tag == "h" else 0
        is_numbered = element.get("is-list-header") != "true"
        if level and label is None and is_numbered and properties.get("list-style-name") != "":
            label = self._heading_counter.format_next_label(
                self._styles.outline_style, level, element.get("start-value")
            )
        inline, anchored_blocks = InlineText(), list[Block]()
        is_hidden = element.find("hidden-paragraph[@is-hidden='true']") is not None
        run_format = _RunFormat(
            is_hidden=is_hidden, has_fill=element in self._backdrop_paragraphs
        ).apply_style(properties)
        self._add_runs(element, run_format, inline, anchored_blocks)
        for omission, parts in inline.omitted_parts.items():
            self.writer.count_omitted_text(omission, "".join(parts))
        if text := inline.pop_text():
            yield TextBlock(f"{normalize_line(label or '')} {text}".lstrip(), level or None)
        yield from anchored_blocks

    def _add_runs(
        self, parent: Element, run_format: _RunFormat, inline: InlineText, blocks: list[Block]
    ) -> None:
        """Add the text of `parent` to `inline`, and its notes and shapes to `blocks`."""
        omission, is_raised = run_format.omission, run_format.is_raised
        inline.add_run((parent.text or "").replace("\n", " "), omission, is_raised)
        for child in parent:
            if child.tag in _WHITESPACE:
                inline.add_run(_WHITESPACE[child.tag], omission)
            elif child.tag == "fieldmark":
                inline.add_run(_format_form_field(child), omission)
            elif child.tag == "note":
                text = self._read_flat_text(child)
                if omission:
                    inline.add_run(f" {text} ", omission)
                else:
                    self._note_count += 1
                    inline.add_run(f"[{self._note_count}]")
                    title = "Endnote" if child.get("note-class") == "endnote" else "Footnote"
                    blocks.append(TextBlock(f"[{title} {self._note_count}] {text}"))
            elif child.tag in _SHAPE_TAGS or child.tag == "annotation":
                blocks += self.iter_blocks([child])
            elif child.tag not in _IGNORED_TAGS:
                own_format = run_format.apply_style(self._styles.get_properties("text", child))
                if child.get("is-hidden") == "true":
                    own_format = own_format._replace(is_hidden=True)
                self._add_runs(child, own_format, inline, blocks)
            inline.add_run((child.tail or "").replace("\n", " "), omission, is_raised)

    def _iter_list_blocks(self, element: Element) -> Iterator[Block]:
        name = element.get("style-name", "")
        if not name and (paragraph := element.find(".//p")) is not None:
            name = self._styles.get_properties("paragraph", paragraph).get("list-style-name", "")
        is_continued = element.get("continue-numbering") == "true"
        key = f"#{element.get('continue-list')}" if "continue-list" in element.attrib else None
        counter = self._list_counters.get(key or name) if key or is_continued else None
        counter = counter or ListCounter()
        self._list_counters[name] = self._list_counters[f"#{element.get('id')}"] = counter
        yield from self._iter_items(element, counter, self._styles.list_styles.get(name), 1)

    def _iter_items(
        self, element: Element, counter: ListCounter, style: Element | None, level: int
    ) -> Iterator[Block]:
        style = self._styles.list_styles.get(element.get("style-name", ""), style)
        for item in element:
            is_unlabeled = item.tag == "list-item"
            for child in item:
                if child.tag == "list":
                    yield from self._iter_items(child, counter, style, level + 1)
                    continue
                label = ""
                if is_unlabeled and child.tag in ("p", "h"):
                    is_unlabeled = False
                    if style is not None:
                        label = counter.format_next_label(style, level, item.get("start-value"))
                yield from self.iter_blocks([child], label)

    def _iter_rows(
        self, parent: Element, notes: list[Block], is_header: bool = False
    ) -> Iterator[MarkupRow]:
        for element in parent:
            if element.tag in ("table-header-rows", "table-rows", "table-row-group"):
                yield from self._iter_rows(element, notes, element.tag == "table-header-rows")
            elif element.tag == "table-row":
                row: MarkupRow = []
                for cell in element.iterfind("table-cell"):
                    blocks: list[Block] = []
                    for block in self.iter_blocks(cell):
                        # A cell cannot mark its text as recognized by OCR.
                        is_note = isinstance(block, ParsedContent) or block.text.startswith(
                            _NOTE_PREFIXES
                        )
                        (notes if is_note else blocks).append(block)
                    if not blocks and (value := cell.get("value")):
                        blocks.append(TextBlock(value))
                    spans = (cell.get(f"number-{axis}-spanned") for axis in ("rows", "columns"))
                    row_span, column_span = (parse_int(span, 1) for span in spans)
                    count = self._count_repetitions(cell.get("number-columns-repeated"), 1)
                    row += [MarkupCell(blocks, row_span, column_span, is_header)] * count
                yield from [row] * self._count_repetitions(
                    element.get("number-rows-repeated"), len(row) + 1
                )

    def _count_repetitions(self, attribute: str | None, cell_count: int) -> int:
        count = max(parse_int(attribute, 1), 1)
        self._repeated_cell_count += (count - 1) * cell_count
        if self._repeated_cell_count > limits.MAX_REPEATED_CELLS:
            limit = limits.MAX_REPEATED_CELLS
            raise DocumentParseError(f"repeats more than {limit:,} table cells. Split it.")
        return count

    def _iter_object_blocks(self, element: Element) -> Iterator[Block]:
        """Yield the source of an embedded formula, or the data of an embedded chart."""
        part = resolve_part_path("content.xml", f"{element.get('href')}/content.xml")
        if part not in self._archive or part in self._object_parts:
            return
        self._object_parts.add(part)
        root = self._archive.parse_xml(part)
        if root.tag == "math":
            text = root.findtext(".//annotation") or " ".join(root.itertext())
            yield TextBlock(normalize_line(text))
        elif root.find("body/chart") is not None:
            yield from self.iter_blocks(root.iterfind("body/chart/*"))
        else:
            reason = "has an embedded document. Save it as a separate file."
            self.writer.skipped_parts.append((None, reason))

    def _read_flat_text(self, elements: Iterable[Element]) -> str:
        return join_blocks(self.iter_blocks(elements))


def _format_form_field(fieldmark: Element) -> str:
    """Return the state of a check box, or the selected entry of a drop-down list."""
    values = {x.get("name"): x.get("value") for x in fieldmark}
    if fieldmark.get("type", "").endswith("FORMCHECKBOX"):
        return "☒ " if values.get("Checkbox_Checked") == "true" else "☐ "
    entries = [x.get("value", "") for x in fieldmark if x.get("name") == "Dropdown_ListEntry"]
    index = parse_int(values.get("Dropdown_Selected"))
    return entries[index] if 0 <= index < len(entries) else ""
