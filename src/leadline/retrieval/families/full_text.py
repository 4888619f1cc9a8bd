"""Mark the whole text of a view, and omit what a draft or a copy repeats."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter

from leadline.core.document import Passage
from leadline.retrieval.copies import list_identical_files, select_preferred_file
from leadline.retrieval.families.marking import mark_passage
from leadline.retrieval.families.overrides import OverrideIndex
from leadline.retrieval.families.types import Span
from leadline.retrieval.index.view import CorpusEntry, CorpusView

_PARAGRAPH = re.compile(r"\S(?:[^\n]++|\n(?![^\S\n]*\n))*+")


def read_distinct_documents(view: CorpusView) -> dict[CorpusEntry, Passage]:
    """Read each document of `view` as one passage, and one of the files that are identical."""
    entries = [entry for entry in view.entries if select_preferred_file(view, entry) == entry]
    return {entry: entry.get_passage(0, entry.content.character_count, 1.0) for entry in entries}


def mark_full_text(
    view: CorpusView, whole: Mapping[CorpusEntry, Passage], index: OverrideIndex
) -> list[Passage]:
    """Split and mark the `whole` documents of `view`, and add what overrides them elsewhere."""
    passages = []
    for entry, passage in whole.items():
        overrides = index.get_overrides(entry)
        copies = tuple(
            other.source for other in list_identical_files(view, entry) if other != entry
        )
        # The text of an obsolete version is compared with that of the current ones, and vice versa.
        is_obsolete = overrides.is_obsolete(entry)
        others = [
            whole[other]
            for other in overrides.family.entries
            if other in whole and overrides.is_obsolete(other) != is_obsolete
        ]
        for part in _split_shared_text(entry, passage, others) if others else [passage]:
            if not (is_obsolete and part.also_in):
                named = replace(part, also_in=copies + part.also_in)
                passages += mark_passage(overrides, entry, named)
    passages += _list_external_overrides(view, index, list(whole))
    return sorted(passages, key=attrgetter("revision"))


def _split_shared_text(
    entry: CorpusEntry, passage: Passage, others: Sequence[Passage]
) -> Iterator[Passage]:
    """Split a document into runs of paragraphs that the same of `others` contain."""
    keys = {p.source: set(map(_build_key, _PARAGRAPH.finditer(p.text))) for p in others}

    def list_sources(paragraph: re.Match[str]) -> tuple[str, ...]:
        key = _build_key(paragraph)
        return tuple(source for source in keys if key in keys[source])

    for sources, group in groupby(_PARAGRAPH.finditer(passage.text), list_sources):
        run = list(group)
        start, text = run[0].start(), passage.text[run[0].start() : run[-1].end()].rstrip()
        part = entry.content.layout.build_passage(entry.source, start, text, passage.score)
        yield replace(part, also_in=sources)


def _build_key(paragraph: re.Match[str]) -> str:
    return " ".join(paragraph[0].split())


def _list_external_overrides(
    view: CorpusView, index: OverrideIndex, entries: Sequence[CorpusEntry]
) -> list[Passage]:
    """List the overrides of `entries` that are in permitted files which the question left out."""
    passages = []
    spans: dict[Span, None] = {}
    for entry in entries if view.parent else ():
        overrides = index.get_overrides(entry)
        if overrides.has_other_files:
            chain = overrides.find_chain(Span(entry, 0, entry.content.character_count))
            spans.update((o.span, None) for o in chain if o.span.entry.source not in view.by_source)
    for entry, start, end in spans:
        passage = entry.get_passage(start, end, 1.0)
        passages += mark_passage(index.get_overrides(entry), entry, passage)
    return passages
