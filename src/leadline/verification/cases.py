"""Give each statement the context that it needs to be judged: its question or its antecedent."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from leadline.text.languages import ENGLISH
from leadline.verification.hypotheses import (
    build_statement,
    has_abstention_phrase,
    has_leading_pronoun,
    is_fragment,
    is_yes_no_question,
    remove_attribution,
    split_yes_no_prefix,
)
from leadline.verification.statements import Statement
from leadline.verification.terms import extract_claim_terms

# A sentence with this fraction of the question's terms restates the question.
_MIN_RESTATED_FRACTION = 0.6
_POLITE_REQUEST = re.compile(r"(?:can|could|would|will) you\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class ClaimCase:
    """One assertion to judge: `body`, which is part of `statement`.

    `question` is set if `body` is meaningful only as its answer, and `antecedent` if it continues
    an earlier sentence. `polarity` is set if `body` is the assertion that "Yes" or "No" makes, and
    `explanation` is then what follows that word and `opposite` the other assertion. `neighbors` are
    the adjacent statements.
    """

    statement: Statement
    body: str
    question: str = ""
    antecedent: str = ""
    polarity: bool | None = None
    explanation: str = ""
    opposite: str = ""
    neighbors: str = ""

    def map_texts(self, edit: Callable[[str], str]) -> ClaimCase:
        return replace(
            self,
            body=edit(self.body),
            question=edit(self.question),
            antecedent=edit(self.antecedent),
            explanation=edit(self.explanation),
            opposite=edit(self.opposite),
        )

    def build_query(self, question: str) -> str:
        """Return the text by which to retrieve evidence. `question` may name its documents."""
        parts = question, self.antecedent, self.explanation or self.body
        return " ".join(filter(None, parts))

    def build_hypothesis(self, body: str | None = None) -> str:
        """Return the claim in a form that stands alone, with `body` in place of its own."""
        body = body or self.body
        if self.question:
            return build_statement(self.question, body)
        return f"{self.antecedent} {body}".strip()


def build_cases(statements: Sequence[Statement], question: str) -> Iterator[ClaimCase]:
    """Yield the assertions of `statements`, which answer `question` if that is not empty."""
    question = question if is_interrogative(question) else ""
    subject = ""  # The last sentence that does not start with a pronoun.
    for position, statement in enumerate(statements):
        neighbors = " ".join(s.text for s in statements[max(0, position - 1) : position + 2])
        polarity, rest = split_yes_no_prefix(statement.text)
        body = remove_attribution(rest or statement.text)
        case = ClaimCase(statement, body[0].upper() + body[1:], neighbors=neighbors)
        if polarity is not None and is_yes_no_question(question) and not subject:
            subject = build_statement(question, "Yes" if polarity else "No")
            explanation = case.body if rest else ""
            opposite = build_statement(question, "No" if polarity else "Yes")
            yield replace(
                case, body=subject, polarity=polarity, explanation=explanation, opposite=opposite
            )
            if rest:
                yield case
        elif has_abstention_phrase(body):
            yield case
        elif statement.introduction and (is_fragment(body) or body[0].islower()):
            yield replace(case, body=f"{statement.introduction.removesuffix(':')} {body}")
        elif question and not subject and not _is_restatement(body, question):
            yield replace(case, question=question)
            subject = build_statement(question, body)
        elif has_leading_pronoun(body):
            yield replace(case, antecedent=subject)
            subject = subject or body
        elif question and is_fragment(body) and not body.endswith("."):
            yield replace(case, question=question)  # An item of a list.
        else:
            yield case
            subject = body


def is_interrogative(question: str) -> bool:
    """Return whether `question` asks for a fact, unlike "Summarize the terms"."""
    is_marked = question.endswith(("?", "？")) or question.lower().startswith(("wh", "how"))
    return (is_marked or is_yes_no_question(question)) and not _POLITE_REQUEST.match(question)


def _is_restatement(body: str, question: str) -> bool:
    """Return whether the sentence `body` can be judged without `question`."""
    if has_leading_pronoun(body) or is_fragment(body):
        return False
    terms = extract_claim_terms(question, ENGLISH)
    shared_count = len(terms & extract_claim_terms(body, ENGLISH))
    return len(terms) <= 1 or shared_count >= _MIN_RESTATED_FRACTION * len(terms)
