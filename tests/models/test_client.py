import pytest

from leadline.core.errors import CostLimitError, ServerOverflowError, TruncatedError
from leadline.core.model import Prompt, Usage
from leadline.models.client import (
    CountedPrompt,
    ModelClient,
    estimate_shared_prefix_usages,
    sum_usages,
)
from tests.fakes import FakeModel


def build_request(client, word_count):
    prompt = Prompt("", "", "word " * word_count)
    return CountedPrompt(prompt, client.count_prompt(prompt))


def test_interrupted_response_is_billed():
    def raise_interrupt(text):
        raise KeyboardInterrupt

    client = ModelClient(FakeModel("one two", usd_per_token=0.1), 1.0)
    with pytest.raises(KeyboardInterrupt):
        list(client.complete_prompts({0: Prompt("", "", "Who pays")}, 9, raise_interrupt))
    assert client.spent_usd == pytest.approx(0.1 * (5 + 1))
    with pytest.raises(CostLimitError, match=r"on top of the \$0\.60 spent"):
        client.check_cost_limit([Usage(5, 0, 0, 0)], "")


def test_complete_with_retry_rebuilds_rejected_prompts_and_keeps_lower_limits():
    overflow = ServerOverflowError("Too long.", limit_tokens=800)
    model = FakeModel(lambda prompt: overflow if prompt.suffix.count("word") > 700 else "Done.")
    client = ModelClient(model)
    requests = {"short": build_request(client, 10), "long": build_request(client, 2000)}
    responses = dict(
        client.complete_with_retry(
            requests, lambda _, limits: build_request(client, limits.prompt_tokens - 3)
        )
    )
    assert [len(batch) for batch in model.batches] == [2, 1]
    assert (responses["short"].notes, responses["long"].finish) == ((), "stop")
    assert "from 2,003 to 560 tokens" in responses["long"].notes[0]
    assert (client.limits.prompt_tokens, client.limits.output_tokens) == (560, 100)


def test_complete_with_retry_keeps_error_when_rebuild_returns_none():
    overflow = ServerOverflowError("Too long.")
    client = ModelClient(FakeModel(overflow))
    [(_, response)] = client.complete_with_retry({0: build_request(client, 10)}, lambda *_: None)
    assert (response.error, len(client.model.batches)) == (overflow, 1)


def test_truncation_lowers_limits_without_retry():
    client = ModelClient(FakeModel(TruncatedError("Cut.", sent_tokens=2003, read_tokens=800)))
    list(client.complete_with_retry({0: build_request(client, 2000)}, pytest.fail))
    assert (client.limits.prompt_tokens, len(client.model.batches)) == (560, 1)


def test_sum_usages_keeps_unknown_fields_unknown():
    usages = [Usage(10, 0, None, 1, 0.5), Usage(20, 5, 0, 2, None)]
    assert sum_usages(usages) == Usage(30, 5, None, 3, None)


@pytest.mark.parametrize(
    ("request_count", "prefix_tokens", "expected"),
    [(2, 1024, [(0, 1024), (1024, 0)]), (2, 1023, [(0, 0), (0, 0)]), (1, 1024, [(0, 0)])],
)
def test_shared_prefix_is_cached_from_model_minimum(request_count, prefix_tokens, expected):
    model = FakeModel()
    model.cache_min_tokens = 1024
    usages = estimate_shared_prefix_usages(model, [1100] * request_count, prefix_tokens, 10)
    assert [(usage.cached_tokens, usage.cache_write_tokens) for usage in usages] == expected
