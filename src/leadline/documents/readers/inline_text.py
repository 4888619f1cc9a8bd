"""Collect the text, notes and omissions of a paragraph, for the RTF and OpenDocument readers."""

from leadline.documents.readers.base import normalize_lines
from leadline.documents.readers.omissions import OmissionKind
from leadline.documents.readers.superscripts import mark_superscript, resolve_scripts


class InlineText:
    """The runs of one paragraph. Adjacent omitted runs join, since a word may span several."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._last_omission: OmissionKind | None = None
        self.omitted_parts: dict[OmissionKind, list[str]] = {}

    def add_run(
        self, text: str, omission: OmissionKind | None = None, is_raised: bool = False
    ) -> None:
        if not text:
            return
        if omission:
            separator = "" if omission == self._last_omission else " "
            self.omitted_parts.setdefault(omission, []).append(separator + text)
        else:
            self._parts.append(mark_superscript(text) if is_raised else text)
        self._last_omission = omission

    def pop_raw_text(self) -> str:
        text = resolve_scripts("".join(self._parts))
        self._parts.clear()
        self._last_omission = None
        # RTF escapes a character outside the BMP as two UTF-16 code units.
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def pop_text(self) -> str:
        return normalize_lines(self.pop_raw_text())
