import numpy as np
import pytest
import torch
import transformers

from leadline.core.errors import InputError
from leadline.encoders.loading import DEFAULT_READER, load_reader
from leadline.encoders.reader import SpanLogits
from leadline.retrieval.ranking.models import DEFAULT_RERANKER

QUESTION = "How long does the buyer have to pay?"
TEXT = "The café’s seller ships in May. The buyer pays each invoice within sixty days."


def test_margins_match_transformers():
    reader = load_reader()
    [logits] = reader.read_texts(QUESTION, [TEXT])
    encoding = reader.tokenizer.encode(QUESTION, TEXT)
    reference = transformers.AutoModelForQuestionAnswering.from_pretrained(DEFAULT_READER).eval()
    with torch.no_grad():
        output = reference(torch.tensor([encoding.ids]))
    expected = torch.stack([output.start_logits[0], output.end_logits[0]], dim=1).numpy()
    expected = (expected - expected[0])[[sequence == 1 for sequence in encoding.sequence_ids]]
    assert np.corrcoef(logits.margins.ravel(), expected.ravel())[0, 1] > 0.98
    assert np.abs(logits.margins.max(axis=0) - expected.max(axis=0)).max() < 1


def test_margin_is_positive_only_for_text_with_the_answer():
    texts = [TEXT, "The seller ships crates of oranges from Lisbon."]
    answered, unanswered = (x.find_best_span() for x in load_reader().read_texts(QUESTION, texts))
    assert TEXT[answered.start : answered.end].endswith("sixty days")
    assert answered.margin > 0 > unanswered.margin


def test_best_span_respects_bounds_order_and_mask():
    offsets = np.array([[0, 3], [4, 7], [8, 11]])
    logits = SpanLogits(offsets, np.array([[1, 5], [0, 0], [4, 1]], np.float32))
    assert logits.find_best_span() == (0, 3, 6)
    assert logits.find_best_span(4) == (8, 11, 5)
    assert logits.find_best_span(4, 7) == (4, 7, 0)
    assert logits.mask(0, 3).find_best_span() == (8, 11, 5)
    assert logits.find_best_span(11) is None


def test_model_without_span_head_is_rejected():
    with pytest.raises(InputError, match="not an extractive question-answering model"):
        load_reader(DEFAULT_RERANKER)
