"""The checks of a claim that need no model: its quotes, sections, names and wording."""

import re
from collections.abc import Iterable

from leadline.core.document import OverrideEffect
from leadline.text.terms import extract_terms, split_words
from leadline.verification.amendments import find_stated_versions, is_superseding
from leadline.verification.cases import ClaimCase
from leadline.verification.premises import Premise, normalize_sentence
from leadline.verification.references import extract_references, extract_source_references
from leadline.verification.sentence_index import SentenceIndex
from leadline.verification.terms import extract_claim_terms, extract_names

_ELLIPSIS = re.compile(r"\.\s?\.\s?\.|…|\[[^\]]{0,40}\]")
# Words, and the marks that change a figure.
_VERBATIM_TOKEN = re.compile(r"\w+|[-−(](?=[$€£]?\d)|[%$€£¥<>≤≥]|(?<=\d)[.,](?=\d)")


def find_exact_problem(
    case: ClaimCase, question: str, premise: Premise, index: SentenceIndex
) -> str | None:
    """Describe why `premise` cannot support `case`, whatever a model would say."""
    question_words = " ".join(split_words(question))
    for quote in case.statement.quotes:
        parts = [part.strip() for part in _ELLIPSIS.split(quote) if split_words(part)]
        is_from_question = " ".join(split_words(quote)) in question_words
        if not is_from_question and not all(index.find_quote(part, ()) for part in parts):
            return "The quote is not in the text."
    if references := extract_references(case.statement.text) - extract_references(question):
        clauses = (clause for s in premise.sentences for clause in s.overrides or ())
        contexts = [f"{clause.section}\n{clause.text}\npage {clause.page}" for clause in clauses]
        contexts += [index.get_context(sentence.position) for sentence in premise.sentences]
        if missing := references - extract_source_references("\n".join(contexts)):
            return f"The closest text is not at {min(missing)}."
    if premise.sentences[0].is_draft:
        return "The closest text is a draft."
    for sentence in () if premise.is_outdated else premise.sentences:
        if any(clause.effect is OverrideEffect.MAY_REPLACE for clause in sentence.overrides or ()):
            return "A later or prevailing passage may change this clause."
        for clause in filter(is_superseding, sentence.overrides or ()):
            stated = find_stated_versions(case.body, sentence.text, clause.text)
            if stated.has_old_value and not stated.has_new_value:
                return "Another clause replaces this value."
    return None


def is_verbatim(case: ClaimCase, premise: Premise) -> bool:
    """Return whether the claim is a whole sentence that no other text modifies."""
    best = premise.sentences[0]
    is_modified = best.introduction or (best.overrides and not premise.is_outdated)
    if best.is_table_row or is_modified or case.antecedent:
        return False
    texts = best.text, normalize_sentence(case.body.strip('"“”„«»> '))
    source, claim = (_VERBATIM_TOKEN.findall(text.casefold()) for text in texts)
    return source == claim


def find_missing_name(
    texts: Iterable[str], known_text: str, premise: Premise, index: SentenceIndex
) -> str | None:
    """Return a name in `texts` that neither `known_text` nor the premise's documents have."""
    sources = {sentence.quote.source for sentence in premise.sentences}
    known_terms = set(extract_terms(known_text, index.language))
    for name in (name for text in texts for name in extract_names(text)):
        terms = extract_claim_terms(name, index.language) - known_terms
        if not all(index.has_term(term, sources) for term in terms):
            return name
    return None
