"""Bound a text's token count from a tokenizer, from a vocabulary or by a heuristic.

The heuristic's rates are upper bounds fitted to five tokenizers of 49,000 to 200,000 entries, on
prose in seven languages, contracts, code, JSON, numeric tables, identifiers and base64.
"""

import math
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol, Self

from leadline.core.model import CountKind, Prompt, TextCounter
from leadline.models.request import get_prompt_parts
from leadline.tokens import Tokenizer


def _build_byte_class_table(**members: bytes) -> bytes:
    """Build a `bytes.translate` table that maps each byte to its class, by default `.`."""
    table = bytearray(b"." * 256)
    for name, codes in members.items():
        for code in codes:
            table[code] = ord(name)
    return bytes(table)


_BYTE_CLASS_TABLE = _build_byte_class_table(
    a=string.ascii_lowercase.encode(),
    A=string.ascii_uppercase.encode(),
    d=string.digits.encode(),
    s=b" ",
    n=b"\t\n\r",
    u=bytes(range(0x80, 0xF0)),
    C=bytes(range(0xE3, 0xEA)),  # Lead bytes of kana and Chinese characters.
    K=b"\xe0\xe1\xea\xeb\xec\xed",  # Lead bytes of Korean, Thai and Indic: often unmerged.
    E=bytes(range(0xF0, 0x100)),  # Lead bytes of emoji and rare characters.
)
_ASCII_RATES = {
    b"A": 0.55,
    b"d": 1.0,
    b".": 0.85,
    b"n": 1.0,
    b"ss": 0.15,
    b"sd": 1.0,
    b".d": 0.4,
    b"s.s": 0.3,
    b"sas": 0.5,
    b"aA": 1.2,
    b"da": 0.7,
    b"dA": 0.7,
    b"ad": 0.3,
}
_BYTE_WEIGHTS = {b"u": 1.0, b"C": 1.0, b"K": 2.6, b"E": 3.0}
_WORD_RATE = 1.15
_LETTER_RATE = 0.55
_ENGLISH_LETTER_RATE = 0.3
_ENGLISH_WORDS = (b" the ", b" of ", b" and ", b" to ", b" that ", b" for ", b" with ", b" or ")
_LETTERS_PER_ENGLISH_WORD = 70
# A batch counts the same few long parts repeatedly.
_cache_results = lru_cache(maxsize=8)


@dataclass(frozen=True, slots=True)
class HeuristicTokenCounter:
    """An upper bound. `tokens_per_byte` applies to non-ASCII bytes, and `scale` to the total."""

    tokens_per_byte: float = 0.7
    scale: float = 1.0
    kind: CountKind = "estimated"

    def count_texts(self, texts: Sequence[str]) -> list[int]:
        estimates = (_estimate_max_tokens(text, self.tokens_per_byte) for text in texts)
        return [math.ceil(self.scale * tokens) for tokens in estimates]

    def estimate_min_tokens(self, text: str) -> int:
        return _estimate_min_tokens(text)


@_cache_results
def compute_token_lower_bound(text: str) -> int:
    """Return a lower bound for every tokenizer, given that few tokens span two words."""
    classes = text.encode(errors="replace").translate(_BYTE_CLASS_TABLE).replace(b"n", b"s")
    words = sum(classes.count(b"s" + first) for first in (b"a", b"A", b"d", b"u", b"K"))
    return int(0.8 * words + 0.2 * classes.count(b"C"))


