"""Retrieve the evidence for a prompt, and tell an insufficient budget from a missing match."""

from collections.abc import Callable

from leadline.core.errors import InputError
from leadline.retrieval import Evidence
from leadline.text.terms import extract_content_terms, extract_terms

type RetrieveCallback = Callable[[str, int], Evidence]
"""Receives a query and a budget in tokens."""

_MATCH_CHECK_TOKENS = 1_000


def retrieve_or_raise(retrieve: RetrieveCallback, question: str, budget_tokens: int) -> Evidence:
    """Raise InputError if no passage fits `budget_tokens`, so that it is not reported as absent."""
    evidence = retrieve(question, max(1, budget_tokens))
    if evidence.is_full_text and evidence.tokens <= budget_tokens:
        return evidence
    is_too_small = not evidence.passages and budget_tokens < _MATCH_CHECK_TOKENS
    if not budget_tokens or (is_too_small and _has_matching_passage(retrieve, question)):
        raise InputError(
            f"No passage fits the {budget_tokens:,} tokens that are left for evidence. Raise "
            "`budget_tokens`, shorten the question, or use a model with a larger window.",
            kind="too_long",
        )
    return evidence


def _has_matching_passage(retrieve: RetrieveCallback, question: str) -> bool:
    # Retrieval returns a short text in full for any question, so the terms are compared too.
    passages = retrieve(question, _MATCH_CHECK_TOKENS).passages
    passage_terms = extract_terms(" ".join(passage.text for passage in passages))
    return not set(extract_content_terms(question)).isdisjoint(passage_terms)
