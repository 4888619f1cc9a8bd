"""Measure how the text in force is found and marked.

`deals` asks the model-labelled questions of benchmarks/data/deals. `contracts` lists the families
and superseded clauses that are found among CUAD's and MAUD's real contracts, for inspection.

    python -m benchmarks.retrieval.text_in_force deals --part test
    python -m benchmarks.retrieval.text_in_force contracts --part held-out
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.data.loading import load_deals
from benchmarks.retrieval.sets import TOKENIZER, load_set
from leadline import Corpus
from leadline.core.document import OverrideEffect, Validity
from leadline.stats import compute_wilson_interval
from leadline.tokens import load_tokenizer

FULL_TEXT_TOKENS = 10**7
# A labelled quote is a paragraph, of which one sentence may hold the answer.
MIN_OVERLAP_CHARS = 25


def has_source(passage, quote):
    """Return whether `passage` is from the file of `quote`, or from one with the same bytes."""
    if str(quote.source) in passage.also_in:
        return Path(passage.source).read_bytes() == quote.source.read_bytes()
    return passage.source == str(quote.source)


def list_validities(passages, quote):
    """List the validity of each passage that overlaps `quote`."""
    return [
        passage.validity
        for passage in passages
        if has_source(passage, quote)
        and min(passage.end, quote.end) - max(passage.start, quote.start) >= MIN_OVERLAP_CHARS
    ]


def grade_question(question, passages):
    """Return whether the text in force is sent as current, and no outdated text is unmarked."""
    is_sent = all(
        {None, Validity.IN_FORCE} & set(list_validities(passages, quote))
        for quote in question.quotes_in_force
    )
    outdated = [(quote, Validity.SUPERSEDED) for quote in question.superseded_quotes]
    outdated += [(quote, Validity.DRAFT) for quote in question.draft_quotes]
    values = [value.split()[0] for value in question.superseded_values + question.draft_values]
    for quote, expected in outdated:
        validities = list_validities(passages, quote)
        # Of a paragraph, the sentences without the old value may be sent alone, and stay in force.
        texts = [p.text for p in passages if list_validities([p], quote)]
        is_whole = sum(map(len, texts)) >= 0.9 * len(quote.text)
        has_old_value = any(value in text for value in values for text in texts)
        if (is_whole or has_old_value) and expected not in validities:
            return is_sent, False
    return is_sent, True


def may_be_replaced(snapshot, quote):
    """Return whether a passage that is no draft has the effect MAY_REPLACE on `quote`."""
    passages = snapshot.find_overriding_passages(str(quote.source), quote.start, quote.end)
    return any(
        passage.effect is OverrideEffect.MAY_REPLACE and passage.validity is not Validity.DRAFT
        for passage in passages
    )


def measure_deals(part, budgets, step, *, fast, verbose):
    tokenizer, results = load_tokenizer(TOKENIZER), defaultdict(list)
    for deal in load_deals(part)[::step]:
        with Corpus.open(deal.directory, fast=fast) as corpus:
            snapshot = corpus.create_snapshot()
            for family in deal.families:
                expected = set(map(str, family))
                results["families exact"].append(
                    set(snapshot.get_family(str(family[0]))) == expected
                )
            full_text = snapshot.get_full_text(FULL_TEXT_TOKENS, tokenizer).passages
            for question in (q for q in deal.questions if q.quotes_in_force):
                for quote in question.quotes_in_force:
                    is_wrong = set(list_validities(full_text, quote)) == {Validity.SUPERSEDED}
                    results["clauses in force marked superseded"].append(is_wrong)
                    results["clauses in force flagged"].append(may_be_replaced(snapshot, quote))
                for quote in question.superseded_quotes:
                    is_marked = Validity.SUPERSEDED in list_validities(full_text, quote)
                    results["superseded clauses marked"].append(is_marked)
                    is_flagged = is_marked or may_be_replaced(snapshot, quote)
                    results["superseded clauses marked or flagged"].append(is_flagged)
                for budget in budgets:
                    passages = corpus.search(question.question, budget, tokenizer)
                    is_sent, is_marked = grade_question(question, passages)
                    results[f"{budget} tokens: sent"].append(is_sent)
                    results[f"{budget} tokens: sent and marked"].append(is_sent and is_marked)
                    if verbose and not (is_sent and is_marked):
                        print(f"{budget} sent={is_sent} marked={is_marked}: {question.question}")
            if verbose:
                print_superseded(snapshot, full_text)
    for name, outcomes in sorted(results.items()):
        estimate = compute_wilson_interval(sum(outcomes), len(outcomes))
        low, high = estimate.low, estimate.high
        print(f"{name}: {sum(outcomes)} of {len(outcomes)} ({low:.0%} to {high:.0%})")


def print_superseded(snapshot, passages):
    """Print each superseded passage with its overrides, and return their count."""
    superseded = [passage for passage in passages if passage.validity is Validity.SUPERSEDED]
    for passage in superseded:
        print(f"{passage.source.rpartition('/')[2]}: {' '.join(passage.text.split())[:300]}")
        for other in snapshot.find_overriding_passages(passage.source, passage.start, passage.end):
            print(f"    {other.effect}: {' '.join(other.text.split())[:400]}")
    return len(superseded)


def inspect_contracts(part, *, fast):
    tokenizer = load_tokenizer(TOKENIZER)
    for name in ("cuad", "maud"):
        labeled = load_set(name, part)
        names = {question["doc"] for question in labeled.questions}
        labeled.texts = {file: text for file, text in labeled.texts.items() if file in names}
        with (
            tempfile.TemporaryDirectory() as directory,
            Corpus.open(labeled.write_files(directory), fast=fast) as corpus,
        ):
            snapshot = corpus.create_snapshot()
            families = {tuple(snapshot.get_family(file.source)) for file in snapshot.files}
            joined = [family for family in families if len(family) > 1]
            for family in joined:
                print([snapshot.get_descriptor(source) for source in family])
            passages = snapshot.get_full_text(FULL_TEXT_TOKENS, tokenizer).passages
            count = print_superseded(snapshot, passages)
            flagging = [p for p in passages if p.effect is OverrideEffect.MAY_REPLACE]
            for passage in flagging:
                print(f"{passage.why}: {' '.join(passage.text.split())[:400]}")
        print(
            f"{name}: {len(names)} contracts, {len(joined)} families, {count} superseded passages, "
            f"{len(flagging)} passages that may replace another"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=("deals", "contracts"))
    parser.add_argument("--part", default="tuning")
    parser.add_argument("--budgets", type=int, nargs="+", default=[500, 2000])
    parser.add_argument("--step", type=int, default=1, help="2 takes every second deal")
    parser.add_argument("--fast", action="store_true", help="use no model")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    if options.measure == "deals":
        measure_deals(
            options.part, options.budgets, options.step, fast=options.fast, verbose=options.verbose
        )
    else:
        inspect_contracts(options.part, fast=options.fast)


if __name__ == "__main__":
    main()
