"""Detect truncation by a server that reports no usage, with a marker at each end of the prompt."""

import logging
import math
import threading
from collections.abc import Callable

from leadline.core.cancellation import acquire_unless_canceled
from leadline.core.model import Completion, Prompt
from leadline.models.request import get_prompt_parts

logger = logging.getLogger(__name__)

RECALL_INSTRUCTION = "What are the opening password and the closing password?"
_MARKER_PAIRS = (("walrus", "saffron"), ("gazebo", "marimba"))
_CONTROL_TEXT = "The river runs past the old mill and on to the sea."

ResendCallback = Callable[[Prompt], Completion | None]
"""Sends a prompt, and returns None if the server rejects it as too long."""


def add_markers(text: str, markers: tuple[str, str]) -> str:
    """Enclose `text` in the two markers that `RECALL_INSTRUCTION` asks for."""
    return f"The opening password is {markers[0]}.\n{text}The closing password is {markers[1]}.\n\n"


class MarkerTester:
    """Remembers the longest prompt that arrived intact, and the shortest one that did not."""

    def __init__(self, url: str) -> None:
        self.max_intact_tokens: float = 0
        self._url = url
        self._min_truncated_tokens = math.inf
        self._lock = threading.RLock()

    def is_truncated(self, prompt: Prompt, tokens: int, resend_prompt: ResendCallback) -> bool:
        """Return whether the server truncates `prompt`. Test only an undecided length `tokens`."""
        if tokens <= self.max_intact_tokens:
            return False
        with acquire_unless_canceled(self._lock):
            if self.max_intact_tokens < tokens < self._min_truncated_tokens:
                self._test_length(prompt, tokens, resend_prompt)
            return tokens >= self._min_truncated_tokens

    def _test_length(self, prompt: Prompt, tokens: int, resend_prompt: ResendCallback) -> None:
        def has_lost_marker(text: str, markers: tuple[str, str]) -> bool:
            test_prompt = Prompt("", "", add_markers(f"{text}\n", markers) + RECALL_INSTRUCTION)
            completion = resend_prompt(test_prompt)
            return completion is not None and any(m not in completion.text.lower() for m in markers)

        # Its own text has the prompt's length under the server's unknown tokenizer.
        text, (first_markers, second_markers) = "\n".join(get_prompt_parts(prompt)), _MARKER_PAIRS
        if not has_lost_marker(text, first_markers):
            self.max_intact_tokens = tokens
        elif not self.max_intact_tokens and has_lost_marker(_CONTROL_TEXT, first_markers):
            message = "Truncation at %s is undetectable: it reports no usage, and repeats no marker"
            logger.warning(message, self._url)
            self.max_intact_tokens = math.inf
        elif has_lost_marker(text, second_markers):
            self._min_truncated_tokens = tokens
        else:
            self.max_intact_tokens = tokens
