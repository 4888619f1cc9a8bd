"""Match the names in a question to the parties and paths of a view."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from leadline.retrieval.descriptors.types import DocumentKind, Party
from leadline.retrieval.descriptors.vocabulary import (
    parse_word_set,
    split_core_words,
    split_name_words,
)
from leadline.retrieval.index.view import CorpusEntry, CorpusView
from leadline.retrieval.scoping.occurrences import OccurrenceIndex, filter_by_phrase
from leadline.retrieval.scoping.question import (
    UNAMBIGUOUS_FORMS,
    NameUse,
    Position,
    Question,
    has_common_ending,
    is_function_word,
    is_generic_word,
)
from leadline.text.languages import ENGLISH

_MAX_NAME_TOKENS = 12
_ARTICLES = parse_word_set("the a an der die das dem den des le la el il")
_OPENING_CHARS = 2_000


class _Holder(NamedTuple):
    """A document with a party. `is_complete` is false if the key is only the start of its name."""

    entry: CorpusEntry
    party: Party
    is_complete: bool


@dataclass(frozen=True, slots=True)
class NameMatch:
    """A name in a question, with its documents and, if it was detected, their party.

    `is_complete` is false for the start of a party's name, or a word of a path.
    """

    name: str
    use: NameUse
    parties: dict[CorpusEntry, Party | None] = field(default_factory=dict)
    is_complete: bool = False
    has_legal_form: bool = False

    def describe_entry(self, entry: CorpusEntry) -> str:
        if party := self.parties[entry]:
            is_report = entry.content.descriptor.kind is DocumentKind.REPORT
            return f"{'company' if is_report else 'party'} {party.name}"
        is_in_path = "".join(split_name_words(self.name)) in "".join(split_name_words(entry.path))
        return f"{self.name} in its {'path' if is_in_path else 'opening'}"


class NameMatcher:
    """The parties and path words of one view. Keys are words joined without spaces."""

    def __init__(self, view: CorpusView, occurrences: OccurrenceIndex) -> None:
        self._occurrences = occurrences
        self._holders: dict[str, list[_Holder]] = defaultdict(list)
        self._by_path_word: dict[str, list[CorpusEntry]] = defaultdict(list)
        self._incomplete: set[CorpusEntry] = set()
        # The directories above the corpus say nothing about one document.
        directories = {entry.path.rpartition(os.sep)[0] for entry in view.entries} - {""}
        root_chars = len(os.path.commonpath(directories)) if directories else 0
        keys_by_party: dict[Party, dict[str, bool]] = {}
        companies: set[Party] = set()
        described_count = english_count = report_count = 0
        for entry in view.entries:
            parties = entry.content.descriptor.parties
            for party in parties:
                if party not in keys_by_party:
                    keys_by_party[party] = _list_party_keys(party)
                for key, is_complete in keys_by_party[party].items():
                    self._holders[key].append(_Holder(entry, party, is_complete))
            relative_path = entry.path[root_chars:]
            for word in set(split_name_words(relative_path.rpartition(".")[0] or relative_path)):
                self._by_path_word[word].append(entry)
            if _lacks_party(entry):
                self._incomplete.add(entry)
            if parties and entry.content.descriptor.kind is DocumentKind.REPORT:
                companies.add(Party(parties[0].name))
                report_count += 1
            described_count += bool(parties)
            english_count += entry.content.language == ENGLISH
        self.is_mostly_by_party = 3 * described_count > len(view.entries)
        self.is_by_company = len(companies) > 1 and 3 * report_count > len(view.entries)
        self._is_english = 2 * english_count > len(view.entries)

    def iter_matches(self, question: Question, excluded: set[int]) -> Iterator[NameMatch]:
        """Yield the names outside the `excluded` tokens. An unmatched name has no `parties`."""
        index = 0
        while index < len(question.tokens):
            match = None
            if index not in excluded:
                match = self._match_party(question, index) or self._match_other(question, index)
            if match:
                yield match
            index = match.use.end if match else index + 1

    def is_unknown(self, question: Question, match: NameMatch) -> bool:
        """Return whether no document or path has the unmatched name, which must be a party's."""
        use = match.use
        words = [question.get_word(index) for index in range(use.first, use.end)]
        core_words = split_core_words(" ".join(words))
        if len(core_words) < len(words) and words[-1] in UNAMBIGUOUS_FORMS:
            core_name = question.get_name(use.first, use.first + len(core_words))
            is_absent = not filter_by_phrase(self._occurrences.find_blocks(core_name), core_name)
            return is_absent and not all(map(is_generic_word, core_words))
        # A question in another language than the documents has many absent words.
        return self._is_english and any(
            not (is_generic_word(token.word) or has_common_ending(token.word))
            and token.word not in self._by_path_word
            and not self._occurrences.has_word(token.text)
            for token in question.tokens[use.first : use.end]
        )

    def is_proper_name(self, question: Question, use: NameUse) -> bool:
        return not all(
            is_generic_word(token.word) or self._occurrences.is_ordinary_word(token.text)
            for token in question.tokens[use.first : use.end]
        )

    def _match_party(self, question: Question, first: int) -> NameMatch | None:
        """Match the longest party name, or start of one, at the token `first`."""
        key, ends = "", []
        for end in range(first + 1, min(first + _MAX_NAME_TOKENS, len(question.tokens)) + 1):
            token = question.tokens[end - 1]
            key += token.word if token.word != "and" or end == first + 1 else ""
            if token.word != "and":
                ends += [(end, k) for k in (key, key + "s" * token.is_possessive)]
            if token.is_possessive:
                break
        for end, key in reversed(ends):
            if not (holders := self._holders.get(key)):
                continue
            is_complete = any(holder.is_complete for holder in holders)
            use = question.classify_use(first, question.skip_legal_form(end))
            if question.get_word(end) in UNAMBIGUOUS_FORMS or self._is_name_use(
                question, use, holders, is_complete=is_complete
            ):
                parties: dict[CorpusEntry, Party | None] = {
                    holder.entry: holder.party
                    for holder in holders
                    if holder.is_complete == is_complete
                }
                others = {holder.entry for holder in holders}
                by_path = (e for e in self._find_by_path(question, first, end) if e not in others)
                name = question.get_name(first, end)
                parties |= dict.fromkeys(by_path)
                parties |= dict.fromkeys(self._find_undetected(name, others | parties.keys()))
                return NameMatch(name, use, parties, is_complete)
        return None

    def _find_undetected(self, name: str, excluded: set[CorpusEntry]) -> list[CorpusEntry]:
        """Find the documents that lack a party, and have `name` in their opening."""
        if self._incomplete <= excluded:
            return []
        return self._find_by_opening(name, lambda e: e in self._incomplete and e not in excluded)

    def _is_name_use(
        self, question: Question, use: NameUse, holders: list[_Holder], *, is_complete: bool
    ) -> bool:
        """Return whether words that match a party's name refer to it, and are no ordinary words."""
        tokens = question.tokens[use.first : use.end]
        is_acronym = len(tokens) > 1 and "&" in question.get_name(use.first, use.end)
        if not is_acronym and any(is_function_word(tokens[index].word) for index in (0, -1)):
            return False
        words = split_core_words(" ".join(token.word for token in tokens))
        previous = question.get_word(use.first - 1)
        is_marked = tokens[0].is_capitalized and not tokens[0].is_sentence_start
        is_anchored = use.position is not Position.OTHER or tokens[-1].is_possessive
        is_legal_name = any(split_core_words(holder.party.name) == words for holder in holders)
        has_article = previous in _ARTICLES and use.position is not Position.DOCUMENT
        if all(map(is_generic_word, words)):  # "Target", but not "the Target" or "Target Date".
            is_alone = not question.continues_name(use.end) or is_anchored
            return is_legal_name and is_marked and is_alone and previous != "the"
        if _is_inside_name(question, use.first):
            return False
        if not is_complete and _is_inside_name(question, use.end):
            return use.title_range.start == use.end and self._are_title_words(question, use)
        if len(words) > 1 and (tokens[-1].is_capitalized or is_anchored):
            return True
        if is_marked and is_legal_name and not has_article:
            return True
        if not self.is_proper_name(question, use):
            # "the Cool agreement", unless the title has the word: "the Hosting Agreement".
            is_titled = any(_has_title_word(holder.entry, words[0]) for holder in holders)
            return is_marked and is_anchored and not (is_titled or has_article)
        if is_anchored or is_complete:
            return not has_article  # "the Artist" is a role, even if one contract defines it.
        if not (is_marked or (tokens[0].is_capitalized and use.first == 0)) or previous == "in":
            return False
        # A place or a brand, such as "Delaware", is mostly found in other parties' documents.
        own = {holder.entry for holder in holders}
        mentions = self._occurrences.find_mentions(question.get_name(use.first, use.end))
        return sum(bool(e.content.descriptor.parties) for e in mentions) <= 3 * len(own)

    def _are_title_words(self, question: Question, use: NameUse) -> bool:
        return all(
            is_generic_word(token.word)
            or has_common_ending(token.word)
            or self._occurrences.has_word(token.text)
            for token in question.tokens[use.title_range.start : use.title_range.stop]
        )

    def _match_other(self, question: Question, first: int) -> NameMatch | None:
        """Match a run of capitalized words, or one word before "agreement", to paths."""
        token = question.tokens[first]
        if is_generic_word(token.word) or _is_inside_name(question, first):
            return None
        end = first + 1
        while token.is_capitalized and _is_inside_name(question, end):
            end += 1
        use = question.classify_use(first, question.skip_legal_form(end))
        is_marked = token.is_capitalized and not token.is_sentence_start
        if not is_marked and use.position is Position.OTHER:
            return None
        name = question.get_name(first, end)
        entries = self._find_by_path(question, first, end)
        if (
            not entries
            and end > first + 1
            and (named := self._find_by_path(question, first, first + 1))
        ):
            entries = self._find_by_opening(name, set(named).__contains__)
        if not entries and use.position is Position.SUBJECT:
            entries = self._find_undetected(name, set())
        if not entries and question.is_topic(use):
            entries = self._find_sole_opening(name)
        # "Can I work from Portugal?" does not ask for portugal.md alone.
        is_anchored = use.position is not Position.OTHER or question.is_possessive(use.end)
        is_subject = is_anchored or _are_party_documents(entries)
        if entries and is_subject and self.is_proper_name(question, use):
            return NameMatch(name, use, dict.fromkeys(entries))
        is_name = token.is_capitalized or (
            use.position is Position.SUBJECT and question.text.islower()
        )
        if not (is_name and (question.is_english or use.end > end)):
            return None  # German capitalizes every noun.
        if use.position is Position.DOCUMENT and self.is_proper_name(question, use):
            entries = self._find_by_opening(name, lambda e: use.may_name(e.descriptor.kind))
            return NameMatch(name, use, dict.fromkeys(entries))
        return NameMatch(
            name, use, has_legal_form=question.get_word(use.end - 1) in UNAMBIGUOUS_FORMS
        )

    def _find_by_opening(
        self, name: str, is_eligible: Callable[[CorpusEntry], bool]
    ) -> list[CorpusEntry]:
        blocks = self._occurrences.find_blocks(name)
        openings = [
            (entry, block_id)
            for entry, block_id in blocks
            if block_id == entry.content.first_block and is_eligible(entry)
        ]
        return [entry for entry, _ in filter_by_phrase(openings, name, _OPENING_CHARS)]

    def _find_sole_opening(self, name: str) -> list[CorpusEntry]:
        """Find the contract or report that opens with `name`, if no other document mentions it."""
        entries = self._find_by_opening(name, lambda entry: _are_party_documents([entry]))
        return entries if entries and len(self._occurrences.find_mentions(name)) == 1 else []

    def _find_by_path(self, question: Question, first: int, end: int) -> list[CorpusEntry]:
        words = [token.word for token in question.tokens[first:end]]
        entries = self._by_path_word.get(words[0], [])
        for word in words[1:]:
            with_word = set(self._by_path_word.get(word, ()))
            entries = [entry for entry in entries if entry in with_word]
        return entries or self._by_path_word.get("".join(words), [])


