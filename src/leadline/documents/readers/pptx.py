"""Read PPTX slides, and the DrawingML charts and SmartArt that DOCX also embeds."""

import re
from collections.abc import Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

from leadline.documents.readers.archive import Relationship, ZipPackage
from leadline.documents.readers.base import (
    CELL_SEPARATOR,
    ContentWriter,
    DocumentParseError,
    InputFile,
    ParsedContent,
    build_corruption_error,
    normalize_line,
    normalize_lines,
    parse_int,
)
from leadline.documents.readers.blocks import (
    Block,
    MarkupCell,
    TextBlock,
    convert_table,
    write_blocks,
)
from leadline.documents.readers.embedded_pictures import (
    NO_TEXT_MESSAGE,
    PackagePictures,
    read_pictures,
)
from leadline.documents.readers.equations import format_omml
from leadline.documents.readers.number_formats import compile_formatter, format_list_number
from leadline.documents.readers.slide_colors import SlideColors
from leadline.documents.readers.superscripts import (
    mark_subscript,
    mark_superscript,
    resolve_scripts,
)

_TRUE = ("1", "true")
_TITLE_PLACEHOLDERS = ("title", "ctrTitle")
_IGNORED_PLACEHOLDERS = ("sldNum", "dt", "ftr", "hdr", "sldImg")
_AUTO_NUMBER = re.compile(r"(alphaLc|alphaUc|romanLc|romanUc)?.*?(ParenBoth|ParenR|Period)?$")
_STYLES = {
    "alphaLc": "lowerLetter",
    "alphaUc": "upperLetter",
    "romanLc": "lowerRoman",
    "romanUc": "upperRoman",
}
_TEMPLATES = {"ParenBoth": "({})", "ParenR": "{})", "Period": "{}."}


def read_pptx(file: InputFile) -> ParsedContent:
    """Read each slide as a page, with its title as a heading and its speaker notes last."""
    archive = ZipPackage(file.data)
    part = archive.find_main_part("ppt/presentation.xml")
    presentation, relationships = archive.parse_xml(part), archive.read_relationships(part)
    slides = []
    for page, entry in enumerate(presentation.iterfind("sldIdLst/sldId"), 1):
        if (link := relationships.get(entry.get("r:id", ""))) is None:
            raise build_corruption_error(f"slide {page} is missing")
        slides.append((archive.parse_xml(link.part), archive.read_relationships(link.part)))
    pictures, colors = PackagePictures(archive), SlideColors(archive)
    for slide in slides:
        pictures.add_drawings(*slide)
    picture_contents = read_pictures(pictures.by_element)
    writer = ContentWriter()
    for page, (root, links) in enumerate(slides, 1):
        writer.start_page()
        _remove_omitted_text(writer, root, page, colors.find_invisible_runs(root, links))
        if not _write_slide(writer, archive, root, links, page, picture_contents):
            writer.add_skipped_part(NO_TEXT_MESSAGE)
    content = writer.build_content(is_prose=False)
    if content.skipped_parts and not content.text:
        raise DocumentParseError(content.skipped_parts[0][1])
    first = parse_int(presentation.get("firstSlideNum"), 1)
    labels = [] if first == 1 else [str(first + index) for index in range(len(slides))]
    return replace(content, page_labels=labels)


