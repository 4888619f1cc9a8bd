import json
import random
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest

from leadline.core.document import Document, Layout
from leadline.documents import read_document
from leadline.documents.outline import find_sections
from leadline.documents.readers.base import Heading
from leadline.retrieval.links import Definition, Glossary, find_links

BODY = "The parties shall do what this clause requires of them."
CONTRACT = (
    f"4. Money\n4.1 Fees. {BODY}\n4.2 Late Payment. The buyer shall:\n(a) pay interest; and\n"
    f"(b) bear costs.\n4.3 Taxes. {BODY}\n5. General\n5.1 Rest. {{}}\n\n"
    f"SCHEDULE C\nService Levels\n{BODY}\n"
)


def build_document(text, headings=()):
    return Document("a.txt", text, Layout(sections=find_sections(text, headings)))


def find_names_and_kinds(text):
    return [(r.name, r.kind) for r in find_links(build_document(text)).references]


def find_names(text):
    return [name for name, _ in find_names_and_kinds(text)]


def find_definition_texts(text):
    return {d.term: text[d.start : d.end] for d in find_links(build_document(text)).definitions}


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("It is due under Section 4.2(b).", ["4.2(b)"]),
        ("It is due under Section 4.2(z).", ["4.2"]),
        ("It is due under clause\n4.1 of this Agreement.", ["4.1"]),
        ("It is due under Sections 4.1 through 4.3.", ["4.1", "4.2", "4.3"]),
        ("It is due under Sections 4.1 (Fees) and 4.3 (Taxes).", ["4.1", "4.3"]),
        ("It is due under Section 4.2(a) or (b).", ["4.2(a)", "4.2(b)"]),
        ("It is due (a) under Section 4.2(a), and (b) the buyer pays.", ["4.2(a)"]),
        ("It is due under clause (b) of Section 4.2.", ["4.2(b)"]),
        ("It is due under Section 4.1 and 5 days later.", ["4.1"]),
        ("It is due under this Section 5 and Schedule C.", ["5", "Schedule C"]),
        ("ALL IS DUE UNDER SECTIONS 4.1 AND 4.3 BELOW.", ["4.1", "4.3"]),
        ('It is in the section entitled "Late Payment".', ["4.2"]),
        ("It is in the Service Levels Schedule.", ["Schedule C"]),
        ("It is due under Section 4 of the Code.", []),
        ("It is due under Article 4 of Directive 95/46/EC.", []),
        ("It is due under Section 4(a) or Section 5 of the Exchange Act.", []),
        ("It is listed in Section 4.1 of the Disclosure Letter.", []),
        ("It is due under 11 U.S.C. § 4 and Article 5 TFEU.", []),
        ("The Act applies, and Section 4 thereof.", []),
        ("It is due under Section 8.8.", []),
        ("At that point five men left.", []),
        ("It is due under Condition 4.2(a) and Rules 4.1 or 4.3.", ["4.2(a)", "4.1", "4.3"]),
        ("It is due under s. 4.2, ss. 4.1 and 4.3.", ["4.2", "4.1", "4.3"]),
        ("It is due (s.4.1) under cl 4.2 and para 4.3.", ["4.1", "4.2", "4.3"]),
        ("It is due under this Condition 5 and under Condition 4.", ["5", "4"]),
        ("It is due under Rule 4 and Rule 4.1 of the Takeover Code.", []),
        ("It is due under the Companies Act 2006, s. 4 and s. 5 Bribery Act 2010.", []),
        ("It is the buyer's. 4 days remain, says S. 5 of the book.", []),
        ("It is in the Terms and Conditions\n5.2 Fees. All is due.", []),
    ],
)
def test_reference_resolves_to_sections(sentence, expected):
    assert find_names(CONTRACT.format(sentence)) == expected


