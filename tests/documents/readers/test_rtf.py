import pytest

from leadline.documents import read_document
from tests.documents.samples import extract_text, list_titles

FONTS = r"{\fonttbl{\f0\fcharset0 Arial;}{\f1\fcharset204 Arial;}{\f2\fcharset128 Mincho;}}"


def build_rtf(body):
    return rf"{{\rtf1\ansi\ansicpg1252\deff0{FONTS}{body}}}".encode()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (r"caf\'e9 {\f1 \'c4\'e0} {\f2 \'95\\\'87@}", "café Да 表①"),
        (r"\u8364?5 {\uc2\u26085\'93\'fa}\u-10179?\u-8704?", "€5 日😀"),
        (r"a\{b\}\~c\line d\par e\emdash f", "a{b} c\nd\n\ne—f"),
        (r"$500{\super 2} 1{\super st}", "$500^2 1st"),
        (r"{\field{\*\fldinst HYPERLINK x}{\fldrslt link}}{\*\new x}{\pict\bin2 }}ff}", "link"),
        (r"{\upr{?}{\*\ud{\u1044?}}}", "Д"),
        (r"{\field{\*\fldinst{\*\formfield\fftype2\ffres1{\*\ffl A}{\*\ffl \'e9}}}}", "é"),
        (r"{\field{\*\fldinst{\*\formfield\fftype1\ffres25\ffdefres1}}}Yes", "☒ Yes"),
        ("Gaë 层 😀", "Gaë 层 😀"),
        (r"{\listtext 1.2\tab}Pay", "1.2 Pay"),
        (r"Pay{\super\chftn{\footnote\pard\plain In May.}}.", "Pay[1].\n\n[Footnote 1] In May."),
        (
            r"{\header DRAFT\par}{\footer A}Pay\sect{\header DRAFT}",
            "[Header] DRAFT\n\nPay\n\n[Footer] A",
        ),
    ],
)
def test_text_is_decoded(body, expected):
    assert extract_text("a.doc", build_rtf(body)) == expected


def test_struck_and_hidden_text_is_counted():
    body = r"Pay \strike 500 \strike0 {\deleted old }750{\v in secret}."
    document = read_document("a.rtf", build_rtf(body))
    assert document.text == "Pay 750."
    assert [(x.kind, x.reason[:5]) for x in document.skipped] == [
        ("struck_text", "has 2"),
        ("hidden_text", "has 2"),
    ]


def test_heading_style_and_outline_level_start_sections():
    body = r"{\stylesheet{\s3 heading 1;}}\s3 Terms\par\pard Text\par\outlinelevel1 Fees\par"
    assert list_titles(read_document("a.rtf", build_rtf(body))) == ["Terms", "Fees"]


def test_table_keeps_spans_and_empty_cells():
    row = r"\trowd{}\cellx1000\cellx2000\cellx3000\pard\intbl {}\cell {}\cell {}\cell\row"
    body = r"\trowd\cellx1000\cellx3000\pard\intbl\cell 2024\cell\row"
    body += row.format("", "Item", "In", "Out") + row.format(r"\clvmgf", "Rent", "", "40")
    body += row.format(r"\clvmrg", "", "7", "8") + r"\pard End"
    document = read_document("a.rtf", build_rtf(body))
    assert [column.headers for column in document.tables[0].columns[1:]] == [
        ("2024", "In"),
        ("2024", "Out"),
    ]
    assert document.find_cell(document.text.index("40")).column_index == 2
    assert document.text.endswith("Rent | 7 | 8\n\nEnd")


def test_truncation_is_reported():
    assert "truncated" in read_document("a.rtf", build_rtf("Pay")[:-1]).skipped[0].reason