def _write_slide(
    writer: ContentWriter,
    archive: ZipPackage,
    slide: Element,
    relationships: dict[str, Relationship],
    page: int,
    picture_contents: dict[Element, ParsedContent],
) -> bool:
    """Write `slide`. Return False if it contains only pictures without text."""
    notes = archive.parse_related_part(relationships, "notesSlide")
    _remove_omitted_text(writer, notes, page, set())
    shapes = list(_iter_shapes(slide))
    titles = [shape for shape in shapes if _get_placeholder_type(shape) in _TITLE_PLACEHOLDERS]
    title = " ".join(line for shape in titles for line in _iter_paragraphs(shape))
    blocks = [
        block
        for shape in shapes
        if shape not in titles
        for block in (
            *_read_shape(archive, relationships, shape),
            *filter(None, map(picture_contents.get, shape.iter("blipFill"))),
        )
    ]
    writer.write_heading(title, 1)
    if slide.get("show") in ("0", "false"):
        writer.write("(Hidden slide)")
    write_blocks(writer, blocks)
    if notes_text := "\n\n".join(
        x for shape in _iter_shapes(notes) for x in _iter_paragraphs(shape)
    ):
        writer.write(f"Speaker notes: {notes_text}")
    return bool(title or blocks or slide.find(".//blip") is None)


def _remove_omitted_text(
    writer: ContentWriter, root: Element, page: int, invisible_runs: set[Element]
) -> None:
    """Count and remove the hidden shapes, the struck runs and the `invisible_runs` in `root`."""
    for fallback in root.findall(".//Fallback"):
        fallback.clear()
    for shape in root.findall(".//cNvPr[@hidden]/../.."):
        if any(x.get("hidden") in _TRUE for x in shape.iterfind("*/cNvPr")):
            writer.count_omitted_text("hidden_text", " ".join(_iter_paragraphs(shape)), page)
            shape.clear()
    for run in invisible_runs:
        writer.count_omitted_text("hidden_text", run.findtext("t", ""), page)
        run.clear()
    for body in root.iter("txBody"):
        for paragraph in body.iterfind("p"):
            texts = []
            for run in paragraph.iter("r"):
                strike = _get_run_property(body, paragraph, run, "strike")
                if strike in ("sngStrike", "dblStrike"):
                    texts.append(run.findtext("t", ""))
                    run.clear()
                else:
                    texts.append(" ")
            writer.count_omitted_text("struck_text", "".join(texts), page)


def _get_run_property(body: Element, paragraph: Element, run: Element, name: str) -> str:
    """Return the attribute `name` of `run`, or else that of its level in the shape's list style."""
    for properties in run.iterfind("rPr"):
        if name in properties.attrib:
            return properties.attrib[name]
    list_style, paragraph_properties = next(body.iter("lstStyle"), None), paragraph.find("pPr")
    if list_style is None or not len(list_style):
        return ""
    depth = 0 if paragraph_properties is None else parse_int(paragraph_properties.get("lvl"))
    default = list_style.find(f"lvl{abs(depth) + 1}pPr/defRPr")
    return "" if default is None else default.get(name, "")


def _iter_shapes(parent: Element) -> Iterator[Element]:
    """Yield the shapes in stored order, which is PowerPoint's reading order."""
    for element in parent:
        if element.tag in ("sp", "graphicFrame", "cxnSp", "pic"):
            if _get_placeholder_type(element) not in _IGNORED_PLACEHOLDERS:
                yield element
        elif element.tag != "Fallback":
            yield from _iter_shapes(element)


def _get_placeholder_type(shape: Element) -> str | None:
    placeholder = shape.find("*/nvPr/ph")
    return None if placeholder is None else placeholder.get("type")


def _read_shape(
    archive: ZipPackage, relationships: dict[str, Relationship], shape: Element
) -> list[Block]:
    if shape.tag != "graphicFrame":
        # Bullets seldom end in a full stop, so each is a paragraph.
        return list(map(TextBlock, _iter_paragraphs(shape)))
    blocks = [block for table in shape.iter("tbl") for block in _read_table(table)]
    for reference in (*shape.iter("chart"), *shape.iter("relIds")):
        if lines := extract_drawing_lines(archive, relationships, reference):
            blocks.append(TextBlock("\n".join(lines)))
    return blocks


