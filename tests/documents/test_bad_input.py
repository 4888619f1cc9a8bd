import io
import random
import re
import zipfile
from contextlib import suppress

import pytest

from leadline.core.errors import UnreadableError
from leadline.documents import limits, read_bytes, read_document
from tests.documents import samples
from tests.documents.samples import build_docx, build_paragraph, build_zip, extract_text, to_bytes

ODS_MIME = "application/vnd.oasis.opendocument.spreadsheet"
OLE_FILE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)


@pytest.fixture(scope="module")
def files():
    return {
        "a.pdf": samples.build_pdf([(700, "Pay in May.")]),
        "a.docx": build_docx(build_paragraph("Pay in May.")),
        "a.xlsx": to_bytes(samples.build_workbook(S=[["Pay in May.", 2]])),
        "a.pptx": to_bytes(samples.build_slides(("Terms", "Pay in May."))),
        "a.epub": samples.build_epub(["Pay in May."]),
    }


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.pdf", b"", "is empty"),
        ("a.txt", b" \n\n", "no text"),
        ("a.html", b"<script>app()</script>", "no text"),
        ("a.pdf", b"<!DOCTYPE html><p>Sign in", "a web page"),
        ("a.docx", b"plain words", "not a .docx file"),
        ("a.txt", b"\x7fELF\0\0\1", "binary"),
        ("a.txt", bytes(100), "binary"),
        ("a.png", b"\x89PNG\r\n", "not a valid image"),
        ("a.zip", build_zip({"a.txt": " "}), "no readable file. a.txt: contains no text"),
        ("a.odt", build_zip({"content.xml": ""}), "main part is missing"),
        ("a.rtf", b"{\\rtf1" + b"{" * 4000, "nested"),
        ("a.doc", OLE_FILE, "damaged"),
        ("a.xls", OLE_FILE, "damaged"),
        ("a.xlsx", OLE_FILE + "EncryptedPackage".encode("utf-16-le"), "encrypted"),
        ("a.pdf", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("a.docx", build_docx("<w:p>"), "invalid XML"),
        ("a.docx", build_docx("<w:sdt>" * 200 + "</w:sdt>" * 200), "nested"),
        ("a.json", b"[" * 200 + b"{}, 1" + b"]" * 200, "nested"),
        ("a.json", b"[" * 100_000, "nested"),
        ("a.html", b"<div>" * 20_000, "nested"),
        ("a.html", b"</div>" * 4000 + b"<center>" * 4000, "nested"),
        ("a.eml", b"Subject: =?utf-7?q?+2AA-?=\n\nHello", "not a valid e-mail"),
        ("a.msg", OLE_FILE + "__substg1.0_".encode("utf-16-le"), "damaged"),
        (
            "a.ods",
            build_zip({"mimetype": ODS_MIME, "META-INF/manifest.xml": "encryption-data"}),
            "encr",
        ),
        ("a.jar", build_zip({"word/notes.txt": "a"}), "unsupported"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_error_names_file_and_cause(name, data, cause):
    with pytest.raises(UnreadableError, match=f"^{name}: .*{cause}"):
        read_document(name, data)


def test_truncated_file_is_reported(files):
    for name, data in files.items():
        with pytest.raises(UnreadableError, match="truncated"):
            read_document(name, data[: len(data) // 2])


def test_content_signature_overrides_suffix(files):
    for data in files.values():
        assert "Pay in May." in extract_text("-", data)
        assert "Pay in May." in extract_text("misnamed.txt", data)
    assert extract_text("export.xls", "<html><table><tr><td>a<td>b") == "a | b"


def test_strict_ooxml_matches_transitional(files):
    transitional = re.compile(rb"http://schemas.openxmlformats.org/(\w+ml|officeDocument)/2006/")
    for name in ("a.docx", "a.xlsx", "a.pptx"):
        archive = zipfile.ZipFile(io.BytesIO(files[name]))
        parts = {
            part: transitional.sub(rb"http://purl.oclc.org/ooxml/\1/", archive.read(part))
            for part in archive.namelist()
        }
        assert extract_text(name.upper(), build_zip(parts)) == extract_text(name, files[name])


def corrupt_byte(data, rng):
    start = rng.randrange(len(data))
    return data[:start] + rng.choice([b"", b"9", b"x", b"-1", b"\xff"]) + data[start + 1 :]


def test_corruption_raises_only_unreadable_error(files):
    rng = random.Random(0)
    for name, data in files.items():
        damaged = [corrupt_byte(data, rng) for _ in range(60)]
        if name != "a.pdf":
            archive = zipfile.ZipFile(io.BytesIO(data))
            parts = {part: archive.read(part) for part in archive.namelist()}
            for part in rng.choices(list(parts), k=30):
                damaged.append(build_zip(parts | {part: corrupt_byte(parts[part], rng)}))
        for variant in damaged:
            with suppress(UnreadableError):
                assert read_document(name, variant).text


def test_oversized_file_is_rejected_before_reading(tmp_path):
    path = tmp_path / "huge.txt"
    with path.open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(UnreadableError, match="500 MB"):
        read_bytes("huge.txt", str(path))


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("MAX_UNPACKED_BYTES", "unpacks"),
        ("MAX_TREE_BYTES", "markup"),
        ("MAX_TEXT_CHARACTERS", "characters"),
    ],
)
def test_archive_over_size_limit_is_rejected(monkeypatch, limit, cause):
    monkeypatch.setattr(limits, limit, 10_000)
    with pytest.raises(UnreadableError, match=cause):
        extract_text("a.docx", build_docx(build_paragraph("a" * 20_000)))


def test_xml_entities_are_not_expanded():
    parts = {"word/document.xml": '<!DOCTYPE d [<!ENTITY a "aaaa">]><d><p><t>&a;</t></p></d>'}
    with pytest.raises(UnreadableError, match="entities"):
        extract_text("a.docx", build_zip(parts))
