"""Group lines into paragraphs across columns and pages, dehyphenate them and detect headings."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import pairwise

from leadline.documents.readers.base import CELL_SEPARATOR
from leadline.documents.readers.pdf.types import LINE_BREAK_MARK, Bookmark, PdfLine
from leadline.documents.readers.table_grid import GridCell

Paragraph = list[PdfLine]

_SENTENCE_END = re.compile(r"[.!?:。！？：][\"'”’)\]]*(?:\^\d+)?$")
_UNSPACED = re.compile("[\u3041-\u30ff\u3400-\u9fff，、]{2}")
_PARAGRAPH_SPACING_RATIO = 1.25
_MAX_LINE_SPACING_EMS = 2.6


def compute_body_font_size(lines: list[PdfLine]) -> float:
    """Return the font size of most of the body text."""
    characters: Counter[float] = Counter()
    for line in lines:
        characters[line.size] += 1 if line.has_gaps else len(line.text)
    return characters.most_common(1)[0][0]


def find_paragraphs(lines: list[PdfLine], size: float) -> list[Paragraph]:
    spacing = _compute_line_spacing(lines)
    paragraphs = [[lines[0]]]
    for index in range(1, len(lines)):
        before, line = lines[index - 1], lines[index]
        second_previous, next_line = lines[max(index - 2, 0)], lines[min(index + 1, len(lines) - 1)]
        if _is_paragraph_break(second_previous, before, line, next_line, spacing):
            paragraphs.append([line])
        else:
            paragraphs[-1].append(line)
            if _is_unspaced_wrap(before, line):
                before.ending = ""
    return _merge_interrupted_paragraphs(paragraphs, size)


def _is_sentence_end(line: PdfLine) -> bool:
    return _SENTENCE_END.search(line.text[-8:]) is not None


def _compute_line_spacing(lines: list[PdfLine]) -> dict[float, float]:
    """Return the most common distance between lines of one sentence, by font size."""
    drops: defaultdict[float, Counter[int]] = defaultdict(Counter)
    for before, line in pairwise(lines):
        drop = line.from_top - before.from_top
        if before.size == line.size and line.size * 0.8 < drop < line.size * _MAX_LINE_SPACING_EMS:
            drops[line.size][round(drop)] += 5 if line.text[0].islower() else 1
    return {size: counts.most_common(1)[0][0] for size, counts in drops.items()}


def _has_different_size(one: float, other: float) -> bool:
    return abs(one - other) > 0.07 * max(one, other)


def _is_paragraph_break(
    second_previous: PdfLine,
    before: PdfLine,
    line: PdfLine,
    next_line: PdfLine,
    spacing_by_size: dict[float, float],
) -> bool:
    """Return whether a paragraph ends between `before` and `line`."""
    if before.table or line.table:
        is_continued = before.table and line.table and line.table.is_continuation
        return not (is_continued and line.page > before.page)
    size = line.size
    drop = line.from_top - before.from_top
    is_next_row = before.page == line.page and drop > -size
    spacing = spacing_by_size.get(size, 1.2 * size)
    is_close = is_next_row and drop <= _PARAGRAPH_SPACING_RATIO * spacing
    is_finished = _is_sentence_end(before)
    is_continuation = line.text[0].islower() and not is_finished
    if before.direction != line.direction:
        return True
    if _has_different_size(before.size, size):
        return not (is_continuation and is_close)
    if is_continuation:
        return is_next_row and drop > 2 * _MAX_LINE_SPACING_EMS * size
    if CELL_SEPARATOR in before.text and CELL_SEPARATOR in line.text:
        return False
    if not is_next_row:
        widest = max(second_previous.right - second_previous.left, line.right - line.left)
        return is_finished or before.right - before.left < 0.7 * widest
    if not is_close:
        return True
    is_short = before.right < max(second_previous.right, line.right) - 8 * size
    is_indented = line.left - size / 2 > max(before.left, next_line.left)
    return is_finished and (is_short or is_indented) and not line.text[0].islower()


def _is_unspaced_wrap(before: PdfLine, line: PdfLine) -> bool:
    """Return whether Chinese or Japanese text wraps here, which needs no separator."""
    return (
        not before.text.isascii()
        and _UNSPACED.fullmatch(before.text[-1] + line.text[0]) is not None
        and before.right > max(line.right - 2 * line.size, before.left + 12 * line.size)
        and CELL_SEPARATOR not in before.text
    )


def _merge_interrupted_paragraphs(paragraphs: list[Paragraph], size: float) -> list[Paragraph]:
    """Rejoin a sentence that footnotes, a table or a figure in another font size interrupt."""
    merged: list[Paragraph] = []
    unfinished: int | None = None
    for paragraph in paragraphs:
        first = paragraph[0]
        if first.table or _has_different_size(first.size, size):
            merged.append(paragraph)
            continue
        joined = None
        # A name such as "eBay" continues no sentence.
        if unfinished is not None and first.text[0].islower() and not first.text[1:2].isupper():
            joined = _merge_around_notes(merged[unfinished], merged[unfinished + 1 :], paragraph)
        if joined:
            before, paragraph, after = joined
            merged[unfinished:] = before
        merged.append(paragraph)
        unfinished = len(merged) - 1 if not _is_sentence_end(paragraph[-1]) else None
        if joined:
            merged += after
    return merged


def _merge_around_notes(
    first_part: Paragraph, notes: list[Paragraph], rest: Paragraph
) -> tuple[list[Paragraph], Paragraph, list[Paragraph]] | None:
    """Move the notes before or after the merged paragraph, if each can then stay on its page."""
    before = [note for note in notes if note[-1].page == first_part[0].page]
    after = [note for note in notes[len(before) :] if note[0].page == rest[-1].page]
    if not notes or len(before) + len(after) < len(notes):
        return None
    return before, first_part + rest, after


_LETTERS = re.compile(r"[^\W\d_]*")
_PUNCTUATION = "\"'“”‘’()[].,;:!?"
# As in "pre- and post-tax".
_AFTER_SUSPENDED_HYPHEN = frozenset({"and", "or", "und", "oder"})
_ALWAYS_HYPHENATED = frozenset(
    {"non", "self", "well", "cross", "third", "long", "short", "two", "three", "five", "nine"}
)
_SUFFIXES = frozenset({"able", "less", "ness", "ment", "ing", "ed", "er", "ers", "ly", "ship"})


def merge_hyphenated_words(paragraphs: list[Paragraph]) -> None:
    hyphenated_pairs = [
        (line, next_line)
        for paragraph in paragraphs
        for line, next_line in pairwise(paragraph)
        if line.text[-1] == "-" and line.text[-2:-1].isalnum() and next_line.text[0].isalnum()
    ]
    hyphenated_cells = [
        (row, index, cell)
        for paragraph in paragraphs
        for line in paragraph
        if line.table
        for row in line.table.rows
        for index, cell in enumerate(row)
        if isinstance(cell, GridCell) and LINE_BREAK_MARK in cell.text
    ]
    if not hyphenated_pairs and not hyphenated_cells:
        return
    words = _build_vocabulary(paragraphs, hyphenated_pairs)
    for row, index, cell in hyphenated_cells:
        row[index] = replace(cell, text=_dehyphenate_cell(cell.text, words))
    word_parts = [
        (_get_leading_letters(a.text[-2:-40:-1])[::-1], _get_leading_letters(b.text))
        for a, b in hyphenated_pairs
    ]
    # Word does not hyphenate by default, so all line-end hyphens in its output are literal.
    joined_count = sum(head + tail in words for head, tail in word_parts if head and tail)
    is_typeset = joined_count >= sum(f"{head}-{tail}" in words for head, tail in word_parts)
    for (line, next_line), (head, tail) in zip(hyphenated_pairs, word_parts, strict=True):
        word = line.text.rpartition(" ")[2]
        is_address = "://" in word or word.count("/") > 1
        if tail in _AFTER_SUSPENDED_HYPHEN and head + tail not in words and not is_address:
            continue
        line.ending = ""
        changes_case = next_line.text[0].isupper() != line.text[-2].isupper()
        is_likely = changes_case or not is_typeset or word.count("-") > 1
        if head and tail and not is_address and not _is_compound(head, tail, words, is_likely):
            line.text = line.text[:-1]


def _dehyphenate_cell(text: str, words: set[str]) -> str:
    """Remove the line-end hyphens of `text` that split one of the document's `words`."""
    joined, *parts = text.split(f"-{LINE_BREAK_MARK}")
    for part in parts:
        head, tail = _get_leading_letters(joined[:-40:-1])[::-1], _get_leading_letters(part)
        is_split_word = tail and not _is_compound(head, tail, words, is_likely=True)
        joined += part if is_split_word else f"-{part}"
    return joined


