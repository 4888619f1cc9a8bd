import base64
import gzip
import json
import random
import string
import uuid
from pathlib import Path

import pytest

from leadline.models.counters import (
    HeuristicTokenCounter,
    VocabularyCounter,
    compute_token_lower_bound,
)
from leadline.tokens import load_tokenizer

_RANDOM = random.Random(7)
TEXTS = {
    "English": "The supplier shall deliver the goods to the buyer within thirty days of notice. "
    * 9,
    "short words": "The cat sat on a mat and I saw it go to bed. " * 9,
    "Thai": "ผู้ขายต้องส่งมอบสินค้าให้แก่ผู้ซื้อภายในระยะเวลาที่กำหนด " * 9,
    "Arabic": "يلتزم المورد بتسليم البضائع إلى المشتري خلال المدة المحددة. " * 9,
    "Polish": "Dostawca zobowiązuje się dostarczyć towar w terminie określonym w umowie. " * 9,
    "Turkish": "Tedarikçi, malları sözleşmede belirtilen süre içinde teslim etmeyi üstlenir. " * 9,
    "Greek": "Ο προμηθευτής οφείλει να παραδώσει τα αγαθά εντός της προθεσμίας. " * 9,
    "Chinese": "供应商应当在本合同约定的期限内向买方交付货物，逾期应当支付违约金。" * 9,
    "Korean": "공급자는 이 계약에서 정한 기간 내에 구매자에게 물품을 인도하여야 한다. " * 9,
    "emoji": "🦜🎉 👩‍👩‍👧 " * 30,
    "code": Path(json.__file__).with_name("scanner.py").read_text(),
    "JSON": json.dumps([{"id": n, "isOpen": True} for n in range(20)], indent=2),
    "digits": "".join(_RANDOM.choices(string.digits, k=900)),
    "figures": "\n".join(f"{_RANDOM.random() * 1e6:,.2f} | -{n}.5% | {n}" for n in range(60)),
    "identifiers": " ".join(str(uuid.UUID(int=_RANDOM.getrandbits(128))) for _ in range(30)),
    "base64": base64.b64encode(_RANDOM.randbytes(900)).decode(),
}


@pytest.fixture(scope="module")
def tokenizers(tokenizer):
    return [tokenizer, load_tokenizer("o200k_base"), load_tokenizer("cl100k_base")]


@pytest.fixture(scope="module")
def vocabulary(tokenizer):
    entries = sorted(tokenizer.backend.get_vocab())
    return VocabularyCounter.from_gguf({"tokenizer.ggml.tokens": entries})


def assert_bounded(text, tokenizers):
    counts = [tokenizer.count_texts([text])[0] for tokenizer in tokenizers]
    lower_bounds = (
        compute_token_lower_bound(text),
        HeuristicTokenCounter().estimate_min_tokens(text),
    )
    assert max(lower_bounds) <= min(counts)
    assert max(counts) <= HeuristicTokenCounter().count_texts([text])[0] <= 2 * max(counts)


@pytest.mark.parametrize("kind", TEXTS)
def test_heuristic_bounds_every_tokenizer(tokenizers, kind):
    assert_bounded(TEXTS[kind], tokenizers)


@pytest.mark.parametrize("name", ["maud", "chunking_eval", "xquad_de", "xquad_zh"])
def test_heuristic_bounds_real_documents(shared, tokenizers, name):
    with gzip.open(shared / "data" / name / "docs.jsonl.gz", "rt", encoding="utf-8") as lines:
        texts = [json.loads(line)["text"] for line in lines]
    for text in texts[-5:]:
        assert_bounded(text[len(text) // 2 :][:8000], tokenizers)


@pytest.mark.parametrize("kind", TEXTS)
def test_vocabulary_counter_bounds_tokenizer_tightly(tokenizer, vocabulary, kind):
    [tokens], [upper_bound] = (c.count_texts([TEXTS[kind]]) for c in (tokenizer, vocabulary))
    assert vocabulary.estimate_min_tokens(TEXTS[kind]) <= tokens <= upper_bound <= 1.12 * tokens


def test_sentencepiece_vocabulary_uses_byte_fallback():
    entries = ["<unk>", "▁the", "▁", "sea", "▁sea", *(f"<0x{byte:02X}>" for byte in range(256))]
    counter = VocabularyCounter.from_gguf({"tokenizer.ggml.tokens": entries})
    assert counter.estimate_min_tokens(" the sea海") == 2 + 3
    assert VocabularyCounter.from_gguf({"tokenizer.ggml.tokens": None}) is None
