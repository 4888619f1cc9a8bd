import pytest

from leadline.text.abbreviations import find_abbreviations


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ask the Office of Foreign Assets Control (OFAC).", "Office of Foreign Assets Control"),
        ("Two service level agreements (the “SLAs”) apply.", "service level agreements"),
        ("An RTO (recovery time objective) is set.", "recovery time objective"),
        ("“DPO” means the data protection officer of a party.", "data protection officer"),
        ("MTTR: Mean time to repair\n", "Mean time to repair"),
        ("Die Datenschutz-Grundverordnung (DSGVO) gilt.", "Datenschutz Grundverordnung"),
    ],
)
def test_find_abbreviations_returns_long_form(text, expected):
    assert list(find_abbreviations(text).values()) == [expected]


@pytest.mark.parametrize(
    "text", ["The fee is due in March (USD).", "NOTE: None of the funds", "ID: Individual", "AB (("]
)
def test_find_abbreviations_ignores_unaligned_text(text):
    assert find_abbreviations(text) == {}
