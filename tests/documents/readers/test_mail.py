import base64
from email.message import EmailMessage

import pytest

from leadline.documents import read_document
from tests.documents.samples import extract_text, list_titles

BODY = "Die Gebühr beträgt 5 €, and this line is long enough for the encoder to have to wrap it."
HEAD = "Größe\n\nFrom: Åse <ase@example.com>\nTo: bo@example.com"


def build_message(subject="Größe", **options):
    mail = EmailMessage()
    mail["Subject"], mail["From"], mail["To"] = subject, "Åse <ase@example.com>", "bo@example.com"
    mail.set_content(BODY, **options)
    return mail


@pytest.mark.parametrize("name", ["a.eml", "-", "1700000000.M1P2"])
@pytest.mark.parametrize("transfer", ["quoted-printable", "base64", "8bit"])
@pytest.mark.parametrize("charset", ["utf-8", "windows-1252", "iso-8859-15"])
def test_message_is_decoded_for_each_transfer_encoding(name, transfer, charset):
    data = build_message(cte=transfer, charset=charset).as_bytes().replace(b"\n", b"\r\n")
    assert extract_text(name, data) == f"{HEAD}\n\n{BODY}"


def test_one_alternative_is_read_and_attachments_are_reported():
    mail = build_message()
    mail.add_alternative("<table><tr><td>Fee<td>5</table>", subtype="html")
    mail.add_attachment(b"%PDF-", "application", "pdf", filename="terms.pdf")
    mail.add_attachment(b"PNG", "image", "png", disposition="inline")
    mail.add_attachment(build_message("Earlier"))
    document = read_document("a.eml", mail.as_bytes())
    assert document.text.startswith(f"{HEAD}\n\nFee | 5\n\nEarlier\n\n")
    assert document.text.count(BODY) == 1
    (skipped,) = document.skipped
    assert skipped.reason.startswith("terms.pdf: is damaged")
    assert "truncated" in read_document("a.eml", mail.as_bytes()[:-50]).skipped[-1].reason


def test_mbox_messages_are_sections():
    envelope = b"From ase@example.com Thu Feb  1 09:30:00 2024\n"
    data = b"".join(
        envelope + build_message(subject).as_bytes() + b"\n" for subject in ("One", "Two")
    )
    broken = envelope + b"Subject: =?utf-7?q?+2AA-?=\n\nHello\n"
    document = read_document("a.mbox", broken + data + b"From Paris we leave at 10:30.\n")
    assert list_titles(document) == ["One", "Two"]
    assert document.text.endswith("From Paris we leave at 10:30.")
    assert document.skipped[0].reason.startswith("message 1 is damaged")


def test_iso2022_jp_message():
    data = "Content-Type: text/plain; charset=ISO-2022-JP\n\n契約書です".encode("iso2022_jp")
    assert extract_text("a.eml", data) == "契約書です"


@pytest.mark.parametrize("name", ["a.mhtml", "wiki-export.doc"])
def test_mhtml_page(name):
    page = base64.b64encode("<p>Größe</p>".encode()).decode()
    data = (
        "From: <Saved by a browser>\nSubject: Guide\nMIME-Version: 1.0\n"
        'Content-Type: multipart/related; boundary="b"\n\n'
        f"--b\nContent-Type: text/html\nContent-Transfer-Encoding: base64\n\n{page}\n"
        "--b\nContent-Type: text/css\n\np {}\n--b--\n"
    )
    assert extract_text(name, data) == "Guide\n\nGröße"


def test_related_start_parameter_selects_body():
    data = (
        'Content-Type: multipart/related; boundary="b"; start="<root>"\n\n'
        "--b\nContent-Type: image/png\n\nPNG\n"
        "--b\nContent-Type: text/html\nContent-ID: <root>\n\n<p>Pay\n--b--\n"
    )
    assert extract_text("a.eml", data) == "Pay"


@pytest.mark.parametrize(("delsp", "word"), [("yes", "payment"), ("no", "pay ment")])
def test_flowed_lines_are_joined(delsp, word):
    header = f"Content-Type: text/plain; format=flowed; delsp={delsp}\n\n"
    text = extract_text("a.eml", f"{header}> pay \n> ment\n From pay \nment\n-- \nBo")
    assert text == f"> {word}\nFrom {word}\n-- \nBo"
