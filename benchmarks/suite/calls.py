"""Time one Python entry point, or its peer, in a process of its own.

    python -m benchmarks.suite.calls FUNCTION '[[ARGUMENT, ...], ...]'

`prepare_FUNCTION` does the setup and returns the call to time, which must hit no cache from an
earlier repeat. The first size also runs once as a warm-up, so that imports are not timed.
"""

import asyncio
import json
import os
import resource
import shutil
import sys
import tempfile
import time
from itertools import count
from pathlib import Path
from uuid import uuid4

import leadline
from benchmarks.suite import inputs, peers
from benchmarks.suite.jobs import QUESTION, TOKENIZER
from benchmarks.suite.timing import Timing, measure_median
from leadline.tokens import clear_tokenizer_cache

_BUDGET_TOKENS = 8000
_repeat_counter = count()


def _reset_home():
    os.environ["LEADLINE_HOME"] = tempfile.mkdtemp()


def _read_next_question(questions):
    return Path(questions).read_text().splitlines()[next(_repeat_counter)]


def _load_salted_history(history):
    """Load `history` with a unique prefix on each message, to defeat token count caches."""
    salt, messages = next(_repeat_counter), json.loads(Path(history).read_text())
    return [message | {"content": f"{salt} {message['content']}"} for message in messages]


def prepare_corpus_open(directory):
    _reset_home()
    return lambda: leadline.Corpus.open([directory]).files()


def prepare_corpus_search(directory, questions, fast=False):
    corpus, question = leadline.Corpus.open([directory], fast=fast), _read_next_question(questions)
    corpus.search(QUESTION)
    return lambda: corpus.search(question)


def prepare_corpus_search_fast(directory, questions):
    return prepare_corpus_search(directory, questions, fast=True)


def prepare_index(directory):
    leadline.index(directory)
    return lambda: leadline.index(directory)


def prepare_forget(directory):
    leadline.index(directory)
    return lambda: leadline.forget(directory)


def prepare_find_files(directory):
    return lambda: leadline.find_files([directory])


def prepare_read_documents(directory):
    return lambda: sum(1 for _ in leadline.read_documents(directory))


def prepare_read_whole(directory):
    return lambda: leadline.read_whole(directory)


def prepare_find_boxes(pdf):
    [document], _ = leadline.read_whole(pdf)
    passage = document.get_passage(1000, 1400)
    return lambda: leadline.find_boxes(passage)


def prepare_find_links(directory):
    documents, _ = leadline.read_whole(directory)
    return lambda: list(map(leadline.find_links, documents))


def prepare_requirements_in(history):
    messages = _load_salted_history(history)
    return lambda: [leadline.requirements_in(message["content"]) for message in messages]


def prepare_forget_prefixes(_):
    return leadline.forget_prefixes


def prepare_clear_weight_cache(_):
    return leadline.clear_weight_cache


def prepare_ask(directory, questions):
    corpus, model = leadline.Corpus.open([directory]), inputs.load_served_model()
    question = _read_next_question(questions)
    leadline.ask(QUESTION, corpus, model)
    return lambda: leadline.ask(question, corpus, model)


def prepare_ask_async(questions, directory):
    corpus, model = leadline.Corpus.open([directory]), inputs.load_served_model()
    leadline.ask(QUESTION, corpus, model)

    async def ask_all():
        lines = Path(questions).read_text().splitlines()
        await asyncio.gather(*(leadline.ask_async(line, corpus, model) for line in lines))

    return lambda: asyncio.run(ask_all())


def prepare_stream_answer(directory, questions):
    corpus, model = leadline.Corpus.open([directory]), inputs.load_served_model()
    question = _read_next_question(questions)
    leadline.ask(QUESTION, corpus, model)

    async def collect_events():
        return [event async for event in leadline.stream_answer(question, corpus, model)]

    return lambda: asyncio.run(collect_events())


def prepare_verify_claims(memo, directory):
    corpus = leadline.Corpus.open([directory])
    leadline.verify_claims("The Customer pays each invoice.", corpus)
    return lambda: leadline.verify_claims(Path(memo).read_text(), corpus)


def prepare_read_fields(count):
    path = Path(os.environ["LEADLINE_HOME"], "fields.csv")
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = (f"field {number},date,{QUESTION}\n" for number in range(int(count)))
    path.write_text("name,type,question\n" + "".join(rows))
    return lambda: leadline.read_fields(path)


def prepare_extract_fields(directory):
    corpus = leadline.Corpus.open([directory])
    leadline.ask(QUESTION, corpus)
    # The question differs for each call, since cells are cached.
    return lambda: leadline.extract_fields([f"payment={QUESTION} ({uuid4().hex})"], corpus)


