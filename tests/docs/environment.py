"""Create what the manual assumes: files, variables, earlier runs and hub models."""

import json
import shutil
from pathlib import Path

import leadline
from leadline.core.hub import resolve_model_directory
from leadline.encoders.loading import (
    DEFAULT_READER,
    DEFAULT_VERIFIER,
    load_entailment_model,
    load_reader,
)
from leadline.retrieval.ranking.models import (
    DEFAULT_EMBEDDER,
    DEFAULT_RERANKER,
    MULTILINGUAL_EMBEDDER,
)
from tests.conftest import SMALL_MODEL
from tests.documents import samples

QUESTION = "Who pays for late delivery?"
_LANGUAGE_MODELS = (SMALL_MODEL, "HuggingFaceTB/SmolLM2-360M-Instruct")
_CLAUSES = [
    "1. Delivery",
    "1.1 The Supplier shall deliver the goods to the Lyon warehouse within 30 days of the order.",
    "1.2 The Supplier pays for late delivery, at 200 euros a day.",
    "2. Payment",
    "2.1 The Customer shall pay each invoice within 60 days after receiving it.",
    "2.2 Notwithstanding Section 2.1, an invoice for spare parts is due within 25 days.",
    "3. Assignment",
    "3.1 Either party may assign this agreement with the written consent of the other.",
]
_LOG = [
    f"Ship {n} took berth {n * 7 % 31} and unloaded {n * 13} crates of tea." for n in range(300)
]
_CONTRACT = "\n\n".join(_CLAUSES)
_BOOK = "\n\n".join(" ".join(_LOG[index : index + 5]) for index in range(0, len(_LOG), 5))
_CASES = [(f"How many crates did ship {n} unload?", str(n * 13), _LOG[n]) for n in (37, 151)]
_LLAMA = {
    "model_type": "llama",
    "vocab_size": 128_256,
    "hidden_size": 4096,
    "intermediate_size": 14_336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131_072,
}


def write_files(directory):
    pdf = samples.build_pdf(samples.build_lines(730, *_CLAUSES))
    passages = [(f"What did ship {n} unload?", "tea", _LOG[n]) for n in range(0, 300, 2)]
    files = {
        "contracts/acme.pdf": pdf,
        "contracts/terms.txt": _CONTRACT,
        "contracts/harbour-log.txt": _BOOK,
        "contract.pdf": pdf,
        "regulation.pdf": pdf,
        "build/contract.pdf": pdf,
        "memo.txt": "The Supplier pays for late delivery, at 200 euros a day.",
        "book.txt": _BOOK,
        "books/log.txt": _BOOK * 3,
        "vertraege/lieferung.txt": "Bei Verzug zahlt der Lieferant 200 Euro für jeden Tag.",
        "questions.txt": f"{QUESTION}\nWhen is an invoice due?\n",
        "questions.csv": f"question\n{QUESTION}\nWhen is an invoice due?\n",
        "cases.csv": "question,answer,evidence\n" + "\n".join(map(",".join, _CASES)),
        "nq_oracle/questions.jsonl": "\n".join(
            json.dumps({"question": question, "answer": text.split()[-4], "passage": text})
            for question, _, text in passages
        ),
        "config.json": json.dumps(_LLAMA),
    }
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)


def run_earlier_probes(code):
    """Create the probe runs and the profile that `code`, a page's snippets, refers to."""
    quick = {"tasks": ["needle"], "lengths": [1024], "trials": 1}
    for run in ("runs/before", "runs/after"):
        if run in code:
            leadline.measure("ollama:llama3.1", out=run, save_profile=False, **quick)
    if "leadline profiles" in code:
        leadline.measure(**quick)


def build_variables(server):
    from openai import OpenAI

    greeting = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hello."}]
    return {
        "leadline": leadline,
        "question": QUESTION,
        "questions": [QUESTION, "When is an invoice due?"],
        "contract": _CONTRACT,
        "system": "Be brief.",
        "history": greeting,
        "turns": [*greeting, {"role": "user", "content": QUESTION}],
        "tools": [{"type": "function", "function": {"name": "today", "parameters": {}}}],
        "client": OpenAI(base_url=f"{server.url}/v1"),
    }


def write_hub_cache(directory):
    """Write a hub cache with the real encoders and tiny language models."""
    write_files(directory / "files")
    leadline.Corpus.open(directory / "files" / "contracts").search(QUESTION)  # Fetches the models.
    load_reader()
    load_entailment_model()
    real = {
        name: resolve_model_directory(name, required_pattern="tokenizer.json", patterns=())
        for name in (DEFAULT_EMBEDDER, DEFAULT_RERANKER, DEFAULT_READER, DEFAULT_VERIFIER)
    }
    tiny = _save_constant_model(directory / "tiny")
    aliases = {MULTILINGUAL_EMBEDDER: real[DEFAULT_EMBEDDER]}
    for name, source in (real | aliases | dict.fromkeys(_LANGUAGE_MODELS, tiny)).items():
        repository = directory / "hub" / f"models--{name.replace('/', '--')}"
        for part in ("refs", "snapshots", "trees"):
            (repository / part).mkdir(parents=True)
        (repository / "refs" / "main").write_text("0")
        (repository / "snapshots" / "0").symlink_to(source)
        (repository / "trees" / "0.json").write_text('{"files": {}}')
    return directory / "hub"


def _save_constant_model(directory):
    """Save a model that answers "Yes" and stops; random weights would fill the output cap."""
    import torch

    from tests.engine.tiny import build_tiny_model

    tokenizer = leadline.load_tokenizer(SMALL_MODEL).backend
    newline, yes, end = (tokenizer.encode(text).ids[0] for text in ("\n", "Yes", "<|im_end|>"))
    model = build_tiny_model(
        vocab_size=tokenizer.get_vocab_size(),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=1,
        num_key_value_heads=1,
        initializer_range=0.02,
        eos_token_id=end,
    )
    with torch.no_grad():
        for axis, (token, following) in enumerate([(newline, yes), (yes, end)]):
            model.model.embed_tokens.weight[token, axis] = 1
            model.lm_head.weight[following, axis] = 1
    model.save_pretrained(directory)
    original = resolve_model_directory(SMALL_MODEL, required_pattern="tokenizer.json", patterns=())
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(Path(original, name), directory)
    return directory
