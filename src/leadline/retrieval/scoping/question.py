"""The words of a question, and the grammatical position of a name among them."""

import re
from collections.abc import Collection, Iterable
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from leadline.retrieval.descriptors.types import DocumentKind
from leadline.retrieval.descriptors.vocabulary import (
    LEGAL_FORMS,
    get_word_kind,
    is_role,
    parse_word_set,
    split_name_words,
)
from leadline.text.dates import MONTH_NUMBERS
from leadline.text.languages import ENGLISH, STOP_WORDS, get_stop_words, select_language
from leadline.text.terms import split_words

_TOKEN = re.compile(
    r"10-[KQkq]\b|20-F\b|(?:[^\W\d_]\.){2,}|[^\W_]+(?P<possessive>['’][sS]?(?!\w))?"
)
_MAX_TITLE_WORDS = 4
_AUXILIARIES = parse_word_set("is was are were do does did has had have will would can must")
UNAMBIGUOUS_FORMS = parse_word_set("inc corp llc llp lp ltd plc gmbh")
_DETERMINERS = parse_word_set("the our their its this that a an my your in under")
_COORDINATORS = parse_word_set("and or vs versus than compare compared und oder et ou y o")
_REPORTING_VERBS = parse_word_set("have report earn make spend pay employ own hold generate sell")
_IMPERATIVES = parse_word_set(
    "summarise summarize describe explain show tell give list find calculate state outline "
    "identify provide extract compute analyse analyze"
)
_REQUEST_WORDS = _IMPERATIVES | parse_word_set(
    "say says said states contain contains cover covers happen happened summary overview compare "
    "please under according document documents file files page pages during all both each between "
    "regarding concerning"
)
_DOCUMENT_WORDS = parse_word_set("agreement agreements contract contracts msa report reports")
# These usually name a clause's subject: "Acme's invoices", "Acme's payment schedule".
_AMBIGUOUS_NOUNS = parse_word_set("license licence schedule sla supplement modification variation")
# These precede "agreement" or "report" in a title, and are capitalized there.
_SUBJECT_WORDS = parse_word_set(
    "master main base original new old current latest previous final draft signed annual quarterly "
    "monthly fiscal form service supply sale purchase license licence lease rental loan credit "
    "framework merger stock share asset data software cloud saas ip it hr us uk eu oem escrow "
    "transfer joint venture work job office support mutual non first second third fourth last "
    "trademark patent copyright franchise alliance research pledge mortgage energy power audit "
    "french dutch swiss thai monday tuesday wednesday thursday friday saturday sunday today year "
    "yesterday tomorrow everyone women men children people"
)
_COMMON_ENDINGS = ("tion", "sion", "ment", "ing", "ity", "ship", "ance", "ence", "ure", "cy", "ed")
_NATIONALITY_ENDINGS = ("ese", "ish", "ian", "ican", "erman", "ean")

Replacement = tuple[int, int, str]
"""A span of a question, and the text that takes its place in a query."""


class Token(NamedTuple):
    """`word` is normalized. `end` includes a possessive ending, which `text` does not."""

    word: str
    text: str
    start: int
    end: int
    is_possessive: bool
    is_sentence_start: bool

    @property
    def is_capitalized(self) -> bool:
        return self.text != self.text.lower()


class Position(Enum):
    """How a question uses a name."""

    DOCUMENT = auto()  # "the Acme agreement", "the contract with Acme"
    SUBJECT = auto()  # "What was Acme's ...", "did Acme have"
    OTHER = auto()


class NameUse(NamedTuple):
    """The tokens `first:end` of a name, and the kind and title words of a document so named."""

    first: int
    end: int
    position: Position
    kind: DocumentKind | None = None
    title_range: range = range(0)

    def may_name(self, kind: DocumentKind | None) -> bool:
        """Return whether a document of `kind` may be meant. A contract has its amendments."""
        if not (kind and self.kind):
            return True
        return kind is self.kind or (kind.is_contractual and self.kind.is_contractual)