@pytest.mark.parametrize(
    ("sentence", "kind"),
    [
        ("Notwithstanding anything to the contrary in Section 4.1, no fee is due.", "overrides"),
        ("Notwithstanding any other term, including Section 4.1, none is due.", "overrides"),
        ("Section 4.1 does not apply to charities.", "overrides"),
        ("Section 4.1 (Fees) is hereby deleted.", "overrides"),
        ("The fee in Section 4.1 is reduced to nothing.", "overrides"),
        ("By way of derogation from Section 4.1, none is due.", "overrides"),
        ("A law may restrict the rights provided for in Section 4.1.", "overrides"),
        ("This clause prevails over Section 4.1.", "overrides"),
        ("In a conflict with Section 4.1, this clause prevails.", "overrides"),
        ("Nothing in Section 4.1 limits liability for fraud.", "overrides"),
        ("Subject to Section 4.1, the buyer may leave.", "yields"),
        ("Except as provided in Section 4.1, nothing is due.", "yields"),
        ("This is without prejudice to Section 4.1.", "yields"),
        ("Nothing in this clause shall limit Section 4.1.", "yields"),
        ("The price is as amended by Section 4.1.", "yields"),
        ("In a conflict, Section 4.1 prevails.", "yields"),
        ("Notwithstanding the foregoing, the buyer pays under Section 4.1.", "cites"),
        ("The data subject may object to it under Section 4.1.", "cites"),
        ("A notice under Section 4.1 shall not affect the price.", "cites"),
        ("The buyer pays cash in lieu of any parts of shares due to it by Section 4.1.", "cites"),
    ],
)
def test_reference_kind_follows_cue(sentence, kind):
    assert find_names_and_kinds(CONTRACT.format(sentence)) == [("4.1", kind)]


def test_references_in_one_sentence_have_separate_kinds():
    sentence = "Subject to Section 4.3, Section 4.1 does not apply to sums under Section 4.2."
    assert find_names_and_kinds(CONTRACT.format(sentence)) == [
        ("4.3", "yields"),
        ("4.1", "overrides"),
        ("4.2", "cites"),
    ]


def test_reference_spans_cover_sentence_and_target():
    text = CONTRACT.format(f"{BODY} Acme Inc. pays under Section 4.3. {BODY}")
    links = find_links(build_document(text))
    (reference,) = links.references
    assert text[reference.start : reference.end] == "Acme Inc. pays under Section 4.3."
    assert text[reference.target_start : reference.target_end] == f"4.3 Taxes. {BODY}\n"
    assert json.loads(json.dumps(asdict(links)))["references"][0]["name"] == "4.3"


@pytest.mark.parametrize(
    "sentence",
    [
        "Dr. Lee of Acme Corp. (Ohio) pays under Section 4.3.",
        "See Fig. 3 for the taxes in Section 4.3.",
        "Taxes are due under Section 4.3, in whole or in part.",
    ],
)
def test_reference_span_handles_abbreviations(sentence):
    text = CONTRACT.format(f"{BODY} {sentence} {BODY}")
    (reference,) = find_links(build_document(text)).references
    assert text[reference.start : reference.end] == sentence


def build_regulation(sentence, article_count=3):
    return "".join(
        f"Article {number}\nA heading\n1. It applies where:\n(a) this is so;\n(b) that is so.\n"
        f"2. {sentence if number == 2 else BODY}\n"
        for number in range(1, article_count + 1)
    )


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("It is as in paragraph 1.", ["Article 2(1)"]),
        ("It is as in paragraphs 1 and 2 of Article 3.", ["Article 3(1)", "Article 3(2)"]),
        ("It is as in point (a) of Article 1(1).", ["Article 1(1)(a)"]),
        ("It is as in point (b) of paragraph 1 of this Article.", ["Article 2(1)(b)"]),
        ("It is as in paragraph 3.", []),
        ("It is as in Article 3.1(b), not Article 3.7.", ["Article 3(1)(b)"]),
        ("Es gilt Artikel 3 Absatz 1 Buchstabe a entsprechend.", ["Article 3(1)(a)"]),
        ("Il est visé à l'article 3, paragraphe 1, point b).", ["Article 3(1)(b)"]),
        ("Se aplica el artículo 3, apartado 2.", ["Article 3(2)"]),
    ],
)
def test_relative_and_nested_references(sentence, expected):
    assert find_names(build_regulation(sentence)) == expected


def test_breadth_counts_list_and_wide_range_is_one_reference():
    text = build_regulation("It is as in Articles 1, 3 to 5 and 10 to 49.", article_count=50)
    references = find_links(build_document(text)).references
    assert [r.name for r in references] == [
        *("Article 1", "Article 3", "Article 4", "Article 5", "Article 10 to Article 49")
    ]
    assert {r.breadth for r in references} == {44}
    assert references[-1].target_end == text.index("Article 50")


def test_rule_headings_are_targets():
    text = f"Rule 1 Scope\n{BODY}\nRule 2 Service\nRule 1 does not apply to clerks."
    assert find_names_and_kinds(text) == [("Rule 1", "overrides")]


def test_reference_to_earlier_item():
    text = "1. Goods. These rules hold.\n(a) They are new.\n(b) Clause (a) above does not apply."
    assert find_names_and_kinds(text) == [("1(a)", "overrides")]


