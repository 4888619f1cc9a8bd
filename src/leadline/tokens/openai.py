"""OpenAI's encodings, through tiktoken."""

import os
import re
import threading
import weakref
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise

import tiktoken

from leadline.core.errors import ModelError, UnknownModelError
from leadline.core.model import CountKind, Message
from leadline.tokens.slicing import SlicedCounter

_FRAME_TOKENS_PER_MESSAGE = 3
_RESPONSE_PREFIX_TOKENS = 3
_MIN_PARALLEL_CHARS = 200_000
_DOWNLOAD_TIMEOUT_S = 60.0
# tiktoken's pattern overflows its stack on a very long run of spaces or letters. The split
# length is a multiple of three digits and of 128 spaces, which are one token each.
_MAX_RUN_CHARS = 24_576
_LONG_RUN = re.compile(rf"(?<!\s)\s{{{_MAX_RUN_CHARS},}}|(?<!\S)\S{{{_MAX_RUN_CHARS},}}")


class TiktokenTokenizer:
    kind: CountKind = "exact"

    def __init__(self, name: str) -> None:
        """Load `name`, an encoding or a model that tiktoken knows."""
        try:
            self._encoding = _load_encoding(name)
        except KeyError as error:
            raise UnknownModelError(
                f"tiktoken does not know {name}. Name an encoding, such as o200k_base."
            ) from error
        except (OSError, ValueError) as error:  # ValueError is a checksum mismatch.
            raise ModelError(
                f"Cannot download tiktoken's file for {name}. Check the network, "
                "or set TIKTOKEN_CACHE_DIR to a directory that contains it.",
                kind="download_failed",
            ) from error
        proxy = weakref.proxy(self)  # A strong reference would form a cycle.
        self._counter = SlicedCounter(lambda texts: proxy._count_batch(texts))

    def count_texts(self, texts: Sequence[str]) -> list[int]:
        return self._counter.count_texts(texts)

    def count_messages(self, messages: Sequence[Message]) -> int:
        texts = [text for message in messages for text in (message["role"], message["content"])]
        frame_tokens = _FRAME_TOKENS_PER_MESSAGE * len(messages) + _RESPONSE_PREFIX_TOKENS
        return frame_tokens + sum(self.count_texts(texts))

    def _count_batch(self, texts: list[str]) -> list[int]:
        if sum(map(len, texts)) < _MIN_PARALLEL_CHARS:
            return [self._count_text(text) for text in texts]
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            return list(pool.map(self._count_text, texts))

    def _count_text(self, text: str) -> int:
        runs = _LONG_RUN.finditer(text) if len(text) >= _MAX_RUN_CHARS else ()
        offsets = [offset for run in runs for offset in range(*run.span(), _MAX_RUN_CHARS)]
        spans = pairwise([0, *offsets, len(text)])
        return sum(len(self._encoding.encode_ordinary(text[start:end])) for start, end in spans)


def _load_encoding(name: str) -> tiktoken.Encoding:
    """Load the encoding on a daemon thread, because tiktoken's download has no timeout."""
    future: Future[tiktoken.Encoding] = Future()

    def load_encoding() -> None:
        try:
            is_encoding = name in tiktoken.list_encoding_names()
            get_encoding = tiktoken.get_encoding if is_encoding else tiktoken.encoding_for_model
            future.set_result(get_encoding(name))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=load_encoding, daemon=True).start()
    return future.result(_DOWNLOAD_TIMEOUT_S)
