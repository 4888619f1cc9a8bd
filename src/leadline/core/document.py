"""A document, its layout, and the passages and citations taken from it. Offsets are characters."""

from bisect import bisect_right
from dataclasses import dataclass
from enum import StrEnum
from operator import attrgetter, itemgetter

from leadline.core.table import Table, TableCell, TableReference, TextSource, find_table_cell

# The kinds of `Skipped` that count text which a reader of the page would not take as current.
NOTE_KINDS = ("struck_text", "hidden_text", "watermark")
LINE_CHECKPOINT_CHARACTERS = 2**16


@dataclass(frozen=True, slots=True)
class Skipped:
    """A file, or one physical page of it, that could not be read.

    `reason` is display text. `kind` is a stable identifier: "encrypted", "unreadable", "withheld",
    or, for a path that a directory walk excludes, "ignored", "dependency", "credential"
    or "symlink". An
    image file without text is a "picture". The
    kinds "struck_text", "hidden_text" and "watermark" are notes on text that was left out.
    """

    source: str
    page: int | None
    reason: str
    kind: str = "unreadable"

    @property
    def is_note(self) -> bool:
        """Whether this counts text that was left out on purpose, and no unread page."""
        return self.kind in NOTE_KINDS


@dataclass(frozen=True, slots=True)
class Section:
    """A heading or numbered clause, including its subsections.

    `number` is the citable label ("Article 17", "Article 17(3)", "9.3", "Schedule C") and `title`
    the heading text; either may be empty. `parent` is an index into `Layout.sections`.
    """

    start: int
    end: int
    number: str
    title: str
    parent: int | None = None


@dataclass(frozen=True, slots=True)
class MemberSpan:
    """The text of an archive member or attachment, with the offsets of its own pages.

    `name` is its path in the document, such as "mail/offer.eml/terms.pdf".
    """

    start: int
    end: int
    name: str
    page_starts: tuple[int, ...] = ()


class LinkRelation(StrEnum):
    """How a linked passage relates to the passage that it was linked from."""

    OVERRIDES = "overrides"
    OVERRIDDEN_BY = "overridden by"
    CITES = "cites"
    CITED_BY = "cited by"
    DEFINES = "defines"
    TABLE_HEADER = "header of"
    TABLE_ROWS = "rows of"

    def format_reason(self, name: str) -> str:
        """Format the relation and the clause, term or table `name` as a `Passage.why`."""
        return f"{self} {name}"


class OverrideEffect(StrEnum):
    """What an overriding clause does to its target.

    After REPLACES and DELETES the target is superseded. QUALIFIES is an exception, an addition or a
    condition, which leaves the target in force. MAY_REPLACE is a later or prevailing text that
    plausibly changes the target, in a way that could not be determined.
    """

    REPLACES = "replaces"
    DELETES = "deletes"
    QUALIFIES = "qualifies"
    MAY_REPLACE = "may_replace"

    @property
    def supersedes(self) -> bool:
        return self in (OverrideEffect.REPLACES, OverrideEffect.DELETES)


class Validity(StrEnum):
    """Whether a text applies. DRAFT is the text of an unsigned version or amendment."""

    IN_FORCE = "in_force"
    SUPERSEDED = "superseded"
    DRAFT = "draft"


@dataclass(frozen=True, slots=True)
class Passage:
    """A slice of a document: `text == document.text[start:end]`.

    Pages are physical and 1-based, and None if the format has no pages. `page_label` is the printed
    number of `page`, if different. If the passage was selected through a link, `link_relation` is
    its kind and `why` its display text; `effect` is set if the relation is OVERRIDES. `validity` is
    None unless the passage overrides text, is overridden or is in a draft. `also_in` names the
    other permitted files that contain the same text. `revision` orders the files of a family: the
    agreement has 0, and a later amendment has a higher number.
    """

    source: str
    start: int
    end: int
    page: int | None
    page_end: int | None
    section: str | None
    text: str
    score: float = 0.0
    page_label: str | None = None
    why: str | None = None
    link_relation: LinkRelation | None = None
    effect: OverrideEffect | None = None
    validity: Validity | None = None
    also_in: tuple[str, ...] = ()
    revision: int = 0

    def has_overlap(self, other: "Passage | Citation") -> bool:
        return self.source == other.source and self.start < other.end and other.start < self.end


@dataclass(frozen=True, slots=True)
class PageBox:
    """A rectangle on a 1-based physical page, in points from its top left as it is displayed."""

    page: int
    x0: float
    y0: float
    x1: float
    y1: float


@dataclass(frozen=True, slots=True)
class OmittedCounts:
    """The number of passages and tokens that were not included."""

    passages: int = 0
    tokens: int = 0


