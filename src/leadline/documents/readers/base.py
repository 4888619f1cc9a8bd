"""The input and output types of all readers, with text decoding and normalization."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from leadline.core.table import Table
from leadline.documents import limits
from leadline.documents.readers.omissions import OmissionKind, OmittedText
from leadline.documents.readers.table_grid import GridCell as GridCell
from leadline.documents.readers.table_grid import GridMarkup, GridRow, iter_grid_rows


@dataclass(frozen=True, slots=True)
class Heading:
    """A heading that the format's markup declares. Level 1 is the outermost."""

    start: int
    level: int
    text: str


CELL_SEPARATOR = " | "


class DocumentParseError(Exception):
    """The cause and remedy for a file without text. The caller prepends the file name."""

    def __init__(self, reason: str, *, kind: str | None = None) -> None:
        super().__init__(reason)
        self.kind = kind


def build_corruption_error(detail: str) -> DocumentParseError:
    return DocumentParseError(f"is damaged or truncated ({detail}). Download or save it again.")


def describe_skipped_attachment(name: str) -> str:
    return f"has an attachment, {name!r}. Save it as a separate file."


def build_nesting_error(limit: int) -> DocumentParseError:
    return DocumentParseError(f"is nested deeper than {limit:,} levels. Save it as plain text.")


def check_markup_size(size_bytes: int) -> None:
    if size_bytes > limits.MAX_TREE_BYTES:
        limit_mb = limits.MAX_TREE_BYTES // limits.MEGABYTE
        raise DocumentParseError(f"exceeds the limit of {limit_mb} MB of markup. Split it.")


def parse_int(text: str | None, default: int = 0) -> int:
    try:
        return int(text or "")
    except ValueError:
        return default


@dataclass(slots=True)
class MemberBudget:
    """The number and size of the members read so far, at all depths of one file."""

    member_count: int = 0
    size_bytes: int = 0

    def check(self, member_count: int, size_bytes: int) -> None:
        """Raise DocumentParseError if these further members would exceed a limit."""
        if self.member_count + member_count > limits.MAX_MEMBER_COUNT:
            limit = f"{limits.MAX_MEMBER_COUNT:,} files"
        elif self.size_bytes + size_bytes > limits.MAX_UNPACKED_BYTES:
            limit = f"{limits.MAX_UNPACKED_BYTES // limits.MEGABYTE} MB"
        else:
            return
        raise DocumentParseError(f"exceeds the limit of {limit} unpacked from a file. Extract it.")

    def reserve(self, member_count: int, size_bytes: int) -> None:
        self.check(member_count, size_bytes)
        self.member_count += member_count
        self.size_bytes += size_bytes


@dataclass(frozen=True, slots=True)
class InputFile:
    """A file's bytes and suffix, with the caller's `password` and `encoding`.

    `depth` counts the archives and messages around it, which share its `budget`. `warnings`
    collects the problems of `decode_text`.
    """

    data: bytes
    suffix: str
    password: str | None = None
    encoding: str | None = None
    depth: int = 0
    budget: MemberBudget = field(default_factory=MemberBudget)
    warnings: list[str] = field(default_factory=list)

    def decode_text(self, declared_encoding: str | None = None) -> str:
        """Decode the bytes, with \\n line endings and no byte order mark.

        `declared_encoding` is the one that the file itself declares, which may be wrong.
        """
        from leadline.documents.readers.decoding import decode_bytes

        text = decode_bytes(self.data, self.encoding, declared_encoding, self.warnings)
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        return text.removeprefix("\ufeff")


@dataclass(frozen=True, slots=True)
class ParsedContent:
    """The result of a reader.

    `is_prose` enables detection of clause numbers in `text`. `skipped_parts` pairs a page number,
    or None for another part of the file, with the reason why it was skipped. `has_file_lines` is
    true if line n of `text` is line n of the file.
    """

    text: str
    headings: Sequence[Heading] = ()
    is_prose: bool = True
    page_starts: Sequence[int] = ()
    page_labels: Sequence[str | None] = ()
    skipped_parts: Sequence[tuple[int | None, str]] = ()
    tables: Sequence[Table] = ()
    ocr_spans: Sequence[tuple[int, int]] = ()
    omitted_texts: Sequence[OmittedText] = ()
    has_file_lines: bool = False
    members: Sequence[EmbeddedFile] = ()
    skipped_members: Sequence[tuple[str, str]] = ()  # Each a reason and a `Skipped.kind`.