@_cache_results
def _estimate_min_tokens(text: str) -> int:
    """Count the pre-tokenizer's splits: words, punctuation and groups of three digits."""
    classes = text.encode(errors="replace").translate(_BYTE_CLASS_TABLE).replace(b"A", b"a")
    words = _count_runs(b"a", classes) + classes.count(b"su") + classes.count(b"sK")
    numbers = max(_count_runs(b"d", classes), classes.count(b"d") // 3)
    punctuation_count = classes.count(b".s") + classes.count(b".d")
    return int(0.85 * (words + numbers + punctuation_count + classes.count(b"C") / 2))


@_cache_results
def _estimate_max_tokens(text: str, tokens_per_byte: float) -> float:
    data = text.encode(errors="replace")
    classes = data.translate(_BYTE_CLASS_TABLE)
    # Vocabularies are mostly English, which needs half the tokens of other Latin-script text.
    letters = classes.count(b"a")
    english = min(letters, _LETTERS_PER_ENGLISH_WORD * sum(map(data.count, _ENGLISH_WORDS)))
    by_letters = _ENGLISH_LETTER_RATE * english + _LETTER_RATE * (letters - english)
    word_tokens = max(by_letters, _WORD_RATE * _count_runs(b"a", classes))
    ascii_tokens = sum(rate * classes.count(kind) for kind, rate in _ASCII_RATES.items())
    weighted_bytes = sum(weight * classes.count(kind) for kind, weight in _BYTE_WEIGHTS.items())
    return word_tokens + ascii_tokens + tokens_per_byte * weighted_bytes


def _count_runs(kind: bytes, classes: bytes) -> int:
    """Count the maximal runs of the class `kind` in `classes`."""
    class_mask = bytes(kind[0]) + kind + bytes(255 - kind[0])
    return (b"\0" + classes.translate(class_mask)).count(b"\0" + kind)


_TOKENS_PER_MESSAGE = 8
# Some chat templates add a system prompt or a date of their own.
_TEMPLATE_TOKENS = 40
_VOCABULARY_MARGIN = 0.1


class BoundedTokenCounter(TextCounter, Protocol):
    def estimate_min_tokens(self, text: str) -> int:
        """Estimate a lower bound. A server that reports less has probably truncated `text`."""


@dataclass(frozen=True, slots=True)
class TokenizerCounter:
    """The model's tokenizer or, with a `margin`, a similar one."""

    tokenizer: Tokenizer
    margin: float = 0.0

    @property
    def kind(self) -> CountKind:
        return "estimated" if self.margin else "exact"

    def count_texts(self, texts: Sequence[str]) -> list[int]:
        counts = self.tokenizer.count_texts(texts)
        return [math.ceil(tokens * (1 + self.margin)) for tokens in counts]

    def estimate_min_tokens(self, text: str) -> int:
        # A server's copy of a tokenizer can differ from the original by a few percent.
        return int(self.tokenizer.count_texts([text])[0] * (0.94 - self.margin))


class VocabularyCounter:
    """Counts from a vocabulary without merge rules, which is all that Ollama reports.

    The shortest segmentation is a lower bound, and real tokenizers are within 6% of it, in any
    language.
    """

    kind: CountKind = "estimated"

    def __init__(self, entries: Sequence[str], *, is_byte_level: bool) -> None:
        from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

        from leadline.tokens.slicing import SlicedCounter

        # With equal scores, the most probable segmentation is the shortest.
        scored = [(entry, -1.0) for entry in entries]
        self._backend = Tokenizer(models.Unigram(scored, 0, byte_fallback=not is_byte_level))
        if is_byte_level:
            byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
            self._backend.pre_tokenizer = byte_level
        else:
            self._backend.normalizer = normalizers.Replace(" ", "▁")
        self._min_counter = SlicedCounter(self._count_batch)

    @classmethod
    def from_gguf(cls, metadata: Mapping[str, Any]) -> Self | None:
        """Build a counter from GGUF `metadata`. Return None if it has no supported vocabulary."""
        entries = metadata.get("tokenizer.ggml.tokens") or ()
        if "Ġthe" in entries or "▁the" in entries:
            return cls(entries, is_byte_level="Ġthe" in entries)
        return None

    def count_texts(self, texts: Sequence[str]) -> list[int]:
        counts = self._min_counter.count_texts(texts)
        return [math.ceil(tokens * (1 + _VOCABULARY_MARGIN)) for tokens in counts]

    def estimate_min_tokens(self, text: str) -> int:
        return self._min_counter.count_texts([text])[0]

    def _count_batch(self, texts: list[str]) -> list[int]:
        return [len(encoding) for encoding in self._backend.encode_batch_fast(texts)]


def count_prompt_tokens(counter: BoundedTokenCounter, prompt: Prompt) -> int:
    if isinstance(counter, TokenizerCounter) and counter.kind == "exact":
        return counter.tokenizer.count_messages(prompt.messages)
    parts = get_prompt_parts(prompt)
    framing_tokens = _TOKENS_PER_MESSAGE * (len(parts) - 1) + _TEMPLATE_TOKENS
    return sum(counter.count_texts(parts)) + framing_tokens
