import random
from contextlib import suppress

import compressed_rtf

from leadline.core.errors import UnreadableError
from leadline.documents import read_document
from tests.documents.ole_samples import build_ole, build_storage
from tests.documents.samples import build_docx, build_paragraph, extract_text


def build_full_message():
    embedded = build_storage({0x0037: "Earlier", 0x1000: "Pay in April.", 0x0017: 1}, 24)
    attachments = [
        {0x3707: "terms.docx", 0x3701: build_docx(build_paragraph("Pay in June."))},
        {0x3707: "logo.png", 0x3712: "logo", 0x3701: b"\x89PNG"},
        {0x3001: "Old offer", 0x3701: embedded},
    ]
    recipients = [{0x3001: "Bo", 0x39FE: "bo@example.com", 0x0C15: 1}, {0x3001: "Cy", 0x0C15: 2}]
    properties = {0x0037: "Größe", 0x0C1A: "Åse", 0x0C1F: "/O=EXCHANGE", 0x3FDE: 932}
    properties |= {0x0039: 133512534000000000, 0x1013: "<img src=cid:logo>①".encode("cp932")}
    return build_ole(build_storage(properties, 32, attachments, recipients))


def test_headers_body_and_attachments_are_read():
    document = read_document("a.msg", build_full_message())
    assert document.text == (
        "Größe\n\nFrom: Åse\nTo: Bo <bo@example.com>\nCc: Cy\n"
        "Date: Thu, 01 Feb 2024 09:30:00 +0000\n\n①\n\n"
        "terms.docx\n\nPay in June.\n\nOld offer\n\nEarlier\n\nPay in April."
    )
    assert [member.name for member in document.layout.members] == ["terms.docx", "Old offer"]
    assert not document.skipped


def test_html_is_extracted_from_rtf_body():
    body = (
        rb"{\rtf1\ansi\fromhtml1{\*\htmltag1 <table><tr><td>}\htmlrtf {\b x\htmlrtf0 Geb\'fchr"
        rb"\htmlrtf }\htmlrtf0{\*\htmltag1 <td>}5{\*\htmltag1 </table>}}"
    )
    storage = build_storage({0x1009: compressed_rtf.compress(body), 0x1000: "Gebühr 5"}, 32)
    assert extract_text("a.msg", build_ole(storage)) == "Gebühr | 5"


def test_ansi_strings_use_message_code_page():
    storage = build_storage({0x3FFD: 1251}, 32) | {"__substg1.0_1000001E": "Да".encode("cp1251")}
    assert extract_text("-", build_ole(storage)) == "Да"


def test_corruption_raises_only_unreadable_error():
    rng, data = random.Random(0), build_full_message()
    for _ in range(300):
        start = rng.randrange(len(data))
        with suppress(UnreadableError):
            read_document("a.msg", data[:start] + rng.randbytes(1) + data[start + 1 :])
