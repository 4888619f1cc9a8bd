"""The option groups that several commands share.

`leadline --help` loads this module and every command, so methods import what they use.
"""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from leadline.cli.output import ProgressLine, print_json, write_stderr
from leadline.cli.parameters import OptionGroup, Subset, declare_flag, declare_option
from leadline.core.errors import InputError

if TYPE_CHECKING:
    from leadline.answering.answer import SweepEstimate
    from leadline.answering.settings import AskOptions
    from leadline.core.model import Model
    from leadline.documents.collection import ReadOptions
    from leadline.retrieval import Corpus

PATHS_HELP = "Files or directories; - reads standard input."
CONFIRMATION_DURATION_S = 60
CONFIRMATION_COST_USD = 0.25


class OutputOptions(OptionGroup):
    as_json: bool = declare_flag("--json", "Print JSON on stdout.")

    def print_result(self, result: Any, lines: Iterable[str]) -> None:
        """Print `result` as JSON if --json is set, else `lines`."""
        if self.as_json:
            print_json(result)
        else:
            print(*lines, sep="\n")


class ModelOptions(OptionGroup):
    model: str | None = declare_option(
        "--model",
        "PROVIDER:NAME",
        "local:, openai:, anthropic:, gemini: or ollama:, then the name. "
        "Default: $LEADLINE_MODEL, then config.toml, then a small local model.",
    )
    base_url: str | None = declare_option(
        "--base-url", "URL", "The server, such as vLLM or llama.cpp."
    )
    window_tokens: int | None = declare_option(
        "--window", "TOKENS", "The context window, if the server does not report it."
    )
    tokenizer: str | None = declare_option(
        "--tokenizer", "NAME", "A hub name, tokenizer.json or tiktoken encoding."
    )
    reasoning_effort: str | None = declare_option(
        "--reasoning-effort", "LEVEL", "none, low, medium or high. Default: the model's own."
    )
    timeout_s: float | None = declare_option(
        "--timeout", "SECONDS", "Read timeout. Default: 600.", min=0.001
    )
    concurrency: int | None = declare_option(
        "--concurrency", "N", "Concurrent requests. Default: 8.", min=1
    )
    device: str | None = declare_option(
        "--device", "DEVICE", "For local models: cpu, cuda, cuda:1 or mps."
    )
    dtype: str | None = declare_option(
        "--dtype", "TYPE", "For local models: float32, bfloat16 or float16."
    )
    cache: str | None = declare_option(
        "--cache",
        "KIND",
        "For local models: full; window, the recent tokens; or sinks, the first four as well.",
    )
    cache_tokens: int | None = declare_option(
        "--cache-tokens", "TOKENS", "Capacity of a bounded cache. Default: 1024."
    )
    kv_dtype: str | None = declare_option(
        "--kv-dtype", "TYPE", "For local models: fp8 halves a 16-bit cache."
    )

    def load_model(self, **overrides: Any) -> Model:
        """Call `leadline.load_model`, whose parameters are these fields, with `overrides`."""
        from leadline.models import load_model

        return load_model(**vars(self) | overrides)


DeviceOptions = Annotated[ModelOptions, Subset(["device", "dtype"])]


class CostOptions(OptionGroup):
    max_cost_usd: float | None = declare_option(
        "--max-cost", "USD", "Stop before a call that would exceed this cost. Default: 1.", min=0
    )


class GenerationOptions(CostOptions):
    max_output_tokens: int | None = declare_option(
        "--max-output", "TOKENS", "Maximum reply length, including reasoning."
    )


class AnswerOptions(GenerationOptions):
    budget_tokens: int | None = declare_option("--budget", "TOKENS", "Evidence tokens to send.")
    yes: bool = declare_flag("--yes -y", "Start a long sweep without confirmation.")
    profile: str | None = declare_option(
        "--profile",
        "FILE",
        'An exported profile, or "none". Default: the one that leadline probe stored.',
        envvar="LEADLINE_PROFILE",
    )

    def build_ask_options(self) -> AskOptions:
        return {
            "budget_tokens": self.budget_tokens,
            "max_output_tokens": self.max_output_tokens,
            "max_cost_usd": self.max_cost_usd,
            "profile": False if self.profile == "none" else self.profile or None,
        }

    def confirm_sweep(self, estimate: SweepEstimate) -> bool:
        """Print `estimate`, and prompt before a slow or costly sweep in an interactive terminal."""
        from leadline.answering.map_reduce.estimate import format_estimate
        from leadline.report.terminal import Terminal

        ProgressLine.clear()
        if estimate.prompt_tokens:
            write_stderr(Terminal().wrap_text(f"Sweep: {format_estimate(estimate)}.") + "\n")
        is_costly = (estimate.cost_usd or 0) > CONFIRMATION_COST_USD
        if self.yes or not (is_costly or estimate.seconds > CONFIRMATION_DURATION_S):
            return True
        if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
            return True
        write_stderr("Go on? [y/N] ")
        return sys.stdin.readline().strip().lower() in ("y", "yes")


class FileOptions(OptionGroup):
    labels: list[str] | None = declare_option(
        "--label", "LABEL", "Also use documents indexed with this label. Repeatable."
    )
    no_ignore: bool = declare_flag("--no-ignore", "Also read ignored files and dependency trees.")
    password: str | None = declare_option(
        "--password", "TEXT", "Opens encrypted PDFs.", envvar="LEADLINE_PASSWORD"
    )
    encoding: str | None = declare_option(
        "--encoding", "NAME", "For text files that are not UTF-8, UTF-16 or cp1252."
    )

    def build_read_options(self) -> ReadOptions:
        return {
            "labels": self.labels,
            "ignore": not self.no_ignore,
            "password": self.password,
            "encoding": self.encoding,
        }


class CorpusOptions(FileOptions):
    store: str | None = declare_option(
        "--store", "URL", "A shared corpus, at postgresql://user@host/database."
    )
    sources: list[str] | None = declare_option(
        "--source", "PATH", "Use only this file or directory. Repeatable."
    )
    fast: bool = declare_flag("--fast", "Rank by keywords alone, with no neural model.")
    embedder: str | None = declare_option(
        "--embedder", "NAME", "Hub name or directory of the embedding model."
    )
    reranker: str | None = declare_option(
        "--reranker", "NAME", "Hub name or directory of the cross-encoder."
    )

    def open_corpus(self, paths: Sequence[str], progress: ProgressLine) -> Corpus:
        """Open `paths`, and check that each --source exists."""
        from leadline.retrieval import Corpus

        corpus = Corpus.open(
            paths,
            store=self.store,
            ignore=not self.no_ignore,
            password=self.password,
            encoding=self.encoding,
            fast=self.fast,
            embedder=self.embedder,
            reranker=self.reranker,
            on_progress=progress,
        )
        # A mistyped source would match no document, and look like a "not found" answer.
        for source in self.sources or ():
            if not (Path(source).exists() or corpus.files(source, self.labels)):
                raise InputError(f"--source {source} does not exist. Give a file or directory.")
        return corpus