def prepare_write_table(directory):
    table = leadline.extract_fields([f"payment={QUESTION}"], directory)
    return lambda: leadline.write_table(table, Path(os.environ["LEADLINE_HOME"], "table.xlsx"))


def prepare_write_evidence_page(pdf):
    corpus, path = leadline.Corpus.open([pdf]), Path(os.environ["LEADLINE_HOME"], "page.html")
    answer = leadline.ask("Summarize this document.", corpus, "extractive")
    return lambda: leadline.write_evidence_page(answer, corpus, path)


def prepare_render_page(pdf):
    return lambda: leadline.render_page(pdf, 5)


def prepare_ask_many(questions, directory):
    corpus, lines = leadline.Corpus.open([directory]), Path(questions).read_text().splitlines()
    return lambda: leadline.ask_many(lines, corpus, inputs.load_served_model(), strategy="whole")


def prepare_pack(history):
    model = leadline.load_model(f"local:{TOKENIZER}", window_tokens=8192)
    leadline.pack(QUESTION, ["A passage."], model)
    texts = [message["content"] for message in _load_salted_history(history)]
    return lambda: leadline.pack(QUESTION, texts, model, budget_tokens=_BUDGET_TOKENS)


def prepare_count(directory):
    clear_tokenizer_cache()  # It caches the counts of slices.
    return lambda: leadline.count(directory, tokenizer="o200k_base")


def prepare_fit(history):
    messages = _load_salted_history(history)
    return lambda: leadline.fit(messages, _BUDGET_TOKENS, "o200k_base")


def _copy_model():
    """Copy the model's configuration to a new directory, to defeat every cache."""
    directory = Path(tempfile.mkdtemp())
    for file in peers.get_tokenizer_path().parent.glob("*.json"):
        shutil.copy(file, directory)
    return directory


def prepare_load_model(_):
    name, prompt = f"local:{_copy_model()}", leadline.Prompt("", "", QUESTION)
    return lambda: leadline.load_model(name).count(prompt)


def prepare_load_tokenizer(_):
    name = str(_copy_model())
    return lambda: leadline.load_tokenizer(name).count_texts([QUESTION])


def prepare_check(window_tokens):
    return lambda: leadline.check(inputs.load_served_model(window_tokens, int(window_tokens)))


def prepare_plan(lengths):
    return lambda: leadline.plan(TOKENIZER, lengths=range(64, 64 * int(lengths) + 1, 64))


def prepare_measure(trials):
    _reset_home()
    options = {"tasks": ["needle"], "lengths": [4096], "trials": int(trials)}
    return lambda: leadline.measure(inputs.load_served_model(), **options)


def prepare_compare(runs):
    return lambda: leadline.compare(Path(runs, "first"), Path(runs, "second"))


def prepare_perplexity(tokens, directory, weights):
    return lambda: leadline.perplexity(directory, f"local:{weights}", max_tokens=int(tokens))


def prepare_extend(steps, directory, weights):
    out, options = Path(tempfile.mkdtemp(), "longer"), {"steps": int(steps), "recheck": False}
    return lambda: leadline.extend(weights, 4096, out, finetune=[directory], **options)


def prepare_llamaindex_open(directory):
    return lambda: peers.build_llamaindex_ranker(directory)


def prepare_llamaindex_search(directory, questions):
    rank, question = peers.get_cached_llamaindex_ranker(directory), _read_next_question(questions)
    return lambda: rank(question)


def prepare_tiktoken_count(directory):
    return lambda: peers.count_with_tiktoken(directory)


def prepare_tokenizers_load(_):
    return lambda: peers.load_hub_tokenizer().encode(QUESTION)


def prepare_langchain_trim(history):
    from benchmarks.history.trimming import convert_to_messages, trim_with_langchain

    messages, tokenizer = (
        convert_to_messages(_load_salted_history(history)),
        peers.TiktokenCounter(),
    )
    return lambda: trim_with_langchain(messages, _BUDGET_TOKENS, tokenizer, cache_counts=True)


def prepare_transformers_losses(tokens, directory, weights):
    return lambda: peers.compute_transformers_losses(weights, directory, int(tokens))


def _time_call(call):
    wall_s, cpu_s = time.perf_counter(), _get_cpu_time_s()
    call()
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return Timing.from_usage(time.perf_counter() - wall_s, _get_cpu_time_s() - cpu_s, usage)


def _get_cpu_time_s():
    workers = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + workers.ru_utime + workers.ru_stime


def main():
    prepare, sizes = globals()[f"prepare_{sys.argv[1]}"], json.loads(sys.argv[2])
    prepare(*sizes[0])()
    print(
        json.dumps([measure_median(lambda size=size: _time_call(prepare(*size))) for size in sizes])
    )


if __name__ == "__main__":
    main()
