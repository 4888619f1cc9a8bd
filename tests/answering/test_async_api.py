import asyncio
import threading

import pytest

import leadline
from leadline import AnswerEvent, Corpus, InputError, TextEvent, ask_async, stream_answer
from leadline.core.cancellation import sleep_unless_canceled
from tests.answering.corpora import FACT, QUESTION, open_contract
from tests.fakes import FakeModel

CALL_COUNT = 50
TIMEOUT_S = 120


def test_stream_yields_text_and_then_answer(tmp_path):
    async def collect_events():
        return [
            x async for x in stream_answer(QUESTION, open_contract(tmp_path, 5), FakeModel(FACT))
        ]

    *events, last = asyncio.run(collect_events())
    assert "".join(event.text for event in events if isinstance(event, TextEvent)) == FACT
    assert isinstance(last, AnswerEvent)
    assert last.answer.supported


def test_error_is_raised_in_caller(tmp_path):
    with pytest.raises(InputError, match="missing"):
        asyncio.run(ask_async(QUESTION, tmp_path / "missing.txt", FakeModel()))


def test_cancellation_ends_request(tmp_path):
    started, ended = threading.Event(), threading.Event()

    def respond(prompt):
        started.set()
        try:
            sleep_unless_canceled(10 * TIMEOUT_S)
        finally:
            ended.set()

    async def cancel_request():
        task = asyncio.create_task(
            ask_async(QUESTION, open_contract(tmp_path, 5), FakeModel(respond))
        )
        await asyncio.to_thread(started.wait, TIMEOUT_S)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_request())
    assert ended.wait(TIMEOUT_S)


def test_concurrent_calls_overlap_and_keep_their_labels(tmp_path):
    facts = {"red": "The vault code is 4817.", "blue": "The vault code is 9253."}
    for label, fact in facts.items():
        (tmp_path / f"{label}.txt").write_text(fact)
        leadline.index(tmp_path / f"{label}.txt", labels=[label])
    corpus, barrier = Corpus.open(tmp_path, fast=True), threading.Barrier(CALL_COUNT)

    def respond(prompt):
        barrier.wait(TIMEOUT_S)
        return " ".join(fact for fact in facts.values() if fact in prompt.prefix)

    labels = [*facts] * (CALL_COUNT // 2)

    async def ask_all():
        model = FakeModel(respond)
        calls = (ask_async("What is the vault code?", corpus, model, labels=[x]) for x in labels)
        return await asyncio.gather(*calls)

    assert [answer.answer for answer in asyncio.run(ask_all())] == [facts[x] for x in labels]
