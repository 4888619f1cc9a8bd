"""`leadline index`."""

from itertools import chain
from typing import Annotated

from leadline.cli.options import CorpusOptions, OutputOptions
from leadline.cli.output import ProgressLine
from leadline.cli.parameters import REQUIRED, Subset, declare_argument, declare_flag, declare_option
from leadline.core.errors import InputError

_FIELDS = Subset(exclude=["sources", "fast", "reranker"])


class _Options(CorpusOptions):
    paths: list[str] = declare_argument("PATH...", "Files or directories.", REQUIRED)
    labels: list[str] | None = declare_option(
        "--label",
        "LABEL",
        "Hide these paths from any search that lacks one of their labels. Repeatable.",
    )
    unlabel: bool = declare_flag("--unlabel", "Remove these paths' labels.")
    dense: bool = declare_flag("--dense", "Also embed all text; resumes if interrupted.")
    list_documents: bool = declare_flag("--list", "Show each document's kind, parties and date.")
    forget: bool = declare_flag("--forget", "Erase all stored text of these paths.")


def run(options: Annotated[_Options, _FIELDS], output: OutputOptions) -> None:
    """Index ahead of time what ask and search index on demand."""
    from leadline.report.corpus import format_descriptors, format_index_report
    from leadline.retrieval.indexing import forget, index

    if (options.labels and options.unlabel) or (
        options.forget and (options.labels or options.unlabel or options.dense)
    ):
        raise InputError("These flags contradict each other. Run the command once for each.")
    if options.embedder and not options.dense:
        raise InputError(
            "Only --dense stores vectors. Add it, or give --embedder to search or ask."
        )
    read_options = options.build_read_options()
    if options.unlabel:
        read_options["labels"] = []
    with ProgressLine() as progress:
        if options.forget:
            report = forget(options.paths, store=options.store)
        else:
            report = index(
                options.paths,
                store=options.store,
                dense=options.dense,
                embedder=options.embedder,
                on_progress=progress,
                **read_options,
            )
    listing = format_descriptors(report.descriptors) if options.list_documents else ()
    summary = format_index_report(report, is_forget=options.forget)
    output.print_result(report, chain(listing, summary))
