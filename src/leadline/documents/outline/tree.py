"""Nest section markers into a tree, and compute each section's end and cited number."""

import re
from dataclasses import dataclass

from leadline.core.document import Section
from leadline.documents.outline.markers import (
    DECIMAL,
    NUMBER,
    SIGNATURES,
    UNDOTTED_NUMBER,
    UNNUMBERED,
    SectionMarker,
    is_successor,
)
from leadline.documents.outline.numbering import ATTACHMENT_DIVISIONS
from leadline.text.segmentation import iter_final_periods

# A section closes the open ones of a higher rank. Equal ranks nest in order of appearance:
# a treaty has articles in sections, a contract sections in articles.
_RANKS = {
    **dict.fromkeys(ATTACHMENT_DIVISIONS, 0),
    **dict.fromkeys(("book", "part", "title"), 1),
    "chapter": 2,
    **dict.fromkeys(("section", "article", "clause", "item", "rule", "condition"), 3),
    UNNUMBERED: 4,
    NUMBER: 5,
    UNDOTTED_NUMBER: 5,
    DECIMAL: 6,
}
_CLAUSE_RANK, _ITEM_RANK = 3, 7
_MAX_UNTITLED_ITEM_CHARS = 5000
_RECITALS = re.compile(
    r"(?i:whereas|witnesseth|recitals|background|erwägung nachstehender gründe"
    r"|considérant ce qui suit|considerando lo siguiente)\W*\Z"
)
_PARAGRAPH_END = re.compile(r"\.[\"”’)]?[ \t]*\n\s*")
_WHITESPACE = re.compile(r"\s*")


@dataclass(slots=True)
class SectionNode:
    marker: SectionMarker
    index: int
    parent: int | None
    number: str
    end: int
    rank: int
    is_recital: bool = False


class SectionTree:
    """`stack` runs from the outermost section to the innermost; a depth is an index into it."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.nodes: list[SectionNode] = []
        self.stack: list[SectionNode] = []
        self.last_values: dict[str, tuple[int, ...]] = {}
        self.numbered_count = 0
        # Only a declared heading closes the first `min_depth` open sections.
        self.min_depth = 0

    def add_section(self, marker: SectionMarker, depth: int) -> None:
        """Open a section under the first `depth` open ones, closing the rest."""
        sibling = self.stack[depth] if depth < len(self.stack) else None
        if sibling and not (sibling.marker.style == marker.style and marker.value > (1,)):
            sibling = None
        # A distant successor belongs to another sentence's list, so this one ends with its own.
        is_distant = sibling and marker.start - sibling.marker.start > _MAX_UNTITLED_ITEM_CHARS
        self.close_sections(depth, marker.start, None if is_distant else sibling)
        parent = self.stack[-1].index if self.stack else None
        rank = _RANKS.get(marker.style, _ITEM_RANK)
        node = SectionNode(marker, len(self.nodes), parent, "", len(self.text), rank)
        node.is_recital = sibling.is_recital if sibling else self.is_recital_start(marker)
        node.number = self._format_number(node)
        self.nodes.append(node)
        self.last_values[marker.style] = marker.value
        self.numbered_count += bool(node.number)
        self.stack.append(node)
        if marker.level is not None:
            self.min_depth = len(self.stack) if not marker.label else min(self.min_depth, depth)

    def close_sections(self, depth: int, position: int, sibling: SectionNode | None = None) -> None:
        """End the sections below `depth`, and any list whose sentence ends before `position`."""
        if self.stack and self.stack[-1] is not sibling and self.is_phrase(self.stack[-1]):
            last = self.stack[-1].marker
            if last.starts_line:
                stop = _PARAGRAPH_END.search(self.text, last.end, position + 1)
            else:
                period_end = next(iter_final_periods(self.text, last.end, position + 1), None)
                stop = _WHITESPACE.match(self.text, period_end) if period_end else None
            while stop and self.stack and self.stack[-1] is not sibling:
                if not self.is_phrase(self.stack[-1]):
                    break
                self.stack.pop().end = min(stop.end(), position)
        while len(self.stack) > depth:
            self.stack.pop().end = position

    def close_untitled_list(self, position: int) -> None:
        """End a numbered list in prose with its last paragraph, rather than at `position`."""
        if not self.stack or position - self.stack[-1].marker.start < _MAX_UNTITLED_ITEM_CHARS:
            return
        depth = next((depth for depth, node in enumerate(self.stack) if node.number), -1)
        outer = self.stack[depth].marker
        is_clause = outer.title or outer.has_subclauses or outer.level is not None
        if outer.style == NUMBER and not is_clause and not outer.has_next:
            stop = _PARAGRAPH_END.search(self.text, self.stack[-1].marker.end, position)
            self.close_sections(depth, stop.end() if stop else position)

    def is_phrase(self, node: SectionNode) -> bool:
        """Return whether `node` is an item within its parent's sentence."""
        marker = node.marker
        return marker.is_item and self.text[marker.end : marker.end + 1].islower()

    def is_recital_start(self, marker: SectionMarker) -> bool:
        return (
            marker.value == (1,)
            and not any(node.number for node in self.stack)
            and marker.is_item
            and bool(_RECITALS.search(self.text, max(0, marker.start - 60), marker.start))
        )

    def _format_number(self, node: SectionNode) -> str:
        """Format the number as it is cited: "Article 17(3)", "9.3(a)", "Schedule C, 2.1"."""
        marker = node.marker
        if node.is_recital:
            return f"Recital {marker.label}"
        if not marker.label or node.rank == 0:
            return marker.label
        ancestors = self.stack[self.min_depth :] if marker.level is None else self.stack
        above = next((other for other in reversed(ancestors) if other.number), None)
        if above and above.rank >= _CLAUSE_RANK:
            is_paragraph = marker.style == NUMBER and not marker.has_subclauses
            if marker.is_item or is_paragraph:
                return f"{above.number}({marker.label})"
        attachment = next((other for other in self.stack if other.rank == 0), None)
        return f"{attachment.number}, {marker.label}" if attachment else marker.label


