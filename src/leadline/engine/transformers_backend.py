"""Generate and compute losses with an unmodified transformers model, with its logging muted."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
import transformers
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import GenerationConfig

from leadline.engine.config import GenerationOptions, GenerationOutput
from leadline.engine.prefix_cache import TokenIds

_HEAD_TOKENS = 256
_LOGITS_ON_CPU = 800_000
_logging: Any = transformers.logging


@contextmanager
def suppress_transformers_logging() -> Iterator[None]:
    verbosity, had_progress_bars = _logging.get_verbosity(), _logging.is_progress_bar_enabled()
    with warnings.catch_warnings(action="ignore"):
        _logging.set_verbosity(_logging.CRITICAL)
        _logging.disable_progress_bar()
        try:
            yield
        finally:
            _logging.set_verbosity(verbosity)
            if had_progress_bars:
                _logging.enable_progress_bar()


class _TokenStreamer:
    """Collects output tokens. `generate` calls `put` with the prompt, then with each new token."""

    def __init__(self, index: int, options: GenerationOptions) -> None:
        self._index, self._options = index, options
        self._has_seen_prompt = False
        self.token_ids: list[int] = []

    def put(self, tokens: Tensor) -> None:
        if self._has_seen_prompt and (token_id := int(tokens)) not in self._options.eos_token_ids:
            self.token_ids.append(token_id)
            if self._options.on_token:
                self._options.on_token(self._index, token_id)
        self._has_seen_prompt = True

    def end(self) -> None:
        pass


def generate_with_transformers(
    model: Any, index: int, prompt: TokenIds, options: GenerationOptions
) -> GenerationOutput:
    if options.on_progress:
        options.on_progress(f"Reading {len(prompt):,} tokens", 0, 0)
    # Reset the model's defaults, such as a repetition penalty, so that decoding is greedy.
    model.generation_config = GenerationConfig()  # type: ignore[no-untyped-call]
    token_ids = torch.tensor(prompt, device=model.device).long()[None]
    streamer = _TokenStreamer(index, options)
    with suppress_transformers_logging():
        model.generate(
            token_ids,
            attention_mask=torch.ones_like(token_ids),
            do_sample=False,
            max_new_tokens=options.max_output_tokens,
            eos_token_id=sorted(options.eos_token_ids) or None,
            streamer=streamer,
        )
    is_truncated = len(streamer.token_ids) == options.max_output_tokens
    return GenerationOutput(index, streamer.token_ids, is_truncated)


def compute_full_pass_losses(
    model: Any,
    token_ids: Tensor,
    *,
    call_head: Callable[..., Tensor] = lambda head, *arguments: head(*arguments),
    **inputs: Tensor,
) -> Iterator[Tensor]:
    """Yield token losses: one decoder pass, then the LM head per slice, to bound logit memory.

    token_ids: [tokens]. `call_head` invokes the head, so that training can checkpoint it.
    """
    decoder, input_ids = model.get_decoder(), token_ids[None, :-1]
    output = decoder(
        input_ids=input_ids, attention_mask=torch.ones_like(input_ids), use_cache=False, **inputs
    )

    def compute_head_losses(hidden: Tensor, target_ids: Tensor) -> Tensor:
        # Only the model's `forward` applies its logit scaling and soft cap.
        with patch.object(decoder, "forward", lambda *_, **__: type(output)(hidden)):
            return compute_cross_entropy(model(input_ids=target_ids[None]).logits[0], target_ids)

    slices = output.last_hidden_state.split(_HEAD_TOKENS, dim=1)
    for hidden, target_ids in zip(slices, torch.split(token_ids[1:], _HEAD_TOKENS), strict=True):
        yield call_head(compute_head_losses, hidden, target_ids)


def compute_cross_entropy(logits: Tensor, target_ids: Tensor) -> Tensor:
    # Small slices keep the float32 copy within the CPU cache.
    rows = 1 + _LOGITS_ON_CPU // logits.shape[-1] if logits.is_cpu else len(logits)
    parts = zip(torch.split(logits, rows), torch.split(target_ids, rows), strict=True)
    return torch.cat([cross_entropy(x.float(), y, reduction="none") for x, y in parts])