@dataclass(frozen=True, slots=True)
class EmbeddedFile:
    """An archive member or attachment. Its name is at `start`, and its text at `text_start`."""

    name: str
    start: int
    text_start: int
    content: ParsedContent

    @property
    def end(self) -> int:
        return self.text_start + len(self.content.text)


_CHARACTER_REPLACEMENTS = {
    **dict(zip("ﬀﬁﬂﬃﬄﬅﬆ", ("ff", "fi", "fl", "ffi", "ffl", "st", "st"), strict=True)),
    **dict.fromkeys("\u2010\u2011", "-"),
    # Word puts a direction mark before the number of a cross-reference.
    **dict.fromkeys("\u200e\u200f", ""),
    # Word takes its bullets from the private use area of the Symbol and Wingdings fonts.
    **dict.fromkeys("\uf0a7\uf0b7\uf0d8\uf0fc", "•"),
    **dict.fromkeys("\x00\x01\x02\x03\x04\x05\x06\x07\x08\xad\u200b\u2060\ufeff\ufffe\uffff", ""),
}
_REPLACED_CHARACTERS = re.compile(f"[{''.join(_CHARACTER_REPLACEMENTS)}]")


def normalize_line(text: str) -> str:
    """Collapse whitespace to single spaces, expand ligatures and drop invisible characters."""
    if text.isascii() and text.isprintable() and "  " not in text:
        return text.strip()
    replaced = _REPLACED_CHARACTERS.sub(lambda match: _CHARACTER_REPLACEMENTS[match[0]], text)
    return " ".join(replaced.split())


def normalize_lines(text: str) -> str:
    """Apply `normalize_line` to each line of `text`, and drop empty lines."""
    if "\n" not in text:
        return normalize_line(text)
    return "\n".join(filter(None, map(normalize_line, text.split("\n"))))


_CONTEXT_CHARACTERS = 1000
_NEXT_PARAGRAPH = re.compile(r"\n\n(.{1,200})$", re.M)


