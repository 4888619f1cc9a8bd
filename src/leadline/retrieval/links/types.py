"""References, definitions and the glossary that looks up defined terms. Offsets are characters."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Literal

from leadline.core.document import OverrideEffect

ReferenceKind = Literal["cites", "overrides", "yields"]


@dataclass(frozen=True, slots=True)
class Reference:
    """The sentence or clause at `start:end` refers to the section at `target_start:target_end`.

    `kind` is "overrides" if the citing text overrides, amends, restricts or excepts the target,
    "yields" if the target limits the citing text, and otherwise "cites". `breadth` is the number of
    sections that the mention covers: 15 for "Articles 25 to 39".
    """

    start: int
    end: int
    target_start: int
    target_end: int
    name: str
    kind: ReferenceKind
    breadth: int = 1


@dataclass(frozen=True, slots=True)
class Definition:
    """The text at `start:end` defines `term`."""

    term: str
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Change:
    """The text at `start:end` has `effect` on `target_start:target_end`, in clause `name`."""

    start: int
    end: int
    target_start: int
    target_end: int
    name: str
    effect: OverrideEffect


@dataclass(frozen=True, slots=True)
class GeneralOverride:
    """The text at `start:end` prevails over the clauses on its subject, and names none.

    `amends` is true in an amendment, a rider or a section that takes precedence, and `has_cue` if
    the text itself says that it prevails. Without `may_supersede` it is at most an exception.
    `keywords` are space-separated word prefixes, of which a clause on its subject has several.
    If it `is_tentative`, its effect is at most MAY_REPLACE.
    """

    start: int
    end: int
    amends: bool
    has_cue: bool
    may_supersede: bool = True
    keywords: str = ""
    is_tentative: bool = False


@dataclass(frozen=True, slots=True)
class Links:
    """The links within one document, each kind sorted by start."""

    references: tuple[Reference, ...] = ()
    definitions: tuple[Definition, ...] = ()
    changes: tuple[Change, ...] = ()
    general_overrides: tuple[GeneralOverride, ...] = ()


def encode_links(links: Links) -> str:
    groups = (getattr(links, field.name) for field in fields(links))
    return json.dumps([[[getattr(r, name) for name in r.__slots__] for r in g] for g in groups])


def decode_links(stored: str) -> Links:
    """Invert `encode_links`. Version 0.2.0 stored only the references and the definitions."""
    references, definitions, *others = json.loads(stored)
    changes, general_overrides = others or ((), ())
    return Links(
        tuple(Reference(*row) for row in references),
        tuple(Definition(*row) for row in definitions),
        tuple(Change(a, b, c, d, name, OverrideEffect(e)) for a, b, c, d, name, e in changes),
        tuple(GeneralOverride(*row) for row in general_overrides),
    )


_WORD = re.compile(r"[一-鿿]|[^\W_一-鿿]+")


class Glossary:
    """A lookup table of a document's `definitions`. Build it once per document."""

    def __init__(self, definitions: Iterable[Definition]) -> None:
        self._by_words: dict[tuple[str, ...], list[Definition]] = {}
        lengths: dict[str, set[int]] = {}
        for definition in definitions:
            if words := tuple(map(_strip_plural, _WORD.findall(definition.term))):
                self._by_words.setdefault(words, []).append(definition)
                lengths.setdefault(words[0], set()).add(len(words))
        self._lengths = {word: sorted(counts, reverse=True) for word, counts in lengths.items()}

    def terms_used(self, text: str) -> list[Definition]:
        """Return the definitions of the terms in `text`, in order of first use.

        The longest term wins: "Service Credit" does not match "Service". A capitalized term matches
        only capitalized text.
        """
        raw_words = _WORD.findall(text)
        words = tuple(map(_strip_plural, raw_words))
        used: dict[Definition, None] = {}
        matched_end = 0
        for position, word in enumerate(words):
            for length in self._lengths.get(word, ()) if position >= matched_end else ():
                matches = [
                    definition
                    for definition in self._by_words.get(words[position : position + length], ())
                    if not (definition.term[0].isupper() and raw_words[position][0].islower())
                ]
                if matches:
                    used.update(dict.fromkeys(matches))
                    matched_end = position + length
                    break
        return list(used)


@lru_cache(maxsize=16384)
def _strip_plural(word: str) -> str:
    """Return a key that `word` shares with its plural. The key need not be a real word."""
    lower = word.lower()
    if len(lower) > 3 and lower.endswith("ies"):
        return lower[:-3] + "y"
    if len(lower) > 2 and lower.endswith("s") and not lower.endswith("ss"):
        lower = lower[:-1]
    return lower[:-1] if lower.endswith(("sse", "xe", "che", "she")) else lower
