"""`find_text`."""

import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from leadline.mcp_server.arguments import FindArguments
from leadline.mcp_server.context import ToolContext
from leadline.mcp_server.names import ToolError
from leadline.mcp_server.passages import format_label
from leadline.mcp_server.results import Block, ResultPage, escape_line, paginate_items
from leadline.text.numerals import format_count

MAX_EXCERPTS = 5000
_CONTEXT_CHARS = 100
_MAX_EXCERPT_CHARS = 1200
_MAX_COUNTED_DOCUMENTS = 6
_TIMEOUT_S = 30
_EQUIVALENT_CHARACTERS = ("'‘’", '"“”„', "-‐‑–—−")


class _Excerpt(NamedTuple):
    """One or more matches, from `start` to `end`."""

    number: int
    source: str
    start: int
    end: int


def find_text(context: ToolContext, arguments: FindArguments) -> ResultPage:
    pattern = _compile_pattern(arguments.text)
    sources = context.resolve_sources(arguments.sources)
    counts, excerpts = Counter[str](), list[_Excerpt]()
    deadline_s = time.monotonic() + _TIMEOUT_S
    for source in sources:
        if time.monotonic() > deadline_s:
            raise ToolError(f"find_text exceeded {_TIMEOUT_S} s. Pass fewer documents in sources.")
        for match in pattern.finditer(context.snapshot.get_document(source).text):
            counts[source] += 1
            last = excerpts[-1] if excerpts else None
            if last and last.source == source and match.end() - last.start <= _CONTEXT_CHARS:
                excerpts[-1] = last._replace(end=match.end())
            elif len(excerpts) < MAX_EXCERPTS:
                excerpts.append(_Excerpt(len(excerpts) + 1, source, *match.span()))
    notes = list(_format_counts(context, counts, len(sources)))
    if len(excerpts) == MAX_EXCERPTS:
        notes.append(f"Only {MAX_EXCERPTS:,} are listed. Pass a longer text, or sources.")
    notes += context.list_skipped_notes(set(sources) if arguments.sources else None)
    paginate = partial(paginate_items, context, excerpts, _format_excerpt)
    return paginate(notes=notes, noun="excerpts", sources=list(counts))


def _compile_pattern(text: str) -> re.Pattern[str]:
    """Match `text` with any whitespace between its words, and with any kind of quote or dash."""
    if not (words := text.split()):
        raise ToolError("text has only whitespace. Pass the word or phrase to find.")
    classes = {c: f"[{re.escape(group)}]" for group in _EQUIVALENT_CHARACTERS for c in group}
    parts = ("".join(classes.get(c) or re.escape(c) for c in word) for word in words)
    return re.compile(r"\s++".join(parts), re.IGNORECASE)


def _format_counts(context: ToolContext, counts: Counter[str], source_count: int) -> Iterator[str]:
    searched = format_count(source_count, "document")
    if not counts:
        yield f"No occurrence in {searched}. For other wordings, use search_documents."
        return
    yield f"{format_count(counts.total(), 'occurrence')} in {len(counts):,} of {searched}."
    if len(counts) > 1:
        most_common = counts.most_common(_MAX_COUNTED_DOCUMENTS)
        listed = ", ".join(f"{context.get_name(source)} {n:,}" for source, n in most_common)
        yield f"{'By document' if len(most_common) == len(counts) else 'Most are in'}: {listed}."


def _format_excerpt(context: ToolContext, excerpt: _Excerpt) -> Sequence[Block]:
    number, source, start, end = excerpt
    snapshot = context.snapshot
    match = replace(
        snapshot.get_passage(source, start, end), validity=snapshot.get_validity(source, start, end)
    )
    citation = snapshot.cite_passage(match, number)
    first = max(0, start - _CONTEXT_CHARS)
    text = snapshot.get_passage(source, first, end + _CONTEXT_CHARS).text
    before, after = text[: start - first], text[end - first :]
    # A partial word or figure at either end would mislead.
    if first:
        before = "…" + re.sub(r"^\S{1,30}\s", "", before)
    if len(after) == _CONTEXT_CHARS:
        after = re.sub(r"\s\S{1,30}\Z", "", after) + "…"
    quote = escape_line(before + match.text + after, _MAX_EXCERPT_CHARS)
    return [Block(context.get_name(source), f"{format_label(context, citation)}\n{quote}")]
