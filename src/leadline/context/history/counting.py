"""Count the tokens of a request with messages, tools and attachments.

Tool use is also rendered with the model's chat template, if it has one. Templates differ too much
for a fixed allowance: some indent every schema, or escape every result.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from leadline.context.history.messages import (
    MALFORMED_MESSAGE_ERRORS,
    Conversation,
    MessageContent,
    MessageFields,
    Role,
    build_malformed_message_error,
    describe_parse_error,
    get_fields,
    parse_message_content,
    parse_tool_arguments,
    to_json_text,
)
from leadline.core.errors import InputError
from leadline.core.model import Message, TextCounter, TokenCount

logger = logging.getLogger(__name__)

# Allowances for a counter without a chat template.
_MESSAGE_TOKENS = 8
_TEMPLATE_TOKENS = 40
# Providers add a system prompt for tool use. Anthropic documents 159 to 804 tokens.
_TOOL_USE_TOKENS = 128
_ANTHROPIC_TOOL_USE_TOKENS = 804
_SCHEMA_FRAME_TOKENS = 8
_BUILT_IN_TOOL_TOKENS = 1_000
_SCHEMA_KEYS = ("function", "parameters", "input_schema", "custom", "description", "toolSpec")
_MAX_CHARS_PER_TOKEN = 12

RequestPart = int | Message
"""The index of one of the caller's messages, or a message that fitting adds."""


@dataclass(frozen=True, slots=True)
class AssumedTokens:
    """The token allowance for an uncountable item. `index` is its message's, or None for a tool."""

    index: int | None
    type: str
    tokens: int


