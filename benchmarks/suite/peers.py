"""The equivalent code for each peer library: python -m benchmarks.suite.peers FUNCTION PATH"""

import sys
from functools import cache
from pathlib import Path

from benchmarks.suite.jobs import TOKENIZER


def _read_texts(directory):
    return {path.name: path.read_text() for path in sorted(Path(directory).iterdir())}


class TiktokenCounter:
    def __init__(self):
        import tiktoken

        self.encoding = tiktoken.get_encoding("o200k_base")

    def count_texts(self, texts):
        return [len(self.encoding.encode_ordinary(text)) for text in texts]


def count_with_tiktoken(directory):
    texts = list(_read_texts(directory).values())
    return sum(map(len, TiktokenCounter().encoding.encode_ordinary_batch(texts)))


def get_tokenizer_path():
    """Return the cached file, so that the peer makes no request to the hub."""
    from leadline.core.hub import resolve_model_directory

    directory = resolve_model_directory(TOKENIZER, required_pattern="tokenizer.json", patterns=())
    return directory / "tokenizer.json"


def load_hub_tokenizer():
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(get_tokenizer_path()))


def count_with_tokenizers(directory):
    return sum(
        map(len, load_hub_tokenizer().encode_batch_fast(list(_read_texts(directory).values())))
    )


def build_llamaindex_ranker(directory):
    from benchmarks.retrieval.peers import build_llamaindex_bm25

    return build_llamaindex_bm25(_read_texts(directory), 256)


get_cached_llamaindex_ranker = cache(build_llamaindex_ranker)


def compute_transformers_losses(weights, directory, token_count):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(weights)
    text = "\n\n".join(_read_texts(directory).values())
    ids = AutoTokenizer.from_pretrained(weights)(text, return_tensors="pt").input_ids[
        :, :token_count
    ]
    with torch.inference_mode():
        windows = ids.split(model.config.max_position_embeddings, dim=1)
        return [model(window, labels=window).loss for window in windows]


if __name__ == "__main__":
    print(globals()[sys.argv[1]](sys.argv[2]))
