"""The lab's recall task, training and evaluation."""

import math

import pytest
import torch

from leadline.core.errors import InputError
from leadline.lab import training
from leadline.lab.config import (
    DEFAULT_DESIGNS,
    KEY_COUNT,
    VALUE_COUNT,
    DecoderDesign,
    LabSettings,
    parse_design,
)
from leadline.lab.decoder import compute_vocab_size
from leadline.lab.training import IGNORE_INDEX, RecallTask, evaluate_decoder

ALPHABET = 20
CYCLIC_TASK = RecallTask(bytes(range(65, 65 + ALPHABET)) * 200, question_tokens=4)


def test_sample_batch_inserts_facts_before_questions():
    batch = CYCLIC_TASK.sample_batch(CYCLIC_TASK.training, 50, 24, torch.Generator().manual_seed(0))
    assert batch.tokens.max() < compute_vocab_size(ALPHABET)
    assert batch.fact_pos.max() < 20 <= batch.question_pos.min()
    facts = batch.tokens.gather(1, batch.fact_pos) - ALPHABET - KEY_COUNT
    assert (facts % VALUE_COUNT).equal(batch.answers)
    assert (facts // VALUE_COUNT).equal(batch.tokens.gather(1, batch.question_pos) - ALPHABET)
    is_text = batch.tokens < ALPHABET
    text = batch.tokens[is_text].view(50, 24 - 2 * KEY_COUNT)
    assert (text.diff() % ALPHABET == 1).all()
    assert batch.next_bytes.equal(torch.where(is_text, (batch.tokens + 1) % ALPHABET, IGNORE_INDEX))


def test_end_of_text_is_held_out():
    task = RecallTask(b"a" * 90 + b"\xff" * 10, question_tokens=4)
    assert (task.training.tolist(), task.validation.tolist()) == ([0] * 90, [1] * 10)


class SecondHalfModel(torch.nn.Module):
    """Predicts text uniformly, and recalls only the facts in the second half of a sequence."""

    def __init__(self):
        super().__init__()
        self.plain_text = []

    def forward(self, tokens, question_pos):
        if not question_pos.numel():
            self.plain_text += tokens.flatten().tolist()
        second_half = tokens[:, (tokens.shape[1] - 4) // 2 :]
        facts = torch.zeros(len(tokens), compute_vocab_size(ALPHABET)).scatter(1, second_half, 1)
        by_key = facts[:, ALPHABET + KEY_COUNT :].view(-1, KEY_COUNT, VALUE_COUNT)
        return torch.zeros(*tokens.shape, ALPHABET), by_key


def test_evaluation_counts_recall_and_uses_same_bytes_at_all_lengths():
    models = {16: SecondHalfModel(), 64: SecondHalfModel()}
    for tokens, model in models.items():
        result = evaluate_decoder(model, CYCLIC_TASK, tokens, 128)
        assert result.loss_nats == pytest.approx(math.log(ALPHABET))
        assert sum(result.trials) == 512
        assert result.correct[2:] == result.trials[2:]
        assert sum(result.correct[:2]) < 0.15 * sum(result.trials[:2])
    assert models[16].plain_text == models[64].plain_text


def test_training_learns_text_and_recall():
    decoder = training.train_decoder(
        DecoderDesign("alibi"), LabSettings(16, 8, layers=1, steps=400), CYCLIC_TASK, 0, int
    )
    result = evaluate_decoder(decoder, CYCLIC_TASK, 16, 128)
    assert result.loss_nats < 0.1
    assert sum(result.correct) > 0.9 * sum(result.trials)


def test_seed_determines_weights_and_preserves_global_rng():
    state = torch.get_rng_state()
    first, repeated, other = (
        training.train_decoder(
            DecoderDesign(), LabSettings(16, 8, steps=2), CYCLIC_TASK, seed, int
        ).answer.weight
        for seed in (0, 0, 1)
    )
    assert first.equal(repeated)
    assert not first.equal(other)
    assert torch.get_rng_state().equal(state)


def test_divergence_raises_error(monkeypatch):
    monkeypatch.setattr(training, "cross_entropy", lambda *_, **__: torch.tensor(math.nan))
    with pytest.raises(InputError, match="Lower `learning_rate`"):
        training.train_decoder(DecoderDesign(), LabSettings(16, 8), CYCLIC_TASK, 0, int)


def test_parse_design_normalizes_and_validates_names():
    assert [parse_design(design.name) for design in DEFAULT_DESIGNS] == list(DEFAULT_DESIGNS)
    assert parse_design("Sliding+ALiBi").name == "alibi+sliding"
    assert parse_design("full") == parse_design("rope") == parse_design("rope_yarn").training_design
    assert parse_design("rope-ntk+sinks").training_design.name == "sinks"
    for name in ("", "t5", "alibi+rope", "rope+mamba", "sinks+sliding", "../rope"):
        with pytest.raises(InputError, match="is not a design"):
            parse_design(name)
