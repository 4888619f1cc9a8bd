"""Answer a question with the document's own words, without a language model."""

from leadline.answering.extractive.questions import ValueType
from leadline.answering.extractive.reading import EVIDENCE_TOKENS, read_answer

__all__ = ["EVIDENCE_TOKENS", "ValueType", "read_answer"]