def _read_table(table: Element) -> list[Block]:
    # `firstRow` is on by default in PowerPoint, so it does not show that a table has a header.
    rows = [
        [
            MarkupCell(
                list(map(TextBlock, _iter_paragraphs(cell))),
                parse_int(cell.get("rowSpan"), 1),
                parse_int(cell.get("gridSpan"), 1),
            )
            for cell in row.iterfind("tc")
            if cell.get("hMerge") not in _TRUE and cell.get("vMerge") not in _TRUE
        ]
        for row in table.iterfind("tr")
    ]
    return convert_table(rows)


def _iter_paragraphs(shape: Element) -> Iterator[str]:
    counts: dict[int, int] = {}
    for body in shape.iter("txBody"):
        for paragraph in body.iter("p"):
            if text := normalize_lines(resolve_scripts(_read_inline(body, paragraph, paragraph))):
                yield _generate_label(paragraph, counts) + text
            elif any(not len(run) for run in paragraph.iterfind("r")):
                _generate_label(paragraph, counts)  # A struck item keeps its number.


def _read_inline(body: Element, paragraph: Element, parent: Element) -> str:
    parts = []
    for element in parent:
        if element.tag == "fld" and element.findtext("t") == "<number>":
            continue  # LibreOffice's placeholder for the slide number.
        if element.tag in ("r", "fld"):
            text = element.findtext("t", "")
            # The offset is in thousandths of a percent, or has a percent sign in Strict files.
            offset = _get_run_property(body, paragraph, element, "baseline")
            if height := parse_int(offset.replace("%", "000")):
                text = mark_superscript(text) if height > 0 else mark_subscript(text)
            parts.append(text)
        elif element.tag == "br":
            parts.append("\n")
        elif element.tag == "oMath":
            parts.append(f" {format_omml(element, lambda run: run.findtext('t', ''))} ")
        else:
            parts.append(_read_inline(body, paragraph, element))
    return "".join(parts)


def _generate_label(paragraph: Element, counts: dict[int, int]) -> str:
    """Advance the list counters in `counts` by `paragraph`, and return its number prefix."""
    properties, numbering = paragraph.find("pPr"), paragraph.find("pPr/buAutoNum")
    depth = 0 if properties is None else parse_int(properties.get("lvl"))
    for ended in [level for level in counts if level >= depth + (numbering is not None)]:
        del counts[ended]
    if numbering is None or not (scheme := _AUTO_NUMBER.match(numbering.get("type", ""))):
        return ""
    counts[depth] = counts.get(depth, parse_int(numbering.get("startAt"), 1) - 1) + 1
    count = format_list_number(counts[depth], _STYLES.get(scheme[1], "decimal"))
    return _TEMPLATES.get(scheme[2], "{}").format(count) + " "


def extract_drawing_lines(
    archive: ZipPackage, relationships: dict[str, Relationship], reference: Element
) -> list[str]:
    """Return the text of the part referenced by a `chart` or `relIds` (SmartArt) element."""
    relationship = relationships.get(reference.get("r:id") or reference.get("r:dm") or "")
    if relationship is None or relationship.part not in archive:
        return []
    root = archive.parse_xml(relationship.part)
    lines = [normalize_line("".join(t.text or "" for t in p.iter("t"))) for p in root.iter("p")]
    for series in root.iter("ser"):
        name = " ".join(_read_points(series, "tx").values())
        labels = _read_points(series, "cat") or _read_points(series, "xVal")
        values = _read_points(series, "val") or _read_points(series, "yVal")
        cells = [f"{labels[i]}: {value}" if i in labels else value for i, value in values.items()]
        lines.append(CELL_SEPARATOR.join(filter(None, [name, *cells])))
    return list(filter(None, lines))


def _read_points(series: Element, tag: str) -> dict[str, str]:
    code = series.findtext(f"{tag}//formatCode")
    format_value = compile_formatter(code) if code else normalize_line
    return {
        point.get("idx", ""): format_value(point.findtext("v") or "")
        for point in series.iterfind(f"{tag}//pt")
    }
