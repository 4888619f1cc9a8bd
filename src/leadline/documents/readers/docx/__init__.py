"""Read DOCX: the body with its notes and comments, between its page headers and footers."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from leadline.documents.readers.archive import ZipPackage
from leadline.documents.readers.base import (
    CELL_SEPARATOR,
    ContentWriter,
    DocumentParseError,
    InputFile,
    ParsedContent,
    normalize_line,
)
from leadline.documents.readers.blocks import Block, TableBlock, write_blocks
from leadline.documents.readers.docx.content import ContentReader
from leadline.documents.readers.docx.styles import is_enabled
from leadline.documents.readers.embedded_pictures import (
    NO_TEXT_MESSAGE,
    PackagePictures,
    read_pictures,
)


def read_docx(file: InputFile) -> ParsedContent:
    archive = ZipPackage(file.data)
    part = archive.find_main_part("word/document.xml")
    document, relationships = archive.parse_xml(part), archive.read_relationships(part)
    has_even_pages = is_enabled(
        archive.parse_related_part(relationships, "settings"), "evenAndOddHeaders"
    )
    margin_parts = {
        relationship.part: relationship.kind
        for key in _iter_margin_references(document, has_even_pages)
        if (relationship := relationships.get(key)) and relationship.part in archive
    }
    margins = {name: archive.parse_xml(name) for name in margin_parts}
    writer = ContentWriter()
    pictures = PackagePictures(archive)
    pictures.add_drawings(document, relationships)
    picture_contents = read_pictures(pictures.by_element)
    reader = ContentReader(archive, relationships, [document, *margins.values()], picture_contents)
    # Dictionaries keep one copy of the lines that several sections repeat.
    headers: dict[str, None] = {}
    footers: dict[str, None] = {}
    for name, root in margins.items():
        blocks = reader.iter_part(root, archive.read_relationships(name), is_margin=True)
        lines = (line for block in blocks for line in _iter_lines(block) if line)
        (headers if margin_parts[name] == "header" else footers).update(dict.fromkeys(lines))
    body = list(reader.iter_part(document, relationships))
    if not any(block.text for block in body) and any("/media/" in x for x in archive.names):
        problems = [reason for x in picture_contents.values() for _, reason in x.skipped_parts]
        raise DocumentParseError([*problems, NO_TEXT_MESSAGE][0])
    writer.write_lines(f"[Header] {line}" for line in headers)
    write_blocks(writer, body, " ".join(headers))
    writer.write_lines(f"[Footer] {line}" for line in footers)
    for kind, texts in reader.omitted_texts.items():
        writer.count_omitted_text(kind, "".join(texts))
    return writer.build_content()


def _iter_margin_references(document: Element, has_even_pages: bool) -> Iterator[str]:
    """Yield the relationship ids of the headers and footers that some section displays."""
    # A section inherits each reference that it does not replace.
    references: dict[tuple[str, str], str] = {}
    for section in document.iter("sectPr"):
        for reference in section:
            if reference.tag in ("headerReference", "footerReference"):
                key = reference.tag, reference.get("type", "default")
                references[key] = reference.get("r:id", "")
        is_used = {"first": is_enabled(section, "titlePg"), "default": True, "even": has_even_pages}
        for page_type in filter(is_used.get, is_used):
            yield from (value for key, value in references.items() if key[1] == page_type)


def _iter_lines(block: Block) -> Iterator[str]:
    if isinstance(block, TableBlock):
        yield block.caption
        for row in block.grid:
            yield CELL_SEPARATOR.join(cell.text for cell in row if cell.text)
    else:
        yield normalize_line(block.text)
