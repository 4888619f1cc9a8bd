"""Detect a file's format and dispatch to its reader."""

import re
from dataclasses import replace
from importlib import import_module

from leadline.documents.readers.base import (
    DocumentParseError,
    InputFile,
    ParsedContent,
    build_corruption_error,
)
from leadline.documents.readers.decoding import is_binary

_CODE_SUFFIXES = (
    ".py .pyi .js .jsx .mjs .cjs .ts .tsx .java .kt .scala .go .rs .c .h .cc .cpp .hpp .cu .cs "
    ".swift .m .rb .php .pl .lua .r .jl .dart .ex .exs .hs .zig .sh .bash .zsh .ps1 .bat .sql "
    ".css .scss .vue .svelte .proto .tf .yaml .yml .toml .ini .cfg .conf .xml .svg .lock .log"
)
# Format: (module, function, suffixes). A format without suffixes is detected by content.
# A module is imported on first use, since some load large libraries.
_READERS = {
    "code": ("text", "read_source_code", _CODE_SUFFIXES),
    "csv": ("delimited", "read_csv", ".csv .tsv .tab .psv"),
    "doc": ("libreoffice", "read_doc", ""),
    "docx": ("docx", "read_docx", ""),
    "epub": ("epub", "read_epub", ""),
    "html": ("html", "read_html", ".html .htm .xhtml"),
    "image": ("image", "read_image", ""),
    "json": ("records", "read_json", ".json .jsonl .ndjson .geojson"),
    "latex": ("latex", "read_latex", ".tex .latex .ltx"),
    "mail": ("mail", "read_mail", ".eml .mbox .mht .mhtml"),
    "markdown": ("markdown", "read_markdown", ".md .markdown .mdown .mdx .qmd .rmd"),
    "msg": ("msg", "read_msg", ""),
    "notebook": ("markdown", "read_notebook", ".ipynb"),
    "odp": ("odf", "read_odp", ""),
    "ods": ("spreadsheets", "read_ods", ""),
    "odt": ("odf", "read_odt", ""),
    "pdf": ("pdf.attachments", "read_pdf_with_attachments", ""),
    "ppt": ("libreoffice", "read_ppt", ""),
    "pptx": ("pptx", "read_pptx", ""),
    "rtf": ("rtf", "read_rtf", ""),
    "text": ("text", "read_plain_text", ""),
    "xls": ("xls", "read_xls", ""),
    "xlsx": ("spreadsheets", "read_xlsx", ""),
    "zip": ("members", "read_zip", ""),
}
_FORMAT_BY_SUFFIX = {
    suffix: name for name, (_, _, suffixes) in _READERS.items() for suffix in suffixes.split()
}
_ZIP_SUFFIXES = (
    *(".docx", ".docm", ".xlsx", ".xlsm", ".pptx", ".pptm"),
    *(".epub", ".odp", ".ods", ".odt", ".zip"),
)
_FORMAT_BY_MIME_TYPE = {b"spreadsheet": "ods", b"text": "odt", b"presentation": "odp"}
_FORMAT_BY_OLE_STREAM = {"WordDocument": "doc", "PowerPoint Document": "ppt"}
_FORMAT_BY_OLE_STREAM |= {"Workbook": "xls", "Book": "xls", "__properties_version1.0": "msg"}
_FORMAT_BY_ZIP_PART = {
    "word/document": "docx",
    "xl/workbook.xml": "xlsx",
    "ppt/presentation": "pptx",
    "META-INF/container.xml": "epub",
}

IMAGE_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ARCHIVE_MESSAGE = "is an archive. Unpack it and pass the directory."
_UNSUPPORTED_SIGNATURES = {
    b"GIF89a": "is a GIF image, which is not supported. Save it as PNG.",
    b"\x1f\x8b": _ARCHIVE_MESSAGE,
    b"7z\xbc\xaf": _ARCHIVE_MESSAGE,
    b"Rar!\x1a": _ARCHIVE_MESSAGE,
    b"\xfd7zXZ": _ARCHIVE_MESSAGE,
    b"version https://git-lfs": "is a Git LFS pointer, not the file. Run: git lfs pull",
}
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_HTML_PREFIX = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype )?html", re.I)
# Files in a maildir have no suffix, and wikis export MHTML pages as ".doc".
_MIME_HEADERS = re.compile(rb"(?:From .*\n)?(?:[\w-]++:.*\n(?:[ \t].*\n)*+)*?MIME-Version:", re.I)


