"""Rebuild the page tree of a PDF whose page objects are intact but unreachable."""

import re

import pypdfium2

_OBJECT_START = re.compile(rb"(?<![0-9])(\d{1,7}) (\d{1,5}) obj\b")
_PAGE_TYPE = re.compile(rb"/Type\s{0,4}/Page(?![A-Za-z])")
_MAX_DICTIONARY_BYTES = 20_000


class RepairedPdf(pypdfium2.PdfDocument):  # type: ignore[misc]
    """A document that has only the pages that were found by scanning its file."""


def rebuild_page_tree(data: bytes) -> RepairedPdf | None:
    """Open `data` with a new catalog of its page objects in file order, or return None."""
    # The pages of a truncated file lack their fonts or content.
    if b"/Encrypt" in data or b"%%EOF" not in data[-4096:]:
        return None
    references = {}
    previous_end = 0
    for match in _PAGE_TYPE.finditer(data):
        start = max(previous_end, match.start() - _MAX_DICTIONARY_BYTES)
        for header in _OBJECT_START.findall(data, start, match.start())[-1:]:
            references[header[0]] = b"%s %s R" % header
        previous_end = match.end()
    if not references:
        return None
    number = max(int(match[1]) for match in _OBJECT_START.finditer(data)) + 1
    kids = b" ".join(references.values())
    # The invalid offset makes PDFium scan the file for objects, in which the last trailer wins.
    repaired = data.replace(b"/Linearized", b"/Sequential", 1) + (
        b"\nendstream\nendobj"  # An unterminated stream would include the new objects.
        + b"\n%d 0 obj\n<</Type/Pages/Count %d/Kids[%s]>>\nendobj\n"
        % (number, len(references), kids)
        + b"%d 0 obj\n<</Type/Catalog/Pages %d 0 R>>\nendobj\n" % (number + 1, number)
        + b"trailer\n<</Root %d 0 R/Size %d>>\nstartxref\n0\n%%%%EOF\n" % (number + 1, number + 2)
    )
    try:
        return RepairedPdf(repaired)
    except pypdfium2.PdfiumError:
        return None
