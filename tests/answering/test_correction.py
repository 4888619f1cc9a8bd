import pytest

from leadline import Corpus, ask
from leadline.chat.session import Chat
from tests.fakes import FakeModel

QUESTION = "How long does the Customer have to pay an invoice?"
STALE_REPLY = "The Customer shall pay each invoice within 60 days."
CURRENT_REPLY = "The Customer shall pay each invoice within 25 days."
CONTRACT = f"""1. Payment

1.1 {STALE_REPLY}

2. Rebate

2.1 Notwithstanding Section 1.1, the Customer shall pay each invoice within 25 days.
"""


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "contract.txt").write_text(CONTRACT)
    return Corpus.open(tmp_path, fast=True)


def create_model(*replies, **options):
    remaining = iter(replies)
    return FakeModel(lambda _: next(remaining), **options)


def test_superseded_reply_is_replaced_and_never_streamed(corpus):
    model, chunks = create_model(STALE_REPLY, CURRENT_REPLY), []
    answer = ask(QUESTION, corpus, model, on_text=chunks.append)
    assert ("".join(chunks), answer.answer, answer.supported) == (
        CURRENT_REPLY,
        CURRENT_REPLY,
        True,
    )
    assert "25 days" in model.prompts[1].prefix
    assert "25 days" in answer.citations[0].quote
    assert answer.left_out.tokens > 0
    assert answer.usage.prompt_tokens == sum(model.count(p).tokens for p in model.prompts)


def test_second_superseded_reply_leads_with_text_in_force(corpus):
    answer = ask(QUESTION, corpus, create_model(STALE_REPLY, STALE_REPLY))
    assert "25 days" in answer.answer.splitlines()[0]
    assert (answer.supported, answer.value) == (False, None)
    assert [claim.verdict for claim in answer.claims] == ["superseded"]


def test_cost_limit_prevents_second_request(corpus):
    model = create_model(STALE_REPLY, usd_per_token=1e-3)
    estimate_usd = ask(QUESTION, corpus, model, dry_run=True).usage.cost_usd
    answer = ask(QUESTION, corpus, model, max_cost_usd=estimate_usd)
    assert (len(model.prompts), answer.answer[:9]) == (1, "In force:")


def test_chat_asks_again_with_its_pins(corpus):
    chat, chunks = Chat(model := create_model(STALE_REPLY, CURRENT_REPLY), corpus), []
    answer = chat.send_message(f"Never use emojis. {QUESTION}", chunks.append).answer
    assert "".join(chunks) == answer.answer == CURRENT_REPLY
    assert "Never use emojis." in model.prompts[1].system
