"""Synthetic contracts for question answering tests."""

from leadline.retrieval import Corpus

FACT = "The Supplier shall report a security incident within 72 hours."
QUESTION = "How quickly must a security incident be reported?"


def build_contract(clause_count):
    """Return `clause_count` clauses of about 20 words, with FACT as the middle one."""
    texts = [
        f"The Supplier shall keep crate {number} dry and report its weight of {number * 7} kilos."
        for number in range(clause_count)
    ]
    texts[clause_count // 2] = FACT
    return "\n\n".join(f"## Crate {number}\n\n{text}" for number, text in enumerate(texts)) + "\n"


def write_contract(directory, clause_count, name="deal.md"):
    (directory / name).write_text(build_contract(clause_count))
    return directory / name


def open_contract(directory, clause_count):
    return Corpus.open([write_contract(directory, clause_count)], fast=True)
