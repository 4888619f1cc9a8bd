"""Compare the modal verbs and conditions of an English claim with those of its source.

Entailment models accept "may terminate" for "may terminate if...", and often "must" for "may". A
reader of a contract can act on neither, so the grammar of both texts is compared.
"""

import re
from collections.abc import Iterator

from leadline.text.terms import extract_content_terms

_DUTY = r"shall|must|(?:has|have|needs?|required|obliged|obligated|agrees) to"
_PERMISSION = r"may|can|might|could|(?:entitled|permitted|allowed|right|option) to"
_MODAL_PHRASE = re.compile(
    rf"\b(?:(?P<duty>{_DUTY})|will|(?P<permission>{_PERMISSION}))(?:, [^,]{{1,60}},)? "
    r"(?!not\b|never\b|only\b)"
    r"(?:(?:\w+ly|also|then|be|always|choose to|elect to) )*(?P<verb>[a-z]+)",
    re.IGNORECASE,
)
_GRANT = re.compile(r"\b(?:right|licen[cs]e|option|entitled|permitted|free)\b", re.IGNORECASE)
_OWN_DUTY = re.compile(rf"\b(?:{_DUTY}|will)\b(?! (?:have|be (?:entitled|permitted|free)))", re.I)
_CONDITION = re.compile(
    r"\b(?:if|unless|only (?:when|where|after|upon|with)|provided,? (?:however, )?that"
    r"|(?:so|as) long as|in the event|on (?:the )?condition|(?P<exception>except|excluding))\b"
    r"(?! (?:any|applicable|as|so|necessary|otherwise)\b)(?P<clause>[^,;.:()]{1,200})",
    re.IGNORECASE,
)
_CONDITION_WORD = re.compile(
    r"\b(?:if|unless|when|whenever|where|while|once|after|upon|until|provided|subject|condition\w*"
    r"|except\w*|exclud\w+|apart|other than|long as|event|case|only|otherwise|generally)\b",
    re.IGNORECASE,
)
_NEGATION = re.compile(
    r"\b(?:no|not|nothing|none|nor|never|cannot|neither)\b|n['’]t", re.IGNORECASE
)
_MIN_RESTATED_FRACTION = 0.6
_ACTION_CHARS = 30


def has_duty_for_permission(claim: str, source: str) -> bool:
    """Return whether `claim` requires an action that `source` only permits."""
    permitted = _find_exclusive_terms(source, is_permitted=True)
    is_grant = _GRANT.search(source) and not _OWN_DUTY.search(source)
    return any(
        verb in permitted or (is_grant and f" to {match['verb']} " in source)
        for verb, match in _iter_modals(claim)
        if match["duty"]
    )


def convert_permission_to_duty(claim: str, source: str) -> str | None:
    """Return `claim` with "must", if it only permits an action that `source` seems to require."""
    required = _find_exclusive_terms(source, is_permitted=False)
    modals = [match for _, match in _iter_modals(source)]
    has_only_duties = bool(re.search(rf"\b(?:{_DUTY})\b", source)) and not (
        _NEGATION.search(source) or any(match["permission"] for match in modals)
    )
    for verb, match in _iter_modals(claim):
        modal = (match["permission"] or "").lower()
        if (modal in ("may", "can", "might") and verb in required) or (
            modal == "may" and has_only_duties
        ):
            passive = "be " if " be " in match[0] else ""
            return f"{claim[: match.start()]}must {passive}{claim[match.start('verb') :]}"
    return None


def find_dropped_condition(claim: str, sentence: str, context: str) -> str | None:
    """Return a condition or an exception of `sentence` that `claim` ignores, or None.

    `context` is the question and the neighboring claims, any of which may state the condition.
    """
    if _CONDITION_WORD.search(f"{claim} {context}"):
        return None
    claim_terms, context_terms = (set(extract_content_terms(text)) for text in (claim, context))
    clause = max(sentence.split(";"), key=lambda c: len(claim_terms & {*extract_content_terms(c)}))
    clause = re.sub(r"\([^()]{10,200}\)", " ", clause)
    main_clause = _CONDITION.sub(" ", clause)
    main_terms = set(extract_content_terms(main_clause))
    # A claim about a detail, such as the amount of a fee, does not say when the rule applies.
    is_rule = len(claim_terms & main_terms) >= _MIN_RESTATED_FRACTION * len(main_terms)
    is_rule |= bool(dict(_iter_modals(claim)).keys() & dict(_iter_modals(main_clause)).keys())
    for match in _CONDITION.finditer(clause):
        own_terms = set(extract_content_terms(match["clause"])) - main_terms
        if is_rule and own_terms and own_terms.isdisjoint(claim_terms | context_terms):
            return match[0].strip()
        is_excepted = match["exception"] and len(own_terms & claim_terms) >= 2
        if is_excepted and not _NEGATION.search(f"{claim} {main_clause[: match.start()]}"):
            return match[0].strip()
    return None


def _find_exclusive_terms(text: str, *, is_permitted: bool) -> set[str]:
    """Return the actions that `text` permits and never requires, or the reverse.

    An action is a verb or the term after it, as in "may enter into negotiations".
    """
    actions = {
        (term, bool(match["permission"]))
        for _, match in _iter_modals(text)
        for term in extract_content_terms(text[match.start("verb") : match.end() + _ACTION_CHARS])[
            :2
        ]
    }
    return {term for term, _ in actions if (term, not is_permitted) not in actions}


def _iter_modals(text: str) -> Iterator[tuple[str, re.Match[str]]]:
    """Yield the stem of each verb that follows a modal."""
    for match in _MODAL_PHRASE.finditer(text):
        yield from ((verb, match) for verb in extract_content_terms(match["verb"]))
