"""Each wording of an override is linked to its clause alone, with the right effect."""

import pytest

from leadline import Corpus, ask, verify_claims
from leadline.core.document import Validity
from tests.retrieval.families.deals import (
    CLAUSES,
    build_agreement,
    build_amendment,
    find_span,
    write_files,
)

# The override, the number of its target, and whether it supersedes that.
NAMED = [
    ('Section 3.2 is deleted and replaced with: "Invoices are payable on delivery."', "3.2", True),
    ("Clause 3.2 of the Agreement shall now read as follows:\n\nBuyer pays monthly.", "3.2", True),
    ("The following replaces Section 2.2: Seller may supply anyone.", "2.2", True),
    ("Section 2.2 (Exclusivity) is hereby deleted in its entirety.", "2.2", True),
    ("Delete clause 2.2.", "2.2", True),
    ("Section 2.2 shall cease to apply.", "2.2", True),
    ("With effect from 1 July 2023, Section 2.2 is of no further force or effect.", "2.2", True),
    ('In Section 3.3, for "8%" substitute "5%".', "3.3", True),
    ("Section 5.3 is amended by replacing “Denmark” with “Finland”.", "5.3", True),
    ('The word "Denmark" is changed to "Finland" wherever it appears.', "5.3", True),
    ("The cap in Section 5.1 is raised to $900,000.", "5.1", True),
    ("Section 3.2 is amended so that invoices are payable within 60 days.", "3.2", True),
    ("Section 3.2 is amended as follows: Buyer shall pay within sixty (60) days.", "3.2", True),
    ("Notwithstanding Section 4.2, the notice period is six months.", "4.2", True),
    ("The date in Section 4.1 is postponed to June 30, 2029.", "4.1", True),
    ("The first sentence of Section 3.1 is replaced by: The price is $44 per crate.", "3.1", True),
    ("Section 4.3(b) is deleted.", "4.3", True),
    ('The definition of "Territory" is replaced by: "Norway, Sweden and Iceland."', "1.1", True),
    ('"Territory" shall mean Norway only.', "1.1", True),
    ("The definition of Territory is amended to include Iceland.", "1.1", False),
    ('Section 3.2 is amended by adding: "Buyer may deduct 2% within 10 days."', "3.2", False),
    ("The following is inserted at the end of Section 5.1: Fraud is not capped.", "5.1", False),
    ("Section 2.2 does not apply to sales of pallets.", "2.2", False),
    ("Notwithstanding Section 3.2, disputed invoices are due within 90 days.", "3.2", False),
    ("Notwithstanding Section 2.1, Seller has 30 days if the port is closed.", "2.1", False),
    ("If Buyer misses two payments, Section 2.2 is deleted.", "2.2", False),
    ("For orders of frozen goods only, the period in Section 2.1 is 3 days.", "2.1", False),
    ("Section 5.1 does not limit liability for fraud, which is capped at $9,000.", "5.1", False),
    ("For clause 2.1 there is substituted the following: Seller delivers weekly.", "2.1", True),
    ("The clause headed “Insurance” is replaced by: Seller self-insures.", "5.2", True),
    ("Despite Section 2.1, an order after a storm needs delivery within 2 days.", "2.1", False),
    ("Given the rebate in Section 4.3, the period in Section 3.2 is cut to 9 days.", "3.2", True),
    ("Despite Section 2.1, if there is a storm, Seller shall deliver in 20 days.", "2.1", False),
    ('Existing wording: "within 14 days". New wording: "within 6 days".', "2.1", True),
    ("Buyer also releases Seller from the restriction in clause 2.2.", "2.2", True),
]
BY_SUBJECT = [
    ("References in the Agreement to 8% are to be construed as references to 6%.", "3.3", True),
    ("The term is extended by two years.", "4.1", True),
    ("The price is increased to $46 per crate.", "3.1", True),
    ("Buyer shall pay each invoice within 20 days of receipt.", "3.2", True),
    ("Invoices are now payable 30 days after receipt.", "3.2", True),
    ("The parties agree to extend the term until December 31, 2030.", "4.1", True),
    ("Seller's total liability is capped at $750,000.", "5.1", True),
    ("The rate of interest on overdue amounts drops from 8% to 6%.", "3.3", True),
    ("The Agreement is governed by the laws of Finland.", "5.3", True),
    ("Buyer shall pack and label the goods at its own cost.", "2.3", True),
    ("Seller is no longer barred from supplying competitors of Buyer.", "2.2", True),
    ("Seller shall deliver rush orders within 3 days.", "2.1", False),
    ("Seller shall also maintain cyber insurance of $1,000,000.", "5.2", False),
    ("Buyer shall provide a forklift at the dock.", None, False),
    ("Buyer shall pay a signing bonus of $10,000.", None, False),
]
# Wordings that only their structure or the entailment model resolves, with their effect.
UNUSUAL = [
    ("\n\n| Clause | New term |\n|---|---|\n| 3.3 | 6.5% |", "3.3", "replaces"),
    ("What changes\n- Price: $47 per crate", "3.1", "replaces"),
    ('Each reference in the Agreement to "Denmark" is changed to "Peru".', "5.3", "replaces"),
    ("The Agreement is construed as if the figure in clause 5.1 were $6,000.", "5.1", "replaces"),
    ("The price is $42 per crate, payable in accordance with Section 3.2.", "3.1", "replaces"),
    ("We confirm that the insurance stands reduced to $900,000.", "5.2", "replaces"),
    ("The parties agree to disregard clause 2.2.", "2.2", "deletes"),
    ("The rate of interest is halved.", "3.3", "may_replace"),
    ("Section 2.3 is to be reworked along the lines of the March plan.", "2.3", "may_replace"),
    ("The Territory shall also include Iceland.", "1.1", "may_replace"),
    ("The parties shall hold a review meeting every 30 days.", "4.2", "may_replace"),
    ("For the avoidance of doubt, Section 2.3 stays as it is.", "2.3", "qualifies"),
]
GENERAL = [
    ("Buyer has 70 days, and not the time stated in Section 3.2, to pay.", "3.2", True),
    ("Notwithstanding any other clause, the retention period is 2 years.", "4.3", True),
    ("Seller's liability is limited to $70,000. This overrides any other limit.", "5.1", True),
    ("Notwithstanding anything to the contrary, all sums fall due in 25 days.", "3.2", True),
    ("Whatever else this Agreement says, invoices must be paid within 10 days.", "3.2", True),
    ("Regardless of any other clause, either party may terminate on 30 days' notice.", "4.2", True),
    ("Seller's liability is limited to $80,000, despite any other provision.", "5.1", True),
    ("This clause overrides all other terms: late payments bear 3% interest.", "3.3", True),
    ("Any contrary provision notwithstanding, orders are delivered within 7 days.", "2.1", True),
    ("No matter what is stated above, the price is $35 per crate.", "3.1", True),
    ("Notwithstanding any other term, invoices for samples are due in 5 days.", "3.2", False),
    ("Notwithstanding anything to the contrary, all staff get 25 days of leave.", None, False),
]


