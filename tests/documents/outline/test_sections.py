import random

import pytest

from leadline.documents import read_document
from leadline.documents.outline import find_sections, find_toc_spans
from leadline.documents.readers.base import Heading

BODY = "The parties shall do what this clause requires of them."


def list_outline(text, *headings):
    return [(section.number, section.title) for section in find_sections(text, *headings)]


def list_numbers(text):
    return [section.number for section in find_sections(text)]


def get_section_text(text, number):
    (section,) = [section for section in find_sections(text) if section.number == number]
    return text[section.start : section.end].strip()


def build_headings(text, *levels_and_lines):
    return [Heading(text.index(line), level, line) for level, line in levels_and_lines]


@pytest.mark.parametrize(
    ("heading", "number", "title"),
    [
        ("Article 33\nNotification of a breach\n", "Article 33", "Notification of a breach"),
        ("Article 33 - Notification of a breach\n", "Article 33", "Notification of a breach"),
        ("ARTICLE IV\n\nCLOSING CONDITIONS\n\n", "Article IV", "CLOSING CONDITIONS"),
        ("Chapter One: The Voyage\n\n", "Chapter One", "The Voyage"),
        ("Part 2 General Duties\n", "Part 2", "General Duties"),
        ("Section 9.3. Limits of Liability. ", "Section 9.3", "Limits of Liability"),
        ("9.3 Late payment. ", "9.3", "Late payment"),
        ("9.3\xa0\xa0Fees; Taxes.  ", "9.3", "Fees; Taxes"),
        ("**9.3 Rates.** ", "9.3", "Rates"),
        ("Clause 7 Insurance\n", "Clause 7", "Insurance"),
        ("Item 1A. Risk Factors\n", "Item 1A", "Risk Factors"),
        ("§ 5 Kündigung des Vertrags\n", "§ 5", "Kündigung des Vertrags"),
        ("Artikel 6\nRechtmäßigkeit\n", "Artikel 6", "Rechtmäßigkeit"),
        ("Article premier\nObjet et objectifs\n", "Article premier", "Objet et objectifs"),
        ("Artículo 17. Derecho de supresión\n", "Artículo 17", "Derecho de supresión"),
        ("第二章 合同的订立\n", "第二章", "合同的订立"),
    ],
)
def test_heading_formats(heading, number, title):
    assert list_outline(f"An opening sentence.\n\n{heading}{BODY}") == [(number, title)]


def test_paragraph_and_item_numbers_include_parents():
    text = (
        "CHAPTER I\nRIGHTS\nArticle 17\nRight to erasure\n1. Data shall be erased where:\n"
        "(a) it is not needed;\n(b) consent is withdrawn, and:\n(i) no law applies; or\n"
        "(ii) the law has lapsed.\nThis applies at once.\n2. Others shall be told.\n"
        f"Article 18\nRestriction\n{BODY}"
    )
    assert list_numbers(text) == [
        *("Chapter I", "Article 17", "Article 17(1)", "Article 17(1)(a)", "Article 17(1)(b)"),
        *("Article 17(1)(b)(i)", "Article 17(1)(b)(ii)", "Article 17(2)", "Article 18"),
    ]
    assert get_section_text(text, "Article 17(1)(b)").endswith("the law has lapsed.")
    assert get_section_text(text, "Article 17(1)").endswith("This applies at once.")


def test_item_i_is_letter_after_h_unless_ii_follows():
    lead = "1. Duties. The buyer shall:\n" + "".join(f"({c}) do a thing;\n" for c in "abcdefgh")
    assert list_numbers(lead + "(i) rest;\n(j) stop.")[-2:] == ["1(i)", "1(j)"]
    assert list_numbers(lead + "(i) rest;\n(ii) stop.")[-2:] == ["1(h)(i)", "1(h)(ii)"]


def test_inline_clauses_are_detected():
    text = (
        f"6. Taxes. {BODY} 7. Secrecy 7.1 {BODY} 12 7.2 Notices. Write to legal@example.com "
        f"7.3 Term. This is as agreed in Section 7.4. The rest follows. 7.4 {BODY}"
    )
    assert list_numbers(text) == ["6", "7", "7.1", "7.2", "7.3", "7.4"]
    assert get_section_text(text, "7.4") == f"7.4 {BODY}"


