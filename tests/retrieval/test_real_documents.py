import gzip
import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from leadline import Corpus, InputError
from leadline.core.document import Document, Layout
from leadline.documents.ocr.installation import find_tesseract
from leadline.documents.outline import find_sections
from leadline.retrieval.links import find_links

DEMO = Path(__file__).parents[2] / "demo"
BREACH = ("not later than 72 hours after having become aware of it, notify", 163)
EXPECTED_PHRASES = {
    "How quickly must a controller report a data breach to the supervisory authority?": [
        BREACH,
        ("Each supervisory authority shall be competent for the performance", 204),
    ],
    "What is the maximum fine for failing to notify a personal data breach?": [
        ("up to 10 000 000 EUR", 247),
        BREACH,
    ],
    "Must a controller erase personal data when the data subject asks?": [
        ("shall have the right to obtain from the controller the erasure", 141),
        ("Paragraphs 1 and 2 shall not apply to the extent that processing is necessary", 142),
    ],
    "Does a company with 40 employees have to keep a record of processing activities?": [
        ("shall maintain a record of processing activities under its responsibility", 159),
        ("employing fewer than 250 persons", 161),
    ],
    "How long does a controller have to answer a data subject request?": [
        ("extended by two further months", 131),
        ("may restrict by way of a legislative measure", 148),
    ],
}


def contains_phrase(passages, phrase, page):
    return any(
        "".join(phrase.split()) in "".join(p.text.split())
        and (not page or p.page <= page <= p.page_end)
        for p in passages
    )


def test_expected_phrases_are_retrieved_with_pages(shared, search):
    lines = (shared / "files/expected.jsonl").read_text(encoding="utf-8").splitlines()
    failures = []
    for row in map(json.loads, lines):
        path = shared / "files" / row["file"]
        if row["file"].startswith("scanned") and not find_tesseract():
            with pytest.raises(InputError, match="OCR"):
                Corpus.open(path)
        elif not contains_phrase(
            search(Corpus.open(path, password="openpassword"), row["question"], 2000),
            row["phrase"],
            row["page"],
        ):
            failures.append(row["question"])
    assert failures == []


def test_rules_are_retrieved_with_related_clauses(shared, search):
    corpus = Corpus.open(shared / "files/gdpr-council-position.pdf")
    failures = [
        (question, page)
        for question, expected in EXPECTED_PHRASES.items()
        for phrase, page in expected
        if not contains_phrase(search(corpus, question, 3000), phrase, page)
    ]
    assert failures == []


def test_demo_retrieves_overriding_clause(tmp_path, search, monkeypatch):
    subprocess.run([sys.executable, DEMO / "make_contract.py", tmp_path / "a.pdf"], check=True)
    monkeypatch.syspath_prepend(DEMO)
    question = runpy.run_path(str(DEMO / "make_contract.py"))["QUESTION"]
    passages = search(tmp_path / "a.pdf", question, 1000, fast=False)
    assert (140, "overrides 9.2") in [(p.page, p.why) for p in passages]


@pytest.mark.parametrize("transform", [str, str.upper])
def test_link_offsets_of_real_contracts_are_in_bounds(shared, transform):
    with gzip.open(shared / "data/cuad/docs.jsonl.gz", "rt", encoding="utf-8") as lines:
        texts = [transform(json.loads(line)["text"]) for line in lines]
    for text in texts:
        links = find_links(Document("a", text, Layout(sections=find_sections(text))))
        assert all(0 <= r.target_start < r.target_end <= len(text) for r in links.references)
        assert all(
            0 <= r.start < r.end <= len(text) for r in (*links.references, *links.definitions)
        )
