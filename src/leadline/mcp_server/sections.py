"""Find the section that a client names."""

import re

from leadline.core.document import Document, Section
from leadline.mcp_server.names import ToolError, quote_argument
from leadline.mcp_server.results import escape_line

_WORD = re.compile(r"\w+(?:\.\d+)*")
_POSITION_SUFFIX = re.compile(r"\(((?:page|line) \d+)[^()]*\)\s*$")
_GENERIC_PREFIXES = ("section", "clause", "sec", "paragraph")
_MAX_TITLE_CHARS = 100
_MAX_CANDIDATES = 6


def format_section_name(section: Section) -> str:
    return escape_line(f"{section.number} {section.title}", _MAX_TITLE_CHARS) or "(untitled)"


def format_position(document: Document, section: Section) -> str:
    """Return the first page or line of `section`, or ""."""
    if page := document.layout.get_page_number(section.start):
        return f"page {page}"
    line = document.layout.find_line_number(document.text, section.start)
    return f"line {line}" if line else ""


def find_section(document: Document, name: str) -> int:
    """Return the index of the section `name`: a number, a title, both, or "parent > child".

    A suffix such as "(page 4)", as in an outline, selects among sections of one name.

    Raises:
        ToolError: No section has that name, or several have.
    """
    sections = document.layout.sections
    if not sections:
        raise ToolError("This document has no sections. Omit section, or use search_documents.")
    candidates = list(range(len(sections)))
    if match := _POSITION_SUFFIX.search(name):
        name = name[: match.start()]
    matches = _match_sections(sections, candidates, name)
    if not matches and ">" in name:
        for part in name.split(">"):
            matches = _match_sections(sections, candidates, part)
            spans = [(sections[i].start, sections[i].end, i) for i in matches]
            candidates = [
                j
                for j in candidates
                if any(a <= sections[j].start < b and i < j for a, b, i in spans)
            ]
    if match:
        matches = [i for i in matches if format_position(document, sections[i]) == match[1]]
    if len(matches) == 1:
        return matches[0]
    if not matches:
        raise ToolError(
            f"No section is named {quote_argument(name)}. Call get_outline for the names."
        )
    listed = "; ".join(_format_candidate(document, sections[i]) for i in matches[:_MAX_CANDIDATES])
    raise ToolError(
        f"{len(matches):,} sections match {quote_argument(name)}: {listed}. "
        "Pass one of these names, or read_document with pages or lines."
    )


def _format_candidate(document: Document, section: Section) -> str:
    parents = [] if section.parent is None else [document.layout.sections[section.parent]]
    path = " > ".join(map(format_section_name, [*parents, section]))
    position = format_position(document, section)
    return f'"{path} ({position})"' if position else f'"{path}"'


def _match_sections(sections: tuple[Section, ...], indexes: list[int], name: str) -> list[int]:
    """Return the `indexes` that match `name` by the strictest rule that matches any."""
    key = _build_key(name)
    if not key.strip():
        return []
    numbers = {i: _build_key(sections[i].number) for i in indexes}
    titles = {i: _build_key(sections[i].title) for i in indexes}
    full_names = {i: _build_key(f"{sections[i].number} {sections[i].title}") for i in indexes}
    rules = (
        lambda i: key == full_names[i],
        lambda i: key in (numbers[i], titles[i]),
        # A label gives a numbered paragraph the title of its article.
        lambda i: key == _build_key(_join_inherited_title(sections, i)),
        # "17" for "Article 17".
        lambda i: key == " " + numbers[i].lstrip().partition(" ")[2],
        lambda i: key in full_names[i] and bool(titles[i].strip()),
    )
    for rule in rules:
        if matches := list(filter(rule, indexes)):
            return [i for i in matches if sections[i].parent not in matches]
    return []


def _join_inherited_title(sections: tuple[Section, ...], index: int) -> str:
    section = titled = sections[index]
    while not titled.title and titled.parent is not None:
        titled = sections[titled.parent]
    return f"{section.number} {titled.title}"


def _build_key(name: str) -> str:
    """Return the lowercase words of `name` between spaces, without a leading "Section"."""
    words = _WORD.findall(name.casefold())
    if words[1:] and words[0] in _GENERIC_PREFIXES:
        del words[0]
    return f" {' '.join(words)} "
