"""Compare prompt tokens and evidence recall with a LlamaIndex loop, on one scripted server.

python -m benchmarks.extraction.prompt_tokens [--part held-out] [--contracts N] [--fast]

A cell's evidence is recalled if its prompts hold half of the word trigrams of a labeled span.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import leadline
from benchmarks.extraction.cuad import FIELDS, format_rate, load_contracts, write_contracts
from leadline.extraction.fields import parse_fields
from leadline.tokens import DEFAULT_TOKENIZER
from tests.models.dialects import StreamResponse
from tests.models.mock_server import MockServer

PEER_PYTHON = Path(sys.prefix, "peers", "bin", "python")
REPLY = "The documents do not say."


def list_trigrams(text):
    words = re.findall(r"\w+", text)
    return {tuple(words[index : index + 3]) for index in range(max(1, len(words) - 2))}


def has_evidence(prompt, text, spans):
    sent = list_trigrams(prompt)
    labeled = (list_trigrams(text[start:end]) for start, end in spans)
    return any(2 * len(trigrams & sent) >= len(trigrams) for trigrams in labeled)


def run_leadline(server, path, is_fast):
    model = leadline.load_model(
        "openai:scripted", base_url=f"{server.url}/v1", window_tokens=32_768
    )
    with leadline.Corpus.open([path], fast=is_fast) as corpus:
        assert leadline.extract_fields(FIELDS.values(), corpus, model).is_complete


def respond(call):
    if call.body.get("stream"):
        return StreamResponse((REPLY,), prompt_tokens=call.tokens)
    return {"choices": [{"message": {"content": REPLY}}]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", default="held-out")
    parser.add_argument("--contracts", type=int)
    parser.add_argument("--fast", action="store_true")
    arguments = parser.parse_args()
    texts, labels = load_contracts(arguments.part, arguments.contracts)
    questions = dict(zip(FIELDS, (x.question for x in parse_fields(FIELDS.values())), strict=True))
    server, counter = MockServer(), leadline.load_tokenizer(DEFAULT_TOKENIZER)
    server.respond = respond
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["LEADLINE_HOME"] = temporary
        directory = write_contracts(texts, Path(temporary, "contracts"))
        command = [PEER_PYTHON, Path(__file__).with_name("llamaindex_loop.py"), server.url]
        with subprocess.Popen(
            [*command, json.dumps([*questions.values()])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as peer:

            def run_peer(path):
                print(path, file=peer.stdin, flush=True)
                assert peer.stdout.readline(), "The LlamaIndex loop failed."

            systems = {
                "LlamaIndex": run_peer,
                "Leadline": lambda path: run_leadline(server, path, arguments.fast),
            }
            for system, run in systems.items():
                tokens, clusters = 0, []
                for name, text in texts.items():
                    server.calls.clear()
                    run(directory / name)
                    prompts = [call.text for call in server.calls if call.dialect]
                    tokens += sum(counter.count_texts(prompts))
                    sent = {c: " ".join(x for x in prompts if q in x) for c, q in questions.items()}
                    labeled = [(c, spans) for c, spans in labels[name].items() if spans]
                    clusters.append([has_evidence(sent[c], text, spans) for c, spans in labeled])
                per_cell = tokens / len(texts) / len(FIELDS)
                print(f"{system}: {per_cell:,.0f} tokens a cell, recall {format_rate(clusters)}")


if __name__ == "__main__":
    main()
