"""Fake models with a configurable tokenizer and scripted responses."""

import re

from leadline.core.model import Completion, Failure, Limits, Setup, TokenCount, Usage


class WordTokenizer:
    """Counts each word and punctuation mark as one token, and needs no download."""

    kind = "exact"

    def count_texts(self, texts):
        return [len(re.findall(r"\w+|[^\w\s]", text)) for text in texts]

    def count_messages(self, messages):
        return 3 * len(messages) + sum(self.count_texts([m["content"] for m in messages]))


class IncompleteResponse:
    """A response with a finish reason other than `stop`."""

    def __init__(self, text, finish="output_cap", reasoning_tokens=None):
        self.text, self.finish, self.reasoning_tokens = text, finish, reasoning_tokens


class FailedResponse:
    """A response that fails with `error` after streaming `text`."""

    def __init__(self, text, error):
        self.text, self.error = text, error


class FakeModel:
    """A model that returns `response` for every prompt.

    `response` is a string, an `IncompleteResponse`, a `FailedResponse`, a LeadlineError, or a
    function from a prompt to one of these. `batches` records the prompts of each call. Results are
    yielded in reverse, since any order is allowed. A prompt over the limits fails the test.
    """

    def __init__(
        self,
        response="Not found.",
        *,
        name="fake:model",
        window_tokens=8192,
        input_cap_tokens=None,
        output_cap_tokens=None,
        tokenizer=None,
        runs_on_cpu=False,
        usd_per_token=None,
        reported_tokens=lambda tokens: tokens,
    ):
        self.setup = Setup(name)
        self.limits = Limits(window_tokens, input_cap_tokens, output_cap_tokens)
        self.counter = tokenizer or WordTokenizer()
        self.runs_on_cpu = runs_on_cpu
        self.batches = []
        self.online_counts = 0
        self._response = response if callable(response) else lambda prompt: response
        self._usd_per_token = usd_per_token
        self._reported_tokens = reported_tokens

    @property
    def prompts(self):
        return [prompt for batch in self.batches for prompt in batch]

    def count(self, prompt, *, offline=False):
        self.online_counts += not offline
        return TokenCount(self.counter.count_messages(prompt.messages), self.counter.kind)

    def price_usd(self, usage):
        if self._usd_per_token is None:
            return None
        billed_tokens = usage.prompt_tokens - 0.9 * (usage.cached_tokens or 0) + usage.output_tokens
        return billed_tokens * self._usd_per_token

    def complete(self, prompts, *, max_output_tokens, on_text=None, on_progress=None):
        self.batches.append(list(prompts))
        for index, prompt in reversed(list(enumerate(prompts))):
            prompt_tokens = self.counter.count_messages(prompt.messages)
            assert prompt_tokens <= self.limits.get_max_prompt_tokens(max_output_tokens)
            assert max_output_tokens <= (self.limits.output_cap_tokens or max_output_tokens)
            response = self._response(prompt)
            if isinstance(response, str):
                response = IncompleteResponse(response, "stop")
            elif isinstance(response, Exception):
                response = FailedResponse("", response)
            for start in range(0, len(response.text) if on_text else 0, 4):
                on_text(index, response.text[start : start + 4])
            if isinstance(response, FailedResponse):
                yield Failure(index, response.error, response.text)
            else:
                usage = self._build_usage(prompt_tokens, response.text)
                yield Completion(
                    index, response.text, response.finish, usage, response.reasoning_tokens
                )

    def _build_usage(self, prompt_tokens, text):
        [output_tokens] = self.counter.count_texts([text])
        read_tokens = self._reported_tokens(prompt_tokens)
        cost_usd = self.price_usd(Usage(read_tokens, 0, 0, output_tokens))
        return Usage(read_tokens, 0, 0, output_tokens, cost_usd)
