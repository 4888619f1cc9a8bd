"""Locate the answer to a question in a text, with a span model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tokenizers
from numpy.typing import NDArray

from leadline.encoders.inference import EncoderHead, FloatArray, OnnxEncoder

_MAX_SPAN_TOKENS = 48
_MASKED_LOGIT = -100.0


class ScoredSpan(NamedTuple):
    """Character offsets in a text. `margin` is the span's logit minus that of having no answer."""

    start: int
    end: int
    margin: float


@dataclass(frozen=True, slots=True)
class SpanLogits:
    """The model's output for the tokens of one text, relative to the logits of having no answer.

    offsets: [tokens, 2], the start and end character of each token.
    margins: [tokens, 2], for the token as the start and as the end of the answer.
    """

    offsets: NDArray[np.int64]
    margins: FloatArray

    def find_best_span(self, start: int = 0, end: int | None = None) -> ScoredSpan | None:
        """Return the best span within the characters `start:end`, or None if they have no token."""
        tokens = self._find_tokens(start, end)
        if not len(tokens):
            return None
        lengths = tokens[None, :] - tokens[:, None]
        scores = self.margins[tokens, 0, None] + self.margins[None, tokens, 1]
        scores[(lengths < 0) | (lengths >= _MAX_SPAN_TOKENS)] = -np.inf
        first, last = tokens[list(np.unravel_index(scores.argmax(), scores.shape))]
        return ScoredSpan(
            int(self.offsets[first, 0]), int(self.offsets[last, 1]), float(scores.max())
        )

    def mask(self, start: int, end: int) -> SpanLogits:
        """Return logits in which no span starts or ends within the characters `start:end`."""
        margins = self.margins.copy()
        margins[self._find_tokens(start, end)] = _MASKED_LOGIT
        return SpanLogits(self.offsets, margins)

    def compute_probability(self, start: int, end: int) -> float:
        """Return the probability that an answer, if there is one, starts in `start:end`."""
        weights = np.exp(self.margins[:, 0] - self.margins[:, 0].max())
        return float(weights[self._find_tokens(start, end)].sum() / weights.sum())

    def _find_tokens(self, start: int, end: int | None) -> NDArray[np.intp]:
        starts, ends = self.offsets.T
        is_inside = (ends > start) & (ends > starts)
        return np.flatnonzero(is_inside if end is None else is_inside & (starts < end))


class SpanReader(OnnxEncoder):
    """A model that was trained to mark an answer, and its first token if there is none."""

    head = EncoderHead.QUESTION_ANSWERING
    max_input_tokens = 512

    def read_texts(self, question: str, texts: Sequence[str]) -> list[SpanLogits]:
        """Return the logits of each of `texts`. Tokens beyond `max_input_tokens` get none."""
        encodings = self.tokenizer.encode_batch([(question, text) for text in texts])
        return list(map(_select_text_logits, encodings, self.run_encodings(encodings), strict=True))


def _select_text_logits(encoding: tokenizers.Encoding, logits: FloatArray) -> SpanLogits:
    tokens = [index for index, sequence in enumerate(encoding.sequence_ids) if sequence == 1]
    return SpanLogits(np.array(encoding.offsets, np.int64)[tokens], logits[tokens] - logits[0])
