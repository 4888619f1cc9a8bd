"""Find the parties in the opening or signature block of a document, and a report's company."""

import re
from collections.abc import Iterable, Iterator

from leadline.retrieval.descriptors.types import Party
from leadline.retrieval.descriptors.vocabulary import (
    LEGAL_FORMS,
    get_word_kind,
    is_role,
    parse_word_set,
    split_core_words,
    split_name_words,
)

_MAX_PARTIES = 12
_MAX_NAME_WORDS = 8
_MAX_TITLE_NAME_WORDS = 4
_MAX_DESCRIPTION_CHARS = 450
_MIN_WRAPPED_LINE_CHARS = 55
_LEGAL_FORM = re.compile(
    r"(?<=[ ,\n])(?:(?i:inc|incorporated|corp|l\.?l\.?[cp]|ltd|plc|pllc|gmbh|s\.?a\.?r\.?l)"
    r"|Corporation|CORPORATION|Company|COMPANY|Limited|LIMITED|Cooperative|COOPERATIVE|C[Oo]\."
    r"|L\.?P|S\.?A\.?S|S\.?A|S\.?[Rr]\.?[Ll]|S\.?[Pp]\.?A|[BN]\.?V(?! \d)|N\.A|AG|AB|SE|Oyj?|ApS)"
    r"(?![\w-]|\s+(?i:liability|partnership))(?<!Liability Company)\.?"
)
_TOKEN = re.compile(r"\S+")
_NAME_TOKEN = re.compile(r"\(?(?:[^\W_]|&)[\w&.'’+!/-]*\)?")
_CONNECTORS = parse_word_set("of & de du von der")
_BOUNDARY_WORDS = parse_word_set(
    "a an and among amongst between by with this that to from for whereas version copy dated is "
    "in on at as its if each said such re dear signed executed confidential subject page name "
    "title date attention attn form und zwischen entre et"
)
# The positions at which a preamble introduces a party, which may have no legal form.
_PARTY_INTRODUCTION = re.compile(
    r"(?i:\b(?:between|among(?:st)?|parties(?=\**:)))[\s:*]*(?:\(\w\)\s*)?"
    r"|(?:^|(?<=\n\n))(?=(?:[A-Z&][\w.]* ){1,5}\((?:the )?[\"“])"
)
_NEXT_PARTY = re.compile(
    r"(?:[),;:\d]\s*|\n\s*)(?i:and)\b:?\s*(?:\(\w\)\s*)?|\([2-5b-e]\)\s+"
    r"|\sand\s+(?=(?:[A-Z][\w.]*,?\s){2,4}\(hereinafter)"
)
_CONJUNCTION = re.compile(r"\s+(?i:and)\s+")
_LABELED_LINE = re.compile(r"^[ \t*|-]*([A-Za-z]{4,14})\**(?::\**| \|)[ \t]+", re.M)
_DEFINED_TERMS = re.compile(r"\(([^()]{0,120}[\"“”'‘„][^()]{0,120})\)")
_QUOTED = re.compile(r"(?:[\"“„‘]|'')([^\"“”„]{2,40}?)[,.]?(?:[\"”“]|’(?!\w))")
_ROLE_CLAUSE = re.compile(r",? as (?:the )?([A-Z][a-z]+)")
_TITLE_COMPANY = re.compile(
    r"(?P<before>.*?)\W*\b(?:\d{4}|fy\s?\d+|[qh]\d|fiscal|annual|quarterly|interim|financial|form)\b"
    r"(?:.*\bof (?!the\b)(?P<after>[^\d]+?)(?: for\b.*| \d.*)?$)?",
    re.I,
)
_REGISTRANT = re.compile(r"([^\n|]{2,100}?)[\s|_-]{0,200}\(\s*exact name of", re.I)
_TICKER = re.compile(
    r"(?i:trading\s+symbol)[^$]{0,300}?(?i:stock|shares)[^|\n]{0,100}\| ?([A-Za-z.]{1,6}) ?\|"
    r"|(?i:trading\s+symbol).{0,300}?(?i:stock|shares)[^\n]{0,100}?[\s|]([A-Z][A-Za-z]?[A-Z.]{1,4})\s"
    r"|\b(?:NYSE|(?i:nasdaq)|LSE|TSX|ASX|(?i:ticker))\s?:\s?([A-Z.]{1,6})\b",
    re.S,
)


