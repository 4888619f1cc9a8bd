"""Measure bfloat16 accuracy, prompt lookup speed and time to first token, on real weights.

    python -m benchmarks.engine.real_model precision|lookup|first-token DATA [--model HUB_ID]

DATA is a directory with docs.jsonl.gz ({id, text}) and questions.jsonl ({doc, question, answers}).
"""

import argparse
import gzip
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from leadline.core.model import Completion, Prompt
from leadline.engine.checkpoint import Checkpoint
from leadline.engine.config import GenerationOptions
from leadline.engine.generation import Engine
from leadline.engine.loading import load_weights
from leadline.models import load_model
from leadline.tokens import DEFAULT_TOKENIZER
from leadline.tokens.huggingface import HubTokenizer

SYSTEM = "Answer from the document."
LEADLINE_SCRIPT = """import sys, time
from leadline.core.model import Prompt
from leadline.models import load_model
model = load_model(sys.argv[1])
prompt = Prompt("", sys.argv[2], "Summarise this.")
show = lambda *_: print(time.time(), model.count(prompt).tokens)
list(model.complete([prompt], max_output_tokens=1, on_text=show))"""
TRANSFORMERS_SCRIPT = """import sys, time
from transformers import AutoModelForCausalLM, AutoTokenizer
model = AutoModelForCausalLM.from_pretrained(sys.argv[1])
chat = [{"role": "user", "content": sys.argv[2] + "Summarise this."}]
tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
model.generate(**inputs, max_new_tokens=1, do_sample=False)
print(time.time(), inputs["input_ids"].shape[1])"""
Article = tuple[str, list[dict[str, Any]]]


def read_articles(directory: Path) -> list[Article]:
    questions = defaultdict(list)
    for line in (directory / "questions.jsonl").read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        questions[row["doc"]].append(row)
    with gzip.open(directory / "docs.jsonl.gz", "rt", encoding="utf-8") as lines:
        return [(row["text"], questions[row["id"]]) for row in map(json.loads, lines)]


def build_prompt(text: str, question: str) -> Prompt:
    return Prompt(SYSTEM, f"{text}\n\n", f"Question: {question}")


def compare_precisions(name: str, articles: list[Article]) -> None:
    """Count an output as correct if it contains an accepted answer."""
    rows = [(text, row) for text, questions in articles[:12] for row in questions]
    prompts = [build_prompt(text, row["question"]) for text, row in rows]
    texts, correct = {}, {}
    for dtype in ("float32", "bfloat16"):
        model = load_model(f"local:{name}", dtype=dtype)
        results = model.complete(prompts, max_output_tokens=32)
        texts[dtype] = {x.index: x.text for x in results if isinstance(x, Completion)}
        correct[dtype] = {
            index
            for index, (_, row) in enumerate(rows)
            if any(answer.lower() in texts[dtype][index].lower() for answer in row["answers"])
        }
        print(f"{dtype}: {len(correct[dtype])} of {len(rows)} correct", flush=True)
    same = len(texts["float32"].items() & texts["bfloat16"].items())
    lost, won = correct["float32"] - correct["bfloat16"], correct["bfloat16"] - correct["float32"]
    print(f"{same} outputs are identical; bfloat16 loses {len(lost)} and wins {len(won)}")


def measure_lookup(name: str, articles: list[Article]) -> None:
    checkpoint, tokenizer = Checkpoint(name), HubTokenizer(name)
    engines = {on: Engine(load_weights(checkpoint), speculates=on) for on in (False, True)}
    kinds = {
        "answers": [build_prompt(text, x["question"]) for text, xs in articles[:4] for x in xs[:4]],
        "free writing": [
            Prompt("", "", f"Write a story about {topic}.") for topic in ("a fox", "rain", "Rome")
        ],
    }
    for kind, prompts in kinds.items():
        steps, elapsed_s = dict.fromkeys(engines, 0), dict.fromkeys(engines, 0.0)
        for prompt in prompts:
            for is_on, engine in engines.items():
                times_s = _measure_token_times(engine, tokenizer, checkpoint, prompt)
                steps[is_on] += len(times_s) - 1
                elapsed_s[is_on] += times_s[-1] - times_s[0]
        off, on = (steps[is_on] / elapsed_s[is_on] for is_on in engines)
        print(f"{kind}: {off:.1f} tokens/s without lookup, {on:.1f} with ({on / off:.2f}x)")


def _measure_token_times(
    engine: Engine, tokenizer: HubTokenizer, checkpoint: Checkpoint, prompt: Prompt
) -> list[float]:
    times_s: list[float] = []
    options = GenerationOptions(
        64, checkpoint.eos_token_ids, lambda *_: times_s.append(time.perf_counter())
    )
    list(engine.generate([tokenizer.encode_messages(prompt.messages)], options))
    return times_s


def measure_first_token(name: str, articles: list[Article]) -> None:
    """Time the first token from process start, for about 1,000 tokens, as a median of three."""
    text = " ".join(text for text, _ in articles)[:4200]
    sides = {
        "leadline": (LEADLINE_SCRIPT, f"local:{name}"),
        "transformers": (TRANSFORMERS_SCRIPT, Checkpoint(name).directory),
    }
    for side, (script, model) in sides.items():
        times_s = []
        for _ in range(3):
            started_s = time.time()
            command = [sys.executable, "-c", script, str(model), text]
            ended_s, tokens = subprocess.check_output(command, stderr=subprocess.DEVNULL).split()
            times_s.append(float(ended_s) - started_s)
        print(f"{side}: {statistics.median(times_s):.2f} s for {int(tokens):,} tokens")


def main() -> None:
    measures = {
        "precision": compare_precisions,
        "lookup": measure_lookup,
        "first-token": measure_first_token,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default=DEFAULT_TOKENIZER)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as data_directory:
        os.environ.update(LEADLINE_HOME=data_directory, LEADLINE_PREFIX_CACHE_GB="0")
        measures[options.measure](options.model, read_articles(options.data))


if __name__ == "__main__":
    main()
