from itertools import batched

from hypothesis import given

from leadline.text.terms import (
    TermEncoder,
    extract_clause_terms,
    extract_identifiers,
    extract_terms,
    get_stem,
    list_unaccented_stems,
    pack_term_ids,
    split_mixed_case_words,
    split_words,
)
from tests.text.test_segmentation import FRAGMENTS, TEXTS


def test_german_compound_has_affix_terms():
    assert pack_term_ids(extract_terms("Kunst", "german")) in TermEncoder("german").encode_text(
        "Kunstausstellung"
    )


@given(TEXTS)
def test_term_encoder_matches_extract_terms(text):
    text = "".join(char for char in text if char in "".join(FRAGMENTS) or char.isascii())
    terms = [
        stem
        for word in [*split_words(text), *split_mixed_case_words(text), *extract_identifiers(text)]
        for stem in (get_stem(word, "english"), *list_unaccented_stems(word, "english"))
    ]
    actual, expected = TermEncoder("english").encode_text(text), pack_term_ids(terms)
    assert sorted(batched(actual, 4, strict=True)) == sorted(batched(expected, 4, strict=True))


def test_extract_terms_normalizes_text():
    assert extract_terms("Notified ﬁnes, CAFÉ") == extract_terms("notifies fine cafe")
    assert extract_terms("日本語") == ["日", "本", "語", "日本", "本語"]
    assert extract_clause_terms("See Art. 17(3) and clause 3.2") == extract_clause_terms(
        "Article 17(3), 3.2"
    )
