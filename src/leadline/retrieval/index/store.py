"""The store protocol and its records. A store saves documents and yields candidates."""

import json
import logging
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from leadline.core.document import Layout, MemberSpan, Section, Skipped
from leadline.core.errors import ModelError
from leadline.core.model import ProgressCallback
from leadline.core.table import Table
from leadline.documents.labels.policy import AccessPolicy
from leadline.documents.labels.tables import LabelDatabase
from leadline.retrieval.descriptors.types import DocumentDescriptor, decode_descriptor
from leadline.retrieval.index.blocks import CHUNK_DTYPE, IndexBlock
from leadline.retrieval.links.types import Links, decode_links

if TYPE_CHECKING:
    from leadline.encoders.inference import Embedder

logger = logging.getLogger(__name__)

_MAX_RETRIES = 4

BlockIds = NDArray[np.int64]
VectorSearch = Callable[[NDArray[np.float32], int], list[int]]
"""Maps a query vector and a count to chunk keys: block id * CHUNKS_PER_BLOCK + index in block."""


class AccessScope(NamedTuple):
    """The files under one of `roots` and one of `sources` (None is any) that `labels` permit."""

    roots: tuple[str, ...] | None
    sources: frozenset[str] | None
    labels: frozenset[str]


class FileState(NamedTuple):
    """The result of the last read of a file: its document's `digest`, or the failure's `reason`.

    A file without a `signature` is read again.
    """

    signature: str | None
    digest: str | None
    reason: str | None = None
    kind: str | None = None


class InvertedIndex(Protocol):
    """Maps terms to blocks, so that a search of a large corpus ranks only some."""

    def update_postings(
        self, digests: Collection[str], on_progress: ProgressCallback | None
    ) -> None:
        """Index the documents with `digests`. Call it outside a transaction."""

    def get_end_block_id(self) -> int:
        """Return the id below which every stored block is indexed."""

    def lookup_postings(self, terms: Sequence[int], scope: AccessScope) -> Iterable[NDArray[Any]]:
        """Yield each term's postings. They may include deleted blocks and ones outside `scope`."""


class VectorIndex(Protocol):
    """Chunk embeddings. Only `get_last_embedder` and `create_search` run inside a transaction."""

    def get_last_embedder(self, block_ids: Iterable[int]) -> str | None:
        """Return the name of the model that most recently embedded any of `block_ids`."""

    def prepare_index(self, embedder: Embedder, block_count: int) -> None:
        """Check the requirements for `block_count` blocks, to fail before hours of embedding."""

    def list_embedded_blocks(self, embedder: Embedder) -> set[int]: ...

    def save_vectors(self, embedder: Embedder, vectors: Mapping[int, NDArray[np.float32]]) -> None:
        """Save [chunks, width] for each block id that still exists."""

    def copy_vectors(self, sources: Mapping[int, Sequence[int]]) -> None:
        """Copy the vectors of the chunk keys to each block id, for each model that has them all."""

    def finish_index(
        self, embedder: Embedder, block_count: int, on_progress: ProgressCallback | None
    ) -> None: ...

    def create_search(
        self, embedder: Embedder, blocks: BlockIds, scope: AccessScope
    ) -> VectorSearch | None:
        """Create a search of `blocks`, which are those in `scope`; None if they have no vectors."""


StructurePart = Literal["layout", "links", "tables"]


