"""Apply the selection of documents to an answer: it settles some, and rules others out."""

from dataclasses import replace

from leadline.answering.answer import NOT_FOUND_ANSWER, VerifiedResponse
from leadline.core.claim import Verdict
from leadline.retrieval.scoping.types import DocumentSelection
from leadline.text.numerals import format_count
from leadline.verification.selected_subjects import describe_uncited_subject

SELECTION_REASON = "the documents' descriptions settle the question, so nothing was read"


def answer_from_selection(
    selection: DocumentSelection, *, has_schema: bool = False
) -> VerifiedResponse | None:
    """Return `not_found` for an unknown party or file, or a page count. Otherwise return None.

    With `has_schema`, no page count is returned, since its `value` would not be a validated object.
    """
    if selection.is_not_found:
        return VerifiedResponse(NOT_FOUND_ANSWER, "not_found")
    counts = {x.source: x.page_count for x in selection.documents if x.page_count}
    if has_schema or not (selection.asks_page_count and counts):
        return None
    lines = [f"{source} has {format_count(count, 'page')}." for source, count in counts.items()]
    value = str(*counts.values()) if len(counts) == 1 else None
    response = VerifiedResponse("\n".join(lines), "answered", supported=True, value=value)
    return check_subjects(response, selection)


def check_subjects(verified: VerifiedResponse, selection: DocumentSelection) -> VerifiedResponse:
    """Clear `supported` if a name or year that selects no document is in no citation either.

    Claims are verified one at a time, and a field or a list item without the question's subject.
    """
    reason = describe_uncited_subject(selection, verified.citations, verified.claims)
    if not (verified.supported and reason):
        return verified
    claims = [replace(x, verdict=Verdict.UNVERIFIED, reason=reason) for x in verified.claims]
    return replace(verified, supported=False, claims=claims, notes=[*verified.notes, reason])