def find_parties(opening: str, signature_block: str = "") -> tuple[Party, ...]:
    """Find the parties that `opening` introduces, and the organizations that sign."""
    organizations = dict(_iter_organization_spans(opening))
    spans = organizations | {
        start: end
        for start, end in _iter_introduced_spans(opening)
        if not any(start < other_end and other < end for other, other_end in organizations.items())
    }
    starts = sorted(spans)
    parties = [
        _build_party(opening[start : spans[start]], opening[spans[start] : next_start])
        for start, next_start in zip(starts, [*starts[1:], len(opening)], strict=False)
    ]
    parties += _iter_labeled_parties(opening)
    # In a signature block, the preceding signer's job title may run into a known name.
    known = [" ".join(split_core_words(party.name)) for party in parties]
    for start, end in _iter_organization_spans(signature_block):
        name = " ".join(signature_block[start:end].split())
        if not " ".join(split_core_words(name)).endswith(tuple(known)):
            parties.append(Party(name))
            known.append(" ".join(split_core_words(name)))
    return _merge_parties(parties)


def find_company(opening: str, title_chars: int) -> tuple[Party, ...]:
    """Find the registrant of a filing, or else the organizations in the first `title_chars`."""
    registrant = "exact name of" in opening.lower() and _REGISTRANT.search(opening)
    names = [registrant[1].strip(" *#")] if registrant else []
    names = names or [opening[a:b] for a, b in _iter_organization_spans(opening[:title_chars])]
    if not (parties := _merge_parties([*(Party(" ".join(name.split())) for name in names)])):
        labeled = _iter_labeled_parties(opening[:title_chars])
        return _merge_parties(labeled) or _find_title_company(opening[:title_chars])
    if match := _TICKER.search(opening):
        return Party(parties[0].name, ticker=match[match.lastindex or 0].upper()), *parties[1:]
    return parties


def _find_title_company(head: str) -> tuple[Party, ...]:
    """Find a name without a legal form in the first line: "Oscorp 2022 Annual Report"."""
    first_line = head.lstrip(" \t\n#*").partition("\n")[0]
    match = _TITLE_COMPANY.match(first_line)
    name = (match["before"] or match["after"] or "").strip(" ,:–—-") if match else ""
    words = split_name_words(name)
    is_name = 0 < len(words) <= _MAX_TITLE_NAME_WORDS and _match_name(name, 0) == len(name)
    return (Party(name),) if is_name and not all(map(is_role, words)) else ()


def _is_name_token(token: str) -> bool:
    word = token.strip("().").lower()
    return bool(
        _NAME_TOKEN.fullmatch(token)
        and (token != token.lower() or token[0].isdigit() or ".com" in token)
        and word not in _BOUNDARY_WORDS
        and not (get_word_kind(word) or token.endswith(("'s", "’s")))
    )


def _has_line_break(text: str, start: int, end: int) -> bool:
    """Return whether the gap `start:end` ends a line that was not merely wrapped."""
    if "\n" not in (gap := text[start:end]):
        return False
    is_short = start - text.rfind("\n", 0, start) < _MIN_WRAPPED_LINE_CHARS
    return is_short or gap.count("\n") > 1


