"""Validate a response against its schema, and verify each of its fields."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from leadline.answering.answer import NOT_FOUND_ANSWER, Answer, VerifiedResponse
from leadline.answering.field_values import FieldValue, iter_field_values
from leadline.answering.output_schema import OutputSchema
from leadline.answering.passage_subsets import format_claim_problems, verify_against_subset
from leadline.answering.planning import RequestPlan
from leadline.answering.selection import check_subjects
from leadline.context.formatting import escape_label
from leadline.core.claim import Claim, Verdict
from leadline.core.document import Passage
from leadline.core.model import Completion
from leadline.models.client import CountedPrompt, ModelClient, ModelResponse
from leadline.retrieval import CorpusSnapshot
from leadline.retrieval.scoping.types import SelectionBasis

if TYPE_CHECKING:
    from leadline.answering.verifier import ResponseVerifier

MAX_VERIFIED_FIELDS = 200
_MAX_NOTE_CHARS = 400


def verify_structured_response(
    plan: RequestPlan,
    response: ModelResponse,
    schema: OutputSchema,
    verifier: ResponseVerifier,
    snapshot: CorpusSnapshot,
) -> VerifiedResponse:
    """Return the validated object as `value`, with the claims of its fields."""
    completion = response.result
    if not isinstance(completion, Completion) or completion.finish != "stop":
        return verifier.verify_response(replace(plan, passages=[]), response)
    notes = list(response.notes)
    try:
        data, value = schema.parse_response(completion.text)
    except (ValueError, RecursionError) as error:
        schema_error = escape_label(str(error), _MAX_NOTE_CHARS)
        notes.append(f"The reply is not valid under `schema`: {schema_error}. Try a larger model.")
        return VerifiedResponse(
            completion.text.strip(), "incomplete", notes=notes, schema_error=schema_error
        )
    values = list(iter_field_values(schema, data))
    if not (fields := [x for x in values if x.value is not None]):
        return VerifiedResponse(NOT_FOUND_ANSWER, "not_found", notes=notes, value=value)
    verified_fields, other_fields = fields[:MAX_VERIFIED_FIELDS], fields[MAX_VERIFIED_FIELDS:]
    claims = [c for x in verified_fields for c in _verify_field(x, plan, verifier, snapshot)]
    reason = f"Only the first {MAX_VERIFIED_FIELDS} values of an answer are checked."
    claims += [Claim(f"{x.path}: {x.value}", Verdict.UNVERIFIED, reason) for x in other_fields[:1]]
    problems = format_claim_problems(claims)
    notes += problems
    if empty_paths := ", ".join(x.path for x in values if x.value is None):
        notes.append(f"Empty, so not checked: {escape_label(empty_paths, _MAX_NOTE_CHARS)}.")
    citations = list(dict.fromkeys(citation for claim in claims for citation in claim.citations))
    text = json.dumps(data, ensure_ascii=False)
    verified = VerifiedResponse(
        text, "answered", not problems, citations, notes, claims=claims, value=value
    )
    return check_subjects(verifier.annotate_citations(verified), plan.selection)


def add_error_to_request(
    plan: RequestPlan, schema_error: str, client: ModelClient
) -> RequestPlan | None:
    """Return `plan` with `schema_error` in its prompt, or None if that does not fit."""
    assert plan.request is not None
    suffix = f"{plan.request.prompt.suffix}\n\nYour last reply was invalid: {schema_error}"
    prompt = replace(plan.request.prompt, suffix=suffix)
    request = CountedPrompt(prompt, client.count_prompt(prompt))
    fits = request.count.tokens <= client.limits.prompt_tokens
    return replace(plan, request=request) if fits else None


def merge_sweep_answer(answer: Answer[Any], sweep: Answer | None) -> Answer[Any]:
    """Give `answer` the receipt of the `sweep` whose quotes it was written from, if any."""
    if sweep is None:
        return answer
    notes = [*sweep.notes, *answer.notes]
    if omitted_count := answer.left_out.passages:
        notes.append(f"{omitted_count:,} of the sweep's quotes did not fit. Raise `budget_tokens`.")
    return replace(
        answer,
        strategy="sweep",
        reason=sweep.reason,
        evidence_tokens=sweep.evidence_tokens,
        estimate=sweep.estimate,
        supported=answer.supported and sweep.supported and not omitted_count,
        notes=notes,
    )


def _verify_field(
    field: FieldValue, plan: RequestPlan, verifier: ResponseVerifier, snapshot: CorpusSnapshot
) -> list[Claim]:
    text = ("No", "Yes")[field.value] if isinstance(field.value, bool) else str(field.value)
    numbers = _select_passage_numbers(field, plan.passages, snapshot)
    question = field.question or plan.question
    claims = verify_against_subset(text, question, plan.passages, numbers, verifier)
    prefix = f"{field.path}: " if field.path else ""
    return [replace(claim, text=prefix + claim.text) for claim in claims]


def _select_passage_numbers(
    field: FieldValue, passages: Sequence[Passage], snapshot: CorpusSnapshot
) -> list[int]:
    """Return the numbers of the passages of the party that `field` belongs to, or else of all."""
    for text in filter(None, field.contexts):
        selection = snapshot.select_documents(text)
        if any(document.basis is SelectionBasis.PARTY for document in selection.documents):
            sources = set(selection.sources)
            return [n for n, p in enumerate(passages, 1) if sources & {p.source, *p.also_in}]
    return list(range(1, len(passages) + 1))