@dataclass(frozen=True, slots=True)
class Layout:
    """The offsets of a text's pages, sections and tables.

    `page_starts` has one offset per physical page, including pages without text. `page_labels` is
    empty or of the same length. `sections` are sorted by start, a parent before its children.
    `contents` has the start and end of each table of contents, in order, and `ocr_spans` those of
    the text that was recognized in images. If the text has the lines of its file,
    `line_checkpoints` has the line number at each multiple of LINE_CHECKPOINT_CHARACTERS.
    """

    page_starts: tuple[int, ...] = ()
    page_labels: tuple[str | None, ...] = ()
    sections: tuple[Section, ...] = ()
    contents: tuple[tuple[int, int], ...] = ()
    ocr_spans: tuple[tuple[int, int], ...] = ()
    line_checkpoints: tuple[int, ...] = ()
    tables: tuple[Table, ...] = ()
    members: tuple[MemberSpan, ...] = ()

    def find_member(self, offset: int) -> MemberSpan | None:
        """Return the innermost archive member or attachment that contains `offset`."""
        index = bisect_right(self.members, offset, key=attrgetter("start")) - 1
        return self.members[index] if index >= 0 and offset < self.members[index].end else None

    def find_line_number(self, text: TextSource, offset: int) -> int | None:
        """Return the 1-based line of the file at `offset`, or None if `text` has other lines."""
        if not self.line_checkpoints:
            return None
        index = min(offset // LINE_CHECKPOINT_CHARACTERS, len(self.line_checkpoints) - 1)
        preceding_text = text[index * LINE_CHECKPOINT_CHARACTERS : offset]
        return self.line_checkpoints[index] + preceding_text.count("\n")

    def has_ocr_text(self, start: int, end: int) -> bool:
        """Return whether any of `start:end` was recognized in an image."""
        index = bisect_right(self.ocr_spans, start, key=itemgetter(1))
        return index < len(self.ocr_spans) and self.ocr_spans[index][0] < end

    def get_page_number(self, offset: int) -> int | None:
        if self.members and self.find_member(offset):
            return None
        return bisect_right(self.page_starts, offset) or None

    def find_section_indexes(self, offset: int) -> list[int]:
        """Return the indexes of the sections that contain `offset`, innermost first."""
        indexes = []
        index: int | None = bisect_right(self.sections, offset, key=attrgetter("start")) - 1
        while index is not None and index >= 0:
            section = self.sections[index]
            if offset < section.end:
                indexes.append(index)
            index = section.parent
        return indexes

    def find_sections(self, offset: int) -> list[Section]:
        return [self.sections[index] for index in self.find_section_indexes(offset)]

    def get_section_name(self, start: int, end: int) -> str | None:
        """Name the innermost section that contains `start:end`, or else the one at `start`.

        In an archive member or attachment, the name starts with its path and page.
        """
        at_start = self.find_sections(start)
        enclosing = [section for section in at_start if end <= section.end] or at_start
        depth = next((i for i, section in enumerate(enclosing) if section.title), len(enclosing))
        titled = enclosing[: depth + 1]
        number = next((section.number for section in titled if section.number), "")
        name = f"{number} {titled[-1].title if titled else ''}".strip()
        if self.members and (member := self.find_member(start)):
            if member.name.endswith(titled[-1].title if titled else "\n"):
                name = number
            page = bisect_right(member.page_starts, start) or min(len(member.page_starts), 1)
            name = ", ".join(filter(None, (member.name, f"page {page}" if page else "", name)))
        return name or None

    def build_passage(self, source: str, start: int, text: str, score: float = 0.0) -> Passage:
        """Build the passage for `text` at offset `start`, with its pages and section."""
        end = start + len(text)
        page = self.get_page_number(start)
        label = self.page_labels[page - 1] if page and self.page_labels else None
        return Passage(
            source=source,
            start=start,
            end=end,
            page=page,
            page_end=self.get_page_number(max(start, end - 1)),
            section=self.get_section_name(start, end),
            text=text,
            score=score,
            page_label=None if label == str(page) else label,
        )


@dataclass(frozen=True, slots=True)
class Document:
    """The text and layout of one file. `skipped` lists the pages that yielded no text."""

    source: str
    text: str
    layout: Layout = Layout()
    skipped: tuple[Skipped, ...] = ()

    @property
    def tables(self) -> tuple[Table, ...]:
        return self.layout.tables

    def find_cell(self, offset: int) -> TableCell | None:
        """Return the table cell at `offset`, with its row label, column header and unit."""
        return find_table_cell(self.tables, self.text, offset)

    def get_passage(self, start: int, end: int, score: float = 0.0) -> Passage:
        return self.layout.build_passage(self.source, start, self.text[start:end], score)


@dataclass(frozen=True, slots=True)
class Citation:
    """A slice of a passage that was sent: `quote == document.text[start:end]`.

    If `verified` is false, `quote` is only the closest text and `problem` describes the mismatch.
    `number` is the passage's number in the prompt, and `why` the link that selected it. If
    `overrides` is set, this citation is not support: it overrides the citation with that number.
    `line` is the quote's first line in a text file, and `is_ocr` whether it came from an image.
    `boxes` locates a quote on the pages of a PDF, if the request set `boxes=True`.
    `validity` and `also_in` are those of the passage.
    """

    source: str
    page: int | None
    start: int
    end: int
    quote: str
    verified: bool
    number: int
    page_end: int | None = None
    page_label: str | None = None
    section: str | None = None
    why: str | None = None
    problem: str | None = None
    overrides: int | None = None
    line: int | None = None
    is_ocr: bool = False
    table: TableReference | None = None
    boxes: tuple[PageBox, ...] = ()
    validity: Validity | None = None
    also_in: tuple[str, ...] = ()

    @classmethod
    def from_passage(cls, quote: Passage, number: int, problem: str | None = None) -> "Citation":
        return cls(
            source=quote.source,
            page=quote.page,
            start=quote.start,
            end=quote.end,
            quote=quote.text,
            verified=problem is None,
            number=number,
            page_end=quote.page_end,
            page_label=quote.page_label,
            section=quote.section,
            why=quote.why,
            problem=problem,
            validity=quote.validity,
            also_in=quote.also_in,
        )
