import pytest

from leadline.core.document import Passage
from leadline.text.matching import deduplicate_passages

CLAUSE = (
    "The Supplier shall pay Acme a fee of $1.50 for each non-conforming unit within 30 days. "
    "The fee is due before the final invoice is sent, and Party A may set it off against the price."
)


def build_passage(text, source="a.txt", start=0, section=None):
    return Passage(source, start, start + len(text), None, None, section, text)


@pytest.mark.parametrize(
    "duplicate",
    [
        CLAUSE,
        CLAUSE.upper().replace("PARTY A", "Party A").replace(" A FEE", " a fee"),
        CLAUSE.replace(" ", "\n  "),
        CLAUSE.replace("final", "ﬁnal").replace("sent,", "sent").replace("non-", "non-\n"),
        CLAUSE.replace("The Supplier", "“Supplier”"),
        CLAUSE[: CLAUSE.index(" The fee")],
    ],
)
def test_deduplicate_keeps_first_copy(duplicate):
    assert deduplicate_passages([build_passage(CLAUSE), build_passage(duplicate, "b.txt")]) == [
        build_passage(CLAUSE)
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *(("30", "60"), ("1.50", "150"), ("$", "€"), ("30", "-30"), ("Acme", "Apex")),
        *(("shall", "shall not"), ("shall", "may"), ("before", "after"), ("Party A", "Party B")),
        *(("non-", ""), ("Supplier shall pay Acme", "Acme shall pay Supplier")),
        (" and Party A may set it off against the price", ""),
    ],
)
def test_deduplicate_keeps_clauses_that_differ(old, new):
    assert (
        len(deduplicate_passages([build_passage(CLAUSE), build_passage(CLAUSE.replace(old, new))]))
        == 2
    )


def test_deduplicate_distinguishes_short_lines_by_section():
    lines = [build_passage("Not covered.", section=name) for name in ("Flood", "Fire", "Fire")]
    assert deduplicate_passages(lines) == lines[:2]


@pytest.mark.parametrize(("old", "new"), [("5 mW", "5 MW"), ("the Services", "the services")])
def test_deduplicate_keeps_clauses_that_differ_in_case(old, new):
    passages = [build_passage(f"{CLAUSE} It covers {words}.") for words in (old, new)]
    assert deduplicate_passages(passages) == passages
