"""Format a corpus's files and passages: sources, skipped files, counts and search results."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING

from leadline.context.formatting import format_page_range
from leadline.core.document import Citation, Passage, Skipped, Validity
from leadline.report.escaping import escape_terminal_text, to_single_line
from leadline.report.flags import replace_parameters
from leadline.report.terminal import (
    BOLD,
    DIM,
    GREEN,
    INDENT,
    Terminal,
    format_table,
    get_display_width,
)
from leadline.text.numerals import format_count, pluralize

if TYPE_CHECKING:
    from leadline.capacity.token_count import CountResult
    from leadline.retrieval import Evidence
    from leadline.retrieval.descriptors.types import DocumentDescriptor
    from leadline.retrieval.indexing import IndexReport
    from leadline.retrieval.scoping.types import DocumentSelection

_EXCLUSION_NAMES = {
    "ignored": "ignored path",
    "dependency": "dependency tree",
    "credential": "credential file",
    "symlink": "symbolic link",
    "picture": "text-free picture",
}
_COUNT_KIND_LABELS = {
    "exact": "Counted with",
    "provider": "Counted by",
    "estimated": "Estimated for",
}
_VALIDITY_LABELS = {
    Validity.IN_FORCE: "In force",
    Validity.SUPERSEDED: "Superseded",
    Validity.DRAFT: "Draft, not in force",
}
_MAX_LISTED_ITEMS = 5
_FIT_LABELS = {True: "yes", False: "no", None: ""}
_EMPTY_RESULT_MESSAGES = {
    "no_match": "Nothing matches, and the text is too long to return whole. Try other words.",
    "over_budget": "No matching passage fits the budget. Raise --budget.",
    "not_found": "Not found. Check the spelling, or leave out the name to search every document.",
    "nothing_permitted": "No document is permitted. Check --source and --label.",
}


def format_exclusions(skipped: Sequence[Skipped]) -> str:
    """Count the paths that a directory walk excluded, by kind; "" if there are none."""
    counts = Counter(item.kind for item in skipped)
    return ", ".join(
        format_count(counts[kind], name) for kind, name in _EXCLUSION_NAMES.items() if counts[kind]
    )


def drop_exclusions(skipped: Sequence[Skipped]) -> list[Skipped]:
    return [item for item in skipped if item.kind not in _EXCLUSION_NAMES]


def format_skipped(skipped: Sequence[Skipped]) -> Iterator[str]:
    """Yield one line per file and reason, with its pages as ranges."""
    groups = groupby(drop_exclusions(skipped), key=attrgetter("source", "reason", "is_note"))
    for (source, reason, is_note), items in groups:
        pages = [item.page for item in items if item.page is not None]
        page_clause = (
            f", {pluralize('page', len(pages))} {_format_page_ranges(pages)}" if pages else ""
        )
        prefix = "Note" if is_note else "Not read"
        yield to_single_line(f"{prefix}: {source}{page_clause}: {replace_parameters(reason)}")
    if exclusions := format_exclusions(skipped):
        yield f"Excluded: {exclusions}. --json lists them."


def _format_page_ranges(pages: Sequence[int]) -> str:
    runs = groupby(enumerate(pages), key=lambda entry: entry[1] - entry[0])
    spans = ([page for _, page in run] for _, run in runs)
    return ", ".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else f"{span[0]}" for span in spans)


def format_source(terminal: Terminal, number: str, item: Passage | Citation) -> Iterator[str]:
    """Yield `item`'s file, page or line, and section, then the link that selected it, if any."""
    page = format_page_range(item.page, item.page_end)
    if page and item.page_label:
        page += f" (printed {item.page_label})"
    line = f"line {item.line}" if isinstance(item, Citation) and item.line else None
    location = ", ".join(part for part in (item.source, page, line, item.section) if part)
    if isinstance(item, Citation) and item.is_ocr:
        location += " (OCR)"
    yield f"{number} {terminal.apply_style(terminal.wrap_text(location, INDENT).lstrip(), BOLD)}"
    if item.why:
        yield terminal.apply_style(terminal.wrap_text(f"Linked: {item.why}", INDENT), DIM)
    if item.validity:
        yield terminal.wrap_text(_VALIDITY_LABELS[item.validity], INDENT)
    if item.also_in:
        also_in = f"Also in: {_format_first_items(item.also_in)}"
        yield terminal.apply_style(terminal.wrap_text(also_in, INDENT), DIM)


def _format_first_items(items: Sequence[str]) -> str:
    remainder = f" and {len(items) - _MAX_LISTED_ITEMS:,} more" if items[_MAX_LISTED_ITEMS:] else ""
    return ", ".join(items[:_MAX_LISTED_ITEMS]) + remainder


def format_token_counts(result: CountResult) -> Iterator[str]:
    rows = [("tokens", "pages", "" if result.fits is None else "fits", "file")]
    for file in result.files:
        name = to_single_line(file.source)
        rows.append((f"{file.tokens:,}", f"{file.pages or ''}", _FIT_LABELS[file.fits], name))
    if len(result.files) > 1:
        total = f"all {len(result.files):,} files"
        rows.append((f"{result.tokens:,}", "", _FIT_LABELS[result.fits], total))
    columns = [index for index in range(3) if any(row[index] for row in rows[1:])] + [3]
    yield from format_table(
        [[row[index] for index in columns] for row in rows], ">" * (len(columns) - 1) + "<"
    )
    yield ""
    yield to_single_line(f"{_COUNT_KIND_LABELS[result.kind]} {result.counted_with}.")
    if result.room_tokens is not None:
        yield (
            f"A window of {result.window_tokens:,} tokens holds {result.room_tokens:,} of text, "
            "beside the instructions and the answer."
        )
    yield from format_skipped(result.skipped)


