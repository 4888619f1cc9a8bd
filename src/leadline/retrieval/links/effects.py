"""Decide whether an override replaces, deletes or only qualifies a clause, and which part of it."""

import re
from typing import NamedTuple

from leadline.core.document import OverrideEffect
from leadline.retrieval.links.wording import (
    CHANGE_CUE,
    MAX_PROPOSITION_CHARS,
    QUOTATION,
    Span,
    cites_old_value,
    extract_proposition,
    extract_subject_terms,
    find_statement_spans,
    find_values,
    has_narrower_subject,
    has_new_condition,
    has_rival_value,
    is_known_term,
    strip_heading,
)

_COPULA = (
    r"(?:is|are|(?:shall|will) be|ha(?:s|ve) been|be,? and (?:it )?hereby is,?)"
    r"(?: (?:hereby|further|now|expressly|wholly|entirely|therefore|each))*"
)
# The words between a clause's number and its verb: a title, an instrument, "as amended".
_APPOSITION = r"(?:(?!\b(?:which|that|who|if|shall|will|may|is|are)\b)[^;:]){0,120}?"
_WHOLE_FORMULA = re.compile(
    rf"{_APPOSITION} ?\b(?:(?P<replaces>{_COPULA} (?:replaced|superseded|restated|substituted"
    r"|rewritten|(?:amended|revised|modified|changed|varied|reworded),? "
    r"(?:and (?:restated|replaced)|in (?:its|their) entirety"
    r"|(?:so as |so that it |in full )?(?:to )?(?:reads?|state|mean)\b"
    r"|by (?:deleting|replacing|striking) (?:it|them|the same|(?:such|that|said|the) \w+ in its)))"
    r"|(?:(?:shall|will) (?:now |henceforth |instead )?read|(?:now|henceforth) reads?)\b"
    r"|there (?:is|shall be) substituted"
    r"|(?:wird|werden) (?:wie folgt (?:neu )?gefasst|durch)|(?:est|sont) remplac)"
    rf"|(?P<deletes>{_COPULA} (?:deleted|struck|stricken|removed|repealed|revoked|rescinded"
    r"|cancell?ed|omitted|withdrawn|of no further|(?:permanently|irrevocably) waived"
    r"|waived permanently)"
    r"|(?:wird|werden) (?:\w+ )?(?:gestrichen|aufgehoben)|(?:est|sont) (?:supprim|abrog)"
    r"|(?:(?:(?:shall|will|does|do) not|(?:shall |will )?no longer|(?:shall |will )?ceases? to)"
    r" (?:appl(?:y|ies)|ha(?:ve|s) (?:any )?effect)|(?:is|are) (?:null and )?void)"
    r"(?=\.|$|,? and\b)))"
)
_CLAUSE_START = re.compile(
    r"(?:^|[,.:;)]|\bthat|\band|\bfor)\s*(?:the )?(?:existing |current |original )?"
    r"(?:(?:text|provisions?|terms|wording|whole|entirety|table|definition|term) (?:of |in )?)?\Z"
)
_ACTIVE_FORMULA = re.compile(
    r"\b(?:(?P<replaces>replac(?:es?|ing)|supersedes?|restates?|substituted for)"
    r"|delet(?:es?|ing)|strik(?:es?|ing)|remov(?:es?|ing)|revokes?|rescinds?|omit"
    r"|releases? (?:\w+ ){0,2}from(?: the \w+ (?:in|under|of))?)"
    r"(?: in (?:its|their) entirety| out)? (?:the )?(?:existing |current |definition of )?\Z"
)
_NEW_TEXT = re.compile(r"\b(?:replac|substitut|insert|in (?:its|their) place|in lieu|to read)")
_REMOVAL = re.compile(
    r"\b(?:replac|substitut|delet|strik|struck|stricken|remov|omit|chang(?:ed|ing)|read as"
    r"|amended to|instead|(?:existing|current|old|previous) (?:wording|text))"
)
_ADDITION = re.compile(
    r"\b(?:add(?:s|ed|ing|ition|itional|itionally)?|insert(?:s|ed|ing)?|supplement(?:s|ed)?"
    r"|append(?:s|ed|ing)|amended to include|also|extra|a further)\b"
)
_INCREMENT = re.compile(r"\b(?:additional|extra|further)\b")
_EXCEPTION = re.compile(
    r"\bnot? (?:\w+ )?(?:limit|restrict|prevent|prohibit|preclude|affect|apply (?:to|on|in))\b"
    r"|\bnothing in\b|\bexception\b|\bwaive(?!s (?:all|every))|\bsuspend"
    r"|\b(?:is|are|be) (?:subject to|conditional)|\bone[- ]time\b"
)
# A quotation after one of these is new text, an anchor or a name.
_NOT_OLD_TEXT = re.compile(
    r"(?:(?<!existing wording)(?<!current wording)(?<!old wording)(?<!existing text)"
    r"(?<!current text)(?<!old text):"
    r"|\b(?:with|by|to|as|read|insert(?:ing)?|add(?:ing)?|substitut(?:e|ing)|after|before"
    r"|following|definition of|entitled|titled|headed|marked|therefor|place|thereof),?)"
    r"(?: the (?:words?|phrase|figure|number|amount|date|text))? ?\Z|\( ?(?:the )?\Z"
)
_REFERENCE_TO = re.compile(r'(?<!\bas )(?<!\ba )\breferences?\b[^"]* to \Z')
_ORDINALS = {"first": 0, "second": 1, "third": 2, "fourth": 3, "fifth": 4, "penultimate": -2}
_ORDINALS |= {"last": -1, "final": -1}
_SENTENCE_PART = re.compile(rf"\b(?:the )?({'|'.join(_ORDINALS)}) sentence(?: (?:of|in))? ?")
_PERMISSION = re.compile(r"\b(?:may|can|entitled|right to)\b(?! not)")
_OBLIGOR = re.compile(r"\b([A-Z][a-z]+) (?:shall|will|must|is responsible)\b")
_PROHIBITION = re.compile(
    r"\b(?:(?:shall|will|may|must|need) not|(?:shall make|has) no|neither|waives)\b"
)
_NAME = re.compile(r"(?<=[a-z] )[A-Z][a-z]+")
_MAX_HEAD_CHARS = 600
_MAX_STATEMENT_CHARS = 600
# In a longer section, a value of the same kind is probably about something else.
_MAX_RIVAL_TARGET_CHARS = 2500
_MAX_BRIEF_STATEMENTS = 3
_MIN_SHARED_FRACTION = 0.4


