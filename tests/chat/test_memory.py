import pytest

import leadline
from leadline.chat import fitting
from leadline.core.errors import InputError, ModelError
from tests.context.history.histories import (
    SYSTEM,
    find_protocol_errors,
    make_assistant,
    make_call,
    make_history,
    make_result,
    make_user,
)
from tests.fakes import FakeModel, WordTokenizer

FACT = "My booking reference is QX7-LISBON and I travel with a cello."
HISTORY = [SYSTEM, make_user(FACT), make_assistant("Noted, thank you."), *make_history(150)[1:-1]]


@pytest.fixture(autouse=True)
def empty_summary_cache():
    fitting._summary_cache.clear()


def fit(messages, **options):
    return leadline.fit(messages, 600, WordTokenizer(), **options)


def join_contents(result):
    return "\n".join(message["content"] or "" for message in result.messages)


def test_retrieve_strategy_recalls_matching_turn():
    messages = [*HISTORY, make_user("Which instruments am I travelling with?")]
    assert FACT not in join_contents(fit(messages))
    result = fit(messages, strategy="retrieve")
    assert f"User: {FACT}\nAssistant: Noted, thank you." in result.messages[-3]["content"]
    assert result.messages[-1] is messages[-1]
    assert not find_protocol_errors(result.messages)


def test_excerpts_keep_prefix_and_require_match():
    matched = fit([*HISTORY, make_user("And my cello?")], strategy="retrieve").messages
    unmatched = fit([*HISTORY, make_user("And my zebra?")], strategy="retrieve").messages
    assert matched[:-3] == unmatched[:-1]


def test_retrieve_strategy_recalls_sentence_of_long_result():
    rows = "The flight is on time and the gate is open. " * 300
    steps = [
        make_user("Status?"),
        make_call("a"),
        make_result("a", f"{rows}The locker code is 4817. {rows}"),
    ]
    messages = [
        SYSTEM,
        *steps,
        make_assistant("Done."),
        *HISTORY[1:],
        make_user("What is the locker code?"),
    ]
    assert "4817" in join_contents(fit(messages, strategy="retrieve"))


def test_summary_without_model_is_extractive():
    assert FACT in fit([*HISTORY, make_user("Next?")], strategy="summary").messages[1]["content"]


def test_incremental_summary_reads_each_dropped_turn_once():
    model = FakeModel(lambda prompt: f"These are notes {len(model.prompts)}.")
    for end in range(2, len(HISTORY), 2):
        result = fit(HISTORY[:end], strategy="summary", model=model)
        assert result.tokens <= 600
    suffixes = [prompt.suffix for prompt in model.prompts]
    assert 3 < len(suffixes) < 40
    for message in result.dropped:
        assert sum(f": {message['content']}\n" in text for text in suffixes) == 1
    assert all(f"These are notes {n}." in text for n, text in enumerate(suffixes[1:], 1))
    assert f"These are notes {len(suffixes)}." in result.messages[1]["content"]


def test_summary_argument_applies_only_to_same_history():
    model = FakeModel("Secret notes.")
    summary = fit(HISTORY, strategy="summary", model=model).summary
    fitting._summary_cache.clear()
    other = FakeModel("Fresh notes.")
    assert "Secret" in join_contents(fit(HISTORY, strategy="summary", model=other, summary=summary))
    assert not other.prompts
    assert "Secret" not in join_contents(
        fit(make_history(150), strategy="summary", model=other, summary=summary)
    )


def test_summary_cache_is_keyed_by_model():
    first = FakeModel("First notes.", name="fake:first")
    second = FakeModel("Second notes.", name="fake:second")
    for model, expected in [(first, "First notes."), (second, "Second notes.")] * 2:
        assert fit(HISTORY, strategy="summary", model=model).summary.text == expected
    assert len(first.batches) == len(second.batches) == 1


def test_small_window_summarizes_in_batches_and_truncates():
    model = FakeModel("A long sentence of notes. " * 200, window_tokens=800)
    assert fit(HISTORY, strategy="summary", model=model).tokens <= 600
    assert len(model.prompts) > 3


def test_summary_raises_on_cost_limit_or_model_error():
    model = FakeModel(usd_per_token=0.01)
    with pytest.raises(InputError, match="max_cost_usd"):
        fit(HISTORY, strategy="summary", model=model)
    assert not model.prompts
    with pytest.raises(ModelError, match="down"):
        fit(HISTORY, strategy="summary", model=FakeModel(ModelError("The server is down.")))
