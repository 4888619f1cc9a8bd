"""Parse OpenAI's, Anthropic's and Bedrock's messages: their content and their tool call groups."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from leadline.core.errors import InputError

MessageFields = Mapping[str, Any]

# Overhead of the tags, keys and id around each tool call and tool result.
_TOOL_FRAME_TOKENS = 16
_BLOCK_FRAME_TOKENS = 2
_FILE_TOKENS = 8_000
# Anthropic's largest image is 4,784 patches. OpenAI's models differ; this covers high detail.
_ATTACHMENT_TOKENS = {
    "image": 4_784,
    "image_url": 3_000,
    **dict.fromkeys(("input_image", "computer_screenshot", "image_generation_call"), 3_000),
    "item_reference": _FILE_TOKENS,
    **dict.fromkeys(("document", "file", "input_file", "container_upload"), _FILE_TOKENS),
    **dict.fromkeys(("audio", "audio_url", "input_audio", "video", "video_url"), _FILE_TOKENS),
}
_TEXT_TYPES = ("text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal")
_ENCRYPTED_KEYS = ("signature", "data", "encrypted_content")
_ENCRYPTED_CHARS_PER_TOKEN = 4
# LiteLLM's and OpenRouter's fields. Each is sent back to the provider with its message.
_REASONING_LIST_KEYS = ("thinking_blocks", "reasoning_details")
_THINKING_TYPES = ("thinking", "redacted_thinking", "reasoning")
MALFORMED_MESSAGE_ERRORS = (AttributeError, KeyError, TypeError, ValueError, RecursionError)
"""The exceptions that parsing raises for a value in no provider's format."""

Role = Literal["system", "user", "assistant", "tool"]

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_ANTHROPIC_TYPES = {"tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document"}
# Items of the Responses API, in addition to those named `..._call` and `..._call_output`.
_RESPONSE_ITEM_TYPES = (
    "reasoning",
    "compaction",
    "item_reference",
    "mcp_list_tools",
    "mcp_approval_request",
)
_BEDROCK_ATTACHMENT_TYPES = ("image", "document", "video", "audio")
# Blocks of other formats that pair a call with its result, such as Vercel's and Gemini's.
_UNKNOWN_TOOL_BLOCK = re.compile(
    r"(tool|function)[-_]?(use|call|result|return|response)", re.IGNORECASE
)
_RESULT_ITEM_TYPES = ("tool_search_output", "mcp_approval_response")


@dataclass(slots=True)
class MessageContent:
    """`assumed_items` has the type and token allowance of each item that cannot be tokenized.

    `quotable_texts` is `texts` without ids and reasoning, for use in summaries and excerpts.
    """

    texts: list[str] = field(default_factory=list)
    quotable_texts: list[str] = field(default_factory=list)
    frame_tokens: int = 0
    assumed_items: list[tuple[str, int]] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n".join(self.texts)

    @property
    def extra_tokens(self) -> int:
        return self.frame_tokens + sum(tokens for _, tokens in self.assumed_items)


def get_fields(value: Any) -> MessageFields:
    """Return `value` if it is a mapping, or else the fields of an SDK's Pydantic model."""
    if isinstance(value, Mapping):
        return value
    if not hasattr(value, "model_dump"):
        raise TypeError(f"expected a dict, got {type(value).__name__}")
    fields: MessageFields = value.model_dump(exclude_none=True)
    return fields


def _normalize_block(block: MessageFields) -> MessageFields:
    """Convert a block of Bedrock's Converse API, whose one key is its type, to Anthropic's form."""
    if "type" in block:
        return block
    if "text" in block:
        return {**block, "type": "text"}
    match block:
        case {"toolUse": {"toolUseId": call_id} as call}:
            return {**call, "type": "tool_use", "id": call_id}
        case {"toolResult": {"toolUseId": call_id} as result}:
            return {**result, "type": "tool_result", "tool_use_id": call_id}
        case {"reasoningContent": {"reasoningText": {"text": text} as reasoning}}:
            return {**reasoning, "type": "thinking", "thinking": text, "text": None}
        case {"reasoningContent": {"redactedContent": data}}:
            return {"type": "redacted_thinking", "data": data}
        case {"json": value}:
            return {"type": "text", "text": to_json_text(value)}
        case {"cachePoint": _}:
            return {"type": "cache_point"}
    if kind := next((kind for kind in _BEDROCK_ATTACHMENT_TYPES if kind in block), None):
        return {"type": kind, "source": {"type": "bytes"}}
    return block


def to_json_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=lambda inner: dict(get_fields(inner)))


def parse_tool_arguments(call: MessageFields) -> Any:
    """Decode the JSON arguments of `call`, since servers reserialize them with more whitespace."""
    arguments = call.get("arguments", call.get("input", ""))
    try:
        return json.loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError, RecursionError:
        return arguments


