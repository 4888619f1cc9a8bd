"""Convert a verified answer to a cell, and account for the pages that were not read."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

from leadline.answering.answer import Answer, VerifiedResponse
from leadline.answering.extractive.questions import ValueType
from leadline.answering.typed_values import normalize_value
from leadline.core.claim import Verdict
from leadline.core.document import Skipped
from leadline.extraction.table import Cell, CellStatus, Field

_MARKUP = re.compile(r"\s*\[\d+(?:, ?\d+)*\]|\*\*")
_NOT_FOUND_REASON = "No passage that was found answers the question."


def build_reader_cell(field: Field, response: VerifiedResponse) -> Cell:
    """Build the cell for a response of the extractive reader."""
    if response.status != "answered":
        return Cell(CellStatus.NOT_FOUND, reason=_NOT_FOUND_REASON)
    if response.value is None and field.type is not ValueType.TEXT:
        reason = " ".join(claim.reason for claim in response.claims)
        if response.supported:
            reason = f"The quote has no single value of the type {field.type}."
        citations, claims = response.citations, response.claims
        cell = Cell(CellStatus.UNVERIFIED, reason=reason, citations=citations, claims=claims)
        only = normalize_value(citations[0].quote, field.type, field.choices, citations)
        if only.problem or field.type is ValueType.BOOLEAN:
            return cell
        return replace(cell, value=only.value, unit=only.unit, wording=only.wording)
    return _build_cell(field, response.value or response.claims[0].text, response)


def build_model_cell(field: Field, answer: Answer) -> Cell:
    """Build the cell for a language model's answer. An incomplete one is no finding."""
    if answer.error or answer.status == "incomplete":
        return Cell(CellStatus.NOT_READ, reason=str(answer.error or " ".join(answer.notes)))
    if answer.status == "not_found":
        return Cell(CellStatus.NOT_FOUND, reason=_NOT_FOUND_REASON)
    text = " ".join(_MARKUP.sub("", answer.answer or "").split())
    return _build_cell(field, text if ". " in text else text.removesuffix("."), answer)


def account_for_unread(cell: Cell, skipped: Sequence[Skipped], agreement_source: str) -> Cell:
    """Withdraw the finding of an absent answer, or of the text in force, if pages are unread."""
    unread = [item for item in skipped if not item.is_note]
    if cell.status is CellStatus.NOT_FOUND and unread:
        reason = f"The pages that were read have no answer, but {_describe_unread(unread)}"
        return Cell(CellStatus.NOT_READ, reason=reason)
    unread = [item for item in unread if item.source != agreement_source]
    if cell.status is CellStatus.SUPPORTED and unread:
        reason = f"An amendment may change this value: {_describe_unread(unread)}"
        return replace(cell, status=CellStatus.UNVERIFIED, reason=reason)
    return cell


def _describe_unread(unread: Sequence[Skipped]) -> str:
    first = unread[0]
    part = f"page {first.page}" if first.page else "a part"
    others = f" and {len(unread) - 1:,} more" if len(unread) > 1 else ""
    return f"{part} of {PurePath(first.source).name}{others} could not be read: {first.reason}"


def _build_cell(field: Field, text: str, response: VerifiedResponse | Answer) -> Cell:
    citations, claims = response.citations, response.claims
    value, unit, wording, problem = normalize_value(text, field.type, field.choices, citations)
    failed = [claim for claim in claims if claim.verdict is not Verdict.SUPPORTED]
    reasons = [claim.reason for claim in failed or ([] if problem else claims)]
    reason = " ".join(dict.fromkeys(filter(None, [*reasons, problem]))) or " ".join(response.notes)
    status = CellStatus.SUPPORTED if response.supported and not problem else CellStatus.UNVERIFIED
    return Cell(status, value, unit, wording, reason, citations, claims)