def _get_leading_letters(text: str) -> str:
    match = _LETTERS.match(text)
    return match[0].lower() if match else ""


def _build_vocabulary(
    paragraphs: list[Paragraph], hyphenated_pairs: list[tuple[PdfLine, PdfLine]]
) -> set[str]:
    """Collect the words, compounds and pairs within compounds that no line break splits."""
    tails = {id(next_line) for _, next_line in hyphenated_pairs}
    text = " ".join(
        line.text.partition(" ")[2] if id(line) in tails else line.text
        for paragraph in paragraphs
        for line in paragraph
    )
    words = {word.strip(_PUNCTUATION) for word in set(text.lower().split())}
    for compound in [word for word in words if "-" in word and word[-1] != "-"]:
        parts = compound.split("-")
        words.update(parts, map("-".join, pairwise(parts)))
    return words


def _is_compound(head: str, tail: str, words: set[str], is_likely: bool) -> bool:
    if f"{head}-{tail}" in words:
        return True
    if head + tail in words or tail in _SUFFIXES:
        return False
    are_words = len(head) > 2 and len(tail) > 2 and head in words and tail in words
    return is_likely or are_words or (head in _ALWAYS_HYPHENATED and len(tail) > 3)


_MIN_HEADING_SIZE_RATIO = 1.08
_MAX_HEADING_LINES = 3
_MAX_HEADING_CHARS = 160
_NOT_WORDS = re.compile(r"[\W\d_]+")
_NO_HEADING = re.compile(r" \| |(?:\. ?){4}|@|[.,;]$")


