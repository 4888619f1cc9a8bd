from pathlib import Path

import pytest

from leadline import Corpus
from leadline.retrieval.families import detection
from tests.retrieval.families.deals import (
    CLAUSES,
    build_agreement,
    build_amendment,
    find_span,
    write_files,
)

CHANGE = "Section 2.2 is deleted."


def list_families(directory):
    with Corpus.open(directory, fast=True) as corpus:
        snapshot = corpus.create_snapshot()
        families = {tuple(snapshot.get_family(file.source)) for file in snapshot.files}
    return sorted([Path(source).stem for source in family] for family in families)


def list_effects(directory, name):
    """List the effects on the clause of NAME.txt that `CHANGE` deletes."""
    span = find_span(directory / f"{name}.txt", CLAUSES["2.2"])
    with Corpus.open(directory, fast=True) as corpus:
        return [p.effect for p in corpus.create_snapshot().find_overriding_passages(*span)]


@pytest.mark.parametrize(
    "other",
    [
        build_agreement(seller="Tarnby Oil Inc"),
        build_agreement(title="Storage Agreement"),
        build_agreement(date="April 9, 2020"),
    ],
    ids=["other party", "other title", "other date"],
)
def test_similar_agreement_is_another_family(tmp_path, other):
    write_files(tmp_path, a=other, b=build_agreement(), c=build_amendment(1, CHANGE))
    assert list_families(tmp_path) == [["a"], ["b", "c"]]


@pytest.mark.parametrize(
    "options",
    [
        {"seller": "Tarnby Oil Inc"},
        {"parent": "Supply Agreement dated July 7, 2019"},
        {"parent": "Storage Agreement"},
    ],
)
def test_amendment_of_absent_agreement_has_no_family(tmp_path, options):
    write_files(tmp_path, a=build_agreement(), b=build_amendment(1, CHANGE, **options))
    assert list_families(tmp_path) == [["a"], ["b"]]


def test_ambiguous_amendment_may_change_both_agreements(tmp_path):
    other, change = build_agreement(date="April 9, 2020"), build_amendment(1, CHANGE, parent="deal")
    write_files(tmp_path, a=other, b=build_agreement(), c=change)
    assert list_families(tmp_path) == [["a", "c"], ["b", "c"]]
    assert list_effects(tmp_path, "a") == list_effects(tmp_path, "b") == ["may_replace"]


def test_amendment_of_two_agreements_changes_the_named_one(tmp_path):
    other = build_agreement(title="Storage Agreement", date="April 9, 2020")
    parent = "Supply Agreement dated March 1, 2022 and the Storage Agreement dated April 9, 2020"
    change = build_amendment(1, "The Storage Agreement changes as follows.", CHANGE, parent=parent)
    write_files(tmp_path, a=other, b=build_agreement(), c=change)
    assert list_families(tmp_path) == [["a", "c"], ["b", "c"]]
    assert (list_effects(tmp_path, "a"), list_effects(tmp_path, "b")) == (["deletes"], [])


def test_bare_amendment_joins_sole_agreement_of_its_directory(tmp_path):
    write_files(tmp_path / "x", a=build_agreement(), b=f"AMENDMENT 1\n\n{CHANGE}\n")
    write_files(tmp_path / "y", c=build_agreement(seller="Tarnby Oil Inc"))
    assert list_families(tmp_path) == [["a", "b"], ["c"]]


@pytest.mark.parametrize(
    ("heading", "closing", "expected"),
    [
        ("CHANGE NOTE 4", "Agreed by: A. Berg, C. Dahl", "deletes"),
        ("MINUTE OF AGREEMENT", "By: /s/ A. Berg\n\nBy: /s/ C. Dahl", "deletes"),
        ("ENDORSEMENT 2", "Signed for Norhaven\n\nSigned for Pelmore", "deletes"),
        ("NOTICE", "Yours faithfully", "may_replace"),
        ("From: Ann\nTo: Carl\nSubject: Idea", "Is this agreed by you?", "may_replace"),
    ],
)
def test_informal_amendment_binds_only_with_assent(tmp_path, heading, closing, expected):
    text = f"{heading}\n\nUnder the Supply Agreement of 1 March 2022:\n\n{CHANGE}\n\n{closing}\n"
    write_files(tmp_path / "contracts", a=build_agreement())
    write_files(tmp_path / "mail", b=text)
    assert list_families(tmp_path) == [["a", "b"]]
    assert list_effects(tmp_path, "contracts/a") == [expected]


@pytest.mark.parametrize(
    ("opening", "is_member"),
    [
        ("From: ann@norhaven.com\nTo: carl@pelmore.com\nSubject: Terms\nDate: 2 May 2024", True),
        ("Norhaven Mills\n\n2 May 2024\n\nDear Pelmore Freight,", True),
        ("Norhaven Mills\n\n2 May 2020\n\nDear Pelmore Freight,", False),
        ("Norhaven Mills\n\n2 May 2024\n\nDear Tarnby Oil,", False),
        ("Norhaven Mills\n\n2 May 2024\n\nDear Pelmore, I refer to our Storage Agreement.", False),
    ],
)
def test_later_message_between_the_parties_is_member(tmp_path, opening, is_member):
    write_files(tmp_path, a=build_agreement(), b=f"{opening}\n\n{CHANGE}\n")
    assert list_families(tmp_path) == ([["a", "b"]] if is_member else [["a"], ["b"]])


def test_comparison_count_is_linear(tmp_path, monkeypatch):
    deal_count, comparisons = 120, []
    for index in range(deal_count):
        seller = f"Firm{index} Cargo LLC"
        agreement, change = (
            build_agreement(seller=seller),
            build_amendment(1, CHANGE, seller=seller),
        )
        write_files(tmp_path, **{f"a{index}": agreement, f"b{index}": change})
    score_parent = detection.score_parent

    def record_comparison(*members, **options):
        comparisons.append(members)
        return score_parent(*members, **options)

    monkeypatch.setattr(detection, "score_parent", record_comparison)
    assert list_families(tmp_path) == sorted([f"a{i}", f"b{i}"] for i in range(deal_count))
    assert len(comparisons) == deal_count


def test_message_about_restated_agreement_does_not_replace_it(tmp_path):
    message = (
        "From: Sales\nTo: Purchasing\nDate: June 1, 2024\n"
        "Subject: Our restated supply agreement\n\nThank you for the meeting."
    )
    write_files(tmp_path, a=build_agreement(), b=message)
    assert list_effects(tmp_path, "a") == []


def test_restatement_with_title_on_two_lines_replaces_original(tmp_path):
    restated = "AMENDED AND RESTATED\n\n" + build_agreement(date="April 9, 2026")
    write_files(tmp_path, a=build_agreement(), b=restated)
    assert (list_effects(tmp_path, "a"), list_effects(tmp_path, "b")) == (["replaces"], [])
