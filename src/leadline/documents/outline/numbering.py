"""Parse the division names ("Article") and numerals ("IV") of section numbers."""

import re
from collections.abc import Iterable
from functools import lru_cache

from leadline.text.numerals import ROMAN_VALUES, format_number_word

_WORDS_BY_DIVISION = {
    "amendment": "amendment addendum rider nachtrag avenant adenda",
    "schedule": "schedule anlage",
    "exhibit": "exhibit",
    "annex": "annex annexure anhang annexe anexo 附件",
    "appendix": "appendix appendice apéndice 附录",
    "attachment": "attachment",
    "book": "book volume buch livre libro 编",
    "part": "part teil partie parte 部分",
    "title": "title titel titre título",
    "chapter": "chapter kapitel chapitre capítulo 章",
    "section": "section sec. abschnitt sección 节 §",
    "article": "article art. artikel artículo 条",
    "clause": "clause klausel cláusula ziffer",
    "item": "item",
    "rule": "rule",
    "condition": "condition",
}
DIVISION_BY_WORD = {
    word: division for division, words in _WORDS_BY_DIVISION.items() for word in words.split()
}
# Also common words, or names of external rules: "Terms and Conditions", "Rule 144".
AMBIGUOUS_DIVISIONS = ("rule", "condition")
# These follow the main text and restart the clause numbering.
ATTACHMENT_DIVISIONS = frozenset(
    {"amendment", "schedule", "exhibit", "annex", "appendix", "attachment"}
)

_CARDINALS = " ".join(format_number_word(number) for number in range(1, 21))
_ORDINALS = " ".join(format_number_word(number, ordinal=True) for number in range(1, 11))
_SPANISH_ORDINALS = "primer segund tercer cuart quint sext séptim octav noven décim"
_NUMBER_WORD_VALUES = {
    word + ending: value
    for words, endings in (
        (_CARDINALS, [""]),
        (_ORDINALS, [""]),
        (_SPANISH_ORDINALS, ["o", "a"]),
        ("premier", [""]),
    )
    for value, word in enumerate(words.split(), 1)
    for ending in endings
}
_CHINESE_DIGITS = {digit: value for value, digit in enumerate("零一二三四五六七八九")}
_CHINESE_POWERS = {"十": 10, "百": 100, "千": 1000}


def build_trie_pattern(words: Iterable[str]) -> str:
    """Build a pattern that matches the longest of `words`, reading each letter only once."""
    suffixes_by_initial: dict[str, list[str]] = {}
    for word in words:
        suffixes_by_initial.setdefault(word[:1], []).append(word[1:])
    branches = [
        re.escape(first) + build_trie_pattern(rest)
        for first, rest in suffixes_by_initial.items()
        if first
    ]
    if len(branches) == 1 and "" not in suffixes_by_initial:
        return branches[0]
    return f"(?:{'|'.join(branches)}){'?' * ('' in suffixes_by_initial)}" if branches else ""


CHINESE_NUMERAL = "[零一二三四五六七八九十百千0-9]{1,8}"
# The numerals that may follow a division name: 17, 9.3, 6a, 1er, IV, C, A-1, One.
NUMERAL = (
    r"(?:[0-9]{1,4}(?:\.[0-9]{1,3}){0,5}(?:er|[A-Za-zº°])?|[IVXLC]{2,8}|[A-Z](?:[-.]?[0-9]{1,2})?"
    rf"|(?i:{build_trie_pattern(_NUMBER_WORD_VALUES)}))(?!\w|[.-][0-9])"
)
_DECIMAL = re.compile(r"[0-9]+(?:\.[0-9]+)*")


@lru_cache(maxsize=4096)
def parse_numeral(numeral: str, *, letters_first: bool = False) -> tuple[int, ...]:
    """Return (9, 3) for "9.03", (4,) for "IV", "four" or "四", and () for anything else.

    "C" is 100, or with `letters_first` the third letter.
    """
    lower = numeral.lower()
    if decimal := _DECIMAL.match(lower):
        return tuple(map(int, decimal[0].split(".")))
    is_letter = lower.isascii() and lower.isalpha() and lower == lower[0] * len(lower)
    if is_letter and (letters_first or lower not in ROMAN_VALUES):
        return (ord(lower[0]) - ord("a") + 1 + 26 * (len(lower) - 1),)
    value = ROMAN_VALUES.get(lower) or _NUMBER_WORD_VALUES.get(lower) or _parse_chinese(lower)
    return (value,) if value else ()


def _parse_chinese(numeral: str) -> int:
    total = digit = 0
    for character in numeral:
        if character in _CHINESE_POWERS:
            total, digit = total + (digit or 1) * _CHINESE_POWERS[character], 0
        elif character in _CHINESE_DIGITS:
            digit = _CHINESE_DIGITS[character]
        else:
            return 0
    return total + digit
