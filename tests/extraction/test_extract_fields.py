import io
import re
import sys
import threading
from dataclasses import replace

import pytest

import leadline
from leadline import CellStatus, Corpus, InputError, ModelError, Skipped, extract_fields
from leadline.core.errors import AuthenticationError, CostLimitError
from leadline.extraction.cells import account_for_unread
from tests.documents import samples
from tests.extraction.contracts import (
    AMENDMENT,
    FLOUR,
    INSURANCE,
    LAW,
    OATS,
    PAYMENT,
    write_contracts,
)
from tests.fakes import FakeModel, IncompleteResponse
from tests.retrieval.texts import generate_filler

SUPPORTED, UNVERIFIED, NOT_FOUND, NOT_READ = CellStatus


@pytest.fixture
def directory(tmp_path):
    return write_contracts(tmp_path / "contracts")


@pytest.fixture
def no_verification(monkeypatch):
    """Take each reply as "not found", for the tests that count requests and need no encoder."""
    from leadline.answering.answer import VerifiedResponse
    from leadline.answering.verifier import ResponseVerifier

    def verify_text(self, text, *_, is_complete=True):
        return VerifiedResponse(text, "not_found" if is_complete else "incomplete")

    monkeypatch.setattr(ResponseVerifier, "verify_text", verify_text)


def list_statuses(table):
    return [[cell.status for cell in row.cells.values()] for row in table.rows]


def list_cache_files(home):
    return list(home.rglob("cell-*"))


def test_reader_gives_one_row_a_family_with_the_value_in_force(directory):
    write_contracts(directory, amendment=AMENDMENT)
    (directory / "scan.pdf").write_bytes(b"%PDF-1.4 damaged")
    table = extract_fields([LAW, PAYMENT, INSURANCE], directory)
    flour, oats, scan = table.rows
    assert flour.related_sources == [str(directory / "amendment.txt")]
    assert ["Ohio" in x.cells["law"].value for x in (flour, oats)] == [True, False]
    payment = flour.cells["payment"]
    assert (payment.value, payment.unit, payment.wording) == (25, "day", "twenty-five (25) days")
    assert [x.validity for x in payment.citations] == ["in_force", "superseded"]
    assert oats.cells["payment"].format_value() == "60 days"
    assert oats.cells["law"].status is SUPPORTED
    assert oats.cells["insurance"].status is NOT_FOUND
    assert {cell.status for cell in scan.cells.values()} == {NOT_READ}
    assert not table.is_complete
    assert extract_fields([LAW, PAYMENT, INSURANCE], directory).rows == table.rows


def test_clause_without_a_short_answer_is_quoted_and_not_missing(tmp_path):
    clause = "The cover that Schedule B lists shall stay in force, at no cost to Buyer."
    write_contracts(
        tmp_path, flour=FLOUR.replace("Signed", f"2.3 Insurance. {clause}\n\nSigned", 1)
    )
    fields = [INSURANCE, "start:date=When does the agreement take effect?"]
    insurance, start = extract_fields(fields, tmp_path).rows[0].cells.values()
    assert insurance.status is UNVERIFIED
    assert clause in insurance.citations[0].quote
    assert (start.value, start.wording) == ("2021-03-03", "March 3, 2021")


def test_language_model_answer_is_verified_and_typed(directory):
    def respond(prompt):
        return "60 days [1]" if "Ohio" in prompt.prefix else "90 days [1]"

    right, wrong = (
        row.cells["payment"] for row in extract_fields(PAYMENT, directory, FakeModel(respond)).rows
    )
    assert (right.status, right.value, right.wording) == (SUPPORTED, 60, "sixty (60) days")
    assert (wrong.status, wrong.value, wrong.wording) == (UNVERIFIED, 90, None)


def test_absence_is_not_a_finding_if_a_page_is_unread():
    page = Skipped("a.pdf", 3, "is a scan.")
    cell = account_for_unread(leadline.Cell(NOT_FOUND), [page], "a.pdf")
    assert cell.status is NOT_READ
    assert "page 3 of a.pdf could not be read" in cell.reason
    note = replace(page, kind="watermark")
    assert account_for_unread(leadline.Cell(NOT_FOUND), [note], "a.pdf").status is NOT_FOUND


@pytest.mark.parametrize(("source", "expected"), [("a.pdf", SUPPORTED), ("b.pdf", UNVERIFIED)])
def test_unread_page_of_an_amendment_withdraws_support(source, expected):
    skipped = [Skipped(source, 3, "is a scan.")]
    assert account_for_unread(leadline.Cell(SUPPORTED), skipped, "a.pdf").status is expected