def _are_party_documents(entries: list[CorpusEntry]) -> bool:
    kinds = (entry.descriptor.kind for entry in entries)
    return all(kind and kind.has_parties for kind in kinds)


def _lacks_party(entry: CorpusEntry) -> bool:
    """Return whether fewer parties were found than its kind has, or 0.2.0 stored it without any."""
    kind, parties = entry.content.descriptor.kind, entry.content.descriptor.parties
    if kind and kind.is_contractual:
        return len(parties) < 2
    return not entry.content.descriptor_json or (kind is DocumentKind.REPORT and not parties)


def _list_party_keys(party: Party) -> dict[str, bool]:
    """Map each start of the party's name, and each other name, to whether it is complete."""
    words = [word for word in split_core_words(party.name) if word != "and"]
    keys = {"".join(words[:count]): count == len(words) for count in range(1, len(words) + 1)}
    for name in (*party.short_names, party.ticker or ""):
        keys["".join(split_core_words(name))] = True
    return {key: is_complete for key, is_complete in keys.items() if len(key) > 1}


def _is_inside_name(question: Question, index: int) -> bool:
    """Return whether the token at `index` and the previous one are parts of one proper name."""
    if not question.continues_name(index):
        return False
    previous = question.tokens[index - 1]
    return (
        previous.is_capitalized
        and not is_generic_word(question.get_word(index))
        and not is_generic_word(previous.word)
        and question.skip_legal_form(index) == index
    )


def _has_title_word(entry: CorpusEntry, word: str) -> bool:
    descriptor = entry.content.descriptor
    is_report = descriptor.kind is DocumentKind.REPORT
    return not is_report and word in split_name_words(descriptor.title or "")
