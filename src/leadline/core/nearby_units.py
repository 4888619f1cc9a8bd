"""Find the scale of a table that states none, in the prose around it or in a running header."""

import re

from leadline.core.table_units import find_unit, parse_scale

_SENTENCE_BREAK = re.compile(r"(?<=[a-z\d)]{2}\.)\s+(?=[A-Z(])|\n\s*\n|\n(?=\|)|(?<=\|)\n")
# A statement for all the tables that follow, unlike "Sales were as follows (in millions):".
_GENERAL_STATEMENT = re.compile(
    r"\ball (?:\w+ )?(?:amounts|figures)\b|\btabular\b|\b(?:except as|unless) otherwise\b"
    r"|\balle (?:angaben|beträge)\b|\bnotes to\b[^.]{0,40}\bstatements\b",
    re.I,
)
# Without these, "in millions of homes" would be a scale.
_STATEMENT_CUE = re.compile(
    r"\b(?:amounts|figures|values|dollars|euros|expressed|stated|presented|reported|shown"
    r"|angaben|beträge|montants|cifras)\b",
    re.I,
)
_OTHER_NOUN = re.compile(
    r"\b(?:of|de) (?!(?:U\.?S\.?|Canadian)|\w*(?:dollar|euro|pound|yen|franc|shares))\w", re.I
)
_TABLE_INTRODUCTION = re.compile(r":\W*$|\bfollow(?:s|ing)\b|\bbelow\b", re.I)
_TABLE_REFERENCE = re.compile(r"\b(?:above|preceding)\b", re.I)
# A space lost in extraction, and the Nordic "(USD 1,000)".
_IRREGULAR_NOTE = re.compile(r"\(in(thousands|millions)\)|\([A-Z]{3} 1[,. ]000\)")
_CURRENCY_SYMBOL = re.compile(r"[$€£¥₹]")
_COUNT_NOUN = re.compile(
    r"\b(?:shares?|options?|units?|RSUs?|employees|headcount|number|prices?)\b", re.I
)
_MAX_SENTENCE_CHARACTERS = 500


def find_nearby_unit(
    table_text: str, header: str, introduction: str, conclusion: str
) -> str | None:
    """Return the scale that the text around a table states for it, or None.

    Args:
        table_text: The table's title and rows.
        header: The text before the table, which may hold other tables and their introductions.
        introduction: The end of `header` that follows the previous table.
        conclusion: The text after the table, or "" if that could introduce another table.
    """
    if note := _IRREGULAR_NOTE.search(table_text):
        return f"in {note[1] or 'thousands'}"
    before = _split_sentences(introduction)
    after = _split_sentences(conclusion)
    notes = [sentence for sentence in after[:1] if sentence.startswith("(") and len(sentence) < 80]
    if unit := next(filter(None, map(_find_statement, before[-1:] + notes)), None):
        return unit
    general = [s for s in _split_sentences(header) if _GENERAL_STATEMENT.search(s)]
    candidates = [
        *(s for s in reversed(before) if not _TABLE_REFERENCE.search(s)),
        *reversed(general),
        *(s for s in after if _TABLE_REFERENCE.search(s) or _TABLE_INTRODUCTION.search(s)),
    ]
    # A distant statement is about money, and a table of options or employees has none.
    if _COUNT_NOUN.search(table_text) and not _CURRENCY_SYMBOL.search(table_text):
        return None
    return next(filter(None, map(_find_statement, candidates)), None)


def _split_sentences(text: str) -> list[str]:
    sentences = (" ".join(part.split()) for part in _SENTENCE_BREAK.split(text))
    return [sentence[-_MAX_SENTENCE_CHARACTERS:] for sentence in sentences if sentence]


def _find_statement(sentence: str) -> str | None:
    """Return the scale that `sentence` states in parentheses, alone, or for "amounts"."""
    unit = None if sentence.startswith("|") else find_unit(sentence)
    if unit is None or parse_scale(unit) == 1 or _OTHER_NOUN.search(unit.partition("except")[0]):
        return None
    before, _, after = sentence.partition(unit)
    is_parenthesized = before.rfind("(") > before.rfind(")")
    is_alone = not any(map(str.isalnum, before + after))
    return unit if is_parenthesized or is_alone or _STATEMENT_CUE.search(before + unit) else None
