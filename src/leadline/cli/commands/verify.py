"""`leadline verify`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from leadline.cli.evidence_page import check_page_option, declare_page_option, save_page
from leadline.cli.options import PATHS_HELP, CorpusOptions, CostOptions, ModelOptions, OutputOptions
from leadline.cli.output import ProgressLine
from leadline.cli.parameters import REQUIRED, Subset, declare_argument, declare_option
from leadline.core.errors import InputError

if TYPE_CHECKING:
    from leadline.retrieval import Corpus

_MODEL_FIELDS = Subset(["base_url", "window_tokens", "timeout_s"])


class _Options(CorpusOptions):
    text_file: str = declare_argument(
        "TEXT_FILE", "The text to check, in any readable format; - reads standard input.", REQUIRED
    )
    paths: list[str] | None = declare_argument(
        "PATH...", f"{PATHS_HELP} With --store, no path means the whole corpus."
    )
    question: str | None = declare_option("--question", "TEXT", "The question that it answers.")
    verifier: str | None = declare_option(
        "--verifier",
        "NAME",
        "An entailment model's hub name or directory, or a language model as PROVIDER:NAME.",
        envvar="LEADLINE_VERIFIER",
    )
    out: str | None = declare_page_option()


def run(
    options: _Options,
    model_options: Annotated[ModelOptions, _MODEL_FIELDS],
    cost: CostOptions,
    output: OutputOptions,
) -> int:
    """Check each claim of a text against documents; exit 1 unless all are supported."""
    from leadline.report.verification import format_verification
    from leadline.verification.api import verify_claims
    from leadline.verification.judges import is_language_model_name

    paths = options.paths or []
    if options.text_file == "-" and "-" in paths:
        raise InputError("Standard input can be TEXT_FILE or a PATH, not both. Save one to a file.")
    check_page_option(options.out, [options.text_file, *paths])
    text = _read_text(options)
    name = options.verifier
    is_model = name and is_language_model_name(name)
    with ProgressLine() as progress:
        corpus = options.open_corpus(paths, progress)
        verification = verify_claims(
            text,
            corpus,
            options.question,
            verifier=model_options.load_model(model=name) if is_model else name,
            sources=_select_sources(options, corpus),
            labels=options.labels,
            max_cost_usd=cost.max_cost_usd,
            on_progress=progress,
        )
        progress.clear()
        output.print_result(verification.to_json(), format_verification(verification))
        save_page(options.out, verification, corpus, options, progress)
    return 0 if verification.supported else 1


def _read_text(options: _Options) -> str:
    """Read TEXT_FILE with the readers of documents, so that it may be a Word file or a PDF."""
    from leadline.documents.collection import read_whole

    if Path(options.text_file).is_dir():
        raise InputError(f"TEXT_FILE must be a file, but {options.text_file} is a directory.")
    documents, skipped = read_whole([options.text_file], **options.build_read_options())
    if unread := next((item for item in skipped if not item.is_note), None):
        raise InputError(f"Part of {unread.source} cannot be read, or checked: {unread.reason}")
    return "\n\n".join(document.text for document in documents)


def _select_sources(options: _Options, corpus: Corpus) -> list[str] | None:
    """Exclude TEXT_FILE from a directory that contains it, where it would support itself."""
    files = corpus.files(options.sources, options.labels)
    own_path = os.path.realpath(options.text_file)
    sources = [file.source for file in files if file.path != own_path]
    if files and not sources:
        raise InputError(
            "TEXT_FILE is the only document. Name the documents that should support it."
        )
    return sources if len(sources) < len(files) else options.sources
