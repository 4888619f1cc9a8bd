"""Escape text so that no tokenizer or server parses it as a control token."""

import re
from collections.abc import Iterable

# Servers parse control tokens out of message text, and do not report their vocabulary.
_COMMON_CONTROL_TOKENS = re.compile(
    r"<[|｜][^\s<>]{1,60}[|｜]>|<\|\w{1,30}>|<\w{1,30}\|>"
    r"|</?(?:s|bos|eos|unk|pad|[se]op|think|tool_call|tool_response|seed:\w{1,20})>"
    r"|<(?:(?:start|beginning|end)_of_\w{1,20}|(?:extra_id_|SPECIAL_|unused)\d{1,4})>|<</?SYS>>"
    r"|\[/?(?:INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_(?:CALLS|RESULTS|CONTENT)|THINK|gMASK)\]"
    r"|\[control_\d{1,4}\]"
)


def compile_control_pattern(control_tokens: Iterable[str]) -> re.Pattern[str]:
    """Compile a pattern that matches `control_tokens` and the common control tokens."""
    extra_patterns = [
        re.escape(token) for token in control_tokens if not _COMMON_CONTROL_TOKENS.fullmatch(token)
    ]
    return re.compile("|".join([_COMMON_CONTROL_TOKENS.pattern, *extra_patterns]))


def escape_control_tokens(text: str, pattern: re.Pattern[str] = _COMMON_CONTROL_TOKENS) -> str:
    """Insert a zero-width space into each match of `pattern`, so that it is encoded as text."""
    parts = []
    position = 0
    # Resuming at each token's second character finds nested tokens.
    while match := pattern.search(text, position):
        parts.append(text[position : match.start() + 1])
        position = match.start() + 1
    return "\u200b".join([*parts, text[position:]])


def sanitize_unicode(text: str) -> str:
    """Replace the lone surrogates that represent undecodable bytes in arguments and file names."""
    return text if text.isascii() else text.encode(errors="replace").decode()
