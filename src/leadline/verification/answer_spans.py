"""Ask the span model what answers a question, in a response and in its evidence."""

from typing import NamedTuple

from leadline.encoders.loading import load_reader
from leadline.text.languages import ENGLISH
from leadline.text.quantities import find_quantities
from leadline.text.terms import split_words
from leadline.verification.hypotheses import is_fragment
from leadline.verification.judges import AnswerCase
from leadline.verification.terms import extract_search_keys

MIN_CONFIDENT_MARGIN = 4.0
_MISSING_MARGIN = -30.0
_MIN_ANSWER_OVERLAP = 0.6
_MAX_OMITTED_WORDS = 3


class AnswerReading(NamedTuple):
    """`value` is the evidence's answer, if the response has it.

    `confident_answer` is the best answer in the evidence or its alternatives, if that is clear.
    `features` are the margins of the evidence's and the response's best spans, the coverage of the
    question's terms, and whether there is a `value`.
    """

    features: tuple[float, float, float, float]
    value: str | None
    confident_answer: str | None


def read_answers(case: AnswerCase) -> AnswerReading:
    text = f"{case.evidence} {case.alternatives}".rstrip()
    texts = [text, case.response, *filter(None, [case.prevailing_text])]
    text_logits, response_logits, *prevailing = load_reader().read_texts(case.question, texts)
    own, best = text_logits.find_best_span(0, len(case.evidence)), text_logits.find_best_span()
    stated = response_logits.find_best_span()
    if own is None or best is None or stated is None:
        return AnswerReading((_MISSING_MARGIN, _MISSING_MARGIN, case.coverage, 0.0), None, None)
    value, answer = (_widen_to_quantities(text, span.start, span.end) for span in (own, best))
    for span in filter(None, (logits.find_best_span() for logits in prevailing)):
        if span.margin > max(own.margin, MIN_CONFIDENT_MARGIN):
            best, answer = span, _widen_to_quantities(case.prevailing_text, span.start, span.end)
    has_value = has_answer_terms(case, value)
    is_confident = best.margin >= MIN_CONFIDENT_MARGIN and _is_plausible(answer, case.response)
    return AnswerReading(
        (own.margin, stated.margin, case.coverage, float(has_value)),
        value if has_value else None,
        answer if is_confident else None,
    )


def is_confirmed_answer(question: str, answer: str, text: str) -> bool:
    """Return whether the span model's clear answer in `text` starts or ends with `answer`."""
    span = load_reader().read_texts(question, [text])[0].find_best_span()
    if span is None or span.margin < MIN_CONFIDENT_MARGIN:
        return False
    found = split_words(_widen_to_quantities(text, span.start, span.end))
    words = split_words(answer)
    is_part = words in (found[: len(words)], found[-len(words) :])
    return is_part and len(found) <= len(words) + _MAX_OMITTED_WORDS


def has_answer_terms(case: AnswerCase, answer: str) -> bool:
    """Return whether the response has a quantity of `answer`, or most of its own terms."""
    asked = find_quantities(case.question)
    stated = [q for q in find_quantities(case.response) if not any(map(q.is_equal, asked))]
    if any(quantity.is_equal(other) for quantity in find_quantities(answer) for other in stated):
        return True
    asked_keys = extract_search_keys(case.question, ENGLISH)
    keys, own_keys = (extract_search_keys(text, ENGLISH) for text in (answer, case.response))
    keys, own_keys = keys - asked_keys or keys, own_keys - asked_keys or own_keys
    return len(keys & own_keys) >= _MIN_ANSWER_OVERLAP * min(len(keys), len(own_keys) or len(keys))


def _is_plausible(answer: str, response: str) -> bool:
    """Reject a stray word, and a quantity of another kind than the response's."""
    kinds, own_kinds = ({q.kind for q in find_quantities(text)} for text in (answer, response))
    if kinds and own_kinds and is_fragment(response):
        return bool(kinds & own_kinds)
    return bool(kinds) or not (answer.isalpha() and answer.islower())


def _widen_to_quantities(text: str, start: int, end: int) -> str:
    """Return `text[start:end]` with all of each quantity that it cuts: "25" becomes "25 days"."""
    for quantity in find_quantities(text):
        if quantity.start < end and start < quantity.end:
            start, end = min(start, quantity.start), max(end, quantity.end)
    return text[start:end].strip(" .,;")
