"""Word a premise and a hypothesis so that an entailment model can compare them."""

import re
from collections.abc import Mapping, Sequence

from leadline.core.document import Passage
from leadline.core.source_table import SourceTable
from leadline.text.terms import extract_terms
from leadline.verification.premises import Premise
from leadline.verification.quantities import render_cell
from leadline.verification.sentence_index import SentenceIndex
from leadline.verification.sources import SourceLookup
from leadline.verification.terms import extract_search_keys

_DOCUMENT_NAME = re.compile(r"\bthe ([A-Z]\S*(?: \w+){0,3}?) ((?i:agreement|contract|lease))\b")
_MAX_RENDERED_CELLS = 8


def find_party_roles(text: str, source_text: str, roles: Mapping[str, str]) -> dict[str, str]:
    """Return the entries of `roles` whose name `text` uses and `source_text` does not."""
    return {
        name: role
        for name, role in roles.items()
        if name in text and name.split()[0].lower() not in source_text.lower()
    }


def find_customary_roles(text: str, index: SentenceIndex, lookup: SourceLookup) -> dict[str, str]:
    """Map the parties that `text` names to their roles, where the passages prefer those."""
    sources = dict.fromkeys(passage.source for passage in reversed(index.passages))
    return {
        name: role
        for source in sources
        for name, role in lookup.get_roles(source).items()
        if name in text and index.count_sentences(role) > index.count_sentences(name)
    }


def replace_party_names(text: str, roles: Mapping[str, str]) -> str:
    """Call each party by its role, as its contract does: "Acme pays" becomes "Buyer pays"."""
    if not roles:
        return text
    names = "|".join(map(re.escape, sorted(roles, key=len, reverse=True)))
    return re.sub(rf"(?<!\w)(?:{names})(?!\w)", lambda match: roles[match[0]], text)


def shorten_document_name(text: str, headings: Sequence[str]) -> str:
    """Replace "the Acme supply agreement" by "this agreement", if `headings` have its words."""
    known_terms = set(extract_terms(" ".join(headings)))

    def shorten(match: re.Match[str]) -> str:
        return f"this {match[2]}" if {*extract_terms(match[1])} <= known_terms else match[0]

    return _DOCUMENT_NAME.sub(shorten, text)


def format_premise(
    premise: Premise, cell_texts: Sequence[str], tables: Sequence[SourceTable]
) -> list[tuple[Passage, str]]:
    """Return the texts of `premise`, each with its quote. `cell_texts` replace its table rows."""
    texts = [
        (sentence.quote, (sentence.is_table_row and _render_row(sentence.quote, tables)) or text)
        for sentence, text in premise.iter_texts()
        if not (sentence.is_table_row and cell_texts)
    ]
    return [*texts, *((premise.sentences[0].quote, text) for text in cell_texts)]


def join_with_headings(
    texts: Sequence[tuple[Passage, str]], hypothesis: str, lookup: SourceLookup, language: str
) -> str:
    """Join `texts`, after each heading that has a term of `hypothesis` that they lack.

    Any other heading would cost tokens, and distract the model.
    """
    present = extract_search_keys(" ".join(text for _, text in texts), language)
    needed = extract_search_keys(hypothesis, language) - present
    parts: list[str] = []
    source, missing = None, needed
    for quote, text in texts:
        if quote.source != source:
            source, missing = quote.source, needed
        for heading in (*lookup.get_headings(quote.source), quote.section or ""):
            if missing & (keys := extract_search_keys(heading, language)):
                parts.append(f"{heading}:")
                missing -= keys
        parts.append(text)
    return " ".join(parts)


def _render_row(row: Passage, tables: Sequence[SourceTable]) -> str:
    """Write a table's row as one sentence for each cell, which a model reads more reliably."""
    for source_table in tables:
        table = source_table.table
        if source_table.source == row.source and table.start <= row.start < table.end:
            position = table.find_row_indexes(row.start, row.end)[0]
            cells = table.get_row(source_table, position)[table.label_column_count :]
            cells = [cell for cell in cells if cell.text and not cell.is_header]
            return " ".join(map(render_cell, cells[:_MAX_RENDERED_CELLS]))
    return ""
