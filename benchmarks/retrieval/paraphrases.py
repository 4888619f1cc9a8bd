"""Facts that share no word with their question, each inserted once in a 300-page document.

    python -m benchmarks.retrieval.paraphrases

The pairs are model-written. No weight is fitted on them, but they guided query expansion.
"""

import os
import random
import tempfile
from pathlib import Path

import leadline
from benchmarks.retrieval import sets
from leadline.text.terms import extract_content_terms

DOCUMENT_CHARS = 600_000
PAIRS = [
    ("Who is a musician?", "Odile restrung her cello before the concert."),
    ("Are pets allowed?", "Tenants may keep one dog or two cats in the apartment."),
    (
        "What happens if the building burns down?",
        "Should fire destroy the premises, the lease ends.",
    ),
    ("How much does the doctor earn?", "The physician's salary is ninety thousand a year."),
    ("Where can I leave my car?", "Vehicles must be parked in the underground garage."),
    ("Which meals are vegetarian?", "The lentil curry and the tofu salad contain no meat."),
    ("When does the shop close?", "The store stays open until nine each evening."),
    ("Is smoking permitted?", "Cigarettes and other tobacco products are banned indoors."),
    ("How do I get my money back?", "Refunds are issued on presentation of the receipt."),
    ("What illness did the child have?", "The toddler was diagnosed with pneumonia."),
    ("Who repaired the laptop?", "Bertram fixed the computer with a new battery."),
    ("How many holidays do staff get?", "Employees receive twenty days of paid vacation."),
    ("What was the weather like?", "Heavy snow fell all night amid freezing temperatures."),
    ("Which sport does she enjoy?", "Marisol plays tennis every weekend and loves it."),
    ("Can I bring alcohol?", "Beer, wine and spirits are confiscated at the gate."),
    ("Who is the lawyer?", "Teodor, an attorney, defended the accused at trial."),
    ("What should I wear?", "The dress code calls for a dark jacket and trousers."),
    ("Why was the flight late?", "The aircraft's departure was delayed by a faulty engine."),
    ("How do I change my login secret?", "Passwords can be reset from the account settings page."),
    ("What does a baby eat?", "Infants are fed milk for their first six months."),
    ("Was anything stolen?", "A burglar made off with the jewellery overnight."),
    ("How are the children educated?", "Pupils attend school lessons with a private teacher."),
    ("Is there a discount for old people?", "Seniors and pensioners pay half price."),
    ("Where is rubbish collected?", "Garbage bins are emptied behind the kitchen."),
]


def iter_haystacks():
    yield "novel", sets.read_book("pride_and_prejudice")[:DOCUMENT_CHARS]
    yield "contracts", "\n\n".join(sets.load_set("maud").texts.values())[:DOCUMENT_CHARS]


def insert_facts(text):
    sentences = text.split(". ")
    generator = random.Random(0)
    for question, fact in PAIRS:
        assert not set(extract_content_terms(question)) & set(extract_content_terms(fact)), question
        sentences.insert(generator.randrange(1, len(sentences)), fact[:-1])
    return ". ".join(sentences)


def main():
    with tempfile.TemporaryDirectory() as directory:
        os.environ["LEADLINE_HOME"] = f"{directory}/home"
        for name, text in iter_haystacks():
            path = Path(directory, f"{name}.txt")
            path.write_text(insert_facts(text), encoding="utf-8")
            for mode in ("fast", "default", "dense"):
                leadline.index(path, dense=mode == "dense")
                corpus = leadline.Corpus.open(path, fast=mode == "fast")
                hit_counts = [
                    sum(
                        any(fact in p.text for p in corpus.search(question, budget, sets.TOKENIZER))
                        for question, fact in PAIRS
                    )
                    for budget in (500, 2000)
                ]
                small, large = hit_counts
                print(f"{name}, {mode}: {small} at 500 and {large} at 2,000 of {len(PAIRS)}")


if __name__ == "__main__":
    main()
