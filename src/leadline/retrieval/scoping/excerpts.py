"""The passages for a question that says where to read, and not what to look for."""

from collections.abc import Iterator, Sequence

from leadline.core.document import Passage
from leadline.core.model import TextCounter
from leadline.retrieval.index.view import CorpusEntry
from leadline.retrieval.ranking.chunks import find_chunks_in_span

Span = tuple[CorpusEntry, int, int]

_MIN_EXCERPT_TOKENS = 60
# No tokenizer averages more on ordinary text, so longer text exceeds a budget without counting.
MAX_CHARS_PER_TOKEN = 12


def iter_page_spans(entries: Sequence[CorpusEntry], pages: Sequence[int]) -> Iterator[Span]:
    """Yield each physical page in `pages`, then the page with that printed number, if different."""
    for entry in (entry for entry in entries if entry.content.page_count):
        layout = entry.content.layout
        bounds = (*layout.page_starts, entry.content.character_count)
        printed = {label: index for index, label in reversed(list(enumerate(layout.page_labels)))}
        indexes = [page - 1 for page in pages] + [printed.get(str(page), -1) for page in pages]
        for index in dict.fromkeys(indexes):
            if 0 <= index < len(layout.page_starts) and bounds[index] < bounds[index + 1]:
                yield entry, bounds[index], bounds[index + 1]


def read_excerpts(spans: Sequence[Span], budget_tokens: int, counter: TextCounter) -> list[Passage]:
    """Share `budget_tokens` among the starts of `spans`, or among the first ones if it is small."""
    spans = spans[: max(1, budget_tokens // _MIN_EXCERPT_TOKENS)]
    passages: dict[Span, Passage] = {}
    remaining_tokens = budget_tokens
    # Short spans go first, so that long ones get what they leave.
    for index, span in enumerate(sorted(spans, key=lambda span: span[2] - span[1])):
        if excerpt := _read_excerpt(span, remaining_tokens // (len(spans) - index), counter):
            passages[span] = excerpt[0]
            remaining_tokens -= excerpt[1]
    return [passages[span] for span in spans if span in passages]


def _read_excerpt(span: Span, max_tokens: int, counter: TextCounter) -> tuple[Passage, int] | None:
    """Read `span`, or as many of its leading chunks as fit `max_tokens`."""
    entry, start, end = span
    max_end = min(end, start + max_tokens * MAX_CHARS_PER_TOKEN)
    chunks = find_chunks_in_span(entry, start, max_end) if max_end > start else []
    ends = [min(chunk.end, end) for chunk in chunks]
    start = max(start, chunks[0].start) if chunks else start
    while ends:
        passage = entry.get_passage(start, ends[-1], 1.0)
        if (tokens := counter.count_texts([passage.text])[0]) <= max_tokens:
            return passage, tokens
        estimated_end = start + len(passage.text) * max_tokens // tokens
        ends = [offset for offset in ends[:-1] if offset <= estimated_end] or ends[:-1][:1]
    return None
