"""Find the title in the opening of a document, and the number of an amendment or schedule."""

import re
from typing import NamedTuple

from leadline.retrieval.descriptors.types import DocumentKind
from leadline.retrieval.descriptors.vocabulary import classify_title
from leadline.text.numerals import format_number_word

_MAX_TITLE_OFFSET = 1_200
_MAX_REPORT_HEADING_OFFSET = 300
_MAX_TITLE_CHARS = 120
_MAX_FIRST_LINE_WORDS = 10
_MAX_SENTENCE_CASE_WORDS = 5
# A filing's exhibit number says nothing about the document.
_FILING_LABEL = re.compile(r"\b(?:exhibit|ex)\b[\s.-]{0,3}(?:\w{1,3}[.(-]\d\S*|10\b|99\b)", re.I)
_STATUS_LEGEND = re.compile(r"subject to contract|not a contract", re.I)
_UPPER_WORD = r"(?:[A-ZÄÖÜÉ\d][A-ZÄÖÜÉ\d&./'’-]*+(?![a-z])|[&–—#-])"
_TITLE_WORD = (
    r"(?:(?!This\b)[A-ZÄÖÜÉ\d][\w&./'’-]*+|and\b|of\b|to\b|for\b|the\b|zum\b|de\b|au\b|[&–—#-])"
)
# A run of capitals, or one of capitalized words that starts a line or follows "This".
_RESTATED_LINE = re.compile(r"(?im)^[ \t#*]*((?:[\w&]+ ){0,3}restated)[\s#*]*\Z")
_CANDIDATE = re.compile(
    rf"(?<![\w.-])(?=[A-ZÄÖÜÉ]{{4}}){_UPPER_WORD}(?: {{1,2}}{_UPPER_WORD}){{0,16}}"
    rf"|(?:^[ \t#*]*|(?<=This ))(?P<capitalized>{_TITLE_WORD}(?: {{1,2}}{_TITLE_WORD}){{0,16}})",
    re.M,
)
_TITLE_END = re.compile(r"[ *]*(?:$|[(:,]|This\b|(?:is|dated|between|by and)\b)", re.M)
# A line that has only a name and a period before the kind: "Acme Q3 2022 results".
_REPORT_HEADING = re.compile(
    r"^[ \t#*]*(?:(?!(?:The|This|Our|We|See|Read)\b)[a-z]?[A-Z\d&–—-][\w&.,'’-]*:? ){0,7}"
    r"(?i:(?:annual|quarterly|interim|financial) (?:report|results)|form (?:10-[kq]|20-f)"
    r"|(?<=\d )(?:results|earnings))\b",
    re.M,
)
_CONTRACT_WORD = re.compile(r"agreement|contract|minutes|notes|policy|subject:", re.I)
_UPPER_TITLE_END = re.compile(r"(?:(?<=AGREEMENT)|(?<=CONTRACT)) (?!AND|TO|FOR|OF|NO|AMEND|ADDEN)")
# A legend in capitals may run into the title.
_LEGEND = re.compile(r"^.*(?:\bTHIS|\bCOPY|\bVERSION|[A-Z]{4}\.) +")
_ORDINALS = {format_number_word(number, ordinal=True): str(number) for number in range(1, 21)}
_NUMBER = re.compile(
    rf"\b(?P<ordinal>{'|'.join(_ORDINALS)}|\d+(?:st|nd|rd|th))\b"
    r"|(?:amendment|addendum|modification|order|schedule|annex|appendix|attachment|exhibit|work"
    r"|sow|nachtrag|avenant|anlage)\s*(?:n[or]\.?|number|#)?\s*"
    r"(?P<label>\d{1,3}|(?<=\s)(?:[a-z]|[ivx]{2,4}))\b",
    re.I,
)


class Title(NamedTuple):
    """`end` is the title's end offset in the opening."""

    text: str | None = None
    kind: DocumentKind | None = None
    end: int = 0


def find_title(opening: str) -> Title:
    """Find the first heading that names a kind of document, or else a short first line."""
    head = opening[:_MAX_TITLE_OFFSET]
    head = _FILING_LABEL.sub(lambda label: "\n" * len(label[0]), head)
    head = _STATUS_LEGEND.sub(lambda legend: " " * len(legend[0]), head)
    if report := _REPORT_HEADING.search(head, 0, _MAX_REPORT_HEADING_OFFSET):
        line = head[report.start() :].lstrip().partition("\n")[0].partition(". ")[0]
        text = line.strip(" \t#*.")[:_MAX_TITLE_CHARS]
        if not _CONTRACT_WORD.search(head, 0, report.start() + len(line)):
            return Title(text, DocumentKind.REPORT, report.end())
    first_line = head.lstrip().partition("\n")[0]
    text = first_line.strip(" \t#*=")
    is_heading = 0 < len(text.split()) <= _MAX_FIRST_LINE_WORDS and len(text) <= _MAX_TITLE_CHARS
    is_heading = is_heading and text[0].isalpha() and (text[-1].isalnum() or text[-1] == ")")
    is_heading = is_heading and text.split()[-1] not in ("the", "of", "and", "to", "for")
    fallback = (
        Title(text, None, head.index(first_line) + len(first_line)) if is_heading else Title()
    )
    is_phrase = len(text.split()) <= _MAX_SENTENCE_CASE_WORDS or text.split()[-1][0].isupper()
    label, colon, _ = text.partition(":")
    is_phrase &= not colon or " " in label  # "Agreement: ..." is a field, and no title.
    kind = classify_title(label) if is_heading and is_phrase else None
    if kind and not re.fullmatch(r"(?i)exhibit \d+", text):
        return fallback._replace(kind=kind)
    for match in _CANDIDATE.finditer(head):
        text = match["capitalized"] or match[0]
        if match["capitalized"] and not _TITLE_END.match(head, match.end()):
            continue
        text = _UPPER_TITLE_END.split(_LEGEND.sub("", text))[0]
        kind = None if re.fullmatch(r"(?i)exhibit(?: \d+)?", text) else classify_title(text)
        if not kind or not _is_title_position(head, match, kind):
            continue
        if prefix := _RESTATED_LINE.search(head, 0, match.start()):
            text = f"{prefix[1]} {text}"
        return Title(" ".join(text.split())[:_MAX_TITLE_CHARS], kind, match.end())
    return fallback


def _is_title_position(head: str, match: re.Match[str], kind: DocumentKind) -> bool:
    """Reject a numbered heading, a label, and a heading or a mention that follows prose."""
    before, text = head[: match.start()], match[0].lstrip(" \t#*")
    if re.match(r"\d+\.", text) or head[match.end() : match.end() + 1] == ":":
        return False
    if before.endswith("This ") or text.startswith("THIS "):
        return kind.is_contractual
    is_line_start = not before.rpartition("\n")[2].strip(" #*")
    if kind is DocumentKind.AGREEMENT and text.isupper() and " " in text:
        return is_line_start or not before.rstrip()[-1:].islower() or "version" in before.lower()
    return is_line_start and not re.search(r"[a-z]{3}\.\s", before)


def parse_number(title: str) -> str | None:
    """Return "2" for "Second Amendment" or "Amendment No. 2", and "B" for "Schedule B"."""
    if not (match := _NUMBER.search(title)):
        return None
    if ordinal := match["ordinal"]:
        return _ORDINALS.get(ordinal.lower(), ordinal[:-2])
    return match["label"].upper().lstrip("0") or None