def test_schedules_and_amendments_restart_numbering():
    clauses = f"1. Fees. {BODY}\n2. Term. {BODY}\n"
    text = (
        f"Exhibit 10.1\n\n{clauses}3. Law. {BODY}\nIN WITNESS WHEREOF the parties have signed.\n\n"
        f"SCHEDULE C\nPrices\n{clauses}\nAMENDMENT NO. 1\n\n{clauses}"
    )
    assert list_numbers(text) == [
        *("1", "2", "3", "Schedule C", "Schedule C, 1", "Schedule C, 2"),
        *("Amendment 1", "Amendment 1, 1", "Amendment 1, 2"),
    ]
    assert get_section_text(text, "3") == f"3. Law. {BODY}"


def test_clauses_may_follow_word_conditions():
    assert list_numbers(f"Terms and Conditions\n1. Fees. {BODY}\n2. Term. {BODY}") == ["1", "2"]


def test_recitals():
    text = f"Whereas:\n(1) {BODY}\n(2) {BODY}\nArticle 1\nScope\n{BODY}"
    assert list_numbers(text) == ["Recital 1", "Recital 2", "Article 1"]


def test_chinese_articles_and_items():
    text = (
        "第一章 总则\n第一条 为了保护权益，制定本法。\n第二条 包括：\n（一）收集；\n（二）使用。\n"
    )
    assert list_numbers(text) == ["第一章", "第一条", "第二条", "第二条(一)", "第二条(二)"]


def test_uppercase_and_underlined_headings():
    assert list_outline(f"WARRANTIES\n\n{BODY}\n\nGOVERNING LAW\n{BODY}") == [
        ("", "WARRANTIES"),
        ("", "GOVERNING LAW"),
    ]
    sections = find_sections(f"Usage\n=====\n{BODY}\n\nOptions\n-------\n{BODY}")
    assert [(s.title, s.parent) for s in sections] == [("Usage", None), ("Options", 0)]


@pytest.mark.parametrize("tail", [" ........ 4\n", "   4\n", " 4 ", "\n"])
def test_toc_entries_are_not_sections(tail):
    names = ["Section 1.1 Fees", "Section 1.2 Late Delivery", "Section 1.3 Term"]
    contents = "CONTENTS\n" + "".join(name + tail for name in names) + "\n\nThe parties agree.\n"
    sections = find_sections(contents + "".join(f"{name}. {BODY * 4}\n" for name in names))
    numbered = [section for section in sections if section.number]
    assert [section.title for section in numbered] == ["Fees", "Late Delivery", "Term"]
    assert numbered[0].start == len(contents)


@pytest.mark.parametrize(
    "lines",
    [
        "The basis is given by\nArticle 6(1) and by national law.",
        "It is as stated in\nArticle 6.\nThe controller shall comply.",
        "It is as stated in Section\n9.3. The buyer shall comply.",
        "This is settled.\nSection 4 applies to it.",
        "Section 4 (Late Payment) applies.\nSection 5 (Taxes) does not.",
        "The rule dates from\n2019. It has not changed.",
        "The price rose by\n2.5 Million Euros last year and more since.",
        "1. Widgets | 40 | 12\n2. Gadgets | 10 | 7",
        "1.1 Northern Region 40.2 12.5\n1.2 Southern Region 10.0 7.1",
        "1 Directive 2002/58/EC of the European Parliament and of the Council of 12 July 2002\n"
        "concerning privacy.\n2 Position of 12 March 2014, which is not yet published.",
        f"```\n1. Install. {BODY}\n2. Run. {BODY}\nNOT A HEADING\n\n{BODY}\n```",
        "It was written by A. Smith and B. Jones. C. Brown helped.",
    ],
)
def test_non_heading_lines_are_ignored(lines):
    assert find_sections(f"An opening sentence.\n{lines}\n") == ()


@pytest.mark.parametrize("body", ["Subject to Section 4.1, fees are due.", "The Buyer\nshall pay."])
def test_clause_body_is_not_title(body):
    assert list_outline(f"3.1 {body}\n3.2 {BODY}") == [("3.1", ""), ("3.2", "")]


def test_last_list_item_excludes_following_prose():
    text = f"Two points:\n1. {BODY}\n2. {BODY}\n" + f"{BODY}\n" * 200
    assert get_section_text(text, "2") == f"2. {BODY}"


def test_declared_headings_merge_with_detected_clauses():
    text = f"3 March 2025\n\n1. Fees\n\n1.1 Rates. {BODY}\n\n1.2 {BODY}\n\nNotes\n\n1. A.\n2. B.\n"
    headings = build_headings(text, (1, "3 March 2025"), (2, "1. Fees"), (2, "Notes"))
    assert [(s.number, s.title, s.parent) for s in find_sections(text, headings)] == [
        ("", "3 March 2025", None),
        ("1", "Fees", 0),
        ("1.1", "Rates", 1),
        ("1.2", "", 1),
        ("", "Notes", 0),
    ]
    assert len(find_sections(text, headings, detect=False)) == 3


