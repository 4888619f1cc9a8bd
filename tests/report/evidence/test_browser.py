"""The evidence page in Chromium."""

import io
import shutil

import pypdfium2
import pytest
from PIL import Image

from leadline import write_evidence_page
from leadline.answering.extractive.questions import ValueType
from leadline.extraction.table import Cell, CellStatus, ExtractionEstimate, Field, ReviewTable, Row
from tests.documents.samples import build_lines, build_pdf
from tests.report.evidence.builders import cite_text
from tests.report.test_probe_html import CHROMIUM_FLAGS

SUPPORTED, UNVERIFIED, NOT_FOUND, NOT_READ = CellStatus
MARKUP = '</template></script><script>document.title="ran"</script><img src="x.png"> {{ 7 * 7 }}'
HEBREW = "מדינת ישראל (1948)."
FIELDS = [Field("term", "How long?", ValueType.DURATION), Field("law", "Which law?")]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture(scope="module")
def page_url(tmp_path_factory):
    directory = tmp_path_factory.mktemp("documents")
    pdf, text = directory / "a.pdf", directory / "b.txt"
    pdf.write_bytes(build_pdf(build_lines(700, "The term is one year.", "Other words follow.")))
    text.write_text(f"Before {MARKUP} after.")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("LEADLINE_HOME", str(tmp_path_factory.mktemp("home")))
        term = cite_text(pdf, "The term is one year.")
        cells = {
            "a.pdf": (Cell(SUPPORTED, 1, "year", "one year", "", [term]), Cell(UNVERIFIED, HEBREW)),
            "b.txt": (
                Cell(NOT_FOUND),
                Cell(UNVERIFIED, MARKUP, None, "<img", MARKUP, [cite_text(text, MARKUP)]),
            ),
            "c.txt": (Cell(UNVERIFIED, 90, "day"), Cell(SUPPORTED, "Québec " + "x" * 5000)),
            "d.txt": (Cell(SUPPORTED, 18, "month"), Cell(NOT_READ)),
        }
        rows = [
            Row(str(directory / name), [], {"term": term, "law": law})
            for name, (term, law) in cells.items()
        ]
        table = ReviewTable(FIELDS, rows, "fake:model", ExtractionEstimate(4, 8, 0))
        return write_evidence_page(table, directory, directory / "page.html").as_uri()


@pytest.fixture
def page(browser, page_url):
    """The open page, which must log no error and request nothing."""
    page, events = browser.new_page(viewport={"width": 1300, "height": 800}), []
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.goto(page_url)
    yield page
    page.close()
    assert [event for event in events if not event.startswith("data:")] == [page_url]


def get_selected_id(page):
    return int(page.locator("[aria-current]").get_attribute("data-id"))


def press_keys(page, *keys):
    """Press each key, and return the id of the cell that is selected after each."""
    return [page.keyboard.press(key) or get_selected_id(page) for key in keys]


def get_row_names(page):
    return "".join(name[0] for name in page.locator(".heading:visible").all_inner_texts())


def test_highlight_covers_quoted_words_in_image(page):
    page.locator(".finding").first.click()
    for _ in ("cropped", "whole page"):
        box = page.locator("path.value").bounding_box()
        page.wait_for_function("() => document.querySelector('#detail image').getBBox().width > 0")
        shifted = {**box, "x": box["x"] + box["width"] + 10}
        inside, outside = (
            Image.open(io.BytesIO(page.screenshot(clip=clip))).convert("RGB")
            for clip in (box, shifted)
        )
        assert inside.getextrema()[0][0] < 120  # Only the glyphs lack red.
        assert outside.getextrema()[0][0] > 240
        page.keyboard.press("w")
    assert page.locator("#detail blockquote .value").inner_text() == "one year"


def test_keyboard_filters_and_sorting(page):
    assert get_selected_id(page) == 2
    assert press_keys(page, "n", "n", "n", "p") == [4, 5, 2, 5]
    assert page.locator("#position").inner_text() == "3 of 3 to review"
    assert press_keys(page, "ArrowLeft", "ArrowRight", "ArrowUp", "ArrowLeft") == [5, 6, 4, 3]

    orders = []
    for _ in range(3):
        page.get_by_role("button", name="term", exact=True).click()
        orders.append(get_row_names(page))
    assert orders == ["cadb", "dacb", "abcd"]

    page.locator(".chip[data-status=supported]").click()
    assert (get_row_names(page), press_keys(page, "n", "n")) == ("acd", [6, 7])
    page.keyboard.type("/quebec")
    assert (get_row_names(page), get_selected_id(page)) == ("c", 6)
    page.keyboard.type("z")
    assert page.locator("#filter-summary").inner_text() == "0 of 8 cells match the filter."
    page.keyboard.press("Escape")
    assert get_row_names(page) == "abcd"


def test_document_text_stays_text_and_statuses_differ(page):
    assert page.locator("#detail h2").evaluate("x => getComputedStyle(x).direction") == "rtl"
    page.keyboard.press("n")
    assert page.locator("#detail .prose").inner_text() == f"Before {MARKUP} after."
    assert page.locator("#detail h2").inner_text() == MARKUP
    assert (page.title(), page.locator("img").count()) == ("Review table · Leadline", 0)
    assert page.locator("main").evaluate("x => x.scrollWidth <= x.clientWidth")

    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        styles = page.locator(".chip .status").evaluate_all(
            """labels => labels.map(x => [x.innerText, getComputedStyle(x).color,
                document.querySelector(x.querySelector('use').href.baseVal).innerHTML])"""
        )
        assert [len(set(values)) for values in zip(*styles, strict=True)] == [4, 4, 4]
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_phone_opens_source_over_table_and_printout_has_sources(page):
    page.set_viewport_size({"width": 390, "height": 800})
    assert not page.locator("#panel").is_visible()
    page.locator("[data-id='6']").click()
    assert page.locator("#panel").bounding_box()["width"] == 390
    assert page.locator("#detail").evaluate("x => x.scrollWidth <= x.clientWidth")
    page.get_by_role("button", name="Back").click()
    assert not page.locator("#panel").is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    pages = pypdfium2.PdfDocument(page.pdf())
    text = " ".join(printed.get_textpage().get_text_range() for printed in pages)
    assert all(expected in text for expected in ("18 months", "Not read", "The term is one year."))
    image_type = pypdfium2.raw.FPDF_PAGEOBJ_IMAGE
    images = [image for printed in pages for image in printed.get_objects([image_type])]
    assert (1190, 1684) in [image.get_px_size() for image in images]
