"""Parse the parts of an overriding sentence: its cues, values, quotations and conditions."""

import re
from collections.abc import Collection, Iterator

from leadline.retrieval.links.mentions import find_mentions
from leadline.text.dates import find_dates
from leadline.text.quantities import find_quantities
from leadline.text.segmentation import find_sentence_spans
from leadline.text.terms import extract_content_terms
from leadline.text.units import QuantityKind

Span = tuple[int, int]
Values = dict[str, set[object]]
"""The values in a text, by kind: "duration", "money", "date", or the noun that a number counts."""

QUOTATION = re.compile(
    r"\"([^\"]{1,3000})\"|“([^“”]{1,3000})”|(?<!\w)['‘]([^'‘’]{1,200})['’](?!\w)"
)
DEFINED_TERM = re.compile(r"[\"“]([^\"”]{1,60})[\"”]\W* (?:shall )?means?\b")
ENUMERATOR = re.compile(r"[#*\s]*(?:\(\w{1,4}\)|(?:[A-Z][.-])?\d[\d.]*\)?|[A-Za-z][.)])\s+")
_PROVISION = "(?:provision|term|clause|section|language|statement|part|period|amount)s?"
_OTHER_TEXT = (
    rf"(?:anything|(?:any|all|every)(?: \w+){{0,2}}? {_PROVISION}|what(?:ever)? |the (?:rest|body)"
    r"|(?:the|all|any) (?:other|contrary|conflicting|preceding|foregoing|earlier) \w+"
    rf"|the {_PROVISION} (?:above|of this agreement|stated|set))"
)
# A phrase that puts its sentence above text that it does not name.
GENERAL_CUE = re.compile(
    (
        r"(?:\b(?:(?:not )?withstanding|notwithstanding|despite|regardless of|irrespective of"
        rf"|in spite of|no matter|(?:instead|in lieu|in place) of) {_OTHER_TEXT}"
        r"|\bwhatever (?:else|is|may|any|the|this)\b"
        rf"|\beven (?:if|where|though) (?:any |an)?other {_PROVISION}"
        r"|\b(?:overrid(?:es?|ing)|supersed(?:es?|ing)|prevail(?:s|ing)? over"
        r"|(?:tak(?:es?|ing) )?(?:precedence|priority) over)"
        rf" (?:anything|everything|(?:any|all|every) (?:other|contrary|conflicting|inconsistent))"
        rf"|\b(?:any(?:thing)? )?(?:contrary {_PROVISION}|other {_PROVISION}|to the contrary)"
        r"[^,.;]{0,60}? notwithstanding"
        r"|\bungeachtet (?:aller |etwaiger )?(?:ander|abweichend|sonstig)|\bnonobstant toute)"
        r"(?:[^,.;:]{0,140}[,:]|[^,.;:]{0,60}(?=\.|\Z)|(?: to the contrary)?)"
    ).replace(" ", r"\s+"),
    re.IGNORECASE,
)
_CHANGE_VERB = (
    "(?:increas|rais|reduc|decreas|extend|shorten|lengthen|lower|chang|revis|amend|adjust|modifi"
    "|modify|vari|mov|postpon|replac|doubl|halv|reset)"
)
# The sentence states that it changes something.
CHANGE_CUE = re.compile(
    r"\b(?:instead|in lieu|in place of|rather than|no longer|(?:shall|will|is|are) now"
    r"|now (?:be|[a-z]+s)|(?:read|construed) as|(?<=, )read|pushed back|brought forward"
    r"|(?:[Tt]his|[Tt]hat) (?:displaces|replaces|supersedes|overrides)|overriding"
    r"|[Hh]enceforth|[Ff]rom now on|[Gg]oing forward"
    r"|and not (?:th|in|by|on|at|\d|[$€£])\w*|(?<=, )not (?:\d|[$€£])\w*"
    rf"|(?:is|are|be|been) (?:hereby |further |now )?(?:{_CHANGE_VERB}(?:ed)?|cut)"
    r"(?= (?:to|by|from|with|until|through)\b)"
    rf"|(?:hereby|agrees? to|parties|[Ww]e|[Aa]mendment) {_CHANGE_VERB}(?:es?|s)?"
    rf"|(?:{_CHANGE_VERB}(?:es?|s)?|rises?|falls?|drops?|go(?:es)? (?:up|down))"
    r" (?:to|from)(?= [^,;]{0,30}\d)|becomes?(?= \S?\d))\b"
)
UNIVERSAL = re.compile(r"\W*(?:all|every|each|any)\b", re.IGNORECASE)
# Phrases that say when or why a change is made, and not what it applies to.
_PREAMBLE = re.compile(
    r"\b(?:(?:with )?effect(?:ive)?(?: (?:as of|from|on))?|as (?:of|from)|^from"
    r"|(?:beginning|starting|commencing)(?: on)?|(?:on|from) and (?:after|from))"
    r" (?:the (?:\w+ ){0,3}?date(?: of this \w+| hereof)?|immediately|[\w\s,/.-]{0,24}?\d{4}),?"
    r"|^[^:]{0,160}\b(?:prevails?|precedence|applies|overridden|as follows)\b[^:]{0,60}:"
    r"|\bwhere(?:ver)? (?:the|this) \w+ (?:says|states|reads|refers to)"
    r"|\bfrom (?:\d{1,2} [A-Z]\w+|[A-Z]\w+ \d{1,2},) \d{4}(?! to\b)"
    r"|^(?:in the event|in case|if|where|to the extent)\b[^,:]{0,80}"
    r"\b(?:inconsisten|conflict|differ)[^,:]{0,80},"
    r"|^[^,.]{0,40}\b(?:notice|note|resolved|minuted|advised) that\b"
    r"|\bfrom the date (?:of this \w+|hereof)"
    r"|\bin (?:return|exchange|consideration) (?:for|of)[^,]*,"
    r"|\bfor (?:the avoidance of doubt|clarity|all purposes|the (?:rest|remainder) of the term),?"
    r"|^.{0,100}?\b(?:the parties|we|it is)(?: \w+){0,3}? (?:agree|acknowledge|confirm)(?:e?d)? "
    r"that\b|^(?:first|second|third|fourth|fifth|finally)(?:ly)?,|\bfrom today\b",
    re.IGNORECASE,
)
_NAMED_CUE = re.compile(
    r"\b(?:and )?(?:notwithstanding|despite|regardless of|irrespective of|in spite of|whatever"
    r"|contrary to"
    r"|by way of derogation from)\b[^,;]{0,80},",
    re.IGNORECASE,
)
_CONDITION = re.compile(
    r"\b(?:(?<!as )if|unless|where|when(?:ever)?|in (?:the |which )?(?:event|case)"
    r"|to the extent|provided"
    r"|so long as|insofar|once|upon|during|while|solely|(?:with respect|in relation|as) to"
    r"|in respect of|as regards|in the(?= first)|(?<!substituted )for"
    r"|(?<=\w )(?:(?<!so )that(?! (?:agreement|section|clause))|which|who))\b"
    r"(?P<phrase>(?: [^\s,;.]+){1,7})",
    re.IGNORECASE,
)
_EXPLICIT_CONDITION = re.compile(
    r"if|unless|whe|in (?:the )?(?:event|case)|to the|provided|so long|during|while|solely"
    r"|[^,;.]{0,80}\b(?:only|alone|solely)\b",
    re.IGNORECASE,
)
_SUBJECT_MODIFIER = re.compile(
    r"\b(?:after|following|before|due to|because of|inside|outside|at|in|from|involving|above"
    r"|over|below) (.+)"
)
_EXTENSION = re.compile(r"\b(?:extended|postponed|shortened|renewed|forward|back) (?:by|for)\b")
_VERB_START = re.compile(
    r"\b(?:shall|will|must|may|can|need|is|are|has|have|does|do|to)\b", re.IGNORECASE
)
_WORD = re.compile(r"[^\W\d_]+")
_GENERIC_TERMS = frozenset(
    extract_content_terms(
        "shall must may need not no only all each every such other same than within after before "
        "under per agreement contract party parties section clause paragraph article schedule "
        "amendment letter hereby herein hereof now new total period time amount rate date number "
        "sum stated set out forth allowed specified referred applicable relevant current days "
        "months years weeks hours least most more less up own also either both off against"
    )
)
_SENTENCE_SIGN = re.compile(r" (?:is|are) .*\.\Z|[\"”]\)\.\Z")
_NEW_TEXT_START = re.compile(r":\s+[\"“]")
MAX_BRIEF_TERMS = 6
# A longer sentence has several provisions, and does not simply displace another.
MAX_PROPOSITION_CHARS = 320
_MAX_HEADING_CHARS = 70
_PREFIX_CHARS = 4


