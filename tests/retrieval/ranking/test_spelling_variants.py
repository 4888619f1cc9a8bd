from pathlib import Path

import pytest

from leadline import Corpus
from leadline.text.terms import extract_identifiers, list_unaccented_stems

CASES = Path(__file__).parents[2] / "documents" / "cases"


@pytest.mark.parametrize(
    ("name", "query", "expected"),
    [
        ("control_catalogue.txt", "What does IT-11 require?", "IT-11:"),
        ("control_catalogue.txt", "What does IT 11 require?", "IT-11:"),
        ("ticket_list.txt", "qrs7154", "QRS-7154"),
        ("french_contract.txt", "Quelle est la duree ?", "La durée est de six mois."),
    ],
)
def test_search_matches_spelling_variant(name, query, expected):
    with Corpus.open([CASES / name], fast=True) as corpus:
        assert any(expected in passage.text for passage in corpus.search(query, 500))


def test_extract_identifiers_ignores_words_and_ranges():
    text = "CVE-2021-44228, a 30-day COVID‑19-related 10-K, NON-US, 2020-2021 and ab_12c"
    assert extract_identifiers(text) == ["cve202144228", "covid19", "10k", "ab12c"]


def test_unaccented_stem_is_listed_for_latin_words_only():
    assert list_unaccented_stems("łódź", "english") == ["lodz"]
    assert list_unaccented_stems("мой", "russian") == []