def is_function_word(word: str) -> bool:
    return word in get_stop_words(ENGLISH) or word in _REQUEST_WORDS or word in _AUXILIARIES


def is_generic_word(word: str) -> bool:
    """Return whether `word` is capitalized in questions although it names no party."""
    return bool(
        is_function_word(word)
        or is_role(word)
        or get_word_kind(word)
        or not _SUBJECT_WORDS.isdisjoint((word, word.removesuffix("s")))
        or (word in MONTH_NUMBERS and len(word) > 2)
        or re.fullmatch(r"(?:fy|[qh])?\d*", word)
    )


def _get_noun_kind(word: str) -> DocumentKind | None:
    """Return the kind of contract or report that `word` names in a question."""
    kind = None if word.removesuffix("s") in _AMBIGUOUS_NOUNS else get_word_kind(word)
    return kind if kind and kind.has_parties else None


def has_common_ending(word: str) -> bool:
    return word.removesuffix("s").endswith(_COMMON_ENDINGS) or word.endswith(_NATIONALITY_ENDINGS)


def list_content_words(text: str) -> list[str]:
    """List the words of `text` that say what to look for, and not where or how."""
    words = dict.fromkeys(split_words(text))
    return [word for word in words if not (is_function_word(word) or word in _DOCUMENT_WORDS)]


