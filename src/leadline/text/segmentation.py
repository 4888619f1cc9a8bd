"""Split text into sentences, and group or split sentences into the chunks that are ranked."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise

TextSpan = tuple[int, int]

# Sizes are in UTF-8 bytes, which track tokens across scripts better than characters do.
_HEADING_BYTES = 70
_MIN_CHUNK_BYTES = 90
_CLAUSE_BYTES = 130
_LONG_SENTENCE_BYTES = 560
_MAX_CHUNK_BYTES = 1000
# Above this, the script is one such as Chinese or Thai, in which a byte costs twice the tokens.
_COSTLY_BYTES_PER_CHAR = 2.2

# Changing these changes stored chunks and links: raise ANALYSIS_VERSION.
_PREFIX_ABBREVIATIONS = "Mr Ms Mrs Dr Prof St vs cf Art"  # Never the last word of a sentence.
_ABBREVIATIONS = (
    f"{_PREFIX_ABBREVIATIONS} No no Nos Nr Co Inc Ltd Corp Jr Sr pp al ca Sec Fig Abs Vol bzw vgl "
    "Jan Feb Aug Sept Oct Nov Dec"
)
_CLOSING_PUNCTUATION = "\"'”’»)\\]」』）"
# The terminators that need no space after them: CJK, Indic, Arabic, Urdu, Armenian, Ethiopic,
# Burmese, Khmer and Tibetan.
_TERMINATORS = "。！？।॥؟۔։።፧။។៕།"
# Thai and Lao have no full stop: a space ends a sentence or a clause.
_THAI_LETTER = re.compile("[\u0e00-\u0eff]")
_THAI_CLAUSE_END = re.compile(rf"{_THAI_LETTER.pattern}(\s++)(?={_THAI_LETTER.pattern})")
_CLAUSE_END = re.compile(r"[;；]\s*+(?:(?:and|or)\s++)?|:\s++|\n(?=[^\S\n]{0,8}[^\sa-z])")
_FALLBACK_BOUNDARIES = (
    re.compile(r"[,，、]\s++(?=\()"),
    re.compile(r",\s++|[，、\n]"),
    re.compile(r"\s++"),
)
_PARAGRAPH_END = re.compile(r"\n[^\S\n]*\n\s*\Z")
# Unlike a heading, a statement ends in a period after an uncapitalized word.
_STATEMENT_END = re.compile(r"(?:\s[^\sA-Z]++(?<=[.;])|。)\s*+\Z")
# The remainder of a table row or of a line in a table of contents.
_REST_OF_ROW = re.compile(r"(?: \| |\.\.\.\.\.)[^\n]*+(\s*+)")
_NOT_SPACE = re.compile(r"\S")


def find_sentence_spans(text: str, *, eager: bool = False) -> list[TextSpan]:
    """Find the sentences, table rows and unpunctuated paragraphs, without surrounding whitespace.

    A period after a digit, an initial or an abbreviation is ambiguous, and by default is no
    boundary. With `eager` it is one, as in "Answer yes or no. Who pays?", except in "Dr. Lee",
    "e.g." and "Fig. 3".
    """
    return _trim_spans(text, [0, *sorted(_find_sentence_ends(text, eager=eager)), len(text)])


def split_sentences(text: str, *, eager: bool = False) -> list[str]:
    """Return the text of each span from `find_sentence_spans`."""
    return [text[start:end] for start, end in find_sentence_spans(text, eager=eager)]


def is_chunked_by_clause(text: str) -> bool:
    """Return whether `text` is in a script without full stops, whose chunks are only clauses."""
    return _THAI_LETTER.search(text) is not None


def iter_final_periods(text: str, start: int, end: int) -> Iterator[int]:
    """Yield the offset after each period in `text[start:end]` that certainly ends a sentence.

    Blank lines do not count, since a page break can interrupt a clause. A period counts unless it
    follows an abbreviation, or a lowercase letter or digit comes next on the same line.
    """
    return (match.end() for match in _compile_final_period().finditer(text, start, end))


def find_chunk_spans(
    text: str, section_starts: Sequence[int] = (), hard_boundaries: Sequence[int] = ()
) -> list[TextSpan]:
    """Split `text` into ordered, disjoint chunks that cover all but the whitespace between them.

    Short sentences of a paragraph are merged, and a heading is merged with the text after it. Only
    a very long sentence is split: at a clause or line end if possible, else at a comma or a space.
    No chunk crosses an offset in `hard_boundaries`.
    """
    sample = text[:: len(text) // 2000 + 1]
    chars_per_byte = len(sample) / max(1, len(sample.encode(errors="replace")))
    heading_chars = _HEADING_BYTES * chars_per_byte
    clause_chars = int(_CLAUSE_BYTES * chars_per_byte)
    is_costly = chars_per_byte * _COSTLY_BYTES_PER_CHAR < 1
    long_sentence_chars = _LONG_SENTENCE_BYTES * chars_per_byte / (1 + is_costly)
    max_chunk_chars = int(_MAX_CHUNK_BYTES * chars_per_byte / (1 + is_costly))
    section_boundaries, forced_boundaries = set(section_starts), {*hard_boundaries, len(text)}
    ends = _find_sentence_ends(text)
    min_chunk_chars = _MIN_CHUNK_BYTES * chars_per_byte
    if is_costly and is_chunked_by_clause(sample):
        min_chunk_chars /= 2
    if not text.isascii():
        ends |= _find_thai_clause_ends(text)

    boundaries = [0]
    for start, end in pairwise(sorted({0, *ends, *section_boundaries, *forced_boundaries})):
        if end - start > long_sentence_chars:
            if start - boundaries[-1] >= heading_chars:
                boundaries.append(start)
            boundaries += _split_long_sentence(text, start, end, clause_chars, max_chunk_chars)
        size_chars = end - boundaries[-1]
        if size_chars >= min_chunk_chars or end in forced_boundaries:
            boundaries.append(end)
        elif end in section_boundaries or _PARAGRAPH_END.search(ends.get(end, "")):
            is_statement = 2 * size_chars >= heading_chars and _STATEMENT_END.search(
                text, start, end
            )
            if is_statement or size_chars >= heading_chars:
                boundaries.append(end)
    return _trim_spans(text, boundaries)


def _build_lookbehinds(abbreviations: str) -> str:
    """Build a pattern that fails just after the period of any of the `abbreviations`."""
    words_by_length: dict[int, list[str]] = {}  # A lookbehind must have a fixed width.
    for word in abbreviations.split():
        words_by_length.setdefault(len(word), []).append(re.escape(word))
    return "".join(rf"(?<!\b(?:{'|'.join(words)})\.)" for words in words_by_length.values())


@cache
def _compile_sentence_end(*, eager: bool) -> re.Pattern[str]:
    not_abbreviation = _build_lookbehinds(_ABBREVIATIONS)
    if eager:
        guard = rf"{_build_lookbehinds(_PREFIX_ABBREVIATIONS)}(?<!\b[a-z]\.[a-z]\.)"
        guard += rf"(?:{not_abbreviation}|(?!\s\d))"
    else:
        guard = rf"(?<!\b[^\W\d]\.){not_abbreviation}(?<!\s\d\.\d\.)(?<!\s\d\.)"
    # The leading character class lets the regex engine skip ahead quickly.
    return re.compile(
        rf"[.!?{_TERMINATORS}\n](?:"
        r"(?<=\n)[^\S\n]*+\n"
        rf"|(?<=[{_TERMINATORS}])[{_CLOSING_PUNCTUATION}]*+"
        rf"|(?<!\n)(?=[\s\[{_CLOSING_PUNCTUATION}]){guard}(?<!^\d\.)(?<!^\d\d\.)"
        rf"[{_CLOSING_PUNCTUATION}]*+(?:\[\w{{1,4}}\])*+(?=\s)"
        r")\s*+",
        re.MULTILINE,
    )


@cache
def _compile_final_period() -> re.Pattern[str]:
    not_abbreviation = _build_lookbehinds(f"{_ABBREVIATIONS} art e.g i.e")
    return re.compile(
        rf"\.(?<![ .][A-Z]\.){not_abbreviation}[\"”’)]?(?=\s+[^\sa-z0-9]|[ \t]*\n|\s*\Z)"
    )


def _find_sentence_ends(text: str, *, eager: bool = False) -> dict[int, str]:
    """Map the offset after each sentence's delimiter to that delimiter. A row is one sentence."""
    pattern = _compile_sentence_end(eager=eager)
    ends = {match.end(): match[0] for match in pattern.finditer(text)}
    for row in _REST_OF_ROW.finditer(text):
        start = text.rfind("\n", 0, row.start()) + 1
        if row.end() - start <= _MAX_CHUNK_BYTES:
            for match in pattern.finditer(text, start, row.end()):
                ends.pop(match.end(), None)
        ends[row.end()] = row[1]
    return ends


