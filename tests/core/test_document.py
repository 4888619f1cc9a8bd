from leadline.core.document import Document, Layout, Section


def test_passage_has_pages_and_innermost_section():
    sections = (Section(5, 30, "Article 1", "Scope"), Section(10, 15, "Article 1(2)", "", 0))
    document = Document("a.pdf", "x" * 40, Layout((0, 10, 10, 20), ("i", "ii", "1", "4"), sections))
    inner, across, after = (document.get_passage(*span) for span in ((10, 15), (12, 21), (30, 40)))
    assert (inner.page, inner.page_label, inner.section) == (3, "1", "Article 1(2) Scope")
    assert (across.page, across.page_end, across.section) == (3, 4, "Article 1 Scope")
    assert (after.page, after.page_label, after.section) == (4, None, None)
    assert document.get_passage(0, 10).page_end == 1


def test_passage_without_layout_has_no_page():
    assert Document("a.txt", "Text").get_passage(0, 4).page is None


def test_has_overlap_requires_same_source_and_shared_characters():
    passage = Document("a.txt", "abcdef").get_passage(1, 3)
    assert passage.has_overlap(Document("a.txt", "abcdef").get_passage(2, 5))
    assert not passage.has_overlap(Document("a.txt", "abcdef").get_passage(3, 5))
    assert not passage.has_overlap(Document("b.txt", "abcdef").get_passage(1, 3))
