"""Find other text that gives a supported claim's subject another value.

No parser links every amendment to its clause. A claim that a later or prevailing sentence may
have changed must not be supported, even so.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from leadline.core.document import Passage, Validity
from leadline.retrieval.links.wording import CHANGE_CUE, GENERAL_CUE
from leadline.text.quantities import Quantity
from leadline.verification.premises import EvidenceSentence, normalize_sentence
from leadline.verification.quantities.figures import find_stated_quantities
from leadline.verification.sentence_index import SentenceIndex
from leadline.verification.sources import SourceLookup

_MAX_CONFLICTS = 2


class Conflict(NamedTuple):
    """The sentence at `position` has `value`, and `body` is the claim with that value."""

    position: int
    text: str
    value: str
    body: str


def find_conflicts(
    body: str,
    evidence: Sequence[EvidenceSentence],
    ranked: Sequence[int],
    index: SentenceIndex,
    lookup: SourceLookup,
) -> list[Conflict]:
    """Return the sentences that could change a value of `body`, those of `ranked` first."""
    claimed = [quantity for quantity in find_stated_quantities(body, ".") if quantity.unit]
    if not (claimed and evidence):
        return []
    positions = dict.fromkeys([*ranked, *range(len(index.sentences))])
    conflicts = (
        conflict
        for position in positions
        if _may_prevail(position, evidence, index)
        for conflict in _iter_other_values(position, body, claimed, index)
        # A clause that is known to change another one does not change the evidence.
        if not lookup.find_targets(index.get_passage(index.sentences[position].span))
    )
    return list(islice(conflicts, _MAX_CONFLICTS))


def _may_prevail(position: int, evidence: Sequence[EvidenceSentence], index: SentenceIndex) -> bool:
    sentence = index.sentences[position]
    passage = index.passages[sentence.span.number - 1]
    if not sentence.numeric_forms or passage.validity in (Validity.DRAFT, Validity.SUPERSEDED):
        return False
    used: list[Passage] = [q for s in evidence for q in (s.quote, *(s.overrides or ()))]
    if any(index.is_inside(position, quote) for quote in used):
        return False
    is_later = passage.revision > max(quote.revision for quote in used)
    return is_later or bool(GENERAL_CUE.search(sentence.text) or CHANGE_CUE.search(sentence.text))


def _iter_other_values(
    position: int, body: str, claimed: Sequence[Quantity], index: SentenceIndex
) -> Iterator[Conflict]:
    text = normalize_sentence(index.sentences[position].text)
    for own in claimed:
        stated = [q for q in find_stated_quantities(text, ".") if q.kind is own.kind]
        others = [quantity for quantity in stated if not any(map(quantity.is_equal, claimed))]
        # "From 60 days to 25 days" confirms a claim of 25 days, and changes one of 60.
        if others and not stated[-1].is_equal(own):
            value = others[-1].text
            yield Conflict(position, text, value, body[: own.start] + value + body[own.end :])
            return
