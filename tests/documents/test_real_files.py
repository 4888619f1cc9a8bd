import json
import re
from functools import cache

import pytest

from leadline.core.errors import UnreadableError
from leadline.documents import read_document
from tests.documents.samples import get_page_text, list_titles
from tests.documents.scans import requires_tesseract


@cache
def _read(path):
    return read_document(path.name, path.read_bytes(), password="openpassword")


@pytest.fixture
def read_shared_file(shared):
    return lambda name: _read(shared / "files" / name)


def test_expected_phrases_are_on_expected_pages(shared, read_shared_file):
    lines = (shared / "files/expected.jsonl").read_text("utf-8").splitlines()
    rows = [row for row in map(json.loads, lines) if row["file"] != "scanned-brochure.pdf"]
    assert len(rows) == 26
    for row in rows:
        document = read_shared_file(row["file"])
        text = get_page_text(document, row["page"]) if row["page"] else document.text
        assert row["phrase"] in " ".join(text.split()), row
        assert all(item.is_note for item in document.skipped)


@requires_tesseract
def test_scanned_pdf_is_read_with_ocr(read_shared_file):
    document = read_shared_file("scanned-brochure.pdf")
    assert "over 110,000 notes" in document.text
    assert "• Optional remote control." in document.text
    assert (document.layout.ocr_spans, document.skipped) == (((0, len(document.text)),), ())


@pytest.mark.parametrize(("password", "hint"), [(None, "Pass its password"), ("no", "wrong")])
def test_encrypted_pdf_requires_password(shared, password, hint):
    data = (shared / "files/password-protected.pdf").read_bytes()
    with pytest.raises(UnreadableError, match=hint) as raised:
        read_document("a.pdf", data, password=password)
    assert raised.value.kind == "encrypted"


def test_regulation_has_all_articles_and_no_footer(read_shared_file):
    document = read_shared_file("gdpr-council-position.pdf")
    assert document.layout.page_labels == (None, *map(str, range(1, 261)))
    assert "DGD 2" not in document.text
    assert "AV/NT/sr" not in document.text[document.layout.page_starts[1] :]
    assert re.findall(r"^Article (\d+)$", document.text, re.M) == [str(n) for n in range(1, 100)]


def test_annual_report_has_page_labels_cells_and_headings(read_shared_file):
    document = read_shared_file("fed-annual-report-2023.pdf")
    assert [document.layout.page_labels[page - 1] for page in (5, 23, 62)] == ["iii", "17", "56"]
    assert "110th Annual Report | 2023" not in document.text
    assert "Financial Stability 17" not in document.text
    assert "\nCommercial ACH | 18,858,315 | 18,517,858 | 17,895,155 | 1.8 | 3\n" in document.text
    assert "for instant payments, or" in document.text
    assert "FedNow Service" in list_titles(document)


def test_paper_preserves_hyphenated_compounds(read_shared_file):
    text = read_shared_file("dpr-two-column.pdf").text
    assert "relies on efficient passage" in text
    assert "simple dual-encoder framework" in text


def test_chinese_lines_join_without_space(read_shared_file):
    assert "养护工区一般在高速公路" in read_shared_file("zh-land-use-standard.pdf").text


def test_docx_includes_clause_numbers(read_shared_file):
    text = read_shared_file("data-processing-agreement.docx").text
    assert "\n3.2 Ex-EEA Transfers." in text
    assert "\n(ii) In Clause 9," in text


def test_html_navigation_is_removed(read_shared_file):
    text = read_shared_file("wikipedia-duck.html").text
    assert "Superfamily: | Anatoidea" in text
    for boilerplate in (
        "Jump to content",
        "Random article",
        "[edit]",
        "Deutsch",
        "Cookie statement",
    ):
        assert boilerplate not in text


@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        ("embedded-images-tables", ["Fig. 4.", "Inhibitor concentration (g) | bc", "The plot of"]),
        ("issue-316-example", ["Marie Gee Wilson\n", "p < 0.01", "Training × family"]),
        ("REPAIR-2022-INV-001_multipage", ["ZAVA AUTO REPAIR", "Gabriel Diaz"]),
    ],
)
def test_real_layout_is_read_in_displayed_order(shared, name, phrases):
    offsets = list(map(_read(shared / f"layouts/{name}.pdf").text.index, phrases))
    assert offsets == sorted(offsets)
