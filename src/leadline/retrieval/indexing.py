"""`index` and `forget`: build the index ahead of time, label files, or erase them from it."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from leadline.core.document import Skipped
from leadline.core.errors import InputError
from leadline.core.model import ProgressCallback
from leadline.core.paths import clear_completion_cache, clear_ocr_cache, get_home_path
from leadline.documents import STANDARD_INPUT, escape_file_name
from leadline.documents.labels.local_database import UnwritableHomeError
from leadline.documents.labels.policy import Labels, Rule, parse_labels
from leadline.documents.paths import Paths, get_working_directory, resolve_path
from leadline.engine.disk_folder import forget_prefixes
from leadline.retrieval.descriptors.types import DocumentDescriptor
from leadline.retrieval.index.catalog import Catalog, CorpusLabels
from leadline.retrieval.index.store import CorpusStore, retry_on_disconnect
from leadline.retrieval.ranking.candidates import CandidateSelector
from leadline.retrieval.ranking.chunks import BlockReference, RankingScope
from leadline.retrieval.ranking.models import (
    NO_MODEL,
    RankingModelConfig,
    load_embedder,
    select_dense_embedder,
)
from leadline.retrieval.stores import open_store, split_paths_and_url

if TYPE_CHECKING:
    from leadline.encoders.inference import Embedder


# The directories under LEADLINE_HOME with users' records, which may quote a document.
_RECORD_DIRECTORIES = ("chats", "runs", "lab")
EMBEDDING_BATCH_BLOCKS = 8


@dataclass(frozen=True, slots=True)
class IndexReport:
    """Counts of files. A renamed file is one added and one removed, but is not read again.

    `labeled` counts the documents that need a label. `elsewhere` lists a shared store's files
    under these paths that are not here, and were kept. `retained` lists what `forget` left that
    may contain the text: identical files elsewhere, and the directories of chats and runs.
    `descriptors` describes each source that needs no label, or only those of this call.
    """

    documents: int = 0
    added: int = 0
    changed: int = 0
    removed: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    embedder: str | None = None
    elsewhere: list[str] = field(default_factory=list)
    labeled: int = 0
    retained: list[str] = field(default_factory=list)
    descriptors: dict[str, DocumentDescriptor] = field(
        default_factory=dict, compare=False, repr=False
    )


def index(
    paths: Paths,
    *,
    store: str | None = None,
    labels: Labels = None,
    ignore: bool = True,
    dense: bool = False,
    embedder: str | None = None,
    password: str | None = None,
    encoding: str | None = None,
    on_progress: ProgressCallback | None = None,
) -> IndexReport:
    """Index the files under `paths` that changed.

    Args:
        paths: Files and directories.
        store: The postgresql:// URL of a shared store; None is the index of this machine.
        labels: Access labels that replace those of `paths`; [] removes them, None keeps them.
        ignore: False includes ignored files and dependency trees.
        dense: Also embed every chunk.
        embedder: The hub name or directory of the model for `dense`.
        password: The password of encrypted files, which are counted but never stored.
        encoding: The encoding of text files; None detects it.
        on_progress: Called with a description, a completed count and a total.

    Returns:
        The counts of documents and changes, and the skipped files.

    Raises:
        InputError: No document is readable, a label is invalid, or the index is not writable.
        ModelError: The store or the embedder fails.
    """
    names, url = _parse_index_targets(paths, store)
    if STANDARD_INPUT in names:
        raise InputError("Standard input is never stored. Save it to a file and index that.")
    rule = None if labels is None else parse_labels(labels)
    with closing(open_store(url, must_persist=True)) as opened:
        catalog = Catalog(opened, names, password, encoding, on_progress, ignore=ignore)
        if rule is not None:
            _assign_labels(catalog, names, rule)
        report = _refresh_index(catalog, rule)
        return replace(report, embedder=_embed_corpus(catalog, embedder)) if dense else report


def forget(paths: Paths, *, store: str | None = None) -> IndexReport:
    """Erase the stored text of the files under `paths`, which need not exist.

    Access labels stay, or the next search would index the files again for everyone. All cached
    prefixes, sweeps, extracted cells and OCR results are deleted: they do not record their files.

    Args:
        paths: Files and directories.
        store: The postgresql:// URL of a shared store; None is the index of this machine.

    Returns:
        The count of files `removed`, and in `retained` the paths that may still contain the text.

    Raises:
        InputError: The index cannot be written or deleted.
        ModelError: The store fails.
    """
    names, url = _parse_index_targets(paths, store)
    roots = [resolve_path(name, get_working_directory()) for name in names]
    forget_prefixes()
    clear_completion_cache()
    clear_ocr_cache()
    try:
        with closing(open_store(url, may_create=False, must_persist=True)) as opened:
            report = _erase_files(opened, roots)
    except UnwritableHomeError:
        report = _delete_index()
    directories = map(get_home_path, _RECORD_DIRECTORIES)
    retained = [str(path) for path in directories if any(path.glob("[!.]*"))]
    return replace(report, retained=[*report.retained, *retained])


def _parse_index_targets(paths: Paths, store: str | None) -> tuple[list[str], str | None]:
    names, url = split_paths_and_url(paths, store)
    if url and not names:
        raise InputError("No paths were given. Pass the files or directories as well as `store`.")
    return names, url


@retry_on_disconnect
def _assign_labels(catalog: Catalog, names: Sequence[str], rule: Rule) -> None:
    """Label each path as written and as resolved, so that a repointed link keeps its label."""
    store, paths = catalog.store, set[str]()
    for name, real_path in zip(names, catalog.resolve_roots(), strict=True):
        with store.begin_transaction():
            # A shared store's files can be labeled from a machine that does not have them.
            is_stored = store.is_shared and store.get_file_states([real_path])
        is_removal = not rule and catalog.labels.tracker.is_labeled(real_path)
        if not (os.path.exists(real_path) or is_stored or is_removal):  # noqa: PTH110
            raise InputError(
                f"{escape_file_name(name)}: no such file or directory. No label was changed. "
                "Check the path.",
                kind="unreadable",
            )
        paths.add(real_path)
        if os.path.realpath(absolute_path := os.path.abspath(name)) == real_path:  # noqa: PTH100
            paths.add(absolute_path)
    catalog.labels.assign_labels(paths, rule, catalog.list_files().files)


@retry_on_disconnect
def _refresh_index(catalog: Catalog, rule: Rule | None) -> IndexReport:
    changes = catalog.changes
    with catalog.refresh() as state:
        view = state.view
        permitted = state.filter_view(None, rule or frozenset())
        labeled_count = len(view.entries) - len(state.filter_view(None, frozenset()).entries)
        if rule is None and not changes.removed:
            state.require_documents()
    counts = (len(view.entries), changes.added, changes.changed, changes.removed)
    return IndexReport(
        *counts,
        permitted.skipped,
        elsewhere=changes.elsewhere,
        labeled=labeled_count,
        descriptors={entry.source: entry.descriptor for entry in permitted.entries},
    )


@retry_on_disconnect
def _erase_files(store: CorpusStore, roots: Sequence[str]) -> IndexReport:
    """Erase `roots`, and the entries that the same files left under earlier names."""
    with store.begin_transaction():
        erased, stored = store.get_file_states(roots), store.get_file_states(None)
    digests = {state.digest for state in erased.values()} - {None}
    inodes = {state.signature.split()[-1] for state in erased.values() if state.signature}
    missing, copies = [], []
    for path in sorted(stored.keys() - erased.keys()):
        signature, digest, *_ = stored[path]
        # A shared store also has the files of other machines and of shares that are not mounted.
        is_earlier_name = not store.is_shared or bool(
            signature and (digest in digests or signature.split()[-1] in inodes)
        )
        if is_earlier_name and not os.path.lexists(path):
            missing.append(path)
        elif digest in digests:
            copies.append(escape_file_name(path))
    store.erase_files([*roots, *missing])
    if not store.is_shared:
        CorpusLabels(store, None).tracker.erase_fingerprints([*roots, *missing])
    return IndexReport(removed=sum(bool(s.digest) for s in erased.values()), retained=copies)


def _delete_index() -> IndexReport:
    """Delete the whole index, which needs no free space."""
    from leadline.retrieval.stores.sqlite_database import delete_index_files

    directory = get_home_path("index")
    try:
        if directory.exists() and not get_home_path("labels").joinpath("labels.sqlite").exists():
            raise PermissionError(0, "its access labels cannot be saved elsewhere")
        delete_index_files(directory)
    except OSError as error:
        raise UnwritableHomeError(
            f"Cannot erase the index in {directory} ({error.strerror}). "
            "Make the directory writable and repeat the command."
        ) from error
    return IndexReport()


@retry_on_disconnect
def _embed_corpus(catalog: Catalog, requested_name: str | None) -> str | None:
    """Embed the stored documents, and return the embedder's name."""
    with catalog.open_state() as state:
        if not state.view.entries:
            return None
        selector = CandidateSelector(state.view, catalog.store)
        language = selector.languages[0]
        name = requested_name or selector.get_last_embedder() or select_dense_embedder(language)
    RankingModelConfig(name, NO_MODEL).load_models(language, on_progress=catalog.on_progress)
    _embed_blocks(catalog, selector.list_stored_blocks(), load_embedder(name))
    return name


