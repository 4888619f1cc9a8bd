"""Read the files inside another file: the members of a ZIP archive, and attachments."""

import io
import posixpath
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from leadline.documents import limits
from leadline.documents.credentials import is_credential_member
from leadline.documents.readers import parse_file
from leadline.documents.readers.archive import translate_errors
from leadline.documents.readers.base import (
    ContentWriter,
    DocumentParseError,
    InputFile,
    ParsedContent,
    build_nesting_error,
    normalize_line,
)
from leadline.documents.readers.omissions import build_omission_notes
from leadline.documents.walk import classify_entry

_EXCLUSION_REASONS = {
    "ignored": "excluded as a hidden or system file. Extract it and name it to read it.",
    "dependency": "excluded as a dependency tree. Extract it and name it to read it.",
    "credential": "excluded as a key or credential. Extract it and name it to read it.",
}
_ENCRYPTED_MESSAGE = "is encrypted. Extract it, and open it with its password."
_MAX_NAME_CHARACTERS = 200
_MAX_QUOTED_REASONS = 3
_ENCRYPTED_FLAG, _UTF8_NAME_FLAG = 0x1, 0x800
_COMPRESSION_METHODS = {
    zipfile.ZIP_STORED,
    zipfile.ZIP_DEFLATED,
    zipfile.ZIP_BZIP2,
    zipfile.ZIP_LZMA,
}
_SYMLINK_MODE = 0o12


def read_zip(file: InputFile) -> ParsedContent:
    """Read each member in the order of its path, without writing anything to disk."""
    with translate_errors():
        archive = zipfile.ZipFile(io.BytesIO(file.data))
    entries = [(_decode_name(x, file.encoding), x) for x in archive.infolist() if not x.is_dir()]
    entries.sort(key=lambda entry: entry[0].split("/"))
    exclusions = list(_iter_exclusions([name for name, _ in entries]))
    selected = [entry for entry, rule in zip(entries, exclusions, strict=True) if rule is None]
    file.budget.check(len(selected), sum(info.file_size for _, info in selected))
    writer = ContentWriter()
    for name, info in selected:
        write_member(writer, file, name, info.file_size, partial(_extract_member, archive, info))
    for path, kind in dict.fromkeys(filter(None, exclusions)):
        writer.skipped_members.append((f"{_format_name(path)}: {_EXCLUSION_REASONS[kind]}", kind))
    content = writer.build_content(is_prose=False)
    if not content.text:
        causes = " ".join(reason for reason, _ in writer.skipped_members[:_MAX_QUOTED_REASONS])
        is_encrypted = any(kind == "encrypted" for _, kind in writer.skipped_members)
        raise DocumentParseError(
            f"contains no readable file. {causes or 'Check that it is the right archive.'}",
            kind="encrypted" if is_encrypted else None,
        )
    return content


def write_member(
    writer: ContentWriter, parent: InputFile, name: str, size_bytes: int, load: Callable[[], bytes]
) -> None:
    """Write the file `name` of `parent`, whose bytes `load` returns, or record why it is unread."""

    def parse_member() -> ParsedContent:
        data = load()
        if is_credential_member(name, data):
            raise DocumentParseError(_EXCLUSION_REASONS["credential"], kind="credential")
        suffix = posixpath.splitext(name)[1].lower()
        # No password applies, since an index stores the text of a file that opens without one.
        file = InputFile(data, suffix, None, parent.encoding, parent.depth + 1, parent.budget)
        return parse_file(file)

    write_parsed_member(writer, parent, name, size_bytes, parse_member)


def write_parsed_member(
    writer: ContentWriter,
    parent: InputFile,
    name: str,
    size_bytes: int,
    parse: Callable[[], ParsedContent],
) -> None:
    """Write the content that `parse` returns as the member `name`, within the limits."""
    name = _format_name(name)
    try:
        if parent.depth >= limits.MAX_MEMBER_NESTING:
            raise DocumentParseError(
                f"is inside more than {limits.MAX_MEMBER_NESTING} archives or messages. Extract it."
            )
        parent.budget.reserve(1, size_bytes)
        try:
            content = parse()
        except RecursionError as error:
            raise build_nesting_error(limits.MAX_NESTING) from error
        if not content.text or content.text.isspace():
            raise DocumentParseError("contains no text. Check that it is the right file.")
    except DocumentParseError as error:
        reason = _ENCRYPTED_MESSAGE if error.kind == "encrypted" else error
        writer.skipped_members.append((f"{name}: {reason}", error.kind or "unreadable"))
        return
    writer.write_member(name, content)
    for page, part_reason in content.skipped_parts:
        location = f"{name}, page {page}" if page else name
        writer.skipped_members.append((f"{location}: {part_reason}", "unreadable"))
    writer.skipped_members += [(f"{name}/{text}", kind) for text, kind in content.skipped_members]
    notes = build_omission_notes(name, content.omitted_texts)
    writer.skipped_members += [(f"{name}: {note.reason}", note.kind) for note in notes]


def _format_name(name: str) -> str:
    name = normalize_line(name.encode(errors="replace").decode()) or "unnamed"
    return name if len(name) <= _MAX_NAME_CHARACTERS else f"…{name[-_MAX_NAME_CHARACTERS:]}"


def _decode_name(info: zipfile.ZipInfo, encoding: str | None) -> str:
    """Return the path of a member. macOS writes UTF-8 without the flag that declares it."""
    name = info.filename
    if not info.flag_bits & _UTF8_NAME_FLAG:
        for codec in ("utf-8", encoding or "cp437"):
            with suppress(UnicodeError, LookupError):
                name = name.encode("cp437").decode(codec)
                break
    return "/".join(x for x in name.replace("\\", "/").split("/") if x not in ("", ".", ".."))


def _iter_exclusions(paths: Sequence[str]) -> Iterator[tuple[str, str] | None]:
    """Yield for each of `paths` the path and kind by which a walk would exclude it, or None."""
    split_paths = [tuple(path.split("/", limits.MAX_NESTING)) for path in paths]
    children: defaultdict[tuple[str, ...], set[str]] = defaultdict(set)
    for parts in split_paths:
        for depth, name in enumerate(parts):
            children[parts[:depth]].add(name)
    for parts in split_paths:
        for depth, name in enumerate(parts):
            entry_names = children.get(parts[: depth + 1], set())
            if kind := classify_entry(name, entry_names, children[parts[:depth]]):
                yield "/".join(parts[: depth + 1]), kind
                break
        else:
            yield None


def _extract_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bytes:
    from lzma import LZMAError

    if info.flag_bits & _ENCRYPTED_FLAG:
        raise DocumentParseError(_ENCRYPTED_MESSAGE, kind="encrypted")
    if info.external_attr >> 28 == _SYMLINK_MODE:
        raise DocumentParseError("is a symbolic link, which is not followed.", kind="symlink")
    if info.compress_type not in _COMPRESSION_METHODS:
        raise DocumentParseError("is compressed with an unsupported method. Extract it.")
    with translate_errors(LZMAError), archive.open(info) as stream:
        return stream.read(info.file_size + 1)
