from types import SimpleNamespace

import pytest

import leadline
from leadline.encoders.inference import Embedder, Reranker
from leadline.retrieval.ranking.models import (
    DEFAULT_EMBEDDER,
    DEFAULT_RERANKER,
    load_embedder,
    load_reranker,
)

TEXTS = ["The physician's salary is ninety thousand a year.", "Ducks dabble.", "a"]
QUESTION = "How much does the doctor earn?"


def iter_reference_outputs(directory, kind, inputs):
    import torch
    import transformers

    model = getattr(transformers, kind).from_pretrained(directory).eval()
    tokenizer = load_embedder(DEFAULT_EMBEDDER).tokenizer
    for encoding in tokenizer.encode_batch(inputs):
        with torch.no_grad():
            yield model(
                torch.tensor([encoding.ids]), token_type_ids=torch.tensor([encoding.type_ids])
            )[0][0]


def test_converted_models_match_transformers():
    means = [
        states.mean(0) for states in iter_reference_outputs(DEFAULT_EMBEDDER, "AutoModel", TEXTS)
    ]
    vectors = load_embedder(DEFAULT_EMBEDDER).embed(TEXTS)
    assert min(v @ (m / m.norm()).numpy() for v, m in zip(vectors, means, strict=True)) > 0.97
    pairs = [(QUESTION, text) for text in TEXTS]
    logits = iter_reference_outputs(DEFAULT_RERANKER, "AutoModelForSequenceClassification", pairs)
    expected = [logit.item() for logit in logits]
    assert load_reranker(DEFAULT_RERANKER).score(QUESTION, TEXTS) == pytest.approx(
        expected, abs=0.7
    )


def test_roberta_reranker_matches_transformers(tmp_path, monkeypatch):
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
    }
    config = transformers.XLMRobertaConfig(num_labels=1, initializer_range=0.2, **sizes)
    transformers.XLMRobertaForSequenceClassification(config).save_pretrained(tmp_path)
    load_embedder(DEFAULT_EMBEDDER).tokenizer.save(str(tmp_path / "tokenizer.json"))
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path / "assets"))
    pairs = [(QUESTION, text) for text in TEXTS]
    expected = [
        x.item()
        for x in iter_reference_outputs(tmp_path, "AutoModelForSequenceClassification", pairs)
    ]
    assert Reranker(str(tmp_path)).score(QUESTION, TEXTS) == pytest.approx(expected, abs=0.08)
    with pytest.raises(leadline.InputError, match="not an embedding model"):
        Embedder(str(tmp_path))


def test_onnx_only_embedder_matches_converted_model():
    converted, exported = (
        load_embedder(name).embed(TEXTS) for name in (DEFAULT_EMBEDDER, "Xenova/all-MiniLM-L6-v2")
    )
    assert (converted * exported).sum(axis=1).min() > 0.97


def test_long_input_is_truncated_before_tokenization():
    reranker, question = Reranker(DEFAULT_RERANKER), f"{QUESTION} " * 30_000
    tokenizer, sizes = reranker.tokenizer, []

    def encode(pairs):
        sizes.extend(len(text) for pair in pairs for text in pair)
        return tokenizer.encode_batch_fast(pairs)

    reranker.tokenizer = SimpleNamespace(encode_batch_fast=encode)
    assert reranker.score(question, TEXTS[:1]) == reranker.score(question[:2000], TEXTS[:1])
    assert max(sizes) < 5000
