"""Relate the names and years in a question to the document that a sentence is from."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import PurePath

from leadline.answering.extractive.findings import Finding, FindingKind
from leadline.answering.extractive.questions import Question
from leadline.core.document import Passage
from leadline.retrieval import CorpusSnapshot
from leadline.retrieval.descriptors.types import DocumentDescriptor, DocumentKind, Party
from leadline.retrieval.scoping.types import DocumentSelection
from leadline.text.terms import extract_content_terms, extract_terms

_NAME_OR_YEAR = re.compile(r"(?<=[\s(“\"])(?:FY ?)?((?:19|20)\d\d\b|[A-Z][^\W_]+)")
_YEAR = re.compile(r"\d{4}")
_REPORT_ROLE = "Company"
_ANY_PARTY = re.compile(r"\bpart(?:y|ies)\b", re.IGNORECASE)
_DOCUMENT_NOUN = r"(?:agreement|contract|lease|MSA|NDA|10-[KQ]|annual report|report)"
_PLACEHOLDER = "\ue000"
# "the Acme supply agreement" and "the agreement between Acme and Bolt" only select the document.
_DOCUMENT_PHRASE = re.compile(
    rf"(?:(?:the )?{_PLACEHOLDER}\d+(?:['’]s)? |the )(?:[\w-]+ ){{0,2}}?({_DOCUMENT_NOUN})\b"
    rf"(?: (?:with|between) {_PLACEHOLDER}\d+(?: and {_PLACEHOLDER}\d+)?)?",
    re.I,
)


class QuestionSubjects:
    """Restates one question in the terms of each document, whose results it caches."""

    def __init__(self, question: Question, snapshot: CorpusSnapshot) -> None:
        self._question, self._snapshot = question, snapshot
        self._get_descriptors = cache(self._load_descriptors)

    def restate(self, text: str, source: str) -> str:
        """Replace each party's name in `text` by the term that `source` has for that party."""
        text = text.replace(_PLACEHOLDER, "")
        replacements: list[str] = []
        for descriptor in self._get_descriptors(source):
            for party in descriptor.parties:
                role = party.role or (
                    _REPORT_ROLE if descriptor.kind is DocumentKind.REPORT else None
                )
                if match := (pattern := _compile_name_pattern(party)).search(text):
                    text = pattern.sub(f"{_PLACEHOLDER}{len(replacements)}", text)
                    article = "the" if match.start() else "The"
                    replacements.append(f"{article} {role}" if role else match[0])
        if not replacements:
            return text
        text = _DOCUMENT_PHRASE.sub(lambda m: f"the {m[1]}" if _PLACEHOLDER in m[0] else m[0], text)
        placeholder = rf"(?:\b[Tt]he )?{_PLACEHOLDER}(\d+)"
        return re.sub(placeholder, lambda match: replacements[int(match[1])], text)

    def restate_for_passage(self, passage: Passage) -> str:
        """Restate the question, without the parties that only tell whose document it is.

        The span model refuses a question that names someone whom the passage does not name.
        """
        text = self.restate(self._question.interrogative, passage.source)
        if self.find_missing_role([passage]):
            return text
        for role in self._list_roles(passage.source):
            if role not in passage.text:
                name = rf"the {re.escape(role)}\b"
                text = re.sub(rf"\b{name}['’]s\b", "the", text)
                text = re.sub(rf" (?:from|with|between {name} and|between|and) {name}", "", text)
        return text

    def find_missing_role(self, passages: Sequence[Passage]) -> str | None:
        """Return the question's party if `passages` name another party in its place."""
        source = passages[0].source
        question = self.restate(self._question.interrogative, source).lower()
        text = " ".join(passage.text for passage in passages)
        roles = self._list_roles(source)
        asked = [role for role in roles if re.search(rf"\b{re.escape(role.lower())}\b", question)]
        named = [role for role in roles if role in text]
        # "Who" may be answered by the other party, and "either party" includes each.
        is_open = question.startswith("who") or _ANY_PARTY.search(text)
        return asked[0] if asked and named and not is_open and not {*asked} & {*named} else None

    def adds_question_terms(self, passage: Passage, other: Passage) -> bool:
        """Return whether `passage` has a term of the question that `other` lacks."""
        known_terms = extract_terms(f"{other.section or ''} {other.text}")
        terms = self.get_topic_terms(passage.source).difference(known_terms)
        return not terms.isdisjoint(extract_terms(passage.text))

    def describe_source(self, source: str) -> str:
        """Return the words that hold for all of `source`: its path, title, parties and year."""
        parts: list[object] = [*PurePath(source).with_suffix("").parts[-2:]]
        for descriptor in self._get_descriptors(source):
            parts += [descriptor.title, descriptor.fiscal_year]
            for party in descriptor.parties:
                parts += [party.name, *party.short_names, party.role, party.ticker]
        return " ".join(str(part).replace("_", " ") for part in parts if part)

    def find_missing_names(self, text: str, source: str) -> list[str]:
        """Return the question's names and years that neither `text` nor its document has."""
        known_terms = set(extract_terms(f"{text} {self.describe_source(source)}"))
        names = _NAME_OR_YEAR.findall(self._question.interrogative)
        return [name for name in names if not known_terms.issuperset(extract_content_terms(name))]

    def get_topic_terms(self, source: str) -> set[str]:
        """Return the question's terms, except those that describe all of `source`."""
        terms = set(extract_content_terms(self._question.interrogative))
        return terms.difference(extract_terms(self.describe_source(source)))

    def get_name_terms(self) -> set[str]:
        """Return the terms of the question's capitalized words, except acronyms."""
        names = _NAME_OR_YEAR.findall(self._question.interrogative)
        return {term for name in names if not name.isupper() for term in extract_terms(name)}

    def is_about_subject(self, finding: Finding, text: str, selection: DocumentSelection) -> bool:
        """Return whether `text` has each name and year that is no document's party or period."""
        terms = set(extract_terms(f"{text} {finding.statement or ''}"))
        names = selection.unknown_names + selection.non_party_names
        # A cell that matches exactly accounts for each name, which may be an abbreviation.
        is_exact = finding.kind is FindingKind.TABLE and not finding.problem
        if is_exact or not self._snapshot.get_descriptor(finding.evidence.source).parties:
            names = ()
        years = _YEAR.findall(" ".join(selection.missing_periods))
        return all(terms.issuperset(extract_terms(name)[:1]) for name in (*names, *years))

    def is_echo(self, value: str) -> bool:
        """Return whether `value` only repeats a question that offers no alternatives."""
        question_terms = set(extract_terms(self._question.topic))
        return "or" not in question_terms and question_terms >= set(extract_content_terms(value))

    def is_contract(self, source: str) -> bool:
        return any(x.kind and x.kind.is_contractual for x in self._get_descriptors(source))

    def compute_coverage(self, text: str, source: str) -> float:
        """Return the fraction of the question's terms that `text` or its document has."""
        terms = set(extract_content_terms(self.restate(self._question.interrogative, source)))
        known_terms = extract_terms(f"{text} {self.describe_source(source)}")
        return len(terms.intersection(known_terms)) / len(terms) if terms else 0.0

    def _list_roles(self, source: str) -> list[str]:
        descriptors = self._get_descriptors(source)
        roles = [party.role for item in descriptors for party in item.parties if party.role]
        is_report = descriptors[0].kind is DocumentKind.REPORT
        return list(dict.fromkeys(roles)) or [_REPORT_ROLE] * is_report

    def _load_descriptors(self, source: str) -> list[DocumentDescriptor]:
        """Return the descriptor of `source`, then that of the agreement which it belongs to."""
        sources = dict.fromkeys([source, *self._snapshot.get_family(source)[:1]])
        return [self._snapshot.get_descriptor(name) for name in sources]


def _compile_name_pattern(party: Party) -> re.Pattern[str]:
    """Match the party's short names, or any leading words of its name."""
    words = re.findall(r"[^\s,]+", re.sub(r"(?i)^the ", "", party.name)) or [party.name]
    leading_words = ""
    for word in reversed(words[1:]):
        leading_words = rf"(?:,? {re.escape(word.rstrip('.'))}\b{leading_words})?"
    names = [re.escape(words[0]) + leading_words, *map(re.escape, party.short_names)]
    # The first letter is a capital, so that "General Motors" does not match "general liability".
    return re.compile(rf"\b(?=[A-Z\d])(?i:{'|'.join(names)})\b")
