"""Parse and analyze files, in worker processes where possible. Results are keyed by content."""

import hashlib
import json
import logging
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any, Protocol

from leadline.core.batching import batch_by_size
from leadline.core.document import MemberSpan, Section
from leadline.core.errors import InputError, UnreadableError
from leadline.core.model import ProgressCallback
from leadline.core.paths import format_signature
from leadline.documents import (
    READER_VERSION,
    DiscoveredFile,
    contains_credential,
    read_bytes,
    read_document,
)
from leadline.documents.access import EXCLUSION_REASONS
from leadline.documents.converter import (
    CONVERTED_SUFFIXES,
    MISSING_CONVERTER_MESSAGE,
    find_libreoffice,
)
from leadline.documents.file_status import is_settled
from leadline.documents.ocr.installation import get_ocr_fingerprint, is_installation_dependent
from leadline.documents.ocr.session import (
    OcrScheduler,
    OcrSettings,
    configure_ocr,
    ocr_settings,
    shared_scheduler,
)
from leadline.retrieval.descriptors.types import encode_descriptor
from leadline.retrieval.index.blocks import ANALYSIS_VERSION, build_blocks
from leadline.retrieval.index.store import DocumentAnalysis, FileState
from leadline.retrieval.index.table_codec import encode_tables
from leadline.retrieval.links import find_links
from leadline.retrieval.links.types import encode_links
from leadline.text.languages import detect_language

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff")
# The files that may be or contain a scan.
_OCR_SUFFIXES = frozenset({*_IMAGE_SUFFIXES, ".pdf", ".zip", ".eml", ".mbox", ".msg", ""})


def compute_signature(file: DiscoveredFile, encoding: str | None) -> str:
    """Return a string that changes whenever the file must be read again."""
    version = f"{READER_VERSION}.{ANALYSIS_VERSION}"
    _, dot, extension = file.source.rpartition(os.sep)[2].rpartition(".")
    suffix = dot and dot + extension.lower()
    if suffix in _OCR_SUFFIXES:
        version += f".{get_ocr_fingerprint()}"
    if suffix in CONVERTED_SUFFIXES and not find_libreoffice():
        version += ".unconverted"
    return f"{version} {encoding} {format_signature(file.stat)}"


def compute_digest(source: str, data: bytes, encoding: str | None) -> str:
    """Hash everything that determines the stored text, so a renamed file is not parsed again."""
    parser_key = (READER_VERSION, ANALYSIS_VERSION, Path(source).suffix.lower(), encoding)
    digest = hashlib.sha256(json.dumps(parser_key).encode())
    digest.update(data)
    return digest.hexdigest()


def derive_incomplete_digest(digest: str) -> str:
    """Return the digest for a text that other OCR languages may complete, so that they retry it."""
    return hashlib.sha256(f"{digest} {get_ocr_fingerprint()}".encode()).hexdigest()


def build_error_state(error: UnreadableError) -> FileState:
    return FileState(None, None, error.reason, error.kind)


def analyze_file(
    source: str, data: bytes, digest: str, encoding: str | None, password: str | None = None
) -> DocumentAnalysis | FileState:
    """Analyze the bytes of a file, or return the state that says why they are unreadable."""
    from leadline.retrieval.descriptors.extraction import describe_text
    from leadline.retrieval.families.references import add_parent_reference

    try:
        document = read_document(source, data, password=password, encoding=encoding)
    except UnreadableError as error:
        return build_error_state(error)
    if any(is_installation_dependent(item.reason) for item in document.skipped):
        digest = derive_incomplete_digest(digest)
    if any(MISSING_CONVERTER_MESSAGE in item.reason for item in document.skipped):
        digest = hashlib.sha256(f"{digest} unconverted".encode()).hexdigest()
    layout, links, language = document.layout, find_links(document), detect_language(document.text)
    sections = _to_rows(Section, layout.sections)
    layout_row: list[object] = [layout.page_starts, layout.page_labels, sections, layout.contents]
    layout_row += [layout.ocr_spans, layout.line_checkpoints, bool(layout.tables)]
    layout_row.append(_to_rows(MemberSpan, layout.members))
    return DocumentAnalysis(
        digest=digest,
        character_count=len(document.text),
        language=language,
        skipped_pages_json=json.dumps([(s.page, s.reason, s.kind) for s in document.skipped]),
        descriptor_json=encode_descriptor(
            add_parent_reference(describe_text(document), document.text)
        ),
        layout=json.dumps(layout_row),
        links=encode_links(links),
        tables=encode_tables(layout.tables),
        blocks=list(build_blocks(document, links.definitions, language)),
    )


def _to_rows(record_type: Any, records: Iterable[object]) -> list[tuple[Any, ...]]:
    return list(map(attrgetter(*(column.name for column in fields(record_type))), records))


class JobSubmitter(Protocol):
    def __call__[T](self, job: Callable[[], T], /) -> Callable[[], T]:
        """Start a job, and return a function that waits for its result."""


logger = logging.getLogger(__name__)

_MIN_FORK_BYTES = 2_000_000
_MAX_WORKERS = 16
_PROGRESS_INTERVAL_S = 0.5


def compute_worker_count(job_count: int, work_bytes: int) -> int:
    """Return 0 where forking is unsafe, since spawning would run the caller's script again."""
    if sys.platform != "linux" or threading.active_count() > 1 or work_bytes < _MIN_FORK_BYTES:
        return 0
    import multiprocessing

    count = min(job_count, len(os.sched_getaffinity(0)), _MAX_WORKERS)
    return count if count > 1 and not multiprocessing.current_process().daemon else 0


