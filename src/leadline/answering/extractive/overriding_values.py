"""Read the value that an overriding clause gives in place of an answer.

Such a clause often shares no word with the question, so it is read after the sentence that it
overrides, and its value must be of the same kind as the one that it replaces.
"""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from leadline.answering.extractive.findings import Finding
from leadline.answering.extractive.spans import extract_value, flatten_whitespace
from leadline.answering.extractive.values import TypedValue, are_values_equal, find_values
from leadline.answering.extractive.windows import find_body_start, format_titled_text, slice_passage
from leadline.core.document import Passage
from leadline.text.segmentation import find_sentence_spans

if TYPE_CHECKING:
    from leadline.encoders.reader import SpanReader

_MAX_QUOTE_CHARS = 600
_MIN_UNTYPED_MARGIN = -4.0
_MIN_VALUE_GAP = 3.0
_MAX_SUBSTITUTE_CHARS = 120
_QUOTED_TEXT = re.compile(r"[\"“]([^\"“”]++)[\"”]")
_AMBIGUITY_PROBLEM = "Check how the overriding clause changes the answer."


def read_overriding_value(
    question: str, reader: SpanReader, finding: Finding, clause: Passage
) -> Finding | None:
    """Return `finding` with the value that `clause` gives in its place, if it gives one."""
    text, old_values = flatten_whitespace(clause.text), find_values(finding.value or "")
    if len({value.start for value in old_values}) == 1:
        result = _read_typed_value(question, reader, finding, text, old_values[0])
    else:
        result = _read_text_value(question, reader, finding.value or "", text)
    if result is None:
        return None
    start, end, is_clear = result
    return replace(
        finding,
        evidence=_select_sentences(clause, start, end),
        value=extract_value(text, start, end),
        problem=finding.problem if is_clear else _AMBIGUITY_PROBLEM,
    )


def _read_typed_value(
    question: str, reader: SpanReader, finding: Finding, text: str, old: TypedValue
) -> tuple[int, int, bool] | None:
    """Return the offsets in `text` of the value that replaces `old`, and whether that is clear."""
    values = [value for value in find_values(text) if value.kind == old.kind]
    new_values = [value for value in values if value.key != old.key] or values
    if not new_values:
        return None
    # Unless the clause quotes `old`, it may concern another such value of the sentence.
    is_clear = any(value.key == old.key for value in values) or all(
        value.key == old.key
        for value in find_values(finding.evidence.text)
        if value.kind == old.kind
    )
    if len({value.key for value in new_values}) == 1:
        return new_values[0].start, new_values[0].end, is_clear
    rule = format_titled_text((finding.overridden or (finding.evidence,))[0])[:_MAX_QUOTE_CHARS]
    [logits] = reader.read_texts(question, [f"{rule} {text}"])
    offset = len(rule) + 1
    margins = {
        value: span.margin
        for value in new_values
        if (span := logits.find_best_span(offset + value.start, offset + value.end))
    }
    if not margins:
        return None
    best = max(margins, key=margins.__getitem__)
    gaps = [margins[best] - margin for value, margin in margins.items() if value.key != best.key]
    is_fully_read = len(margins) == len(new_values)
    return best.start, best.end, is_clear and is_fully_read and min(gaps) >= _MIN_VALUE_GAP


def _read_text_value(
    question: str, reader: SpanReader, old_value: str, text: str
) -> tuple[int, int, bool] | None:
    quotes = list(_QUOTED_TEXT.finditer(text))
    others = [quote for quote in quotes if not are_values_equal(quote[1], old_value)]
    if len(quotes) == 2 and len(others) == 1:  # As in: replace "Colorado" with "Utah".
        return *others[0].span(1), True
    [logits] = reader.read_texts(question, [text])
    span = logits.find_best_span(find_body_start(text))
    if span and span.margin >= _MIN_UNTYPED_MARGIN:
        is_new = not are_values_equal(text[span.start : span.end], old_value)
        return span.start, span.end, is_new and span.margin >= 0
    if others and len(others[-1][1]) <= _MAX_SUBSTITUTE_CHARS:
        return *others[-1].span(1), False
    return None


def _select_sentences(clause: Passage, start: int, end: int) -> Passage:
    """Return `clause` if it is short, else its sentences that overlap `start:end` of its text."""
    if len(clause.text) <= _MAX_QUOTE_CHARS:
        return clause
    spans = [(a, b) for a, b in find_sentence_spans(clause.text) if a < end and start < b]
    return slice_passage(clause, clause.start + spans[0][0], clause.start + spans[-1][1])