def _embed_blocks(catalog: Catalog, blocks: Sequence[BlockReference], embedder: Embedder) -> None:
    """Embed the `blocks` that have no vectors yet, committing after each batch."""
    store, on_progress = catalog.store, catalog.on_progress
    store.vectors.prepare_index(embedder, len(blocks))
    embedded_ids = store.vectors.list_embedded_blocks(embedder)
    pending = [reference for reference in blocks if reference[1] not in embedded_ids]
    for first in range(0, len(pending), EMBEDDING_BATCH_BLOCKS):
        if on_progress:
            on_progress("Embedding blocks of text", len(blocks) - len(pending) + first, len(blocks))
        batch = pending[first : first + EMBEDDING_BATCH_BLOCKS]
        with store.begin_transaction():
            remaining = store.read_blocks([block_id for _, block_id in batch])
            if not (batch := [reference for reference in batch if reference[1] in remaining]):
                continue
            scope = RankingScope(batch)
            texts = [scope.get_titled_text(chunk) for chunk in range(len(scope))]
        vectors = np.split(embedder.embed(texts), scope.first_chunk_indices[1:])
        by_block_id = {block_id: rows for (_, block_id), rows in zip(batch, vectors, strict=True)}
        store.vectors.save_vectors(embedder, by_block_id)
    store.vectors.finish_index(embedder, len(blocks), on_progress)