def test_chinese_references():
    text = "第一条 应当付款。\n第二条 应当交货。\n第三条 第一条不适用。"
    text += "依照《民法典》第二条处理。"
    assert find_names_and_kinds(text) == [("第一条", "overrides")]


MAIN = f"1. Fees. {BODY}\n2. Term. {BODY}\n3. Law. {BODY}\n\n"


@pytest.mark.parametrize(
    ("heading", "sentence", "is_main"),
    [
        ("AMENDMENT NO. 1", "Section 2 is deleted.", True),
        ("AMENDMENT NO. 1", "Section 2 of the Agreement is deleted.", True),
        ("AMENDMENT NO. 1", "It is as in Section 2 of this Amendment.", False),
        ("This Amendment is made today.", "Section 2 is deleted.", True),
        ("SCHEDULE 1", "It is as in Section 2.", True),
        ("SCHEDULE 1", "It is as in paragraph 2.", False),
        ("SCHEDULE 1", "It is as in Section 2 below.", False),
    ],
)
def test_attachment_resolves_to_own_or_main_scope(heading, sentence, is_main):
    text = f"{MAIN}{BODY * 30}\n\n{heading}\n\n1. Change. {sentence}\n2. Start. {BODY}\n"
    (reference,) = find_links(build_document(text)).references
    assert reference.target_start == text.index("2. Term" if is_main else "2. Start")


def test_standalone_amendment_has_no_self_reference():
    text = f"This Amendment is made today.\n1. Change. Section 2 is deleted.\n2. Start. {BODY}"
    assert find_names_and_kinds(text) == []


def test_reference_by_title_requires_unique_title():
    text = "Setup\n\nSee Options. See Notes.\n\nOptions\n\nOne.\n\nNotes\n\nTwo.\n\nNotes\n\nEnd."
    starts = [0, text.index("Options\n"), text.index("Notes\n"), text.rindex("Notes\n")]
    headings = [Heading(start, 1, text[start:].split()[0]) for start in starts]
    assert [r.name for r in find_links(build_document(text, headings)).references] == ["Options"]


def test_definition_forms():
    entries = {
        "Fee": '"Fee" means the price. It includes tax.',
        "personal data": "‘personal data’ means any of:\n(a) a name;\n(b) an address.",
        "Buyer's Group": "“Buyer's Group” shall mean the buyer and its owners.",
        "Business Day": "Business Day: a day when banks open.",
        "Site": "Site means a depot.",
    }
    inline = 'Acme Ltd (the "Seller") sells goods.'
    text = f"{inline}\n1. Definitions\n" + "\n".join(entries.values()) + f"\n2. Term. {BODY}"
    assert find_definition_texts(text) == {"Seller": inline, **entries}


def test_pointer_resolves_to_target_definition():
    text = (
        '1. Definitions\n"Cap" has the meaning given in Section 2.\n'
        '"Term" is defined in Section 3.\n'
        f'"Data" has the meaning given in the Act.\n2. Limit. {BODY} Ten is the most (the "Cap").\n'
        "3. Length. The Term is a year."
    )
    assert find_definition_texts(text) == {
        "Cap": 'Ten is the most (the "Cap").',
        "Term": "3. Length. The Term is a year.",
        "Data": '"Data" has the meaning given in the Act.',
    }


def test_quoted_speech_yields_no_definition():
    assert (
        find_definition_texts('"Well," she said (he wrote "never"). Note: it\'s "fine" is all.')
        == {}
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Service\nCredits apply.", ["Service Credit"]),
        ("The Services and a Service Credit.", ["Service", "Service Credit"]),
        ("A service for both Parties' Losses.", ["Party", "Loss"]),
        ("Personal data breaches", ["personal data breach"]),
        ("处理个人信息的", ["个人信息"]),
    ],
)
def test_terms_used_matches_longest_term(text, expected):
    terms = ["Service", "Service Credit", "Party", "Loss", "personal data breach", "个人信息"]
    defined = [Definition(term, index, index + 1) for index, term in enumerate(terms)]
    assert [d.term for d in Glossary(defined).terms_used(text)] == expected