class Outcome(NamedTuple):
    """The effect of an override on the `spans` of its target's text."""

    effect: OverrideEffect
    spans: list[Span]


def classify_named_override(text: str, mention: Span, target: str) -> Outcome:
    """Classify the override `text`, which names the clause `target` at `mention`."""
    qualifies = Outcome(OverrideEffect.QUALIFIES, [(0, len(target))])
    before, after = _normalize(text[: mention[0]]), _normalize(text[mention[1] :])
    instruction = _normalize(QUOTATION.sub('""', text).partition(":")[0][:_MAX_HEAD_CHARS])
    if old_texts := list_replaced_quotations(text):
        spans = find_quoting_statements(target, old_texts)
        if spans:
            return Outcome(OverrideEffect.REPLACES, spans)
    addition = _ADDITION.search(instruction.replace(" also ", " "))
    if addition and not _REMOVAL.search(instruction):
        return qualifies
    spans = qualifies.spans
    if part := _SENTENCE_PART.search(instruction):
        statements, index = find_statement_spans(target), _ORDINALS[part[1]]
        if not -len(statements) <= index < len(statements):
            return qualifies
        spans, before = [statements[index]], _SENTENCE_PART.sub("", before)
    is_part_removed = part and _REMOVAL.search(instruction) and not old_texts
    effect = _match_formula(before, after) or (OverrideEffect.DELETES if is_part_removed else None)
    if effect and not old_texts:
        if has_new_condition(extract_proposition(_get_first_sentence(instruction)), ("follow",)):
            return qualifies
        has_new_text = _NEW_TEXT.search(instruction) or find_values(extract_proposition(text))
        return Outcome(OverrideEffect.REPLACES if has_new_text else effect, spans)
    proposition = extract_proposition(text)
    statement = _find_rival_statement(proposition, target)
    if statement and is_replacement(proposition, target[slice(*statement)], target, amends=True):
        return Outcome(OverrideEffect.REPLACES, [statement])
    return qualifies


def restates_clause(text: str) -> bool:
    """Return whether the override `text` replaces all of a clause, and not some words of it."""
    instruction = _normalize(QUOTATION.sub('""', text))[:_MAX_HEAD_CHARS]
    return not list_replaced_quotations(text) and bool(_WHOLE_FORMULA.match(instruction))


def _get_first_sentence(instruction: str) -> str:
    sentences = re.split(r"(?<=[a-z\"]{2})\. ", instruction)
    return next((sentence for sentence in sentences if len(sentence.split()) > 3), instruction)


def _match_formula(before: str, after: str) -> OverrideEffect | None:
    """Match a formula whose object is the whole clause, such as "... is deleted"."""
    match = _ACTIVE_FORMULA.search(before)
    if match and re.search(r"\b(?:not|nothing|may)\b", before):
        return None
    match = match or (_CLAUSE_START.search(before) and _WHOLE_FORMULA.match(after))
    if not match:
        return None
    return OverrideEffect.REPLACES if match["replaces"] else OverrideEffect.DELETES


def list_replaced_quotations(text: str) -> list[str]:
    """List the words that `text` quotes in order to replace or delete them."""
    if not _REMOVAL.search(_normalize(QUOTATION.sub('""', text))):
        return []
    return [
        _normalize(match[match.lastindex or 0]).strip(" .,")
        for match in QUOTATION.finditer(text)
        if _is_old_text(_normalize(text[max(0, match.start() - 40) : match.start()]))
        and not text.startswith(")", match.end())
    ]


def _is_old_text(before: str) -> bool:
    return bool(_REFERENCE_TO.search(before)) or not _NOT_OLD_TEXT.search(before)


