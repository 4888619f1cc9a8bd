"""Real model shapes with random weights, and random workloads. Imports only numpy eagerly."""

from dataclasses import dataclass
from typing import Any

import numpy as np

_KEYS = (
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "vocab_size",
    "tie_word_embeddings",
)
SHAPES: dict[str, dict[str, Any]] = {
    name: dict(zip(_KEYS, values, strict=True))
    for name, values in {
        "tiny": (64, 128, 2, 4, 2, 512, True),
        "smollm2-135m": (576, 1536, 30, 9, 3, 49_152, True),
        "smollm2-360m": (960, 2560, 32, 15, 5, 49_152, True),
        "llama-8b": (4096, 14_336, 32, 32, 8, 128_256, False),
    }.items()
}
MAX_POSITIONS = 1 << 18


@dataclass(frozen=True, slots=True)
class Workload:
    shape: str
    document_tokens: int
    questions: int
    question_tokens: int
    output_tokens: int

    def sample_tokens(self, seed: int = 0) -> tuple[list[int], list[list[int]]]:
        """Sample the token ids of the document and of each question."""
        random, vocabulary = np.random.default_rng(seed), SHAPES[self.shape]["vocab_size"]
        document = random.integers(3, vocabulary, self.document_tokens)
        questions = random.integers(3, vocabulary, (self.questions, self.question_tokens))
        return document.tolist(), questions.tolist()


def build_random_model(shape: str, device: str, dtype: str) -> Any:
    import torch
    from transformers import AutoModelForCausalLM, LlamaConfig

    torch.manual_seed(0)
    config = LlamaConfig(**SHAPES[shape], max_position_embeddings=MAX_POSITIONS, eos_token_id=None)
    with torch.device(device):
        return AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype)).eval()
