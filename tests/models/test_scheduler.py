import json
import signal
import subprocess
import sys
import threading
import time

import pytest

from leadline import Corpus, ask
from leadline.core.model import Completion, Prompt
from tests.models.dialects import RawResponse, StreamResponse
from tests.models.mock_server import NAMES, QUESTION, build_document, complete

LONG_PREFIX = build_document(600)


def build_prompts(count, prefix=LONG_PREFIX):
    return [Prompt("Be brief.", prefix, f"Question {number}?") for number in range(count)]


def get_cached_texts(call):
    """Return the texts that end at a cache breakpoint."""
    messages = [{"content": call.body.get("system", "")}, *call.body["messages"]]
    blocks = [block for m in messages if isinstance(m["content"], list) for block in m["content"]]
    return [block["text"] for block in blocks if len(block) > 2]


def require_concurrent_requests(server, count):
    """Block each response until `count` requests are in flight."""
    barrier = threading.Barrier(count, timeout=10)
    server.respond = lambda call: StreamResponse(chunks=(str(barrier.wait()),))


@pytest.mark.parametrize("kind", NAMES)
def test_leader_warms_prefix_before_followers(server, kind):
    barrier = threading.Barrier(4, timeout=10)
    seen_by_leader = []

    def respond(call):
        if "Question 0" in call.text:
            time.sleep(0.1)
            seen_by_leader.append(len(server.completions))
            # The others start at the leader's first token, without waiting for its last.
            return StreamResponse(before_end=lambda _: barrier.wait())
        barrier.wait()
        return StreamResponse(chunks=(call.text.partition("?")[0][-1],))

    server.respond = respond
    results = complete(server.load_model(kind), *build_prompts(4))
    assert [result.text for result in results] == ["The answer.", "1", "2", "3"]
    assert seen_by_leader == [1]


@pytest.mark.parametrize(
    "prompts",
    [
        build_prompts(4, "Short."),
        [Prompt("Be brief.", f"{n} {LONG_PREFIX}", "Why?") for n in range(4)],
    ],
    ids=["a short prefix", "no shared prefix"],
)
def test_uncacheable_prompts_run_concurrently(server, prompts):
    require_concurrent_requests(server, 4)
    assert all(
        isinstance(r, Completion) for r in complete(server.load_model("anthropic"), *prompts)
    )
    assert [get_cached_texts(call) for call in server.completions] == [[]] * 4


@pytest.mark.parametrize("name", ["anthropic:claude-sonnet-4-5", "openai:gpt-6-sol"])
def test_breakpoint_covers_prefix_but_not_question(server, name):
    other = Prompt("Be brief.", build_document(600, "boat"), "Alone?")
    complete(server.load_model(name.partition(":")[0], name=name), *build_prompts(2), other)
    for call in server.completions:
        assert get_cached_texts(call) == (
            [] if "Alone?" in call.text else ["Be brief.", LONG_PREFIX]
        )
        if name.startswith("openai"):
            assert call.body["prompt_cache_options"] == {"mode": "explicit"}


def test_older_openai_models_use_cache_key_without_breakpoints(server):
    complete(
        server.load_model("openai"),
        *build_prompts(2),
        *build_prompts(2, build_document(600, "boat")),
    )
    keys = {("boat" in call.text, call.body["prompt_cache_key"]) for call in server.completions}
    assert len(keys) == len({key for _, key in keys}) == 2
    assert "breakpoint" not in json.dumps([call.body for call in server.completions])


def test_long_system_prompt_is_cached_across_prefixes(server):
    complete(
        server.load_model("anthropic"),
        Prompt(LONG_PREFIX, "One.", "?"),
        Prompt(LONG_PREFIX, "Two.", "?"),
    )
    assert [get_cached_texts(call) for call in server.completions] == [[LONG_PREFIX]] * 2


def test_single_prompt_is_cached_for_later_batch(server):
    model = server.load_model("anthropic")
    complete(model, *build_prompts(1))
    complete(model, *build_prompts(1), QUESTION)
    assert sum(LONG_PREFIX in get_cached_texts(call) for call in server.completions) == 2


def test_non_repeating_prefix_is_cached_on_second_use(server):
    model, once = (
        server.load_model("anthropic"),
        Prompt("Be brief.", LONG_PREFIX, "Why?", may_repeat=False),
    )
    complete(model, once)
    complete(model, once)
    assert [LONG_PREFIX in get_cached_texts(call) for call in server.completions] == [False, True]