def format_selection(selection: DocumentSelection) -> Iterator[str]:
    """Yield the selected documents by reason, and the names and periods that none has."""
    sources_by_reason: dict[str, list[str]] = {}
    for document in selection.documents:
        has_count = selection.asks_page_count and document.page_count
        suffix = f" ({format_count(document.page_count or 0, 'page')})" if has_count else ""
        sources_by_reason.setdefault(document.reason, []).append(document.source + suffix)
    for reason, sources in list(sources_by_reason.items())[:_MAX_LISTED_ITEMS]:
        yield to_single_line(f"Selected {_format_first_items(sources)}: {reason}")
    if unlisted := sum(map(len, list(sources_by_reason.values())[_MAX_LISTED_ITEMS:])):
        yield f"Selected {format_count(unlisted, 'more document')}. --json lists them."
    for name in selection.unknown_names:
        yield to_single_line(f"No document names {name}.")
    for name in selection.non_party_names:
        yield to_single_line(f"{name} is mentioned, but is no document's party or company.")
    for period in selection.missing_periods:
        yield to_single_line(f"No report of this company covers {period}.")


def format_search_results(
    evidence: Evidence, budget_tokens: int, skipped: Sequence[Skipped]
) -> Iterator[str]:
    terminal = Terminal()
    if lines := list(format_selection(evidence.selection)):
        yield from (terminal.apply_style(terminal.wrap_text(line), DIM) for line in lines)
        yield from [""] * bool(evidence.passages)
    for number, passage in enumerate(evidence.passages, 1):
        yield from format_source(terminal, terminal.apply_style(f"[{number}]", GREEN), passage)
        for line in passage.text.strip().splitlines():
            # Lines that fit keep their spacing, which matters in code and tables.
            if terminal.is_interactive and get_display_width(INDENT + line) > terminal.columns:
                yield terminal.wrap_text(line, INDENT)
            else:
                yield escape_terminal_text(INDENT + line).rstrip()
        yield ""
    if evidence.passages:
        omitted_label = f"about {evidence.left_out.tokens:,} left out"
        whole_label = "all of these documents" if evidence.selection.documents else "the whole text"
        extent = whole_label if evidence.is_full_text else omitted_label
        yield terminal.apply_style(
            f"{evidence.tokens:,} of {budget_tokens:,} tokens · {extent}", DIM
        )
    elif evidence.selection.pages and not evidence.has_match:
        yield terminal.format_warning("No document that was searched has text on that page.")
    else:
        yield terminal.format_warning(_EMPTY_RESULT_MESSAGES[evidence.status])
    yield from map(terminal.format_warning, format_skipped(skipped))


def format_descriptors(descriptors: Mapping[str, DocumentDescriptor]) -> Iterator[str]:
    """Yield each source, and below it what is known of its title, kind, period and parties."""
    terminal = Terminal()
    for source, item in descriptors.items():
        quarter = f"Q{item.fiscal_quarter} " if item.fiscal_quarter else ""
        period = f"{quarter}fiscal {item.fiscal_year}" if item.fiscal_year else item.date
        kind = item.kind and f"{item.kind} {item.number or ''}".strip()
        parent = None
        if item.parent:
            parent = f"belongs to {item.parent.title} {item.parent.date or ''}".strip()
        parties = "; ".join(
            f"{party.name} ({label})" if (label := party.role or party.ticker) else party.name
            for party in item.parties
        )
        yield terminal.apply_style(to_single_line(source), BOLD)
        details = " · ".join(filter(None, (item.title, kind, item.status, period, parent)))
        yield from (terminal.wrap_text(line, INDENT) for line in (details, parties) if line)


def format_index_report(report: IndexReport, *, is_forget: bool) -> Iterator[str]:
    if is_forget:
        erased = f"Erased the stored text of {format_count(report.removed, 'document')}."
        yield erased if report.removed else "Nothing was stored under these paths."
        if report.retained:
            yield "Identical files elsewhere, saved chats and runs are kept, and may contain it:"
            yield from (to_single_line(f"  {path}") for path in report.retained)
        return
    yield (
        f"{format_count(report.documents, 'document')} indexed: {report.added:,} added, "
        f"{report.changed:,} changed, {report.removed:,} removed."
    )
    if report.labeled:
        yield f"Hidden from a search without a label: {format_count(report.labeled, 'document')}."
    if report.elsewhere:
        names = ", ".join(report.elsewhere[:3]) + (", ..." if report.elsewhere[3:] else "")
        yield to_single_line(
            f"Kept {format_count(len(report.elsewhere), 'document')} from other machines: {names}. "
            "Erase any that are gone with --forget."
        )
    if report.embedder:
        yield to_single_line(f"Embedded with {report.embedder}.")
    yield from format_skipped(report.skipped)
