"""Parse references to sections and pages: "Section 4.2" gives "4.2", and "p. 12" "page 12"."""

import re

_REFERENCE = (
    r"(?:\b(?:(?P<page>page|pp?\.)|(?P<passage>passage|document)|article|art\.|(?:sub)?section"
    r"|clause|paragraph|recital|chapter|schedule|annex|table|figure)s?|§)"
    r"\s*(?P<number>\d+(?:\.\d+)*)(?:\(\w{1,4}\))*(?:[-–]\d+)?"
)
_REFERENCE_PATTERN = re.compile(_REFERENCE, re.IGNORECASE)
_CLAUSE_NUMBER = re.compile(r"(?:^\W{0,8}|\(|(?<=[.:;] ))(\d+(?:\.\d+)*)", re.MULTILINE)


def extract_references(text: str) -> frozenset[str]:
    matches = (match for match in _REFERENCE_PATTERN.finditer(text) if not match["passage"])
    return frozenset(f"page {m['number']}" if m["page"] else m["number"] for m in matches)


def extract_source_references(source: str) -> frozenset[str]:
    """Return the references that `source` supports, with their parents: 4.2 implies 4."""
    references = extract_references(source).union(_CLAUSE_NUMBER.findall(source))
    return references.union(
        reference[: dot.start()]
        for reference in references
        for dot in re.finditer(r"\.", reference)
    )


def remove_references(text: str) -> str:
    return _REFERENCE_PATTERN.sub(";", text)
