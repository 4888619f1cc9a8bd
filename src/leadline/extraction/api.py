"""`extract_fields`: answer the same questions for each document."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TypedDict, Unpack

from leadline.answering.budget_policy import ProfileSource
from leadline.answering.settings import AskSettings
from leadline.core.errors import DeclinedError
from leadline.core.model import Model, ProgressCallback
from leadline.encoders.assets import build_progress_callback
from leadline.extraction.cell_readers import create_cell_reader
from leadline.extraction.fields import FieldsSource, parse_fields
from leadline.extraction.run import ExtractionRun
from leadline.extraction.table import CellStatus, ExtractionEstimate, ReviewTable, Row
from leadline.models.client import ZERO_USAGE, sum_usages
from leadline.retrieval import CorpusSnapshot
from leadline.retrieval.metadata import MetadataFilter
from leadline.retrieval.opening import CorpusSource, open_corpus


class ExtractOptions(TypedDict, total=False):
    """The options that `extract_fields` shares with `ask`. `budget_tokens` is for one cell."""

    budget_tokens: int | None
    max_output_tokens: int | None
    max_cost_usd: float | None
    dry_run: bool
    boxes: bool
    sources: Sequence[str] | None
    labels: Sequence[str] | None
    where: MetadataFilter | None
    profile: ProfileSource
    search_rounds: int | None
    verifier: Model | str | None


def extract_fields(
    fields: FieldsSource | os.PathLike[str],
    corpus: CorpusSource,
    model: Model | str | None = None,
    *,
    on_row: Callable[[Row], None] | None = None,
    on_progress: ProgressCallback | None = None,
    confirm: Callable[[ExtractionEstimate], bool] | None = None,
    **options: Unpack[ExtractOptions],
) -> ReviewTable:
    """Read `fields` from each document. An agreement and its amendments are one row.

    Cells are cached, so a later call computes only those of new or changed files and fields.

    Args:
        fields: `Field` objects, `NAME[:TYPE]=QUESTION` strings, a dict from `NAME[:TYPE]` to the
            question, or the `Path` of a file for `read_fields`.
        corpus: The documents: a `Corpus`, or files and directories.
        model: A loaded model, a model name, or None for the extractive reader.
        on_row: Receives each row as soon as those before it are complete.
        on_progress: Receives a description, a completed count and a total count.
        confirm: Receives the estimate before any cell is computed; False cancels the run.
        **options: See `ExtractOptions`. With `dry_run`, the table has its estimate and no rows.

    Returns:
        The table. The cells of an unreadable file or a failed request are `not_read`.

    Raises:
        InputError: An argument is invalid, the estimate exceeds `max_cost_usd`, or it is declined.
        ModelError: The model failed, and no cell was read.
    """
    if isinstance(fields, os.PathLike):
        from leadline.extraction.field_file import read_fields

        fields = read_fields(fields)
    columns, settings = parse_fields(fields), AskSettings(**options)
    reader = create_cell_reader(model, settings)
    build_progress_callback.set(on_progress)
    with open_corpus(corpus, on_progress) as opened:
        snapshot = opened.create_snapshot(settings.sources, settings.labels, where=settings.where)
        run = ExtractionRun(snapshot, columns, reader)
        usages = run.estimate_usages()
        total = sum_usages([ZERO_USAGE, *usages])
        estimate = ExtractionEstimate(
            row_count=run.row_count,
            cell_count=run.row_count * len(columns),
            cached_cell_count=run.cached_cell_count,
            request_count=len(usages),
            prompt_tokens=total.prompt_tokens or 0,
            cost_usd=total.cost_usd,
        )
        table = ReviewTable(columns, [], reader.model_name, estimate, excluded=run.excluded)
        if settings.dry_run:
            return table
        reader.check_cost_limit(usages)
        if confirm and not confirm(estimate):
            raise DeclinedError("The extraction was not started.")
        with closing(run.iter_rows(on_progress)) as rows:
            for row in rows:
                table.rows.append(_add_boxes(row, snapshot) if settings.boxes else row)
                if on_row:
                    on_row(table.rows[-1])
    if run.error and table.count_statuses().keys() == {CellStatus.NOT_READ}:
        raise run.error
    return replace(table, usage=reader.usage, error=run.error)


def _add_boxes(row: Row, snapshot: CorpusSnapshot) -> Row:
    cited = [citation for cell in row.cells.values() for citation in cell.list_citations()]
    located = dict(zip(cited, snapshot.add_boxes(cited), strict=True))
    return replace(
        row, cells={name: x.map_citations(located.__getitem__) for name, x in row.cells.items()}
    )
