"""The tokens that reach a client before it has the labeled evidence.

python -m benchmarks.mcp.tokens --part test

Every method stops after the first result that completes the evidence. `search_documents` follows
its cursor; after MAX_SEARCH_TOKENS it is also charged all that the BM25 baseline reads.
"""

import argparse
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.data.loading import load_filing_questions
from benchmarks.mcp.keyword_search import KeywordSearch
from benchmarks.retrieval.model_cache import cache_model_outputs
from benchmarks.retrieval.sets import DATA, load_set
from leadline import Corpus
from leadline.mcp_server.arguments import SearchArguments
from leadline.mcp_server.config import ServerConfig
from leadline.mcp_server.service import DocumentService
from leadline.stats import compute_wilson_interval
from leadline.tokens import DEFAULT_TOKENIZER, load_tokenizer

MAX_SEARCH_TOKENS = 8000
# CUAD's text files have no pages. Its 510 PDFs average about this much text on one.
PAGE_CHARS = 3000
MIN_CLAUSE_FRACTION = 0.8
_SHINGLE_WORDS = 4
_DOCUMENT = re.compile(r'<document name="(.*?)">\n(.*?)\n</document>', re.S)
_LABEL = re.compile(r"^\[\d+\](?: pages? (\d+)(?:-(\d+))?)?.*\n", re.M)


class Excerpt(NamedTuple):
    name: str
    pages: range
    text: str


@dataclass
class Case:
    """`pages` are those of the right documents. Cases of one `group` are correlated."""

    question: str
    group: str
    sources: list[str]
    pages: list[Excerpt]
    has_evidence: Callable[[list[Excerpt]], bool]


def list_shingles(text):
    words = re.findall(r"\w+", text.lower())
    size = min(_SHINGLE_WORDS, len(words))
    return [" ".join(words[i : i + size]) for i in range(len(words) - size + 1)]


def load_cuad(part, max_questions, directory):
    """The evidence is most of the words of the labeled clauses. The contract is named."""
    labeled = load_set("cuad", "held-out" if part == "test" else part, max_questions)
    labeled.texts = {q["doc"]: labeled.texts[q["doc"]] for q in labeled.questions}
    cases = []
    for question in labeled.questions:
        name, text = question["doc"], labeled.texts[question["doc"]]
        shingles = [x for start, end in question["spans"] for x in list_shingles(text[start:end])]

        def has_evidence(excerpts, shingles=shingles):
            received = " ".join(re.findall(r"\w+", " ".join(x.text for x in excerpts).lower()))
            return sum(x in received for x in shingles) >= MIN_CLAUSE_FRACTION * len(shingles)

        texts = re.findall(rf".{{1,{PAGE_CHARS}}}[^\n.]*[\n.]?", text, re.S)
        pages = [Excerpt(name, range(0), page) for page in texts]
        cases.append(Case(question["question"], name, [name], pages, has_evidence))
    return labeled.write_files(directory), cases


def load_filings(part, max_questions, _):
    """The evidence is each figure, on a labeled page. Only the baselines are told the filing."""
    pages = {}
    with Corpus.open(DATA / "filings") as corpus:
        for document in corpus.documents():
            name, starts = Path(document.source).name, document.layout.page_starts
            spans = enumerate(zip(starts, [*starts[1:], None], strict=False), 1)
            pages[name] = [
                Excerpt(name, range(n, n + 1), document.text[a:b]) for n, (a, b) in spans
            ]
    cases = []
    for question in [q for q in load_filing_questions(DATA, part) if q.figures][:max_questions]:

        def has_evidence(excerpts, figures=question.figures):
            return all(
                any(
                    x.name == page.source.name
                    and page.page in x.pages
                    and page.printed_value in " ".join(x.text.split())
                    for page in figure.pages
                    for x in excerpts
                )
                for figure in figures
            )

        named = [page for source in question.sources for page in pages[source.name]]
        cases.append(Case(question.question, question.id, [], named, has_evidence))
    return DATA / "filings", cases


