"""What the evidence page contains, and where it may be written."""

import os
import re
from dataclasses import replace

import pytest

import leadline
from leadline import InputError, TableReference, Validity, write_evidence_page
from leadline.report.evidence import sources
from leadline.report.evidence.excerpts import find_value_span
from tests.documents.samples import build_lines, build_pdf
from tests.documents.scans import encode_image, render_lines, requires_tesseract
from tests.fakes import FakeModel, IncompleteResponse
from tests.report.evidence.builders import build_verification, cite_text, get_texts, parse_page

FEE = "The fee is 500 euros."
CLAUSES = (
    "2. Payment\n\n2.1 The Customer shall pay each invoice within 60 days.\n\n3. Rebate\n\n"
    "3.1 Notwithstanding Section 2.1, the period is shortened to 25 days.\n"
)


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "documents").mkdir()
    return tmp_path / "documents"


@pytest.fixture
def pdf(directory):
    texts = "An uncited preamble.", f"Charges apply. {FEE}", "An uncited annex."
    (directory / "a.pdf").write_bytes(build_pdf(*(build_lines(700, text) for text in texts)))
    return directory / "a.pdf"


@pytest.fixture
def write_page(directory, tmp_path):
    def write_page(result, corpus=directory, **options):
        return parse_page(write_evidence_page(result, corpus, tmp_path / "page.html", **options))

    return write_page


def test_pdf_page_is_embedded_once_and_uncited_pages_are_absent(pdf, write_page):
    page = write_page(build_verification(cite_text(pdf, FEE), cite_text(pdf, "Charges apply.")))
    assert get_texts(page, "figcaption") == ["Page 2", "Page 2"]
    assert page.html.count("data:image/webp") == 1
    assert "uncited" not in page.html
    assert str(pdf.parent) not in page.html


@requires_tesseract
def test_scan_has_box_on_quoted_line(directory, write_page):
    path = directory / "scan.png"
    path.write_bytes(encode_image(render_lines(["The term is two years.", FEE])))
    page = write_page(build_verification(cite_text(path, FEE, is_ocr=True)))
    outline = page.css_first("path.quote").attributes["d"]
    left, top, _, bottom, _ = map(float, re.findall(r"[\d.]+", outline))
    assert (left, top, bottom) == pytest.approx((19, 36, 48), abs=3)
    assert get_texts(page, ".tag") == ["Read by OCR"]


def test_image_limit_prefers_unverified_claims_and_is_stated(pdf, write_page, monkeypatch):
    monkeypatch.setattr(sources, "MAX_IMAGE_COUNT", 1)
    result = build_verification(cite_text(pdf, FEE), cite_text(pdf, "annex"))
    result.claims[1] = replace(result.claims[1], verdict=leadline.Verdict.UNVERIFIED)
    page = write_page(result)
    assert get_texts(page, "figcaption") == ["Page 3"]
    assert "images are limited" in page.css_first("#detail-1 .fallback").text()
    assert get_texts(page, ".prose") == [f"Charges apply. {FEE}"]


@pytest.mark.parametrize(("change", "expected"), [("edit", "has changed"), ("delete", "is gone")])
@pytest.mark.parametrize("is_open", [False, True])
def test_changed_or_deleted_file_shows_only_quote(pdf, write_page, change, expected, is_open):
    result = build_verification(cite_text(pdf, FEE))
    with leadline.Corpus.open(pdf) as corpus:
        pdf.unlink()
        if change == "edit":
            pdf.write_bytes(build_pdf(build_lines(700, "The fee is now 900 euros, for all.")))
        page = write_page(result, corpus if is_open else pdf)
    assert expected in page.css_first(".fallback").text()
    assert get_texts(page, ".prose") == [FEE]
    assert "data:image" not in page.html


def test_labeled_file_is_read_only_with_its_label(pdf, write_page):
    result = build_verification(cite_text(pdf, FEE))
    (pdf.parent / "public.txt").write_text("Nothing of note.")
    leadline.index(pdf, labels="hr")
    page = write_page(result)
    assert "not permitted" in page.css_first(".fallback").text()
    assert not re.search("data:image|Charges apply", page.html)
    assert get_texts(write_page(result, labels="hr"), "figcaption") == ["Page 2"]


def test_text_is_shown_with_bounded_context(directory, write_page):
    path = directory / "a.txt"
    path.write_bytes(f"First. {'word ' * 300}\r\n{FEE}\r\n{'word ' * 300} Last.".encode())
    page = write_page(build_verification(cite_text(path, FEE)))
    assert get_texts(page, "mark") == [FEE]
    assert re.fullmatch(rf"… (word\s+){{90,}}{FEE}(\s+word){{90,}} …", *get_texts(page, ".prose"))


