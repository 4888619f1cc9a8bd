"""Make untrusted text safe to print in a terminal."""

import re

_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_terminal_text(text: str) -> str:
    """Replace control characters and bidirectional overrides with U+FFFD."""
    return _CONTROL_CHARACTERS.sub("\ufffd", text)


def to_single_line(text: str) -> str:
    """Escape `text` and collapse its whitespace, so that it cannot forge lines of output."""
    return escape_terminal_text(" ".join(text.split()))
