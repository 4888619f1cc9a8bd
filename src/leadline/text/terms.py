"""Convert text to index terms: stems, or character n-grams in scripts without spaces."""

import re
import threading
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import Any
from zlib import crc32

from leadline.text.languages import ENGLISH, UNKNOWN_LANGUAGE, get_stop_words

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# `\w` excludes the vowel signs of Indic scripts and Arabic, which would split their words.
_COMBINING_CHARACTERS = "\u0300-\u036f\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_WORD = re.compile(rf"[{_UNSPACED}]+|(?:[^\W_{_UNSPACED}]|[{_COMBINING_CHARACTERS}])+")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
_ACCENTS = re.compile("[\u0300-\u036f]")
_IS_ALPHABETIC_UNSPACED = re.compile("[\u0e00-\u17ff]").match
_EDGE_PUNCTUATION = ".,;:!?()[]\"'“”‘’*"
_CLAUSE_NUMBER = re.compile(
    r"(?:(?<!\w)([^\W\d]{1,12}|§)\.? ?)?(?<![\w.])(\d{1,4}(?:\.\d{1,3})*|[IVX]+|[A-Z])(?!\w)"
    r"((?:\(\w{1,4}\))*)"
)
# "IT-11" and "CVE-2021-44228", but not the lowercase word of "30-day"; "get_user_id" and "R&D".
_IDENTIFIER = re.compile(
    r"(?<![^\W_])[^\W_]++(?:[-\u2010-\u2013](?:[A-Za-z]*+\d[A-Za-z\d]*+|[A-Z]++(?![a-z]))"
    r"|[_&][^\W_]++)++",
    re.A,
)
_SYMBOL_NAME = re.compile(r"(?<![\w+#])[A-Za-z]{1,12}+(?:\+\+?|#)(?![\w+#])")
# "refundCardPayment" and "HTTPServer", but not "PDFs".
_CASE_BOUNDARY = re.compile(r"(?<=[a-z\d])(?=[A-Z][A-Za-z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_MIXED_CASE_WORD = re.compile(
    r"(?<![^\W_])(?=[A-Z]*+[a-z\d]++[A-Z]|[A-Z]{2,}+[a-z]{2})[^\W_]++", re.A
)
_SPACED_IDENTIFIER_GAP = re.compile(r"(?<=[A-Z]{2}) (?=\d)")
# These Latin letters have no decomposition.
_LETTER_REPLACEMENTS = str.maketrans(
    {"ł": "l", "ø": "o", "đ": "d", "ı": "i", "œ": "oe", "æ": "ae", "ß": "ss"}
)
_AFFIX_CHARS = 5
_TERM_CACHE_SIZE = 300_000
_stemmer_lock = threading.Lock()  # A Stemmer keeps state between calls.


def split_words(text: str) -> list[str]:
    """Split `text` into lowercase words, or character n-grams in a script without spaces."""
    matches = _WORD.findall(unicodedata.normalize("NFKC", text).lower().replace("\xad", ""))
    if text.isascii():
        return matches
    return [
        part for word in matches for part in (_build_ngrams(word) if _IS_UNSPACED(word) else [word])
    ]


def _build_ngrams(run: str) -> list[str]:
    bigrams = [*map(str.__add__, run, run[1:], strict=False)]
    if len(run) > 1 and _IS_ALPHABETIC_UNSPACED(run):  # One Thai or Khmer letter has no meaning.
        return [*bigrams, *map(str.__add__, bigrams, run[2:], strict=False)]
    return [*run, *bigrams]


def get_stem(word: str, language: str) -> str:
    if language != UNKNOWN_LANGUAGE:
        with _stemmer_lock:
            word = _load_stemmer(language).stemWord(word)
    return word if word.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFD", word))


@cache
def _load_stemmer(language: str) -> Any:
    from Stemmer import Stemmer

    return Stemmer(language, 0)


def get_stem_affixes(stem: str, language: str) -> list[str]:
    """Return the prefix and suffix of a long stem, which match compounds and unstemmed forms.

    English has few compounds and gets related words from the embedder, so it has no affixes.
    """
    if language == ENGLISH or len(stem) <= _AFFIX_CHARS or not stem.isalpha():
        return []
    return [stem[:_AFFIX_CHARS], stem[-_AFFIX_CHARS:]]


