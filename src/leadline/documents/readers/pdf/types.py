"""The types that a PDF worker process returns. Importing them does not load PDFium."""

from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import NamedTuple

from leadline.documents.readers.omissions import OmissionKind
from leadline.documents.readers.table_grid import GridCell

# It follows a line-end hyphen inside a cell. Normalization removes it.
LINE_BREAK_MARK = "\xad"


class PdfWord(NamedTuple):
    """A word in its line's coordinates, for table detection.

    With `char_range`, it is a run of words at those character indexes, not yet measured one by one.
    """

    text: str
    left: float
    right: float
    from_top: float
    char_range: tuple[int, int] | None = None
    is_rotated: bool = False


@dataclass(slots=True, eq=False)
class PdfTable:
    """The part of a table on one page. `columns` has the left and right edge of each column."""

    rows: list[list[str | GridCell]]
    columns: list[tuple[float, float]]
    is_continuation: bool = False


@dataclass(slots=True)
class PdfLine:
    """Coordinates are in points, with the page rotated so that the line reads left to right."""

    text: str
    page: int
    direction: tuple[int, int]
    left: float
    right: float
    from_top: float
    page_height: float
    size: float
    has_gaps: bool = False
    ending: str = "\n"
    # Table detection consumes these in the worker process.
    words: list[PdfWord] = field(default_factory=list)
    is_ocr: bool = False
    # The table whose cells contain this line's text.
    table: PdfTable | None = None

    def __reduce__(self) -> tuple[type[PdfLine], tuple[object, ...]]:
        """Pickle as a tuple, which is several times faster than the default for slots."""
        return PdfLine, _LINE_VALUES(self)


_LINE_VALUES = attrgetter(*(column.name for column in fields(PdfLine)))


@dataclass(slots=True)
class PdfPageContent:
    """`ocr_reason` requests OCR of the rendered page, whose result replaces `lines`.

    It states the cause, as in "has fonts without Unicode maps." If OCR is unavailable, `lines`
    stay, and the page is listed as skipped with this cause and the install command.
    """

    lines: list[PdfLine] = field(default_factory=list)
    label: str = ""
    skip_reason: str | None = None
    ocr_reason: str | None = None
    # The bounds of the pictures of text, in PDF coordinates. OCR adds their lines.
    pictures: list[tuple[float, float, float, float]] = field(default_factory=list)
    # The running header or footer that states the unit of the page's figures.
    running_unit: str = ""
    omitted_texts: dict[OmissionKind, str] = field(default_factory=dict)


Bounds = tuple[float, float, float, float]
"""Left, top, right and bottom, in points from the top left of the page as it is displayed."""


class WordBounds(NamedTuple):
    """A word with the bounds of its first and last characters."""

    text: str
    first: Bounds
    last: Bounds


class Bookmark(NamedTuple):
    page: int
    level: int
    title: str


class PdfMetadata(NamedTuple):
    """`skip_reasons` describes the skipped content other than pages, such as attachments."""

    page_count: int
    bookmarks: list[Bookmark]
    skip_reasons: list[str]
