import pytest

from leadline.core.errors import UnreadableError
from leadline.documents import read_document
from tests.documents.samples import build_zip, extract_text, get_page_text, list_titles

STYLES = """
<style family="text" name="struck"><text-properties text-line-through-style="solid"/></style>
<style family="text" name="derived" parent-style-name="struck"/>
<style family="text" name="hidden"><text-properties display="none"/></style>
<style family="text" name="raised"><text-properties text-position="super 58%"/></style>
<list-style name="L"><list-level-style-number level="1" num-format="1" num-suffix="."/>
<list-level-style-number level="2" num-format="a" display-levels="2"/></list-style>
<outline-style><outline-level-style level="1" num-format="I" num-prefix="Part "/></outline-style>
"""


def build_odf(body, kind="text"):
    content = (
        f"<d><automatic-styles>{STYLES}</automatic-styles><body><{kind}>{body}</{kind}></body></d>"
    )
    mime_type = f"application/vnd.oasis.opendocument.{kind}"
    return build_zip({"mimetype": mime_type, "content.xml": content})


def test_headings_and_lists_are_numbered():
    document = read_document(
        "a.odt",
        build_odf(
            '<h outline-level="1">Terms</h><list style-name="L"><list-item><p>Pay</p><list>'
            "<list-item><p>now</p></list-item></list></list-item></list><p>Break</p>"
            '<list style-name="L" continue-numbering="true"><list-item><p>Ship</p></list-item>'
            "</list>"
        ),
    )
    assert document.text == "Part I Terms\n\n1. Pay\n\n1.a now\n\nBreak\n\n2. Ship"
    assert list_titles(document)[0] == "Terms"


def test_struck_and_hidden_text_is_counted():
    body = (
        "<tracked-changes><changed-region><deletion><change-info><creator>Bo</creator>"
        "</change-info><p>old</p></deletion></changed-region></tracked-changes>"
        '<p>Pay<s/><span style-name="derived">500</span>750<span style-name="raised">2</span>'
        '<span style-name="hidden">in secret</span></p><section display="none"><p>x</p></section>'
    )
    document = read_document("a.odt", build_odf(body))
    assert document.text == "Pay 750^2"
    assert [x.reason[:5] for x in document.skipped] == ["has 2", "has 3"]


def test_notes_and_text_boxes_follow_their_paragraph():
    body = (
        "<p>Pay<note><note-citation>i</note-citation><note-body><p>In May.</p></note-body></note>"
        "<annotation><creator>Bo</creator><date>2024</date><p>Why?</p></annotation>"
        "<frame><text-box><p>Box</p></text-box><desc>Alt</desc></frame>.</p>"
    )
    expected = "Pay[1].\n\n[Footnote 1] In May.\n\n[Comment by Bo] Why?\n\nBox"
    assert extract_text("a.odt", build_odf(body)) == expected


def test_slides_are_pages_with_tables_and_notes():
    cells = "<table-cell><p>{}</p></table-cell>" * 2
    rows = "".join(
        f"<table-row>{cells.format(*row)}</table-row>" for row in (("Item", "Cost"), ("Rent", 40))
    )
    body = (
        '<page><frame class="title"><p>Costs</p></frame><frame class="footer"><p>Acme</p></frame>'
        f"<frame><table>{rows}</table></frame><notes><frame><p>Smile.</p></frame></notes></page>"
        "<page><frame><image/></frame></page><page><custom-shape><p>End</p></custom-shape></page>"
    )
    document = read_document("a.odp", build_odf(body, "presentation"))
    assert document.text == "Costs\n\nItem | Cost\nRent | 40\n\nSpeaker notes: Smile.\n\nEnd"
    assert (get_page_text(document, 3), document.skipped[0].page) == ("End", 2)
    assert len(document.tables) == 1


def test_repeat_count_is_limited():
    body = '<table><table-row number-rows-repeated="999999999"><table-cell/></table-row></table>'
    with pytest.raises(UnreadableError, match="repeats more than"):
        extract_text("a.odt", build_odf(body))
