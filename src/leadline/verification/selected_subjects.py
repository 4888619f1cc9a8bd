"""Check that the cited text is about the names and years of a question."""

import re
from collections.abc import Iterable

from leadline.core.claim import Claim
from leadline.core.document import Citation
from leadline.retrieval.scoping.types import DocumentSelection
from leadline.text.terms import extract_terms

_YEAR = re.compile(r"\d{4}")


def describe_uncited_subject(
    selection: DocumentSelection, citations: Iterable[Citation], claims: Iterable[Claim]
) -> str | None:
    """Return the reason if a name or year that selects no document is in no citation either."""
    names = *selection.unknown_names, *selection.non_party_names
    if not (names or selection.missing_periods):
        return None
    cited_text = _join_cited_text(citations)
    terms = set(extract_terms(cited_text))
    # A year in a supported claim was compared with the table's header, which may not be quoted.
    years = set(_YEAR.findall(" ".join([cited_text, *(claim.text for claim in claims)])))
    uncited = [name for name in names if not terms.issuperset(extract_terms(name)[:1])]
    uncited += [x for x in selection.missing_periods if not years.issuperset(_YEAR.findall(x))]
    return f"The question names {uncited[0]}, but the cited text does not." if uncited else None


def _join_cited_text(citations: Iterable[Citation]) -> str:
    parts: list[str | None] = []
    for citation in citations:
        parts += [citation.quote, citation.section]
        if table := citation.table:
            parts += [table.title, table.row, table.column]
    return " ".join(filter(None, parts))
