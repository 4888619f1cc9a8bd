"""Terms that a chunk implies and does not spell: normalized dates, and abbreviations' other forms.

They come from the chunk's own document, so no other file's text can affect a match.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from leadline.text.abbreviations import SHORT_FORM_PATTERN, find_abbreviations
from leadline.text.dates import DatePrecision, Period, detect_day_first, find_dates
from leadline.text.segmentation import TextSpan
from leadline.text.terms import TermEncoder, pack_term_ids

_TERM_BYTES = 4


def format_period_term(period: Period) -> str:
    """Return the term for `period`. A fiscal year has that of its number, as in a column header."""
    is_year = period.precision in (DatePrecision.YEAR, DatePrecision.FISCAL_YEAR)
    return str(period.year) if is_year else f"@{period.format_iso()}"


def iter_date_terms(text: str) -> Iterator[tuple[int, bytes]]:
    """Yield each date's offset, and the packed terms of it and of the periods that contain it."""
    mentions = find_dates(text, include_years=False)
    if any(mention.period is None for mention in mentions):
        mentions = find_dates(text, day_first=detect_day_first(text), include_years=False)
    for mention in mentions:
        terms = []
        for period in mention.periods:
            year, month, day = period.year, period.month, period.day
            terms.append(format_period_term(period))
            if year and month:
                terms += [f"@{year}-{month:02}", f"@{year}-Q{(month + 2) // 3}"]
                terms += [f"@--{month:02}-{day:02}"] if day else []
            terms += [str(year)] if year else []
        unspelled = [term for term in dict.fromkeys(terms) if term not in mention.text.split()]
        yield mention.start, pack_term_ids(unspelled)


def add_implied_terms(
    text: str, spans: Sequence[TextSpan], chunk_terms: Sequence[bytes], encoder: TermEncoder
) -> list[bytes]:
    """Return `chunk_terms`, the packed terms of each of `spans`, with those that it implies."""
    starts = [start for start, _ in spans]
    long_forms = {
        short: encoder.encode_text(long) for short, long in find_abbreviations(text).items()
    }
    by_offset = list(iter_date_terms(text))
    for match in SHORT_FORM_PATTERN.finditer(text) if long_forms else ():
        if long_form := long_forms.get(match[0].removesuffix("s")):
            by_offset.append((match.start(), long_form))
    additions = [(bisect_right(starts, offset) - 1, terms) for offset, terms in by_offset]

    joined_terms, term_ends = b"".join(chunk_terms), list(accumulate(map(len, chunk_terms)))
    for short_form, long_form in long_forms.items():
        offset = -1
        while long_form and (offset := joined_terms.find(long_form, offset + 1)) >= 0:
            if offset % _TERM_BYTES == 0:
                additions.append((bisect_right(term_ends, offset), encoder[short_form]))
    extended = list(chunk_terms)
    for index, terms in dict.fromkeys(additions):
        extended[index] += terms
    return extended
