"""A query finds a word in another form: a date, an identifier's part, an abbreviation."""

from pathlib import Path

import pytest

from leadline import Corpus
from leadline.retrieval.ranking.financial_terms import add_line_items
from leadline.retrieval.ranking.query import parse_query
from tests.retrieval.texts import build_haystack, join_texts, write_file


@pytest.fixture
def search_fast(tokenizer):
    def run_search(path, query, budget_tokens=60):
        with Corpus.open(path, fast=True) as corpus:
            return corpus.search(query, budget_tokens, tokenizer)

    return run_search


@pytest.mark.parametrize("is_dated_by_name", [False, True])
def test_month_in_query_selects_notes_with_iso_dates(tmp_path, search_fast, is_dated_by_name):
    dates = [f"{y}-{m:02}-{d:02}" for y in (2024, 2025) for m in range(1, 13) for d in (4, 9)]
    for index, date in enumerate(dates):
        text = f"The team met, and what happened is recorded under item {index + 100}."
        name, text = (date, text) if is_dated_by_name else (f"n{index}", f"{date}\n\n{text}")
        write_file(tmp_path / f"{name}.txt", text)
    passages = search_fast(tmp_path, "What happened in April 2025?", 200)
    expected = {"2025-04-04", "2025-04-09"} if is_dated_by_name else {"n30", "n31"}
    assert {Path(passage.source).stem for passage in passages[:2]} == expected


@pytest.mark.parametrize(
    ("query", "expected", "distractor"),
    [
        ("refund payment", "Call refundCardPayment first.", "Call voidCardCharge first."),
        ("refundCardPayment", "We refund a card payment.", "We void a charge."),
        ("get_user_id", "It calls get_user_id.", "Users get an id, and the user id is long."),
        ("getUserId", "It calls get_user_id.", "Users get an id, and the user id is long."),
        ("C++", "It is written in C++.", "Vitamin C is in annex C."),
        ("AT&T", "The carrier is AT&T.", "Meet at T junction, at T."),
        ("CM-4", "CM-4 applies.", "CM-5 has 4 cm of 4."),
        ("9 April 2025", "Signed 2025-04-09.", "Signed 9 April 2024."),
        ("2025-04-09", "Signed April 9th, 2025.", "Signed 2025-09-04."),
        ("04/09/2025", "Signed April 9th, 2025.", "Signed 2025-05-09."),
        ("COGS", "Cost of sales was 9.", "Other costs were 3."),
    ],
)
def test_search_prefers_equivalent_form(tmp_path, search_fast, query, expected, distractor):
    write_file(tmp_path / "x.txt", build_haystack(distractor, 1, 20))
    write_file(tmp_path / "y.txt", build_haystack(expected, 2, 20))
    assert expected in search_fast(tmp_path, query)[0].text


@pytest.mark.parametrize(
    ("query", "usage"),
    [
        ("RTO", "The recovery time objective is four hours."),
        ("recovery time objective", "The RTO is four hours."),
    ],
)
def test_defined_abbreviation_matches_in_both_directions(tmp_path, search_fast, query, usage):
    definition = "Each system has a Recovery Time Objective (RTO)."
    defined = write_file(tmp_path / "a.txt", f"{definition}\n\n{build_haystack(usage)}")
    assert usage in join_texts(search_fast(defined, query, 150))
    assert search_fast(write_file(tmp_path / "b.txt", build_haystack(usage)), query, 150) == []


def test_table_row_ranks_with_title_and_headers(tmp_path, search_fast):
    def format_table(title, value):
        rows = "".join(f"| Plant {chr(65 + i)}x | {i} | {i} |\n" for i in range(25))
        return (
            f"{title}:\n\n| Site | 2023 | 2024 |\n|---|---|---|\n{rows}| Lyon | {value} | 1 |\n\n"
        )

    titles = {"Energy use": 111, "Water use": 222, "Waste produced": 333}
    path = write_file(tmp_path / "a.md", "".join(format_table(*item) for item in titles.items()))
    text = join_texts(search_fast(path, "water use in Lyon", 110))
    assert "222" in text and "111" not in text


def test_add_line_items_expands_each_term_once_and_respects_case():
    assert add_line_items("Opex and opex") == "Opex (total operating expenses) and opex"
    assert add_line_items("ROE") != "ROE"
    assert add_line_items("Is salmon roe a scapex?") == "Is salmon roe a scapex?"


def test_latin_name_outweighs_each_ngram_of_a_thai_word():
    assert parse_query("Geegen ใคร", ["english"], None).word_boosts.tolist() == [4, 1, 1, 1]
    assert parse_query("Geegen emperor", ["english"], None).word_boosts.tolist() == [1, 1]