class ContentWriter:
    """Builds a `ParsedContent`, tracking the offsets of headings, pages and tables.

    Text that is written while `is_ocr` is true is recorded in `ocr_spans`.
    """

    def __init__(self) -> None:
        self.skipped_parts: list[tuple[int | None, str]] = []
        self.skipped_members: list[tuple[str, str]] = []
        self._members: list[EmbeddedFile] = []
        self.is_ocr = False
        self.tables: list[Table] = []
        self._ocr_spans: list[tuple[int, int]] = []
        self._omitted_texts: list[OmittedText] = []
        self._parts: list[str] = []
        self.length = 0
        self._headings: list[Heading] = []
        self._page_starts: list[int] = []
        self._pending_page_count = 0

    def write(self, text: str, *, separator: str = "\n\n") -> None:
        """Append `text` after `separator`, unless it is empty."""
        if not text:
            return
        previous_end = self.length
        if self._parts:
            self._parts.append(separator)
            self.length += len(separator)
        self._flush_page_starts()
        self._parts.append(text)
        self.length += len(text)
        if self.is_ocr:
            is_adjacent = self._ocr_spans and self._ocr_spans[-1][1] == previous_end
            start = self._ocr_spans.pop()[0] if is_adjacent else self.length - len(text)
            self._ocr_spans.append((start, self.length))
        if self.length > limits.MAX_TEXT_CHARACTERS:
            limit = limits.MAX_TEXT_CHARACTERS
            raise DocumentParseError(f"exceeds the limit of {limit:,} characters. Split it.")

    def write_heading(self, text: str, level: int) -> None:
        if text := normalize_line(text):
            self.write(text)
            self._headings.append(Heading(self.length - len(text), level, text))

    def write_lines(self, lines: Iterable[str]) -> None:
        """Append `lines` as one block, such as a table."""
        for index, line in enumerate(filter(None, lines)):
            self.write(line, separator="\n" if index else "\n\n")

    def write_table(
        self,
        grid: Iterable[GridRow],
        *,
        caption: str | None = None,
        running_header: str = "",
        page_breaks: Sequence[int] = (),
        is_continuation: bool = False,
    ) -> None:
        """Append one line per row of `grid`, and record the table with its inferred structure.

        Args:
            grid: Rows of strings or `GridCell`s. An empty cell is "". As in HTML, a position that
                another cell's span covers has no item.
            caption: The declared title, which is written above the rows.
            running_header: The page header, which may state the unit. It is not written.
            page_breaks: The indexes of the rows before which `start_page` is called.
            is_continuation: Whether the rows continue the previous table after other text, and so
                take its title, unit and, if they have none, its column headers.
        """
        from leadline.documents.readers.table_columns import collapse_columns
        from leadline.documents.readers.table_writer import TableContext, TableWriter

        markup = GridMarkup()
        rows = enumerate(
            collapse_columns(list(iter_grid_rows(grid, markup, normalize_line)), markup)
        )
        caption = normalize_line(caption or "")
        context = TableContext(caption, running_header, page_breaks, is_continuation)
        TableWriter(self, markup, context).write_rows(item for item in rows if item[1])

    def get_preceding_lines(self) -> list[str]:
        """Return the last few lines that were written after the previous table."""
        available = self.length - (self.tables[-1].end if self.tables else 0)
        size = min(available, _CONTEXT_CHARACTERS)
        text = "".join(part[-size:] for part in self._parts[-12:])[-size:] if size else ""
        return list(filter(None, text.split("\n")))

    def write_content(self, content: ParsedContent, *, heading_offset: int = 0) -> None:
        """Append an embedded file without its pages, and its headings `heading_offset` deeper."""
        self.write(content.text)
        shift = self.length - len(content.text)
        self._headings += [
            Heading(x.start + shift, x.level + heading_offset, x.text) for x in content.headings
        ]
        self.tables += [
            replace(x, start=x.start + shift, end=x.end + shift) for x in content.tables
        ]
        self._ocr_spans += [(start + shift, end + shift) for start, end in content.ocr_spans]
        self._omitted_texts += [replace(x, page=None) for x in content.omitted_texts]

    def write_member(self, name: str, content: ParsedContent) -> None:
        """Append `name`, then `content`, whose outline and pages stay separate."""
        self.write(name)
        start = self.length - len(name)
        self.write_content(replace(content, headings=(), omitted_texts=()))
        self._members.append(EmbeddedFile(name, start, self.length - len(content.text), content))

    def count_omitted_text(self, kind: OmissionKind, text: str, page: int | None = None) -> None:
        """Count `text`, which is left out, for the note of that `kind` in `Document.skipped`."""
        if word_count := len(text.split()):
            self._omitted_texts.append(OmittedText(kind, word_count, page))

    def add_skipped_part(self, reason: str) -> None:
        """List `reason` for the current page, if there is one, unless it was just listed."""
        part = len(self._page_starts) + self._pending_page_count or None, reason
        if part not in self.skipped_parts[-3:]:
            self.skipped_parts.append(part)

    def start_page(self) -> None:
        """Start a page at the next text that is written."""
        self._pending_page_count += 1

    def build_content(self, *, is_prose: bool = True) -> ParsedContent:
        self._flush_page_starts()
        text = "".join(self._parts)
        return ParsedContent(
            text,
            self._headings,
            is_prose,
            self._page_starts,
            skipped_parts=self.skipped_parts,
            tables=_apply_trailing_units(self.tables, text),
            ocr_spans=self._ocr_spans,
            omitted_texts=self._omitted_texts,
            members=self._members,
            skipped_members=self.skipped_members,
        )

    def _flush_page_starts(self) -> None:
        if self._pending_page_count:
            self._page_starts += [self.length] * self._pending_page_count
            self._pending_page_count = 0


def _apply_trailing_units(tables: list[Table], text: str) -> list[Table]:
    """Give a table without a scale the unit note directly below it, unless a table follows that."""
    if not tables:
        return tables
    from leadline.core.table_units import find_unit
    from leadline.documents.readers.table_cells import is_unit_note

    result: list[Table] = []
    next_starts = [*(table.start for table in tables[1:]), len(text) + 3]
    for table, next_start in zip(tables, next_starts, strict=True):
        note = _NEXT_PARAGRAPH.match(text, table.end)
        if table.scale == 1 and note and note.end() + 2 < next_start and is_unit_note(note[1]):
            result.append(replace(table, unit=find_unit(note[1])))
        elif table.is_continuation and table.unit is None:
            result.append(replace(table, unit=result[-1].unit))
        else:
            result.append(table)
    return result
