"""Build the outline of a file and its members, each of which has its own numbering."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from operator import itemgetter

from leadline.core.document import MemberSpan, Section
from leadline.documents.outline import find_sections, find_toc_spans
from leadline.documents.readers.base import ParsedContent


def build_outline(
    content: ParsedContent,
) -> tuple[tuple[Section, ...], tuple[tuple[int, int], ...]]:
    """Return the sections and the spans of the tables of contents. A member is a root section."""
    text = _blank_members(content)
    own_sections = find_sections(text, content.headings, detect=content.is_prose)
    toc_spans = find_toc_spans(text, own_sections) if content.is_prose else ()
    if not content.members:
        return own_sections, toc_spans
    boundaries = [*(member.start for member in content.members), len(text)]
    # A key is (tree, index): tree 0 is the file's own, and index -1 is a member's root.
    rows: list[tuple[int, tuple[int, int], tuple[int, int] | None, Section]] = []
    for index, section in enumerate(own_sections):
        end = min(section.end, boundaries[bisect_right(boundaries, section.start)])
        parent = None if section.parent is None else (0, section.parent)
        rows.append((section.start, (0, index), parent, replace(section, end=end)))
    spans = list(toc_spans)
    for tree, member in enumerate(content.members, 1):
        shift = member.text_start
        root = Section(member.start, member.end, "", member.name)
        rows.append((member.start, (tree, -1), None, root))
        sections, member_spans = build_outline(member.content)
        spans += [(start + shift, end + shift) for start, end in member_spans]
        for index, section in enumerate(sections):
            moved = replace(section, start=section.start + shift, end=section.end + shift)
            parent = tree, -1 if section.parent is None else section.parent
            rows.append((moved.start, (tree, index), parent, moved))
    rows.sort(key=itemgetter(0))
    indexes = {key: index for index, (_, key, _, _) in enumerate(rows)}
    merged = (replace(x, parent=indexes[parent] if parent else None) for _, _, parent, x in rows)
    return tuple(merged), tuple(sorted(spans))


def iter_member_spans(
    content: ParsedContent, shift: int = 0, prefix: str = ""
) -> Iterator[MemberSpan]:
    """Yield disjoint spans in order. The span of a member is split around its own members."""
    for member in content.members:
        name, start, text_start = prefix + member.name, member.start + shift, member.text_start
        pages = tuple(page + text_start + shift for page in member.content.page_starts)
        for inner in iter_member_spans(member.content, text_start + shift, f"{name}/"):
            if start < inner.start:
                yield MemberSpan(start, inner.start, name, pages)
            yield inner
            start, pages = inner.end, ()
        if start < member.end + shift:
            yield MemberSpan(start, member.end + shift, name, pages)


def _blank_members(content: ParsedContent) -> str:
    parts, end = [], 0
    for member in content.members:
        parts += [content.text[end : member.start], " " * (member.end - member.start)]
        end = member.end
    return "".join([*parts, content.text[end:]]) if parts else content.text
