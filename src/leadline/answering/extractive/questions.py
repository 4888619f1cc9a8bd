"""Parse the grammatical form of an English question: its interrogative and the type it asks for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from leadline.core.errors import InputError
from leadline.text.segmentation import split_sentences
from leadline.verification.hypotheses import is_yes_no_question


class ValueType(StrEnum):
    """The type of value that a question expects."""

    TEXT = "text"
    NUMBER = "number"
    MONEY = "money"
    DATE = "date"
    DURATION = "duration"
    BOOLEAN = "boolean"
    CHOICE = "choice"


# The models read at most 512 tokens, most of which the document's text needs.
MAX_QUESTION_CHARS = 600
_INTERROGATIVE = re.compile(r"\b(?:what|which|who|whom|whose|when|where|why|how)\b", re.I)
_POLITE_REQUEST = re.compile(
    r"(?:please )?(?:(?:can|could|would|will) you (?:please )?)?"
    r"(?:(?:tell|give|show|find) me|find) ",
    re.I,
)
_LABEL = re.compile(r"[^:?]{1,60}: (?=\S)")
_CLAUSE_NOUN = r"(?:clause|section|article|paragraph|provision|schedule|annex)"
_CLAUSE_REQUEST = re.compile(
    rf"(?:what does|what do) [^?]{{0,60}}\b{_CLAUSE_NOUN}s?\b[^?]{{0,20}} (?:say|state|provide)\W*$"
    rf"|(?:please )?(?:quote|show|print|read|give|what is|what's)(?: me)?"
    rf" (?:the (?:[\w-]+ ){{1,4}}{_CLAUSE_NOUN}|(?:the text of )?{_CLAUSE_NOUN} [\w.()]+)\W*$",
    re.I,
)
_TYPE_PATTERNS = {
    ValueType.DURATION: re.compile(
        r"\bhow (?:long|soon|quickly)\b|\bhow much (?:\w+ )?(?:time|notice)\b"
        r"|\bhow many (?:\w+ )?(?:minute|hour|day|week|month|year)s\b",
        re.I,
    ),
    ValueType.DATE: re.compile(
        r"^when\b|\b(?:what|which) (?:date|year)\b|\bthe date\b"
        r"|^what (?:is|was) the (?:\w+ ){0,2}(?:date|year) of\b",
        re.I,
    ),
    ValueType.NUMBER: re.compile(
        r"\bhow (?:many|much|large|big|high|old)\b"
        r"|\bwhat (?:percent|percentage|share|portion|proportion|amount)\b"
        r"|^what (?:is|was) the (?:\w+ ){0,3}(?:amount|number) of\b",
        re.I,
    ),
}


@dataclass(frozen=True, slots=True)
class Question:
    """`text` is the question as asked, and `interrogative` its one sentence that the models read.

    `topic` is that sentence with its label, as in "Fees: What is due?".
    `is_type_required` is true if the caller gave `value_type`, and false if the wording implies it.
    """

    text: str
    interrogative: str
    topic: str
    value_type: ValueType
    is_type_required: bool = False
    choices: tuple[str, ...] = ()
    asks_for_clause: bool = False


def parse_question(
    text: str, value_type: ValueType | None = None, choices: Sequence[str] = ()
) -> Question:
    """Parse `text`. `value_type` and `choices` take precedence over its wording."""
    if value_type is ValueType.CHOICE and not choices:
        raise InputError("`choices` is empty. Pass the permitted values for the type choice.")
    text = " ".join(text.split())
    sentences = split_sentences(text, eager=True) or [text]
    sentence = next((item for item in sentences if item.endswith("?")), sentences[-1])
    topic = sentence
    if (label := _LABEL.match(sentence)) and not _INTERROGATIVE.search(label[0]):
        sentence = sentence[label.end() :]
    asks_for_clause = value_type is None and _CLAUSE_REQUEST.match(sentence) is not None
    if request := _POLITE_REQUEST.match(sentence):
        sentence = sentence[request.end() :]
    is_yes_no = is_yes_no_question(sentence) and not _INTERROGATIVE.match(sentence)
    if not (is_yes_no or _INTERROGATIVE.search(sentence) or value_type is ValueType.BOOLEAN):
        sentence = f"What is {re.sub(r'^The ', 'the ', sentence)}"
    interrogative = f"{sentence[:1].upper()}{sentence[1:].rstrip('?. ')}?"
    implied_types = (kind for kind, pattern in _TYPE_PATTERNS.items() if pattern.search(sentence))
    implied_type = ValueType.BOOLEAN if is_yes_no else next(implied_types, ValueType.TEXT)
    value_type = ValueType.CHOICE if choices else value_type
    return Question(
        text,
        interrogative,
        topic,
        value_type or implied_type,
        is_type_required=value_type is not None,
        choices=tuple(choices),
        asks_for_clause=asks_for_clause,
    )