@pytest.mark.parametrize("declared", [["Article 5"], ["Principles"], ["Article 5", "Principles"]])
def test_number_and_title_blocks_form_one_heading(declared):
    text = f"Article 5\n\nPrinciples\n\n{BODY}"
    headings = build_headings(text, *((2, line) for line in declared))
    assert list_outline(text, headings) == [("Article 5", "Principles")]


def test_steps_under_heading_are_not_clauses():
    text = f"Guide\n\n1. Install it\n2. Run it\n\n{BODY}\n\nOptions\n\n{BODY}"
    headings = build_headings(text, (1, "Guide"), (1, "Options"))
    assert list_outline(text, headings) == [("", "Guide"), ("", "Options")]


def test_clause_in_heading_style_gets_short_title():
    text = f"4.2 Audit. {BODY}"
    assert list_outline(text, [Heading(0, 2, text)]) == [("4.2", "Audit")]


FRAGMENTS = [
    *("Article ", "Section ", "SCHEDULE ", "Chapter ", "§", "第", "条", "一、", "Whereas:", "```"),
    *("1", "2", "1.", "2.", "1.1", "1.2", "0.0", "IV", "A"),
    *("(a)", "(b)", "(i)", "(ii)", "(1)", "İ"),
    *("Fees", "FEES", "the buyer pays", "IN WITNESS WHEREOF", "===", "ſection 1", "Sectİon 2"),
    *(" ", " ", " ", "\n", "\n", "\n\n", ". ", ": ", "; ", " | ", "...."),
    *("Contents\n", "Fees.... 4\n"),
]


def test_random_text_produces_valid_tree():
    rng = random.Random(0)
    section_count = 0
    for _ in range(1500):
        text = "".join(rng.choices(FRAGMENTS, k=rng.randrange(120)))
        starts = rng.sample(range(len(text)), min(len(text), rng.choice([0, 0, 3])))
        headings = [Heading(i, rng.randint(1, 3), text[i : i + 12]) for i in starts]
        sections = find_sections(text, headings)
        section_count += len(sections)
        edges = [edge for span in find_toc_spans(text, sections) for edge in span]
        assert [0, *edges, len(text)] == sorted([0, *edges, len(text)])
        last_end = {}
        for index, section in enumerate(sections):
            assert last_end.get(section.parent, 0) <= section.start < section.end <= len(text)
            last_end[section.parent] = section.end
            if section.parent is not None:
                parent = sections[section.parent]
                assert section.parent < index
                assert parent.start <= section.start and section.end <= parent.end
    assert section_count > 1000


def test_regulation_has_all_recitals_and_articles(shared):
    path = shared / "files" / "gdpr-council-position.pdf"
    sections = read_document(path.name, path.read_bytes()).layout.sections
    for word, count in (("Recital", 173), ("Article", 99)):
        actual = [s.number for s in sections if s.number.startswith(word) and "(" not in s.number]
        assert actual == [f"{word} {number}" for number in range(1, count + 1)]
    assert all(s.title for s in sections if s.number[:1] in "AC" and "(" not in s.number)


@pytest.mark.parametrize("separator", ["", "Acme Inc. 2020 Form 10-K\n\n"])
@pytest.mark.parametrize(
    "reference", ["Products (1) | 10 | 12", "Level 1 (1) :", "| 2020(1) | 2019"]
)
def test_table_footnotes_are_not_sections(reference, separator):
    table = f"Sales | 2020 | 2019\n{reference}\nServices (2) | 5 | 6"
    footnotes = "(1) Products include phones.\n\n(2) Services include advertising."
    text = f"Item 8. Financial Statements\n\n{table}\n\n{separator}{footnotes}\n\n{BODY}"
    assert list_numbers(text) == ["Item 8"]


def test_items_below_table_without_reference_are_sections():
    text = f"Article 8 - Fees\n\nYear | Fee\n2020 | (1)\n\n(1) {BODY}\n\n(2) {BODY}"
    assert list_numbers(text) == ["Article 8", "Article 8(1)", "Article 8(2)"]


def test_phrase_ends_with_its_sentence_if_next_item_is_distant():
    body = f"{BODY}\n\n" * 100
    text = (
        f"Item 8. Reports\n\nIt is one that: (1) relates to accounts and (2) is hard.\n\n{body}"
        "It has policies that (1) keep records; (2) give assurance; and (3) prevent loss."
    )
    assert BODY not in get_section_text(text, "Item 8(1)")