def find_effects(directory, *, fast):
    """Map the number of each overridden clause of the agreement to whether it is superseded."""
    with Corpus.open(directory, fast=fast) as corpus:
        snapshot = corpus.create_snapshot()
        spans = {n: find_span(directory / "supply.txt", text) for n, text in CLAUSES.items()}
        return {
            number: snapshot.get_validity(*span) is Validity.SUPERSEDED
            for number, span in spans.items()
            if snapshot.find_overriding_passages(*span)
        }


@pytest.mark.parametrize(("directive", "number", "supersedes"), NAMED + BY_SUBJECT)
def test_amendment_affects_its_clause(tmp_path, directive, number, supersedes):
    write_files(tmp_path, supply=build_agreement(), change=build_amendment(1, directive))
    effects = find_effects(tmp_path, fast=(directive, number, supersedes) in NAMED)
    assert effects == ({number: supersedes} if number else {})


@pytest.mark.parametrize(("directive", "number", "expected"), UNUSUAL)
def test_unusual_wording_has_its_effect(tmp_path, directive, number, expected):
    write_files(tmp_path, supply=build_agreement(), change=build_amendment(1, directive))
    with Corpus.open(tmp_path) as corpus:
        span = find_span(tmp_path / "supply.txt", CLAUSES[number])
        passages = corpus.create_snapshot().find_overriding_passages(*span)
    assert [passage.effect for passage in passages] == [expected]
    superseded = [n for n, is_marked in find_effects(tmp_path, fast=False).items() if is_marked]
    assert superseded == ([number] if expected in ("replaces", "deletes") else [])


