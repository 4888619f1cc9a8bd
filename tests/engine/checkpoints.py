"""Save a tiny random model to a directory, with a tokenizer of one token per byte."""

import json

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from tests.engine.tiny import build_tiny_model

BOS = 256


def save_tiny_model(directory, family="llama", *, has_bos=False, **changes):
    settings = {"vocab_size": 257, "max_position_embeddings": 128, "num_hidden_layers": 2}
    build_tiny_model(family, **settings | changes).save_pretrained(directory)
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({char: n for n, char in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(["<s>"])
    if has_bos:
        backend.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", BOS)])
    backend.save(str(directory / "tokenizer.json"))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "model_max_length": 128}
    (directory / "tokenizer_config.json").write_text(json.dumps(config))
    return directory


def build_text(characters, first=0):
    return " ".join(f"ship {n} sails" for n in range(first, first + characters))[:characters]


@pytest.fixture(scope="session")
def tiny_directory(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("tiny"))
