"""Load the entailment and span models once per process. Importing needs no ONNX Runtime."""

import threading
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from leadline.encoders.entailment import EntailmentModel
    from leadline.encoders.reader import SpanReader

DEFAULT_READER = "deepset/tinyroberta-squad2"
DEFAULT_VERIFIER = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
MULTILINGUAL_VERIFIER = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"
_MODEL_CACHE_SIZE = 2
_load_lock = threading.Lock()


def load_entailment_model(name: str = DEFAULT_VERIFIER) -> EntailmentModel:
    """Load the entailment model at the hub id or directory `name`."""
    with _load_lock:
        return _load_cached_entailment_model(name)


def load_reader(name: str = DEFAULT_READER) -> SpanReader:
    """Load the span model at the hub id or directory `name`."""
    with _load_lock:
        return _load_cached_reader(name)


@lru_cache(_MODEL_CACHE_SIZE)
def _load_cached_reader(name: str) -> SpanReader:
    from leadline.encoders.reader import SpanReader

    return SpanReader(name)


@lru_cache(_MODEL_CACHE_SIZE)
def _load_cached_entailment_model(name: str) -> EntailmentModel:
    from leadline.encoders.entailment import EntailmentModel

    return EntailmentModel(name)
