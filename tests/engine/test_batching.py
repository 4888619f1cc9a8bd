import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from leadline.core.model import Failure
from leadline.engine import batching, memory
from leadline.engine.config import GenerationOptions, GenerationOutput
from leadline.engine.model_runner import ModelRunner
from tests.engine.tiny import (
    VOCAB_SIZE,
    assert_equals_generate,
    build_engine,
    build_tiny_model,
    generate_reference,
    record_passes,
    run_engine,
    sample_tokens,
)

DOCUMENT = sample_tokens(600, seed=1)
QUESTIONS = [[index + 1, *sample_tokens(9, seed=index)] for index in range(8)]
PROMPTS = [DOCUMENT + question for question in QUESTIONS]
SEGMENTS = [sample_tokens(length, seed=length) for length in (1, 2, 30, 70, 130, 280)]
# Prompts built from a few shared segments may be identical, nested, forked or unrelated.
BATCHES = st.lists(
    st.lists(st.sampled_from(SEGMENTS), min_size=1, max_size=3).map(
        lambda segments: [token for segment in segments for token in segment]
    ),
    min_size=1,
    max_size=6,
)


def test_shared_prefix_is_prefilled_once_and_rows_decode_together(llama):
    engine, progress = build_engine(llama), []
    pass_sizes = record_passes(engine)
    results = run_engine(engine, PROMPTS, 5, on_progress=lambda *step: progress.append(step[1:]))
    assert pass_sizes == [256, 256, 88, 80, 8, 8, 8, 8]
    assert progress == [(256, 600), (512, 600), (600, 600)]
    assert sorted(result.cached_tokens for result in results) == [0] + [600] * 7


def test_finished_rows_leave_batch_immediately(llama):
    eos_ids = {
        generate_reference(llama, PROMPTS[row], 9)[step] for row, step in ((0, 0), (3, 2), (5, 6))
    }
    engine = build_engine(llama, speculates=False)
    pass_sizes = record_passes(engine)
    passes_at_end = {
        x.index: len(pass_sizes) for x in engine.generate(PROMPTS, GenerationOptions(12, eos_ids))
    }
    results = assert_equals_generate(build_engine(llama), llama, PROMPTS, 12, eos_ids)
    steps = [min(len(result.token_ids), 11) for result in results]
    assert len(set(steps)) > 2
    assert sum(pass_sizes[4:]) == sum(steps)
    assert passes_at_end == {index: 4 + count for index, count in enumerate(steps)}


def test_nested_prefixes_are_prefilled_once(llama):
    instructions = sample_tokens(150, seed=2)
    documents = [[index + 1, *sample_tokens(299, seed=10 + index)] for index in range(3)]
    prompts = [instructions + text + question for question in QUESTIONS[:2] for text in documents]
    engine = build_engine(llama)
    pass_sizes = record_passes(engine)
    results = assert_equals_generate(engine, llama, prompts, 4)
    assert sum(pass_sizes[:-3]) == 150 + 3 * 300 + 6 * 10
    assert pass_sizes[-3:] == [6, 6, 6]
    assert sum(map(len, prompts)) - sum(x.cached_tokens for x in results) == sum(pass_sizes[:-3])


@pytest.mark.parametrize("family", ["llama", "gemma3_text"])
def test_any_batch_matches_generate_in_any_cache_state(family, device):
    model = build_tiny_model(family)
    engine = build_engine(model, device)
    pass_sizes = record_passes(engine)

    @settings(max_examples=15)
    @given(BATCHES)
    def check_batch(prompts):
        assert_equals_generate(engine, model, prompts, 3)
        pass_sizes.clear()
        cached_tokens = sum(result.cached_tokens for result in run_engine(engine, prompts, 1))
        assert sum(pass_sizes) + cached_tokens == sum(map(len, prompts))

    check_batch()


