"""Select the neural models of a search, and load each once per process, on first use."""

import logging
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from leadline.core.errors import InputError, ModelError
from leadline.core.model import ProgressCallback
from leadline.encoders.assets import build_progress_callback
from leadline.text.languages import ENGLISH
from leadline.tokens import DEFAULT_TOKENIZER

if TYPE_CHECKING:
    from leadline.encoders.inference import Embedder, Reranker
    from leadline.retrieval.query_expansion import QueryExpander

logger = logging.getLogger(__name__)

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
MULTILINGUAL_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
NO_MODEL = "none"
_MODEL_CACHE_SIZE = 4
_RUNTIME_PYTHON = "3.14"
"""The latest Python for which ONNX Runtime has a build."""
_load_lock = threading.RLock()
"""Prevents concurrent first searches from each loading a copy of the models."""


@dataclass(frozen=True, slots=True)
class RankingModels:
    embedder: Embedder | None = None
    query_expander: QueryExpander | None = None
    reranker: Reranker | None = None
    load_multilingual_embedder: Callable[[], Embedder | None] | None = None
    """Called only for a question in another language than the documents, since it is large."""


@dataclass(frozen=True, slots=True)
class RankingModelConfig:
    """Hub names or directories; None is the default model and "none" is no model."""

    embedder: str | None = None
    reranker: str | None = None

    def load_models(
        self,
        language: str,
        index_embedder: str | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> RankingModels:
        """Load the models. The defaults apply only to English, and lower recall elsewhere."""
        embedder, reranker = self.embedder, self.reranker
        load_multilingual = None
        if _has_onnxruntime():
            if embedder in (None, MULTILINGUAL_EMBEDDER):
                load_multilingual = partial(_load_multilingual_embedder, on_progress)
            embedder = embedder or index_embedder
            if language == ENGLISH:
                embedder, reranker = embedder or DEFAULT_EMBEDDER, reranker or DEFAULT_RERANKER
        elif {embedder, reranker} - {None, NO_MODEL}:
            raise InputError(
                f"`embedder`, `reranker` and `dense` need ONNX Runtime, {_format_install_hint()}",
                kind="missing_extra",
            )
        elif None in (embedder, reranker):
            _warn_missing_runtime()
        embedder, reranker = embedder or NO_MODEL, reranker or NO_MODEL
        if embedder == reranker == NO_MODEL:
            return RankingModels(load_multilingual_embedder=load_multilingual)
        build_progress_callback.set(on_progress)
        try:
            with _load_lock:
                return RankingModels(
                    None if embedder == NO_MODEL else load_embedder(embedder),
                    None if embedder == NO_MODEL else load_query_expander(embedder),
                    None if reranker == NO_MODEL else load_reranker(reranker),
                    load_multilingual,
                )
        except ModelError as error:
            message = f"{error} Or use `fast=True`, which needs no model."
            raise ModelError(message, kind=error.kind) from error


def _load_multilingual_embedder(on_progress: ProgressCallback | None) -> Embedder | None:
    """Load it, or warn and return None: the caller did not ask for it, and may be offline."""
    build_progress_callback.set(on_progress)
    try:
        with _load_lock:
            return load_embedder(MULTILINGUAL_EMBEDDER)
    except (InputError, ModelError) as error:
        logger.warning(
            "The question is in another language than the documents, and is searched without the "
            "multilingual embedder. %s",
            error,
        )
        return None


@cache
def _has_onnxruntime() -> bool:
    return find_spec("onnxruntime") is not None


@cache
def _warn_missing_runtime() -> None:
    """Warn once per process."""
    logger.warning("Leadline ranks by words alone without ONNX Runtime, %s", _format_install_hint())


def _format_install_hint() -> str:
    from leadline.core import installation

    if sys.version_info < (3, 15):
        return f"which is not installed. Run: {installation.format_pip_command(['onnxruntime'])}"
    source = installation.find_source_url()
    location = "" if source else " in a Leadline checkout"
    return (
        "which has no build for this Python. To install the full product on Python "
        f"{_RUNTIME_PYTHON}, run{location}: "
        f"{installation.format_tool_command(source, _RUNTIME_PYTHON)}"
    )


def select_dense_embedder(language: str) -> str:
    return DEFAULT_EMBEDDER if language == ENGLISH else MULTILINGUAL_EMBEDDER


@lru_cache(_MODEL_CACHE_SIZE)
def load_embedder(name: str) -> Embedder:
    from leadline.encoders.inference import Embedder

    return Embedder(name)


@lru_cache(_MODEL_CACHE_SIZE)
def load_query_expander(name: str) -> QueryExpander:
    from leadline.retrieval.query_expansion import QueryExpander

    # MiniLM's vocabulary lacks common words such as "invoice" and "refund".
    extra_tokenizer = DEFAULT_TOKENIZER if name == DEFAULT_EMBEDDER else None
    return QueryExpander(load_embedder(name), extra_tokenizer)


@lru_cache(_MODEL_CACHE_SIZE)
def load_reranker(name: str) -> Reranker:
    from leadline.encoders.inference import Reranker

    return Reranker(name)
