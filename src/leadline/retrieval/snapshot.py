"""`CorpusSnapshot`: all reads of one request, limited to the files that its caller may see."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import NamedTuple

from leadline.core.document import Citation, Document, Passage, Section, Skipped, Validity
from leadline.core.errors import InputError
from leadline.core.model import TextCounter
from leadline.core.source_table import SourceTable, read_source_tables
from leadline.core.table import TableCell
from leadline.documents.labels.policy import Labels, parse_labels
from leadline.documents.paths import Paths, parse_paths
from leadline.retrieval.descriptors.types import DocumentDescriptor
from leadline.retrieval.evidence import Evidence
from leadline.retrieval.families.detection import get_family
from leadline.retrieval.families.marking import (
    build_overridden_passages,
    build_overriding_passages,
    mark_passage,
)
from leadline.retrieval.families.overrides import FamilyOverrides
from leadline.retrieval.families.types import Span
from leadline.retrieval.index.catalog import Catalog
from leadline.retrieval.index.store import retry_on_disconnect
from leadline.retrieval.index.view import CatalogState, CorpusEntry, CorpusView
from leadline.retrieval.metadata import Metadata, MetadataFilter, parse_filter
from leadline.retrieval.ranking.models import NO_MODEL, RankingModelConfig
from leadline.retrieval.retriever import Retriever
from leadline.retrieval.scoping.groups import ScopePlan
from leadline.retrieval.scoping.types import DocumentSelection

DEFAULT_BUDGET_TOKENS = 2000
MAX_QUERY_CHARS = 1_000_000


class CorpusFile(NamedTuple):
    """A readable file, with its real `path`.

    `is_stored` is false for piped, in-memory and password-protected text, which must not be saved.
    """

    source: str
    path: str
    is_stored: bool
    descriptor: DocumentDescriptor


class CorpusSnapshot:
    """The files that one caller may see, as of one scan. `Corpus.create_snapshot` creates it.

    It holds no lock or transaction between calls, and threads may share it. If the store or the
    labels changed since the scan, the next read scans again with the same sources and labels.
    """

    def __init__(
        self,
        catalog: Catalog,
        retriever: Retriever,
        sources: Paths | None,
        labels: Labels,
        where: MetadataFilter | None = None,
    ) -> None:
        self._catalog = catalog
        self._retriever = retriever
        self._sources = None if sources is None else parse_paths(sources)
        self._labels = parse_labels(labels)
        self._where = parse_filter(where)
        self._scan: tuple[CatalogState, CorpusView] | None = None
        self._question: str | None = None
        self._ranked_sources: frozenset[str] | None = None
        self._isolated_sources: tuple[str, ...] | None = None

    @property
    def ranking_config(self) -> RankingModelConfig:
        """The embedder and reranker that the corpus was opened with."""
        return self._retriever.model_config

    @property
    def files(self) -> list[CorpusFile]:
        """The readable files."""
        store = self._catalog.store if self._catalog.may_store_text else None
        entries = self._get_selected_view().entries
        return [
            CorpusFile(e.source, e.path, e.content.store is store, e.descriptor) for e in entries
        ]

    @property
    def skipped(self) -> list[Skipped]:
        """The files and pages that could not be read."""
        return list(self._get_view().skipped)

    @retry_on_disconnect
    def refresh(self) -> None:
        """Scan the files and check the permissions again."""
        with self._catalog.refresh() as state:
            self._filter_state(state)

    @retry_on_disconnect
    def select_documents(self, question: str) -> DocumentSelection:
        """Return the documents whose party, period or file name `question` names, with reasons."""
        with self._open_view() as view:
            return self._plan_question(view, question).selection

    def narrow(self, question: str) -> CorpusSnapshot:
        """Return a snapshot of the documents that `question` selects; this one if it selects all.

        Its `files`, `iter_documents`, `get_full_text` and `retrieve` cover only those documents.
        The methods that take a `source` still accept every permitted one.
        """
        selection = self.select_documents(question)
        if not (selection.documents or selection.is_not_found) or self._question is not None:
            return self
        narrowed = copy(self)
        narrowed._question = question
        return narrowed

    def restrict_ranking(self, sources: Iterable[str]) -> CorpusSnapshot:
        """Return a snapshot whose `retrieve` ranks only the documents `sources`.

        Unlike the `sources` filter, it still adds what overrides them in other permitted files.
        """
        restricted = copy(self)
        restricted._ranked_sources = frozenset(sources)
        return restricted

    def isolate_documents(self, sources: Iterable[str]) -> CorpusSnapshot:
        """Return a snapshot in which only the permitted documents `sources` exist, with no scan."""
        isolated = copy(self)
        isolated._isolated_sources = selected = tuple(sources)
        isolated._scan = self._scan and (self._scan[0], self._scan[1].isolate(selected))
        return isolated

    def without_ranking_models(self) -> CorpusSnapshot:
        """Return a snapshot of the same files that loads no neural model, as with `fast=True`."""
        lexical = copy(self)
        lexical._retriever = Retriever(self._catalog, RankingModelConfig(NO_MODEL, NO_MODEL))
        return lexical

    @retry_on_disconnect
    def retrieve(self, query: str, budget_tokens: int, counter: TextCounter) -> Evidence:
        """Return the best passages within `budget_tokens`, or whole documents if all fit.

        A `query` that names a party, period or file is searched in those documents.

        Raises:
            InputError: `query` is empty or too long, or `budget_tokens` is not positive.
            ModelError: A ranking model cannot be loaded, or the store fails.
        """
        if not query.strip():
            raise InputError("The query is empty. Pass the text to search for.")
        if len(query) > MAX_QUERY_CHARS:
            raise InputError(
                f"The query exceeds {MAX_QUERY_CHARS:,} characters. "
                "Save long text as a file, and ask about that."
            )
        if budget_tokens < 1:
            raise InputError(f"`budget_tokens` must be positive, got {budget_tokens}.")
        with self._open_view() as view:
            return self._retriever.retrieve(
                self._plan_question(view, query), budget_tokens, counter
            )

    @retry_on_disconnect
    def get_full_text(self, budget_tokens: int, counter: TextCounter) -> Evidence | None:
        """Return one passage per document, or None if they exceed `budget_tokens`."""
        with self._open_view() as view:
            if self._question is None:
                return self._retriever.get_full_text(view, budget_tokens, counter)
            plan = self._plan_question(view, self._question)
            evidence = self._retriever.get_full_text(plan.view, budget_tokens, counter)
            return evidence and replace(evidence, selection=plan.selection)

    def iter_documents(self) -> Iterator[Document]:
        """Yield the documents one at a time, each complete even if its file changes meanwhile."""
        for entry in self._get_selected_view().entries:
            if document := self._load_document(entry):
                yield document

    @retry_on_disconnect
    def get_passage(self, source: str, start: int, end: int) -> Passage:
        """Return `start:end` of a document, clipped to its length, with its page and section.

        Raises:
            InputError: `source` is not a permitted document.
        """
        with self._open_view() as view:
            return view.get_entry(source).get_passage(start, end)

    def get_document(self, source: str) -> Document:
        """Return the text and layout of a document.

        Raises:
            InputError: `source` is not a permitted document.
        """
        document = self._load_document(self._get_view().get_entry(source))
        return document or self.get_document(source)  # If it was just removed, this raises.

    def get_digests(self) -> dict[str, str]:
        """Return a digest by source, which changes with the text of the document."""
        return {entry.source: entry.content.digest for entry in self._get_view().entries}

    def get_metadata(self, source: str) -> Metadata:
        """Return the metadata of an `InputDocument`. A file has none.

        Raises:
            InputError: `source` is not a permitted document.
        """
        return self._catalog.get_metadata(self._get_view().get_entry(source))

    def get_descriptor(self, source: str) -> DocumentDescriptor:
        """Return the title, kind, parties, period and status of a document.

        Raises:
            InputError: `source` is not a permitted document.
        """
        return self._get_view().get_entry(source).descriptor

    @retry_on_disconnect
    def find_section(self, source: str, start: int, end: int) -> Section | None:
        """Return the innermost section that contains `start:end` of a document, if any.

        Raises:
            InputError: `source` is not a permitted document.
        """
        with self._open_view() as view:
            sections = view.get_entry(source).content.layout.find_sections(start)
            return next((section for section in sections if end <= section.end), None)

    @retry_on_disconnect
    def find_tables(self, source: str, start: int, end: int) -> list[SourceTable]:
        """Return the tables that overlap `start:end` of a document, with their text.

        Raises:
            InputError: `source` is not a permitted document.
        """
        with self._open_view() as view:
            content = view.get_entry(source).content
            return list(read_source_tables(source, content.tables, content, start, end))

    @retry_on_disconnect
    def find_cell(self, source: str, offset: int) -> TableCell | None:
        """Return the table cell at `offset` of a document, with its row, column and unit.

        Raises:
            InputError: `source` is not a permitted document.
        """
        with self._open_view() as view:
            return view.get_entry(source).find_cell(offset)

    @retry_on_disconnect
    def annotate_citations(self, citations: Sequence[Citation], answer: str) -> list[Citation]:
        """Add `line`, `is_ocr` and `table` to the `citations` of `answer` whose text is current."""
        from leadline.retrieval.citations import annotate_citation

        with self._open_view() as view:
            entries = [view.by_source.get(citation.source) for citation in citations]
            return [
                annotate_citation(citation, entry.content, answer) if entry else citation
                for citation, entry in zip(citations, entries, strict=True)
            ]

    @retry_on_disconnect
    def cite_passage(self, passage: Passage, number: int) -> Citation:
        """Cite `passage` with `line` and `is_ocr`. Unlike `annotate_citations`, it reads no table.

        Raises:
            InputError: Its source is not a permitted document.
        """
        with self._open_view() as view:
            content = view.get_entry(passage.source).content
            return replace(
                Citation.from_passage(passage, number),
                line=content.layout.find_line_number(content, passage.start),
                is_ocr=content.layout.has_ocr_text(passage.start, passage.end),
            )

    def add_boxes(self, citations: Sequence[Citation]) -> list[Citation]:
        """Add `boxes` to the `citations` of PDFs whose file is present and has not changed."""
        located: dict[Citation, Citation] = {}
        for source in dict.fromkeys(x.source for x in citations if x.page is not None):
            entry = self._get_view().by_source.get(source)
            if entry and (file := self._catalog.read_indexed_file(entry)):
                from leadline.documents.boxes import add_boxes

                if document := self._load_document(entry):
                    cited = [citation for citation in citations if citation.source == source]
                    located |= zip(cited, add_boxes(cited, document, *file), strict=True)
        return [located.get(citation, citation) for citation in citations]

    def read_file(self, source: str) -> tuple[bytes, str | None] | None:
        """Return the bytes of a document's file and the password, or None if it changed or is gone.

        Raises:
            InputError: `source` is not a permitted document.
        """
        return self._catalog.read_indexed_file(self._get_view().get_entry(source))

    @retry_on_disconnect
    def find_overriding_passages(self, source: str, start: int, end: int) -> list[Passage]:
        """Find the clauses of any permitted file that override `start:end` of a document.

        Return them oldest first, with their own amendments, each with `effect` and `validity`.

        Raises:
            InputError: `source` is not a permitted document.
        """
        with self._open_span(source, start, end) as (overrides, span):
            return build_overriding_passages(overrides, span)

    @retry_on_disconnect
    def find_overridden_passages(self, source: str, start: int, end: int) -> list[Passage]:
        """Find the clauses that `start:end` of a document overrides or amends.

        Raises:
            InputError: `source` is not a permitted document.
        """
        with self._open_span(source, start, end) as (overrides, span):
            return build_overridden_passages(overrides, span)

    @retry_on_disconnect
    def get_validity(self, source: str, start: int, end: int) -> Validity | None:
        """Return whether `start:end` of a document applies, or None if no override concerns it.

        The result is SUPERSEDED if any part of the span is.

        Raises:
            InputError: `source` is not a permitted document.
        """
        with self._open_span(source, start, end) as (overrides, span):
            return overrides.get_validity(span)

    @retry_on_disconnect
    def mark_passage(self, passage: Passage) -> list[Passage]:
        """Split `passage` into parts that each have one `validity`.

        Raises:
            InputError: Its source is not a permitted document.
        """
        with self._open_span(passage.source, passage.start, passage.end) as (overrides, span):
            return mark_passage(overrides, span.entry, passage)

    @retry_on_disconnect
    def get_family(self, source: str) -> list[str]:
        """Return the sources of a document's agreement, schedules, amendments and drafts, in order.

        Raises:
            InputError: `source` is not a permitted document.
        """
        with self._open_view() as view:
            return [entry.source for entry in get_family(view, view.permitted.get_entry(source))]

    @contextmanager
    def _open_span(
        self, source: str, start: int, end: int
    ) -> Iterator[tuple[FamilyOverrides, Span]]:
        with self._open_view() as view:
            entry = view.permitted.get_entry(source)
            yield self._retriever.get_overrides(view, entry), Span(entry, start, end)

    @retry_on_disconnect
    def _load_document(self, entry: CorpusEntry) -> Document | None:
        # Checking one document, and not the store's version, avoids a scan per concurrent write.
        with self._catalog.begin_transaction():
            if entry.content.is_current():
                return entry.load_document()
        # The text that replaced it may have other labels.
        with self._open_view() as view:
            replacement = view.by_source.get(entry.source)
            return replacement and replacement.load_document()

    @retry_on_disconnect
    def _get_view(self) -> CorpusView:
        with self._open_view() as view:
            return view

    @retry_on_disconnect
    def _get_selected_view(self) -> CorpusView:
        with self._open_view() as view:
            return (
                view if self._question is None else self._plan_question(view, self._question).view
            )

    def _plan_question(self, view: CorpusView, question: str) -> ScopePlan:
        """Plan `question`. In a narrowed snapshot, another question can only narrow it further."""
        if (sources := self._ranked_sources) is not None:
            view = view.narrow(frozenset(e for e in view.entries if e.source in sources))
        if self._question is not None and question != self._question:
            view = self._retriever.plan_question(view, self._question).view
        return self._retriever.plan_question(view, question)

    @contextmanager
    def _open_view(self) -> Iterator[CorpusView]:
        """Yield the permitted view, inside a read transaction that is consistent with it."""
        scan = self._scan
        with self._catalog.open_state(scan[0]) if scan else self._catalog.refresh() as state:
            yield scan[1] if scan and scan[0] is state else self._filter_state(state)

    def _filter_state(self, state: CatalogState) -> CorpusView:
        view = self._catalog.filter_state(state, self._sources, self._labels, self._where)
        if self._isolated_sources is not None:
            view = view.isolate(self._isolated_sources)
        self._scan = state, view
        return view
