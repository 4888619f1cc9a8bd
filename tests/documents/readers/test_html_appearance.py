import io
import zipfile

import pytest

from leadline.documents import read_document
from leadline.documents.readers.html import css
from tests.documents.samples import build_epub, build_zip, extract_text


@pytest.mark.parametrize(
    "markup",
    [
        "<del>500</del>",
        "<s><b style='text-decoration: none'>500</b></s>",
        "<strike>500</strike>",
        "<span style='TEXT-DECORATION: underline line-through red'>500</span>",
        "<style>.old, .b { text-decoration-line: line-through }</style><i class='x old'>500</i>",
    ],
)
def test_struck_text_is_omitted_and_counted(markup):
    document = read_document("a.html", f"<p>${markup}<ins>750</ins>".encode())
    assert document.text == "$750"
    (note,) = document.skipped
    assert note.kind == "struck_text"
    assert "1 word " in note.reason


@pytest.mark.parametrize(
    ("style_sheet", "attributes"),
    [
        (".a{display:none}", "class=a"),
        ("#a { /* off */ display : none }", "id=a"),
        ("body > p span[data-x] {visibility: hidden}", "data-x"),
        (".a{display:none!important} #b{display:inline}", "class=a id=b style=display:inline"),
        ("p .a{display:none} .a{display:inline}", "class=a"),
        ("@media screen and (min-width: 40em) {.a{display:none}}", "class=a"),
        ("a::before, :is(.a, .b) {font-size: 0}", "class=a"),
        ("", "style='opacity: 0'"),
        ("", "style='color: #FFF'"),
        ("", "style='position: absolute; left: -9999px'"),
    ],
)
def test_hidden_text_is_omitted_and_counted(style_sheet, attributes):
    page = f"<style>{style_sheet}</style><p>Pay <span {attributes}>never ever </span>now."
    document = read_document("a.html", page.encode())
    assert document.text == "Pay now."
    assert [(x.kind, "2 words" in x.reason) for x in document.skipped] == [("hidden_text", True)]


@pytest.mark.parametrize(
    "page",
    [
        "<style>@media print {p{display:none}}</style><p>Shown",
        "<style>@media (max-width: 600px) {p{display:none}}</style><p>Shown",
        "<style media=print>p{display:none}</style><p>Shown",
        "<style>p{display:none} p.on{display:block}</style><p class=on>Shown",
        "<style>p:hover, p::after {display:none}</style><p>Shown",
        "<style>body{display:none}</style><p>Shown",
        "<style>.tab-pane{display:none}</style><p class=tab-pane>Shown",
        "<style>#app{display:none}</style><script></script><div id=app><main>Shown",
        "<div style='font-size:0'><p style='font-size:12px'>Shown",
        "<div style='visibility:hidden'><p style='visibility:visible'>Shown",
        "<div style='background:navy'><p style='color:white'>Shown",
        "<script></script><p style='opacity:0'>Shown",
        "<s style='text-decoration:none'>Shown</s>",
    ],
)
def test_visible_text_is_preserved(page):
    document = read_document("a.html", page.encode())
    assert (document.text, document.skipped) == ("Shown", ())


def test_struck_list_item_keeps_its_number():
    assert extract_text("a.html", "<ol><li><s>One</s><li>Two</ol>") == "2. Two"


def test_struck_text_is_omitted_among_unclosed_tags():
    assert extract_text("a.html", "<font>" * 4000 + "$<s>50</s>75") == "$75"


def test_selectors_past_the_limit_are_reported(monkeypatch):
    monkeypatch.setattr(css, "_MAX_SELECTOR_NODE_VISITS", 1)
    document = read_document("a.html", b"<style>p b{display:none}</style><p>Text")
    assert "too many CSS rules" in document.skipped[0].reason


def test_epub_applies_linked_style_sheet():

    book = build_epub(['<link rel="stylesheet" href="../a.css"/>A<i class="x">B</i>'])
    with zipfile.ZipFile(io.BytesIO(book)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert extract_text("a.epub", build_zip(parts | {"a.css": ".x{display:none}"})) == "A"


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("10<sup>-<b>6</b></sup> g", "10^-6 g"),
        ("$740<sup>3, 4</sup>", "$740^3, 4"),
        ("$500<sup>a</sup>", "$500^a"),
        ("2<sup>n+1</sup>", "2^(n+1)"),
        ("2<sup>2<sup>3</sup></sup>", "2^(2^3)"),
        ("<sup>1</sup>2019 figures", "^1 2019 figures"),
        ("21<sup>st</sup>, 2<sup>e</sup>, $500<sup>e</sup>", "21st, 2e, $500^e"),
        ("Acme<sup>®</sup> 5<sup>[1]</sup> 6<sup>(a)</sup>", "Acme® 5[1] 6(a)"),
        ("5<sup>1</sup>/<sub>2</sub>%", "5 1/2%"),
        ("H<sub>2</sub>O 101<sub>2</sub>", "H2O 101_2"),
        ("<style>.n{vertical-align:super}</style>$500<span class=n>2</span>", "$500^2"),
        ("$500<span style='position:relative;top:-3.5pt'>2</span>", "$500^2"),
        ("$500<font style='vertical-align:top;font-size:70%'>2</font>", "$500^2"),
        ("Fee <span style='vertical-align:top;font-size:9pt'>500</span>", "Fee 500"),
        ("<div style='position:relative;top:-9px'>500</div>", "500"),
        ("<a style='display:block'>10</a><a style='display:block'>2<b>0</b></a>", "10 20"),
    ],
)
def test_scripts_stay_apart_from_numbers(markup, text):
    assert extract_text("a.html", markup) == text


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("Pay <select><option>Weekly<option selected>Quarterly</select>", "Pay Quarterly"),
        ("Pay <select><option>Weekly<option>Quarterly</select>", "Pay Weekly"),
        ("<input type=checkbox checked>Paper <input type=radio>Mail", "☒ Paper ☐ Mail"),
        ("Fee<input value=40><input type=hidden value=x><input type=password value=y>", "Fee 40"),
    ],
)
def test_form_controls_give_their_values(markup, text):
    assert extract_text("a.html", markup) == text
