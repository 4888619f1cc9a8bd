import pytest

from leadline import read_documents
from leadline.core.document import LinkRelation
from tests.retrieval.texts import generate_filler, join_texts, write_file

ASSETS = [
    f"Holding number {index} in transit | {index + 100} | {index + 700}" for index in range(20)
]
DEBTS = [f"Borrowing number {index} on demand | {index + 400} | {index + 9}" for index in range(20)]
ROWS = ["Assets: | |", *ASSETS, "Liabilities: | |", *DEBTS[:12], "Accounts payable | 302 | 255"]
ROWS += [*DEBTS[12:], "Accrued wages | 77 | 66"]
QUESTION = "How much are accounts payable?"


def write_report(path, years="2021 | 2020"):
    table = "\n".join(f"| {row} |" for row in (f"Item | {years}", "--- | --- | ---", *ROWS))
    text = f"{generate_filler(150)}## Balance sheet\n\n(in millions)\n\n{table}\n\n"
    return write_file(path, text + generate_filler(150, 1))


def test_row_is_sent_with_title_headers_group_and_unit(tmp_path, search):
    passages = search(write_report(tmp_path / "report.md"), QUESTION, 250)
    text = join_texts(passages)
    parts = ("Balance sheet", "in millions", "2021 | 2020", "Liabilities", "payable | 302 | 255")
    offsets = [text.index(part) for part in parts]
    assert offsets == sorted(offsets)
    assert passages[0].link_relation is LinkRelation.TABLE_HEADER
    assert "Holding number 9" not in text


def test_table_is_whole_if_several_rows_match(tmp_path, search):
    path = write_report(tmp_path / "report.md")
    best, *_ = search(path, "Compare accounts payable with accrued wages", 2000)
    assert all(row in best.text for row in (*ASSETS, *DEBTS, "Balance sheet"))


@pytest.mark.parametrize("budget", [5, 40, 90, 400, 900])
@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_table_passages_are_exact_and_within_budget(tmp_path, search, tokenizer, budget):
    path = write_report(tmp_path / "report.md")
    (document,), passages = read_documents([path]), search(path, QUESTION, budget)
    assert all(p.text == document.text[p.start : p.end] for p in passages)
    assert sum(tokenizer.count_texts([p.text for p in passages])) <= budget
    assert ("302" in join_texts(passages)) == (budget > 40)


def test_equal_rows_under_other_headers_are_both_sent(tmp_path, search):
    write_report(tmp_path / "a.md")
    write_report(tmp_path / "b.md", "2015 | 2014")
    text = join_texts(search(tmp_path, QUESTION, 600))
    assert text.count("Accounts payable") == 2
    assert "2021 | 2020" in text and "2015 | 2014" in text
