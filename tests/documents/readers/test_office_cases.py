from pathlib import Path

import pytest

from tests.documents.samples import extract_text

CASES = Path(__file__).parents[1] / "cases"


@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        ("struck_out_words.docx", ["deposit of two months", "Pets are allowed", "is $75 a"]),
        ("raised_negative_power.docx", ["10^-6 grams", "$740^3,4 a", "$320^5."]),
        ("equation_root_and_brackets.docx", ["F=2(a+b)", "s=√(49)", "P(1+r)^n", "∑_(i=1)^12 x_i"]),
        ("form_drop_down.docx", ["interval: Quarterly\n\n☒ Paper invoice"]),
        ("header_and_footer.docx", ["[Header] Invoice no. 2027-114", "[Footer] Pay to IBAN DE00"]),
        ("hidden_by_style.docx", ["Shown.\n\nThe fee is $750.\n\nWhite:\n", "Styled:\n"]),
        ("year_spanning_rows.html", ["2024 | June | 325", "2025 | June | 488"]),
    ],
)
def test_case_reads_as_its_page(name, phrases):
    text = extract_text(name, (CASES / name).read_bytes())
    assert [phrase for phrase in phrases if phrase not in text] == []


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("example_08.html", "$143\n2025 | Q2 | April | $210 | $150\n"),
        ("html_rich_table_cells.html", "| Large, loud, noisy,\n"),
        ("table_with_equations.docx", "| x=(-b±√(b^2-4ac))/(2a)"),
    ],
)
def test_layout_reads_as_its_page(shared, name, phrase):
    assert phrase in extract_text(name, (shared / "layouts" / name).read_bytes())