def detect_heading_levels(
    paragraphs: list[Paragraph], bookmarks: list[Bookmark], body_size: float
) -> dict[int, int]:
    """Map the index of each paragraph that is a heading to its level."""
    short_paragraphs = {
        index: text
        for index, lines in enumerate(paragraphs)
        if len(lines) <= _MAX_HEADING_LINES
        and lines[0].table is None
        and lines[0].page == lines[-1].page
        and len(text := " ".join(line.text for line in lines)) <= _MAX_HEADING_CHARS
    }
    levels = _match_bookmarks(paragraphs, short_paragraphs, bookmarks)
    directions = Counter(lines[0].direction for lines in paragraphs)
    large_font_sizes = {
        index: round(paragraphs[index][0].size)
        for index, text in short_paragraphs.items()
        if index not in levels
        and paragraphs[index][0].size >= _MIN_HEADING_SIZE_RATIO * body_size
        and directions[paragraphs[index][0].direction] > 1
        and len(_normalize_title(text)) > 1
        and not text[0].islower()
        and not _NO_HEADING.search(text)
    }
    # Bookmarks define the outer levels; font size ranks the headings that they omit.
    sizes = sorted(set(large_font_sizes.values()), reverse=True)
    first_level = max(levels.values(), default=0) + 1
    return levels | {i: first_level + sizes.index(size) for i, size in large_font_sizes.items()}


def _match_bookmarks(
    paragraphs: list[Paragraph], short_paragraphs: dict[int, str], bookmarks: list[Bookmark]
) -> dict[int, int]:
    if not bookmarks:
        return {}
    indexes_by_title = defaultdict(list)
    for index, text in reversed(short_paragraphs.items()):
        indexes_by_title[paragraphs[index][0].page, _normalize_title(text)].append(index)
    return {
        indexes_by_title[key].pop(): bookmark.level
        for bookmark in bookmarks
        if (key := (bookmark.page, _normalize_title(bookmark.title)))[1] and indexes_by_title[key]
    }


def _normalize_title(text: str) -> str:
    """Keep only the letters, since bookmarks often omit a heading's number or change spacing."""
    return _NOT_WORDS.sub("", text).casefold()
