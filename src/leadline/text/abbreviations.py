"""Find the abbreviations that a text defines, by aligning their letters with the long form."""

import re
from collections.abc import Iterator

from leadline.text.languages import ENGLISH, STOP_WORDS

_MAX_ABBREVIATIONS = 500
_MAX_LONG_FORM_CHARS = 120
_SHORT_FORM = r"[A-Z][a-z]?[A-Z&\d][A-Za-z&\d]{0,7}+"
SHORT_FORM_PATTERN = re.compile(r"[A-Z](?<![\w&].)[a-z]?[A-Z&\d][A-Za-z&\d]{0,7}+(?![\w&])")
# "Service Level Agreement (SLA)", also with an article and quotes.
_AFTER_LONG_FORM = re.compile(
    rf"\((?:(?:the|an?|hereinafter) )?[\"“„«*]*({_SHORT_FORM})[\"”“»*]*[),;]"
)
# "SLA (Service Level Agreement)", "“SLA” means ..." and a glossary's "SLA: ..." or "SLA | ...".
_BEFORE_LONG_FORM = re.compile(
    r"[\"”*]*+(?: \(|:\**+ | [|=–—-] | (?:shall )?(?:means?|stands for|is short for) )"
    rf"(?=([^\W\d_][^().;:|\n]{{3,{_MAX_LONG_FORM_CHARS}}}+))"
)
_WORD = re.compile(r"[^\W_]+")
_CLAUSE_BOUNDARY = re.compile(r"[().;:|]|\n\s*\n")
_MAX_SKIPPED_WORD_CHARS = 4


def find_abbreviations(text: str) -> dict[str, str]:
    """Map each abbreviation that `text` defines to the long form of its first definition."""
    long_forms: dict[str, str] = {}
    for short_form, candidates in _iter_definition_candidates(text):
        short_form = short_form.removesuffix("s")
        if short_form not in long_forms and len(long_forms) < _MAX_ABBREVIATIONS:
            letters = "".join(filter(str.isalnum, short_form)).lower()
            if words := next((words for words in candidates if _is_aligned(letters, words)), None):
                long_forms[short_form] = " ".join(words)
    return long_forms


def _iter_definition_candidates(text: str) -> Iterator[tuple[str, list[list[str]]]]:
    """Yield each possible abbreviation, and the word sequences that it may stand for."""
    for match in _AFTER_LONG_FORM.finditer(text):
        preceding = text[max(0, match.start() - _MAX_LONG_FORM_CHARS) : match.start()]
        words = _WORD.findall(_CLAUSE_BOUNDARY.split(preceding)[-1])[-2 * len(match[1]) :]
        yield match[1], [words[-count:] for count in range(1, len(words) + 1)]
    for short_form in SHORT_FORM_PATTERN.finditer(text):
        if definition := _BEFORE_LONG_FORM.match(text, short_form.end()):
            words = _WORD.findall(definition[1])[: 2 * len(short_form[0]) + 1]
            words = words[words[0].lower() in ("the", "a", "an") :]
            # One word after an abbreviation could align by chance, as in "ID: Individual".
            yield short_form[0], [words[:count] for count in range(len(words), 1, -1)]


def _is_aligned(letters: str, words: list[str]) -> bool:
    """Return whether `words` spell `letters` in order, each from its initial.

    A short word such as "of" may supply no letter, unless it is the first or the last.
    """
    if len(letters) < 2 or len(" ".join(words)) < 2 * len(letters):
        return False
    if not STOP_WORDS[ENGLISH].isdisjoint((words[0], words[-1])):
        return False
    matched_counts = {0}
    for index, word in enumerate(map(str.lower, words)):
        is_optional = 0 < index < len(words) - 1 and len(word) <= _MAX_SKIPPED_WORD_CHARS
        next_counts = set(matched_counts) if is_optional else set()
        for count in matched_counts:
            if count < len(letters) and word[0] == letters[count]:
                offset = 0
                while count < len(letters) and (offset := word.find(letters[count], offset) + 1):
                    next_counts.add(count := count + 1)
        matched_counts = next_counts
    return len(letters) in matched_counts