def _iter_organization_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the names that end in a legal form. "Co., Ltd." yields the same start twice."""
    for form in _LEGAL_FORM.finditer(text):
        start, words, previous = form.start(), list[str](), ""
        tokens = list(_TOKEN.finditer(text, max(0, start - 160), start))
        for token in reversed(tokens[-_MAX_NAME_WORDS:]):
            previous = token[0] if words else token[0].removesuffix(",")
            is_form = "".join(split_name_words(previous)) in LEGAL_FORMS
            is_sentence_end = previous.endswith(".") and len(previous) > 4 and not is_form
            is_number = previous[:1].isdigit() and not previous.isalnum()
            if (
                _has_line_break(text, token.end(), start)
                or not (_is_name_token(previous) or (words and previous.lower() in _CONNECTORS))
                or (words and (is_form or is_sentence_end or is_number))
                or re.fullmatch(r"\(\w\)|\d{4,}" if words[1:] else r"\(\w\)", previous)
            ):
                break
            start = token.start()
            words += [] if is_form else [previous.lower()]
            if previous.lower() == "the":
                break
        if words and words[-1] in _CONNECTORS:
            start = text.index(text[start:].split(None, 2)[1], start + len(words.pop()))
        is_description = previous.lower() in ("a", "an") and form[0][:3].lower() in ("cor", "com")
        if set(words) - {"the"} and not is_description:
            yield start, form.end()


def _match_name(text: str, start: int) -> int:
    """Return the end of the capitalized name at `start`, or `start` if there is none."""
    end = gap_start = start
    for index, token in enumerate(_TOKEN.finditer(text, start, start + 160)):
        word = token[0].rstrip(",;:")
        if index and _has_line_break(text, gap_start, token.start()):
            break
        gap_start = token.end()
        if word.lower() in (_CONNECTORS if end > start else ("the",)):
            continue
        if index > _MAX_NAME_WORDS or word.startswith("(") or not _is_name_token(word):
            break
        if word[0].isdigit() and word.isdigit():
            break
        is_sentence_end = word.endswith(".") and len(word) > 4
        end = token.start() + len(word) - is_sentence_end
        if word != token[0] or is_sentence_end:
            break
    return end


def _iter_introduced_spans(text: str) -> Iterator[tuple[int, int]]:
    for introduction in _PARTY_INTRODUCTION.finditer(text):
        start = introduction.end()
        end = _match_name(text, start)
        following = [match.end() for match in _NEXT_PARTY.finditer(text, start, start + 900)]
        if conjunction := _CONJUNCTION.match(text, end):
            following.append(conjunction.end())
        for position in (start, *following):
            words = split_name_words(text[position : (end := _match_name(text, position))])
            if words and not all(word == "the" or is_role(word) for word in words):
                yield position, end


def _iter_labeled_parties(text: str) -> Iterator[Party]:
    """Yield the parties of lines such as "Customer: Acme"."""
    for label in _LABELED_LINE.finditer(text):
        is_party_role = is_role(label[1].lower()) and label[1].lower() != "parties"
        if is_party_role and (end := _match_name(text, label.end())) > label.end():
            yield Party(" ".join(text[label.end() : end].split()), role=label[1].title())


def _build_party(name: str, description: str) -> Party:
    short_names, roles = [], []
    description = " ".join(description[:_MAX_DESCRIPTION_CHARS].split())
    if role_clause := _ROLE_CLAUSE.match(description):
        roles.append(role_clause[1])
    if defined := _DEFINED_TERMS.search(description):
        for quoted in _QUOTED.finditer(defined[1]):
            term = quoted[1].strip().removeprefix("the ")
            words = split_name_words(term)
            if not words or words[-1] in ("date", "party", "parties") or get_word_kind(words[-1]):
                continue
            has_article = defined[1][: quoted.start(1)].lower().rstrip('"“ ').endswith("the")
            is_own_word = words[0] in split_core_words(name) and not is_role(words[0])
            if is_own_word or not (has_article or is_role(words[-1])):
                short_names.append(term)
            else:
                roles.append(term)
    name = " ".join(name.split()).removeprefix("the ")
    return Party(name, tuple(short_names), next(iter(roles), None))


def _merge_parties(parties: Iterable[Party]) -> tuple[Party, ...]:
    merged: dict[tuple[str, ...], Party] = {}
    for party in parties:
        key = tuple(split_core_words(party.name))
        first = merged.get(key, party)
        name = party.name if first.name.isupper() and not party.name.isupper() else first.name
        short_names = tuple(dict.fromkeys(first.short_names + party.short_names))
        merged[key] = Party(name, short_names, first.role or party.role)
    return tuple(party for key, party in merged.items() if key)[:_MAX_PARTIES]