def find_statement_spans(text: str) -> list[Span]:
    """Find the sentences of `text`, each with the number or heading that precedes it."""
    spans: list[Span] = []
    heading_start = None
    for start, end in find_sentence_spans(text):
        first = start if heading_start is None else heading_start
        # New text may start with its own heading: `... to read: "Payment.`
        last_part = _NEW_TEXT_START.split(text[start:end])[-1]
        heading_start = first if is_heading(last_part) else None
        if heading_start is None:
            spans.append((first, end))
    return spans if heading_start is None else [*spans, (heading_start, len(text.rstrip()))]


def is_heading(text: str) -> bool:
    """Return whether `text` is short and has no long word in lowercase, and no table row."""
    if len(text) > _MAX_HEADING_CHARS or "|" in text or ": " in text:
        return False
    if _SENTENCE_SIGN.search(text):
        return False
    return not any(word.islower() and len(word) > 3 for word in _WORD.findall(text))


def extract_proposition(text: str) -> str:
    """Return what `text` provides, on one line, without its number, cue and effective date."""
    text = " ".join(text.split())
    if enumerator := ENUMERATOR.match(text):
        text = text[enumerator.end() :]
    for mention in reversed(find_mentions(text, ())):
        if mention.steps:
            text = f"{text[: mention.start]}Section{text[mention.end :]}"
    for pattern in (_PREAMBLE, GENERAL_CUE, _PREAMBLE, _NAMED_CUE):
        remainder = pattern.sub(" ", text)
        text = remainder if _WORD.search(remainder) else text
    return " ".join(text.split()).lstrip(", ")


