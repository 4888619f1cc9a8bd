"""Check that supported claims answer the question: its party, its period and its section."""

import re
from collections.abc import Sequence

from leadline.core.claim import Verdict
from leadline.text.languages import ENGLISH
from leadline.text.quantities import find_quantities
from leadline.text.terms import extract_terms
from leadline.verification.checks import ClaimCheck, Finding
from leadline.verification.contrasts import find_other_actor
from leadline.verification.hypotheses import is_open_question, is_yes_no_question
from leadline.verification.judges import AnswerCase, Judge, Relevance
from leadline.verification.languages import detect_prose_language
from leadline.verification.premises import Premise, PremiseSelector, SearchKeys
from leadline.verification.references import extract_references, extract_source_references
from leadline.verification.sentence_index import SentenceIndex
from leadline.verification.sources import SourceLookup
from leadline.verification.terms import extract_claim_terms, extract_names, extract_search_keys
from leadline.verification.wording import find_party_roles, replace_party_names

_YEAR = re.compile(r"(?<![\d,.])(?:19|20)\d\d(?![,.]?\d)")
_ALTERNATIVE_SENTENCES = 2
_MAX_EVIDENCE_CHARS = 1200
_MAX_ALTERNATIVE_CHARS = 700


def check_relevance(
    question: str,
    results: Sequence[tuple[ClaimCheck, Finding]],
    judge: Judge,
    lookup: SourceLookup,
) -> Relevance:
    """Judge whether the supported claims among `results`, taken together, answer `question`."""
    supported = [(check, f) for check, f in results if f.verdict is Verdict.SUPPORTED]
    if not supported:
        return Relevance()
    first_check, first_finding = supported[0]
    if first_check.case.polarity is not None:
        return Relevance(value="Yes" if first_check.case.polarity else "No")
    table_answers = {finding.is_answer for _, finding in supported}
    if True in table_answers:
        return Relevance(value=_get_cell_text(first_finding))
    if False in table_answers and all(finding.cells for _, finding in supported):
        return Relevance("It is in the table, but does not answer the question.")

    response = " ".join(check.case.body for check, _ in supported)
    evidence = " ".join(dict.fromkeys(check.format_evidence(f) for check, f in supported))
    context = "\n".join(check.format_context(finding) for check, finding in supported)
    index = first_check.index
    if problem := _find_other_subject(question, response, evidence, context, index):
        return Relevance(problem)
    asked_keys = extract_search_keys(question, index.language)
    has_choices = is_yes_no_question(question) or " or " in question
    if not has_choices and extract_search_keys(response, index.language) <= asked_keys:
        return Relevance("It only repeats the question.")
    terms = extract_claim_terms(question, index.language)
    if len(terms) <= 1 and len(supported) > 1:
        return Relevance()  # "What are the terms?" has no single answer to look for.
    known_text = f"{response} {evidence} {context}"
    if is_open_question(question) and len(supported) > 1 and all(f.cells for _, f in supported):
        # "How did the fleet perform?" names what the table is about, and none of its rows.
        known_text += " ".join(f" {t.introduction} {t.text}" for t in first_check.tables)
    covered = terms.intersection(extract_terms(known_text, index.language))
    source = first_finding.premise.sentences[0].quote.source if first_finding.premise else ""
    roles = find_party_roles(f"{question} {response}", evidence, lookup.get_roles(source))
    languages = map(detect_prose_language, (evidence, question))
    case = AnswerCase(
        question=replace_party_names(question, roles),
        response=replace_party_names(response, roles),
        evidence=evidence[:_MAX_EVIDENCE_CHARS],
        alternatives=find_question_text(question, index, lookup, evidence),
        prevailing_text=_find_prevailing_text(response, evidence, index),
        is_entailed_with_question=bool(first_check.case.question and first_finding.pair),
        coverage=len(covered) / len(terms) if terms else 1.0,
        language=next((language for language in languages if language != ENGLISH), index.language),
    )
    relevance = judge.judge_relevance(case)
    if relevance.problem is None and first_finding.cells:
        return Relevance(value=_get_cell_text(first_finding))
    return relevance


def find_question_text(
    question: str, index: SentenceIndex, lookup: SourceLookup, known_text: str = ""
) -> str:
    """Join the prose in force that matches `question` best and is not part of `known_text`."""
    selector = PremiseSelector(index, lookup)
    keys = SearchKeys(extract_search_keys(question, index.language), frozenset(), frozenset())
    sentences = map(selector.build_sentence, selector.rank_sentences(keys)[:_ALTERNATIVE_SENTENCES])
    premise = Premise(tuple(s for s in sentences if not (s.is_table_row or s.is_draft)))
    texts = (text for _, text in premise.iter_texts() if text not in known_text)
    return " ".join(texts)[:_MAX_ALTERNATIVE_CHARS]


def _find_prevailing_text(response: str, evidence: str, index: SentenceIndex) -> str:
    """Return a sentence that prevails over all others, and has another value in the same unit.

    It may share no word with the clause that it overrides, so no link leads to it.
    """
    stated = [quantity for quantity in find_quantities(response) if quantity.unit]
    for text in index.prevailing_texts if stated else ():
        values = [q for q in find_quantities(text) if any(q.unit == own.unit for own in stated)]
        is_rival = values and not any(q.is_equal(own) for q in values for own in stated)
        if is_rival and text not in evidence:
            return text
    return ""


def _get_cell_text(finding: Finding) -> str | None:
    return finding.cells[0].cell.text if len(finding.cells) == 1 else None


def _find_other_subject(
    question: str, response: str, evidence: str, context: str, index: SentenceIndex
) -> str | None:
    """Describe a section, year or name that `question` has and the evidence does not."""
    known_references = extract_source_references(f"{response}\n{evidence}\n{context}")
    if missing := extract_references(question) - known_references:
        return f"It is not from {min(missing)}, which the question names."
    asked_years = set(_YEAR.findall(question))
    stated_years = set(_YEAR.findall(response)) or set(_YEAR.findall(evidence))
    # A question for a date may name the year of something else.
    if asked_years and stated_years and asked_years.isdisjoint(stated_years):
        is_date_question = re.search(r"\b(?:when|date|year)\b", question, re.IGNORECASE)
        if not (is_date_question and asked_years & {*_YEAR.findall(f"{evidence} {context}")}):
            return f"It is about {min(stated_years)}, not {min(asked_years)}."
    if index.language != ENGLISH:
        return None  # Other languages capitalize other words.
    if party := find_other_actor(question, response, index.actors):
        return f"It says this of another party than {party}."
    known_terms = set(extract_terms(f"{response} {evidence} {context}"))
    asked_terms = set(extract_terms(question))
    has_other_name = any(not {*extract_terms(n)} <= asked_terms for n in extract_names(evidence))
    for name in extract_names(question):
        if has_other_name and not extract_claim_terms(name, ENGLISH) <= known_terms:
            return f"It is not about {name}."
    return None
