"""Ten common fields over CUAD's contracts, and the scoring of cells against its labels."""

from collections import defaultdict

from benchmarks.answers.sets import read_rows
from benchmarks.retrieval.sets import load_set
from leadline.stats import compute_clustered_interval

# By CUAD's category. They were worded before any run, and are not tuned. Only 6 of the 100
# contracts have a label for their parties, so that field is left out.
FIELDS = {
    "Agreement Date": "signed:date=What is the date of the agreement?",
    "Effective Date": "effective:date=When does the agreement take effect?",
    "Expiration Date": "term=When does the initial term expire?",
    "Renewal Term": "renewal:duration=How long is each renewal term?",
    "Notice Period to Terminate Renewal": (
        "renewal notice:duration=How much notice is needed to prevent renewal?"
    ),
    "Governing Law": "governing law=Which law governs the agreement?",
    "Anti-Assignment": "assignment:boolean=Is consent required to assign the agreement?",
    "Cap on Liability": "liability cap=What is the limit on liability?",
    "Termination for Convenience": (
        "termination for convenience:boolean=Can a party terminate the agreement without cause?"
    ),
    "Insurance": "insurance=What insurance must be maintained?",
}


def load_contracts(part, max_count=None):
    """Return the texts by file name, and the labeled spans by file name and category.

    No spans means that the contract has no such clause. An unlabeled cell has no entry.
    """
    dataset, everything = load_set("cuad", part), load_set("cuad")
    file_by_id = {row["id"]: row["doc"] for row in everything.questions}
    files = {row["doc"]: file_by_id[row["id"]] for row in read_rows("cuad")}
    selected = {row["doc"] for row in dataset.questions}
    labels = defaultdict(dict)
    for row in [*read_rows("cuad"), *read_rows("cuad", "unanswerable.jsonl")]:
        category = row["question"].partition(":")[0]
        if files.get(row["doc"]) in selected and category in FIELDS:
            labels[files[row["doc"]]][category] = row["spans"]
    return {name: dataset.texts[name] for name in sorted(selected)[:max_count]}, labels


def write_contracts(texts, directory):
    directory.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        if not (directory / name).exists():
            (directory / name).write_bytes(text.encode())
    return directory


def cites_label(citations, spans):
    return any(x.start < end and start < x.end for x in citations for start, end in spans)


def format_rate(clusters):
    """Format the share of true values with its 95% interval, clustered by contract."""
    rate, count = compute_clustered_interval(clusters), sum(map(len, clusters))
    return f"{rate.value:.1%} ({rate.low:.1%} to {rate.high:.1%}), n={count}"