def parse_message_content(message: MessageFields, attachment_tokens: int | None) -> MessageContent:
    """Extract the text of `message`. `attachment_tokens` overrides each attachment's allowance."""
    parser = _ContentParser(attachment_tokens)
    if "role" in message:
        parser.parse_message(message)
    else:
        parser.parse_block(message)
    return parser.content


class _ContentParser:
    def __init__(self, attachment_tokens: int | None) -> None:
        self.content = MessageContent()
        self._attachment_tokens = attachment_tokens

    def parse_message(self, message: MessageFields) -> None:
        if message["role"] in ("tool", "function"):
            self._add_framing(message.get("tool_call_id"))
        for key in ("name", "refusal", "reasoning", "reasoning_content", "thinking"):
            if isinstance(message.get(key), str):
                self.content.texts.append(message[key])
                self.content.frame_tokens += _BLOCK_FRAME_TOKENS
        for key in _REASONING_LIST_KEYS:
            for block in map(get_fields, message.get(key) or ()):
                self._add_reasoning(block.get("type", "reasoning"), block)
        self._parse_blocks(message.get("content"))
        for call in map(get_fields, message.get("tool_calls") or ()):
            function = get_fields(call.get("function") or call.get("custom") or call)
            self._add_tool_call(function, call.get("id"))
        if message.get("function_call"):
            self._add_tool_call(get_fields(message["function_call"]), None)
        if message.get("audio"):
            self._add_attachment("audio")
        for _ in message.get("images") or ():  # Ollama's format.
            self._add_attachment("image")

    def _parse_blocks(self, blocks: Any) -> None:
        if isinstance(blocks, str):
            self._add_text(blocks)
        elif isinstance(blocks, list | tuple):
            for block in blocks:
                self.parse_block({"text": block} if isinstance(block, str) else get_fields(block))
        elif isinstance(blocks, Mapping) and blocks.get("type") == "computer_screenshot":
            self._add_attachment("computer_screenshot")
        elif blocks is not None:
            self._add_text(to_json_text(blocks))

    def parse_block(self, block: MessageFields) -> None:
        block = _normalize_block(block)
        kind = block.get("type", "text")
        self.content.frame_tokens += _BLOCK_FRAME_TOKENS
        if kind in _TEXT_TYPES:
            self._parse_blocks(block.get("text", block.get("refusal", block)))
        elif kind.endswith(("tool_use", "function_call", "custom_tool_call")):
            self._add_tool_call(block, block.get("call_id", block.get("id")))
        elif kind == "tool_result" or kind.endswith("_call_output"):
            self._add_framing(block.get("tool_use_id", block.get("call_id")))
            self._parse_blocks(block.get("content", block.get("output")))
        elif kind in (*_THINKING_TYPES, "compaction"):
            self._add_reasoning(kind, block)
        elif kind == "document" and get_fields(block["source"])["type"] in ("text", "content"):
            source = get_fields(block["source"])
            self._add_framing(" ".join(block.get(key) or "" for key in ("title", "context")))
            self._parse_blocks(source.get("data", source.get("content")))
        elif kind in _ATTACHMENT_TOKENS:
            self._add_attachment(kind)
        else:
            self._add_framing(to_json_text(block))

    def _add_text(self, text: str) -> None:
        self.content.texts.append(text)
        self.content.quotable_texts.append(text)

    def _add_framing(self, text: str | None) -> None:
        self.content.frame_tokens += _TOOL_FRAME_TOKENS
        self.content.texts.append(str(text or ""))

    def _add_tool_call(self, call: MessageFields, call_id: str | None) -> None:
        self._add_framing(call_id)
        self._add_text(f"{call.get('name', '')}({to_json_text(parse_tool_arguments(call))})")

    def _add_reasoning(self, kind: str, block: MessageFields) -> None:
        self._add_framing(
            to_json_text([*map(block.get, ("thinking", "summary", "content", "text"))])
        )
        # The provider decrypts the full reasoning, which is longer than the visible summary.
        encrypted_chars = sum(len(block.get(key) or "") for key in _ENCRYPTED_KEYS)
        self.content.assumed_items.append((kind, 1 + encrypted_chars // _ENCRYPTED_CHARS_PER_TOKEN))

    def _add_attachment(self, kind: str) -> None:
        tokens = self._attachment_tokens or _ATTACHMENT_TOKENS[kind]
        self.content.assumed_items.append((kind, tokens))
        self.content.quotable_texts.append(f"({kind} not shown)")


@dataclass(slots=True)
class MessageGroup:
    """Messages `start` to `end`, kept or dropped together, such as a tool call and its results.

    `turn_start` is the index of the group with the user message that began this turn.
    """

    start: int
    end: int
    role: Role
    turn_start: int | None
    has_question: bool = False
    has_reasoning: bool = False
    pending_call_ids: list[str] = field(default_factory=list)
    has_orphan_result: bool = False

    @property
    def message_indices(self) -> range:
        return range(self.start, self.end)


class Conversation:
    """The roles and groups of a message list. Message content is not parsed here."""

    def __init__(self, messages: Iterable[Any]) -> None:
        if isinstance(messages, str | dict) or not isinstance(messages, Iterable):
            type_name = type(messages).__name__
            raise InputError(f"`messages` must be a list of messages, got {type_name}.")
        self.messages = list(messages)
        self.fields: list[MessageFields] = []
        self.roles: list[Role] = []
        self.groups: list[MessageGroup] = []
        self.is_anthropic = self.is_bedrock = False
        self._turn_start: int | None = None
        for index, message in enumerate(self.messages):
            try:
                self._add_message(index, get_fields(message))
            except MALFORMED_MESSAGE_ERRORS as error:
                raise build_malformed_message_error(index, error) from error

    def _add_message(self, index: int, message: MessageFields) -> None:
        role, calls, results, block_types = _parse_structure(message)
        self.is_anthropic |= not _ANTHROPIC_TYPES.isdisjoint(block_types)
        self.is_bedrock |= _has_untyped_block(message)
        has_reasoning_list = any(map(message.get, _REASONING_LIST_KEYS))
        if self._is_continuation(message, role, results):
            group = self.groups[-1]
            group.end += 1
        else:
            if role == "user":
                self._turn_start = len(self.groups)
            group = MessageGroup(index, index + 1, role, self._turn_start)
            group.has_question = role == "user"
            group.has_reasoning = has_reasoning_list or any(
                kind in _THINKING_TYPES for kind in block_types
            )
            self.groups.append(group)
        group.pending_call_ids += calls
        for result in results:
            if result in group.pending_call_ids:
                group.pending_call_ids.remove(result)
            else:
                group.has_orphan_result = True
        # Anthropic's tool results are blocks of a user message, which may also contain a question.
        group.has_question |= message.get("role") == "user" and "text" in block_types
        self.fields.append(message)
        self.roles.append(role)

    def _is_continuation(self, message: MessageFields, role: Role, results: list[str]) -> bool:
        if not self.groups or self.groups[-1].role != "assistant":
            return False
        if role == "tool":
            return not results or any(r in self.groups[-1].pending_call_ids for r in results)
        # The Responses API splits one response into several items, and only its text has a role.
        is_item = "role" not in message or "role" not in self.fields[-1]
        return is_item and role == self.roles[-1] == "assistant"


def build_malformed_message_error(index: int, error: Exception) -> InputError:
    return InputError(
        f"The message at index {index} cannot be read ({describe_parse_error(error)}). "
        "Pass a dict with a role and content, in OpenAI's, Anthropic's or Bedrock's format."
    )


def describe_parse_error(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "nested hundreds of levels deep"
    return f"it lacks {error}" if isinstance(error, KeyError) else str(error)


def _has_untyped_block(message: MessageFields) -> bool:
    content = message.get("content")
    blocks = content if isinstance(content, list | tuple) else ()
    return any(isinstance(block, Mapping) and "type" not in block for block in blocks)


def _parse_structure(message: MessageFields) -> tuple[Role, list[str], list[str], list[str]]:
    """Return the role, the tool call ids, the tool result ids and the block types of `message`."""
    if "role" not in message:
        kind = message.get("type", "")
        # A call that the provider ran itself has no call_id, and no separate result.
        call_id = message.get("call_id") or (kind == "local_shell_call_output" and message["id"])
        ids = [call_id] if call_id else []
        if kind.endswith("_call_output") or kind in _RESULT_ITEM_TYPES:
            return "tool", [], ids, []
        if kind.endswith("_call") or kind in _RESPONSE_ITEM_TYPES:
            return "assistant", ids, [], []
        raise KeyError("role")
    role = _ROLES.get(message["role"])
    if role is None:
        raise TypeError(f"{message['role']!r} is not a role")
    if "parts" in message:
        raise TypeError("it has parts, not content")
    # Ollama's calls and the old `function` role have no ids, and pair by position.
    calls = [i for call in message.get("tool_calls") or () if (i := get_fields(call).get("id"))]
    results = [message["tool_call_id"]] if message.get("tool_call_id") else []
    content = message.get("content")
    if not isinstance(content, list | tuple):
        return role, calls, results, []
    blocks = [_normalize_block(get_fields(b)) for b in content if not isinstance(b, str)]
    for block in blocks:
        # Dropping one half of a pair that is not recognized would make the request invalid.
        for name in [block["type"]] if "type" in block else block:
            if name not in _ANTHROPIC_TYPES and _UNKNOWN_TOOL_BLOCK.fullmatch(name):
                raise TypeError(f"its {name!r} block is in an unknown format")
    calls += [block["id"] for block in blocks if block.get("type") == "tool_use"]
    results += [block["tool_use_id"] for block in blocks if block.get("type") == "tool_result"]
    return "tool" if results else role, calls, results, [block.get("type", "") for block in blocks]