def parse_file(file: InputFile, format_name: str | None = None) -> ParsedContent:
    """Parse `file` with the reader for `format_name`, which is detected by default."""
    module, function, _ = _READERS[format_name or _detect_format(file)]
    content: ParsedContent = getattr(import_module(f"{__name__}.{module}"), function)(file)
    if file.warnings:
        warnings = [(None, reason) for reason in dict.fromkeys(file.warnings)]
        return replace(content, skipped_parts=[*content.skipped_parts, *warnings])
    return content


def _detect_format(file: InputFile) -> str:
    head = file.data[:8192]
    if not head:
        raise DocumentParseError("is empty. Check that it was saved or downloaded in full.")
    if head.startswith(b"%PDF-") or (file.suffix == ".pdf" and b"%PDF-" in head):
        return "pdf"
    if head.startswith(IMAGE_SIGNATURES):
        return "image"
    if head.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{\\rtf"):
        return "rtf"
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _detect_zip_format(file)
    if head.startswith(_OLE_SIGNATURE):
        return _detect_ole_format(file)
    for signature, reason in _UNSUPPORTED_SIGNATURES.items():
        if head.startswith(signature):
            raise DocumentParseError(reason)
    is_html = _HTML_PREFIX.match(head)
    if file.suffix in (".pdf", *_ZIP_SUFFIXES):
        # The usual cause is a download that returned a login page.
        prefix = "a web page, " if is_html else ""
        raise build_corruption_error(f"{prefix}not a {file.suffix} file inside")
    if is_binary(head, file.encoding):
        raise DocumentParseError(
            "is in an unsupported binary format. Convert it to PDF or text; "
            'for UTF-16 without a byte order mark, use `encoding="utf-16-le"`.'
        )
    if file.suffix in _FORMAT_BY_SUFFIX:
        return _FORMAT_BY_SUFFIX[file.suffix]
    if file.suffix != ".txt" and (is_html or _MIME_HEADERS.match(head)):
        return "html" if is_html else "mail"
    return "text"


def _detect_zip_format(file: InputFile) -> str:
    from leadline.documents.readers.archive import ZipPackage

    archive = ZipPackage(file.data)
    names = archive.names
    formats = [
        name
        for part, name in _FORMAT_BY_ZIP_PART.items()
        if any(x.startswith(part.lower()) and x.endswith(".xml") for x in names)
    ]
    if "mimetype" in archive:
        mime_type = archive.read("mimetype")
        formats += [
            x for kind, x in _FORMAT_BY_MIME_TYPE.items() if b"document." + kind in mime_type
        ]
    if formats:
        if file.depth:
            file.budget.reserve(0, max(archive.declared_bytes - len(file.data), 0))
        return formats[0]
    if file.suffix in (".zip", ""):
        return "zip"
    if file.suffix in _ZIP_SUFFIXES:
        raise build_corruption_error("its main part is missing")
    raise DocumentParseError("is in an unsupported format. Save it as DOCX, XLSX, PPTX or PDF.")


def _detect_ole_format(file: InputFile) -> str:
    """Distinguish the formats that use OLE by their root streams, since they embed each other."""
    from leadline.documents.readers.ole import open_ole_file

    is_encrypted = "EncryptedPackage".encode("utf-16-le") in file.data
    if is_encrypted and "__substg1.0_".encode("utf-16-le") not in file.data:
        raise DocumentParseError(
            "is encrypted, and only PDFs can be opened with a password. Save a copy without one.",
            kind="encrypted",
        )
    if file.suffix in (".xls", ".xlt"):
        return "xls"
    with open_ole_file(file.data) as ole:
        for stream, name in _FORMAT_BY_OLE_STREAM.items():
            if ole.exists(stream):
                return name
    raise DocumentParseError("is in an unsupported old Office format. Save it as DOCX or PDF.")
