"""A citation's line, OCR mark and table cell."""

from dataclasses import replace

import pytest

from leadline import Corpus, TableReference, ask
from leadline.core.serialization import to_builtins
from leadline.report.corpus import format_source
from leadline.report.terminal import Terminal
from leadline.retrieval.index import analysis
from tests.answering.corpora import FACT, QUESTION, build_contract, open_contract
from tests.fakes import FakeModel


def format_source_line(citation):
    return next(format_source(Terminal(), "[1]", citation))


def test_text_citation_has_the_line_of_the_file(tmp_path):
    corpus = open_contract(tmp_path, 1200)
    (citation,) = ask(QUESTION, corpus, FakeModel("72 hours"), budget_tokens=200).citations
    line = build_contract(1200).split("\n").index(FACT) + 1
    assert (citation.line, citation.is_ocr, citation.table) == (line, False, None)
    assert f"line {line}," in " ".join(format_source_line(citation).split())


@pytest.mark.parametrize(
    ("reply", "column"),
    [("Leeds had 520 vans.", "2025"), ("Leeds had 410 and 520 vans.", None)],
)
def test_table_citation_names_the_cell_that_the_answer_states(tmp_path, reply, column):
    path = tmp_path / "fleet.csv"
    path.write_text("Vans\n(in thousands),2024,2025\nLeeds,410,520\nTruro,88,96\n")
    answer = ask("How many vans had Leeds?", Corpus.open([path], fast=True), FakeModel(reply))
    (citation,) = answer.citations
    assert citation.table == TableReference("Vans", "Leeds", column, "in thousands")
    assert citation.line is None
    assert list(to_builtins(citation)["table"]) == ["title", "row", "column", "unit"]


def test_citation_of_recognized_text_is_marked(tmp_path, monkeypatch):
    read_document = analysis.read_document

    def read_as_scan(*arguments, **options):
        document = read_document(*arguments, **options)
        layout = replace(document.layout, ocr_spans=((0, len(document.text)),))
        return replace(document, layout=layout)

    monkeypatch.setattr(analysis, "read_document", read_as_scan)
    (citation,) = ask(QUESTION, open_contract(tmp_path, 5), FakeModel("72 hours")).citations
    assert citation.is_ocr
    assert format_source_line(citation).endswith("(OCR)")


def test_citation_of_a_changed_file_gets_no_line(tmp_path):
    corpus = open_contract(tmp_path, 5)
    (citation,) = ask(QUESTION, corpus, FakeModel("72 hours")).citations
    (tmp_path / "deal.md").write_text("Another text.\n" * 50)
    stale = replace(citation, line=None)
    assert corpus.create_snapshot().annotate_citations([stale], "72 hours") == [stale]
