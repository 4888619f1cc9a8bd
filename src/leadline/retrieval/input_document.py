"""`InputDocument`: a document that a program holds in memory."""

import os
import re
from dataclasses import dataclass, field

from leadline.core.errors import InputError
from leadline.documents.labels.policy import Labels, parse_labels
from leadline.retrieval.metadata import Metadata

MAX_ID_CHARS = 2000
_VALID_ID = re.compile(rf"[^\0\ud800-\udfff]{{1,{MAX_ID_CHARS}}}")
_FORMAT = re.compile(r"\.?([A-Za-z0-9]{1,12})")
_MARKDOWN_SUFFIXES = (".md", ".markdown")


@dataclass(frozen=True, slots=True)
class InputDocument:
    """A document for `Corpus.from_documents`.

    Attributes:
        id: A unique name. It is the `source` of the document's passages and citations.
        content: Text, or the bytes of a file in any readable format.
        metadata: Values for the `where` filter.
        labels: Access labels, of which a caller needs one. Without any, every caller may read it.
        format: A file suffix such as "html" or "csv". By default, bytes are detected by their
            content and the suffix of `id`, and text is plain unless `id` ends in ".md".
    """

    id: str
    content: str | bytes = field(repr=False)
    metadata: Metadata = field(default_factory=dict)
    labels: Labels = None
    format: str | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.id, str) and _VALID_ID.fullmatch(self.id) and self.id.strip()):
            raise InputError(
                f"`id` must be a string of 1 to {MAX_ID_CHARS:,} characters, got {self.id!r:.80}."
            )
        if not isinstance(self.content, str | bytes):
            raise InputError(
                f"`content` of {self.id!r} must be str or bytes, got {type(self.content).__name__}."
            )
        if self.format is not None and not _FORMAT.fullmatch(self.format):
            raise InputError(f'`format` must be a suffix such as "html", got {self.format!r}.')
        # An iterator of labels would be empty, and the document public, in a second corpus.
        object.__setattr__(self, "labels", parse_labels(self.labels))

    @property
    def suffix(self) -> str:
        """The file suffix that selects the reader."""
        if self.format:
            return f".{self.format.lstrip('.')}"
        suffix = os.path.splitext(self.id)[1].lower()  # noqa: PTH122
        # Text with the id "report.pdf" or "page.html" was usually extracted from that file.
        return suffix if isinstance(self.content, bytes) or suffix in _MARKDOWN_SUFFIXES else ".txt"
