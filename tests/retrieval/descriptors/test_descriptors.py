"""The title, kind, parties, period and status that a text and its file name give."""

import time
from pathlib import Path

import pytest

import leadline
from leadline.core.document import Document
from leadline.retrieval.descriptors.extraction import describe_text
from leadline.retrieval.descriptors.file_names import describe_file
from leadline.retrieval.descriptors.types import (
    DocumentDescriptor,
    DocumentKind,
    DocumentStatus,
    ParentReference,
    Party,
    decode_descriptor,
    encode_descriptor,
)
from tests import postgres
from tests.retrieval.texts import write_file

PREAMBLE = (
    "This Agreement is made on 4 May 2022 between Brill & Oaks Co., Ltd., a Delaware Corporation "
    '("B&O" or the "Supplier"), and Jane Roe, an individual (the "Customer").\n\n'
    "1. Fees\n\nThe Supplier may subcontract to Third Wheel Inc.\n\n"
)
SIGNED = "IN WITNESS WHEREOF, the parties sign.\n\nBy: /s/ Jane Roe\n"
UNSIGNED = "IN WITNESS WHEREOF, the parties sign.\n\nBy: __________\n"


def describe(text, name="file.txt"):
    return describe_file(f"/corpus/{name}", describe_text(Document(name, text)))


def test_agreement_has_parties_with_short_names_and_roles():
    descriptor = describe(f"Exhibit 10.4\n\nSUPPLY AGREEMENT\n\n{PREAMBLE}{SIGNED}")
    parties = (
        Party("Brill & Oaks Co., Ltd.", ("B&O",), "Supplier"),
        Party("Jane Roe", (), "Customer"),
    )
    assert descriptor == DocumentDescriptor(
        "SUPPLY AGREEMENT",
        DocumentKind.AGREEMENT,
        parties,
        "2022-05-04",
        status=DocumentStatus.SIGNED,
    )
    assert decode_descriptor(encode_descriptor(descriptor)) == descriptor


@pytest.mark.parametrize(
    ("header", "ending", "name", "expected"),
    [
        ("", UNSIGNED, "a.txt", None),
        ("DRAFT v2\n\n", UNSIGNED, "a_signed.txt", "draft"),
        ("Subject to contract\n\n", UNSIGNED, "a_final.txt", "draft"),
        ("Execution Version\n\n", UNSIGNED, "a.txt", "signed"),
        ("", UNSIGNED, "a (executed).txt", "signed"),
        ("", SIGNED, "aDraft3.txt", "draft"),
        ("", SIGNED, "drafts/a.txt", "signed"),
        ("", UNSIGNED, "drafts/a.txt", "draft"),
        ("", f"It replaces the draft of 2 May.\n\n{SIGNED}", "a.txt", "signed"),
    ],
)
def test_status_comes_from_marks_signatures_and_name(header, ending, name, expected):
    descriptor = describe(f"{header}SUPPLY AGREEMENT\n\n{PREAMBLE}{ending}", name)
    assert (descriptor.title, descriptor.status) == ("SUPPLY AGREEMENT", expected)


def test_amendment_has_its_own_date_and_its_parents():
    descriptor = describe(
        "SECOND AMENDMENT\n\nBrill Ltd and Roe LLC are parties to the Supply Agreement dated "
        "4 May 2022, as amended on 1 June 2022. They agree on 9 January 2023 to change it."
    )
    assert (descriptor.kind, descriptor.number, descriptor.date) == ("amendment", "2", "2023-01-09")
    assert descriptor.parent == ParentReference("Supply Agreement", "2022-05-04")
    assert [party.name for party in descriptor.parties] == ["Brill Ltd", "Roe LLC"]