class RequestTokenCounter:
    def __init__(
        self,
        conversation: Conversation,
        counter: TextCounter,
        *,
        system: Any = None,
        tools: Sequence[Any] | None = None,
        attachment_tokens: int | None = None,
        is_anthropic: bool = False,
    ) -> None:
        self.conversation, self._counter = conversation, counter
        self._attachment_tokens = attachment_tokens
        self._contents: dict[int, MessageContent] = {}
        try:
            self._tools = [get_fields(tool) for tool in tools or ()]
            self._schemas = [to_json_text(tool) for tool in self._tools]
            system_message = {"role": "system", "content": system}
            self._system = parse_message_content(system_message, attachment_tokens)
        except MALFORMED_MESSAGE_ERRORS as error:
            raise InputError(
                f"`tools` or `system` cannot be read ({describe_parse_error(error)}). "
                "Pass them in the provider's format."
            ) from error
        self.is_anthropic = (
            is_anthropic
            or conversation.is_anthropic
            or conversation.is_bedrock
            or system is not None
            or any("input_schema" in tool or "toolSpec" in tool for tool in self._tools)
        )

    def get_content(self, index: int) -> MessageContent:
        if index not in self._contents:
            try:
                message = self.conversation.fields[index]
                self._contents[index] = parse_message_content(message, self._attachment_tokens)
            except MALFORMED_MESSAGE_ERRORS as error:
                raise build_malformed_message_error(index, error) from error
        return self._contents[index]

    def count_message_tokens(self, indices: Sequence[int], budget_tokens: int) -> list[int]:
        """Estimate the tokens that each message adds, counting only up to `budget_tokens`."""
        contents = [self.get_content(index) for index in indices]
        texts = [truncate_over_budget(c.text, budget_tokens, self._counter) for c in contents]
        counts = self._counter.count_texts(texts)
        return [
            tokens + content.extra_tokens + self._frame_tokens
            for tokens, content in zip(counts, contents, strict=True)
        ]

    def count_request(self, parts: Sequence[RequestPart]) -> TokenCount:
        """Count `parts`: exactly for text with a tokenizer, otherwise as an upper bound."""
        if not (parts or self._system.texts or self._tools):
            return TokenCount(0, "exact")
        entries = [self._get_role_and_content(part) for part in parts]
        if self._system.texts:
            entries.insert(0, ("system", self._system))
        messages: list[Message] = []
        extra_tokens = self._tool_tokens
        for role, content in entries:
            extra_tokens += content.extra_tokens
            # Every template renders user messages, and many reject two consecutive ones.
            message = Message(role="user" if role == "tool" else role, content=content.text)
            if extra_tokens and messages and messages[-1]["role"] == message["role"]:
                messages[-1]["content"] += f"\n{content.text}"
                extra_tokens += self._frame_tokens
            else:
                messages.append(message)
        tokens = self._count_text_messages(messages) + extra_tokens
        if extra_tokens and not self.is_anthropic:
            tokens = max(tokens, self._count_by_template(parts))
        is_exact = hasattr(self._counter, "count_messages") and not extra_tokens
        return TokenCount(tokens, self._counter.kind if is_exact else "estimated")

    def list_assumed_tokens(self, indices: Sequence[int]) -> list[AssumedTokens]:
        message_items = [
            AssumedTokens(i, *item) for i in indices for item in self.get_content(i).assumed_items
        ]
        return [*self._builtin_tools, *message_items]

    def _get_role_and_content(self, part: RequestPart) -> tuple[Role | str, MessageContent]:
        if isinstance(part, int):
            return self.conversation.roles[part], self.get_content(part)
        return part["role"], MessageContent([part["content"]])

    def _count_text_messages(self, messages: Sequence[Message]) -> int:
        if messages and hasattr(self._counter, "count_messages"):
            return int(self._counter.count_messages(messages))
        text_tokens = sum(self._counter.count_texts([message["content"] for message in messages]))
        return text_tokens + _MESSAGE_TOKENS * len(messages) + _TEMPLATE_TOKENS

    def _count_by_template(self, parts: Sequence[RequestPart]) -> int:
        fields = self.conversation.fields
        messages: list[MessageFields] = [fields[p] if isinstance(p, int) else p for p in parts]
        assumed = self.list_assumed_tokens([part for part in parts if isinstance(part, int)])
        tokens = _count_with_chat_template(self._counter, messages, self._tools)
        return tokens + sum(item.tokens for item in assumed)

    @cached_property
    def _frame_tokens(self) -> int:
        sample = [Message(role=role, content="a") for role in ("user", "assistant", "user")]
        added_tokens = self._count_text_messages(sample) - self._count_text_messages(sample[:1])
        return max(0, (added_tokens + 1) // 2 - self._counter.count_texts(["a"])[0])

    @cached_property
    def _builtin_tools(self) -> list[AssumedTokens]:
        return [
            AssumedTokens(None, str(tool.get("type", "tool")), _BUILT_IN_TOOL_TOKENS)
            for tool in self._tools
            if not any(key in tool for key in _SCHEMA_KEYS)
        ]

    @cached_property
    def _tool_tokens(self) -> int:
        if not self._tools:
            return 0
        return (
            (_ANTHROPIC_TOOL_USE_TOKENS if self.is_anthropic else _TOOL_USE_TOKENS)
            + sum(self._counter.count_texts(self._schemas))
            + _SCHEMA_FRAME_TOKENS * len(self._tools)
            + sum(tool.tokens for tool in self._builtin_tools)
        )


def _count_with_chat_template(
    counter: TextCounter, messages: Sequence[MessageFields], tools: Sequence[MessageFields]
) -> int:
    """Return 0 if `counter` has no template with tool support, or it rejects `messages`."""
    if not (hasattr(counter, "count_with_tools") and all("role" in m for m in messages)):
        return 0
    try:
        return int(counter.count_with_tools([*map(_to_template_message, messages)], tools))
    except InputError:
        logger.debug("The chat template rejected the messages; counting tools by allowance")
        return 0


def _to_template_message(message: MessageFields) -> dict[str, Any]:
    """Convert `message` as servers do for the template: text content and parsed arguments."""
    text = parse_message_content({"role": "user", "content": message.get("content")}, None).text
    converted = {key: value for key, value in message.items() if value is not None}
    converted["content"] = text
    if calls := converted.pop("tool_calls", None):
        converted["tool_calls"] = [_parse_tool_call(get_fields(call)) for call in calls]
    return converted


def _parse_tool_call(call: MessageFields) -> MessageFields:
    function = get_fields(call.get("function") or call)
    return {**call, "function": {**function, "arguments": parse_tool_arguments(function)}}


def truncate_over_budget(text: str, budget_tokens: int, counter: TextCounter) -> str:
    """Return `text`, or a prefix of it that already exceeds `budget_tokens`."""
    prefix = text[: (budget_tokens + 1) * _MAX_CHARS_PER_TOKEN]
    is_over = len(prefix) < len(text) and counter.count_texts([prefix])[0] > budget_tokens
    return prefix if is_over else text
