import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from leadline.core.errors import InputError, UnreadableError
from leadline.documents import read_document
from leadline.documents.readers.base import InputFile
from leadline.documents.readers.markdown import read_markdown
from tests.documents.samples import extract_text, list_titles

RUSSIAN = "Поставщик обязан доставить товар в течение тридцати дней."


@given(st.text(st.characters(codec="utf-8", exclude_characters="\r\0")))
def test_utf8_text_is_unchanged(text):
    text = f"a{text}"
    assert extract_text("a.txt", text) == extract_text("a.md", text) == text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
@pytest.mark.parametrize(
    "text", ["café\n", "€5\n", "“Größe” – 5 €\n", "où est ça\n", "Keep at ±2 °C, § 3\n"]
)
def test_windows_encodings_and_line_endings_are_normalized(text, encoding, line_end):
    assert extract_text("a.txt", text.replace("\n", line_end).encode(encoding)) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [(RUSSIAN, "cp1251"), ("供应商应在三十天内交付货物。", "gb18030"), (RUSSIAN, "utf-16-le")],
)
def test_other_encodings_are_detected(text, encoding):
    assert extract_text("a.txt", text.encode(encoding)) == text
    assert extract_text("a.txt", text.encode(encoding), encoding=encoding) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Należność wynosi 500 zł i jest płatna w Łodzi.", "cp1250"),
        ("支払期限は六十日です。", "iso2022_jp"),
        ("item,price\nGreen tea,£5\nCarrot cake,£7\n", "cp1252"),
        ("The tenant pays £500 a month to the landlord, see § 4 .", "cp1252"),
        pytest.param("1,2,3\n" * 50_000 + RUSSIAN * 5, "cp1251", id="long ASCII prefix"),
    ],
)
def test_legacy_encoding_is_detected(text, encoding):
    assert extract_text("a.txt", text.encode(encoding)) == text


@pytest.mark.parametrize(
    "text",
    [
        "item,price\nTea,£5\nCake,£7\n",
        "See § 4 .",
        "Müller pays 500 £ – ok",
        "“Größe” – 5 €\nnaïve\n",
    ],
)
def test_text_too_short_to_detect_is_exact_or_has_warning(text):
    document = read_document("a.txt", text.encode("cp1252"))
    warnings = [item for item in document.skipped if "weak evidence" in item.reason]
    assert len(warnings) == (document.text != text)
    document = read_document("a.txt", text.encode("cp1252"), encoding="cp1252")
    assert (document.text, document.skipped) == (text, ())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1251"])
def test_encoding_parameter_does_not_apply_to_unicode_files(encoding):
    assert extract_text("a.txt", RUSSIAN.encode(encoding), encoding="cp1251") == RUSSIAN


@pytest.mark.parametrize(
    ("label", "text", "encoding"),
    [
        ("Shift_JIS", "①髙", "cp932"),
        ("gb2312", "朱镕基 €", "gb18030"),
        ("iso-8859-1", "“a”", "cp1252"),
        ("utf-8", RUSSIAN, "cp1251"),
        ("unknown", RUSSIAN, "cp1251"),
    ],
)
def test_declared_charset_is_whatwg_label(label, text, encoding):
    assert extract_text("a.html", f"<meta charset={label}><p>{text}".encode(encoding)) == text
    mail = f"Content-Type: text/plain; charset={label}\n\n{text}"
    assert extract_text("a.eml", mail.encode(encoding)) == text


def test_invalid_utf8_byte_is_not_decoded_as_cp1252():
    data = "Un café crème. ".encode() * 20 + b"\xff"
    with pytest.raises(UnreadableError, match=r"`encoding[`=]"):
        extract_text("a.txt", data)
    assert extract_text("a.txt", data, encoding="utf-8").endswith("café crème. \ufffd")


def test_wrong_encoding_raises_error():
    with pytest.raises(UnreadableError, match="not ascii"):
        extract_text("a.txt", "é".encode("cp1252"), encoding="ascii")
    with pytest.raises(InputError, match=r"`encoding`.*klingon"):
        extract_text("a.txt", "a", encoding="klingon")


def test_markdown_is_unchanged_and_code_has_no_headings():
    text = "An opening.\n\n# Set **up** [now](x) #\n\n```sh\n# note\n```\n\nUse\n---\nDone.\n"
    document = read_document("a.md", text.encode())
    assert document.text == text
    assert list_titles(document) == ["Set up now", "Use"]
    assert document.layout.sections[0].start == text.index("# Set")


def test_front_matter_is_not_heading():
    assert list_titles(read_document("a.md", b"---\ntitle: x\n# note\n---\n# Real\n")) == ["Real"]


BLOCKS = [
    *("# One", "   ### Three ###", "#tag", "####### seven", "Title\n===", "Title\n---", "---"),
    *("Plain words.", "    # indented", "- item\n---", "| a |\n|---|", "<!--\n# hidden\n-->"),
    *("```\n# a\n```", "~~~\n```\n# b\n~~~", "````md\n```\n# c\n```\n````", "```inline``` code"),
    *("1. step\n\n   ```\n   # d\n   ```", "<pre>\n# e\n</pre>"),
]


@given(st.lists(st.sampled_from(BLOCKS), max_size=8))
def test_headings_match_commonmark_parser(blocks):
    text = "\n\nText.\n\n".join(["Opening.", *blocks])
    tokens = MarkdownIt().parse(text)
    expected = [(t.map[0], int(t.tag[1])) for t in tokens if t.type == "heading_open"]
    headings = read_markdown(InputFile(text.encode(), ".md")).headings
    assert [(text.count("\n", 0, h.start), h.level) for h in headings] == expected


def test_source_code_is_unchanged_and_definitions_are_sections():
    code = (
        "# 1. Scope\nclass Cart:\n    def total(self):\n        return 1\n\ndef main():\n    pass\n"
    )
    document = read_document("a.py", code.encode())
    assert document.text == code
    assert list_titles(document) == ["Cart", "total", "main"]
    assert [section.parent for section in document.layout.sections] == [None, 0, None]


def test_notebook_includes_cells_and_text_output():
    outputs = [{"text": ["42\n"]}, {"data": {"image/png": "iVBOR"}}]
    cells = [
        {"cell_type": "markdown", "source": ["# Study"]},
        {"cell_type": "code", "source": ["# note\n", "print(42)"], "outputs": outputs},
    ]
    document = read_document("a.ipynb", json.dumps({"cells": cells}).encode())
    assert document.text == "# Study\n\n````\n# note\nprint(42)\n````\n\n````\n42\n````"
    assert list_titles(document) == ["Study"]
