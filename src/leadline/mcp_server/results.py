"""Assemble a tool's result within a token budget, with all document text inside tags."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from leadline.context.formatting import escape_label
from leadline.core.model import TextCounter
from leadline.report.escaping import escape_terminal_text

if TYPE_CHECKING:
    from leadline.mcp_server.context import ToolContext

# The last line, with the cursor.
FOOTER_TOKENS = 48
_MAX_LINE_CHARS = 400
_NOTES_BUDGET_FRACTION = 0.4


class Block(NamedTuple):
    """Escaped text from the document `name`, or with None a line of the server's own."""

    name: str | None
    text: str


@dataclass(frozen=True, slots=True)
class Continuation:
    """The rest of a result. It is valid while the documents `sources` are unchanged."""

    description: str
    sources: Iterable[str]
    resume: Callable[[ToolContext], ResultPage]


class ResultPage(NamedTuple):
    text: str
    continuation: Continuation | None = None


def escape_line(text: str, max_chars: int = _MAX_LINE_CHARS) -> str:
    """Escape a line that contains titles, names or quotes from documents."""
    return escape_terminal_text(escape_label(text, max_chars))


class ResultBuilder:
    """Collects notes and then blocks, in at most `budget_tokens` with the footer."""

    def __init__(self, counter: TextCounter, budget_tokens: int, notes: Sequence[str]) -> None:
        self._counter = counter
        self._blocks: list[Block] = []
        self.available_tokens = budget_tokens - FOOTER_TOKENS
        reserved_tokens = self.available_tokens * (1 - _NOTES_BUDGET_FRACTION)
        for index, note in enumerate(notes):
            block = Block(None, escape_line(note))
            if self.available_tokens - self.count_block(block) < reserved_tokens:
                omitted = f"{len(notes) - index:,} more notes do not fit budget_tokens."
                self.append_block(Block(None, omitted))
                break
            self.append_block(block)

    def count_block(self, block: Block) -> int:
        """Count the tokens that `block` would add, with its tags and separator."""
        is_same_document = self._blocks and self._blocks[-1].name == block.name
        text = block.text if is_same_document else _render_group(block.name, [block])
        return self._counter.count_texts([f"{text}\n"])[0]

    def append_block(self, block: Block) -> None:
        self.available_tokens -= self.count_block(block)
        self._blocks.append(block)

    def remove_last_block(self) -> None:
        self.available_tokens += self.count_block(self._blocks.pop())

    def try_append_blocks(self, *blocks: Block) -> bool:
        """Append all of `blocks` if they fit, else none. Return whether they fit."""
        block_count, available_tokens = len(self._blocks), self.available_tokens
        for block in blocks:
            self.append_block(block)
        if self.available_tokens >= 0:
            return True
        del self._blocks[block_count:]
        self.available_tokens = available_tokens
        return False

    def build_page(self, continuation: Continuation | None = None) -> ResultPage:
        groups = groupby(self._blocks, key=lambda block: block.name)
        return ResultPage("\n".join(_render_group(*group) for group in groups), continuation)


def _render_group(name: str | None, blocks: Iterable[Block]) -> str:
    body = "\n".join(block.text for block in blocks)
    return body if name is None else f'<document name="{name}">\n{body}\n</document>'


def paginate_items[T](
    context: ToolContext,
    items: Sequence[T],
    format_item: Callable[[ToolContext, T], Sequence[Block]],
    *,
    notes: Sequence[str],
    noun: str,
    sources: Iterable[str],
) -> ResultPage:
    """Return `notes` and the first `items`, which are valid while `sources` are unchanged."""
    builder = context.create_builder(notes)
    for index, item in enumerate(items):
        blocks = format_item(context, item)
        if index == 0:  # Every page advances. Items are truncated far below the maximum budget.
            for block in blocks:
                builder.append_block(block)
        elif not builder.try_append_blocks(*blocks):
            break
    else:
        return builder.build_page()
    remaining = items[index:]

    def resume(context: ToolContext) -> ResultPage:
        return paginate_items(context, remaining, format_item, notes=(), noun=noun, sources=sources)

    return builder.build_page(Continuation(f"More {noun}: {len(remaining):,}", sources, resume))
