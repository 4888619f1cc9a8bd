"""Fill a flat schema with the extractive reader, which reads one question a field."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from leadline.answering.answer import NOT_FOUND_ANSWER, VerifiedResponse
from leadline.answering.extractive import ValueType, read_answer
from leadline.answering.output_schema import OutputSchema, build_field_question, get_scalar_type
from leadline.answering.typed_values import normalize_value
from leadline.context.formatting import escape_label
from leadline.core.claim import Claim, Verdict
from leadline.core.document import Citation, Passage
from leadline.retrieval import CorpusSnapshot, Evidence
from leadline.tokens import DEFAULT_TOKENIZER, load_tokenizer

_VALUE_TYPES = {
    "number": ValueType.NUMBER,
    "integer": ValueType.NUMBER,
    "boolean": ValueType.BOOLEAN,
}
_MAX_FAULT_CHARS = 400


def read_structured_answer(
    schema: OutputSchema, snapshot: CorpusSnapshot, model: str, budget_tokens: int
) -> tuple[VerifiedResponse, list[Evidence]]:
    """Return the validated object as `value`, and the evidence of each field.

    A field without an answer is left out or null.
    """
    results: list[Evidence] = []
    data, claims, passages = dict[str, Any](), list[Claim](), list[Passage]()
    for name, field in schema.fields.items():
        question = build_field_question(name, field)
        choices = [x for x in field.get("enum", ()) if isinstance(x, str)]
        value_type = ValueType.CHOICE if choices else _get_value_type(field)
        evidence = snapshot.retrieve(question, budget_tokens, load_tokenizer(DEFAULT_TOKENIZER))
        results.append(evidence)
        response = read_answer(
            question, evidence, snapshot, model=model, value_type=value_type, choices=choices
        )
        for claim in response.claims:
            text = response.value or claim.text
            value = normalize_value(text, value_type or ValueType.TEXT, choices, claim.citations)
            if not value.problem:
                data[name] = value.value
                citations = [_shift_numbers(x, len(passages)) for x in claim.citations]
                claims.append(replace(claim, text=f"{name}: {text}", citations=citations))
                passages += response.quotes
    if not data:
        return VerifiedResponse(NOT_FOUND_ANSWER, "not_found"), results
    return _validate_data(schema, data, claims, passages), results


def _get_value_type(field: Mapping[str, Any]) -> ValueType | None:
    is_date = field.get("format") == "date"
    return ValueType.DATE if is_date else _VALUE_TYPES.get(get_scalar_type(field) or "")


def _shift_numbers(citation: Citation, offset: int) -> Citation:
    overrides = citation.overrides and citation.overrides + offset
    return replace(citation, number=citation.number + offset, overrides=overrides)


def _validate_data(
    schema: OutputSchema, data: dict[str, Any], claims: list[Claim], passages: list[Passage]
) -> VerifiedResponse:
    failed = [claim for claim in claims if claim.verdict is not Verdict.SUPPORTED]
    notes = [f"{x.verdict.capitalize()}: {x.text}. {x.reason}" for x in failed]
    if missing := [name for name in schema.fields if name not in data]:
        notes.append(f"Not found: {', '.join(missing)}.")
    citations = [citation for claim in claims for citation in claim.citations]
    response = VerifiedResponse("", "incomplete", False, citations, notes, passages, claims=claims)
    for candidate in (dict.fromkeys(schema.fields) | data, data):
        text = json.dumps(candidate, ensure_ascii=False)
        try:
            value = schema.convert_data(candidate)
        except ValueError as error:
            fault = escape_label(str(error), _MAX_FAULT_CHARS)
        else:
            return replace(
                response, text=text, status="answered", supported=not failed, value=value
            )
    note = f"The values are not valid under `schema`: {fault}. Allow null, or name a `model`."
    return replace(response, text=text, notes=[*notes, note])