FRAGMENTS = [
    *("Section ", "Sections ", "paragraph ", "Schedule ", "Article ", "§", "第一条", "第", "see "),
    *("1", "2", "1.1", "1.2", "C", "(a)", "(b)", " to ", " and ", " of ", ", ", "this ", "İ", "🦜"),
    *("\n1. Definitions\n", "\n1.1 Fees. ", "\n1.2 ", "\n(a) ", "\n(b) ", "\nSCHEDULE C\n", "Fees"),
    *('"', '"Fee"', " means ", " is defined in ", "(the ", ")", ". ", ": ", "\n", " ", "it is so"),
    *("notwithstanding ", " does not apply", "subject to "),
]


def test_random_text_yields_spans_within_bounds():
    rng = random.Random(0)
    reference_count = 0
    for _ in range(1200):
        text = "".join(rng.choices(FRAGMENTS, k=rng.randrange(150)))
        result = find_links(build_document(text))
        reference_count += len(result.references)
        for link in (*result.references, *result.definitions):
            assert 0 <= link.start < link.end <= len(text)
        for reference in result.references:
            assert 0 <= reference.target_start < reference.target_end <= len(text)
            assert reference.breadth >= 1
    assert reference_count > 100


def test_gdpr_references(shared):
    path = shared / "files" / "gdpr-council-position.pdf"
    document = read_document(path.name, path.read_bytes())
    edges = {
        (section.number, reference.name, reference.kind)
        for reference in find_links(document).references
        for section in document.layout.find_sections(reference.start)
    }
    assert edges >= {
        ("Article 33(1)", "Article 55", "cites"),
        ("Article 83(4)", "Article 33", "cites"),
        ("Article 17(3)", "Article 17(1)", "overrides"),
        ("Article 30(5)", "Article 30(1)", "overrides"),
        ("Article 23(1)", "Article 12", "overrides"),
    }


def test_demo_contract_has_distant_override(tmp_path):
    script = Path(__file__).parents[2] / "demo" / "make_contract.py"
    first, second = tmp_path / "a.pdf", tmp_path / "b.pdf"
    for path in (first, second):
        subprocess.run([sys.executable, script, path], check=True, capture_output=True)
    assert first.read_bytes() == second.read_bytes()
    document = read_document(first.name, first.read_bytes())
    (override,) = [r for r in find_links(document).references if r.name == "9.2"]
    assert override.kind == "overrides"
    assert 10 <= document.layout.get_page_number(override.target_start) <= 14
    assert 135 <= document.layout.get_page_number(override.start) <= 145


@pytest.mark.parametrize(
    "sentence",
    [
        "Clause 4.1 doesn't apply to charities.",
        "Clause 4.1, however, does not apply to charities.",
        "Clause 4.1 shall not, for charities, apply.",
        "Section 4.1 no longer applies.",
        "Section 4.1 applies only to firms.",
        "Section 4.1 shall read as follows: no fee is due.",
        "Section 4.1 is, from next year, amended as follows: no fee is due.",
        "Section 4.1 is rescinded.",
        "Section 4.1 is null and void.",
        'In clause 4.1, for "ten" substitute "five".',
        'In Section 4.1, the words "ten days" shall be replaced with "five days".',
        "Charities (notwithstanding Section 4.1) pay nothing.",
        "Charities—notwithstanding cl. 4.1—pay nothing.",
        "Charities are excluded from clause 4.1.",
        "Notwithstanding **Section 4.1**, no fee is due.",
        "Notwithstanding Section _4.1_, no fee is due.",
        "[Section 4.1](#fees) does not apply to charities.",
        "Section \u200e4.1 does not apply to charities.",
        "Ziff. 4.1 wird wie folgt geändert: keine Gebühr.",
        "L'article 4.1 est remplacé par ce qui suit.",
    ],
)
def test_override_variants(sentence):
    assert find_names_and_kinds(CONTRACT.format(sentence)) == [("4.1", "overrides")]


@pytest.mark.parametrize(
    "sentence",
    [
        '**"Rush Order"** means an order due in a day.',
        '"**Rush Order**" means an order due in a day.',
        'An order due in a day (a **"Rush Order"**) costs more.',
        '"Rush Order", for the purposes of this clause, means an order due in a day.',
        '"Rush Order" shall be construed as an order due in a day.',
    ],
)
def test_definition_variants(sentence):
    assert list(find_definition_texts(CONTRACT.format(sentence))) == ["Rush Order"]


def test_bold_clause_numbers_are_targets():
    text = (
        f"**4.1** {BODY}\n\n**4.2** The buyer shall:\n\n**(a)** pay interest; and\n\n"
        "**(b)** bear costs.\n\n**4.3** Notwithstanding Section 4.2(b), no cost is due.\n"
    )
    assert find_names_and_kinds(text) == [("4.2(b)", "overrides")]
