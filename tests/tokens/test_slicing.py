import random

import pytest
import tokenizers
from tokenizers import models, normalizers, pre_tokenizers, processors, trainers

from leadline.core.model import Prompt
from leadline.tokens.huggingface import HubTokenizer
from leadline.tokens.slicing import SlicedCounter, SlicedEncoder
from tests.conftest import SMALL_MODEL

WORDS = [
    "la",
    " la",
    " the",
    "ing",
    " ",
    "    ",
    "\n\n",
    "1111",
    ", ",
    "größe",
    "🦜",
    "日本。",
    "'s",
]
TEXT = " ".join(f"word{number}" for number in range(300_000))


def create_recording_counter(batch_sizes):
    def count_batch(texts):
        batch_sizes.append(sum(map(len, texts)))
        return [len(text.split()) for text in texts]

    return SlicedCounter(count_batch)


def test_large_text_is_counted_in_bounded_batches():
    batch_sizes = []
    assert create_recording_counter(batch_sizes).count_texts([TEXT, "one"]) == [300_000, 1]
    assert max(batch_sizes) < len(TEXT) / 5


def test_shared_prefix_is_tokenized_once():
    batch_sizes = []
    counter = create_recording_counter(batch_sizes)
    first, second = (counter.count_texts([TEXT[:70_000] + end]) for end in (" a", " b c"))
    assert second[0] == first[0] + 1
    assert batch_sizes[1] < 5_000


def train_tokenizer(kind):
    """Without a pre-tokenizer, as in Llama 2, a token may span words."""
    model, trainer = {
        "bpe": (models.BPE(), trainers.BpeTrainer),
        "unigram": (models.Unigram(), trainers.UnigramTrainer),
    }[kind]
    backend = tokenizers.Tokenizer(model)
    backend.normalizer = normalizers.Prepend("▁")
    if kind == "unigram":
        backend.pre_tokenizer = pre_tokenizers.Metaspace()
    lines = [*WORDS, *(generate_text(seed, 12) for seed in range(200))]
    backend.train_from_iterator(lines, trainer(vocab_size=200, show_progress=False))
    special_tokens = [("<s>", 1000), ("</s>", 1001)]
    backend.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", special_tokens=special_tokens
    )
    return backend


def generate_text(seed, word_count):
    return "".join(random.Random(seed).choices(WORDS, k=word_count))


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
def test_sliced_ids_equal_single_pass(kind):
    backend = train_tokenizer(kind)
    encoder = SlicedEncoder(lambda texts: [e.ids for e in backend.encode_batch(texts)])
    for text in ["", "la", "la " * 5000, *(generate_text(seed, 4000) for seed in range(4))]:
        assert encoder.encode(text).tolist() == backend.encode(text).ids


def test_inconsistent_slices_fall_back_to_single_pass():
    def encode_batch(texts):
        return [[len(text)] * len(text.split()) for text in texts]

    assert (
        SlicedEncoder(encode_batch).encode(TEXT[:9000]).tolist() == encode_batch([TEXT[:9000]])[0]
    )


def test_prompt_batch_preserves_ids_and_tokenizes_prefix_once(monkeypatch):
    tokenizer, prefix, sizes = HubTokenizer(SMALL_MODEL), generate_text(0, 12_000), []
    encode_chat = tokenizer._encode_chat
    monkeypatch.setattr(
        tokenizer, "_encode_chat", lambda texts: sizes.extend(map(len, texts)) or encode_chat(texts)
    )
    for question in ("Who?", " Why not?", "\n\n1111", "", "ing <|im_end|>"):
        messages = Prompt("Answer.", prefix, question).messages
        expected = encode_chat([tokenizer.render(messages)])[0].ids
        assert tokenizer.encode_messages(messages) == expected
    assert sum(sizes) < 1.1 * len(prefix) + 4 * 4300 < 2 * len(prefix)
    assert tokenizer.encode_to_array(prefix).tolist() == tokenizer.encode(prefix)
