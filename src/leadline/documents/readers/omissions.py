"""Count the text that a reader leaves out on purpose, and describe it in notes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from leadline.core.document import Skipped

OmissionKind = Literal["struck_text", "hidden_text", "watermark"]

_DESCRIPTIONS = {
    "struck_text": "struck-out or deleted text",
    "hidden_text": "hidden text",
    "watermark": "watermark text",
}
_MAX_LISTED_PAGES = 5


@dataclass(frozen=True, slots=True)
class OmittedText:
    """The size of one piece of text that was left out. `page` is physical and 1-based."""

    kind: OmissionKind
    word_count: int
    page: int | None = None


def build_omission_notes(source: str, omitted_texts: Sequence[OmittedText]) -> Iterator[Skipped]:
    """Yield one note for each kind in `omitted_texts`, with its word count and pages."""
    for kind, description in _DESCRIPTIONS.items():
        items = [item for item in omitted_texts if item.kind == kind]
        if count := sum(item.word_count for item in items):
            pages = sorted({item.page for item in items if item.page})
            words = f"{count:,} word{'s' * (count > 1)}"
            reason = f"has {words} of {description}{_format_pages(pages)}, left out of its text."
            yield Skipped(source, None, reason, kind)


def _format_pages(pages: list[int]) -> str:
    if len(pages) > _MAX_LISTED_PAGES:
        return f" on {len(pages):,} pages"
    return f" on page{'s' * (len(pages) > 1)} {', '.join(map(str, pages))}" if pages else ""