def find_values(text: str) -> Values:
    """Find the quantities and dates in `text`, a result of `extract_proposition`."""
    values: Values = {}
    for quantity in find_quantities(text):
        kind: str = quantity.kind
        if quantity.kind is QuantityKind.NUMBER:
            nouns = extract_content_terms(" ".join(text[quantity.end :].split(None, 1)[:1]))
            if not nouns or quantity.text.lower() == "one":
                continue
            kind = nouns[0]
        values.setdefault(kind, set()).add(quantity.base_value)
    for date in find_dates(text, include_years=False):
        values.setdefault("date", set()).add(date.periods)
    if QuantityKind.DURATION in values and (extension := _EXTENSION.search(text)):
        values.setdefault("date", set()).add(extension[0])
    return values


def has_rival_value(values: Values, others: Values) -> bool:
    """Return whether `values` has a new value of a kind that `others` has too."""
    return any(kind in others and values[kind] - others[kind] for kind in values)


def cites_old_value(values: Values, others: Values) -> bool:
    """Return whether `values` has one of `others` beside a new one: "from 8% to 6%"."""
    return any(len(values[kind]) > 1 and values[kind] & others.get(kind, set()) for kind in values)


def extract_subject_terms(text: str) -> set[str]:
    """Return the stems of `text` that can tell one clause's subject from another's."""
    terms = set(extract_content_terms(" ".join(_WORD.findall(text))))
    return {term for term in terms - _GENERIC_TERMS if len(term) > 2 or not term.isascii()}


def is_known_term(term: str, terms: Collection[str]) -> bool:
    """Return whether `terms` has `term` or a cognate: "payment" for "pay"."""
    prefix = term[:_PREFIX_CHARS]
    return term in terms or any(o.startswith(prefix) or term.startswith(o) for o in terms)


def strip_heading(proposition: str) -> str:
    first, separator, rest = proposition.partition(". ")
    return rest if separator and is_heading(first) else proposition


def has_new_condition(
    proposition: str, target_terms: Collection[str], *, is_explicit: bool = False
) -> bool:
    """Return whether `proposition` is limited to a case that its target does not describe.

    With `is_explicit`, a phrase that may only describe the subject, as after "for", does not count.
    """
    for match in _CONDITION.finditer(proposition):
        if is_explicit and not _EXPLICIT_CONDITION.match(proposition, match.start()):
            continue
        # After a preposition, the phrase ends at the main verb. After "if" it has its own verb.
        is_clause = match[0].lower().startswith(("if", "unless", "whe", "provided", "so ", "once"))
        phrase = match["phrase"] if is_clause else _VERB_START.split(match["phrase"])[0]
        if _is_new_phrase(phrase if phrase.strip() else match["phrase"], target_terms):
            return True
    return False


