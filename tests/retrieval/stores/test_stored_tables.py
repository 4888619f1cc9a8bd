"""Tables, line numbers and OCR spans survive each store, and a search does not load the tables."""

from pathlib import Path

from leadline import Corpus, read_documents
from leadline.retrieval.index import table_codec
from tests import postgres


def write_orders(path):
    rows = [f"Client {n},Lyon,{n * 1000}" for n in range(300)]
    path.write_text("\n".join(["client,city,amount (in thousands)", *rows]))
    return path


def test_stored_document_equals_parsed_document(tmp_path, store):
    notes = tmp_path / "notes.txt"
    notes.write_text("A line of text.\n" * 10_000)
    paths = [notes, write_orders(tmp_path / "orders.csv")]
    stored = list(store.open(paths, fast=True).documents())
    assert stored == list(read_documents(paths))
    assert stored[0].layout.find_line_number(stored[0].text, 16 * 9_000) == 9_001
    assert stored[1].tables[0].row_count == 301


def test_snapshot_finds_cell(tmp_path, store):
    snapshot = store.open(write_orders(tmp_path / "orders.csv"), fast=True).create_snapshot()
    (document,) = snapshot.iter_documents()
    cell = snapshot.find_cell(document.source, document.text.index("299000"))
    assert (cell.text, cell.row, cell.unit) == ("299000", "Client 299", "in thousands")
    assert cell.column == "amount (in thousands)"


def test_search_that_finds_prose_does_not_decode_tables(tmp_path, search, monkeypatch):
    monkeypatch.delattr(table_codec, "decode_tables")
    write_orders(tmp_path / "orders.csv")
    (tmp_path / "notes.txt").write_text("The ferry leaves at dawn.")
    assert search(tmp_path, "ferry", sources=[tmp_path / "notes.txt"])


def test_unmigrated_postgres_rows_have_no_tables(postgres_url):
    postgres.run_sql(postgres_url, Path(__file__).with_name("postgres_v1.sql").read_text())
    documents = list(Corpus.open(postgres_url, fast=True).documents())
    assert documents
    assert all(document.tables == () for document in documents)
