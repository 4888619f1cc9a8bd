"""The labeled sets in ../shared/data, split by document into a tuning and a held-out part."""

import gzip
import json
import random
import re
from dataclasses import dataclass
from pathlib import Path

from benchmarks.retrieval.lay_questions import LAY_QUESTIONS

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
ENGLISH_SETS = ("cuad", "cuad_lay", "maud", "chunking_eval", "wice", "tatqa", "nq_oracle")
LANGUAGE_SETS = ("xquad_en", "xquad_de", "xquad_zh", "xquad_th")
CROSS_LANGUAGE_SETS = ("xquad_en_de", "xquad_en_zh")
SETS = ("cuad", "maud", "chunking_eval", "xquad_de", "xquad_zh")
"""The sets whose files have questions with character spans."""
TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
# chunking_eval has only five documents, so they are named; elsewhere it is every second one.
_HELD_OUT_CORPORA = ("pubmed", "state_of_the_union")
_SINGLE_DOCUMENT_SETS = ("cuad", "cuad_lay", "maud", "wice", "tatqa")
_REPORTS_PER_DOCUMENT = 20
_PASSAGES_PER_DOCUMENT = 50
_MIN_WICE_CHARS = 6000  # A shorter page fits most budgets.
_FIGURE = re.compile(r"\d[\d,]*(?:\.\d+)?")


@dataclass
class LabeledSet:
    name: str
    texts: dict[str, str]  # by file name
    questions: list[dict]  # `doc` is a file name

    @property
    def searches_one_document(self):
        return self.name in _SINGLE_DOCUMENT_SETS

    def write_files(self, directory):
        directory = Path(directory, self.name)
        directory.mkdir(parents=True, exist_ok=True)
        for name, text in self.texts.items():
            if not (directory / name).exists():
                (directory / name).write_bytes(text.encode())
        return directory


def load_set(name, part="all", max_questions=None):
    """Load `part` (tuning, held-out or all). File names are numbers, so they cannot leak hints."""
    documents, questions = _read_set(name)
    suffix = "md" if name in ("tatqa", "nq_oracle") else "txt"
    files = {document["id"]: f"{index:03}.{suffix}" for index, document in enumerate(documents)}
    held_out = _HELD_OUT_CORPORA if name == "chunking_eval" else list(files)[1::2]
    questions = [
        question | {"doc": files[question["doc"]]}
        for question in questions
        if part == "all" or (question["doc"] in held_out) == (part == "held-out")
    ]
    random.Random(0).shuffle(questions)
    texts = {files[document["id"]]: document["text"] for document in documents}
    return LabeledSet(name, texts, questions[:max_questions])


def _read_records(path):
    with (gzip.open if path.endswith(".gz") else open)(
        DATA / path, "rt", encoding="utf-8"
    ) as lines:
        return [json.loads(line) for line in lines]


def _read_set(name):
    """Return the documents {id, text} and the questions {doc, question, spans} of a set."""
    builders = {"wice": _build_wice, "tatqa": _build_tatqa, "nq_oracle": _build_nq}
    if name in builders:
        return builders[name]()
    if name == "cuad_lay":
        documents, questions = _read_set("cuad")
        reworded = ((q, LAY_QUESTIONS.get(q["question"].partition(":")[0])) for q in questions)
        return documents, [question | {"question": text} for question, text in reworded if text]
    if name in CROSS_LANGUAGE_SETS:
        documents, questions = _read_set(name.replace("_en", ""))
        pairs = zip(questions, _read_set("xquad_en")[1], strict=True)
        return documents, [other | {"question": english["question"]} for other, english in pairs]
    return _read_records(f"{name}/docs.jsonl.gz"), _read_records(f"{name}/questions.jsonl")


def _find_spans(text, excerpts, offset=0):
    """Return the span of the first occurrence of each of `excerpts` that `text` contains."""
    starts = {excerpt: offset + text.find(excerpt) for excerpt in excerpts if excerpt in text}
    return sorted([start, start + len(excerpt)] for excerpt, start in starts.items() if excerpt)


def _build_wice():
    """Search a web page for the sentences that support a claim."""
    documents, questions = [], []
    for claim in _read_records("wice/claims.jsonl.gz"):
        spans = _find_spans(claim["document"], claim["evidence"])
        if spans and len(claim["document"]) >= _MIN_WICE_CHARS:
            documents.append({"id": claim["id"], "text": claim["document"]})
            questions.append({"doc": claim["id"], "question": claim["text"], "spans": spans})
    return documents, questions


def _build_tatqa():
    """Join reports into long documents. The evidence is an answer's text, or its operands."""
    texts, reports = {}, {}
    for index, report in enumerate(_read_records("tatqa/docs.jsonl.gz")):
        rows = [f"| {' | '.join(row)} |" for row in report["table"]]
        rows.insert(1, "|---" * len(report["table"][0]) + "|")
        text = "\n\n".join([*report["paragraphs"], "\n".join(rows)]) + "\n\n"
        name = index // _REPORTS_PER_DOCUMENT
        reports[report["id"]] = name, text, len(texts.get(name, ""))
        texts[name] = texts.get(name, "") + text
    questions = []
    for question in _read_records("tatqa/questions.jsonl.gz"):
        name, text, offset = reports[question["doc"]]
        is_extractive = question["answer_type"].endswith("span")
        excerpts = question["answer"] if is_extractive else _FIGURE.findall(question["derivation"])
        # An excerpt that occurs twice, such as a year, identifies no evidence.
        if spans := _find_spans(text, [x for x in excerpts if text.count(x) == 1], offset):
            questions.append({"doc": name, "question": question["question"], "spans": spans})
    return [{"id": name, "text": text} for name, text in texts.items()], questions


def _build_nq():
    """Join titled passages into documents. The evidence is the short answer in its passage."""
    texts, questions = {}, []
    for index, record in enumerate(_read_records("nq_oracle/questions.jsonl")):
        name = index // _PASSAGES_PER_DOCUMENT
        prefix = f"{texts.get(name, '')}## {record['title']}\n\n"
        texts[name] = f"{prefix}{record['passage']}\n\n"
        if spans := _find_spans(record["passage"], record["answers"], len(prefix)):
            questions.append({"doc": name, "question": record["question"], "spans": spans[:1]})
    return [{"id": name, "text": text} for name, text in texts.items()], questions


def read_book(name):
    with gzip.open(DATA / "books" / f"{name}.txt.gz", "rt", encoding="utf-8") as file:
        return file.read()


def compute_recall(question, spans):
    """Return the fraction of labeled characters in `spans`, a list of (file name, start, end)."""
    labeled = {offset for start, end in question["spans"] for offset in range(start, end)}
    covered = set()
    for name, start, end in spans:
        if name == question["doc"]:
            covered.update(range(start, end))
    return len(labeled & covered) / len(labeled)