class Question:
    """A question, split into tokens."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens: list[Token] = []
        for match in _TOKEN.finditer(text):
            bare = match[0].removesuffix(match["possessive"] or "")
            gap = text[self.tokens[-1].end : match.start()] if self.tokens else ". "
            is_start = bool(re.search(r"[.?!:]\s|\n", gap))
            word = "".join(split_name_words(bare))
            self.tokens.append(Token(word, bare, *match.span(), bare != match[0], is_start))

    @cached_property
    def is_english(self) -> bool:
        words = [token.text.lower() for token in self.tokens]
        return select_language(words, [ENGLISH, *STOP_WORDS]) == ENGLISH

    def get_word(self, index: int) -> str:
        return self.tokens[index].word if 0 <= index < len(self.tokens) else ""

    def find_tokens(self, spans: Collection[tuple[int, int]]) -> set[int]:
        tokens = enumerate(self.tokens)
        return {i for i, token in tokens if any(start <= token.start < end for start, end in spans)}

    def get_span(self, first: int, end: int) -> tuple[int, int]:
        return self.tokens[first].start, self.tokens[end - 1].end

    def get_name(self, first: int, end: int) -> str:
        last = self.tokens[end - 1]
        return self.text[self.tokens[first].start : last.start + len(last.text)]

    def continues_name(self, index: int) -> bool:
        """Return whether the token at `index` is capitalized, and joined to the previous one."""
        if not 0 < index < len(self.tokens) or self.tokens[index - 1].is_possessive:
            return False
        return self.tokens[index].is_capitalized and self._get_gap(index) in ("", "-", "&")

    def skip_legal_form(self, end: int) -> int:
        """Skip "Inc." or "Company" at the token `end`, but not the word of "insurance company"."""
        while self.get_word(end) in LEGAL_FORMS and not self.tokens[end - 1].is_possessive:
            if not (self.tokens[end].is_capitalized or self.get_word(end) in UNAMBIGUOUS_FORMS):
                break
            end += 1
        return end

    def classify_use(self, first: int, end: int) -> NameUse:
        if use := self._match_following_noun(first, end) or self._match_preceding_noun(first, end):
            return use
        previous = self.get_word(first - 1)
        is_subject = previous in _AUXILIARIES | _IMPERATIVES or previous in ("of", "me", "about")
        if self.is_possessive(end) and (is_subject or self.tokens[first].is_sentence_start):
            return NameUse(first, end, Position.SUBJECT)
        is_reporting = previous in ("did", "does") and self.get_word(end) in _REPORTING_VERBS
        return NameUse(first, end, Position.SUBJECT if is_reporting else Position.OTHER)

    def _match_following_noun(self, first: int, end: int) -> NameUse | None:
        """Match "the Acme supply agreement", but not the verb of "did Acme report"."""
        if self.get_word(first - 1) in _AUXILIARIES and not self.is_possessive(end):
            return None
        # In "when Acme breaches service contracts", the words before the noun are no title.
        previous = self.get_word(first - 1)
        has_determiner = previous in _DETERMINERS or previous.isdigit() or self.is_possessive(end)
        has_determiner |= self.tokens[first].is_sentence_start
        for index in range(end, min(end + _MAX_TITLE_WORDS + 1, len(self.tokens))):
            word, gap = self.get_word(index), self._get_gap(index)
            if is_function_word(word) or gap not in ("", "-", "&", "."):
                break
            if (kind := _get_noun_kind(word)) and (index == end or has_determiner):
                stop = index + 1 + (_get_noun_kind(self.get_word(index + 1)) is kind)
                return NameUse(first, end, Position.DOCUMENT, kind, range(end, stop))
        return None

    def _match_preceding_noun(self, first: int, end: int) -> NameUse | None:
        """Match "the supply agreement with Acme", and both names after "between"."""
        before = first - 1 - (self.get_word(first - 1) == "the")
        if self.get_word(before) == "and":
            earlier = range(before - 2, before - 2 - 2 * _MAX_TITLE_WORDS, -1)
            before = next((index for index in earlier if self.get_word(index) == "between"), -1)
        kind = _get_noun_kind(self.get_word(before - 1))
        if not kind or self.get_word(before) not in ("with", "between", "mit", "avec"):
            return None
        start = before - 1
        while start > before - _MAX_TITLE_WORDS and self._is_title_word(start - 1):
            start -= 1
        return NameUse(first, end, Position.DOCUMENT, kind, range(start, before))

    def is_topic(self, use: NameUse) -> bool:
        """Return whether the question opens with the name, as in "For Acme, who pays?"."""
        is_fronted = use.first == 1 and self.get_word(0) in ("for", "regarding", "concerning")
        return (
            is_fronted and use.end < len(self.tokens) and self._get_gap(use.end)[-1:] in (":", ",")
        )

    def are_coordinated(self, left: NameUse, right: NameUse) -> bool:
        """Return whether two names are alternatives, and not the two sides of one contract."""
        words = [token.word for token in self.tokens[left.end : right.first]]
        if words == ["and"] and self.get_word(left.first - 1) == "between":
            return any(t.word.startswith(("differ", "compar")) for t in self.tokens[: left.first])
        is_comparison = self.get_word(0) == "compare"
        return is_comparison or not _COORDINATORS.isdisjoint(words) or not words

    def asks_across_documents(self) -> bool:
        """Return whether it asks which documents have something: "Which contracts name Acme?"."""
        return any(
            (get_word_kind(token.word) or token.word in ("documents", "files"))
            and token.word.endswith("s")
            and self.get_word(index - 1) in ("which", "what", "all", "any", "many", "other")
            for index, token in enumerate(self.tokens)
        ) or any(token.word.startswith("mention") for token in self.tokens)

    def replace_spans(self, replacements: Iterable[Replacement]) -> str:
        parts, position = [], 0
        for start, end, replacement in sorted(replacements):
            parts += [self.text[position:start], replacement if start >= position else ""]
            position = max(position, end)
        return " ".join("".join([*parts, self.text[position:]]).split())

    def _get_gap(self, index: int) -> str:
        return self.text[self.tokens[index - 1].end : self.tokens[index].start].strip()

    def is_possessive(self, end: int) -> bool:
        return self.tokens[end - 1].is_possessive

    def _is_title_word(self, index: int) -> bool:
        word = self.get_word(index)
        return bool(word) and not (is_function_word(word) or self.tokens[index].is_possessive)
