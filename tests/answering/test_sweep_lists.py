import pytest

from leadline import Corpus, InputDocument, ask
from tests.fakes import FakeModel

FILLER = "\n\n".join(f"The crate {number} holds rope." for number in range(80))
CONTRACT = (
    "1. Payment\n\n1.1 The Customer shall pay a late fee of $60.\n\n1.2 The supplier is Acme.\n\n"
    f"{FILLER}\n\n2. Rebate\n\n"
    "2.1 Notwithstanding Section 1.1, the Customer shall pay a late fee of $25."
)


@pytest.mark.parametrize(
    ("item", "quote", "verdict"),
    [
        ("Acme", "The supplier is Acme.", "supported"),
        ("The supplier is not Acme", "The supplier is Acme.", "unverified"),
        ("late fee of $25", "the Customer shall pay a late fee of $25", "supported"),
        ("late fee of $60", "The Customer shall pay a late fee of $60", "superseded"),
    ],
)
def test_list_item_gets_verdict(item, quote, verdict):
    corpus = Corpus.from_documents([InputDocument("contract", CONTRACT)], fast=True)
    model = FakeModel(lambda prompt: f'{item}: "{quote}"' if quote in prompt.prefix else "None")
    answer = ask("List every supplier and fee.", corpus, model, budget_tokens=300)
    assert answer.answer == f"1 found:\n- {item} [1]"
    assert [(claim.text, claim.verdict) for claim in answer.claims] == [(item, verdict)]
    assert answer.supported is (verdict == "supported")


def test_corrected_structured_answer_keeps_receipt_of_sweep():
    stale = "The Customer shall pay a late fee of $60"
    amounts = iter(["$60", "$25"])

    def respond(prompt):
        if prompt.schema:
            return f'{{"answer": {{"late_fee": "{next(amounts)}"}}}}'
        return f'late fee: "{stale}"' if stale in prompt.prefix else "None"

    corpus = Corpus.from_documents([InputDocument("contract", CONTRACT)], fast=True)
    answer = ask("List every fee.", corpus, FakeModel(respond), schema={}, budget_tokens=300)
    assert (answer.strategy, answer.value) == ("sweep", {"late_fee": "$25"})
