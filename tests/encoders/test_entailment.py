import json

import pytest
import torch
import transformers

import leadline
from leadline.encoders.entailment import EntailmentModel
from leadline.encoders.inference import Embedder
from leadline.encoders.loading import load_entailment_model
from leadline.retrieval.ranking.models import DEFAULT_EMBEDDER, load_embedder

RULE = "1.1 The Customer shall pay each invoice within 60 days after receiving it."
LABELS = ["contradiction", "entailment", "neutral"]
SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}


@pytest.fixture
def directory(tmp_path, monkeypatch):
    load_embedder(DEFAULT_EMBEDDER).tokenizer.save(str(tmp_path / "tokenizer.json"))
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path / "assets"))
    torch.manual_seed(0)
    return tmp_path


def save_deberta(directory, labels=LABELS, **overrides):
    options = {
        "relative_attention": True,
        "share_att_key": True,
        "position_biased_input": False,
        "norm_rel_ebd": "layer_norm",
        "pos_att_type": ["p2c", "c2p"],
        "position_buckets": 16,  # Few, so that short inputs reach the logarithmic ones.
        "id2label": dict(enumerate(labels)),
    }
    config = transformers.DebertaV2Config(
        vocab_size=30522,
        num_hidden_layers=2,
        pooler_hidden_size=32,
        initializer_range=0.2,
        **SIZES,
        **options | overrides,
    )
    model = transformers.DebertaV2ForSequenceClassification(config).eval()
    model.save_pretrained(directory)
    return model


def test_deberta_matches_transformers(directory):
    reference, model = save_deberta(directory), EntailmentModel(str(directory))
    for pair in [(RULE, "Ducks dabble."), ("a", "b"), (RULE * 8, RULE)]:
        with torch.no_grad():
            logits = reference(torch.tensor([model.tokenizer.encode(*pair).ids])).logits[0]
        expected = logits.softmax(0)[[1, 2, 0]].numpy()
        assert model.classify([pair])[0] == pytest.approx(expected, abs=0.03)


def test_int8_keeps_the_default_model_s_rejections():
    """In float32 both have under 0.01. With one scale for all tokens they had 0.5 and 0.9."""
    questions = "the Customer have to dispute", "the Supplier have to pay"
    pairs = [(RULE, f"How long does {words} an invoice? 60 days.") for words in questions]
    *wrong, right = load_entailment_model().classify(
        [*pairs, (RULE, "Invoices are due in 60 days.")]
    )[:, 0]
    assert max(wrong) < 0.05 and right > 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": ["bad", "good"]}, "not an entailment model"),
        ({"share_att_key": False}, "share_att_key"),
    ],
)
def test_unusable_model_is_rejected(directory, options, message):
    save_deberta(directory, **options)
    with pytest.raises(leadline.InputError, match=message):
        EntailmentModel(str(directory))


def test_languages_come_from_the_model_card(directory):
    save_deberta(directory)
    assert EntailmentModel(str(directory)).language_codes == {"en"}
    (directory / "README.md").write_text("---\nlanguage:\n- multilingual\n- de\nlicense: mit\n---")
    assert EntailmentModel(str(directory)).language_codes == {"multilingual", "de"}


def save_embedder(directory, files):
    config = transformers.BertConfig(num_hidden_layers=1, initializer_range=0.2, **SIZES)
    model = transformers.BertModel(config).eval()
    model.save_pretrained(directory)
    (directory / "1_Pooling").mkdir()
    for name, content in files.items():
        (directory / name).write_text(json.dumps(content))
    return model


@pytest.mark.parametrize("pooling", [{"pooling_mode": "cls"}, {"pooling_mode_cls_token": True}])
def test_embedder_follows_pooling_mode_and_max_seq_length(directory, pooling):
    files = {"1_Pooling/config.json": pooling, "sentence_bert_config.json": {"max_seq_length": 8}}
    reference, embedder = save_embedder(directory, files), Embedder(str(directory))
    ids = embedder.tokenizer.encode(RULE).ids
    with torch.no_grad():
        first = reference(torch.tensor([ids]))[0][0, 0]
    assert len(ids) == 8 and embedder.embed([RULE])[0] @ (first / first.norm()).numpy() > 0.99


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"modules.json": [{"type": "sentence_transformers.models.Dense"}]}, "a Dense module"),
        ({"1_Pooling/config.json": {"pooling_mode": "weightedmean"}}, "weightedmean"),
    ],
)
def test_embedder_rejects_what_it_would_ignore(directory, files, message):
    save_embedder(directory, files)
    with pytest.raises(leadline.InputError, match=message):
        Embedder(str(directory))