def _is_new_phrase(phrase: str, target_terms: Collection[str]) -> bool:
    terms = extract_subject_terms(phrase)
    new_count = sum(not is_known_term(term, target_terms) for term in terms)
    return new_count > 0 and 2 * new_count >= len(terms)


def has_narrower_subject(proposition: str, target_terms: Collection[str]) -> bool:
    """Return whether `proposition` concerns a subclass, as "rush orders", or another class."""
    statement = strip_heading(proposition)
    head = re.split(r"[\d$€£]", statement)[0]
    subject_terms = extract_subject_terms(_VERB_START.split(head)[0])
    is_definite = UNIVERSAL.match(statement) or statement.lower().startswith("the ")
    is_new_class = subject_terms and not any(is_known_term(t, target_terms) for t in subject_terms)
    if is_new_class and not is_definite:
        return True
    modifier = _SUBJECT_MODIFIER.search(_VERB_START.split(head)[0])
    if modifier and _is_new_phrase(modifier[1], target_terms):
        return True
    return any(
        not is_known_term(adjective, target_terms) and is_known_term(noun, target_terms)
        for adjective, noun in _iter_modifiers(head)
    )


def _iter_modifiers(text: str) -> Iterator[tuple[str, str]]:
    """Yield the stems of each pair of adjacent content words that does not start with a verb."""
    words = ["", *text.split()]
    for previous, first, second in zip(words, words[1:], words[2:], strict=False):
        is_verb = _VERB_START.fullmatch(previous) or previous in ("be", "not", "now", "instead")
        terms = extract_subject_terms(first), extract_subject_terms(second)
        if not is_verb and first[-1].isalpha() and all(terms):
            yield min(terms[0]), min(terms[1])


_BOILERPLATE = re.compile(
    r"^\W*(?:whereas|in witness|now,? therefore|capitali[sz]ed terms|except as|all other"
    r"|(?:by|date|name|title|re|from|to|subject|parties|between):|dear|attention|yours"
    r"|(?:signed|executed) (?:for|by|as|on))|\b(?:counterparts?|countersign|full force"
    r"|ratif(?:y|ied|ies)|confirms?|unchanged|unaffected|not affected|continues? to apply"
    r"|(?:does|do|shall) not (?:alter|change|affect|modify)|no other|are parties to"
    r"|nothing in this amendment"
    r"|entered into|is (?:made|dated|between)|dated (?:as of )?\w+ \w+,? \d|as follows)\b"
    r"|/s/|\bby: "
    r"|^this (?:\w+ ){0,2}(?:amendment|addendum|letter|rider|instrument|order|section,)\b"
    r"(?!.*\b(?:extends|increases|reduces|changes|raises|lowers|shortens)\b)",
    re.IGNORECASE,
)
_RECITAL = re.compile(r"\W*whereas\b", re.IGNORECASE)
_MIN_OPERATIVE_WORDS = 4
_MAX_TITLE_WORDS = 20


def states_quantity(text: str) -> bool:
    """Return whether `text` has an amount or a period outside a recital, even in a table row."""
    proposition = extract_proposition(text)
    kinds = find_values(proposition).keys() - {"date"}
    if kinds.isdisjoint(QuantityKind) and _BOILERPLATE.search(proposition):
        return False  # The number is part of an address or a name.
    has_subject = "Section" in proposition or extract_subject_terms(proposition)
    return bool(kinds and has_subject and not _RECITAL.match(proposition))


def is_operative(text: str) -> bool:
    """Return whether `text` may state a term, unlike a title, a recital or a confirmation."""
    proposition = strip_heading(extract_proposition(text))
    words = proposition.split()
    is_sentence = len(words) >= _MIN_OPERATIVE_WORDS and sum(map(str.islower, words)) > 1
    is_sentence |= proposition.isupper() and len(words) > _MAX_TITLE_WORDS
    return is_sentence and not _BOILERPLATE.search(proposition)
