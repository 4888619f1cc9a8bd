"""Time 100 questions to a local server with no latency, compared with the OpenAI SDK alone.

    python -m benchmarks.providers.overhead [--sentences N]

Every question is sent with the full document, so no retrieval is timed, and is answered in 40
streamed chunks. The server's time is included in every row.
"""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from openai import OpenAI

from leadline.answering.api import ask_many
from leadline.core.model import Completion, Prompt
from leadline.models import load_model
from leadline.retrieval import Corpus
from tests.models.dialects import StreamResponse
from tests.models.mock_server import MockServer

QUESTIONS = [f"Which berth did ship {number} take?" for number in range(100)]
CHUNKS = tuple(f" {word}" for word in ("Ship 1 took berth 7 of the port [1]. " * 5).split()[:40])
REPEATS = 3
WINDOW_TOKENS = 1 << 20


def run_server(urls, prompt_tokens):
    server = MockServer()

    def respond(call):
        server.calls.clear()
        return StreamResponse(CHUNKS, prompt_tokens=prompt_tokens, output_tokens=len(CHUNKS))

    server.respond = respond
    urls.put(server.url)
    server.is_closing.wait()


def run_sdk(url, text):
    client = OpenAI(api_key="none", base_url=f"{url}/v1")

    def ask_question(question):
        messages = [{"role": "user", "content": text + question}]
        chunks = client.chat.completions.create(model="m", messages=messages, stream=True)
        return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(ask_question, QUESTIONS)) == {"".join(CHUNKS)}


def run_adapter(provider, url, text):
    model = load_model(f"{provider}:m", base_url=url, window_tokens=WINDOW_TOKENS)
    prompts = [Prompt("", text, question) for question in QUESTIONS]
    assert all(isinstance(r, Completion) for r in model.complete(prompts, max_output_tokens=99))


def run_python_api(url, file):
    model = load_model("openai:m", base_url=f"{url}/v1", window_tokens=WINDOW_TOKENS)
    answers = ask_many(QUESTIONS, Corpus.open([file], fast=True), model, strategy="whole")
    assert {answer.status for answer in answers} == {"answered"}


def run_command(url, file):
    questions = file.with_name("questions.txt")
    questions.write_text("\n".join(QUESTIONS))
    arguments = ["ask", "--questions", questions, file, "--strategy", "whole", "--fast", "--json"]
    arguments += ["--model", "openai:m", "--base-url", f"{url}/v1", "--window", str(WINDOW_TOKENS)]
    subprocess.run([sys.executable, "-m", "leadline", *arguments], check=True, capture_output=True)


def report_time(name, run, *arguments):
    times_s = []
    for _ in range(REPEATS):
        start_s = time.perf_counter()
        run(*arguments)
        times_s.append(time.perf_counter() - start_s)
    print(f"{name:44}{statistics.median(times_s) * 1000 / len(QUESTIONS):6.1f} ms a question")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, default=500)
    sentences = parser.parse_args().sentences
    text = "\n".join(f"Ship {n} took berth {n * 7 % 90} of the port." for n in range(sentences))
    prompt_tokens = 12 * sentences + 111
    print(f"A document of about {12 * sentences:,} tokens; the median of {REPEATS} runs.")
    urls = multiprocessing.Queue()
    multiprocessing.Process(target=run_server, args=(urls, prompt_tokens), daemon=True).start()
    url = urls.get()
    with tempfile.TemporaryDirectory() as directory:
        os.environ["LEADLINE_HOME"] = f"{directory}/home"
        file = Path(directory, "port.txt")
        file.write_text(text)
        report_time("bare OpenAI SDK, 8 threads", run_sdk, url, text)
        for provider in ("openai", "anthropic", "gemini", "ollama"):
            report_time(f"Model.complete, {provider}:", run_adapter, provider, url, text)
        report_time("ask_many", run_python_api, url, file)
        report_time("leadline ask --questions, with its start-up", run_command, url, file)


if __name__ == "__main__":
    main()
