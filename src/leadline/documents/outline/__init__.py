"""Build a document's sections from declared headings and the markers detected in its text."""

from collections.abc import Sequence

from leadline.core.document import Section
from leadline.documents.outline.detection import (
    find_markers,
    find_text_headings,
    find_uppercase_markers,
    merge_markers,
    parse_heading_marker,
    remove_fenced_markers,
)
from leadline.documents.outline.footnotes import remove_footnote_markers
from leadline.documents.outline.markers import SectionMarker, mark_sequence_neighbors
from leadline.documents.outline.table_of_contents import find_toc_spans, remove_toc_markers
from leadline.documents.outline.tree import build_sections
from leadline.documents.readers.base import Heading

__all__ = ["Heading", "find_sections", "find_toc_spans"]


def find_sections(
    text: str, headings: Sequence[Heading] = (), *, detect: bool = True
) -> tuple[Section, ...]:
    """Return the sections of `text`, sorted by start. `detect=False` uses only `headings`."""
    declared = [parse_heading_marker(x) for x in headings if 0 <= x.start < len(text)]
    detected: list[SectionMarker] = []
    if detect:
        numbered = find_markers(text)
        detected = remove_footnote_markers(text, remove_toc_markers(text, numbered))
        if not headings:
            text_markers = [parse_heading_marker(heading) for heading in find_text_headings(text)]
            uppercase_markers = [] if text_markers else find_uppercase_markers(text, numbered)
            detected = text_markers + detected + uppercase_markers
        detected = remove_fenced_markers(text, detected)
    markers = merge_markers(text, declared, detected)
    mark_sequence_neighbors(markers)
    return build_sections(text, markers)
