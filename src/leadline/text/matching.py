"""Compare texts after normalization, to find an expected answer or a duplicate passage."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from leadline.core.document import Passage
from leadline.text.segmentation import split_sentences

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_MINUS = re.compile(r"(?<![\w)%-])(?<!\d )[-\u2013\u2212](?=[$€£]?\d)")
_WORD = re.compile(rf"\u2212|\d+(?:[.,]\d+)+|[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_GROUPED_NUMBER = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?")
_DECIMAL = re.compile(r"\d+[.,]\d+")
_ACCENTS = re.compile("[\u0300-\u036f]")
# "A" is not removed, because it distinguishes Annex A from Annex B.
_ARTICLES = {"an", "the"}


def normalize_answer(text: str) -> str:
    """Return space-delimited lowercase words, without accents, punctuation, "an" or "the"."""
    text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).casefold()
    words: list[str] = []
    for word in _WORD.findall(_MINUS.sub("\u2212", text.replace("\u2212", "-"))):
        if _GROUPED_NUMBER.fullmatch(word):
            words.append(word.replace(",", ""))
        else:
            words += [word] if _DECIMAL.fullmatch(word) and len(word) < 9 else word.split(",")
    return f" {' '.join([word for word in words if word not in _ARTICLES] or words)} "


def strip_leading_article(value: str) -> str:
    """Strip "a" from a normalized `value`, so that "a lawyer" matches "her lawyer"."""
    return value[2:] if value.startswith(" a ") and value != " a " else value


def contains_value(text: str, value: str) -> bool:
    """Return whether `text` contains `value`. Both are results of `normalize_answer`.

    The value "A" matches only at the end of `text`; elsewhere it is an article.
    """
    if value == " a ":
        return text.endswith(value)
    return bool(value.strip()) and strip_leading_article(value) in text


# Each pattern starts with a character class, which the regex engine finds quickly.
_ARTICLE = re.compile(r"[TtAa](?<!\w.)(?:(?<=[Tt])(?:he|HE)|(?<=[Aa])n|(?<=a))\s+(?=\w)")
# Punctuation is kept where it is part of a number or an operator: 1.5, -3, 9:30, !=.
_PUNCTUATION = re.compile(
    r"""["'`‘’“”„«»\u00ad\u200b。、.,;:!?‐–—-]"""
    r"(?:(?<=[.,;:!?])(?![\d=])|(?<=[^\W\d][-‐–—])(?=\s*[^\W\d])|(?<![.,;:!?‐–—-]))"
)
_BETWEEN_DIGITS = re.compile(r"(\d)\s+(?=\d)")
# A line as short as "Not covered." is a duplicate only within the same section.
_MIN_SELF_CONTAINED_CHARS = 60
_CASE_SAMPLE_CHARS = 400
_MIN_CAPITAL_COUNT = 20


def deduplicate_passages(passages: Iterable[Passage]) -> list[Passage]:
    """Return `passages` without the duplicates and excerpts of earlier ones."""
    passages = list(passages)
    return [p for p, match in zip(passages, find_duplicates(passages), strict=True) if not match]


class DuplicateMatch(NamedTuple):
    """The index of the earlier passage that has a passage's text, and whether it has no other."""

    original_index: int
    is_identical: bool


def find_duplicates(
    passages: Iterable[Passage], cache: dict[str, list[str]] | None = None
) -> list[DuplicateMatch | None]:
    """Match each of `passages` to an earlier one of which it is a duplicate or an excerpt.

    No similarity score can distinguish a copy from a clause in which one word changed ("not",
    "may", "60"), so duplicates must have the same words in the same order after normalization.
    Case counts, as in "5 mW" and "5 MW", unless one of the passages is set in capitals.
    `cache` keeps normalized texts between calls.
    """
    cache = {} if cache is None else cache
    matches: list[DuplicateMatch | None] = []
    exact, folded, capitals = _SentenceIndex(), _SentenceIndex(), _SentenceIndex()
    for index, passage in enumerate(passages):
        if (sentences := cache.get(passage.text)) is None:
            sentences = cache[passage.text] = list(_normalize_sentences(passage.text))
        lowered = [sentence.casefold() for sentence in sentences]
        is_capitals = _is_set_in_capitals(passage.text)
        if is_capitals:
            match = folded.find_match(lowered, passage.section)
        else:
            match = exact.find_match(sentences, passage.section)
            match = match or capitals.find_match(lowered, passage.section)
        matches.append(match)
        if not match:
            folded.add_passage(index, lowered, passage.section)
            table, keys = (capitals, lowered) if is_capitals else (exact, sentences)
            table.add_passage(index, keys, passage.section)
    return matches


class _SentenceIndex:
    def __init__(self) -> None:
        self._by_text: dict[tuple[str, str | None], int] = {}
        self._by_sentence: dict[str, tuple[int, set[str]]] = {}

    def add_passage(self, index: int, sentences: list[str], section: str | None) -> None:
        self._by_text[_build_key(sentences, section)] = index
        sentence_set = set(sentences)
        for sentence in sentences:
            self._by_sentence.setdefault(sentence, (index, sentence_set))

    def find_match(self, sentences: list[str], section: str | None) -> DuplicateMatch | None:
        key = _build_key(sentences, section)
        if key in self._by_text:
            return DuplicateMatch(self._by_text[key], is_identical=True)
        if len(key[0]) < _MIN_SELF_CONTAINED_CHARS or sentences[0] not in self._by_sentence:
            return None
        index, others = self._by_sentence[sentences[0]]
        return DuplicateMatch(index, is_identical=False) if others.issuperset(sentences) else None


def _build_key(sentences: list[str], section: str | None) -> tuple[str, str | None]:
    text = "".join(sentences)
    return text, section if len(text) < _MIN_SELF_CONTAINED_CHARS else None


def _is_set_in_capitals(text: str) -> bool:
    sample = text[:_CASE_SAMPLE_CHARS]
    upper_count = sum(map(str.isupper, sample))
    return upper_count >= max(_MIN_CAPITAL_COUNT, 4 * sum(map(str.islower, sample)))


def _normalize_sentences(text: str) -> Iterator[str]:
    """Yield the sentences of `text`, less whitespace, punctuation, ligatures and articles."""
    for sentence in split_sentences(text, eager=True):
        stripped = _PUNCTUATION.sub("", _ARTICLE.sub("", unicodedata.normalize("NFKC", sentence)))
        if normalized := "".join(_BETWEEN_DIGITS.sub(r"\1_", stripped).split()):
            yield normalized
