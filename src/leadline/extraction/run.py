"""One extraction: group the files into rows, and compute the cells that the cache lacks."""

import logging
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import astuple, dataclass, field
from queue import SimpleQueue

from leadline.core import errors
from leadline.core.cancellation import CancellationToken, get_active_token, raise_if_canceled
from leadline.core.document import Skipped
from leadline.core.model import ProgressCallback, Usage
from leadline.documents.access import EXCLUSION_REASONS
from leadline.extraction.cache import CellCache
from leadline.extraction.cell_readers import CellReader
from leadline.extraction.cells import account_for_unread
from leadline.extraction.table import Cell, CellStatus, Field, Row
from leadline.retrieval import CorpusFile, CorpusSnapshot

logger = logging.getLogger(__name__)

# After one of these, every later request would fail too.
_FATAL_ERRORS = (
    errors.AuthenticationError,
    errors.CostLimitError,
    errors.NoCreditError,
    errors.ServerUnreachableError,
    errors.UnknownModelError,
)
_EXCLUDED_KINDS = EXCLUSION_REASONS.keys() - {"picture"}


@dataclass(frozen=True, slots=True)
class _RowJob:
    """The readable `files` of a row, and its `cells` so far. An unreadable file has no `files`."""

    source: str
    files: list[CorpusFile]
    skipped: list[Skipped]
    cells: dict[str, Cell] = field(default_factory=dict)


class ExtractionRun:
    """Loads the cached cells of `fields` on creation. `error` is the first that failed a cell."""

    def __init__(
        self, snapshot: CorpusSnapshot, fields: Sequence[Field], reader: CellReader
    ) -> None:
        self._snapshot, self._fields, self._reader = snapshot, fields, reader
        settings = reader.describe_settings(), astuple(snapshot.ranking_config)
        self._digests = snapshot.get_digests()
        self._cache = CellCache(settings, self._digests)
        self._jobs = _group_files(snapshot)
        self.excluded = [item for item in snapshot.skipped if item.kind in _EXCLUDED_KINDS]
        self.error: errors.LeadlineError | None = None
        self.row_count, self.cached_cell_count = len(self._jobs), 0
        self._fatal_error: errors.LeadlineError | None = None
        for job in self._jobs:
            for column in fields:
                if not job.files:
                    job.cells[column.name] = _build_unreadable_cell(job.skipped[0])
                elif cell := self._cache.read_cell(job.files, column):
                    job.cells[column.name] = cell
                    self.cached_cell_count += 1

    def estimate_usages(self) -> list[Usage]:
        """Return the expected usage of each request that the missing cells need."""
        return [
            usage
            for job in self._jobs
            if (fields := self._list_missing_fields(job))
            for usage in self._reader.estimate_usages(self._isolate_files(job), fields)
        ]

    def iter_rows(self, on_progress: ProgressCallback | None) -> Generator[Row]:
        """Yield the rows in order. The threads stop when the iterator is closed or interrupted."""
        missing_count = sum(len(self._list_missing_fields(job)) for job in self._jobs)
        completed_count, token = 0, CancellationToken()
        events: SimpleQueue[int] = SimpleQueue()
        if caller_token := get_active_token():
            caller_token.add_callback(token.cancel)
        executor = ThreadPoolExecutor(self._reader.thread_count, "leadline-extract")
        try:
            with token.activate():
                futures = [self._submit_job(job, executor, events.put) for job in self._jobs]
            for job, future in zip(self._jobs, futures, strict=True):
                while future and not future.done():
                    if on_progress:
                        on_progress("Reading cells", completed_count, missing_count)
                    completed_count += events.get()
                if future:
                    future.result()
                yield self._build_row(job)
        finally:
            token.cancel()
            executor.shutdown(cancel_futures=True)
            if caller_token:
                caller_token.remove_callback(token.cancel)
        if missing_count:
            self._cache.evict_entries()

    def _submit_job(
        self, job: _RowJob, executor: ThreadPoolExecutor, add_completed: Callable[[int], None]
    ) -> Future[None] | None:
        if not self._list_missing_fields(job):
            return None
        future = executor.submit(copy_context().run, self._complete_job, job, add_completed)
        future.add_done_callback(lambda _: add_completed(0))
        return future

    def _complete_job(self, job: _RowJob, add_completed: Callable[[int], None]) -> None:
        """Compute the missing cells of `job`. A failure leaves the remaining ones `not_read`."""
        raise_if_canceled()
        reason = str(self._fatal_error)
        try:
            if self._fatal_error is None:
                self._read_cells(job, add_completed)
        except errors.LeadlineError as error:
            reason = str(error)
            self._record_error(error)
        except Exception as error:
            logger.warning("Cannot read the fields of %s", job.source, exc_info=error)
            reason = f"Leadline failed on this file ({type(error).__name__}). Please report it."
        for column in self._list_missing_fields(job):
            job.cells[column.name] = Cell(CellStatus.NOT_READ, reason=reason)
            add_completed(1)

    def _read_cells(self, job: _RowJob, add_completed: Callable[[int], None]) -> None:
        snapshot, fields = self._isolate_files(job), self._list_missing_fields(job)
        digests = {file.source: self._digests.get(file.source) for file in job.files}
        results = self._reader.read_cells(snapshot, fields)
        for column, (cell, error) in zip(fields, results, strict=True):
            if snapshot.get_digests() != digests:
                raise errors.InputError("The file changed while it was read. Extract it again.")
            if isinstance(error, errors.LeadlineError):
                self._record_error(error)
            self._cache.write_cell(job.files, column, cell)
            job.cells[column.name] = cell
            add_completed(1)
            raise_if_canceled()

    def _record_error(self, error: errors.LeadlineError) -> None:
        self.error = self.error or error
        if isinstance(error, _FATAL_ERRORS):
            self.error = self._fatal_error = self._fatal_error or error

    def _isolate_files(self, job: _RowJob) -> CorpusSnapshot:
        return self._snapshot.isolate_documents(file.source for file in job.files)

    def _list_missing_fields(self, job: _RowJob) -> list[Field]:
        return [column for column in self._fields if column.name not in job.cells]

    def _build_row(self, job: _RowJob) -> Row:
        cells = {
            column.name: account_for_unread(job.cells[column.name], job.skipped, job.source)
            for column in self._fields
        }
        return Row(job.source, [file.source for file in job.files[1:]], cells, job.skipped)


def _group_files(snapshot: CorpusSnapshot) -> list[_RowJob]:
    """Return one job per family and per unreadable file, in the order of their names."""
    files = {file.source: file for file in snapshot.files}
    skipped: defaultdict[str, list[Skipped]] = defaultdict(list)
    for item in snapshot.skipped:
        if item.kind not in _EXCLUDED_KINDS:
            skipped[item.source].append(item)
    jobs = []
    for source in list(files):
        if source in files:
            members = [files.pop(x) for x in snapshot.get_family(source) if x in files]
            unread = [item for file in members for item in skipped.pop(file.source, ())]
            jobs.append(_RowJob(members[0].source, members, unread))
    jobs += [_RowJob(source, [], items) for source, items in skipped.items()]
    return sorted(jobs, key=lambda job: job.source)


def _build_unreadable_cell(item: Skipped) -> Cell:
    return Cell(CellStatus.NOT_READ, reason=f"{item.source}: {item.reason}")
