"""Check one claim against one premise in code, and prepare the pair that a model then judges."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, filterfalse

from leadline.context.formatting import truncate_text
from leadline.core.claim import Verdict
from leadline.core.document import Validity
from leadline.core.source_table import SourceCell, SourceTable
from leadline.text.languages import ENGLISH
from leadline.text.terms import extract_terms
from leadline.verification.amendments import is_superseding, substitute_new_value
from leadline.verification.cases import ClaimCase
from leadline.verification.conflicts import find_conflicts
from leadline.verification.contrasts import (
    Contrast,
    find_replaced_party,
    iter_contrasts,
    negate_claim,
)
from leadline.verification.exact_checks import find_exact_problem, find_missing_name, is_verbatim
from leadline.verification.hypotheses import has_abstention_phrase, is_fragment
from leadline.verification.judges import Judge, JudgedPair
from leadline.verification.languages import find_foreign_language
from leadline.verification.premises import (
    EvidenceSentence,
    Premise,
    PremiseSelector,
    SearchKeys,
    normalize_sentence,
)
from leadline.verification.qualifiers import find_dropped_condition, has_duty_for_permission
from leadline.verification.quantities import (
    QuantityCheck,
    QuantityStatus,
    check_quantities,
    render_cell,
)
from leadline.verification.quantities.figures import find_stated_quantities
from leadline.verification.references import extract_references
from leadline.verification.sentence_index import SentenceIndex
from leadline.verification.sources import SourceLookup
from leadline.verification.terms import extract_claim_terms, extract_search_keys
from leadline.verification.wording import (
    find_customary_roles,
    find_party_roles,
    format_premise,
    join_with_headings,
    replace_party_names,
    shorten_document_name,
)

_MAX_TABLE_CANDIDATES = 12
_MAX_CONDITION_CHARS = 80
_MIN_STATED_FRACTION = 0.4


@dataclass(frozen=True, slots=True)
class Finding:
    """The outcome of one attempt. With `pair`, a model has yet to confirm it.

    `is_answer` is set if a table decides whether the claim answers the question. `limitation` says
    why no model could judge it. With `is_refuted`, a wider premise must not reverse the verdict.
    """

    verdict: Verdict
    reason: str
    premise: Premise | None = None
    cells: Sequence[SourceCell] = ()
    pair: JudgedPair | None = None
    is_answer: bool | None = None
    limitation: str | None = None
    is_refuted: bool = False


class ClaimCheck:
    """The attempts to support `case` from the sentences of `index`."""

    def __init__(
        self, case: ClaimCase, index: SentenceIndex, lookup: SourceLookup, question: str
    ) -> None:
        self.case, self.index = case, index
        self._lookup, self._question = lookup, question
        self._selector = PremiseSelector(index, lookup)
        references = extract_references(case.body)  # Alone, they would match a heading best.
        topic = f"{question} {case.antecedent} {case.explanation}"
        roles = find_customary_roles(f"{case.body} {topic}", index, lookup)
        body = case.body if is_fragment(case.body) else replace_party_names(case.body, roles)
        self._keys = SearchKeys(
            extract_search_keys(body, index.language) - references,
            extract_search_keys(replace_party_names(topic, roles), index.language) | references,
            case.statement.cited_numbers,
        )

    def iter_findings(self, judge: Judge) -> Iterator[Finding]:
        """Yield a finding for each premise. A later one is computed only if it is requested."""
        premises = self._selector.select_premises(
            self._keys, self.case.body, is_wide=judge.is_language_model
        )
        if not premises:
            yield Finding(Verdict.UNVERIFIED, "No passage is about this.")
        for candidate in premises:
            sentences = tuple(map(self._drop_stated_exceptions, self._drop_other_deals(candidate)))
            premise = replace(candidate, sentences=sentences)
            yield replace(self._check_premise(premise, judge), premise=premise)

    def list_conflicts(self, finding: Finding) -> list[Finding]:
        """Return a finding for each sentence that, if its `pair` holds, unsettles `finding`."""
        if not (premise := finding.premise) or finding.cells or self.case.polarity is False:
            return []
        evidence = self.select_cited(premise.sentences, finding)
        ranked = self._selector.rank_sentences(self._keys)
        findings = []
        conflicts = find_conflicts(self.case.body, evidence, ranked, self.index, self._lookup)
        for conflict in conflicts:
            case = self._rename_parties(conflict.body, premise, conflict.text)
            pair = JudgedPair(
                conflict.text, case.build_hypothesis(), coverage=1.0, is_objection=True
            )
            rival = Premise((self._selector.build_sentence(conflict.position),))
            reason = f"Another passage may change it to {conflict.value}."
            findings.append(Finding(Verdict.UNVERIFIED, reason, rival, pair=pair, is_refuted=True))
        return findings

    @cached_property
    def tables(self) -> list[SourceTable]:
        """The whole tables that have one of the best matching rows."""
        ranked = self._selector.rank_sentences(self._keys)[:_MAX_TABLE_CANDIDATES]
        tables: list[SourceTable] = []
        for sentence in (self.index.sentences[position] for position in ranked):
            passage = self.index.passages[sentence.span.number - 1]
            if passage.validity in (Validity.DRAFT, Validity.SUPERSEDED):
                continue
            start, end = passage.start + sentence.span.start, passage.start + sentence.span.end
            found = self._lookup.find_tables(passage.source, start, end)
            tables += (table for table in found if table not in tables)
        return tables

    def select_cited(
        self, sentences: Sequence[EvidenceSentence], finding: Finding
    ) -> list[EvidenceSentence]:
        """Return those of `sentences` that add to the evidence: the fewest that have the keys."""
        missing = set(self._keys.own)
        for cell in finding.cells:
            labels = cell.cell.text, cell.cell.row, cell.cell.column
            missing -= extract_search_keys(" ".join(filter(None, labels)), self.index.language)
        if finding.cells and not finding.pair:
            return []
        is_decided = finding.verdict in (Verdict.SUPPORTED, Verdict.SUPERSEDED)
        selected: list[EvidenceSentence] = []
        for sentence in (s for s in sentences if not (s.is_table_row and finding.cells)):
            keys = self.index.sentences[sentence.position].keys
            is_rule = any(map(sentence.is_overridden_by, selected))
            is_first = (is_decided or finding.is_refuted) and not (selected or finding.cells)
            if missing & keys or is_rule or is_first:
                selected.append(sentence)
                missing -= keys
        return selected if is_decided else selected[: 0 if finding.cells else 1]

    def format_evidence(self, finding: Finding) -> str:
        """Return the text in force that `finding` rests on."""
        sentences = self.select_cited(finding.premise.sentences if finding.premise else (), finding)
        texts = [text for _, text in Premise(tuple(sentences)).iter_texts()]
        return " ".join([*(render_cell(cell.cell) for cell in finding.cells), *texts])

    def format_context(self, finding: Finding) -> str:
        """Return the labels of the documents and sections of `finding`."""
        sentences = finding.premise.sentences if finding.premise else ()
        return self._format_locations(self.select_cited(sentences, finding) or sentences)

    def _drop_other_deals(self, premise: Premise) -> list[EvidenceSentence]:
        """Drop the sentences of contracts that lack a party which the claim names."""
        query = self.case.build_query(self._question)
        roles = [self._lookup.get_roles(sentence.quote.source) for sentence in premise.sentences]
        named = [{name.split()[0] for name in names if name in query} for names in roles]
        is_kept = (not names or own >= named[0] for names, own in zip(roles, named, strict=True))
        return list(compress(premise.sentences, is_kept))

    def _drop_stated_exceptions(self, sentence: EvidenceSentence) -> EvidenceSentence:
        """Drop the exceptions that a neighboring claim states, since that one is checked too."""
        if not sentence.overrides:
            return sentence
        language = self.index.language
        neighbors = self.case.neighbors.replace(self.case.statement.text, "")
        stated_keys = extract_search_keys(neighbors, language)
        clauses = []
        for clause in sentence.overrides:
            keys = extract_search_keys(normalize_sentence(clause.text), language)
            if is_superseding(clause) or len(keys & stated_keys) < _MIN_STATED_FRACTION * len(keys):
                clauses.append(clause)
        return replace(sentence, overrides=clauses)

    def _check_premise(self, premise: Premise, judge: Judge) -> Finding:
        if problem := find_exact_problem(self.case, self._question, premise, self.index):
            return Finding(Verdict.UNVERIFIED, problem)
        known_text = " ".join(sentence.text_in_force for sentence in premise.sentences)
        known_text += f"\n{self._format_locations(premise.sentences)}"
        for subject in self._lookup.find_uncovered_subjects(self.case.build_query(self._question)):
            if not {*extract_terms(subject)} <= {*extract_terms(known_text)}:
                return Finding(Verdict.UNVERIFIED, f"The closest text is not about {subject}.")
        if is_verbatim(self.case, premise):
            return Finding(Verdict.SUPPORTED, "The text has this sentence.")
        if has_abstention_phrase(self.case.body):
            return Finding(Verdict.UNVERIFIED, "What the documents lack cannot be checked.")

        quantities = self._check_quantities(premise)
        if quantities.status is QuantityStatus.CONFLICT:
            return Finding(Verdict.CONTRADICTED, quantities.reason, cells=quantities.cells)
        if quantities.status is QuantityStatus.ABSENT:
            return Finding(Verdict.UNVERIFIED, quantities.reason)
        if quantities.is_decisive:
            finding = Finding(Verdict.SUPPORTED, quantities.reason)
        else:
            finding = self._prepare_judgement(premise, quantities, judge, known_text)
        return replace(finding, cells=quantities.cells, is_answer=quantities.answers_question)

    def _check_quantities(self, premise: Premise) -> QuantityCheck:
        if self.case.polarity is not False:
            return self._compare_figures(self.case.body, premise)
        # A denial has the very figure that the text lacks, but a table can refute a trend.
        if self.tables and not find_stated_quantities(self.case.opposite, "."):
            check = self._compare_figures(self.case.opposite, premise)
            if check.status is QuantityStatus.CONFLICT and check.reason in check.premises:
                return replace(check, status=QuantityStatus.MATCH, is_decisive=True)
            if check.is_decisive:
                return replace(check, status=QuantityStatus.CONFLICT)
        return QuantityCheck(QuantityStatus.NONE, "", self.case.body)

    def _compare_figures(self, claim: str, premise: Premise) -> QuantityCheck:
        tables = self.tables
        return check_quantities(
            claim,
            [text for s, text in premise.iter_texts() if not (s.is_table_row and tables)],
            question=self._question or self.case.antecedent,
            tables=tables,
            context=self._format_locations(premise.sentences),
        )

    def _prepare_judgement(
        self, premise: Premise, quantities: QuantityCheck, judge: Judge, known_text: str
    ) -> Finding:
        """Return a finding with the pair for `judge`, unless the grammar already refutes it."""
        language = find_foreign_language(self.case.body, premise, self.index) or ENGLISH
        if limitation := judge.describe_limitation(language):
            return Finding(Verdict.UNVERIFIED, "No model can judge it.", limitation=limitation)
        texts = format_premise(premise, quantities.premises, self.tables)
        case = self._rename_parties(
            quantities.aligned_claim, premise, " ".join(t for _, t in texts)
        )
        text = join_with_headings(texts, case.build_hypothesis(), self._lookup, self.index.language)
        pair = _build_pair(case, text, premise, self.index.language)
        is_matched = quantities.status is QuantityStatus.MATCH
        pair = replace(pair, has_matched_cells=is_matched and bool(quantities.cells))
        if language == ENGLISH and not judge.is_language_model:
            claimed_texts = self.case.body, self.case.question
            if name := find_missing_name(claimed_texts, known_text, premise, self.index):
                return Finding(Verdict.UNVERIFIED, f"The text does not name {name}.")
            if not quantities.cells:
                if mismatch := self._compare_grammar(case, premise, text):
                    return mismatch
                pair = _add_contrasts(pair, case, premise, self.index.actors)
        return Finding(Verdict.SUPPORTED, "It follows from the text.", pair=pair)

    def _rename_parties(self, body: str, premise: Premise, premise_text: str) -> ClaimCase:
        """Return the case with `body`, calling each party what `premise_text` calls it."""
        case = replace(self.case, body=body)
        source = premise.sentences[0].quote.source
        all_roles, headings = self._lookup.get_roles(source), self._lookup.get_headings(source)
        roles = find_party_roles(case.build_query(self._question), premise_text, all_roles)
        return case.map_texts(
            lambda text: replace_party_names(shorten_document_name(text, headings), roles)
        )

    def _compare_grammar(self, case: ClaimCase, premise: Premise, text: str) -> Finding | None:
        if case.polarity is False:
            return None
        if party := find_replaced_party(case.body, text, self.index.actors):
            return Finding(Verdict.UNVERIFIED, f"The closest text does not say this of {party}.")
        if has_duty_for_permission(case.body, text):
            return Finding(Verdict.CONTRADICTED, "The text only permits what the claim requires.")
        source = premise.sentences[0].format_text(premise.version)
        context = f"{self._question} {case.neighbors}"
        if condition := find_dropped_condition(case.body, source, context):
            reason = f"It ignores “{truncate_text(condition, _MAX_CONDITION_CHARS)}”."
            return Finding(Verdict.UNVERIFIED, reason)
        return None

    def _format_locations(self, sentences: Sequence[EvidenceSentence]) -> str:
        """Return the headings, sections and pages of `sentences`, one a line."""
        lines: list[str | None] = []
        for quote in (sentence.quote for sentence in sentences):
            page = f"page {quote.page}" if quote.page else None
            lines += [*self._lookup.get_headings(quote.source), quote.section, page]
        return "\n".join(filter(None, dict.fromkeys(lines)))


def _build_pair(case: ClaimCase, text: str, premise: Premise, language: str) -> JudgedPair:
    # An explanation and an antecedent are verified separately, so they may serve as evidence.
    if case.polarity is False:
        text = f"{text} {case.explanation}".rstrip()
    elif premise.is_wide and case.antecedent:
        text = f"{case.antecedent} {text}"
    hypothesis = case.build_hypothesis()
    terms = extract_claim_terms(hypothesis, language)
    covered = terms.intersection(extract_terms(text, language))
    short_answer = (case.question, case.body) if case.question and is_fragment(case.body) else None
    coverage = len(covered) / len(terms) if terms else 1.0
    return JudgedPair(
        text, hypothesis, coverage, is_wide=premise.is_wide, short_answer=short_answer
    )


def _add_contrasts(
    pair: JudgedPair, case: ClaimCase, premise: Premise, actors: frozenset[str]
) -> JudgedPair:
    if case.opposite:
        return replace(pair, contrasts=(Contrast(case.opposite, "The text says the opposite."),))
    contrasts = []
    for sentence in () if premise.is_outdated else premise.sentences:
        for clause in filterfalse(is_superseding, sentence.overrides or ()):
            if body := substitute_new_value(case.body, sentence.text, clause.text):
                reason = "Another clause makes an exception to this value."
                contrasts.append(Contrast(body, reason, Verdict.UNVERIFIED, wins_ties=True))
    contrasts += iter_contrasts(case.body, pair.premise, actors)
    return replace(
        pair,
        contrasts=tuple(c._replace(body=case.build_hypothesis(c.body)) for c in contrasts),
        negation=case.build_hypothesis(negate_claim(case.body)),
    )