_BOOK_RANKS = (_RANKS["part"], _RANKS["chapter"])
_MAX_DEPTH = 12
_MAX_SKIPPED = 2
_MAX_ISOLATED_NUMBER = 20
_MIN_PARAGRAPH_CHARS = 120
_NOTES_TITLE = re.compile(r"(?i:(?:foot|end)?notes|references|citations|sources|bibliography)")


def build_sections(text: str, markers: list[SectionMarker]) -> tuple[Section, ...]:
    tree = SectionTree(text)
    next_starts = [*(marker.start for marker in markers[1:]), len(text)]
    for marker, next_start in zip(markers, next_starts, strict=False):
        if marker.style == SIGNATURES:
            tree.close_sections(_find_closing_depth(tree, 0), marker.start)
        elif marker.follows_boundary or _is_expected(tree, marker):
            tree.close_untitled_list(marker.start)
            depth = _compute_depth(tree, marker, next_start)
            if depth is not None and (depth < _MAX_DEPTH or marker.level is not None):
                tree.add_section(marker, depth)
    tree.close_untitled_list(len(text))
    tree.close_sections(0, len(text))
    return tuple(
        Section(n.marker.start, n.end, n.number, n.marker.title, n.parent) for n in tree.nodes
    )


def _compute_depth(tree: SectionTree, marker: SectionMarker, next_start: int) -> int | None:
    """Return the number of ancestor sections of `marker`, or None if it starts no section."""
    if marker.level is not None:
        return _compute_declared_depth(tree, marker.level)
    if marker.style == UNNUMBERED:
        return _compute_unnumbered_depth(tree)
    if marker.style == DECIMAL:
        return _compute_decimal_depth(tree, marker)
    if marker.is_item or marker.style in (NUMBER, UNDOTTED_NUMBER):
        return _compute_list_depth(tree, marker, next_start)
    return _compute_division_depth(tree, marker)