def test_sentence_with_two_values_changes_two_clauses(tmp_path):
    change = "In Section 3.1 the price is $46, and in Section 3.3 the rate is 5%."
    write_files(tmp_path, supply=build_agreement(), change=build_amendment(1, change))
    assert find_effects(tmp_path, fast=True) == {"3.1": True, "3.3": True}


def test_amendment_is_revoked_by_its_date(tmp_path):
    first = build_amendment(1, "Section 2.2 is deleted.")
    second = build_amendment(2, "Our variation of 1 May 2023 is withdrawn.")
    write_files(tmp_path, supply=build_agreement(), first=first, second=second)
    assert find_effects(tmp_path, fast=True) == {"2.2": False}


@pytest.mark.parametrize("line", ["__________ Director", "........... Director", "[not signed]"])
def test_amendment_with_blank_signature_supersedes_nothing(tmp_path, line):
    body = build_amendment(1, "Section 2.2 is deleted.").partition("IN WITNESS")[0]
    change = f"{body}Signed for Norhaven\n{line}\n\nSigned for Pelmore\n{line}\n"
    write_files(tmp_path, supply=build_agreement(), change=change)
    assert find_effects(tmp_path, fast=True) == {"2.2": False}


def test_email_with_other_value_withholds_support(tmp_path):
    header = "From: ann@norhaven.com\nTo: carl@pelmore.com\nSubject: Supply Agreement\n"
    write_files(tmp_path, supply=build_agreement(), mail=f"{header}\nThe price is $55 per crate.\n")
    assert not ask("What is the price per crate?", tmp_path).supported


def test_clause_that_may_be_replaced_supports_nothing(tmp_path):
    change = "The rate of interest is halved."
    write_files(tmp_path, supply=build_agreement(), change=build_amendment(1, change))
    answer = ask("What interest do late payments bear?", tmp_path)
    assert not answer.supported
    assert any(change in citation.quote for citation in answer.citations)
    assert not verify_claims("Late payments bear interest at 8% per year.", tmp_path).supported
    assert verify_claims("Buyer shall pay each invoice within 45 days.", tmp_path).supported


@pytest.mark.parametrize(("clause", "number", "supersedes"), GENERAL)
def test_general_override_affects_clause_on_its_subject(tmp_path, clause, number, supersedes):
    write_files(tmp_path, supply=build_agreement({"6.1": clause}))
    assert find_effects(tmp_path, fast=False) == ({number: supersedes} if number else {})


def test_named_clause_with_other_term_in_its_place_is_not_current(tmp_path):
    change = (
        "Clause 5.3 is modified so that Swiss law applies rather than what that clause provides."
    )
    write_files(tmp_path, supply=build_agreement(), change=build_amendment(1, change))
    with Corpus.open(tmp_path, fast=True) as corpus:
        span = find_span(tmp_path / "supply.txt", CLAUSES["5.3"])
        [passage] = corpus.create_snapshot().find_overriding_passages(*span)
    assert passage.effect in ("replaces", "may_replace")


def test_partly_withdrawn_amendment_is_not_current(tmp_path):
    change = "The price is raised to $44 per crate."
    withdrawal = "Item A2 of our variation of 1 May 2023 is withdrawn. The sum returns to $40."
    amendments = {"first": build_amendment(1, change), "second": build_amendment(2, withdrawal)}
    write_files(tmp_path, supply=build_agreement(), **amendments)
    with Corpus.open(tmp_path, fast=True) as corpus:
        span = find_span(tmp_path / "first.txt", change)
        assert corpus.create_snapshot().get_validity(*span) is not Validity.IN_FORCE
