"""Select the sentences that could support a claim, and join them into premises."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from leadline.core.document import Passage, Validity
from leadline.verification.amendments import apply_amendments, find_stated_versions, is_superseding
from leadline.verification.sentence_index import SentenceIndex
from leadline.verification.sources import SourceLookup

_MAX_CANDIDATES = 30
_MAX_COVERING_SENTENCES = 4
_WIDE_SENTENCES = 5
_MAX_PREMISE_CHARS = 1700
_MAX_CLAUSE_CHARS = 700
_MIN_RIVAL_FRACTION = 0.8
_TOPIC_WEIGHT = 0.5
_CITED_BONUS = 1.25
_DRAFT_PENALTY = 0.5
_CLAUSE_NUMBER = re.compile(r"^(?:#+ |[-*•] |\d+(?:\.\d+)+\.? |\d{1,2}[.)] )+")


class TextVersion(Enum):
    CURRENT = auto()
    """As amended."""
    HISTORY = auto()
    """As first written, followed by its amendments: for a claim that compares them."""
    OUTDATED = auto()
    """As first written. What only this supports is superseded."""


@dataclass(frozen=True, slots=True)
class SearchKeys:
    """The keys of a claim, those of its question or antecedent, and the passages that it cites."""

    own: frozenset[str]
    topic: frozenset[str]
    cited_numbers: frozenset[int]


@dataclass(frozen=True, slots=True)
class EvidenceSentence:
    """The sentence at `position` of an index, with the clauses that override it.

    `overrides` is None if they could not be determined. `introduction` is the text that the
    sentence depends on: the start of its list, or the antecedent of its pronoun.
    """

    position: int
    number: int
    quote: Passage
    introduction: str
    overrides: list[Passage] | None
    is_table_row: bool

    @property
    def is_superseded(self) -> bool:
        is_marked = self.quote.validity is Validity.SUPERSEDED
        return is_marked or any(map(is_superseding, self.overrides or ()))

    @property
    def is_draft(self) -> bool:
        return self.quote.validity is Validity.DRAFT

    @property
    def text(self) -> str:
        return normalize_sentence(self.quote.text)

    @property
    def text_in_force(self) -> str:
        return self.format_text(TextVersion.CURRENT)

    def format_text(self, version: TextVersion) -> str:
        """Return the sentence in `version`, followed by the clauses that apply to that version."""
        if version is TextVersion.OUTDATED:
            return self.text
        clauses = self.overrides or []
        if version is TextVersion.CURRENT and self.is_superseded:
            is_amended = any(map(is_superseding, clauses))
            text = apply_amendments(self.text, clauses) if is_amended else None
            clauses = [c for c in clauses if c.validity is not Validity.SUPERSEDED]
        else:
            text = self.text
        texts = (" ".join(clause.text.split())[:_MAX_CLAUSE_CHARS] for clause in clauses)
        return " ".join(filter(None, [text, *texts]))

    def is_overridden_by(self, other: EvidenceSentence) -> bool:
        return any(map(other.quote.has_overlap, self.overrides or ()))


@dataclass(frozen=True, slots=True)
class Premise:
    """`sentences` has the best match first."""

    sentences: tuple[EvidenceSentence, ...]
    version: TextVersion = TextVersion.CURRENT
    is_wide: bool = False

    @property
    def is_outdated(self) -> bool:
        return self.version is TextVersion.OUTDATED

    def iter_texts(self) -> Iterator[tuple[EvidenceSentence, str]]:
        """Yield each sentence with its text, in document order and without repetition."""
        emitted = ""
        for sentence in sorted(self.sentences, key=lambda sentence: sentence.position):
            text = sentence.format_text(self.version)
            parts = [part for part in (sentence.introduction, text) if part not in emitted]
            if parts:
                emitted += " ".join(["", *parts])
                yield sentence, " ".join(parts)


def normalize_sentence(text: str) -> str:
    return _CLAUSE_NUMBER.sub("", " ".join(text.split()))


class PremiseSelector:
    def __init__(self, index: SentenceIndex, lookup: SourceLookup) -> None:
        self._index, self._lookup = index, lookup

    def select_premises(self, keys: SearchKeys, claim: str, *, is_wide: bool) -> list[Premise]:
        """Return the premises to try, in order: the fewest sentences first, then more of them.

        `is_wide` omits the first. The versions before an amendment come last.
        """
        if not (ranked := self.rank_sentences(keys)):
            return []
        # An overriding clause often names its subject only by the number of its rule.
        best = self._index.get_passage(self._index.sentences[ranked[0]].span)
        targets = self._lookup.find_targets(best)
        rules = [i for i in ranked[1:] if any(self._index.is_inside(i, t) for t in targets)]
        covering = list(dict.fromkeys([*self.select_covering(ranked, keys), *rules[:1]]))
        wide = self.limit_length([*covering, *ranked[:_WIDE_SENTENCES]])
        premises = [self._build_premise(wide, is_wide=True)]
        # Contracts mirror a clause for each party, and terms cannot tell the two apart.
        matched = [len(keys.own & self._index.sentences[i].keys) for i in ranked[:2]]
        is_close = matched[-1] >= _MIN_RIVAL_FRACTION * max(1, matched[0])
        rivals = [position for position in ranked[1:2] if is_close and position not in covering]
        if not is_wide:
            narrow = map(self._build_premise, filter(None, [covering, rivals]))
            premises = [*narrow, *(premises if wide != covering else ())]
        versions = [_list_versions(premise, claim) for premise in premises]
        # A superseded sentence that only fills a wide premise does not supersede the claim.
        is_stale = any(self.build_sentence(i).is_superseded for i in [*covering, *rivals])
        return [v[0] for v in versions] + [v[1] for v in versions if len(v) > 1 and is_stale]

    def _build_premise(self, positions: Sequence[int], *, is_wide: bool = False) -> Premise:
        first, *others = map(self.build_sentence, positions)
        return Premise((first, *(s for s in others if not s.is_draft)), is_wide=is_wide)

    def rank_sentences(self, keys: SearchKeys) -> list[int]:
        index = self._index
        topic_scores = index.score_sentences(keys.topic - keys.own)
        scores = index.score_sentences(keys.own) + _TOPIC_WEIGHT * topic_scores
        all_keys = keys.own | keys.topic

        def compute_score(position: int) -> float:
            sentence = index.sentences[position]
            direct_count = len(all_keys & sentence.keys)
            context_count = len(all_keys & (sentence.context_terms | sentence.keys)) or 1
            score = scores.item(position) * (1 + direct_count / context_count)
            if index.passages[sentence.span.number - 1].validity is Validity.DRAFT:
                score *= _DRAFT_PENALTY
            return score * (_CITED_BONUS if sentence.span.number in keys.cited_numbers else 1)

        return sorted(_select_top_positions(scores), key=compute_score, reverse=True)

    def build_sentence(self, position: int) -> EvidenceSentence:
        sentence = self._index.sentences[position]
        quote = self._index.get_passage(sentence.span)
        antecedents = (self._index.sentences[i] for i in self._index.find_antecedents(position))
        introduction = " ".join(normalize_sentence(s.text) for s in antecedents)
        overrides = self._lookup.find_overrides(quote)
        return EvidenceSentence(
            position, sentence.span.number, quote, introduction, overrides, sentence.is_table_row
        )

    def select_covering(self, ranked: Sequence[int], keys: SearchKeys) -> list[int]:
        """Add sentences to the best one while each has two more keys of the claim, or a number."""
        sentences, selected = self._index.sentences, [ranked[0]]
        missing = keys.own - sentences[ranked[0]].keys - sentences[ranked[0]].context_terms
        while len(selected) < _MAX_COVERING_SENTENCES:
            gains = {
                position: sum(1 + key[0].isdigit() for key in missing & sentences[position].keys)
                for position in ranked
            }
            best = max(gains, key=gains.__getitem__)
            if gains[best] < 2:
                break
            selected.append(best)
            missing -= sentences[best].keys | sentences[best].context_terms
        return self.limit_length(selected)

    def limit_length(self, positions: Iterable[int]) -> list[int]:
        selected: list[int] = []
        character_count = 0
        for position in dict.fromkeys(positions):
            parts = [position, *self._index.find_antecedents(position)]
            length = sum(len(self._index.sentences[i].text) for i in parts if i not in selected)
            if not selected or character_count + length <= _MAX_PREMISE_CHARS:
                selected.append(position)
                character_count += length
        return selected


def _list_versions(premise: Premise, claim: str) -> list[Premise]:
    """Return the version of `premise` that could support `claim`, then any outdated one."""
    if not (rules := [sentence for sentence in premise.sentences if sentence.is_superseded]):
        return [premise]
    stated = [
        find_stated_versions(claim, rule.text, clause.text)
        for rule in rules
        for clause in (rule.overrides or [])[-1:]
    ]
    if any(map(all, stated)):
        return [replace(premise, version=TextVersion.HISTORY)]
    if any(versions.has_new_value for versions in stated):
        return [premise]
    sentences = (
        sentence
        for sentence in premise.sentences
        if sentence.is_superseded or not any(rule.is_overridden_by(sentence) for rule in rules)
    )
    return [premise, replace(premise, sentences=tuple(sentences), version=TextVersion.OUTDATED)]


def _select_top_positions(scores: NDArray[np.float64]) -> list[int]:
    """Return the positions of the highest positive `scores`. Ties go to the lower position."""
    positive = np.flatnonzero(scores > 0)
    order = np.argsort(-scores[positive], kind="stable")
    return list(positive[order[:_MAX_CANDIDATES]].tolist())