def list_unaccented_stems(word: str, language: str) -> list[str]:
    """Return the stem of a Latin `word` typed without accents, if that differs from its stem.

    Stemmers depend on accents: in French "durée" becomes "dur", and "duree" becomes "dure".
    """
    if word.isascii():
        return []
    unaccented = _ACCENTS.sub(
        "", unicodedata.normalize("NFD", word.translate(_LETTER_REPLACEMENTS))
    )
    if not unaccented.isascii():
        return []
    stem = get_stem(unaccented, language)
    return [] if stem == get_stem(word, language) else [stem]


def extract_identifiers(text: str, *, allow_space: bool = False) -> list[str]:
    """Return each identifier or name with symbols as one word: "it11" for "IT-11", and "c++"."""
    if allow_space:
        text = _SPACED_IDENTIFIER_GAP.sub("-", text)
    words = [name.lower() for name in _SYMBOL_NAME.findall(text)]
    for match in _IDENTIFIER.findall(text):
        word = "".join(filter(str.isalnum, match)).lower()
        if not word.isdigit() and (not word.isalpha() or "_" in match or "&" in match):
            words.append(word)
    return words


def find_mixed_case_words(text: str) -> list[str]:
    """Find each word that has parts, such as "refundCardPayment"."""
    return list(filter(_CASE_BOUNDARY.search, _MIXED_CASE_WORD.findall(text)))


def split_mixed_case_words(text: str) -> list[str]:
    """Return the lowercase parts of each word such as "refundCardPayment"."""
    return [
        part.lower() for word in find_mixed_case_words(text) for part in _CASE_BOUNDARY.split(word)
    ]


def extract_terms(text: str, language: str = ENGLISH) -> list[str]:
    return [get_stem(word, language) for word in split_words(text)]


def extract_content_terms(text: str, language: str = ENGLISH) -> list[str]:
    """Return the terms of `text` that are not stop words."""
    stop_words = get_stop_words(language)
    return [get_stem(word, language) for word in split_words(text) if word not in stop_words]


def extract_clause_terms(text: str) -> list[str]:
    """Return one term per clause number, equal for "Art. 17(3)" and "Article 17(3)".

    A dotted number identifies a clause by itself, whether "section" or "clause" precedes it.
    """
    return [
        f"#{'' if '.' in number else kind[:3]} {number}{items}".lower()
        for kind, number, items in _CLAUSE_NUMBER.findall(text)
    ]


def pack_term_ids(terms: Iterable[str]) -> bytes:
    """Encode `terms` as little-endian 32-bit ids, the format that the index stores."""
    return b"".join([crc32(term.encode()).to_bytes(4, "little") for term in terms])


class TermEncoder(dict[str, bytes]):
    """Caches the packed ids of each token between spaces, so that indexing is mostly lookups."""

    def __init__(self, language: str) -> None:
        self._language = language

    def __missing__(self, token: str) -> bytes:
        if len(self) > _TERM_CACHE_SIZE:
            self.clear()
        stripped = token.strip(_EDGE_PUNCTUATION)
        ids = self[token] = self._encode_token(token) if stripped == token else self[stripped]
        return ids

    def _encode_token(self, token: str) -> bytes:
        language = self._language
        if token.isascii() and token.isalnum() and (token[1:].islower() or token.isdigit()):
            words = [token.lower()]
        else:
            words = split_words(token) + split_mixed_case_words(token) + extract_identifiers(token)
        terms = [get_stem(word, language) for word in words]
        terms += [affix for term in terms for affix in get_stem_affixes(term, language)]
        terms += [stem for word in words for stem in list_unaccented_stems(word, language)]
        return pack_term_ids(terms)

    def encode_text(self, text: str) -> bytes:
        """Return the packed ids of the terms in `text`, their variants and its identifiers."""
        return b"".join(map(self.__getitem__, text.split()))


@cache
def get_term_encoder(language: str) -> TermEncoder:
    return TermEncoder(language)
