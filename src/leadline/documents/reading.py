"""Read one file into a `Document`, or raise UnreadableError with the reason."""

import os
import sys
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from leadline.core.document import LINE_CHECKPOINT_CHARACTERS, Document, Layout, Skipped
from leadline.core.errors import UnreadableError
from leadline.documents import limits
from leadline.documents.file_status import is_pipe
from leadline.documents.ocr.session import configure_ocr
from leadline.documents.walk import DiscoveredFile, describe_os_error

# Increment this whenever a file's text or layout changes, so that indexes are rebuilt.
READER_VERSION = 11


def read_bytes(source: str, path: str | None) -> bytes:
    """Read the file at `path`, or standard input if it is None, up to MAX_FILE_BYTES."""
    try:
        if path is None:
            if sys.stdin is None or sys.stdin.isatty():
                raise UnreadableError(source, "nothing is piped in. Pipe a file, or name one.")
            data = sys.stdin.buffer.read(limits.MAX_FILE_BYTES + 1)
        else:
            with Path(path).open("rb") as file:
                size_bytes = os.fstat(file.fileno()).st_size
                _check_file_size(source, size_bytes)
                # A pipe reports no size.
                data = file.read(-1 if size_bytes else limits.MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UnreadableError(source, describe_os_error(error)) from error
    _check_file_size(source, len(data))
    return data


def read_document(
    source: str,
    data: bytes,
    *,
    password: str | None = None,
    encoding: str | None = None,
    outline: bool = True,
) -> Document:
    """Parse `data`, in the format that its first bytes or the suffix of `source` indicate.

    The options are those of `read_documents`. Raises UnreadableError if there is no text.
    """
    from leadline.documents.readers import parse_file
    from leadline.documents.readers.base import DocumentParseError, InputFile, build_nesting_error
    from leadline.documents.readers.omissions import build_omission_notes

    _check_file_size(source, len(data))
    file = InputFile(data, Path(source).suffix.lower(), password, encoding)
    try:
        content = parse_file(file)
        if not content.text or content.text.isspace():
            raise DocumentParseError("contains no text. Check that it is the right file.")
    except RecursionError as error:
        raise UnreadableError(source, str(build_nesting_error(limits.MAX_NESTING))) from error
    except DocumentParseError as parse_error:
        raise UnreadableError(source, str(parse_error), kind=parse_error.kind) from parse_error
    layout = Layout(tuple(content.page_starts), tuple(content.page_labels))
    layout = replace(layout, ocr_spans=tuple(content.ocr_spans), tables=tuple(content.tables))
    if content.has_file_lines:
        layout = replace(layout, line_checkpoints=_compute_line_checkpoints(content.text))
    if content.members:
        from leadline.documents.outline.members import iter_member_spans

        layout = replace(layout, members=tuple(iter_member_spans(content)))
    if outline:
        from leadline.documents.outline.members import build_outline

        sections, contents = build_outline(content)
        layout = replace(layout, sections=sections, contents=contents)
    skipped = tuple(Skipped(source, page, reason) for page, reason in content.skipped_parts)
    skipped += tuple(Skipped(source, None, *item) for item in content.skipped_members)
    notes = tuple(build_omission_notes(source, content.omitted_texts))
    return Document(source, content.text, layout, skipped + notes)


def read_storable_text(file: DiscoveredFile, encoding: str | None) -> str:
    """Return a file's text, or "" if it is unreadable or needs a password."""
    try:
        data = read_bytes(file.source, file.path)
        with configure_ocr(may_cache=not is_pipe(file.stat)):
            return read_document(file.source, data, encoding=encoding, outline=False).text
    except UnreadableError:
        return ""


def _compute_line_checkpoints(text: str) -> tuple[int, ...]:
    step = LINE_CHECKPOINT_CHARACTERS
    counts = (text.count("\n", end - step, end) for end in range(step, len(text), step))
    return tuple(accumulate(counts, initial=1))


def _check_file_size(source: str, size_bytes: int) -> None:
    if size_bytes > limits.MAX_FILE_BYTES:
        limit_mb = limits.MAX_FILE_BYTES // limits.MEGABYTE
        raise UnreadableError(source, f"exceeds the limit of {limit_mb} MB per file. Split it.")