def test_only_full_text_strategy_writes_cache(server, tmp_path):
    file = tmp_path / "port.txt"
    file.write_text("\n\n".join(f"Ship {n} took berth {n * 7} at dawn." for n in range(600)))
    corpus = Corpus.open([file], fast=True)
    for strategy in ("retrieve", "whole"):
        model = server.load_model("anthropic")
        ask("Which berth did a ship take?", corpus, model, strategy=strategy, budget_tokens=3000)
    retrieved, full_text = server.completions
    assert retrieved.tokens > 1024
    assert (bool(get_cached_texts(retrieved)), bool(get_cached_texts(full_text))) == (False, True)


@pytest.mark.parametrize(
    ("name", "tokens"),
    [
        ("anthropic:claude-3-5-haiku", 2048),
        ("anthropic:claude-mythos-5", 512),
        ("gemini:gemini-2.5-flash", 4096),
        ("openai:gpt-5", 1024),
        ("ollama:served", 256),
    ],
)
def test_cache_min_tokens_depends_on_model(server, name, tokens):
    assert server.load_model(name.partition(":")[0], name=name).cache_min_tokens == tokens


def test_chat_repeats_previous_breakpoint(server):
    texts = [LONG_PREFIX, "a1", "q2", "a2", "q3", "a3"]
    history = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]
    complete(server.load_model("anthropic"), Prompt("Be brief.", "Fresh.", "?", tuple(history)))
    assert get_cached_texts(server.completions[0]) == ["Be brief.", "a2", "a3"]


def test_ollama_warms_one_prefix_at_once(server):
    pairs = zip(build_prompts(3), build_prompts(3, build_document(600, "boat")), strict=True)
    prompts = [prompt for pair in pairs for prompt in pair]
    complete(server.load_model("ollama", concurrency=2), *prompts)
    topics = ["boat" in call.text for call in server.completions]
    assert topics[:2] == [False, False]
    assert topics[-2:] == [True, True]


def test_failed_leader_promotes_follower(server):
    server.set_responses(RawResponse(400, {"error": "No."}), StreamResponse())
    first, *rest = complete(server.load_model("compatible"), *build_prompts(4))
    assert first.error.kind == "refused"
    assert [result.finish for result in rest] == ["stop"] * 3


def test_concurrency_is_bounded_and_callbacks_use_caller_thread(server):
    in_flight, peaks, threads, steps = [], [], set(), []

    def respond(call):
        in_flight.append(call)
        peaks.append(len(in_flight))
        time.sleep(0.01)
        in_flight.pop()
        return StreamResponse()

    server.respond = respond
    results = complete(
        server.load_model("ollama", concurrency=3),
        *[QUESTION] * 12,
        on_text=lambda *_: threads.add(threading.current_thread()),
        on_progress=lambda _, done, total: steps.append((done, total)),
    )
    assert [result.index for result in results] == list(range(12))
    assert max(peaks) <= 3
    assert threads == {threading.current_thread()}
    assert steps == [(done, 12) for done in range(1, 13)]


def test_queued_request_does_not_time_out(server):
    slot = threading.Lock()

    def respond(call):
        with slot:
            time.sleep(0.15)
        return StreamResponse()

    server.respond = respond
    results = complete(server.load_model("ollama", timeout_s=1), *[QUESTION] * 8)
    assert [result.finish for result in results] == ["stop"] * 8


def test_consecutive_errors_abort_batch(server):
    server.set_responses(RawResponse(503, {"error": "Down."}))
    results = complete(server.load_model("ollama", concurrency=2), *[QUESTION] * 100)
    assert [result.error.kind for result in results] == ["server_error"] * 100
    assert len(server.completions) < 80


def test_unresponsive_server_aborts_batch_after_two_timeouts(server, monkeypatch):
    monkeypatch.setattr("leadline.models.scheduler._WAIT_NOTICE_DELAY_S", 0)
    server.respond = lambda call: server.is_closing.wait()
    prompts, steps = [Prompt("", build_document(100), f"Ship {n}?") for n in range(40)], []
    model = server.load_model("ollama", timeout_s=0.3)
    results = complete(model, *prompts, on_progress=lambda *step: steps.append(step))
    assert [result.error.kind for result in results] == ["timeout"] * 40
    assert len(server.completions) <= 2
    assert steps == [("Waiting for the model", 0, 0)]


def test_closing_iterator_cancels_pending_requests(server):
    results = server.load_model("ollama", concurrency=2).complete(
        [QUESTION] * 50, max_output_tokens=5
    )
    next(results)
    results.close()
    time.sleep(0.05)
    assert len(server.completions) <= 2


def test_sigint_interrupts_pending_request(server):
    has_request = threading.Event()
    server.respond = lambda call: (has_request.set(), server.is_closing.wait())
    arguments = ["check", "--model", "ollama:m", "--base-url", server.url, "--window", "512"]
    with subprocess.Popen(
        [sys.executable, "-m", "leadline", *arguments],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert has_request.wait(60)
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert process.returncode == 130
