"""Classify whether a premise entails a hypothesis."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from leadline.core.errors import UnknownModelError
from leadline.encoders.inference import EncoderHead, FloatArray, OnnxEncoder

_LABELS = ("entailment", "neutral", "contradiction")
_LANGUAGE_FIELD = re.compile(r"^language:(.*(?:\n *- .*)*)", re.MULTILINE)
_PROBABILITY_CACHE_SIZE = 20_000


class EntailmentModel(OnnxEncoder):
    """A cross-encoder that was trained for natural language inference."""

    head = EncoderHead.CLASSIFICATION
    max_input_tokens = 512
    config_files = ("config.json", "README.md")

    def __init__(self, name: str) -> None:
        super().__init__(name)
        labels = [label.lower() for _, label in sorted(self.config.get("id2label", {}).items())]
        if _LABELS[0] not in labels or len(labels) not in (2, 3):
            raise UnknownModelError(
                f"{name} is not an entailment model: its labels are {', '.join(labels) or 'unset'}."
                " Name a model that has the label entailment."
            )
        # A model with two labels does not separate contradiction from neutral.
        columns = [_LABELS.index(label) if label in _LABELS else 1 for label in labels]
        self._label_matrix = np.eye(len(_LABELS), dtype=np.float32)[columns]
        self._probability_cache: dict[tuple[str, str], FloatArray] = {}

    @cached_property
    def language_codes(self) -> frozenset[str]:
        """The `language` field of the model card, such as "en" or "multilingual"; else "en"."""
        card = self._directory / "README.md"
        field = _LANGUAGE_FIELD.search(card.read_text(errors="replace") if card.is_file() else "")
        return frozenset(re.findall(r"\w+", field[1]) if field else ()) or frozenset({"en"})

    def is_truncated(self, premise: str, hypothesis: str) -> bool:
        """Return whether the model would read only part of the pair."""
        return len(self.tokenizer.encode(premise, hypothesis)) >= self.max_input_tokens

    def classify(self, pairs: Sequence[tuple[str, str]]) -> FloatArray:
        """Return [pairs, 3] probabilities of entailment, neutral and contradiction.

        `pairs` are (premise, hypothesis). Results are cached.
        """
        if len(self._probability_cache) >= _PROBABILITY_CACHE_SIZE:
            self._probability_cache = {}  # Not cleared, since another thread may be reading it.
        cache = self._probability_cache
        if uncached := list({pair for pair in pairs if pair not in cache}):
            cache.update(zip(uncached, self._run_model(uncached), strict=True))
        return np.array([cache[pair] for pair in pairs], np.float32).reshape(-1, len(_LABELS))

    def _pool_output(self, output: FloatArray) -> FloatArray:
        logits = output.reshape(len(output), -1)
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        probabilities: FloatArray = (
            weights / weights.sum(axis=1, keepdims=True) @ self._label_matrix
        )
        return probabilities
