"""Read the pictures of text in a DOCX, PPTX, OpenDocument or RTF file with OCR."""

import marshal
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from typing import NamedTuple
from xml.etree.ElementTree import Element

from leadline.documents import limits
from leadline.documents.readers.archive import Relationship, ZipPackage
from leadline.documents.readers.base import DocumentParseError, InputFile, ParsedContent, parse_int

NO_TEXT_MESSAGE = (
    "has only pictures, in which no text was found. Check them for handwriting or charts."
)
_WORKER_MODULE = "leadline.documents.readers.picture_frames"
_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
# A smaller file is an icon, and needs no worker process.
_MIN_PICTURE_BYTES = 1000
_FAILED_MESSAGE = "has pictures that are damaged or too large to check for text. Save it as PDF."


class Picture(NamedTuple):
    """`crop` has the fractions that are cut from the left, top, right and bottom."""

    data: bytes
    crop: tuple[float, ...] = (0, 0, 0, 0)


class PackagePictures:
    """Collects the pictures of a ZIP package by the elements that display them."""

    def __init__(self, archive: ZipPackage) -> None:
        self.by_element: dict[Element, Picture] = {}
        self._archive = archive
        self._data_by_part: dict[str, bytes] = {}

    def add_part(self, element: Element, part: str, crop: tuple[float, ...] = (0, 0, 0, 0)) -> None:
        if part not in self._data_by_part and part.lower().endswith(_SUFFIXES):
            self._data_by_part[part] = b""
            with suppress(DocumentParseError):  # A broken link leaves the text readable.
                self._data_by_part[part] = self._archive.read(part)
        if data := self._data_by_part.get(part):
            self.by_element[element] = Picture(data, crop)

    def add_drawings(self, root: Element, relationships: dict[str, Relationship]) -> None:
        """Add the `blipFill` and the legacy `imagedata` elements in `root`."""
        for element in (*root.iter("blipFill"), *root.iter("imagedata")):
            link = next(element.iter("blip"), element)
            if relationship := relationships.get(link.get("r:embed") or link.get("r:id", "")):
                edges = next(element.iter("srcRect"), element)
                crop = (parse_int(edges.get(side)) / 100_000 for side in "ltrb")
                self.add_part(element, relationship.part, tuple(max(x, 0) for x in crop))


def read_pictures[Key](pictures: Mapping[Key, Picture]) -> dict[Key, ParsedContent]:
    """Return the content of those `pictures` that show text. `skipped_parts` has any problem."""
    distinct = [x for x in dict.fromkeys(pictures.values()) if len(x.data) >= _MIN_PICTURE_BYTES]
    contents: dict[Picture, ParsedContent] = {}
    batch: list[Picture] = []
    batch_bytes = 0
    for picture in distinct:
        batch.append(picture)
        batch_bytes += len(picture.data)
        if batch_bytes > limits.MAX_PICTURE_BATCH_BYTES or picture is distinct[-1]:
            contents |= _read_batch(batch)
            batch, batch_bytes = [], 0
    return {key: contents[picture] for key, picture in pictures.items() if picture in contents}


def _read_batch(pictures: list[Picture]) -> dict[Picture, ParsedContent]:
    """Recognize `pictures` as the pages of one file, so that they share the cores and the cache."""
    from leadline.documents.isolation import WorkerCrashedError, run_isolated
    from leadline.documents.readers.pdf.reader import build_page_content
    from leadline.documents.readers.pdf.types import PdfMetadata, PdfPageContent

    # Version 2 has no object references, so equal pictures give an equal cache key.
    file = InputFile(marshal.dumps(list(map(tuple, pictures)), 2), "")
    pages: list[PdfPageContent] = []
    try:
        with closing(run_isolated(_WORKER_MODULE, [(file, None)])) as parts:
            pages.extend(parts)
    except WorkerCrashedError:
        pages.append(PdfPageContent(skip_reason=_FAILED_MESSAGE))
    if any(page.ocr_reason for page in pages):
        from leadline.documents.readers.pdf.scans import apply_ocr

        apply_ocr(file, pages, _WORKER_MODULE)
    contents = {}
    for picture, page in zip(pictures, pages, strict=False):
        problems = [(None, page.skip_reason)] if page.skip_reason else []
        if page.lines:
            own_page = PdfPageContent([replace(line, page=0) for line in page.lines])
            content = build_page_content([own_page], PdfMetadata(1, [], []))
            contents[picture] = replace(content, headings=(), skipped_parts=problems)
        elif problems:
            contents[picture] = ParsedContent("", skipped_parts=problems)
    return contents