def find_quoting_statements(target: str, quotations: list[str]) -> list[Span]:
    """Find the sentences of `target` that contain one of `quotations`, or are part of one."""
    pattern = re.compile("|".join(rf"(?<!\w){re.escape(q)}(?!\w|[.,]\d)" for q in quotations))
    spans = []
    for start, end in find_statement_spans(target):
        statement = _normalize(target[start:end]).strip(" .")
        if pattern.search(statement) or any(statement in quotation for quotation in quotations):
            spans.append((start, end))
    return spans


def _find_rival_statement(proposition: str, target: str) -> Span | None:
    """Find the one sentence of `target` for which `proposition` gives another value."""
    if len(target) > _MAX_RIVAL_TARGET_CHARS:
        return None
    values, terms = find_values(proposition), extract_subject_terms(proposition)
    statements = find_statement_spans(target)
    scored = []
    for start, end in statements:
        statement = extract_proposition(target[start:end])
        others, other_terms = find_values(statement), extract_subject_terms(statement)
        if has_rival_value(values, others) or not values:
            has_old_value = cites_old_value(values, others)
            shared = sum(is_known_term(term, other_terms) for term in terms) / max(len(terms), 1)
            scored.append((has_old_value + shared, (start, end)))
    scored.sort(reverse=True)
    if not scored or (len(scored) > 1 and scored[0][0] == scored[1][0]):
        return None
    is_brief = len(statements) <= _MAX_BRIEF_STATEMENTS and len(target) <= _MAX_STATEMENT_CHARS
    is_clear = len(scored) == 1 and (is_brief or CHANGE_CUE.search(proposition))
    return scored[0][1] if is_clear or scored[0][0] >= _MIN_SHARED_FRACTION else None


def is_replacement(proposition: str, statement: str, context: str, *, amends: bool = False) -> bool:
    """Return whether `proposition` displaces `statement`, a sentence on the same subject.

    It does if they conflict and it adds no condition that `context`, the text around `statement`,
    lacks. If the text `amends` another, a different obligor or polarity is a conflict too.
    """
    lowered, statement = proposition.lower(), extract_proposition(statement)
    if len(proposition) > MAX_PROPOSITION_CHARS or len(statement) > _MAX_STATEMENT_CHARS:
        return False
    terms = extract_subject_terms(context)
    is_addition = (match := _ADDITION.search(lowered)) and match[0] not in context.lower()
    if is_addition or _EXCEPTION.search(lowered) or has_new_condition(proposition, terms):
        return False
    values, old_values = find_values(proposition), find_values(statement)
    is_rival = has_rival_value(values, old_values)
    if CHANGE_CUE.search(proposition):
        return is_rival or not (values or old_values)
    if is_rival:
        is_option = _PERMISSION.search(lowered) and not _PERMISSION.search(statement)
        return not is_option and not has_narrower_subject(proposition, terms)
    proposition, statement = strip_heading(proposition), strip_heading(statement)
    return _has_other_name(proposition, statement) or (
        amends and _has_opposite_duty(proposition, statement)
    )


def is_exception(proposition: str, context: str) -> bool:
    """Return whether `proposition` says that it adds to `context`, or applies only in some case."""
    lowered = proposition.lower()
    is_addition = (match := _ADDITION.search(lowered)) and match[0] not in context.lower()
    # More of a quantity, as in "50 additional users", changes its total.
    is_addition = is_addition and not (_INCREMENT.search(lowered) or _REMOVAL.search(lowered))
    if is_addition or _EXCEPTION.search(lowered):
        return True
    terms = extract_subject_terms(context)
    return has_new_condition(proposition, terms, is_explicit=True)


def _has_other_name(proposition: str, statement: str) -> bool:
    """Return whether `proposition` repeats `statement` with another name, such as of a state."""
    names, old_names = (
        extract_subject_terms(" ".join(_NAME.findall(x))) for x in (proposition, statement)
    )
    terms, old_terms = extract_subject_terms(proposition), extract_subject_terms(statement)
    is_same_wording = terms - names and all(is_known_term(t, old_terms) for t in terms - names)
    return bool(is_same_wording and names - old_terms and old_names - terms)


def _has_opposite_duty(proposition: str, statement: str) -> bool:
    """Return whether the same act has another obligor, or is forbidden in one of the two only."""
    terms, old_terms = extract_subject_terms(proposition), extract_subject_terms(statement)
    if 3 * sum(is_known_term(term, old_terms) for term in terms) < 2 * len(terms) - 2:
        return False
    obligors = _OBLIGOR.search(proposition), _OBLIGOR.search(statement)
    if obligors[0] and obligors[1] and obligors[0][1] != obligors[1][1]:
        return True
    # Permission for a part of what is forbidden is an exception.
    if _PERMISSION.search(proposition) and not all(is_known_term(t, old_terms) for t in terms):
        return False
    return bool(_PROHIBITION.search(proposition)) != bool(_PROHIBITION.search(statement))


def _normalize(text: str) -> str:
    return re.sub(r"\s+", " ", text.lower().replace("“", '"').replace("”", '"').replace("*", ""))
