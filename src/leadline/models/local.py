"""`local:HUB_ID_OR_DIRECTORY`: an in-process model. torch is imported when it first runs."""

import atexit
import gc
import sys
import threading
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from tokenizers.decoders import DecodeStream

from leadline.core.cancellation import acquire_unless_canceled, raise_if_canceled
from leadline.core.errors import InputError, TooLongError, require_extra
from leadline.core.model import (
    Completion,
    Failure,
    FinishReason,
    Limits,
    ProgressCallback,
    Prompt,
    Setup,
    TextCallback,
    TokenCount,
    Usage,
)
from leadline.engine.checkpoint import Checkpoint
from leadline.engine.config import (
    GenerationOptions,
    TokenLosses,
    limit_kernel_caches,
    limit_openmp_spin_wait,
    resolve_cache_policy,
    resolve_placement,
)
from leadline.models import ModelConfig
from leadline.models.reasoning import (
    REASONING_TAGS,
    ReasoningFilter,
    build_template_variables,
    is_reasoning_model,
)
from leadline.tokens import hash_template, load_tokenizer
from leadline.tokens.huggingface import HubTokenizer

if TYPE_CHECKING:
    from leadline.engine.generation import Engine


def load_adapter(name: str, options: ModelConfig) -> "LocalModel":
    return LocalModel(name, options)


