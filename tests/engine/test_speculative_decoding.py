import numpy as np
import pytest

from leadline.engine.decoding import NgramProposer
from tests.engine.tiny import (
    assert_equals_generate,
    build_engine,
    build_tiny_model,
    generate_reference,
    record_passes,
    sample_tokens,
)


def propose_tokens(proposer, tokens):
    return proposer.propose_tokens(np.array(tokens, dtype=np.int32))


def test_longest_match_sets_proposal_and_length():
    text = [1, 2, 3, 4, *range(20, 30), 9, 3, 4, *range(40, 50)]
    assert propose_tokens(NgramProposer(), [*text, 1, 2, 3, 4]) == list(range(20, 27))
    assert propose_tokens(NgramProposer(), [*text, 8, 3, 4]) == [40, 41, 42]
    assert propose_tokens(NgramProposer(), [*text, 8, 4]) == []
    assert propose_tokens(NgramProposer(), [5]) == []


def test_proposals_pause_after_rejections_and_resume():
    proposer, tokens, proposal_sizes = NgramProposer(), [*range(20), 0, 1, 2, 3], []
    for _ in range(200):
        proposal_sizes.append(len(propose_tokens(proposer, tokens)))
        proposer.record_acceptance(proposal_sizes[-1], accepted_count=0)
    assert 0 < np.count_nonzero(proposal_sizes[100:]) <= 6


@pytest.mark.parametrize("family", ["llama", "mistral"])
@pytest.mark.parametrize("correct_count", [0, 2, 7])
def test_proposals_do_not_change_output(family, correct_count, monkeypatch):
    model, prompt = build_tiny_model(family), sample_tokens(300, seed=1)
    expected_ids = prompt + generate_reference(model, prompt, 40)

    def propose_scripted(_, token_ids):
        next_ids = expected_ids[len(token_ids) :][:7]
        return next_ids[:correct_count] + [token % 96 + 1 for token in next_ids[correct_count:]]

    monkeypatch.setattr(NgramProposer, "propose_tokens", propose_scripted)
    engine = build_engine(model)
    pass_sizes = record_passes(engine)
    [output] = assert_equals_generate(engine, model, [prompt], 25)
    assert len(pass_sizes) == 3 + 24 // (correct_count + 1)
    # Rejected proposals must not be cached, and proposals after EOS must not be output.
    assert_equals_generate(engine, model, [[*prompt, *output.token_ids, 5]], 3)
    assert_equals_generate(engine, model, [prompt], 25, [expected_ids[312]])