@dataclass(eq=False)
class StoredDocument:
    """One stored document. Its blocks have consecutive ids, which are never reused."""

    store: CorpusStore = field(repr=False)
    digest: str
    first_block: int
    block_count: int
    chunk_count: int
    character_count: int
    language: str
    skipped_pages_json: str
    descriptor_json: str | None = None  # A shared store that was not yet migrated has none.
    descriptors_by_path: dict[str, DocumentDescriptor] = field(default_factory=dict, repr=False)

    @cached_property
    def descriptor(self) -> DocumentDescriptor:
        """The descriptor of the text alone, since files with other names may share it."""
        return decode_descriptor(self.descriptor_json)

    @property
    def page_count(self) -> int:
        if self.descriptor_json:
            return self.descriptor.page_count or 0
        return len(self.layout.page_starts)

    @property
    def block_ids(self) -> range:
        return range(self.first_block, self.first_block + self.block_count)

    @cached_property
    def layout(self) -> Layout:
        """The layout without its tables, which `tables` loads on demand."""
        return self._stored_layout[0]

    @cached_property
    def tables(self) -> tuple[Table, ...]:
        from leadline.retrieval.index.table_codec import decode_tables

        # A shared store that was not yet migrated has no `tables` column.
        has_tables = self._stored_layout[1]
        return decode_tables(self.store.read_structure(self, "tables")) if has_tables else ()

    @cached_property
    def _stored_layout(self) -> tuple[Layout, bool]:
        stored = json.loads(self.store.read_structure(self, "layout"))
        starts, labels, sections, contents = stored[:4]
        # Version 0.2.0 stored only the first four items.
        ocr_spans, line_checkpoints, has_tables, members = stored[4:] or ((), (), False, ())
        layout = Layout(
            tuple(starts),
            tuple(labels),
            tuple(Section(*row) for row in sections),
            tuple(map(tuple, contents)),
            tuple(map(tuple, ocr_spans)),
            tuple(line_checkpoints),
            members=tuple(MemberSpan(a, b, name, tuple(pages)) for a, b, name, pages in members),
        )
        return layout, has_tables

    @cached_property
    def links(self) -> Links:
        return decode_links(self.store.read_structure(self, "links"))

    def is_current(self) -> bool:
        """Return whether the store still has this document under the same block ids."""
        stored = self.store.get_documents([self.digest]).get(self.digest)
        return stored is not None and stored.first_block == self.first_block

    def list_skipped_pages(self, source: str) -> list[Skipped]:
        return [Skipped(source, *row) for row in json.loads(self.skipped_pages_json)]

    def find_block_ids(self, start: int, end: int) -> range:
        last = self.store.find_block_id(self, max(start, end - 1))
        return range(self.store.find_block_id(self, start), last + 1)

    def read_text(self, start: int, end: int) -> str:
        block_ids = self.find_block_ids(start, end)
        blocks = self.store.read_blocks(block_ids)
        offset = blocks[block_ids[0]].start
        text = "".join([blocks[block_id].text for block_id in block_ids])
        return text[start - offset : end - offset]

    def __getitem__(self, span: slice) -> str:
        """Read `span` of the text, as a `TextSource` does."""
        start, end, _ = span.indices(self.character_count)
        return self.read_text(start, end) if start < end else ""


@dataclass(frozen=True, slots=True)
class DocumentAnalysis:
    """A document ready to store, built outside any transaction. Its structures are JSON."""

    digest: str
    character_count: int
    language: str
    skipped_pages_json: str
    descriptor_json: str
    layout: str
    links: str
    tables: str
    blocks: list[IndexBlock]

    @property
    def summary(self) -> tuple[int, int, int, str, str, str]:
        """The fields of a `StoredDocument` that follow `first_block`."""
        chunk_count = sum(len(block.chunks) for block in self.blocks) // CHUNK_DTYPE.itemsize
        counts = len(self.blocks), chunk_count, self.character_count
        return *counts, self.language, self.skipped_pages_json, self.descriptor_json


class CorpusStore(Protocol):
    """Files by real path, and their documents by digest. Each thread has its own transaction.

    Methods run inside `begin_transaction`, except those that write files, which open their own.
    """

    @property
    def name(self) -> str: ...
    @property
    def is_shared(self) -> bool: ...
    @property
    def label_database(self) -> LabelDatabase | None:
        """The store's own labels, if other machines read it."""

    @property
    def inverted_index(self) -> InvertedIndex: ...
    @property
    def vectors(self) -> VectorIndex: ...

    def close(self) -> None: ...

    def begin_transaction(self, *, writes: bool = False) -> AbstractContextManager[None]:
        """Begin a transaction. Readers see one state throughout; writers are serialized."""

    def get_version(self) -> object:
        """Return a value that differs after any write, by this process or another."""

    def read_policy(self) -> AccessPolicy:
        """Read the rules in `label_database`, as of this transaction."""

    def get_file_states(self, roots: Iterable[str] | None) -> dict[str, FileState]:
        """Return the files at or under the real paths `roots`; with None, all files in order."""

    def get_documents(self, digests: Iterable[str]) -> dict[str, StoredDocument]: ...

    def read_structure(self, content: StoredDocument, part: StructurePart) -> str: ...

    def find_block_id(self, content: StoredDocument, offset: int) -> int: ...

    def read_blocks(self, block_ids: Sequence[int]) -> dict[int, IndexBlock]:
        """Read those of `block_ids` that exist."""

    def save_files(
        self, analyses: Collection[DocumentAnalysis], states: Mapping[str, FileState]
    ) -> None:
        """Insert the documents and update the files' states, in one transaction."""

    def remove_files(self, missing_paths: Collection[str]) -> int:
        """Delete files that no longer exist here, and the documents that no file refers to.

        Return the count of readable files deleted.
        """

    def erase_files(self, roots: Iterable[str]) -> None:
        """Delete all files under `roots` like `remove_files`, overwriting what the store can."""


class InterruptedStoreError(ModelError):
    """A transaction was rolled back, by a server restart or a repair, and may be repeated."""

    kind = "store_failed"


def retry_on_disconnect[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Retry `function` when a restart or a repair interrupts the store's transaction."""

    @wraps(function)
    def call_with_retries(*arguments: P.args, **options: P.kwargs) -> T:
        for _ in range(_MAX_RETRIES):
            try:
                return function(*arguments, **options)
            except InterruptedStoreError as error:
                logger.info("Retrying after an interrupted transaction: %s", error)
        return function(*arguments, **options)

    return call_with_retries