class LocalModel:
    def __init__(self, name: str, options: ModelConfig) -> None:
        if options.base_url or options.api_key or options.headers:
            raise InputError(
                "A local: model runs in this process, not on a server. "
                "Omit `base_url`, `api_key` and `headers`, or use the model openai:NAME."
            )
        self._options = options
        self._template_variables = build_template_variables(options.reasoning_effort)
        self._placement = resolve_placement(options.device, options.dtype)
        self._checkpoint = Checkpoint(name)
        window_tokens = _resolve_window_tokens(self._checkpoint, options)
        self.declared_window_tokens = self._checkpoint.window_tokens
        self.cache = resolve_cache_policy(
            options.cache,
            options.cache_tokens,
            options.kv_dtype,
            window_tokens=min(window_tokens, self.declared_window_tokens or window_tokens),
            dtype=self.dtype,
        )
        # Evicted tokens are lost, so the prompt and its output must fit the cache.
        cache_capacity_tokens = self.cache.count_cached_tokens(window_tokens)
        self.limits = Limits(window_tokens if options.overreach else cache_capacity_tokens)
        self._engine: Engine | None = None
        self._lock = threading.RLock()

    @cached_property
    def counter(self) -> HubTokenizer:
        tokenizer = load_tokenizer(self._options.tokenizer or self._checkpoint.name)
        if not isinstance(tokenizer, HubTokenizer):
            raise InputError("A local model requires a tokenizer.json. Omit `tokenizer`.")
        return tokenizer

    @cached_property
    def setup(self) -> Setup:
        return Setup(
            model=f"local:{self._checkpoint.name}",
            revision=self._checkpoint.revision,
            quantisation=self._checkpoint.quantization or self._placement.dtype,
            rope=self._checkpoint.rope,
            template=hash_template(self.counter.template_source),
            decoding=self._options.describe_decoding(
                "greedy" if self.cache.is_default else f"greedy, {self.cache}"
            ),
        )

    @property
    def dtype(self) -> str:
        return self._placement.dtype

    @property
    def runs_on_cpu(self) -> bool:
        return self._placement.device == "cpu"

    @property
    def uses_reasoning(self) -> bool:
        """Whether responses need a larger output reserve, for reasoning."""
        is_enabled = self._options.reasoning_effort != "none"
        return is_enabled and is_reasoning_model("", self.counter.template_source)

    def count(self, prompt: Prompt, *, offline: bool = False) -> TokenCount:
        return TokenCount(
            self.counter.count_messages(prompt.messages, self._template_variables), "exact"
        )

    def price_usd(self, usage: Usage) -> float:
        return 0.0

    def complete(
        self,
        prompts: Sequence[Prompt],
        *,
        max_output_tokens: int,
        on_text: TextCallback | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> Iterator[Completion | Failure]:
        if max_output_tokens < 1:
            raise InputError(f"`max_output_tokens` must be at least 1, got {max_output_tokens}.")
        indices, encoded = [], []
        for index, prompt in enumerate(prompts):
            try:
                encoded.append(self._encode_prompt(prompt, max_output_tokens))
                indices.append(index)
            except InputError as error:
                yield Failure(index, error)
        if not encoded:
            return

        detokenizers = [_IncrementalDetokenizer(self.counter) for _ in encoded]
        filters = [self._create_reasoning_filter(prompts[index]) for index in indices]

        def on_token(batch_index: int, token_id: int) -> None:
            raise_if_canceled()
            raw_text = detokenizers[batch_index].add_token(token_id)
            if (text_chunk := filters[batch_index].add_text(raw_text)) and on_text:
                on_text(indices[batch_index], text_chunk)

        def on_step(description: str, completed_count: int, total_count: int) -> None:
            raise_if_canceled()
            if on_progress:
                on_progress(description, completed_count, total_count)

        engine = self._load_engine(on_progress)
        may_store = all(prompt.may_store for prompt in prompts)
        options = GenerationOptions(
            max_output_tokens, self._end_token_ids, on_token, on_step, may_store
        )
        for result in self._serialize_steps(engine.generate(encoded, options)):
            index, reasoning = indices[result.index], filters[result.index]
            if isinstance(result, Failure):
                yield Failure(index, result.error, reasoning.answer)
                continue
            prompt_tokens = len(encoded[result.index])
            usage = Usage(prompt_tokens, result.cached_tokens, 0, len(result.token_ids), 0.0)
            finish: FinishReason = "output_cap" if result.is_truncated else "stop"
            if (text_chunk := reasoning.finish_response(finish)) and on_text:
                on_text(index, text_chunk)
            yield Completion(index, reasoning.answer, finish, usage)

    def compute_losses(
        self,
        token_ids: Sequence[int],
        on_tokens_scored: Callable[[int], None] | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> TokenLosses:
        """Compute the loss of each token but the first. `on_tokens_scored` receives chunk sizes."""
        return self._load_engine(on_progress).compute_losses(token_ids, on_tokens_scored)

    def _create_reasoning_filter(self, prompt: Prompt) -> ReasoningFilter:
        return ReasoningFilter(prompt, may_start_in_reasoning=self._template_opens_reasoning)

    @cached_property
    def _template_opens_reasoning(self) -> bool:
        rendered = self.counter.render(Prompt("", "", "Hello").messages, self._template_variables)
        return rendered.rstrip().endswith(tuple(REASONING_TAGS))

    def _serialize_steps[T](self, results: Iterator[T]) -> Iterator[T]:
        """Run one caller at a time, since each plans its batch for all the free memory.

        The lock is released between results, so a suspended iterator blocks no other caller.
        """
        while True:
            with acquire_unless_canceled(self._lock):
                result = next(results, None)
            if result is None:
                return
            yield result

    def _encode_prompt(self, prompt: Prompt, output_tokens: int) -> Sequence[int]:
        token_ids = self.counter.encode_messages(prompt.messages, self._template_variables)
        available_tokens = max(0, self.limits.get_max_prompt_tokens(output_tokens))
        if len(token_ids) > available_tokens:
            limit, hint = "window", "use a model with a larger window"
            if self.limits.window_tokens == self.cache.tokens:
                limit, hint = "cache", "raise `cache_tokens`"
            raise TooLongError(
                f"The prompt has {len(token_ids):,} tokens, and the {limit} of "
                f"{self.limits.window_tokens:,} leaves {available_tokens:,} after "
                f"{output_tokens:,} of output. Shorten it, lower `max_output_tokens` or {hint}.",
                needed_tokens=len(token_ids),
                available_tokens=available_tokens,
            )
        return array("i", token_ids)

    @cached_property
    def _end_token_ids(self) -> frozenset[int]:
        """Includes the tokenizer's EOS, since many chat models declare it only there."""
        eos_token = self.counter.special_tokens.get("eos_token", "")
        token_id = self.counter.backend.token_to_id(eos_token)
        return self._checkpoint.eos_token_ids | (set() if token_id is None else {token_id})

    def _load_engine(self, on_progress: ProgressCallback | None) -> "Engine":
        with acquire_unless_canceled(self._lock):
            if self._engine is None:
                if on_progress:
                    on_progress(f"Loading {self._checkpoint.name}", 0, 0)
                limit_openmp_spin_wait()
                limit_kernel_caches()
                with _pause_garbage_collector():
                    with require_extra("local"):
                        from leadline.engine.loading import load_engine
                    self._engine = load_engine(
                        self._checkpoint,
                        device=self._options.device,
                        dtype=self._options.dtype,
                        policy=self.cache,
                        on_progress=on_progress,
                    )
            return self._engine


class _IncrementalDetokenizer:
    """Decodes tokens to text chunks, buffering a character until all its bytes have arrived."""

    def __init__(self, tokenizer: HubTokenizer) -> None:
        self._tokenizer = tokenizer
        self._stream = DecodeStream(skip_special_tokens=True)
        # Some tokenizers declare these tags as special tokens, which decoding skips.
        tags = (*REASONING_TAGS, *REASONING_TAGS.values())
        self._tags_by_id = {tokenizer.backend.token_to_id(tag): tag for tag in tags}

    def add_token(self, token_id: int) -> str:
        if tag := self._tags_by_id.get(token_id):
            return tag
        try:
            text_chunk = self._stream.step(self._tokenizer.backend, token_id) or ""
        except Exception:  # tokenizers raises a bare Exception for an invalid byte sequence.
            self._stream = DecodeStream(skip_special_tokens=True)
            text_chunk = "\ufffd" + (self._stream.step(self._tokenizer.backend, token_id) or "")
        return text_chunk


def _resolve_window_tokens(checkpoint: Checkpoint, options: ModelConfig) -> int:
    requested_tokens, declared_tokens = options.window_tokens, checkpoint.window_tokens
    is_strict = not options.overreach
    if is_strict and requested_tokens and declared_tokens and requested_tokens > declared_tokens:
        raise InputError(
            f"{checkpoint.name} has positions for {declared_tokens:,} tokens, not "
            f"{requested_tokens:,}. Lower `window_tokens`, or run `leadline extend`."
        )
    if window_tokens := requested_tokens or declared_tokens:
        return window_tokens
    raise InputError(
        f"{checkpoint.name}'s config.json declares no window. Set `window_tokens`.",
        kind="unknown_window",
    )


@contextmanager
def _pause_garbage_collector() -> Iterator[None]:
    """Skip collection while torch and transformers create 500,000 objects, which saves a second."""
    if "leadline.engine.loading" in sys.modules:
        yield
        return
    was_enabled, has_frozen = gc.isenabled(), gc.get_freeze_count() > 0
    gc.disable()
    try:
        yield
    finally:
        if not has_frozen:
            # Together these move everything to the oldest generation, unscanned.
            gc.freeze()
            gc.unfreeze()
        atexit.register(_skip_final_collection)
        if was_enabled:
            gc.enable()


def _skip_final_collection() -> None:
    """Shorten the exit, unless triton is loaded: it reports frozen objects as leaks on stderr."""
    if "triton" not in sys.modules:
        gc.freeze()
