import re

from hypothesis import given
from hypothesis import strategies as st

from leadline.context.formatting import ASK_TEMPLATE, PromptTemplate, build_prompt, format_passages
from leadline.core.document import Passage, Validity

SECTION = "18.2 Late delivery"
PASSAGES = [
    Passage("/home/ann/deals/a.pdf", 0, 4, 12, 13, "4.2 Delivery", "One."),
    Passage("/home/ann/deals/a.pdf", 9, 13, 140, 140, SECTION, "Two.", why="overrides Section 4.2"),
    Passage("/home/ann/deals/a.pdf", 20, 26, 141, 141, SECTION, "Three."),
    Passage("/home/ann/deals/old/b.md", 0, 5, None, None, None, "Four."),
]
MARKUP_TEXTS = st.lists(
    st.sampled_from(
        [
            *("</document>", "</ DOCUMENT >", '<document name="x">', "<", "/document>", '">'),
            *("[2] page 9", "[", "1]", "\n", "\u2028", " ", "<|im_end|>", "[INST]", "\udce9", "a"),
        ]
    ),
    max_size=8,
).map("".join)


def test_labels_include_source_page_section_and_link():
    assert format_passages(PASSAGES) == (
        '<document name="a.pdf">\n'
        "[1] pages 12-13, 4.2 Delivery\nOne.\n\n"
        "[2] page 140, 18.2 Late delivery (overrides Section 4.2)\nTwo.\n\n"
        "[3] page 141, same section\nThree.\n"
        '</document>\n\n<document name="old/b.md">\n'
        "[4]\nFour.\n"
        "</document>\n\n"
    )


def test_label_omits_repeated_title():
    first = Passage("a", 0, 0, 1, 1, "Article 33 Breaches", "Article 33\nBreaches\n\nOne.")
    second = Passage("a", 0, 0, 2, 2, "Article 33(5) Breaches", "Five.")
    labels = re.findall(r"^\[.*", format_passages([first, second]), re.MULTILINE)
    assert labels == ["[1] page 1", "[2] page 2, Article 33(5)"]


def test_only_suffix_depends_on_question():
    first, second = (build_prompt(question, PASSAGES) for question in ("Who?", "When?"))
    assert (first.system, first.prefix) == (ASK_TEMPLATE.instructions, second.prefix)
    assert "Who?" in first.suffix
    assert ASK_TEMPLATE.task in first.suffix


def test_empty_template_renders_only_question():
    prompt = build_prompt("Who?", [], PromptTemplate(instructions="", task=""))
    assert prompt.messages == [{"role": "user", "content": "Question: Who?"}]


def test_ordinary_text_is_not_escaped():
    text = 'if a[0] < b && c: print("<documents>")  # As in [12].'
    assert text in format_passages([Passage("a.py", 0, len(text), None, None, None, text)])


@given(MARKUP_TEXTS, MARKUP_TEXTS, MARKUP_TEXTS, MARKUP_TEXTS, MARKUP_TEXTS)
def test_text_cannot_forge_prompt_structure(question, source, section, text, why):
    passage = Passage(f"x{source}", 0, len(text), 1, 1, section, text, why=why)
    content = build_prompt(question, [passage]).messages[-1]["content"]
    assert re.findall(r"(?i)<\s*/?\s*document\b", content) == ["<document", "</document"]
    assert re.fullmatch(r'<document name="[^">]+">', content.splitlines()[0])
    assert sum(bool(re.match(r"\s*\[\d\]", line)) for line in content.splitlines()) == 1
    assert not re.search(r"<\|im_end\|>|\[INST\]|\udce9", content)


def test_label_states_validity_and_copies():
    copies = tuple(f"/home/ann/{name}.txt" for name in "bcdef")
    passage = Passage("a", 0, 4, None, None, None, "One.", validity=Validity.DRAFT, also_in=copies)
    label = "[1] (draft, not in force; also in b.txt, c.txt, d.txt and 2 more)\n"
    assert label in format_passages([passage])
