"""Link an override that names no clause to the clauses on its subject.

Shared words and the kind of quantity select candidate sentences, and the reranker judges them.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from leadline.core.document import OverrideEffect
from leadline.retrieval.descriptors.vocabulary import is_role
from leadline.retrieval.families.judgment import EffectJudge
from leadline.retrieval.families.references import MAX_INFORMAL_CHARS
from leadline.retrieval.families.types import Override, Span
from leadline.retrieval.index.view import CorpusEntry
from leadline.retrieval.links.effects import is_replacement
from leadline.retrieval.links.types import GeneralOverride
from leadline.retrieval.links.wording import (
    CHANGE_CUE,
    DEFINED_TERM,
    MAX_BRIEF_TERMS,
    UNIVERSAL,
    Values,
    cites_old_value,
    extract_proposition,
    extract_subject_terms,
    find_statement_spans,
    find_values,
    has_rival_value,
    is_operative,
    states_quantity,
    strip_heading,
)
from leadline.text.terms import split_words
from leadline.text.units import QuantityKind

_MAX_CANDIDATES = 8
_MAX_UNIVERSAL_CANDIDATES = 16
_NEIGHBOR_COUNT = 12
_PREFIX_CHARS = 5
_MAX_CACHED_SPANS = 2000
_MAX_DOCUMENT_CHARS = 2_000_000
_MAX_CONTEXT_CHARS = 3000
_MAX_SCORED_CHARS = 500
_MAX_STATEMENT_CHARS = 800
# The fraction of an override's terms that a candidate has: in an amendment or a brief
# override with a value, and elsewhere.
_MIN_AMENDED_COVERAGE = 0.15
_MIN_COVERAGE = 0.5
_MIN_CORROBORATING_COVERAGE = 0.3
# Reranker logits: a rival value with a cue is evidence too, and more so for all of a class.
_MIN_LOGIT = -2.0
_MIN_RIVAL_LOGIT = -5.0
_MIN_UNIVERSAL_LOGIT = -6.0
_OLD_VALUE_LOGIT = 6.0
_LABEL_LOGIT = 3.0
_LOGIT_MARGIN = 2.0
# This far below its threshold, a change in a short amendment still gives MAY_REPLACE.
_WEAK_MARGIN = 5.0
_MIN_WEAK_LOGIT = -6.0  # The same, where only a rival value suggests a change.
# Without a reranker, coverage is mapped to this range of logits.
_COVERAGE_LOGITS = (-12.0, 6.0)
# Legal terms of art, which a reranker trained on web text does not relate to their plain forms.
_PLAIN_FORMS = {
    r"sums|monies|moneys|amounts|remittances": "payments",
    r"(?:falls?|becomes?|is|are|be) (?:due(?: and payable)?|payable|settled|remitted)": "are paid",
    r"bills?": "invoice",
    r"remuneration|emoluments?": "salary",
    r"in arrears|overdue": "late",
    r"determined? (?=this|the agreement)|brought to an end": "terminate ",
    r"retention|retain(?:s|ed)?": "keep",
    r"tenancy|demise": "lease",
    r"remed(?:y|ied)": "cure",
}


_TERM_OF_ART = re.compile(rf"\b(?:{'|'.join(f'({key})' for key in _PLAIN_FORMS)})\b", re.IGNORECASE)


def _extract_prefixes(text: str) -> set[str]:
    return {term[:_PREFIX_CHARS] for term in extract_subject_terms(text)}


def _use_plain_forms(text: str) -> str:
    forms = list(_PLAIN_FORMS.values())
    return _TERM_OF_ART.sub(lambda match: forms[(match.lastindex or 1) - 1], text)


@dataclass(eq=False)
class Statement:
    """A sentence, and the `title` of its section."""

    span: Span
    text: str
    title: str

    @cached_property
    def terms(self) -> set[str]:
        return _extract_prefixes(_use_plain_forms(f"{self.title}. {self.text}"))

    @cached_property
    def label(self) -> set[str]:
        """The terms of the word that it defines, or else of its title."""
        defined = DEFINED_TERM.search(self.text)
        return _extract_prefixes(_use_plain_forms(defined[1] if defined else self.title))

    @cached_property
    def values(self) -> Values:
        return find_values(extract_proposition(self.text))

    @cached_property
    def is_operative(self) -> bool:
        text = self.text
        return bool(DEFINED_TERM.search(text)) or is_operative(text) or states_quantity(text)

    @property
    def titled_text(self) -> str:
        text = " ".join(self.text[:_MAX_SCORED_CHARS].split())
        return text if self.title in text else f"{self.title}. {text}"


class StatementCache:
    """The sentences of the blocks of one family's documents."""

    def __init__(self) -> None:
        self._by_block: dict[tuple[CorpusEntry, int], list[Statement]] = {}
        self._by_span: dict[Span, list[Statement]] = {}

    def list_statements(self, span: Span) -> list[Statement]:
        if (statements := self._by_span.get(span)) is None:
            if len(self._by_span) >= _MAX_CACHED_SPANS:
                self._by_span.clear()
            statements = self._by_span[span] = self._read_statements(span)
        return statements

    def _read_statements(self, span: Span) -> list[Statement]:
        entry, content = span.entry, span.entry.content
        block_ids = content.find_block_ids(span.start, span.end)
        missing = [i for i in block_ids if (entry, i) not in self._by_block]
        for block_id, block in (content.store.read_blocks(missing) if missing else {}).items():
            statements = []
            for start, end in find_statement_spans(block.text):
                sections = content.layout.find_sections(block.start + end - 1)
                title = next((section.title for section in sections if section.title), "")
                sentence = Span(entry, block.start + start, block.start + end)
                statements.append(Statement(sentence, block.text[start:end], title))
            self._by_block[entry, block_id] = statements
        return [s for i in block_ids for s in self._by_block[entry, i] if s.span.has_overlap(span)]


