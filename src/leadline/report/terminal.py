"""Lay out text for a terminal: color, display width, wrapping and tables."""

import os
import shutil
import sys
import textwrap
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from leadline.report.escaping import to_single_line
from leadline.report.flags import replace_parameters

BOLD, DIM, RED, GREEN, YELLOW = "1", "2", "31", "32", "33"
INDENT = "    "
_MAX_COLUMNS = 100


class Terminal:
    """Wraps and colors text if stdout is a terminal, and leaves it plain otherwise."""

    def __init__(self) -> None:
        self.is_interactive = sys.stdout.isatty()
        self.columns = max(30, min(_MAX_COLUMNS, shutil.get_terminal_size().columns - 1))
        allows_color = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        self._has_color = self.is_interactive and allows_color

    def apply_style(self, text: str, code: str) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if self._has_color else text

    def wrap_text(self, text: str, indent: str = "") -> str:
        line = to_single_line(text)
        if not self.is_interactive:
            return indent + line
        return "\n".join(wrap_lines(line, self.columns, indent))

    def format_paragraph(self, text: str, code: str) -> str:
        return self.apply_style(self.wrap_text(text), code)

    def format_warning(self, message: str) -> str:
        return self.format_paragraph(replace_parameters(message), YELLOW)


def get_display_width(text: str) -> int:
    """Return the columns that `text` takes: two per CJK character, none per combining mark."""
    if _is_single_width(text):
        return len(text)
    import wcwidth

    return wcwidth.width(text)


def truncate_to_width(text: str, width: int) -> str:
    """Return a prefix of `text` that fits in `width` columns."""
    text = text[:width]
    while get_display_width(text) > width:
        text = text[:-1]
    return text


def wrap_lines(
    text: str, width: int, label: str = "", *, break_long_words: bool = True
) -> list[str]:
    """Wrap `text` to `width` columns, with `label` before the first line and a hanging indent."""
    options: dict[str, Any] = {
        "initial_indent": label,
        "subsequent_indent": " " * get_display_width(label),
        "break_long_words": break_long_words,
        "break_on_hyphens": False,
    }
    if _is_single_width(text):
        return textwrap.wrap(text, width, **options)
    import wcwidth

    return wcwidth.wrap(text, width, **options)


def format_table(
    rows: Sequence[Sequence[str]], alignments: str, *, gap: int = 2, min_widths: Sequence[int] = ()
) -> list[str]:
    """Align `rows` in columns, `gap` spaces apart.

    `alignments` has "<" (left) or ">" (right) for each column; further columns align right.
    """
    columns = []
    for cells, alignment, min_width in zip_longest(zip(*rows, strict=True), alignments, min_widths):
        widths = [get_display_width(cell) for cell in cells]
        column_width = max(min_width or 0, *widths)
        paddings = (" " * (column_width - width) for width in widths)
        pairs = zip(cells, paddings, strict=True)
        columns.append([cell + pad if alignment == "<" else pad + cell for cell, pad in pairs])
    return [(" " * gap).join(row).rstrip() for row in zip(*columns, strict=True)]


def _is_single_width(text: str) -> bool:
    """Detect Latin text, for which the slow import of wcwidth is unnecessary."""
    return text.isascii() or all(c < "\u0300" or c in "“”‘’–—…•€" for c in text)
