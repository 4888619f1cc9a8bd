"""Separate a model's inline reasoning from its answer, and recognize models that reason."""

import re
from enum import Enum, auto

from leadline.core.model import FinishReason, Prompt

REASONING_TAGS = {"<think>": "</think>", "<seed:think>": "</seed:think>", "[THINK]": "[/THINK]"}
_CLOSING_TAG = re.compile("|".join(map(re.escape, REASONING_TAGS.values())))
_OPENING_TAG = re.compile("|".join(map(re.escape, REASONING_TAGS)))
_MAX_TAG_CHARS = max(map(len, REASONING_TAGS.values()))
_REASONING_NAME = re.compile(
    r"deepseek-r1|reason(er|ing)|(?<!non-)thinking|qwq|gpt-oss|magistral|smollm3"
    r"|qwen3(?!.*(instruct|coder))",
    re.IGNORECASE,
)
_BUDGET_FRACTIONS = {"none": 0.0, "low": 0.25, "medium": 0.5, "high": 0.75}


def is_reasoning_model(name: str, template: str | None = None) -> bool:
    """Return whether an open model reasons by default, judged by its chat `template` or `name`."""
    generation_prompt = (template or "").rpartition("add_generation_prompt")[2]
    return bool(
        re.search(r"enable_thinking|reasoning_effort", template or "")
        or _OPENING_TAG.search(generation_prompt)
        or _REASONING_NAME.search(name)
    )


def build_template_variables(effort: str | None) -> dict[str, bool | str]:
    """Build the chat template variables that select `effort`. Model families use different ones."""
    if effort is None:
        return {}
    is_enabled = effort != "none"
    level = effort if is_enabled else "low"  # Templates with levels cannot disable reasoning.
    return {"enable_thinking": is_enabled, "thinking": is_enabled, "reasoning_effort": level}


def compute_thinking_budget_tokens(effort: str, max_output_tokens: int) -> int:
    """Convert `effort` to a part of the output cap, for models that take a budget."""
    return int(_BUDGET_FRACTIONS[effort] * max_output_tokens)


class _State(Enum):
    START = auto()
    REASONING = auto()
    MAYBE_REASONING = auto()
    ANSWER_START = auto()
    ANSWER = auto()


class ReasoningFilter:
    """Removes the reasoning at the start of one response, as it streams.

    Some chat templates end the prompt with the opening tag, so the response has only the closing
    one. With `may_start_in_reasoning`, text is withheld until that tag. Without it, such reasoning
    is streamed, but is still removed from `answer`. `started_in_reasoning` is None unless the
    response shows whether the template does this.
    """

    def __init__(self, prompt: Prompt, *, may_start_in_reasoning: bool = False) -> None:
        self.started_in_reasoning: bool | None = None
        self._prompt, self._may_start_in_reasoning = prompt, may_start_in_reasoning
        self._state = _State.START
        self._has_reasoned = False
        self._pending = ""
        self._withheld_chunks: list[str] = []
        self._answer_chunks: list[str] = []

    @property
    def answer(self) -> str:
        return "".join(self._answer_chunks)

    def mark_separate_reasoning(self) -> None:
        """Record that the server sends reasoning in its own field, so the text is the answer."""
        self._may_start_in_reasoning, self._has_reasoned = False, True

    def add_text(self, text: str) -> str:
        """Consume `text`, and return the part of the answer that may be shown now."""
        text, self._pending = self._pending + text, ""
        if self._state is _State.START:
            text = self._read_start(text)
        if self._state in (_State.REASONING, _State.MAYBE_REASONING):
            text = self._read_reasoning(text)
        if self._state is _State.ANSWER_START and (text := text.lstrip()):
            self._state = _State.ANSWER
        self._answer_chunks.append(text)
        return text

    def finish_response(self, finish: FinishReason) -> str:
        """Return the withheld text that is part of the answer, and finalize `answer`."""
        is_cut_in_reasoning = self._state is _State.MAYBE_REASONING and finish == "output_cap"
        if self._state is _State.REASONING or is_cut_in_reasoning:
            return ""
        if self._state is _State.MAYBE_REASONING and finish == "stop":
            self.started_in_reasoning = False
        text = "".join(self._withheld_chunks) + self._pending
        self._answer_chunks.append(text)
        if not self._has_reasoned and (end := self._find_unopened_tag_end()):
            self.started_in_reasoning, self._answer_chunks = True, [self.answer[end:].lstrip()]
        return text

    def _read_start(self, text: str) -> str:
        stripped = text.lstrip()
        if opening := _OPENING_TAG.match(stripped):
            self._state = _State.REASONING
            return stripped[opening.end() :]
        if any(tag.startswith(stripped) for tag in REASONING_TAGS):
            self._pending = text
            return ""
        self._state = _State.MAYBE_REASONING if self._may_start_in_reasoning else _State.ANSWER
        return text

    def _read_reasoning(self, text: str) -> str:
        if closing := _CLOSING_TAG.search(text):
            self._state, self._has_reasoned, self._withheld_chunks = _State.ANSWER_START, True, []
            return text[closing.end() :]
        self._withheld_chunks.append(text[:-_MAX_TAG_CHARS])
        self._pending = text[-_MAX_TAG_CHARS:]
        return ""

    def _find_unopened_tag_end(self) -> int | None:
        """Find a closing tag that has no opening one, and that is not quoted from the prompt."""
        answer = self.answer
        closing = _CLOSING_TAG.search(answer)
        if not closing or _OPENING_TAG.search(answer, 0, closing.start()):
            return None
        # The prompt's tags are escaped with a zero-width space after their first character.
        is_quoted = any(closing[0][1:] in m["content"] for m in self._prompt.messages)
        return None if is_quoted else closing.end()
