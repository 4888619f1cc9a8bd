"""Apply an amending clause to the sentence that it changes, to obtain the text in force."""

import re
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from leadline.core.document import OverrideEffect, Passage
from leadline.text.dates import find_dates
from leadline.text.quantities import find_quantities
from leadline.text.units import QuantityKind
from leadline.verification.references import remove_references

_QUOTED_TEXT = re.compile(r'["“]([^"“”]{1,300})["”]')
_REPLACEMENT_VERB = re.compile(r"replac|substitut|read as|insert|instead|changed", re.IGNORECASE)


class StatedValue(NamedTuple):
    """A quantity with a unit, or a date. Values of one `kind` can replace each other."""

    text: str
    kind: str
    key: object


def find_values(text: str) -> list[StatedValue]:
    text = remove_references(text)
    quantities = [
        StatedValue(q.text, q.kind, (q.kind, q.base_value))
        for q in find_quantities(text)
        if q.kind is not QuantityKind.NUMBER
    ]
    dates = [StatedValue(d.text, "date", d.periods) for d in find_dates(text, include_years=False)]
    return quantities + dates


def is_superseding(clause: Passage) -> bool:
    return clause.effect is not None and clause.effect.supersedes


def apply_amendments(sentence: str, clauses: Sequence[Passage]) -> str | None:
    """Return `sentence` as `clauses` change it, oldest first.

    Return None unless each clause replaces one quoted phrase or one value, with no ambiguity.
    """
    for clause in filter(is_superseding, clauses):
        if clause.effect is OverrideEffect.DELETES:
            return None
        text = " ".join(clause.text.split())
        replacement = _find_quoted_replacement(sentence, text) or _find_new_value(sentence, text)
        if replacement is None:
            return None
        sentence = sentence.replace(*replacement)
    return sentence


class StatedVersions(NamedTuple):
    """Whether a claim states a value that a clause changes, and the value that it changes it to."""

    has_old_value: bool
    has_new_value: bool


def find_stated_versions(claim: str, rule: str, clause: str) -> StatedVersions:
    stated_keys = {value.key for value in find_values(claim)}
    new_values = _find_new_values(rule, clause)
    new_kinds = {value.kind for value in new_values}
    return StatedVersions(
        any(value.key in stated_keys and value.kind in new_kinds for value in find_values(rule)),
        any(value.key in stated_keys for value in new_values),
    )


def substitute_new_value(claim: str, rule: str, clause: str) -> str | None:
    """Return `claim` with the value of `clause`, if it states only the value of `rule`."""
    if find_stated_versions(claim, rule, clause) != StatedVersions(True, False):
        return None
    old_keys = {value.key for value in find_values(rule)}
    pairs = product(find_values(claim), _find_new_values(rule, clause))
    old, new = next(
        (old, new) for old, new in pairs if old.kind == new.kind and old.key in old_keys
    )
    return claim.replace(old.text, new.text)


def _find_new_values(rule: str, clause: str) -> list[StatedValue]:
    """Return the distinct values of `clause` that could replace one of `rule`."""
    old_values = find_values(rule)
    old_keys, old_kinds = {v.key for v in old_values}, {v.kind for v in old_values}
    values = (v for v in find_values(clause) if v.key not in old_keys and v.kind in old_kinds)
    return list({value.key: value for value in values}.values())


def _find_quoted_replacement(sentence: str, clause: str) -> tuple[str, str] | None:
    phrases = [phrase.strip(".,; ") for phrase in _QUOTED_TEXT.findall(clause)]
    old = [phrase for phrase in phrases if phrase in sentence]
    new = [phrase for phrase in phrases if phrase not in sentence]
    # In 'The definition of "Fee" is amended to read "..."', the first phrase stays.
    is_defined_term = bool({*old} & {*_QUOTED_TEXT.findall(sentence)})
    is_unique = len(old) == len(new) == 1 and not is_defined_term
    return (old[0], new[0]) if is_unique and _REPLACEMENT_VERB.search(clause) else None


def _find_new_value(sentence: str, clause: str) -> tuple[str, str] | None:
    if len(new := _find_new_values(sentence, clause)) != 1:
        return None
    [new_value] = new
    old = [value for value in find_values(sentence) if value.kind == new_value.kind]
    if len(old) > 1:
        clause_keys = {value.key for value in find_values(clause)}
        old = [value for value in old if value.key in clause_keys]
    return (old[0].text, new_value.text) if len(old) == 1 else None
