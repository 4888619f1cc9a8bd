import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leadline import Corpus, InputError, ask, ask_many
from leadline.answering.follow_ups import is_capable_model
from leadline.answering.streaming import AnswerStream
from tests.fakes import FakeModel, WordTokenizer

QUESTION = "In which city was the auditor of the harbour project born?"
FIRST_FACT = "The auditor of the harbour project is Quill Partners' founder."
SECOND_FACT = "Quill Partners' founder comes from Tromsø."
BUDGET_TOKENS = 500


@pytest.fixture
def corpus(tmp_path):
    lines = [f"Project report {n} lists the harbour city of berth {n + 7}." for n in range(600)]
    lines[100], lines[500] = FIRST_FACT, SECOND_FACT
    path = tmp_path / "reports.txt"
    path.write_text("\n\n".join(lines))
    return Corpus.open(path, fast=True)


def respond_in_two_steps(prompt):
    if SECOND_FACT in prompt.prefix:
        return SECOND_FACT
    number = re.findall(r"^\[(\d+)\]", prompt.prefix.partition(FIRST_FACT)[0], re.MULTILINE)[-1]
    return f"SEARCH: Quill Partners founder [{number}]"


def test_second_search_adds_evidence_and_retains_needed_passage(corpus):
    model, chunks = FakeModel(respond_in_two_steps, usd_per_token=1e-6), []
    answer = ask(QUESTION, corpus, model, budget_tokens=BUDGET_TOKENS, on_text=chunks.append)
    first, second = model.prompts
    assert SECOND_FACT not in first.prefix
    assert FIRST_FACT in second.prefix
    assert answer.searches == answer.to_json()["searches"] == ["Quill Partners founder"]
    assert "".join(chunks) == answer.answer == SECOND_FACT
    counter = WordTokenizer()
    assert sum(counter.count_texts([p.text for p in answer.passages])) <= BUDGET_TOKENS
    assert answer.usage.prompt_tokens == sum(
        map(counter.count_messages, [first.messages, second.messages])
    )
    [document] = corpus.documents()
    assert all(p.text == document.text[p.start : p.end] for p in answer.passages)


def test_answered_question_takes_one_call_in_batch_with_search(corpus):
    def respond(prompt):
        return respond_in_two_steps(prompt) if QUESTION in prompt.suffix else FIRST_FACT

    model = FakeModel(respond)
    answers = ask_many([QUESTION, "Who is the auditor?"], corpus, model, budget_tokens=500)
    assert [len(batch) for batch in model.batches] == [2, 1]
    assert [len(answer.searches) for answer in answers] == [1, 0]


@pytest.mark.parametrize(("search_rounds", "call_count"), [(None, 3), (1, 2), (0, 1)])
def test_last_prompt_offers_no_search(corpus, search_rounds, call_count):
    def respond(prompt):
        return "SEARCH: berth 9\nSEARCH: berth 90" if "SEARCH:" in prompt.suffix else "Not found."

    model = FakeModel(respond)
    answer = ask(QUESTION, corpus, model, budget_tokens=500, search_rounds=search_rounds)
    assert (len(model.prompts), answer.status) == (call_count, "not_found")
    assert len(answer.searches) == 2 * (call_count - 1)


def test_second_search_keeps_cost_limit(corpus):
    model = FakeModel(respond_in_two_steps, usd_per_token=1e-3)
    estimate = ask(QUESTION, corpus, model, budget_tokens=500, dry_run=True).usage.cost_usd
    [answer] = ask_many([QUESTION], corpus, model, budget_tokens=500, max_cost_usd=estimate)
    assert (answer.status, answer.error.kind) == ("incomplete", "over_max_cost")
    assert len(model.prompts) == 1
    assert 0 < answer.usage.cost_usd <= estimate


def test_search_rounds_above_limit_is_rejected(corpus):
    with pytest.raises(InputError, match="`search_rounds` must be from 0 to 2, got 3"):
        ask(QUESTION, corpus, FakeModel(), search_rounds=3)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("local:HuggingFaceTB/SmolLM2-1.7B-Instruct", False),
        ("ollama:smollm2:135m", False),
        ("ollama:llama3.1:8b", True),
        ("openai:Qwen/Qwen3-30B-A3B", True),
        ("openai:Qwen/Qwen2.5-7B-Instruct-1M", True),
        ("openai:gpt-4o-mini", True),
    ],
)
def test_is_capable_model_reads_parameter_count(name, expected):
    assert is_capable_model(FakeModel(name=name)) is expected


@given(
    st.lists(st.sampled_from(["SEARCH: a b", "- SEARCH: c", "SEA", "See [1].", "", "- x"])),
    st.integers(1, 9),
)
def test_answer_stream_omits_only_search_lines(lines, chunk_chars):
    text, chunks = "\n".join(lines), []
    stream = AnswerStream(chunks.append)
    on_chunk = stream.start_response(is_buffered=False)
    for start in range(0, len(text), chunk_chars):
        on_chunk(text[start : start + chunk_chars])
    stream.flush()
    expected = [line for line in text.splitlines(keepends=True) if "SEARCH:" not in line]
    assert "".join(chunks) == "".join(expected)