def _is_expected(tree: SectionTree, marker: SectionMarker) -> bool:
    if marker.has_subclauses or (marker.value == (1,) and marker.title and marker.has_next):
        return True
    last = tree.last_values.get(marker.style)
    return bool(last and marker.value and is_successor(last, marker.value))


def _compute_declared_depth(tree: SectionTree, level: int) -> int:
    for depth in range(len(tree.stack), 0, -1):
        open_level = tree.stack[depth - 1].marker.level
        if open_level is not None and open_level < level:
            return depth
    return 0


def _find_closing_depth(tree: SectionTree, rank: int) -> int:
    """Return the depth of the first open section that a heading of `rank` closes."""
    depths = range(tree.min_depth, len(tree.stack))
    return next((depth for depth in depths if tree.stack[depth].rank > rank), len(tree.stack))


def _compute_unnumbered_depth(tree: SectionTree) -> int:
    """Nest an uppercase heading under a titled clause, closing untitled ones."""
    for depth in range(len(tree.stack), tree.min_depth, -1):
        above = tree.stack[depth - 1]
        if above.number and (above.rank <= _CLAUSE_RANK or above.marker.title):
            return depth
    return tree.min_depth


def _compute_attachment_depth(tree: SectionTree, marker: SectionMarker) -> int | None:
    # A filing's own label, "Exhibit 10.1", precedes the text and is not an attachment.
    opens_text = tree.numbered_count < 3 and marker.start < len(tree.text) // 3
    is_in_series = (marker.has_next or marker.has_previous) and not marker.is_repeated
    return tree.min_depth if is_in_series or not opens_text else None


def _compute_division_depth(tree: SectionTree, marker: SectionMarker) -> int | None:
    if any(node.marker.label == marker.label for node in tree.stack):
        return None  # A running header.
    if marker.style in ATTACHMENT_DIVISIONS:
        return _compute_attachment_depth(tree, marker)
    is_standalone = marker.starts_line and (marker.title or tree.text[marker.end - 1] == "\n")
    if not marker.is_in_sequence and not is_standalone:
        return None
    depth = _find_closing_depth(tree, _RANKS[marker.style])
    same = (d for d in range(tree.min_depth, depth) if tree.stack[d].marker.style == marker.style)
    return next(same, depth)


def _compute_decimal_depth(tree: SectionTree, marker: SectionMarker) -> int | None:
    value = marker.value
    for depth in range(len(tree.stack), tree.min_depth, -1):
        above = tree.stack[depth - 1].marker
        if above.value == value and above.style == DECIMAL:
            return None
        is_prefix = above.value and above.value == value[: len(above.value)]
        is_heading = not above.is_item or (above.style == "I." and above.title)
        if is_prefix and is_heading and (above.style != NUMBER or _is_outer(tree, depth - 1)):
            is_confident = marker.has_previous or marker.has_next or marker.title
            return depth if is_confident or marker.starts_line else None
    is_standalone = marker.starts_line and marker.title and max(value) <= _MAX_ISOLATED_NUMBER
    if not (marker.has_previous or marker.has_next or is_standalone):
        return None
    depth = _find_closing_depth(tree, _RANKS[UNNUMBERED])
    above_node = tree.stack[depth - 1] if depth > tree.min_depth else None
    # Clause 10.1 is not part of Article 9, even if Article 10's heading was not detected.
    is_next = above_node and above_node.marker.has_subclauses and marker.has_previous
    return depth - 1 if is_next else depth


def _is_outer(tree: SectionTree, depth: int) -> bool:
    return tree.stack[depth].marker.has_subclauses or all(
        node.rank <= _RANKS[UNNUMBERED] for node in tree.stack[:depth]
    )


