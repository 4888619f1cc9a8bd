"""Build minimal edits of a claim that the evidence may support better than the claim itself.

An entailment model accepts a claim with the right words in the wrong roles. It still scores the
right arrangement higher, so a claim must not lose to any of its contrasts.
"""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from leadline.core.claim import Verdict
from leadline.text.quantities import Quantity
from leadline.text.terms import extract_content_terms
from leadline.verification.qualifiers import convert_permission_to_duty
from leadline.verification.quantities.figures import find_stated_quantities

_NAME = r"[A-Z][\w&-]*(?: [A-Z\d][\w&-]*){0,3}"
# The subject of an active verb can act, which "the Fee shall be paid" cannot.
_ACTOR = re.compile(
    rf"\b({_NAME})(?:, [^,.]{{1,60}},)? "
    r"(?:(?:shall|may|must|will|can) (?!(?:not |\w+ly )?(?:be|mean|become|remain|continue|apply"
    r"|include|expire|commence|exceed|survive)\b)|agrees|hereby|grants|warrants|acknowledges)"
)
_LEADING_WORD = re.compile(
    r"^(?:(?:The|If|When|Each|Either|Neither|Both|Any|No|Such|This|A|An|All|It|They|We)\b ?)+"
)
_AUXILIARY = re.compile(
    r"\b(is|are|was|were|shall|must|may|can|will|does|do|did|has|have)( ?not| never)?\b"
)
_MAX_ALTERNATIVES = 2
_CONTEXT_CHARS = 60


class Contrast(NamedTuple):
    """`body` replaces the claim's own. `reason` is reported if the evidence prefers it.

    With `wins_ties` it is enough that the evidence entails it, since it entails the claim too.
    """

    body: str
    reason: str
    verdict: Verdict = Verdict.CONTRADICTED
    wins_ties: bool = False


def find_actors(text: str) -> frozenset[str]:
    """Return the names in `text` that are the subject of a duty or a right."""
    names = {_LEADING_WORD.sub("", match[1]) for match in _ACTOR.finditer(" ".join(text.split()))}
    return frozenset(names - {"", "Party", "Parties", "Agreement"})


def iter_contrasts(body: str, premise: str, actors: Collection[str]) -> Iterator[Contrast]:
    """Yield `body` with other parties of `premise`, other figures, and a duty for a permission."""
    yield from _iter_party_contrasts(body, premise, actors)
    yield from _iter_quantity_contrasts(body, premise)
    if (auxiliary := _AUXILIARY.search(body)) and auxiliary[2]:
        # The model is quick to accept a denial, so the text must not entail its opposite too.
        yield Contrast(
            negate_claim(body), "The text may say the opposite.", Verdict.UNVERIFIED, wins_ties=True
        )
    if duty := convert_permission_to_duty(body, premise):
        yield Contrast(duty, "The text requires what the claim only permits.", wins_ties=True)


def negate_claim(body: str) -> str:
    """Return the English sentence `body` with its first auxiliary verb negated or affirmed."""
    if match := _AUXILIARY.search(body):
        return body[: match.end(1)] + ("" if match[2] else " not") + body[match.end() :]
    return f"It is not true that {body[0].lower()}{body[1:]}"


def find_replaced_party(claim: str, source: str, actors: Collection[str]) -> str | None:
    """Return a party that acts in `claim` and is absent from `source`, where another one acts."""
    if re.search(r"\bpart(?:y|ies)\b", source, re.IGNORECASE):
        return None
    has_other_actor = any(name not in claim for name in find_actors(source) & {*actors})
    absent = (name for name in sorted(find_actors(claim)) if name.lower() not in source.lower())
    return next(absent, None) if has_other_actor else None


def find_other_actor(question: str, response: str, actors: Collection[str]) -> str | None:
    """Return a party of `question` whose action `response` gives to another party."""
    if (pattern := _compile_names(actors, question, response)) is None:
        return None
    stated = [(name, terms[:1]) for name, terms in _extract_roles(response, pattern)]
    for name, terms in _extract_roles(question, pattern)[:1]:
        names = [other for other, action in stated if terms and action == terms[:1]]
        if names and name not in names:
            return name
    return None


def _iter_party_contrasts(body: str, premise: str, actors: Collection[str]) -> Iterator[Contrast]:
    if (pattern := _compile_names({*actors, *find_actors(body)}, body, premise)) is None:
        return
    roles, stated_roles = _extract_roles(body, pattern), _extract_roles(premise, pattern)
    # A party that has the same action in both texts is in its own role.
    if not roles or (roles[0][1] and roles[0] in stated_roles):
        return
    subject = roles[0][0]
    others = dict.fromkeys(name for name, _ in [*roles, *stated_roles] if name != subject)
    for other in list(others)[:_MAX_ALTERNATIVES]:
        swap = {subject: other, other: subject}
        swapped = "".join(swap.get(part, part) for part in pattern.split(body))
        yield Contrast(swapped, f"The text says this of {other}, not of {subject}.")


def _compile_names(actors: Collection[str], *texts: str) -> re.Pattern[str] | None:
    present = [actor for actor in actors if any(actor in text for text in texts)]
    names = "|".join(map(re.escape, sorted(present, key=lambda name: (-len(name), name))))
    return re.compile(rf"\b({names})\b") if present else None


def _extract_roles(text: str, pattern: re.Pattern[str]) -> list[tuple[str, list[str]]]:
    """Pair each name with the next two terms, which tell what that party does."""
    return [
        (match[0], extract_content_terms(text[match.end() : match.end() + _CONTEXT_CHARS])[:2])
        for match in pattern.finditer(text)
    ]


def _iter_quantity_contrasts(body: str, premise: str) -> Iterator[Contrast]:
    claimed, stated = find_stated_quantities(body, "."), find_stated_quantities(premise, ".")
    for quantity in claimed[:_MAX_ALTERNATIVES]:
        alternatives = {
            other.base_value: other.text
            for other in stated
            if other.unit == quantity.unit and not any(_is_same_amount(other, q) for q in claimed)
        }
        for text in list(alternatives.values())[:_MAX_ALTERNATIVES]:
            edited = body[: quantity.start] + text + body[quantity.end :]
            yield Contrast(edited, f"The text has {text}, not {quantity.text}.")


def _is_same_amount(first: Quantity, second: Quantity) -> bool:
    return first.is_rounding_of(second.base_value) or second.is_rounding_of(first.base_value)