class SubjectOverride:
    """The override `source` of `entry`, which may concern the text of `targets`."""

    def __init__(
        self,
        entry: CorpusEntry,
        source: GeneralOverride,
        targets: Sequence[Span],
        statements: StatementCache,
        judge: EffectJudge,
    ) -> None:
        self.span = Span(entry, source.start, source.end)
        self._source = source
        self._targets = [span for span in targets if span.end <= _MAX_DOCUMENT_CHARS]
        self._statements = statements
        self._judge = judge
        self._logits: dict[Statement, float] = {}

    def find_overrides(self, span: Span) -> list[Override]:
        """Find the overrides of `span`. Most spans are rejected without reading other text."""
        if "overrides" not in vars(self):
            if not any(map(span.has_overlap, self._targets)):
                return []
            candidates = self._select_candidates(self._statements.list_statements(span))
            if max(self._score_statements(candidates).values(), default=-1) < 0:
                return []
        return [override for override in self.overrides if override.target.has_overlap(span)]

    @cached_property
    def overrides(self) -> list[Override]:
        """The overrides of the statements that score near the best one."""
        statements = [s for span in self._targets for s in self._statements.list_statements(span)]
        scores = self._score_statements(self._select_candidates(statements))
        overrides: dict[Statement, Override] = {}
        # A sentence with values of two kinds may change two clauses.
        groups = [[s for s in scores if kind in s.values] for kind in self._values]
        for group in [list(scores), *(groups if self._source.amends else ())]:
            best_score = max((scores[statement] for statement in group), default=0)
            for statement in group:
                is_near = scores[statement] >= max(0, best_score - _LOGIT_MARGIN)
                is_best = scores[statement] == best_score
                if (
                    is_near
                    and (self._is_certain(statement) or (is_best and not overrides))
                    and statement not in overrides
                ):
                    overrides[statement] = self._build_override(statement, is_best=is_best)
        return list(overrides.values())

    @cached_property
    def _proposition(self) -> str:
        return extract_proposition(self.span.read_text())

    @cached_property
    def _values(self) -> Values:
        return find_values(self._proposition)

    @cached_property
    def _terms(self) -> set[str]:
        return _extract_prefixes(self._query)

    @cached_property
    def _query(self) -> str:
        words = self._proposition.split()
        if self._source.amends and len(words) > 1:
            # The parties' roles are in every clause, and the reranker takes them for the subject.
            words = [w for w in words if not (w[0].isupper() and is_role(w.lower().split("'")[0]))]
        return _use_plain_forms(" ".join(words))

    @cached_property
    def _is_universal(self) -> bool:
        """Whether it gives a value for all of a class, in too few words to share with a clause."""
        is_short = len(self._terms) <= MAX_BRIEF_TERMS
        return bool(is_short and UNIVERSAL.match(strip_heading(self._proposition)) and self._values)

    @cached_property
    def _has_old_value(self) -> bool:
        """Whether it is an amendment that may identify its target by the value that it replaces."""
        has_pair = any(len(values) > 1 for values in self._values.values())
        return self._source.amends and has_pair and bool(CHANGE_CUE.search(self._proposition))

    @cached_property
    def _related_terms(self) -> set[str]:
        expander = self._is_universal and self._judge.load_models().query_expander
        words = [word for word in split_words(self._query) if extract_subject_terms(word)]
        if not expander or not words:
            return set()
        neighbors = expander.find_neighbors(words, _NEIGHBOR_COUNT)
        return _extract_prefixes(" ".join(word for group in neighbors for word, _ in group))

    def _compute_coverage(self, statement: Statement) -> float:
        return len(self._terms & statement.terms) / max(len(self._terms), 1)

    def _select_candidates(self, statements: Sequence[Statement]) -> list[Statement]:
        is_brief = self._values and len(self._terms) <= MAX_BRIEF_TERMS
        min_coverage = _MIN_AMENDED_COVERAGE if self._source.amends or is_brief else _MIN_COVERAGE
        has_value = bool(self._values) or any(map(str.isdigit, self._proposition))
        is_unrestricted = self._is_universal or self._has_old_value
        min_coverage *= not (is_unrestricted or (self._is_short_amendment and has_value))
        # A very long sentence shares words with any override.
        statements = [s for s in statements if len(s.text) <= _MAX_STATEMENT_CHARS]
        coverages = {s: c for s in statements if (c := self._compute_coverage(s)) >= min_coverage}
        limit = _MAX_UNIVERSAL_CANDIDATES if self._is_universal else _MAX_CANDIDATES
        candidates = []
        for statement in sorted(
            coverages, key=lambda s: -coverages[s] - len(self._related_terms & s.terms) / 4
        ):
            if self._is_comparable(statement):
                candidates.append(statement)
                if len(candidates) == limit:
                    break
        return candidates

    def _is_comparable(self, statement: Statement) -> bool:
        """Return whether `statement` is a term of the contract with the same kind of value."""
        is_target = any(map(statement.span.has_overlap, self._targets))
        if not is_target or statement.span.has_overlap(self.span):
            return False
        if self._values and not has_rival_value(self._values, statement.values):
            # A number without a unit, as in "Net 60", may stand for a value of any kind.
            is_bare = self._values.keys().isdisjoint([*QuantityKind, "date"]) and statement.values
            is_external = statement.span.entry != self.span.entry
            if not (is_external and (is_bare or self._get_bonus(statement))):
                return False
        return statement.is_operative

    def _score_statements(self, statements: Sequence[Statement]) -> dict[Statement, float]:
        """Score each of `statements` by its logit's excess over the threshold for a link."""
        if new := [statement for statement in statements if statement not in self._logits]:
            if reranker := self._judge.load_models().reranker:
                texts = [_use_plain_forms(statement.titled_text) for statement in new]
                logits = list(map(float, reranker.score(self._query, texts)))
            else:
                low, high = _COVERAGE_LOGITS
                logits = [low + (high - low) * self._compute_coverage(s) for s in new]
            self._logits.update(zip(new, logits, strict=True))
        return {s: self._get_logit(s) - self._get_link_threshold(s) for s in statements}

    def _get_link_threshold(self, statement: Statement) -> float:
        if not self._source.amends:
            return self._threshold
        if not self._is_corroborated(statement):
            return _MIN_WEAK_LOGIT if self._values and self._is_short_amendment else _MIN_LOGIT
        return self._threshold - _WEAK_MARGIN * self._is_short_amendment

    def _is_corroborated(self, statement: Statement) -> bool:
        """Return whether anything but the reranker suggests that this changes `statement`."""
        has_cue = self._source.has_cue or CHANGE_CUE.search(self._proposition)
        is_similar = self._compute_coverage(statement) >= _MIN_CORROBORATING_COVERAGE
        return bool(has_cue or is_similar or self._get_bonus(statement))

    def _get_logit(self, statement: Statement) -> float:
        return self._logits[statement] + self._get_bonus(statement)

    @cached_property
    def _threshold(self) -> float:
        """The logit above which a statement is certainly on the same subject."""
        if self._is_universal and self._source.has_cue:
            return _MIN_UNIVERSAL_LOGIT
        is_prevailing = self._source.has_cue or self._source.amends
        is_change = (self._values and is_prevailing) or CHANGE_CUE.search(self._proposition)
        return _MIN_RIVAL_LOGIT if is_change else _MIN_LOGIT

    @cached_property
    def _is_short_amendment(self) -> bool:
        """Whether it is in a short file of changes, where a sentence probably has a target."""
        entry = self.span.entry
        is_external = all(target.entry != entry for target in self._targets)
        is_short = entry.content.character_count <= MAX_INFORMAL_CHARS
        return self._source.amends and is_external and is_short

    def _is_certain(self, statement: Statement) -> bool:
        is_corroborated = not self._source.amends or self._is_corroborated(statement)
        return is_corroborated and self._get_logit(statement) >= self._threshold

    def _get_bonus(self, statement: Statement) -> float:
        """Return the logits for naming the old value, the heading or the term of `statement`."""
        if self._has_old_value and cites_old_value(self._values, statement.values):
            return _OLD_VALUE_LOGIT
        is_named = self._source.amends and statement.label and statement.label <= self._terms
        is_field = statement.title and self._proposition.startswith(f"{statement.title}:")
        return _LABEL_LOGIT if is_named or is_field else 0

    def _may_conflict(self, statement: Statement, *, is_best: bool) -> bool:
        if has_rival_value(self._values, statement.values):
            return self._source.may_supersede
        # In a long file, a sentence without a value resembles some other one by chance.
        is_short = self.span.entry.content.character_count <= MAX_INFORMAL_CHARS
        is_external = statement.span.entry != self.span.entry
        is_plausible = is_short or is_external or bool(CHANGE_CUE.search(self._proposition))
        return is_best and (self._source.amends or self._source.is_tentative) and is_plausible

    def _build_override(self, statement: Statement, *, is_best: bool) -> Override:
        entry, start, end = statement.span
        section = next(iter(entry.content.layout.find_sections(end - 1)), None)
        context = statement.titled_text
        if section and section.end - section.start <= _MAX_CONTEXT_CHARS:
            context += f" {entry.content[section.start : section.end]}"
        is_eligible = self._source.may_supersede and (is_best or self._is_universal)
        replaces = is_eligible and is_replacement(
            self._proposition, statement.text, context, amends=self._source.amends
        )
        effect = OverrideEffect.REPLACES if replaces else OverrideEffect.QUALIFIES
        if not replaces and self._may_conflict(statement, is_best=is_best):
            effect = self._judge.judge_effect(self._proposition, statement.text, context)
        # Unless the text says that it changes something, it must match clearly and by rule.
        has_cue = self._source.has_cue or CHANGE_CUE.search(self._proposition)
        is_clear = has_cue or (replaces and self._logits[statement] >= _MIN_LOGIT)
        is_binding = is_clear and self._is_certain(statement) and not self._source.is_tentative
        if effect.supersedes and not is_binding:
            effect = OverrideEffect.MAY_REPLACE
        name = (section and (section.number or section.title)) or "a clause"
        return Override(self.span, Span(entry, start, end), name, effect)
