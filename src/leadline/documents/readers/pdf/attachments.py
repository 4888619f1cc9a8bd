"""Read a PDF together with the documents that are attached to it, as in a portfolio."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from leadline.documents import limits
from leadline.documents.isolation import WorkerCrashedError, run_isolated
from leadline.documents.readers.base import (
    ContentWriter,
    InputFile,
    ParsedContent,
    describe_skipped_attachment,
)
from leadline.documents.readers.pdf.reader import read_pdf

_REASON_PREFIX = describe_skipped_attachment("").partition("'")[0]


def read_pdf_with_attachments(file: InputFile) -> ParsedContent:
    """Append the attachments that `read_pdf` reports. One that cannot be loaded stays reported."""
    content = read_pdf(file)
    reasons = {reason for _, reason in content.skipped_parts if reason.startswith(_REASON_PREFIX)}
    if not reasons:
        return content
    from leadline.documents.readers.members import write_member

    attachments: list[tuple[str, bytes]] = []
    with suppress(WorkerCrashedError), closing(run_isolated(__name__, [(file, reasons)])) as parts:
        attachments.extend(parts)
    writer = ContentWriter()
    writer.write_content(content)
    for name, data in attachments:
        write_member(writer, file, name, len(data), partial(bytes, data))
    loaded_reasons = {describe_skipped_attachment(name) for name, _ in attachments}
    combined = writer.build_content()
    return replace(
        content,
        text=combined.text,
        tables=combined.tables,
        ocr_spans=combined.ocr_spans,
        members=combined.members,
        skipped_members=combined.skipped_members,
        skipped_parts=[part for part in content.skipped_parts if part[1] not in loaded_reasons],
    )


def iter_parts(file: InputFile, reasons: set[str]) -> Iterator[tuple[str, bytes]]:
    """Yield the name and bytes of each attachment in `reasons`. Runs in a worker process."""
    from pypdfium2 import PdfiumError

    from leadline.documents.readers.pdf.pages import open_pdf

    size_bytes = file.budget.size_bytes
    with closing(open_pdf(file)) as pdf:
        for index in range(min(pdf.count_attachments(), limits.MAX_MEMBER_COUNT)):
            with suppress(PdfiumError, UnicodeError):
                attachment = pdf.get_attachment(index)
                if describe_skipped_attachment(name := attachment.get_name()) in reasons:
                    data = bytes(attachment.get_data())
                    if (size_bytes := size_bytes + len(data)) > limits.MAX_UNPACKED_BYTES:
                        return
                    yield name, data
