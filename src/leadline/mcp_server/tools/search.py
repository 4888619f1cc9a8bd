"""`search_documents`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from leadline.core.document import Passage
from leadline.mcp_server.arguments import SearchArguments
from leadline.mcp_server.context import ToolContext
from leadline.mcp_server.passages import append_passages, iter_page_spans, slice_passage
from leadline.mcp_server.results import Continuation, ResultPage
from leadline.report.corpus import format_selection
from leadline.retrieval import Evidence
from leadline.retrieval.scoping.types import DocumentSelection, SelectionBasis
from leadline.text.numerals import format_count

# The rest of a budget is for labels and tags.
_TEXT_BUDGET_FRACTION = 0.82
_MAX_REASONS = 4
_EMPTY_NOTES = {
    "no_match": "No passage matches. Try other words, or find_text for an exact phrase.",
    "over_budget": "No matching passage fits. Raise budget_tokens.",
    "not_found": "Nothing was searched. Check the name with list_documents, or leave it out.",
    "nothing_permitted": "No document is available. list_documents shows the unreadable files.",
}


class _Progress(NamedTuple):
    """The (source, start, end) of what earlier pages returned, and the budget that ranked it."""

    spans: tuple[tuple[str, int, int], ...] = ()
    retrieved_tokens: int = 0


def search_documents(context: ToolContext, arguments: SearchArguments) -> ResultPage:
    return _search_page(arguments, _Progress(), context)


def _search_page(
    arguments: SearchArguments, progress: _Progress, context: ToolContext
) -> ResultPage:
    """Retrieve with a budget that grows by page, and return what no earlier page had."""
    snapshot, sources = context.snapshot, None
    if arguments.sources:
        sources = context.resolve_sources(arguments.sources)
        snapshot = snapshot.restrict_ranking(sources)
    text_tokens = int(arguments.budget_tokens * _TEXT_BUDGET_FRACTION)
    evidence = snapshot.retrieve(
        arguments.query, progress.retrieved_tokens + text_tokens, context.counter
    )
    passages = list(_iter_new_passages(context, evidence, progress))
    if progress.spans:
        notes = [] if passages else ["No more passages match."]
    else:
        notes = _list_notes(context, evidence, sources)
    builder = context.create_builder(notes, arguments.budget_tokens)
    first_number = len(progress.spans) + 1
    appended, is_complete = append_passages(
        context, builder, passages, first_number, may_split=evidence.is_full_text
    )
    if not passages or (is_complete and (evidence.is_full_text or not evidence.left_out.passages)):
        return builder.build_page()
    spans = (*progress.spans, *((p.source, p.start, p.end) for p in appended))
    tokens = progress.retrieved_tokens + sum(
        context.counter.count_texts([p.text for p in appended])
    )
    resume = partial(_search_page, arguments, _Progress(spans, tokens))
    description = "The text continues" if evidence.is_full_text else "Lower-ranked passages remain"
    return builder.build_page(Continuation(description, {span[0] for span in spans}, resume))


def _iter_new_passages(
    context: ToolContext, evidence: Evidence, progress: _Progress
) -> Iterator[Passage]:
    """Yield the text that is not in `progress`. A passage of many pages is split by page."""
    for passage in evidence.passages:
        spans = [(passage.start, passage.end)]
        page_count = (passage.page_end or 0) - (passage.page or 0) + 1
        if page_count > (1 if evidence.is_full_text else 2):
            spans = list(iter_page_spans(context.snapshot.get_document(passage.source), *spans[0]))
        for source, seen_start, seen_end in progress.spans:
            if source == passage.source:
                parts = [((a, min(b, seen_start)), (max(a, seen_end), b)) for a, b in spans]
                spans = [(a, b) for pair in parts for a, b in pair if a < b]
        for start, end in spans:
            if passage.text[start - passage.start : end - passage.start].strip():
                yield slice_passage(context, passage, start, end)


def _list_notes(
    context: ToolContext, evidence: Evidence, sources: Sequence[str] | None
) -> list[str]:
    selection = evidence.selection
    notes = list(_format_selected_documents(context, selection))
    notes += format_selection(replace(selection, documents=()))
    if evidence.status == "whole":
        notes.append("This is the whole text, in document order.")
    elif selection.pages and not evidence.has_match:
        notes.append("No document that was searched has text on that page.")
    elif not evidence.passages:
        notes.append(_EMPTY_NOTES[evidence.status])
    return notes + context.list_skipped_notes(selection.sources or sources)


def _format_selected_documents(context: ToolContext, selection: DocumentSelection) -> Iterator[str]:
    sources_by_reason: dict[str, list[str]] = {}
    for document in selection.documents:
        reason = document.reason
        if document.basis is SelectionBasis.FAMILY:  # Its reason has a path.
            reason = "amendment, schedule or version of a selected document"
        elif selection.asks_page_count and document.page_count:
            reason += f"; {format_count(document.page_count, 'page')}"
        sources_by_reason.setdefault(reason, []).append(document.source)
    groups = list(sources_by_reason.items())
    for reason, sources in groups[:_MAX_REASONS]:
        yield f"Selected {context.format_names(sources)}: {reason}"
    if other_count := sum(len(sources) for _, sources in groups[_MAX_REASONS:]):
        yield f"Selected {format_count(other_count, 'more document')}."
