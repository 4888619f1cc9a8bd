"""Match the file names and page numbers in a question."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from leadline.retrieval.index.view import CorpusEntry, CorpusView

MAX_PAGES = 50
_MAX_PATH_CHARS = 255
_EXTENSION = re.compile(r"(?<=[^\s.])\.([^\W_]{1,8})(?![\w-]|\.\w)")
_NAME_START = re.compile(r"(?<![^\s\"'`“‘(/\\])\S")
_STEM = re.compile(r"(?<![\w./-])(?=[\w-]*[^\W\d_])[^\W_]+(?:[_-][^\W_]+)+(?![\w-]|\.\w)")
_DOCUMENT_EXTENSIONS = frozenset(
    ("pdf", "docx", "doc", "txt", "md", "xlsx", "xls", "csv", "pptx", "odt", "rtf", "eml", "epub")
)
# After these words a file is the text to read. After others it may be another text's subject.
_READING_CUE = re.compile(
    r"(?:^|\b(?:does|do|did|in|of|from|per|on|and|or|with|than|is|according to|summari[sz]e|compare"
    r"|read|explain|describe|show)\s+(?:the\s+)?(?:file\s+|document\s+)?)[\"'`“‘]?$",
    re.I,
)
_PAGES = re.compile(
    r"\b(?:pages?|pp?\.|slides?|seiten?|páginas?)\s*"
    r"(\d{1,5}(?:\s*(?:[-–,]|to|through|and)\s*\d{1,5}){0,9})(?![\w%]|[.,]\d)",
    re.I,
)
_PAGE_ITEM = re.compile(r"(\d+)(?:\s*(?:[-–]|to|through)\s*(\d+))?")
PAGE_COUNT_QUESTION = re.compile(
    r"^\W*(?:how many (?:pages|slides) (?:(?:does|do) (?P<subject>.{1,300}?) (?:have|contain)"
    r"|(?:long is|is|are(?: there)? in|in) (?P<object>.{1,300}?)|are there)"
    r"|what is the (?:(?:total )?number of pages|page count) (?:of|in) (?P<owner>.{1,300}?))\W*$",
    re.I,
)


class FileMatch(NamedTuple):
    """A file name at `start:end` of a question. `is_target` is true if the file is to be read."""

    name: str
    start: int
    end: int
    entries: list[CorpusEntry]
    is_target: bool


class FileMatcher:
    """The files of one view, by lowercase name."""

    def __init__(self, view: CorpusView) -> None:
        self._by_name: dict[str, list[CorpusEntry]] = defaultdict(list)
        self._by_stem: dict[str, list[CorpusEntry]] = defaultdict(list)
        for entry in view.entries:
            for path in {entry.path, entry.source}:
                name = path.rpartition(os.sep)[2].lower()
                self._by_name[name].append(entry)
                self._by_stem[name.rpartition(".")[0]].append(entry)

    def iter_matches(self, text: str) -> Iterator[FileMatch]:
        """Yield the files that `text` names. One that no document has comes without `entries`."""
        for extension in _EXTENSION.finditer(text):
            end = extension.end()
            window = max(0, end - _MAX_PATH_CHARS)
            starts = [match.start() for match in _NAME_START.finditer(text, window, end)]
            start = next((i for i in starts if text[i:end].lower() in self._by_name), None)
            if start is None and starts and extension[1].lower() in _DOCUMENT_EXTENSIONS:
                start = starts[-1]
            if start is not None:
                yield _build_match(text, start, end, self._by_name.get(text[start:end].lower(), []))
        for stem in _STEM.finditer(text):
            is_identifier = "_" in stem[0] or any(map(str.isdigit, stem[0]))
            if is_identifier and (entries := self._by_stem.get(stem[0].lower())):
                match = _build_match(text, *stem.span(), entries)
                if match.is_target:
                    yield match


def _build_match(text: str, start: int, end: int, entries: list[CorpusEntry]) -> FileMatch:
    """Extend the name by the directories before it, which choose among files of one name."""
    name_start = start
    if text[start - 1 : start] in ("/", "\\"):
        start -= len(re.split(r"[\s\"'`“‘(]", text[:start])[-1])
    entries = list(dict.fromkeys(entries))
    directories = os.sep + text[start:name_start].lower().lstrip("./\\").replace("\\", os.sep)
    matching = [
        e for e in entries if e.path.lower().rpartition(os.sep)[0].endswith(directories[:-1])
    ]
    is_target = bool(_READING_CUE.search(text[max(0, start - 40) : start]))
    return FileMatch(text[start:end], start, end, matching or entries, is_target)


def parse_pages(text: str) -> tuple[tuple[int, ...], list[tuple[int, int]]]:
    """Return the page numbers that `text` names, at most MAX_PAGES + 1, and their spans."""
    matches = list(_PAGES.finditer(text))
    pages = [
        page
        for match in matches
        for first, last in _PAGE_ITEM.findall(match[1])
        for page in range(int(first), int(last or first) + 1)[: MAX_PAGES + 1]
    ]
    return tuple(dict.fromkeys(pages))[: MAX_PAGES + 1], [match.span() for match in matches]
