"""`leadline search`."""

from typing import Annotated

from leadline.cli.options import PATHS_HELP, CorpusOptions, ModelOptions, OutputOptions
from leadline.cli.output import ProgressLine
from leadline.cli.parameters import REQUIRED, Subset, declare_argument, declare_option

_MODEL_FIELDS = Subset(["model", "tokenizer", "base_url", "window_tokens"])


class _Options(CorpusOptions):
    query: str = declare_argument("QUERY", "A question or keywords; no query syntax.", REQUIRED)
    paths: list[str] | None = declare_argument(
        "PATH...", f"{PATHS_HELP} With --store, no path means the whole corpus."
    )
    budget_tokens: int = declare_option("--budget", "TOKENS", "Passage tokens to return.", 2000)


def run(
    options: _Options, model_options: Annotated[ModelOptions, _MODEL_FIELDS], output: OutputOptions
) -> None:
    """Find the passages that fit a token budget; no language model runs."""
    from leadline.report.corpus import format_search_results

    sources, labels = options.sources, options.labels
    with ProgressLine() as progress:
        corpus = options.open_corpus(options.paths or (), progress)
        counter = model_options.tokenizer or model_options.load_model().counter
        evidence = corpus.retrieve(options.query, options.budget_tokens, counter, sources, labels)
        skipped = corpus.skipped(sources, labels)
    result = {
        "passages": evidence.passages,
        "skipped": skipped,
        "status": evidence.status,
        "tokens": evidence.tokens,
        "left_out": evidence.left_out,
        "selection": evidence.selection,
    }
    output.print_result(result, format_search_results(evidence, options.budget_tokens, skipped))
