"""`Corpus`: searchable files and directories, indexed on demand."""

from collections.abc import Iterable, Iterator
from typing import Self

from leadline.core.document import Document, Passage, Skipped
from leadline.core.errors import InputError
from leadline.core.model import ProgressCallback, TextCounter
from leadline.documents.labels.policy import Labels
from leadline.documents.paths import Paths
from leadline.retrieval.evidence import Evidence
from leadline.retrieval.index.catalog import Catalog
from leadline.retrieval.index.store import retry_on_disconnect
from leadline.retrieval.input_document import InputDocument
from leadline.retrieval.metadata import MetadataFilter
from leadline.retrieval.ranking.models import NO_MODEL, RankingModelConfig
from leadline.retrieval.retriever import Retriever
from leadline.retrieval.snapshot import DEFAULT_BUDGET_TOKENS, CorpusFile, CorpusSnapshot
from leadline.retrieval.stores import open_store, split_paths_and_url
from leadline.tokens import DEFAULT_TOKENIZER, load_tokenizer


class Corpus:
    """A searchable set of documents. Threads may share one, and search it concurrently.

    Every call first indexes any change to the files or the store, and takes three filters:
    `sources` restricts it to these files, directories or ids (None is all, [] is none), `labels`
    are the caller's access labels, without which a labeled file is hidden, and `where` restricts
    it to the in-memory documents whose metadata matches.
    """

    def __init__(self, catalog: Catalog, models: RankingModelConfig) -> None:
        self._catalog = catalog
        self._retriever = Retriever(catalog, models)

    @classmethod
    def open(
        cls,
        paths: Paths = (),
        *,
        store: str | None = None,
        ignore: bool = True,
        password: str | None = None,
        encoding: str | None = None,
        fast: bool = False,
        embedder: str | None = None,
        reranker: str | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> Self:
        """Open a corpus, and index the files that changed.

        Args:
            paths: Files and directories; "-" is standard input. A postgresql:// URL among them
                is taken as `store`.
            store: The postgresql:// URL of a shared store, into which `paths` are indexed.
                Without `paths`, the corpus is every document in the store.
            ignore: False includes ignored files and dependency trees.
            password: The password of encrypted files, which are indexed in memory only.
            encoding: The encoding of text files; None detects it.
            fast: Rank lexically, and load no neural model.
            embedder: A hub name, a directory or "none"; None selects the default.
            reranker: A hub name, a directory or "none"; None selects the default.
            on_progress: Called with a description, a completed count and a total.

        Raises:
            InputError: No document is readable, or `store` is not a valid URL.
            ModelError: The store is unreachable.
        """
        names, url = split_paths_and_url(paths, store)
        roots = None if url and not names else names
        opened = open_store(url, may_create=roots is not None)
        catalog = Catalog(opened, roots, password, encoding, on_progress, ignore=ignore)
        try:
            _require_documents(catalog)
        except BaseException:
            catalog.close()
            raise
        if fast:
            embedder = reranker = NO_MODEL
        return cls(catalog, RankingModelConfig(embedder, reranker))

    @classmethod
    def from_documents(
        cls,
        documents: Iterable[InputDocument],
        *,
        password: str | None = None,
        fast: bool = False,
        embedder: str | None = None,
        reranker: str | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> Self:
        """Index `documents` in memory. The other arguments are those of `open`.

        Args:
            documents: Texts or the bytes of files. `skipped` lists those that are unreadable.

        Raises:
            InputError: Two documents have one id, or none is readable.
        """
        from leadline.retrieval.index.memory_catalog import MemoryCatalog

        catalog = MemoryCatalog(password, on_progress)
        try:
            catalog.load_documents(documents)
        except BaseException:
            catalog.close()
            raise
        if fast:
            embedder = reranker = NO_MODEL
        return cls(catalog, RankingModelConfig(embedder, reranker))

    def close(self) -> None:
        """Close the store's connections. Later calls, also on snapshots, raise `InputError`."""
        self._catalog.close()
        self._retriever.clear_caches()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def create_snapshot(
        self,
        sources: Paths | None = None,
        labels: Labels = None,
        *,
        where: MetadataFilter | None = None,
    ) -> CorpusSnapshot:
        """Scan the files and apply `sources` and `labels` once, for all reads of one request."""
        snapshot = self._create_lazy_snapshot(sources, labels, where)
        snapshot.refresh()
        return snapshot

    def search(
        self,
        query: str,
        budget_tokens: int = DEFAULT_BUDGET_TOKENS,
        tokenizer: str | TextCounter | None = None,
        sources: Paths | None = None,
        labels: Labels = None,
        *,
        where: MetadataFilter | None = None,
    ) -> list[Passage]:
        """Return the passages that match `query`, best first, or whole documents if all fit.

        Args:
            query: Plain text, without search syntax.
            budget_tokens: The maximum sum of the passages' token counts.
            tokenizer: A tokenizer's name or a counter; None selects the default.
            sources: Files or directories to search; None is all.
            labels: The caller's access labels.
            where: For each metadata key a value, a list of values or a predicate.

        Raises:
            InputError: `query` is empty or too long, `budget_tokens` is not positive, or `where`
                has a key that no document has.
            ModelError: A ranking model cannot be loaded, or the store fails.
        """
        return self.retrieve(query, budget_tokens, tokenizer, sources, labels, where=where).passages

    def retrieve(
        self,
        query: str,
        budget_tokens: int = DEFAULT_BUDGET_TOKENS,
        tokenizer: str | TextCounter | None = None,
        sources: Paths | None = None,
        labels: Labels = None,
        *,
        where: MetadataFilter | None = None,
    ) -> Evidence:
        """Run `search`, and return its passages with a status, token count and omitted counts."""
        if tokenizer is None or isinstance(tokenizer, str):
            tokenizer = load_tokenizer(tokenizer or DEFAULT_TOKENIZER)
        snapshot = self._create_lazy_snapshot(sources, labels, where)
        return snapshot.retrieve(query, budget_tokens, tokenizer)

    def files(
        self,
        sources: Paths | None = None,
        labels: Labels = None,
        *,
        where: MetadataFilter | None = None,
    ) -> list[CorpusFile]:
        """List the readable files that `sources` and `labels` permit."""
        return self._create_lazy_snapshot(sources, labels, where).files

    def documents(
        self,
        sources: Paths | None = None,
        labels: Labels = None,
        *,
        where: MetadataFilter | None = None,
    ) -> Iterator[Document]:
        """Yield the permitted documents, each complete even if its file changes meanwhile."""
        return self._create_lazy_snapshot(sources, labels, where).iter_documents()

    def skipped(
        self,
        sources: Paths | None = None,
        labels: Labels = None,
        *,
        where: MetadataFilter | None = None,
    ) -> list[Skipped]:
        """List the permitted files and pages that could not be read."""
        return self._create_lazy_snapshot(sources, labels, where).skipped

    def _create_lazy_snapshot(
        self, sources: Paths | None, labels: Labels, where: MetadataFilter | None
    ) -> CorpusSnapshot:
        """Create a snapshot that scans the files in the transaction of its first read."""
        return CorpusSnapshot(self._catalog, self._retriever, sources, labels, where)


@retry_on_disconnect
def _require_documents(catalog: Catalog) -> None:
    with catalog.refresh() as state:
        if not catalog.is_entire_store:
            state.require_documents()
        elif not state.view.entries:
            raise InputError(
                f"{catalog.store.name} has no documents. Add some: leadline index PATH --store URL"
            )