def _find_thai_clause_ends(text: str) -> dict[int, str]:
    """Map the offset after each space between Thai or Lao letters to it, except in a table row."""
    ends: dict[int, str] = {}
    if _THAI_CLAUSE_END.search(text):
        for line in re.finditer(r"[^\n]+\s*", text):
            if " | " not in line[0]:
                matches = _THAI_CLAUSE_END.finditer(text, line.start(), line.end())
                ends |= {match.end(): match[1] for match in matches}
    return ends


def _split_long_sentence(
    text: str, start: int, end: int, min_chars: int, max_chars: int
) -> Iterator[int]:
    """Yield offsets that split `text[start:end]` into chunks of `min_chars` to `max_chars`."""
    while end - start > 2 * min_chars:
        limit = min(start + max_chars, end - min_chars // 2)
        boundary = _CLAUSE_END.search(text, start + min_chars, limit)
        if end - start <= max_chars and (boundary is None or text.find(" | ", start, end) >= 0):
            return
        for pattern in _FALLBACK_BOUNDARIES:
            boundary = boundary or pattern.search(text, start + 2 * min_chars, limit)
        start = boundary.end() if boundary else limit
        yield start


def _trim_spans(text: str, boundaries: Sequence[int]) -> list[TextSpan]:
    return [
        (first.start(), start + len(text[start:end].rstrip()))
        for start, end in pairwise(boundaries)
        if (first := _NOT_SPACE.search(text, start, end))
    ]
