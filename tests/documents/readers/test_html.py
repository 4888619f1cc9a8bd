import pytest

from leadline.core.errors import UnreadableError
from leadline.documents import read_document
from tests.documents.samples import build_epub, extract_text, list_titles

LINKS = '<a href="/">Home</a> <a href="/shop">Shop</a>'


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<p>One <b>wo</b>rd,\n  two</p><div>Next<br>line</div>", "One word, two\n\nNext\nline"),
        ("a&nbsp;ﬁne obli&shy;gation &lt;b&gt;", "a fine obligation <b>"),
        ("<p>a<script>x()</script><style>p{}</style><!-- c -->b", "ab"),
        ("<p>$500<sup>2</sup>", "$500^2"),
        ('<td><span style="display: none">0004</span>4', "4"),
        ("<pre>if a:\n    b</pre>", "if a:\n    b"),
        ('<ol start=3><li><p>A<ol type="a"><li>B</ol><li>C</ol>', "3. A\n\na. B\n\n4. C"),
        ("<ol start=3><li>A<ol><li>B<li>C</ol><ul><li>D</ol>", "3. A\n\n3.1 B\n\n3.2 C\n\n• D"),
        ('<p>5<sup><a role="doc-noteref">2</a></sup> m<sup>3</sup>', "5^2 m^3"),
        ("<span><p>a</p>" + "<span>" * 4000 + "<p>b</p>", "a\n\nb"),
        ('<div class="menu">' * 50 + "<p>deep</p>" + "</div>" * 50, "deep"),
        ("<table><tr><th>a<th>b<tr><td><p>1<p>2<td>3</table>", "a | b\n1 2 | 3"),
        ("<table><tr><td rowspan=2>N<td>1<tr><td>2</table>", "N | 1\nN | 2"),
        ("<table><tr><td colspan=2>a<td>b<tr><td>1<td>2<td>3</table>", "a |  | b\n1 | 2 | 3"),
        ("<table><tr><td><h1>T</h1><p>a<p>b<td>c</table>", "T\n\na\n\nb\n\nc"),
        ("<div>" * 3000 + "deep", "deep"),
    ],
    ids=lambda text: text[:20],
)
def test_markup_renders_as_visible_text(markup, text):
    assert extract_text("a.html", markup) == text


@pytest.mark.parametrize(
    "boilerplate",
    [
        f"<nav>{LINKS}</nav>",
        f'<div class="top-menu">{LINKS}</div>',
        f"<header>Acme {LINKS}</header>",
        f"<aside>{LINKS}</aside>",
        "<footer>© Acme</footer>",
        '<div id="cookie-banner">We use cookies.</div>',
    ],
)
def test_navigation_is_removed(boilerplate):
    assert extract_text("a.html", f"{boilerplate}<p>Body.</p>") == "Body."


@pytest.mark.parametrize(
    "markup",
    [
        '<div class="page has-sidebar"><p>Kept for <a href="/">you</a>.</p></div>',
        "<article><header>Kept</header></article>",
        "<header><h1>Kept</h1></header>",
        "<footer>Kept: signed by both parties</footer>",
        "<aside>Kept, as a warning.</aside>",
        "<form><p>Kept</p></form>",
        '<div role="tabpanel" hidden>Kept</div>',
        '<div class="answer" style="display:none"><p>Kept until the question is clicked.</div>',
    ],
)
def test_content_resembling_navigation_is_preserved(markup):
    assert "Kept" in extract_text("a.html", f"{markup}<p>Body.</p>")


def test_links_only_page_is_read():
    assert extract_text("a.html", f"<nav>{LINKS}</nav>") == "Home Shop"


def test_headings_nest():
    document = read_document("a.html", b"<h1>Guide</h1><p>a<h2><b>Set</b> up</h2><p>b")
    assert list_titles(document) == ["Guide", "Set up"]
    assert document.layout.sections[1].parent == 0


@pytest.mark.parametrize(
    ("declared", "actual", "text"),
    [
        ("windows-1251", "cp1251", "Договор поставки"),
        ("Shift_JIS", "shift_jis", "契約書です"),
        ("iso-8859-1", "cp1252", "“Größe”"),
        ("iso-8859-1", "utf-8", "Größe"),
        ("utf-8", "cp1252", "Größe"),
        ("nonsense", "utf-8", "Größe"),
    ],
)
def test_declared_encoding_is_used(declared, actual, text):
    assert extract_text("a.html", f'<meta charset="{declared}"><p>{text}'.encode(actual)) == text


def test_epub_follows_spine_order():
    document = read_document("a.epub", build_epub(['<h1>One</h1><a id="x"/>A.', "<h1>Two</h1>B."]))
    assert document.text == "One\n\nA.\n\nTwo\n\nB."
    assert list_titles(document) == ["One", "Two"]


def test_epub_drm_is_rejected_but_obfuscated_fonts_are_not():
    listing = '<encryption><CipherReference URI="{}"/></encryption>'
    assert (
        extract_text("a.epub", build_epub(["A."], encryption=listing.format("b/font.otf"))) == "A."
    )
    with pytest.raises(UnreadableError, match="DRM"):
        extract_text("a.epub", build_epub(["A."], encryption=listing.format("b/part%200.xhtml")))


def test_deeply_nested_layout_tables_keep_all_paragraphs_in_order():
    page = "".join(f"<table><tr><td><p>Start {n}.<p>Next {n}." for n in range(300))
    expected = [f"{word} {n}." for n in range(300) for word in ("Start", "Next")]
    assert extract_text("a.html", page + "</table>" * 300).split("\n\n") == expected