@given(BATCHES)
def test_spans_form_tree_of_shared_tokens(prompts):
    rows = batching.sort_by_prefix(dict(enumerate(np.array(x, dtype=np.int32) for x in prompts)))
    covered = [0] * len(rows)
    for span in batching.plan_batch(rows).spans:
        assert {covered[row] for row in span.rows} == {span.start}
        assert len({rows[row].token_ids[: span.end].tobytes() for row in span.rows}) == 1
        covered[span.rows.start : span.rows.stop] = [span.end] * len(span.rows)
    for row, tokens in zip(rows, covered, strict=True):
        assert 1 <= len(row.token_ids) - tokens <= batching.MAX_TAIL_TOKENS + 1


def test_batch_boundary_falls_between_documents():
    prompts = [sample_tokens(600, seed) + question for seed in range(3) for question in QUESTIONS]
    rows = batching.sort_by_prefix(dict(enumerate(np.array(x, dtype=np.int32) for x in prompts)))
    assert len(batching.take_next_batch(rows, max_rows=64, max_tokens=1300)) == 16
    assert len(batching.take_next_batch(rows, max_rows=5, max_tokens=1300)) == 5


def test_tails_grow_for_long_outputs(llama, device):
    assert_equals_generate(build_engine(llama, device), llama, PROMPTS[:2], 90)


def test_batch_size_follows_free_memory(llama, monkeypatch):
    engine = build_engine(llama, cache_bytes=0, speculates=False)
    pass_sizes, cache = record_passes(engine), engine._prefiller.memory_cache
    available_bytes = engine._estimate_bytes(600 + 3 * 2 * (10 + 4), rows=3)
    monkeypatch.setattr(memory, "get_free_bytes", lambda _: available_bytes - cache.allocated_bytes)
    assert_equals_generate(engine, llama, PROMPTS, 4)
    assert pass_sizes[3:] == [30, 3, 3, 3] * 2 + [20, 2, 2, 2]
    assert cache.allocated_bytes == 0


def test_oversized_prompt_fails_first_with_max_length(llama, monkeypatch):
    engine = build_engine(llama)
    pass_sizes = record_passes(engine)
    monkeypatch.setattr(memory, "get_free_bytes", lambda _: engine._estimate_bytes(400 + 1 + 2 * 4))
    results = engine.generate([DOCUMENT[:400], DOCUMENT[:401]], GenerationOptions(4))
    failure = next(results)
    assert (failure.index, failure.error.kind, pass_sizes) == (1, "out_of_memory", [])
    assert "A prompt of 400 tokens would fit" in str(failure.error)
    assert isinstance(next(results), GenerationOutput)


def test_out_of_memory_fails_batch_but_not_engine(llama, device, monkeypatch):
    engine = build_engine(llama, device)
    with monkeypatch.context() as patch:
        patch.setattr(
            ModelRunner, "allocate_kv_states", lambda *_: torch.empty(1 << 50, device=device)
        )
        results = list(engine.generate(PROMPTS[:2], GenerationOptions(4)))
    assert [(x.index, x.error.kind) for x in results] == [
        (0, "out_of_memory"),
        (1, "out_of_memory"),
    ]
    assert_equals_generate(engine, llama, PROMPTS[:2], 4)


def test_invalid_prompts_fail_individually(llama):
    results = list(
        build_engine(llama).generate([[], [1, VOCAB_SIZE], [1, 2]], GenerationOptions(2))
    )
    assert [type(result) for result in results] == [Failure, Failure, GenerationOutput]
    assert list(build_engine(llama).generate([], GenerationOptions(2))) == []


@pytest.mark.parametrize("callback", ["on_progress", "on_token"])
def test_interrupt_leaves_cache_consistent(llama, callback):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    engine = build_engine(llama)
    with pytest.raises(KeyboardInterrupt):
        run_engine(engine, PROMPTS[:2], 4, **{callback: raise_interrupt})
    assert not torch.is_inference_mode_enabled()
    assert_equals_generate(engine, llama, PROMPTS[:2], 4)
