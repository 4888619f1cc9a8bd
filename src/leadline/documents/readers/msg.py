"""Read Outlook MSG files, which store MAPI properties as OLE streams ([MS-OXMSG])."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from functools import partial
from typing import Any

from leadline.documents.readers import html, rtf
from leadline.documents.readers.base import (
    ContentWriter,
    DocumentParseError,
    InputFile,
    ParsedContent,
    build_corruption_error,
    check_markup_size,
    normalize_line,
)
from leadline.documents.readers.members import write_member, write_parsed_member
from leadline.documents.readers.ole import open_ole_file

_SUBJECT, _SUBMIT_TIME, _DELIVERY_TIME = 0x0037, 0x0039, 0x0E06
_SENDER_NAME, _SENDER_ADDRESSES = 0x0C1A, (0x5D01, 0x0C1F)
_DISPLAY_NAME, _RECIPIENT_ADDRESSES, _RECIPIENT_TYPE = 0x3001, (0x39FE, 0x3003), 0x0C15
_DISPLAY_TO, _DISPLAY_CC = 0x0E04, 0x0E03
_TEXT_BODY, _RTF_BODY, _HTML_BODY = 0x1000, 0x1009, 0x1013
_MESSAGE_CODE_PAGE, _INTERNET_CODE_PAGE = 0x3FFD, 0x3FDE
_FILE_NAMES, _CONTENT_ID = (0x3707, 0x3704, _DISPLAY_NAME), 0x3712
_ATTACHED_DATA, _ATTACHED_MESSAGE = "__substg1.0_37010102", "__substg1.0_3701000d"
# The size of the header of the property stream.
_ROOT_HEADER_BYTES, _EMBEDDED_HEADER_BYTES, _CHILD_HEADER_BYTES = 32, 24, 8
_PROPERTY = struct.Struct("<2xH4xQ")
_FILETIME_EPOCH = datetime(1601, 1, 1, tzinfo=UTC)
_IMAGE_NAME = re.compile(r"\.(?:png|jpe?g|gif|bmp|[ew]m[fz])\Z", re.I)


def read_msg(file: InputFile) -> ParsedContent:
    with open_ole_file(file.data) as ole:
        return _read_message(file, _Storage(ole, ole.root, [], _ROOT_HEADER_BYTES, file))


class _Storage:
    """The properties of one message, recipient or attachment."""

    def __init__(
        self, ole: Any, entry: Any, path: list[str], header_bytes: int, file: InputFile
    ) -> None:
        self._ole, self._path, self._file = ole, path, file
        self.entries: dict[str, Any] = {child.name.lower(): child for child in entry.kids}
        records = self.read_stream("__properties_version1.0")[header_bytes:]
        records = records[: len(records) - len(records) % _PROPERTY.size]
        self.numbers: dict[int, int] = dict(_PROPERTY.iter_unpack(records))
        self.charset = self.get_charset(_MESSAGE_CODE_PAGE) or self.get_charset(_INTERNET_CODE_PAGE)

    def get_charset(self, property_id: int) -> str | None:
        return rtf.get_code_page_codec(self.numbers.get(property_id, 0) & 0xFFFFFFFF)

    def read_stream(self, name: str) -> bytes:
        if name not in self.entries:
            return b""
        if self.entries[name].size > len(self._file.data):
            raise build_corruption_error("a stream is longer than the file")
        data: bytes = self._ole.openstream([*self._path, name]).read()
        if len(data) < self.entries[name].size:
            raise build_corruption_error("a stream is incomplete")
        return data

    def read_property(self, property_id: int, value_type: str = "0102") -> bytes:
        return self.read_stream(f"__substg1.0_{property_id:04x}{value_type}")

    def read_text(self, *property_ids: int) -> str:
        """Return the first of the string properties that is not empty."""
        for property_id in property_ids:
            if data := self.read_property(property_id, "001f"):
                return data.decode("utf-16-le", "replace").rstrip("\0").replace("\r\n", "\n")
            if data := self.read_property(property_id, "001e").rstrip(b"\0"):
                return replace(self._file, data=data).decode_text(self.charset)
        return ""

    def open_child(self, name: str, header_bytes: int = _CHILD_HEADER_BYTES) -> _Storage:
        path = [*self._path, name]
        child = _Storage(self._ole, self.entries[name], path, header_bytes, self._file)
        child.charset = child.charset or self.charset
        return child

    def iter_children(self, prefix: str) -> Iterator[_Storage]:
        return (self.open_child(name) for name in sorted(self.entries) if name.startswith(prefix))


def _read_message(file: InputFile, message: _Storage) -> ParsedContent:
    writer = ContentWriter()
    writer.write_heading(message.read_text(_SUBJECT), 1)
    writer.write_lines(
        f"{name}: {normalize_line(text)}" for name, text in _read_headers(message).items() if text
    )
    markup = _write_body(writer, file, message)
    for attachment in message.iter_children("__attach_version1.0_"):
        name = attachment.read_text(*_FILE_NAMES) or "attachment"
        content_id = attachment.read_text(_CONTENT_ID)
        if content_id and f"cid:{content_id}" in markup and _IMAGE_NAME.search(name):
            continue  # A picture within the body, as in a MIME message.
        if _ATTACHED_MESSAGE in attachment.entries:
            parse = partial(_read_embedded_message, file, attachment)
            write_parsed_member(writer, file, name, 0, parse)
        else:
            size_bytes = getattr(attachment.entries.get(_ATTACHED_DATA), "size", 0)
            load = partial(attachment.read_stream, _ATTACHED_DATA)
            write_member(writer, file, name, size_bytes, load)
    return writer.build_content()


def _read_embedded_message(file: InputFile, attachment: _Storage) -> ParsedContent:
    message = attachment.open_child(_ATTACHED_MESSAGE, _EMBEDDED_HEADER_BYTES)
    if not message.numbers:
        raise DocumentParseError("is an embedded object. Save it as a separate file.")
    return _read_message(replace(file, depth=file.depth + 1), message)


def _read_headers(message: _Storage) -> dict[str, str]:
    recipients: dict[int, list[str]] = {1: [], 2: []}
    for recipient in message.iter_children("__recip_version1.0_"):
        address = _format_address(recipient, _DISPLAY_NAME, _RECIPIENT_ADDRESSES)
        recipients.setdefault(recipient.numbers.get(_RECIPIENT_TYPE, 1) & 3, []).append(address)
    date = ""
    if ticks := message.numbers.get(_SUBMIT_TIME) or message.numbers.get(_DELIVERY_TIME):
        with suppress(OverflowError):
            date = format_datetime(_FILETIME_EPOCH + timedelta(microseconds=ticks // 10))
    return {
        "From": _format_address(message, _SENDER_NAME, _SENDER_ADDRESSES),
        "To": ", ".join(recipients[1]) or message.read_text(_DISPLAY_TO),
        "Cc": ", ".join(recipients[2]) or message.read_text(_DISPLAY_CC),
        "Date": date,
    }


def _format_address(storage: _Storage, name_id: int, address_ids: tuple[int, ...]) -> str:
    name, address = storage.read_text(name_id), storage.read_text(*address_ids)
    if "@" not in address or address == name:  # Exchange stores a directory path instead.
        return name
    return f"{name} <{address}>" if name else address


def _write_body(writer: ContentWriter, file: InputFile, message: _Storage) -> str:
    """Write the body from the first of HTML, RTF and plain text. Return its HTML, if any."""
    markup = message.read_text(_HTML_BODY)
    if data := message.read_property(_HTML_BODY):
        charset = message.get_charset(_INTERNET_CODE_PAGE)
        body = replace(file, data=data)
        markup = body.decode_text(charset) if charset else html.decode_html(body)
    elif not markup and (data := _decompress_rtf(message.read_property(_RTF_BODY))):
        if b"\\fromhtml" in data[:200]:
            markup = rtf.extract_encapsulated_html(data)
        elif b"\\fromtext" not in data[:200] or not message.read_text(_TEXT_BODY):
            rtf.write_rtf(writer, data)
            return ""
    if markup:
        check_markup_size(len(markup))
        html.write_page(writer, markup)
    else:
        writer.write(message.read_text(_TEXT_BODY).strip())
    return markup


def _decompress_rtf(data: bytes) -> bytes:
    """Return the RTF body, or b"" if it is absent or damaged, since the plain text remains."""
    import compressed_rtf

    check_markup_size(8 * len(data))  # The highest ratio of this compression.
    with suppress(Exception):  # The library raises no narrower type.
        return bytes(compressed_rtf.decompress(data))
    return b""
