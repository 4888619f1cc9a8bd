"""`leadline extract`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from leadline.cli.evidence_page import check_page_option, save_page
from leadline.cli.model_selection import select_model
from leadline.cli.options import (
    CONFIRMATION_COST_USD,
    PATHS_HELP,
    AnswerOptions,
    CorpusOptions,
    ModelOptions,
    OutputOptions,
)
from leadline.cli.output import ProgressLine, print_json, print_message, write_stderr
from leadline.cli.parameters import declare_argument, declare_flag, declare_option
from leadline.core.errors import InputError
from leadline.report.escaping import to_single_line

if TYPE_CHECKING:
    from leadline.extraction.table import ExtractionEstimate, Field, ReviewTable, Row
    from leadline.retrieval import Corpus

_EXAMPLE = 'leadline extract contracts/ --field "law=Which law governs the agreement?"'
_PAGE_SUFFIXES = (".html", ".htm")


class _Options(AnswerOptions):
    paths: list[str] | None = declare_argument(
        "PATH...", f"{PATHS_HELP} With --store, no path means the whole corpus."
    )
    fields: list[str] | None = declare_option(
        "--field",
        "NAME[:TYPE]=QUESTION",
        "A column. TYPE is text, number, money, date, duration, boolean or choice(a,b,c). "
        "Repeatable.",
    )
    fields_file: str | None = declare_option(
        "--fields", "FILE", "CSV, XLSX or JSON, with the columns name, question and type."
    )
    output_files: list[str] | None = declare_option(
        "--out", "FILE", "Write the table and its evidence as .xlsx, .csv or .html. Repeatable."
    )
    budget_tokens: int | None = declare_option("--budget", "TOKENS", "Evidence tokens per cell.")
    verifier: str | None = declare_option(
        "--verifier", "NAME", "Another entailment model, or PROVIDER:NAME as the judge of claims."
    )
    yes: bool = declare_flag("--yes -y", "Start a costly run without confirmation.")
    dry_run: bool = declare_flag("--dry-run", "Show the estimate; read no cell.")

    def confirm_run(self, estimate: ExtractionEstimate) -> bool:
        """Print `estimate`, and prompt before a costly run in an interactive terminal."""
        from leadline.report.review_table import format_estimate

        ProgressLine.clear()
        write_stderr(f"{format_estimate(estimate)}\n")
        is_interactive = sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()
        if self.yes or not is_interactive or (estimate.cost_usd or 0) <= CONFIRMATION_COST_USD:
            return True
        write_stderr("Go on? [y/N] ")
        return sys.stdin.readline().strip().lower() in ("y", "yes")


def run(
    options: _Options,
    model_options: ModelOptions,
    corpus_options: CorpusOptions,
    output: OutputOptions,
) -> int:
    """Answer the same questions for each document, as a table with checked cells."""
    from leadline.extraction.api import extract_fields
    from leadline.report.review_table import format_estimate, format_review_table, format_summary

    if not (options.paths or corpus_options.store):
        raise InputError(f"Give at least one path, as in: {_EXAMPLE}")
    fields = _read_fields(options, corpus_options.encoding)
    for path in options.output_files or ():
        _check_output_file(path, options)
    model, settings = select_model(model_options), options.build_ask_options()
    with ProgressLine() as progress:
        corpus = corpus_options.open_corpus(options.paths or [], progress)
        table = extract_fields(
            fields,
            corpus,
            model,
            on_row=_print_row if output.as_json else None,
            on_progress=progress,
            confirm=options.confirm_run,
            budget_tokens=options.budget_tokens,
            max_output_tokens=options.max_output_tokens,
            max_cost_usd=options.max_cost_usd,
            profile=settings["profile"],
            verifier=options.verifier,
            dry_run=options.dry_run,
            boxes=output.as_json,
            sources=_select_sources(options, corpus_options, corpus),
            labels=corpus_options.labels,
        )
        if not options.dry_run:
            _write_files(table, options, corpus, corpus_options, progress)
    if options.dry_run:
        output.print_result(table.estimate, [format_estimate(table.estimate)])
        return 0
    if not output.as_json:
        if table.rows and not options.output_files:
            print(*format_review_table(table), "", sep="\n")
        print(*format_summary(table), sep="\n")
    if table.error:
        print_message(f"{table.error} The cells that were read are cached.")
    return int(not table.is_complete)


def _read_fields(options: _Options, encoding: str | None) -> list[Field]:
    from leadline.extraction.fields import parse_fields

    fields: list[Field] = []
    if options.fields_file is not None:
        from leadline.extraction.field_file import read_fields

        fields = read_fields(options.fields_file, encoding)
    elif not options.fields:
        raise InputError(f"Give --field or --fields, as in: {_EXAMPLE}")
    return parse_fields([*fields, *(options.fields or ())])


def _check_output_file(path: str, options: _Options) -> None:
    inputs = filter(None, [options.fields_file, *(options.paths or ())])
    if os.path.realpath(path) in map(os.path.realpath, inputs):
        raise InputError(f"--out {path} would replace an input. Name another file.")
    suffix = Path(path).suffix.lower()
    if suffix in _PAGE_SUFFIXES:
        check_page_option(path, options.paths or ())
    elif suffix in (".xlsx", ".csv"):
        from leadline.report.table_files import check_table_path

        check_table_path(path)
    else:
        raise InputError(f"--out {path} has no known format. End it with .xlsx, .csv or .html.")


def _select_sources(
    options: _Options, corpus_options: CorpusOptions, corpus: Corpus
) -> list[str] | None:
    """Exclude the fields file and earlier output from a directory that contains them."""
    own_files = filter(None, [options.fields_file, *(options.output_files or ())])
    own_paths = {os.path.realpath(path) for path in own_files}
    if not own_paths:
        return corpus_options.sources
    snapshot = corpus.create_snapshot(corpus_options.sources, corpus_options.labels)
    sources = [file.source for file in snapshot.files if file.path not in own_paths]
    if len(sources) == len(snapshot.files):
        return corpus_options.sources
    return sources + [x.source for x in snapshot.skipped if x.page is None and not x.is_note]


def _print_row(row: Row) -> None:
    ProgressLine.clear()
    print_json(row.to_json())


def _write_files(
    table: ReviewTable,
    options: _Options,
    corpus: Corpus,
    corpus_options: CorpusOptions,
    progress: ProgressLine,
) -> None:
    from leadline.report.table_files import write_table

    for path in options.output_files or ():
        if Path(path).suffix.lower() in _PAGE_SUFFIXES:
            save_page(path, table, corpus, corpus_options, progress)
        else:
            write_table(table, path)
            progress.clear()
            write_stderr(f"Wrote {to_single_line(path)}\n")