def _compute_list_depth(tree: SectionTree, marker: SectionMarker, next_start: int) -> int | None:
    value = marker.value[0]
    peers = [
        depth
        for depth in range(len(tree.stack) - 1, tree.min_depth - 1, -1)
        if tree.stack[depth].marker.style == marker.style
    ]
    if marker.has_subclauses and not marker.is_item:
        return peers[-1] if peers else _find_closing_depth(tree, _CLAUSE_RANK)
    before = [depth for depth in peers if tree.stack[depth].marker.value[0] == value - 1]
    if before:
        alike = (d for d in before if bool(tree.stack[d].marker.title) == bool(marker.title))
        return next(alike, before[0])
    if marker.style == UNDOTTED_NUMBER and (value > 1 or not marker.has_next):
        return None
    is_prominent = marker.starts_line or bool(marker.title)
    if value == 1:
        if marker.is_item:
            is_confident = marker.has_next or (marker.starts_line and bool(marker.title))
        else:
            is_confident = marker.has_next or (is_prominent and bool(tree.stack or marker.title))
        return _compute_new_list_depth(tree, marker, peers, next_start) if is_confident else None
    # The previous number was undetected, omitted, or closed by a heading.
    for depth in peers:
        skipped = value - tree.stack[depth].marker.value[0] - 1
        if 0 < skipped <= _MAX_SKIPPED and (marker.starts_line or marker.has_next):
            return depth
        if skipped > 0 and marker.has_next and is_prominent and not marker.is_item:
            return depth
    is_early = marker.has_next and (value <= _MAX_SKIPPED + 1 or bool(marker.title))
    is_midway = marker.has_previous and marker.has_next and not marker.is_item
    if peers or not (is_midway or (is_prominent and (marker.has_previous or is_early))):
        return None
    return _compute_new_list_depth(tree, marker, peers, next_start)


def _compute_new_list_depth(
    tree: SectionTree, marker: SectionMarker, peers: list[int], next_start: int
) -> int | None:
    depth = len(tree.stack)
    is_announced = tree.text[max(0, marker.start - 40) : marker.start].rstrip().endswith(":")
    if peers:
        outer = tree.stack[peers[0]]
        is_inner = bool(outer.marker.title) > bool(marker.title) and not marker.is_item
        is_inner = is_inner or (is_announced and not marker.title and peers[0] < depth - 1)
        if not is_inner and marker.is_item and not marker.starts_line:
            return depth if not tree.is_phrase(outer) else peers[0]
        depth = depth if is_inner else peers[0]
    elif not marker.is_item:
        while depth > tree.min_depth and _is_closed_by_clause(tree.stack[depth - 1], marker):
            depth -= 1
    if tree.min_depth and _NOTES_TITLE.fullmatch(tree.stack[tree.min_depth - 1].marker.title):
        return None
    ancestors = (node for node in tree.stack[tree.min_depth : depth] if node.number)
    has_clause = any(not marker.is_item or node.rank not in _BOOK_RANKS for node in ancestors)
    if has_clause or tree.is_recital_start(marker):
        return depth
    # With no clause above it, this is an ordinary list unless it reads like clauses.
    if marker.is_item:
        return depth if marker.title and marker.starts_line and marker.has_next else None
    if tree.text[marker.end : marker.end + 1].islower():
        return None
    is_last = marker.has_previous and not marker.has_next
    if tree.min_depth and is_last and not _is_expected(tree, marker):
        return None  # The last entry of a list that was itself rejected.
    is_long = next_start - marker.start >= _MIN_PARAGRAPH_CHARS
    has_body = bool(tree.text[marker.end : min(next_start, marker.end + 20)].strip())
    has_neighbor = marker.has_previous or marker.has_next
    is_confident = (marker.title and has_body) or (has_neighbor and (is_long or not tree.min_depth))
    return depth if is_confident else None


def _is_closed_by_clause(node: SectionNode, clause: SectionMarker) -> bool:
    """Return whether `clause` ends the section `node` instead of nesting in it."""
    if node.rank == _RANKS[UNNUMBERED]:
        return bool(clause.title or _RECITALS.match(node.marker.title))
    is_lesser = clause.title and (not node.marker.title or clause.value > (1,))
    return node.rank == _ITEM_RANK and bool(node.is_recital or is_lesser)