@pytest.mark.usefixtures("no_verification")
class TestRequests:
    def test_prompts_hold_one_row_and_share_its_prefix(self, directory):
        model = FakeModel()
        extract_fields([LAW, PAYMENT], directory, model)
        prefixes = {prompt.prefix for prompt in model.prompts}
        assert len(model.prompts) == 4
        assert sorted(re.findall("Ohio|Texas", x) for x in prefixes) == [["Ohio"], ["Texas"]]

    @pytest.mark.parametrize(("cache_min_tokens", "is_shared"), [(100, True), (100_000, False)])
    def test_long_text_is_one_prefix_if_that_costs_less(
        self, tmp_path, cache_min_tokens, is_shared
    ):
        write_contracts(tmp_path, flour=FLOUR + generate_filler(60))
        model = FakeModel(usd_per_token=1e-6)
        model.cache_min_tokens = cache_min_tokens
        fields = [LAW, PAYMENT, "sack=What is printed on a sack?"]
        extract_fields(fields, Corpus.open(tmp_path, fast=True), model)
        assert [prompt.may_repeat for prompt in model.prompts] == [is_shared] * 3

    def test_only_new_cells_are_computed(self, directory, monkeypatch):
        model = FakeModel()

        def count_requests(fields, corpus=directory, **options):
            model.batches.clear()
            extract_fields(fields, corpus, model, **options)
            return len(model.prompts)

        assert [count_requests([LAW]), count_requests([LAW])] == [2, 0]
        assert count_requests([LAW, PAYMENT]) == 2
        write_contracts(directory, amendment=AMENDMENT)
        assert count_requests([LAW, PAYMENT]) == 2
        write_contracts(directory, oats=OATS + "More text.")
        assert count_requests([LAW]) == 1
        assert count_requests([LAW], budget_tokens=900) == 2
        monkeypatch.chdir(directory.parent)
        assert count_requests([LAW], "contracts") == 0
        model.setup = replace(model.setup, model="fake:other")
        assert count_requests([LAW]) == 2

    def test_cache_is_private_and_forgotten(self, directory, home):
        extract_fields(LAW, directory, FakeModel())
        files = list_cache_files(home)
        assert [file.stat().st_mode & 0o777 for file in files] == [0o600] * 2
        files[0].write_text("{")
        assert extract_fields(LAW, directory, FakeModel()).estimate.cached_cell_count == 1
        leadline.forget([directory])
        assert not list_cache_files(home)

    def test_piped_text_is_not_cached(self, home, monkeypatch):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FLOUR.encode())))
        assert list_statuses(extract_fields(LAW, "-", FakeModel())) == [[NOT_FOUND]]
        assert not list_cache_files(home)

    def test_labeled_amendment_reaches_no_other_caller(self, directory):
        write_contracts(directory, amendment=AMENDMENT)
        leadline.index([directory / "amendment.txt"], labels=["legal"])
        table = extract_fields(PAYMENT, directory, FakeModel(), labels=["legal"])
        assert table.rows[0].related_sources
        model = FakeModel()
        assert "amendment.txt" not in repr(extract_fields(PAYMENT, directory, model))
        assert ["twenty-five" in prompt.prefix for prompt in model.prompts] == [False]

    @pytest.mark.parametrize(
        "failure", [ModelError("Overloaded."), IncompleteResponse("The"), RuntimeError]
    )
    def test_failed_request_costs_only_its_row_and_is_not_cached(self, directory, failure):
        def respond(prompt):
            if "Ohio" in prompt.prefix and failure is RuntimeError:
                raise RuntimeError
            return failure if "Ohio" in prompt.prefix else "Not found."

        table = extract_fields(LAW, directory, FakeModel(respond))
        assert list_statuses(table) == [[NOT_READ], [NOT_FOUND]]
        assert extract_fields(LAW, directory, FakeModel()).estimate.cached_cell_count == 1

    def test_rejected_key_stops_the_run(self, directory):
        model = FakeModel(AuthenticationError("Bad key."))
        with pytest.raises(AuthenticationError):
            extract_fields(LAW, directory, model)
        assert len(model.prompts) == 1

    def test_estimate_and_cost_limit_come_before_any_request(self, directory):
        model = FakeModel(usd_per_token=1e-5)
        estimate = extract_fields([LAW, PAYMENT], directory, model, dry_run=True).estimate
        with pytest.raises(CostLimitError):
            extract_fields([LAW, PAYMENT], directory, model, max_cost_usd=estimate.cost_usd / 2)
        with pytest.raises(InputError, match="not started"):
            extract_fields([LAW, PAYMENT], directory, model, confirm=lambda _: False)
        assert (estimate.request_count, model.prompts) == (4, [])
        usage = extract_fields([LAW, PAYMENT], directory, model).usage
        assert estimate.prompt_tokens / 2 < usage.prompt_tokens <= estimate.prompt_tokens

    def test_interrupted_run_resumes(self, directory):
        def interrupt(row):
            raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            extract_fields(LAW, directory, FakeModel(), on_row=interrupt)
        assert not [x for x in threading.enumerate() if x.name.startswith("leadline-extract")]
        model = FakeModel()
        assert extract_fields(LAW, directory, model).is_complete
        assert not any("Ohio" in prompt.prefix for prompt in model.prompts)

    def test_rows_of_a_served_model_run_concurrently(self, directory):
        barrier = threading.Barrier(2, timeout=30)
        model = FakeModel(lambda _: f"Not found {barrier.wait()}.")
        model.setup = replace(model.setup, endpoint="test")
        assert extract_fields(LAW, directory, model).is_complete

    def test_pdf_with_an_unreadable_page_gives_not_read(self, tmp_path, monkeypatch):
        (tmp_path / "a.pdf").write_bytes(samples.build_pdf(samples.build_lines(730, "A clause.")))
        page = Skipped(str(tmp_path / "a.pdf"), 2, "is a scan.")
        monkeypatch.setattr(leadline.CorpusSnapshot, "skipped", [page])
        [row] = extract_fields(LAW, tmp_path, FakeModel()).rows
        assert (row.cells["law"].status, row.skipped) == (NOT_READ, [page])
