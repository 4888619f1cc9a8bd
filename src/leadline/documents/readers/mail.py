"""Read e-mail, mbox and MHTML files. Each subject is a heading, and attachments follow it."""

import mimetypes
import re
from collections.abc import Iterator
from dataclasses import replace
from email import message_from_bytes, policy
from email.errors import CloseBoundaryNotFoundDefect
from email.message import EmailMessage
from typing import cast

from leadline.core.errors import InputError
from leadline.documents.readers import html
from leadline.documents.readers.base import (
    ContentWriter,
    DocumentParseError,
    InputFile,
    ParsedContent,
    build_corruption_error,
    check_markup_size,
    normalize_line,
)
from leadline.documents.readers.members import write_member

_ENVELOPE = re.compile(rb"^From \S++ ++\w{3} \w{3} [ \d]?\d \d\d:\d\d.*\n", re.M)
_SIGNATURE_SEPARATOR = "-- "
_VISIBLE_HEADERS = ("From", "To", "Cc", "Date")
_BODY_CONTENT_TYPES = ("text/plain", "text/html")


def read_mail(file: InputFile) -> ParsedContent:
    writer = ContentWriter()
    data = file.data.removeprefix(b"\xef\xbb\xbf").lstrip()
    messages = _ENVELOPE.split(data)[1:] if _ENVELOPE.match(data) else [data]
    for count, raw in enumerate(messages, 1):
        try:
            _write_raw(writer, raw, file, f"message {count}/" if len(messages) > 1 else "")
        except DocumentParseError as parse_error:
            if len(messages) == 1:
                raise
            writer.skipped_parts.append((None, f"message {count} {parse_error}"))
    return writer.build_content()


def _write_raw(writer: ContentWriter, raw: bytes, file: InputFile, name_prefix: str) -> None:
    check_markup_size(len(raw))
    try:
        _write_message(writer, message_from_bytes(raw, policy=policy.default), file, name_prefix)
    except InputError:
        raise
    except (LookupError, AttributeError, TypeError, ValueError) as error:
        # The header parser fails on some malformed fields.
        raise build_corruption_error("not a valid e-mail") from error


def _write_message(
    writer: ContentWriter, message: EmailMessage, file: InputFile, name_prefix: str
) -> None:
    writer.write_heading(_get_header(message, "Subject"), 1)
    if "To" in message or message.get_content_type() != "multipart/related":  # Not a saved page.
        writer.write_lines(
            f"{name}: {text}" for name in _VISIBLE_HEADERS if (text := _get_header(message, name))
        )
    attachments = []
    for part in _iter_visible_parts(message):
        kind = part.get_content_type()
        if kind == "message/rfc822":
            for forwarded in _get_subparts(part):
                _write_message(writer, forwarded, file, name_prefix)
        elif kind in _BODY_CONTENT_TYPES and not part.is_attachment():
            _write_body(writer, part, file)
        elif part.is_attachment() or part.get_content_maintype() != "image":
            attachments.append(part)
    for part in attachments:
        _write_attachment(writer, part, file, name_prefix)
    if any(isinstance(x, CloseBoundaryNotFoundDefect) for x in message.defects):
        writer.skipped_parts.append((None, "is truncated. Download or save it again."))


def _get_header(message: EmailMessage, name: str) -> str:
    """Return a header as unstructured text, since parsing drops malformed addresses and dates."""
    raw = next((text for key, text in message.raw_items() if key.lower() == name.lower()), "")
    return normalize_line(str(policy.default.header_fetch_parse("unstructured", raw[:10_000])))


def _iter_visible_parts(part: EmailMessage) -> Iterator[EmailMessage]:
    """Yield the parts that a mail client displays: the last alternative, and no page resources."""
    if part.get_content_maintype() != "multipart" or not part.is_multipart():
        if "signature" not in part.get_content_subtype():
            yield part
        return
    children = _get_subparts(part)
    if part.get_content_subtype() == "alternative":
        readable = [
            x for x in children if x.is_multipart() or x.get_content_type() in _BODY_CONTENT_TYPES
        ]
        children = readable[-1:]
    elif part.get_content_subtype() == "related":
        start = str(part.get_param("start", "")).strip("<> ")
        roots = [
            x for x in children if start and _get_header(x, "Content-ID").strip("<> ") == start
        ]
        root = (roots or children)[:1]
        children = root + [x for x in children if x not in root and _is_related_document(x)]
    for child in children:
        yield from _iter_visible_parts(child)


def _get_subparts(part: EmailMessage) -> list[EmailMessage]:
    return cast(list[EmailMessage], part.get_payload())


def _is_related_document(part: EmailMessage) -> bool:
    """Return whether `part` is an attachment rather than a resource of the page."""
    is_application = part.get_content_maintype() == "application"
    return part.is_attachment() or (is_application and part.get_filename() is not None)


def _write_body(writer: ContentWriter, part: EmailMessage, file: InputFile) -> None:
    if not (data := cast(bytes, part.get_payload(decode=True))):
        return
    body, declared = replace(file, data=data), part.get_content_charset()
    if part.get_content_subtype() == "html":
        html.write_page(writer, body.decode_text(declared) if declared else html.decode_html(body))
        return
    text = body.decode_text(declared)
    if str(part.get_param("format")).lower() == "flowed":
        text = _unwrap_flowed_text(text, str(part.get_param("delsp")).lower() == "yes")
    writer.write(text.strip())


def _unwrap_flowed_text(text: str, deletes_space: bool) -> str:
    """Join each line that ends with a space to the next one of equal quote depth (RFC 3676)."""
    parts: list[str] = []
    flowed_depth = None
    for line in text.split("\n"):
        depth = len(line) - len(line := line.lstrip(">"))
        line = line.removeprefix(" ")
        if depth != flowed_depth or line == _SIGNATURE_SEPARATOR:
            parts.append(f"\n{'>' * depth} " if depth else "\n")
        is_flowed = line.endswith(" ") and line != _SIGNATURE_SEPARATOR
        parts.append(line[:-1] if is_flowed and deletes_space else line)
        flowed_depth = depth if is_flowed else None
    return "".join(parts)


def _write_attachment(
    writer: ContentWriter, part: EmailMessage, file: InputFile, name_prefix: str
) -> None:
    kind = part.get_content_type()
    name = part.get_filename() or f"attachment{mimetypes.guess_extension(kind) or ''}"
    if part.is_multipart():  # A delivery report consists of header blocks.
        data = b"".join(block.as_bytes() for block in _get_subparts(part))
    else:
        data = cast(bytes, part.get_payload(decode=True))

    def load_data() -> bytes:
        # Some mailers declare a charset for a PDF or ZIP file too.
        is_text = part.get_content_maintype() == "text" and not data.startswith((b"%PDF", b"PK"))
        if is_text and (charset := part.get_content_charset()):
            return replace(file, data=data).decode_text(charset).encode()
        return data

    write_member(writer, file, name_prefix + name, len(data), load_data)