def count_tokens(text):
    return load_tokenizer(DEFAULT_TOKENIZER).count_texts([text])[0]


def count_baseline_tokens(case, results):
    received = []
    for indexes in results:
        received += [case.pages[index] for index in indexes]
        if case.has_evidence(received):
            break
    return sum(count_tokens(page.text) for page in received)


def parse_result(result):
    for name, body in _DOCUMENT.findall(result):
        parts = _LABEL.split(body)[1:]
        for first, last, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            yield Excerpt(name, range(int(first or 0), int(last or first or 0) + 1), text)


def count_search_tokens(service, case, budget_tokens):
    """Return the tokens received, and the number of calls, or None if the evidence never came."""
    received, tokens, cursor = [], 0, ""
    for call_count in range(1, MAX_SEARCH_TOKENS // budget_tokens + 1):
        arguments = SearchArguments(
            case.question, budget_tokens, sources=case.sources, cursor=cursor
        )
        result = service.call_tool(arguments)
        tokens += count_tokens(result)
        received += parse_result(result)
        if case.has_evidence(received):
            return tokens, call_count
        if not (match := re.search(r'cursor="(\w+)"\.\Z', result)):
            break
        cursor = match[1]
    return tokens, None


def format_ratio(tokens, baseline_tokens, groups):
    """Format the ratio of the sums, with a 95% bootstrap interval over `groups`."""
    indexes = np.unique(groups, return_inverse=True)[1]
    sums, baseline_sums = np.bincount(indexes, tokens), np.bincount(indexes, baseline_tokens)
    samples = np.random.default_rng(0).integers(len(sums), size=(5000, len(sums)))
    low, high = np.percentile(sums[samples].sum(1) / baseline_sums[samples].sum(1), [2.5, 97.5])
    return f"{sums.sum() / baseline_sums.sum():.2f} ({low:.2f}-{high:.2f})"


def measure_set(name, directory, cases, budgets):
    Corpus.open(directory).close()
    service = DocumentService(ServerConfig([str(directory)]))
    readable = [case for case in cases if case.has_evidence(case.pages)]
    print(f"{name}: n={len(readable)}; {len(cases) - len(readable)} have labels outside the text")
    tokens, call_counts = defaultdict(list), defaultdict(list)
    for case in readable:
        search = KeywordSearch([page.text for page in case.pages])
        tokens["grep"].append(count_baseline_tokens(case, search.iter_grep_results(case.question)))
        ranked_tokens = count_baseline_tokens(case, search.iter_ranked_results(case.question))
        tokens["BM25"].append(ranked_tokens)
        for budget in budgets:
            received_tokens, call_count = count_search_tokens(service, case, budget)
            tokens[budget].append(received_tokens + (0 if call_count else ranked_tokens))
            call_counts[budget].append(call_count)
    groups = [case.group for case in readable]
    for method, counts in tokens.items():
        line = f"  {method}: mean {np.mean(counts):,.0f}, median {np.median(counts):,.0f} tokens"
        if method in budgets:
            for baseline in ("grep", "BM25"):
                line += f"; {format_ratio(counts, tokens[baseline], groups)} of {baseline}"
            first = compute_wilson_interval(call_counts[method].count(1), len(counts))
            line += f"; in the first call {first.value:.0%} ({first.low:.0%}-{first.high:.0%})"
            line += f"; never {call_counts[method].count(None)}"
        print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=["tuning", "test"], default="tuning")
    parser.add_argument(
        "--sets", nargs="+", choices=["cuad", "filings"], default=["cuad", "filings"]
    )
    parser.add_argument("--budgets", nargs="+", type=int, default=[1000, 4000])
    parser.add_argument("--max-questions", type=int, default=150)
    parser.add_argument("--model-cache", help="A directory for the search models' outputs.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, cache_model_outputs(options.model_cache):
        for name in options.sets:
            load = load_cuad if name == "cuad" else load_filings
            loaded = load(options.part, options.max_questions, directory)
            measure_set(name, *loaded, options.budgets)


if __name__ == "__main__":
    main()
