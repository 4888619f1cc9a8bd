import pytest

from leadline.text.numerals import format_count, format_number_word, format_roman, parse_roman


@pytest.mark.parametrize(
    ("number", "cardinal", "ordinal"),
    [(12, "twelve", "twelfth"), (20, "twenty", "twentieth"), (41, "forty-one", "forty-first")],
)
def test_format_number_word(number, cardinal, ordinal):
    assert format_number_word(number) == cardinal
    assert format_number_word(number, ordinal=True) == ordinal


def test_format_roman():
    assert [format_roman(n) for n in (0, 4, 49, 1994)] == ["", "iv", "xlix", "mcmxciv"]


def test_parse_roman_rejects_words_and_malformed_numerals():
    assert [parse_roman(text) for text in ("XIV", "cxcix")] == [14, 199]
    assert not any(map(parse_roman, ("", "mix", "IIII", "4")))


def test_format_count():
    assert [format_count(n, "file") for n in (0, 1, 1200)] == ["0 files", "1 file", "1,200 files"]
