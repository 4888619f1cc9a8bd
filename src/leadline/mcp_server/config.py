"""The settings of one server, which no tool call can change."""

from dataclasses import dataclass, field

from leadline.tokens import DEFAULT_TOKENIZER


@dataclass(frozen=True, slots=True)
class ServerConfig:
    """The arguments of `Corpus.open`, the filters of every call, and the budgets' tokenizer."""

    paths: list[str]
    store: str | None = field(default=None, repr=False)
    sources: list[str] | None = None
    labels: list[str] | None = None
    ignore: bool = True
    password: str | None = field(default=None, repr=False)
    encoding: str | None = None
    embedder: str | None = None
    reranker: str | None = None
    tokenizer: str = DEFAULT_TOKENIZER
