"""Classify a question with a linear model over its words, which needs no neural runtime.

`python -m benchmarks.answers.fit_router` writes the weights.
"""

import json
import math
import re
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Literal, get_args

IntentKind = Literal["lookup", "count", "list", "compare", "summary"]
type RouterWeights = Mapping[str, Sequence[float]]
"""The weight of each feature for each of `INTENT_KINDS`."""

INTENT_KINDS: tuple[IntentKind, ...] = get_args(IntentKind)
WEIGHTS_PATH = Path(__file__).with_name("router_weights.json")
# A needless sweep reads the entire corpus, so doubt selects a lookup.
_MAX_LOOKUP_PROBABILITY = 0.25
_TOKEN = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")
_STEM_CHARS = 6
DOCUMENT_NOUN = (
    r"(?:document|doc|file|pdf|contract|agreement|report|paper|policy|policie|lease|nda|email"
    r"|e-mail|letter|memo|filing|transcript|resume|cv|proposal)"
)
TEXT_NOUN = (
    rf"(?:{DOCUMENT_NOUN}|text|book|novel|story|article|corpus|folder|log|note|manual|regulation"
    r"|thread|record|minute|archive|collection|dataset|spreadsheet|material|version|draft)"
)
_TEXT_NOUN = re.compile(f"{TEXT_NOUN}(s?)")


def predict_intent_kind(text: str, weights: RouterWeights | None = None) -> IntentKind:
    weights = weights or _load_weights()
    rows = [weights[feature] for feature in extract_features(text) if feature in weights]
    logits = [sum(column) for column in zip(*rows, strict=True)]
    odds = [math.exp(logit - max(logits)) for logit in logits]
    if odds[0] > _MAX_LOOKUP_PROBABILITY * sum(odds):
        return "lookup"
    return INTENT_KINDS[odds.index(max(odds[1:]), 1)]


def extract_features(text: str) -> set[str]:
    """Return a bias, and the words, word pairs and opening of `text`, which is in lower case."""
    words = _TOKEN.findall(text)
    classes = [_get_word_class(word) for word in words]
    pairs = (" ".join(pair) for row in (words, classes) for pair in pairwise(["^", *row, "$"]))
    stems = (f"{word[:_STEM_CHARS]}*" for word in words if len(word) >= _STEM_CHARS)
    openings = (" ".join(["^", *classes[:count]]) for count in (2, 3))
    return {"", *words, *classes, *pairs, *stems, *openings}


def _get_word_class(word: str) -> str:
    if word.isdigit():
        return "NUMBER"
    if match := _TEXT_NOUN.fullmatch(word):
        return "TEXTS" if match[1] else "TEXT"
    return "PLURAL" if len(word) > 4 and word[-1] == "s" and word[-2] not in "su" else word


@cache
def _load_weights() -> RouterWeights:
    weights: RouterWeights = json.loads(WEIGHTS_PATH.read_bytes())
    return weights
