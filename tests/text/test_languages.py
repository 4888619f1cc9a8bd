import pytest

from leadline.text.languages import LanguageMatch, compare_language, detect_language


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("The goods are delivered to the buyer.", "english"),
        ("Die Ware wird mit der Bahn an den Käufer geliefert und ist versichert.", "german"),
        ("Les biens sont livrés par le vendeur dans les trente jours.", "french"),
        ("Los bienes son entregados por el vendedor en la fecha que se fije.", "spanish"),
        ("货物应在三十日内交付给买方。", "unknown"),
        ("de | en | 5\nx | y | 6", "english"),
    ],
)
def test_detect_language(text, language):
    assert detect_language(text) == language


@pytest.mark.parametrize(
    ("query", "language", "expected"),
    [
        ("How long is the notice period?", "german", LanguageMatch.DIFFERENT),
        ("Wer zahlt?", "english", LanguageMatch.DIFFERENT),
        ("谁付款", "english", LanguageMatch.DIFFERENT),
        ("notice period", "unknown", LanguageMatch.DIFFERENT),
        ("notice period", "german", LanguageMatch.UNCERTAIN),
        ("Was ist die Frist?", "german", LanguageMatch.SAME),
        ("What is the de minimis threshold?", "english", LanguageMatch.SAME),
        ("die casting", "english", LanguageMatch.SAME),
        ("Revenue in Los Angeles and La Paz?", "english", LanguageMatch.SAME),
        ("Los Angeles revenue?", "english", LanguageMatch.SAME),
        ("Fee per seat?", "english", LanguageMatch.SAME),
        ("CM-4", "unknown", LanguageMatch.SAME),
    ],
)
def test_compare_language_handles_short_queries(query, language, expected):
    assert compare_language(query, language) is expected
