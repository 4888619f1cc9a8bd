import io
import zipfile
from email.message import EmailMessage

import pypdfium2
import pytest

from leadline import Corpus
from leadline.core.errors import UnreadableError
from leadline.documents import limits, read_document
from tests.documents.samples import build_pdf, build_zip, extract_text

CONTRACT = (
    "1. Term\n\nIt lasts a year.\n\n2. Fees\n\nThe fee is {}.\n\n3. Law\n\nFrench law applies."
)


def get_section_name(document, text):
    start = document.text.index(text)
    return document.get_passage(start, start + len(text)).section


def build_mail(**attachments):
    mail = EmailMessage()
    mail["Subject"] = "Offer"
    mail.set_content("See attached.")
    for name, data in attachments.items():
        mail.add_attachment(data, "application", "octet-stream", filename=name.replace("_", "."))
    return mail.as_bytes()


def test_passage_names_member_page_and_section():
    pdf = build_pdf([(700, "Cover.")], [(700, "Pay in May.")])
    members = {"b/new.txt": CONTRACT.format(7), "a.txt": CONTRACT.format(5)}
    members |= {"c.eml": build_mail(terms_pdf=pdf), "d.csv": "item,cost\nRent,40\nTea,2\n"}
    document = read_document("a.zip", build_zip(members))
    assert get_section_name(document, "The fee is 5") == "a.txt, 2 Fees"
    assert get_section_name(document, "The fee is 7") == "b/new.txt, 2 Fees"
    assert get_section_name(document, "See attached") == "c.eml, Offer"
    assert get_section_name(document, "Pay in May") == "c.eml/terms.pdf, page 2"
    assert document.find_cell(document.text.index("40")).text == "40"


def test_member_name_is_stored_in_index(tmp_path):
    pdf = build_pdf([(700, "Cover.")], [(700, "Pay in May.")])
    (path := tmp_path / "a.zip").write_bytes(data := build_zip({"terms.pdf": pdf}))
    with Corpus.open([path], fast=True) as corpus:
        stored = corpus.create_snapshot().get_passage(str(path), 20, 25)
    assert stored.section == read_document("a.zip", data).get_passage(20, 25).section
    assert stored.section == "terms.pdf, page 2"


def test_excluded_and_unreadable_members_are_named():
    members = dict.fromkeys(
        ["ok.txt", "__MACOSX/._a", "__MACOSX/._b", "x/node_modules/a.js", "id_rsa"], "text"
    )
    members |= {"env/pyvenv.cfg": "a", "in.zip": build_zip({"a.txt": "a", "bad.pdf": "b"})}
    members |= {"notes.txt": "ghp_" + "Zq8Lm3Vt9Kp2Xw7Rb4Nc6Hd1Jf5Gs0YaEuIo"}
    document = read_document("a.zip", build_zip(members))
    assert document.text == "in.zip\n\na.txt\n\na\n\nok.txt\n\ntext"
    assert [(x.reason.partition(":")[0], x.kind) for x in document.skipped] == [
        ("id_rsa", "credential"),
        ("in.zip/bad.pdf", "unreadable"),
        ("notes.txt", "credential"),
        ("__MACOSX", "ignored"),
        ("env", "dependency"),
        ("x/node_modules", "dependency"),
    ]


def test_encrypted_member_is_named():
    data = bytearray(build_zip({"a.txt": "a", "b.txt": "b"}))
    data[data.index(b"PK\x01\x02") + 8] |= 1
    (skipped,) = read_document("a.zip", bytes(data)).skipped
    assert (skipped.reason[:19], skipped.kind) == ("a.txt: is encrypted", "encrypted")


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_compression_methods_are_read(method):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        archive.writestr("../é.txt", "Pay")
    assert extract_text("a.zip", stream.getvalue()) == "é.txt\n\nPay"


@pytest.mark.parametrize(("limit", "value"), [("MAX_MEMBER_COUNT", 3), ("MAX_UNPACKED_BYTES", 999)])
def test_limit_is_shared_by_nested_archives(monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(UnreadableError, match=r"^a\.zip: exceeds the limit"):
        extract_text("a.zip", build_zip(dict.fromkeys("abcd", "x" * 300)))
    inner = build_zip(dict.fromkeys("ab", "x" * 300))
    (skipped,) = read_document("a.zip", build_zip({"a": "x" * 300, "b.zip": inner})).skipped
    assert skipped.reason.startswith("b.zip: exceeds the limit")


def test_nesting_is_limited():
    data = b"Pay"
    for _ in range(limits.MAX_MEMBER_NESTING + 1):
        data = build_zip({"a": data})
    with pytest.raises(UnreadableError, match="inside more than 5 archives"):
        extract_text("a.zip", data)


def test_mbox_attachment_names_its_message():
    envelope = b"From a@example.com Thu Feb  1 09:30:00 2024\n"
    data = b"".join(envelope + build_mail(a_txt=text) for text in (b"First", b"Second"))
    document = read_document("a.mbox", data)
    assert get_section_name(document, "Second") == "message 2/a.txt"
    assert [x.title for x in document.layout.sections if x.parent is None][1:3] == [
        "message 1/a.txt",
        "Offer",
    ]


def test_pdf_attachment_has_no_page_of_its_container():
    pdf, stream = pypdfium2.PdfDocument(build_pdf([(700, "Cover.")])), io.BytesIO()
    pdf.new_attachment("terms.txt").set_data(b"Pay in May.")
    pdf.save(stream)
    document = read_document("a.pdf", stream.getvalue())
    assert (document.text, document.skipped) == ("Cover.\n\nterms.txt\n\nPay in May.", ())
    passages = document.get_passage(0, 5), document.get_passage(20, 25)
    assert [(x.page, x.section) for x in passages] == [(1, None), (None, "terms.txt")]
