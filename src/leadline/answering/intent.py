"""Find what a question asks for: its kind from the router, and its topic, unit and sections."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from leadline.answering.router import DOCUMENT_NOUN, TEXT_NOUN, IntentKind, predict_intent_kind
from leadline.core.document import Passage
from leadline.text.languages import STOP_WORDS, get_stop_words, select_language
from leadline.text.numerals import SMALL_NUMBER_WORDS, TENS_WORDS
from leadline.text.segmentation import split_sentences
from leadline.text.terms import extract_content_terms, extract_terms

CountUnit = Literal["item", "occasion", "document", "page", "section"]

_MAX_QUESTION_CHARS = 1_000
_MIN_TOPIC_OVERLAP = 2 / 3
_MIN_INSTANCE_COUNT = 3

# The patterns form a plural by appending "s", so they list the stem of each irregular one.
_IRREGULAR_PLURALS = {"annex": "annexes", "appendix": "appendices", "policy": "policies"}
_SINGULAR_BY_STEM = {plural[:-1]: singular for singular, plural in _IRREGULAR_PLURALS.items()}

_SECTION = r"(?:clause|section|chapter|article|recital|schedule|annexe|annex|appendice|appendix)"
_TEXT = f"{TEXT_NOUN}s?"
_DETERMINER = r"(?:th(?:e|is|ese|ose)|my|our|both|all)"
_TEXT_PHRASE = rf"{_DETERMINER} (?:(?!the |of |in )[\w-]+ ){{0,2}}{_TEXT}\b"
_REQUEST_VERB = (
    r"(?:give|get|show|tell|write|make|create|build|draft|draw up|prepare|produce|provide|compile"
    r"|generate|put together|i(?: need| want|'d like| would like)|(?:can|could) i (?:get|have))"
    r"(?: me| us)?"
)
_MENTION_VERB = (
    r"(?:mentioned|named|listed|cited|referenced|referred to|quoted|discussed|defined|logged"
    r"|appears?|come up|shows? up)"
)
_CORPUS_SCOPE = (
    rf"(?:(?:across|throughout|anywhere in) (?:all (?:of )?)?(?:{_TEXT_PHRASE}|{_TEXT}\b)"
    rf"|(?:in|of|from) (?:all|each|every|any)(?: of)?(?: the| these| our| my)? {_TEXT}\b"
    rf"|(?:in|of|from) (?:the|this) (?:whole|entire|full) {_TEXT}\b)"
)
_REVIEW_VERB = (
    r"(?:explain|describe|review|analy[sz]e|brief me on|go (?:through|over)"
    r"|(?:walk|take|talk|run) (?:me|us) through)"
)
_SUMMARY_NOUN = r"(?:summary|overview|synopsis|rundown|digest|recap|outline|timeline|abstract|gist)"
# An amount in these units is stated in the text, and never found by counting mentions.
_MEASUREMENT_UNIT = (
    r"(?:second|minute|hour|day|night|week|month|year|decade|centurie|dollar|euro|pound|cent|point"
    r"|percent|share|unit|mile|(?:kilo|centi|milli)?(?:met(?:re|er)|gram|lit(?:re|er))|kilo|ton"
    r"|tonne|acre|hectare|degree|inche|calorie|watt|byte|token|word|million|billion|thousand)s"
)


_AMBIGUOUS_COUNT = (
    rf"\bhow many (?!(?:[\w-]+ )?{_MEASUREMENT_UNIT}\b)(?:different |distinct |separate |unique )?"
    r"(?:[\w-]+ ){0,2}?([\w-]+[^\Wsu]s|people|children|men|women)\b(?!['’])"
    r"(?!.{0,100}\b(?:must|may|can|shall|should|will|allowed|required|needed|permitted|per)\b)"
)
_TEXT_REFERENCE = (
    rf"\b(?:{_TEXT}|(?:{_SECTION}|page)s|{_MENTION_VERB}|mentions?|occur\w*|references|these"
    r"|word|term|phrase|across|throughout)\b"
)
_QUANTIFIER = (
    r"\b(?:how many|number of|which|what|count|list|all|every|each|any)"
    r"(?: of)?(?: the| these| those| our| my)?(?: [\w-]+ed| different)? "
)
_UNIT_PATTERNS: dict[CountUnit, str] = {
    "occasion": (
        r"\b(how (?:many times|often|frequently)|mentions of|occurrences?|references to"
        r"|(?:every|each) (?:time|mention|reference)|wie oft|de fois|veces)\b|(?:多少|几|幾)次"
    ),
    "document": rf"{_QUANTIFIER}({DOCUMENT_NOUN})s?\b",
    "page": rf"{_QUANTIFIER}(page)s?\b",
    "section": rf"{_QUANTIFIER}({_SECTION})s?\b",
}
_QUOTED = r"(?:[\"“„«]([^\"“”«»]{1,80})[\"”“»]|(?<!\w)['‘]([^'‘’]{1,80})['’](?!\w))"
_LITERAL = (
    rf"\bthe (?:word|term|phrase|name) (?:{_QUOTED}|([\w-]+)(?= (?:appear|occur|is|used|mentioned"
    rf"|come|show|in)|\W*$))|(?:(?:times|often) (?:is|does|do|are)|s of) {_QUOTED}"
    r"|(?:times|often) (?:is|does) ((?-i:[A-Z][\w.-]* ){1,4})(?=(?:mentioned|named|appear)"
    rf"(?:\W*$| in {_TEXT_PHRASE}\W*$))"
)
_SECTION_REFERENCE = re.compile(
    rf"\b({_SECTION}|part|page)s? "
    r"((?:\d+(?:\.\d+)*|(?-i:[IVX]+|[A-Z]))\b(?: ?(?:,|and|to|with|-|–) ?\d+(?:\.\d+)*){0,20})",
    re.IGNORECASE,
)
_SECTION_SCOPE = re.compile(rf"\b(?:in|under|from|on) {_SECTION_REFERENCE.pattern}", re.IGNORECASE)
_INSTRUCTION_WORDS = re.compile(
    r"总结|總結|概括|列出|所有|[这這]份?文[件档]"
    r"|\b(?:in|to|into) \w+ (?:\w+ )?(?:points|bullets|sentences?|words)\b"
    rf"|^(?:please )?(?:{_REVIEW_VERB}|boil|distill?)\b|\b(?:down|in (?:plain|simple) \w+)\b"
    rf"|{_CORPUS_SCOPE}|\b(?:{_DETERMINER} (?:two |whole |entire )?{_TEXT}|{_MENTION_VERB}|"
    rf"{_SUMMARY_NOUN}|{_REQUEST_VERB}|plot"
    r"|summari[sz]e|sum up|tl;?dr|list|table|executive|events|happens|references|differ\w*"
    r"|fasse|zusammen|dokument|liste|alle|résume|contrat"
    r"|enumerate|count|find|name|extract|identify|compare|contrast|mentions?|contains?|includes?"
    r"|refer|discuss|deal|talk|cover|all|every|each|everything|number|total|altogether|overall"
    r"|different|distinct|separate|unique|please|short|brief|briefly|whole|main|key|points|themes"
    r"|topics|ideas|takeaways|findings|times?|often|occurrences?|occurs?|here|between)\b"
)


@dataclass(frozen=True, slots=True)
class Intent:
    """What a question asks for.

    `unit` is what a count or list enumerates, and `unit_word` the question's noun for it, in the
    singular. `topic` is the question without instructions and stop words. `literal` is a phrase to
    count exactly. `section_references` are named parts of the text, such as ("chapter", "3 to 5").
    `ambiguous_count_noun` is set for a count that is a lookup if the text states the total.
    """

    kind: IntentKind
    topic: str
    unit: CountUnit = "item"
    unit_word: str = ""
    literal: str | None = None
    section_references: tuple[tuple[str, str], ...] = ()
    ambiguous_count_noun: str | None = None

    @property
    def is_enumeration(self) -> bool:
        return self.kind in ("count", "list")

    @property
    def is_general_summary(self) -> bool:
        return self.kind == "summary" and not self.topic

    @property
    def unit_plural(self) -> str:
        return _IRREGULAR_PLURALS.get(self.unit_word, f"{self.unit_word}s")

    @property
    def needs_full_text(self) -> bool:
        return not (self.kind == "lookup" or self.section_references or self.ambiguous_count_noun)


LOOKUP_INTENT = Intent("lookup", "")


def classify_question(question: str) -> Intent:
    original = " ".join(question[:_MAX_QUESTION_CHARS].split())
    text = normalize_question(question)
    kind = predict_intent_kind(text)
    noun = literal = None
    # Unless it refers to the text, a "how many" may ask for a total that the text states.
    if "how many" in text and (kind == "lookup" or not re.search(_TEXT_REFERENCE, text)):
        match = re.search(_AMBIGUOUS_COUNT, text)
        kind, noun = ("count", match[1]) if match else ("lookup", None)
    unit, unit_stem = _detect_count_unit(text) if kind in ("count", "list") else ("item", "")
    if kind == "count" and unit == "occasion" and (match := re.search(_LITERAL, original, re.I)):
        literal = match[match.lastindex or 0].strip() or None
    # "In Article 6" limits the scope of a list; in "that mention Article 6" it is the topic.
    is_scope = kind in ("summary", "compare") or _SECTION_SCOPE.search(original)
    references = tuple(
        (get_singular(word.lower()), numbers)
        for word, numbers in (_SECTION_REFERENCE.findall(original) if is_scope else ())
    )
    topic = _SECTION_REFERENCE.sub(" ", original).lower() if references else text
    topic = _INSTRUCTION_WORDS.sub(" ", topic)
    if unit_stem:
        topic = re.sub(rf"\b{re.escape(unit_stem)}s?\b", " ", topic)
    stop_words = get_stop_words(select_language(text.split(), STOP_WORDS))
    topic = " ".join(w for w in re.findall(r"\w[\w.,'-]*\w|\w", topic) if w not in stop_words)
    return Intent(kind, topic, unit, get_singular(unit_stem), literal, references, noun)


def normalize_question(question: str) -> str:
    return " ".join(question[:_MAX_QUESTION_CHARS].split()).lower().replace("’", "'")


def get_singular(stem: str) -> str:
    """Return the singular of a noun that is singular already, or a plural without its "s"."""
    return _SINGULAR_BY_STEM.get(stem, stem)


def _detect_count_unit(text: str) -> tuple[CountUnit, str]:
    """Return the counted unit and its word. "List all dates in each contract" counts dates."""
    for unit, pattern in _UNIT_PATTERNS.items():
        match = re.search(pattern, text)
        if match and not re.search(r"\b(?:in|of|from|across|for|to) $", text[: match.start()]):
            return unit, "" if unit == "occasion" else match[1]
    return "item", ""


_NUMBER = (
    rf"(?:\d[\d,.]*|no|{'|'.join(SMALL_NUMBER_WORDS[2:])}|(?:{'|'.join(TENS_WORDS)})\S*"
    r"|dozens?|hundreds?|thousands?|millions?)"
)


def requires_instance_count(intent: Intent, passages: Sequence[Passage]) -> bool:
    """Return whether `passages` answer "How many X?" with several instances of X and no total."""
    if not (noun := intent.ambiguous_count_noun):
        return False
    noun_term, topic_terms = extract_terms(noun)[-1], set(extract_content_terms(intent.topic))
    total_pattern = re.compile(
        rf"\b(?:{_NUMBER}\)?(?: \S+){{0,3}} {noun}\b"
        rf"|(?:number|total|count) of (?:\S+ ){{0,2}}{noun}\b"
        rf"|{noun}\b(?:\W+\w+){{0,2}}? ?[:|=(] ?\$? ?\d)"
    )
    min_overlap, instance_count = _MIN_TOPIC_OVERLAP * len(topic_terms), 0
    for passage in passages:
        for sentence in (" ".join(s.lower().split()) for s in split_sentences(passage.text)):
            if total_pattern.search(sentence):
                return False
            matched_terms = topic_terms.intersection(extract_terms(sentence))
            instance_count += noun_term in matched_terms and len(matched_terms) >= min_overlap
    return instance_count >= _MIN_INSTANCE_COUNT