@contextmanager
def open_worker_pool(
    count: int, on_progress: ProgressCallback | None = None
) -> Iterator[JobSubmitter]:
    """Start `count` workers. With 0, each job runs when its result is requested.

    `on_progress` receives the workers' OCR progress while a result is awaited.
    """
    if not count:
        yield lambda job: job
        return
    from concurrent.futures import wait
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    try:
        scheduler = OcrScheduler(get_context("fork"))
        pool = ProcessPoolExecutor(count, get_context("fork"), _initialize_worker, (scheduler,))
    except OSError as error:  # Its semaphores are files in /dev/shm, which may be full or absent.
        logger.info("Cannot start worker processes; parsing in this process: %s", error)
        yield lambda job: job
        return

    def submit[T](job: Callable[[], T]) -> Callable[[], T]:
        future = pool.submit(job)

        def wait_for_result() -> T:
            while wait([future], _PROGRESS_INTERVAL_S).not_done:
                scheduler.report_progress(on_progress)
            return future.result()

        return wait_for_result

    try:
        yield submit
    except BrokenProcessPool as error:
        raise InputError(
            "A worker process died while parsing a file, possibly out of memory. "
            "Index the files one at a time to find which."
        ) from error
    finally:
        scheduler.cancel()  # Otherwise an interrupted caller would wait for hours of OCR.
        pool.shutdown(cancel_futures=True)


def _initialize_worker(scheduler: OcrScheduler) -> None:
    from multiprocessing import parent_process

    def wait_for_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    shared_scheduler.set(scheduler)
    ocr_settings.set(OcrSettings(may_cache=True))
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C then ends a worker without a traceback.
    threading.Thread(target=wait_for_parent, daemon=True).start()


AnalyzedBatch = tuple[list[tuple[DiscoveredFile, FileState]], list[DocumentAnalysis]]
DigestFilter = Callable[[Collection[str]], Collection[str]]
"""Returns a superset of the given digests that are already indexed."""

BATCH_BYTES = 200_000
# The fixed cost of a file, as an equivalent size.
_FILE_OVERHEAD_BYTES = 1_500
_MAX_ICON_BYTES = 20_000
_BATCHES_PER_WORKER = 4
_MAX_PENDING_BYTES = 64_000_000


def analyze_files(
    files: Sequence[DiscoveredFile],
    encoding: str | None,
    filter_indexed: DigestFilter,
    on_progress: ProgressCallback | None = None,
) -> Iterator[AnalyzedBatch]:
    """Yield the batches' results in order, with a bounded number of batches pending."""
    batches = list(batch_by_size(files, _estimate_work_bytes, BATCH_BYTES))
    count = compute_worker_count(len(batches), sum(map(_estimate_work_bytes, files)))
    pending: deque[tuple[Callable[[], AnalyzedBatch], int]] = deque()

    def collect_next_batch() -> AnalyzedBatch:
        with configure_ocr(may_cache=True, on_progress=on_progress):  # If it runs in this process.
            return pending.popleft()[0]()

    with open_worker_pool(count, on_progress) as submit:
        for batch in batches:
            get_result = _submit_batch(batch, encoding, filter_indexed, submit)
            pending.append((get_result, sum(map(_estimate_work_bytes, batch))))
            while pending and (
                len(pending) > _BATCHES_PER_WORKER * count
                or sum(size_bytes for _, size_bytes in pending) > _MAX_PENDING_BYTES
            ):
                yield collect_next_batch()
        while pending:
            yield collect_next_batch()


def _estimate_work_bytes(file: DiscoveredFile) -> int:
    size_bytes = file.stat.st_size
    if file.source.lower().endswith(_IMAGE_SUFFIXES) and size_bytes > _MAX_ICON_BYTES:
        size_bytes = max(size_bytes, _MIN_FORK_BYTES // 2)  # One page of OCR takes seconds.
    return size_bytes + _FILE_OVERHEAD_BYTES


def _submit_batch(
    files: Sequence[DiscoveredFile],
    encoding: str | None,
    filter_indexed: DigestFilter,
    submit: JobSubmitter,
) -> Callable[[], AnalyzedBatch]:
    file_states = []
    unparsed: dict[str, tuple[str, bytes]] = {}
    for file in files:
        file_signature = compute_signature(file, encoding) if is_settled(file.stat) else None
        try:
            data = read_bytes(file.source, file.path)
        except UnreadableError as error:
            file_states.append((file, build_error_state(error)))  # No signature, so it is retried.
            continue
        if contains_credential(data):
            reason = EXCLUSION_REASONS["credential"]
            file_states.append((file, FileState(file_signature, None, reason, "credential")))
            continue
        digest = compute_digest(file.source, data, encoding)
        file_states.append((file, FileState(file_signature, digest)))
        unparsed.setdefault(digest, (file.source, data))
    for digest in unparsed.keys() & filter_indexed(unparsed):
        del unparsed[digest]
    get_results = submit(partial(_analyze_batch, unparsed, encoding))

    def collect_results() -> AnalyzedBatch:
        results = get_results()
        for index, (file, state) in enumerate(file_states):
            if isinstance(result := results.get(state.digest or ""), FileState):
                file_states[index] = file, result._replace(signature=state.signature)
            elif result:
                file_states[index] = file, state._replace(digest=result.digest)
        return file_states, [r for r in results.values() if isinstance(r, DocumentAnalysis)]

    return collect_results


def _analyze_batch(
    unparsed: dict[str, tuple[str, bytes]], encoding: str | None
) -> dict[str, DocumentAnalysis | FileState]:
    return {digest: analyze_file(*file, digest, encoding) for digest, file in unparsed.items()}
