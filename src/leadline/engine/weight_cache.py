"""Cache loaded weights for later models of the same checkpoint. Does not import torch."""

import logging
import os
import threading
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from leadline.core.errors import InputError

if TYPE_CHECKING:
    from leadline.engine.model_runner import SharedWeights

logger = logging.getLogger(__name__)

SIZE_VARIABLE = "LEADLINE_WEIGHT_CACHE_SIZE"
_DEFAULT_SIZE = 1


def get_cache_size() -> int:
    """Return the maximum number of checkpoints whose weights the cache keeps alive."""
    setting = os.environ.get(SIZE_VARIABLE, "").strip() or str(_DEFAULT_SIZE)
    if not setting.isdecimal():
        raise InputError(f"{SIZE_VARIABLE} must be an integer of 0 or more, got {setting!r}.")
    return int(setting)


class WeightCache:
    """A thread-safe LRU cache. Evicted weights are still found while a model references them."""

    def __init__(self) -> None:
        self._recent: dict[Hashable, SharedWeights] = {}
        self._alive: WeakValueDictionary[Hashable, SharedWeights] = WeakValueDictionary()
        self._state_lock = threading.RLock()
        # Separate from `_state_lock`, so that a cache hit does not wait for another key's load.
        self._load_lock = threading.RLock()

    def get_or_load(self, key: Hashable, load: Callable[[], "SharedWeights"]) -> "SharedWeights":
        """Return the weights for `key`. Concurrent misses call `load` once."""
        if weights := self._find_weights(key):
            return weights
        with self._load_lock:
            weights = self._find_weights(key) or load()
            self._store_weights(key, weights)
            return weights

    def reserve_slot(self) -> None:
        """Evict before a load, so that the bound also holds while the new weights load."""
        self.trim_entries(max(get_cache_size() - 1, 0))

    def trim_entries(self, max_entries: int) -> None:
        """Evict the least recently used entries until at most `max_entries` remain."""
        with self._state_lock:
            while len(self._recent) > max_entries:
                del self._recent[next(iter(self._recent))]

    def _find_weights(self, key: Hashable) -> "SharedWeights | None":
        with self._state_lock:
            if weights := self._alive.get(key):
                logger.debug("Weight cache hit")
                self._store_weights(key, weights)
            return weights

    def _store_weights(self, key: Hashable, weights: "SharedWeights") -> None:
        max_entries = get_cache_size()
        with self._state_lock:
            self._recent.pop(key, None)
            self._recent[key] = self._alive[key] = weights
            self.trim_entries(max_entries)


WEIGHT_CACHE = WeightCache()


def clear_weight_cache() -> None:
    """Free all cached weights. Those that a model still references are freed with that model."""
    WEIGHT_CACHE.trim_entries(0)
