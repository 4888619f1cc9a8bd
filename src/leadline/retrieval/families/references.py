"""Find how a letter, a minute or a notice refers to an agreement."""

import re
from collections.abc import Iterator
from dataclasses import replace

from leadline.retrieval.descriptors.types import DocumentDescriptor, ParentReference

MAX_INFORMAL_CHARS = 12_000
_OPENING_CHARS = 1500
_MAX_DATE_GAP_CHARS = 40
_NOUN = r"(?i:agreement|contract|lease|licen[cs]e|deed|terms|facility|policy)\b"
# An article or a label precedes a reference, unlike the document's own title.
_REFERENCE = re.compile(
    r"(?:\b(?i:the|our|your|their|that|its|to|under|an?)|[:|])[\s*]+"
    rf"(?P<title>(?:(?!This\b)[A-Z][A-Za-z&-]*\s+){{0,5}}(?=[A-Z]){_NOUN}(?:\s+{_NOUN})?)"
)
_DATE_GAP = re.compile(r"\W*(?:(?:dated|of|made|signed|entered into)(?: as of| on| the)*)?\W*")


def list_referenced_titles(text: str) -> list[str]:
    """List the titles of the agreements that the opening of `text` names."""
    return [match["title"] for match in _REFERENCE.finditer(text, 0, _OPENING_CHARS)]


def iter_full_dates(text: str) -> Iterator[tuple[int, str]]:
    """Yield the offset and the ISO form of each date in `text` that has a year and a day."""
    from leadline.text.dates import find_dates

    for found in find_dates(text, include_years=False):
        yield from ((found.start, p.format_iso()) for p in found.periods if p.year and p.day)


def add_parent_reference(descriptor: DocumentDescriptor, text: str) -> DocumentDescriptor:
    """Record the agreement that a short `text` cites by date, so that any directory finds it."""
    if (descriptor.kind and descriptor.kind.is_contractual) or len(text) > MAX_INFORMAL_CHARS:
        return descriptor
    for match in _REFERENCE.finditer(text, 0, _OPENING_CHARS):
        following = text[match.end() : match.end() + 2 * _MAX_DATE_GAP_CHARS]
        offset, date = next(iter_full_dates(following), (0, None))
        if date and _DATE_GAP.fullmatch(following, 0, offset):
            parent = ParentReference(" ".join(match["title"].split()), date)
            return replace(descriptor, parent=parent)
    return descriptor
