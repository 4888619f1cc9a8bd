import pytest

from tests.retrieval.texts import build_contract, join_texts, write_file

RULE = "The Tenant shall pay the deposit within ten Working Periods, subject to Section 17.2."
CLAUSES = {
    "1.1": '"Working Period" means any weekday on which banks are open.',
    "5.1": RULE,
    "17.2": "Nothing falls due while the river is in flood.",
    "33.1": "Notwithstanding Section 5.1, charities have forty days.",
    "39.2": "Section 17.2 is replaced by the following: floods excuse nobody.",
}
QUESTION = "When must the tenant pay the deposit?"


@pytest.mark.parametrize("fast", [True, False])
def test_linked_passages_have_reasons(tmp_path, search, fast):
    passages = search(
        write_file(tmp_path / "a.txt", build_contract(CLAUSES)), QUESTION, 500, fast=fast
    )
    reasons = {
        number: next(p.why for p in passages if text in p.text) for number, text in CLAUSES.items()
    }
    assert reasons == {
        "5.1": None,
        "1.1": "defines “Working Period”",
        "17.2": "cited by 5.1",
        "33.1": "overrides 5.1",
        "39.2": "overrides 17.2",
    }


def test_rule_precedes_links_in_small_budget(tmp_path, search):
    text = join_texts(search(write_file(tmp_path / "a.txt", build_contract(CLAUSES)), QUESTION, 40))
    assert RULE in text and "flood" not in text


def test_override_has_priority_for_remaining_tokens(tmp_path, search):
    assert "forty days" in join_texts(
        search(write_file(tmp_path / "a.txt", build_contract(CLAUSES)), QUESTION, 70)
    )


def test_override_links_to_overridden_rule(tmp_path, search):
    passages = search(write_file(tmp_path / "a.txt", build_contract(CLAUSES)), "charities", 300)
    assert next(p.why for p in passages if RULE in p.text) == "overridden by 33.1"


@pytest.mark.parametrize("duplicate_count", [1, 30])
def test_duplicate_clause_keeps_override_of_one_contract(tmp_path, search, duplicate_count):
    for number in range(duplicate_count):
        write_file(
            tmp_path / f"a{number}.txt",
            build_contract({"5.1": RULE, "9.1": f"Filed as {number}."}, 10),
        )
    last = write_file(tmp_path / "z.txt", build_contract({"5.1": RULE, "33.1": CLAUSES["33.1"]}))
    text = join_texts(p for p in search(tmp_path, QUESTION, 400) if p.source == str(last))
    assert RULE in text and "forty days" in text


def test_links_do_not_cross_documents(tmp_path, search):
    write_file(tmp_path / "a.txt", build_contract({"5.1": RULE}))
    write_file(tmp_path / "b.txt", build_contract({"33.1": CLAUSES["33.1"]}))
    assert "forty days" not in join_texts(search(tmp_path, QUESTION, 300))
