"""Read the XHTML chapters of an EPUB in spine order."""

import re
from functools import cache, partial

from leadline.documents.readers.archive import ZipPackage, resolve_part_path
from leadline.documents.readers.base import (
    ContentWriter,
    DocumentParseError,
    InputFile,
    ParsedContent,
    build_corruption_error,
)
from leadline.documents.readers.html import decode_html, write_page

# XHTML allows any self-closing tag; an HTML parser would put the rest of the page in <title/>.
_SELF_CLOSED = re.compile(r"<(?!br\b|hr\b|img\b)([\w:]++)([^<>]*)/>")


def read_epub(file: InputFile) -> ParsedContent:
    archive = ZipPackage(file.data)
    root = archive.parse_xml("META-INF/container.xml").find(".//rootfile")
    if root is None:
        raise build_corruption_error("it lists no book")
    part = root.get("full-path", "")
    package = archive.parse_xml(part)
    items = {item.get("id"): item for item in package.iter("item")}
    encrypted_parts = _find_encrypted_parts(archive)
    writer = ContentWriter()

    @cache
    def read_style_sheet(name: str) -> str:
        return archive.read(name).decode("utf-8-sig", "replace") if name in archive else ""

    def load_style_sheet(chapter: str, href: str) -> str:
        return read_style_sheet(resolve_part_path(chapter, href))

    for entry in package.iter("itemref"):
        item = items.get(entry.get("idref"))
        if item is None or "nav" in item.get("properties", "").split():
            continue
        chapter = resolve_part_path(part, item.get("href", ""))
        if chapter in encrypted_parts:
            raise DocumentParseError("is encrypted with DRM. Use a copy without.", kind="encrypted")
        if chapter not in archive:
            writer.skipped_parts.append((None, f"lacks its part {chapter!r}. Download it again."))
        elif "html" in item.get("media-type", "html") and (data := archive.read(chapter)):
            source = decode_html(InputFile(data, ".xhtml"))
            source = _SELF_CLOSED.sub(r"<\1\2></\1>", source)
            write_page(writer, source, partial(load_style_sheet, chapter))
    return writer.build_content()


def _find_encrypted_parts(archive: ZipPackage) -> set[str]:
    """Return the encrypted parts. Books without DRM also list their obfuscated fonts here."""
    listing = "META-INF/encryption.xml"
    references = archive.parse_xml(listing if listing in archive else None).iter("CipherReference")
    return {resolve_part_path("", reference.get("URI", "")) for reference in references}
