"""Test cancellation, and one model object under calls from many threads."""

import select
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from leadline.core.cancellation import CanceledError, CancellationToken
from leadline.core.model import Prompt
from leadline.models.client import ModelClient
from tests.fakes import FakeModel
from tests.models.dialects import RawResponse, StreamResponse
from tests.models.mock_server import NAMES, QUESTION, build_document, complete

TIMEOUT_S = 10


class SilentResponder:
    """Sends nothing until the client disconnects."""

    def __init__(self):
        self.has_request, self.is_disconnected = threading.Event(), threading.Event()

    def wait_for_disconnect(self, connection):
        self.has_request.set()
        if select.select([connection], [], [], TIMEOUT_S)[0]:
            self.is_disconnected.set()

    def __call__(self, call):
        self.wait_for_disconnect(call.connection)
        return StreamResponse()


def cancel_after(event, function):
    """Run `function` in a thread, cancel it once `event` is set, and expect CanceledError."""
    token = CancellationToken()
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(token.activate()(function))
        assert event.wait(TIMEOUT_S)
        token.cancel()
        assert isinstance(future.exception(TIMEOUT_S / 2), CanceledError)


@pytest.mark.parametrize("reuses_connection", [False, True])
@pytest.mark.parametrize("kind", NAMES)
def test_cancel_closes_request_before_headers(server, kind, reuses_connection):
    model, responder = server.load_model(kind), SilentResponder()
    if reuses_connection:
        complete(model)
    server.respond = responder
    cancel_after(responder.has_request, lambda: complete(model))
    assert responder.is_disconnected.wait(TIMEOUT_S / 2)
    server.set_responses(StreamResponse())
    assert complete(model)[0].text == "The answer."
    assert len(server.completions) == 2 + reuses_connection


def test_cancel_closes_stalled_stream(server):
    responder = SilentResponder()
    stall = lambda handler: responder.wait_for_disconnect(handler.connection)  # noqa: E731
    server.set_responses(StreamResponse(before_end=stall))
    cancel_after(responder.has_request, lambda: complete(server.load_model("compatible")))
    assert responder.is_disconnected.wait(TIMEOUT_S / 2)


def test_cancel_closes_count_request(server):
    responder = server.routes["/v1/messages/count_tokens"] = SilentResponder()
    cancel_after(responder.has_request, lambda: server.load_model("anthropic").count(QUESTION))
    assert responder.is_disconnected.wait(TIMEOUT_S / 2)


def test_cancel_interrupts_retry_delay(server):
    has_request = threading.Event()
    server.respond = lambda _: has_request.set() or RawResponse(429, "", [("retry-after", "50")])
    model = server.load_model("compatible", concurrency=1)
    cancel_after(has_request, lambda: complete(model))
    server.set_responses(StreamResponse())
    with ThreadPoolExecutor(1) as executor:
        assert executor.submit(complete, model).result(TIMEOUT_S)[0].finish == "stop"


def test_late_cancel_leaves_pooled_connection_open(server):
    server.routes["/v1/messages/count_tokens"] = {"input_tokens": 9}
    model, token = server.load_model("anthropic"), CancellationToken()
    with token.activate():
        model.count(QUESTION)
    token.cancel()
    assert model.count(Prompt("", "", "Other?")).kind == "provider"
    assert len({call.connection for call in server.calls}) == 1


def test_cancel_stops_custom_model_at_next_chunk():
    token, chunks = CancellationToken(), []

    class EndlessModel(FakeModel):
        def complete(self, prompts, *, on_text, **options):
            for index in range(100):
                chunks.append(index)
                if index == 2:
                    token.cancel()
                on_text(0, "word ")
            yield from ()

    with token.activate(), pytest.raises(CanceledError):
        list(ModelClient(EndlessModel()).complete_prompts({0: QUESTION}, 10))
    assert chunks == [0, 1, 2]


def complete_from_threads(server, model, prompts, max_output_tokens=50):
    """Return each prompt's response text, and the most requests that were open at once."""
    open_calls, open_counts = [], []

    def echo_prompt(call):
        open_calls.append(None)
        open_counts.append(len(open_calls))
        time.sleep(0.02)
        open_calls.pop()
        return StreamResponse((call.text.split()[-1],))

    def complete_prompt(prompt):
        return complete(model, prompt, max_output_tokens=max_output_tokens)[0].text

    server.respond = echo_prompt
    with ThreadPoolExecutor(len(prompts)) as executor:
        return list(executor.map(complete_prompt, prompts)), max(open_counts)


@pytest.mark.parametrize("kind", NAMES)
def test_fifty_threads_share_concurrency_limit(server, kind):
    names = [f"caller{n}" for n in range(50)]
    model = server.load_model(kind, concurrency=4)
    texts, peak_count = complete_from_threads(server, model, [Prompt("", "", n) for n in names])
    assert texts == names
    assert 1 < peak_count <= 4


def test_llama_cpp_requests_share_window_across_threads(server):
    server.routes |= {
        "/props": {"default_generation_settings": {"n_ctx": 1000}, "total_slots": 4},
        "/apply-template": {"prompt": "rendered"},
        "/tokenize": {"tokens": [0] * 311},
    }
    prompts = [Prompt("", build_document(30), f"caller{n}") for n in range(12)]
    texts, peak_count = complete_from_threads(server, server.load_model("compatible"), prompts)
    assert texts == [prompt.suffix for prompt in prompts]
    assert peak_count == 2


def test_wait_for_admission_does_not_count_towards_timeout(server):
    server.respond = lambda _: time.sleep(0.1) or StreamResponse()
    model = server.load_model("compatible", concurrency=1, timeout_s=0.6)
    with ThreadPoolExecutor(8) as executor:
        results = list(executor.map(lambda _: complete(model)[0], range(8)))
    assert [result.finish for result in results] == ["stop"] * 8
