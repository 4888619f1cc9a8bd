"""Decode bytes as UTF-8, as a stated encoding, or as the encoding that chardet detects."""

import codecs
import re
from contextlib import suppress

from leadline.core.errors import InputError
from leadline.documents.readers.base import DocumentParseError

_HEAD_BYTES = 8192
_WIDE_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_MAX_UNDECODABLE_FRACTION = 0.01
# chardet's other candidates are rare, and they win on short texts by chance.
_CANDIDATE_ENCODINGS = (
    *("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *(f"cp{number}" for number in (874, 932, 949, *range(1250, 1259))),
    *("big5hkscs", "euc_jis_2004", "gb18030", "iso2022_jp_2", "iso2022_jp_ext"),
    *("iso8859-2", "koi8-r", "koi8-u"),
)
_MIN_CONFIDENCE = 0.1
_NON_ASCII_LINE_END = re.compile(rb"[\x1b\x80-\xff][^\r\n]*")
_MAX_CONTEXT_BYTES = 200
_MAX_UNSAMPLED_BYTES = 16_384


def decode_bytes(
    data: bytes, encoding: str | None, charset: str | None, warnings: list[str]
) -> str:
    """Decode `data`. UTF-8 and a byte order mark take precedence over the other arguments.

    `encoding` is the caller's Python codec. `charset` is the label that the file declares, which
    is ignored if it does not decode `data`. An uncertain detection is appended to `warnings`.
    """
    if encoding:
        _validate_encoding(encoding)
    # ISO-2022-JP, and UTF-16 in some scripts, are also valid UTF-8.
    is_iso2022 = b"\x1b" in data and b"\x1b$B" in data and data.isascii()
    if not is_iso2022 and not _has_many_nul_bytes(data):
        with suppress(UnicodeDecodeError):
            return data.decode()
    if is_iso2022 or data.startswith(_WIDE_BOMS):
        encoding = charset = None
    if charset and not encoding and (codec := lookup_charset(charset)):
        with suppress(UnicodeDecodeError):
            return data.decode(codec)
    codec, confidence = (encoding, 1.0) if encoding else _detect_encoding(data)
    if not codec or (not encoding and not codec.startswith("utf") and _is_damaged_utf8(data)):
        raise DocumentParseError(
            'is in no recognized encoding. Set `encoding`; "utf-8" accepts a few invalid bytes.'
        )
    text = data.decode(codec, "replace")
    if text.count("\ufffd") > _MAX_UNDECODABLE_FRACTION * len(text):
        raise DocumentParseError(f"is not {codec} text. Set another `encoding`.")
    # A guess that agrees with cp1252, the most common legacy encoding, needs no warning.
    if confidence < _MIN_CONFIDENCE and text != data.decode("cp1252", "replace"):
        warnings.append(
            f"was read as {codec} on weak evidence, so characters may be wrong. Set `encoding`."
        )
    return text


def lookup_charset(label: str) -> str | None:
    """Return the Python codec that browsers use for `label`, such as cp932 for Shift_JIS."""
    import webencodings

    encoding = webencodings.lookup(label)
    if encoding is None and re.fullmatch(r"cp(?:\d{3}|65001)", label):  # From Outlook.
        with suppress(LookupError):
            return codecs.lookup(label).name
    if encoding is None or encoding.name in ("replacement", "x-user-defined"):
        return None
    # WHATWG decodes GBK as GB18030. Mailers label any unknown bytes as ASCII.
    codec = "gb18030" if encoding.name == "gbk" else str(encoding.codec_info.name)
    return None if "ascii" in label.lower() or codec.startswith("utf-16") else codec


def _detect_encoding(data: bytes) -> tuple[str | None, float]:
    """Return the codec that chardet detects, or None for binary data, and its confidence."""
    import chardet

    is_wide = data.startswith(_WIDE_BOMS) or _has_many_nul_bytes(data)
    result = chardet.detect(
        data if is_wide else _sample_non_ascii_lines(data, chardet.DEFAULT_MAX_BYTES),
        prefer_superset=True,
        compat_names=False,
        include_encodings=_CANDIDATE_ENCODINGS,
    )
    return result["encoding"], result["confidence"]


def is_binary(data: bytes, encoding: str | None) -> bool:
    """Return whether `data` has many NUL bytes, and is neither UTF-16 nor UTF-32."""
    if not _has_many_nul_bytes(data) or re.match(r"utf[-_]?(16|32)", encoding or "", re.I):
        return False
    return not (_detect_encoding(data)[0] or "").startswith(("utf-16", "utf-32"))


def _has_many_nul_bytes(data: bytes) -> bool:
    # Text may contain a few NUL bytes, and trailing ones are padding.
    head = data[:_HEAD_BYTES]
    return b"\0" in head and (head.rstrip(b"\0") or head).count(0) > 1 + len(head) // 1000


def _sample_non_ascii_lines(data: bytes, max_bytes: int) -> bytes:
    """Select the lines that distinguish encodings, which a long table of numbers would dilute."""
    if len(data) <= _MAX_UNSAMPLED_BYTES:
        return data.replace(b"\0", b"")
    sample, end = bytearray(), 0
    for match in _NON_ASCII_LINE_END.finditer(data):
        context = data[max(end, match.start() - _MAX_CONTEXT_BYTES) : match.start()]
        sample += context.rpartition(b"\n")[2] + match[0][:max_bytes] + b"\n"
        end = match.end()
        if len(sample) >= max_bytes:
            break
    return bytes(sample).replace(b"\0", b"")


def _is_damaged_utf8(data: bytes) -> bool:
    text = data.decode(errors="replace")
    non_ascii_count = len(text) - len(text.encode("ascii", "ignore"))
    return 3 * text.count("\ufffd") < non_ascii_count


def _validate_encoding(encoding: str) -> None:
    try:
        b"text".decode(encoding, "replace")
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"`encoding` must be a text encoding such as cp1251 or gb18030, got {encoding!r}."
        ) from error