def test_filing_has_company_ticker_and_fiscal_year():
    text = (
        "SECURITIES AND EXCHANGE COMMISSION\n\nFORM 10-K\n\nFor the fiscal year ended June 30, 2021"
        "\n\nzuLu Inc.\n(Exact name of registrant as specified in its charter)\n\n"
        "Title of each class | Trading symbol | Exchange\nCommon stock | ZULU | Nasdaq\n"
    )
    descriptor = describe(text, "filed_2022.txt")
    assert descriptor.parties == (Party("zuLu Inc.", ticker="ZULU"),)
    assert (descriptor.kind, descriptor.fiscal_year) == ("report", 2021)


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("Sales rose.", "report_2021_q3.txt", ("report", None, 2021, 3)),
        ("Sales rose.", "notes_20250409.md", ("minutes", "2025-04-09", None, None)),
        ("Meeting notes\n9 April 2025\n\nWe met.", "a.md", ("minutes", "2025-04-09", None, None)),
        (
            "From: a@b.c\nSubject: Lease\nDate: 9 Apr 2025\n",
            "a",
            ("message", "2025-04-09", None, None),
        ),
        ("We signed the Supply Agreement on 9 April 2025.", "a.md", (None, None, None, None)),
    ],
)
def test_kind_and_period_of_other_documents(text, name, expected):
    item = describe(text, name)
    assert (item.kind, item.date, item.fiscal_year, item.fiscal_quarter) == expected


@pytest.mark.parametrize("unit", ["Inc. ", "A ", "between ", '("', " ", "AGREEMENT ", "is made "])
@pytest.mark.parametrize("title", ["SUPPLY AGREEMENT", "FIRST AMENDMENT", "Annual Report"])
def test_repetitive_text_is_described_quickly(title, unit):
    start_s = time.process_time()
    assert describe(f"{title}\n\n{unit * 100_000}").title == title
    assert time.process_time() - start_s < 1


def test_identical_files_keep_their_own_name_fields(tmp_path, store):
    text = f"SUPPLY AGREEMENT\n\n{PREAMBLE}{UNSIGNED}"
    write_file(tmp_path / "a_draft.txt", text)
    write_file(tmp_path / "b_signed.txt", text)
    files = store.open(tmp_path, fast=True).files()
    assert [file.descriptor.status for file in files] == ["draft", "signed"]
    (tmp_path / "a_draft.txt").rename(tmp_path / "a.txt")
    assert store.open(tmp_path, fast=True).files()[0].descriptor.status is None


def test_index_lists_the_descriptors_that_need_no_label(tmp_path, cli):
    public = write_file(tmp_path / "a.txt", f"SUPPLY AGREEMENT\n\n{PREAMBLE}{SIGNED}")
    leadline.index(write_file(tmp_path / "b.txt", "SECRET LEASE\n\nRent."), labels="hr")
    output = cli("index", tmp_path, "--list").out
    assert "SUPPLY AGREEMENT · agreement · signed · 2022-05-04" in output
    assert "Jane Roe (Customer)" in output and "SECRET" not in output
    descriptors = cli("index", tmp_path, "--json").json["descriptors"]
    assert {source: item["kind"] for source, item in descriptors.items()} == {
        str(public): "agreement"
    }


def test_postgres_store_of_0_2_0_is_searched_before_and_after_migration(
    tmp_path, postgres_url, tokenizer
):
    script = Path(__file__).parents[1] / "stores" / "postgres_v1.sql"
    postgres.run_sql(postgres_url, script.read_text())
    old = leadline.Corpus.open(postgres_url, fast=True)
    assert [file.descriptor.parties for file in old.files()] == [()]
    assert old.retrieve("What does terms.txt say?", 60, tokenizer).selection.documents
    path = write_file(tmp_path / "new.txt", f"SUPPLY AGREEMENT\n\n{PREAMBLE}")
    leadline.index(path, store=postgres_url)
    assert sorted(len(file.descriptor.parties) for file in old.files()) == [0, 2]
    assert len(old.files(labels="hr")) == 3
    assert old.create_snapshot().select_documents("Who is Jane Roe?").sources == [str(path)]
