"""Count the tokens in files, and check whether they fit a model's context window."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from leadline.context.budget import compute_token_limits
from leadline.context.formatting import build_prompt
from leadline.core.batching import batch_by_size
from leadline.core.document import Document, Skipped
from leadline.core.model import (
    CountKind,
    Limits,
    Model,
    ProgressCallback,
    Prompt,
    TextCounter,
    TokenCount,
)
from leadline.documents import read_documents, require_readable
from leadline.documents.labels.policy import Labels
from leadline.models import load_model
from leadline.tokens import load_tokenizer

# Each provider count is an upload and a round trip. Beyond these limits, the estimate is used.
_MAX_PROVIDER_COUNTS = 50
_MAX_PROVIDER_WINDOWS = 2
# A tokenizer uses all cores only on a large batch.
_BATCH_CHARS = 2_000_000


@dataclass(frozen=True, slots=True)
class FileCount:
    """The size of one file. `fits` is None without a model or a window."""

    source: str
    tokens: int
    kind: CountKind
    characters: int
    pages: int | None
    fits: bool | None


@dataclass(frozen=True, slots=True)
class CountResult:
    """The total of `files`. `kind` is the least certain of their kinds.

    `room_tokens` is the window minus the instructions and the reserved output, and `fits` is
    whether `tokens` is within it. Both are None without a model or a window.
    """

    tokens: int
    kind: CountKind
    fits: bool | None
    window_tokens: int | None
    room_tokens: int | None
    counted_with: str
    files: list[FileCount]
    skipped: list[Skipped]


def count(
    paths: str | Path | Sequence[str | Path],
    model: Model | str | None = None,
    *,
    tokenizer: str | None = None,
    window_tokens: int | None = None,
    labels: Labels = None,
    ignore: bool = True,
    password: str | None = None,
    encoding: str | None = None,
    on_progress: ProgressCallback | None = None,
) -> CountResult:
    """Count the tokens in files and directories.

    Args:
        paths: Files, directories, or "-" for standard input.
        model: The model to count for. Without it and `tokenizer`, the default model.
        tokenizer: The tokenizer to count with, also without a model.
        window_tokens: Overrides the model's context window.
        labels, ignore, password, encoding: As for `read_documents`.
        on_progress: Called after each batch of files but the first, and during OCR.

    Returns:
        The total, each file's count, and the skipped files and pages.

    Raises:
        InputError: No file is readable, or the model or tokenizer name is invalid.
    """
    backend: _TokenizerBackend | _ModelBackend
    if model is None and tokenizer is not None:
        backend = _TokenizerBackend(tokenizer, window_tokens)
    elif model is None or isinstance(model, str):
        backend = _ModelBackend(load_model(model, tokenizer=tokenizer, window_tokens=window_tokens))
    else:
        backend = _ModelBackend(model)

    def fits_window(tokens: int) -> bool | None:
        return None if backend.available_tokens is None else tokens <= backend.available_tokens

    files: list[FileCount] = []
    skipped: list[Skipped] = []
    items = read_documents(
        paths,
        labels=labels,
        ignore=ignore,
        password=password,
        encoding=encoding,
        outline=False,
        on_progress=on_progress,
    )
    for batch in batch_by_size(items, _count_chars, _BATCH_CHARS):
        for item in batch:
            skipped += item.skipped if isinstance(item, Document) else [item]
        documents = [item for item in batch if isinstance(item, Document)]
        counts = backend.count_texts([document.text for document in documents])
        for document, size in zip(documents, counts, strict=True):
            extent = len(document.text), len(document.layout.page_starts) or None
            fits = fits_window(size.tokens)
            files.append(FileCount(document.source, size.tokens, size.kind, *extent, fits))
        if on_progress and len(files) > len(documents):
            on_progress(f"Counted {len(files):,} files", 0, 0)
    require_readable(len(files), skipped)
    tokens = sum(file.tokens for file in files)
    kind = max((file.kind for file in files), key=get_args(CountKind).index)
    limits = backend.window_tokens, backend.available_tokens
    return CountResult(tokens, kind, fits_window(tokens), *limits, backend.name, files, skipped)


def _count_chars(item: Document | Skipped) -> int:
    return len(item.text) if isinstance(item, Document) else 0


class _TokenizerBackend:
    def __init__(self, name: str, window_tokens: int | None) -> None:
        self.name, self.window_tokens = name, window_tokens
        self._tokenizer = load_tokenizer(name)
        self.available_tokens = None
        if window_tokens is not None:
            overhead_tokens = self._tokenizer.count_messages(build_prompt("", []).messages)
            limits = compute_token_limits(Limits(window_tokens))
            self.available_tokens = max(0, limits.prompt_tokens - overhead_tokens)

    def count_texts(self, texts: Sequence[str]) -> list[TokenCount]:
        return _count_locally(self._tokenizer, texts)


class _ModelBackend:
    def __init__(self, model: Model) -> None:
        self.name, self.window_tokens = model.setup.model, model.limits.window_tokens
        limits = compute_token_limits(model.limits, on_cpu=model.runs_on_cpu)
        overhead_tokens = model.count(build_prompt("", []), offline=True).tokens
        self.available_tokens = max(0, limits.prompt_tokens - overhead_tokens)
        self._model = model
        self._framing_count: TokenCount | None = None
        self._provider_counts = 0

    def count_texts(self, texts: Sequence[str]) -> list[TokenCount]:
        local_counts = _count_locally(self._model.counter, texts)
        return list(map(self._confirm_with_provider, texts, local_counts, strict=True))

    def _confirm_with_provider(self, text: str, local: TokenCount) -> TokenCount:
        if (
            local.kind == "exact"
            or local.tokens > _MAX_PROVIDER_WINDOWS * self.window_tokens
            or self._provider_counts >= _MAX_PROVIDER_COUNTS
        ):
            return local
        # A provider counts the entire request, so subtract the framing of a one-token message.
        self._framing_count = self._framing_count or self._model.count(Prompt("", "", "a"))
        if self._framing_count.kind == "estimated":
            return local
        self._provider_counts += 1
        framed = self._model.count(Prompt("", "", text))
        return TokenCount(framed.tokens - self._framing_count.tokens + 1, framed.kind)


def _count_locally(counter: TextCounter, texts: Sequence[str]) -> list[TokenCount]:
    return [TokenCount(tokens, counter.kind) for tokens in counter.count_texts(texts)]