def test_table_cell_is_highlighted_below_its_header(directory, write_page):
    path = directory / "a.csv"
    path.write_text("Item,Y2020,Y2021\n" + "".join(f"Part {n},{n}5,{n}5\n" for n in range(1, 41)))
    text = next(leadline.read_documents([path])).text
    line = next(line for line in text.splitlines() if "Part 20" in line)
    citation = cite_text(path, line, table=TableReference(None, "Part 20", "Y2021", None))
    page = write_page(build_verification(citation))
    assert get_texts(page, ".excerpt th") == ["Item", "Y2020", "Y2021"]
    assert get_texts(page, "td.quote") == ["Part 20", "205"]
    assert get_texts(page, "td:nth-child(3).value") == ["205"]
    assert get_texts(page, ".omitted") == ["15 more rows", "16 more rows"]


@pytest.mark.parametrize(
    ("quote", "validity", "expected"),
    [
        ("within 60 days", Validity.SUPERSEDED, ["Superseded", "In force"]),
        ("shortened to 25 days", Validity.IN_FORCE, ["In force", "Superseded"]),
    ],
)
def test_uncited_counterpart_is_added(directory, write_page, quote, validity, expected):
    (directory / "a.txt").write_text(CLAUSES)
    page = write_page(build_verification(cite_text(directory / "a.txt", quote, validity=validity)))
    assert get_texts(page, ".validity") == expected
    assert "25 days" in page.css_first(".in_force mark").text()
    assert "60 days" in page.css_first(".source.superseded mark").text()


@pytest.mark.parametrize(
    ("quote", "wording", "expected"),
    [
        ("within 25\ndays of it", "25 days", (7, 14)),
        ("25, 2.5, 5,000 or 5 units", "5", (18, 19)),
        ("30 days, or 30 days", "30 days", None),
        ("期限为三十天。", "三十天", (3, 6)),
        ("thirty days", "30 days", None),
    ],
)
def test_value_is_outlined_only_where_unambiguous(quote, wording, expected):
    citation = leadline.Citation("a.txt", None, 0, len(quote), quote, True, 1)
    assert find_value_span(citation, None, wording) == expected


def test_incomplete_answer_is_never_shown_as_only_supported(directory, write_page):
    (directory / "a.txt").write_text(FEE)
    model = FakeModel(IncompleteResponse(f"{FEE} [1]"))
    page = write_page(leadline.ask("What is the fee?", directory, model))
    assert get_texts(page, ".finding .status")[0] == "Incomplete"


def test_page_among_documents_supplies_no_text(pdf):
    result = build_verification(cite_text(pdf, FEE))
    for _ in range(2):
        path = write_evidence_page(result, pdf.parent, pdf.parent / "page.html")
    documents, _ = leadline.read_whole([pdf.parent])
    assert [document.source for document in documents if "500" in document.text] == [str(pdf)]
    assert not any("A claim" in document.text for document in documents)
    assert os.name != "posix" or path.stat().st_mode & 0o777 == 0o600


def test_document_is_not_replaced(pdf):
    path = pdf.with_name("notes.html")
    path.write_text("<p>Notes.</p>")
    with pytest.raises(InputError, match="is one of the documents"):
        write_evidence_page(build_verification(), pdf.parent, path)
    assert path.read_text() == "<p>Notes.</p>"


@pytest.mark.parametrize("command", ["ask", "verify"])
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("page.pdf", "End its name in .html"),
        ("notes.html/page.html", "not a writable directory"),
        ("directory.html", "Is a directory"),
        ("notes.html", "is one of the documents"),
    ],
)
def test_output_path_is_checked_before_reading(cli, directory, command, name, expected):
    (directory / "notes.html").write_text("<p>Notes.</p>")
    (directory / "directory.html").mkdir()
    result = cli(command, "missing", "missing.txt", directory, "--out", directory / name)
    assert (result.code, result.out) == (2, "")
    assert expected in result.err


def test_ask_writes_all_answers_and_keeps_json_on_stdout(cli, pdf, tmp_path, monkeypatch):
    monkeypatch.setattr("leadline.cli.commands.ask.select_model", lambda _: FakeModel(FEE))
    questions, path = tmp_path / "questions.txt", tmp_path / "new" / "page.html"
    questions.write_text("What is the fee?\nHow much is the fee?\n")
    result = cli("ask", "--questions", questions, pdf, "--out", path, "--json")
    assert [line[0] for line in result.out.splitlines()] == ["{", "{"]
    assert result.err.endswith(f"Wrote {path}\n")
    page = parse_page(path)
    assert get_texts(page, ".heading") == ["What is the fee?", "How much is the fee?"]
    assert get_texts(page, "figcaption") == ["Page 2", "Page 2"]
    assert "--dry-run" in cli("ask", "Why?", pdf, "--out", path, "--dry-run").err


def test_verify_writes_page_although_a_claim_fails(cli, pdf, tmp_path):
    (tmp_path / "draft.txt").write_text("The fee is 900 euros.")
    result = cli("verify", tmp_path / "draft.txt", pdf, "--out", tmp_path / "page.html", "--json")
    page = parse_page(tmp_path / "page.html")
    assert result.code == 1
    assert get_texts(page, ".finding .status") == [result.json["claims"][0]["verdict"].title()]
    assert get_texts(page, "blockquote") == [FEE]
