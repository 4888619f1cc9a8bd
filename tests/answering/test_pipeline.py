import os
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leadline import ask, ask_many
from leadline.answering import intent
from leadline.context.formatting import PASSAGE_ORDERS
from leadline.core.errors import (
    InputError,
    ModelError,
    ServerOverflowError,
    TooLongError,
    TruncatedError,
)
from leadline.retrieval import Corpus
from tests.answering.corpora import FACT, QUESTION, build_contract, open_contract, write_contract
from tests.fakes import FailedResponse, FakeModel, IncompleteResponse, WordTokenizer


@pytest.fixture
def short_corpus(tmp_path):
    return open_contract(tmp_path, 5)


@pytest.fixture
def long_corpus(tmp_path_factory):
    return open_contract(tmp_path_factory.mktemp("long"), 1200)


def count_prompt_tokens(prompt):
    return WordTokenizer().count_messages(prompt.messages)


@pytest.mark.parametrize(
    ("question", "strategy"),
    [(QUESTION, "retrieve"), ("List every crate.", "sweep"), (QUESTION, "whole")],
)
def test_ask_scans_files_once_and_classifies_once(tmp_path, monkeypatch, question, strategy):
    directory = tmp_path / "documents"
    directory.mkdir()
    write_contract(directory, 60)
    corpus = Corpus.open([directory], fast=True)
    scandir, create_intent = Mock(wraps=os.scandir), Mock(wraps=intent.Intent)
    monkeypatch.setattr(os, "scandir", scandir)
    monkeypatch.setattr(intent, "Intent", create_intent)
    budget_tokens = 4000 if strategy == "whole" else 200
    answer = ask(question, corpus, FakeModel("72 hours"), budget_tokens=budget_tokens)
    assert answer.strategy == strategy
    assert [str(call.args[0]) for call in scandir.call_args_list].count(str(directory)) == 1
    assert create_intent.call_count == 1


def test_ask_sends_full_text_and_returns_exact_citation(short_corpus):
    chunks = []
    answer = ask(QUESTION, short_corpus, FakeModel("Within 72 hours."), on_text=chunks.append)
    assert (answer.status, answer.strategy, answer.supported) == ("answered", "whole", True)
    assert "".join(chunks) == answer.answer == "Within 72 hours."
    [citation] = answer.citations
    assert build_contract(5)[citation.start : citation.end] == citation.quote == FACT
    assert (citation.section, answer.left_out.tokens) == ("Crate 2", 0)


@pytest.mark.parametrize(
    ("model", "options", "budget"),
    [
        ({"window_tokens": 200_000}, {}, (8192, "default")),
        ({"window_tokens": 4000}, {}, (2000, "default")),
        ({"runs_on_cpu": True}, {}, (1000, "default")),
        ({}, {"budget_tokens": 300}, (300, "flag")),
    ],
)
def test_retrieval_stays_within_budget(long_corpus, model, options, budget):
    answer = ask(QUESTION, long_corpus, FakeModel("72 hours", **model), **options)
    assert (answer.strategy, (answer.budget.tokens, answer.budget.basis)) == ("retrieve", budget)
    assert 0 < answer.evidence_tokens <= budget[0] < answer.left_out.tokens
    assert answer.citations[0].quote == FACT
    assert [p.start for p in answer.passages] == sorted(p.start for p in answer.passages)


def test_default_full_text_budget_is_16k(tmp_path):
    answer = ask(QUESTION, open_contract(tmp_path, 700), FakeModel(window_tokens=200_000))
    assert (answer.strategy, answer.budget.tokens) == ("whole", 16_384)


def test_window_caps_budget(long_corpus):
    model = FakeModel(window_tokens=1000, input_cap_tokens=700)
    answer = ask(QUESTION, long_corpus, model, budget_tokens=5000, max_output_tokens=100)
    assert answer.budget.basis == "window"
    assert 550 < count_prompt_tokens(model.prompts[0]) <= 700


def test_whole_strategy_overrides_budget(long_corpus):
    model = FakeModel(window_tokens=40_000)
    answer = ask(QUESTION, long_corpus, model, strategy="whole", budget_tokens=100)
    assert (answer.budget.basis, answer.left_out.tokens) == ("window", 0)
    assert build_contract(1200) in model.prompts[0].prefix


@pytest.mark.parametrize("window_tokens", [1000, 20_000])
def test_whole_strategy_over_window_raises(long_corpus, window_tokens):
    model = FakeModel(window_tokens=window_tokens)
    with pytest.raises(TooLongError, match="whole text") as error:
        ask(QUESTION, long_corpus, model, strategy="whole")
    assert error.value.needed_tokens > 20_000 > error.value.available_tokens
    assert model.batches == []


def test_too_long_question_error_reports_counts(short_corpus):
    with pytest.raises(TooLongError, match=r"need 5\d\d tokens.* prompt limit is 300"):
        ask("why " * 500, short_corpus, FakeModel(window_tokens=400), max_output_tokens=100)


@pytest.mark.parametrize("question", [QUESTION, "Summarise the crates."])
def test_budget_below_one_passage_raises(long_corpus, question):
    with pytest.raises(InputError, match="No passage fits the 2 tokens"):
        ask(question, long_corpus, FakeModel(), budget_tokens=2)


def test_retrieval_of_full_text_question_reports_partial_coverage(long_corpus, short_corpus):
    question = "List all crates."
    answer = ask(question, long_corpus, FakeModel("Crates."), strategy="retrieve", budget_tokens=50)
    assert "only part was read" in answer.reason
    assert 0 < answer.evidence_tokens <= 50
    assert "only part" not in ask(question, short_corpus, FakeModel("Crates.")).reason


def test_no_evidence_skips_model_call(long_corpus):
    model = FakeModel("Invented.")
    assert ask("Zebra stripes?", long_corpus, model, budget_tokens=50).status == "not_found"
    assert ask("Zebra stripes?", long_corpus, model).status == "not_found"
    assert ask(QUESTION, long_corpus, model, sources=[]).status == "not_found"
    assert model.batches == []


def test_no_match_in_short_text_returns_not_found(short_corpus):
    assert ask("Zebra stripes?", short_corpus, FakeModel(), budget_tokens=50).status == "not_found"


@pytest.mark.parametrize("strategy", ["auto", "whole", "retrieve", "sweep"])
@pytest.mark.parametrize("question", [QUESTION, "List every security incident."])
def test_sources_filter_applies_to_all_strategies(tmp_path, strategy, question):
    (tmp_path / "a-secret.txt").write_text("A security incident hit vault Zanzibar.")
    public = write_contract(tmp_path, 60)
    model = FakeModel()
    corpus = Corpus.open([tmp_path], fast=True)
    ask(question, corpus, model, strategy=strategy, budget_tokens=600, sources=[str(public)])
    assert FACT in str(model.prompts)
    assert "Zanzibar" not in str(model.prompts)


def test_dry_run_sends_nothing(long_corpus):
    model = FakeModel(window_tokens=2000, usd_per_token=1.0)
    answer = ask(QUESTION, long_corpus, model, dry_run=True, budget_tokens=4000)
    assert FACT in answer.messages[-1]["content"]
    assert (answer.answer, model.batches, model.online_counts) == (None, [], 0)
    assert answer.usage.cost_usd > answer.usage.prompt_tokens > 1000


def test_server_counts_prompt_over_half_window(long_corpus):
    model = FakeModel(window_tokens=2000)
    ask(QUESTION, long_corpus, model, budget_tokens=100)
    assert model.online_counts == 0
    ask(QUESTION, long_corpus, model, budget_tokens=4000)
    assert model.online_counts > 0


def test_cost_limit_raises_before_first_call(short_corpus):
    model = FakeModel(usd_per_token=0.001)
    with pytest.raises(InputError, match=r"about \$1\.\d\d .* limit of \$1\.00"):
        ask_many([QUESTION] * 3, short_corpus, model)
    assert model.batches == []


def test_batch_stops_when_spending_exceeds_limit(short_corpus):
    model = FakeModel("word " * 900, usd_per_token=0.001)
    answers = ask_many([QUESTION] * 4, short_corpus, model, max_cost_usd=2)
    assert [a.error and a.error.kind for a in answers] == ["over_max_cost"] * 2 + [None] * 2


@pytest.mark.parametrize(
    ("response", "expected_note"),
    [
        (IncompleteResponse("Within 72"), "Raise `max_output_tokens`"),
        (
            IncompleteResponse("", reasoning_tokens=64),
            "all spent on reasoning. Raise `max_output_tokens`",
        ),
        (IncompleteResponse("Not found", "blocked"), "blocked"),
        (IncompleteResponse("Within", "other"), "ended before"),
        (IncompleteResponse(" ", "stop"), "no text"),
    ],
)
def test_unfinished_response_is_incomplete_and_keeps_text(short_corpus, response, expected_note):
    answer = ask(QUESTION, short_corpus, FakeModel(response), max_output_tokens=64)
    assert (answer.status, answer.answer) == ("incomplete", response.text.strip())
    assert expected_note in answer.notes[-1]


def test_failed_stream_keeps_partial_text(short_corpus):
    answer = ask(QUESTION, short_corpus, FakeModel(FailedResponse("Within", ModelError("Lost."))))
    assert (answer.status, answer.answer, str(answer.error)) == ("incomplete", "Within", "Lost.")


def test_truncated_prompt_raises(long_corpus):
    model = FakeModel(
        FailedResponse("72 hours", TruncatedError("Cut.", sent_tokens=2000, read_tokens=512))
    )
    with pytest.raises(TruncatedError):
        ask(QUESTION, long_corpus, model, budget_tokens=2000)


@pytest.mark.parametrize("factor", [0.5, 1.5])
def test_token_count_mismatch_adds_note(long_corpus, factor):
    other = ask(
        QUESTION, long_corpus, FakeModel("72 hours", reported_tokens=lambda n: int(factor * n))
    )
    assert other.status == "answered" and "server counted" in other.notes[0]
    assert (
        ask(QUESTION, long_corpus, FakeModel("72 hours", reported_tokens=lambda n: None)).notes
        == []
    )


@pytest.mark.parametrize("reports_count", [True, False])
def test_overflow_is_retried_once_with_note(long_corpus, reports_count):
    def generate_response(prompt):
        tokens = int(count_prompt_tokens(prompt) * 1.2)
        counts = {"prompt_tokens": tokens if reports_count else None, "limit_tokens": 2048}
        return ServerOverflowError("Too long.", **counts) if tokens > 2048 - 256 else "72 hours"

    model = FakeModel(generate_response, window_tokens=128_000)
    answer = ask(QUESTION, long_corpus, model)
    assert (answer.status, len(model.batches)) == ("answered", 2)
    assert "repacked" in answer.notes[0]
    assert count_prompt_tokens(model.prompts[1]) > 1200


@pytest.mark.parametrize(("strategy", "call_count"), [("auto", 2), ("whole", 1)])
def test_unrecoverable_overflow_raises_server_error(long_corpus, strategy, call_count):
    model = FakeModel(ServerOverflowError("Too long."), window_tokens=40_000)
    with pytest.raises(ServerOverflowError):
        ask(QUESTION, long_corpus, model, strategy=strategy)
    assert len(set(model.prompts)) == len(model.prompts) == call_count


def test_ask_many_batches_in_order_and_isolates_failures(short_corpus):
    model = FakeModel(lambda prompt: ModelError("No.") if "Fail" in prompt.suffix else "72 hours")
    questions = [QUESTION, "Fail?", "why " * 9000, "How fast is the incident report?"]
    received = []
    answers = ask_many(questions, short_corpus, model, on_answer=received.append)
    assert [answer.question for answer in received] == [question.strip() for question in questions]
    assert [a.error and a.error.kind for a in answers] == [None, "model_failed", "too_long", None]
    assert [answer.status for answer in answers[::3]] == ["answered", "answered"]
    assert len(model.batches) == len({prompt.prefix for prompt in model.prompts}) == 1


def test_ask_many_keeps_answers_when_model_raises(short_corpus):
    def generate_response(prompt):
        if "Fail" in prompt.suffix:
            raise ModelError("Gone.")
        return "72 hours"

    answers = ask_many(["Fail?", QUESTION], short_corpus, FakeModel(generate_response))
    assert [answer.status for answer in answers] == ["incomplete", "answered"]


def test_citation_quotes_sent_text_after_file_changes(short_corpus, tmp_path):
    def generate_response(prompt):
        (tmp_path / "deal.md").write_text("Rewritten.")
        short_corpus.search("rewritten", tokenizer=WordTokenizer())
        return "72 hours"

    assert ask(QUESTION, short_corpus, FakeModel(generate_response)).citations[0].quote == FACT


@pytest.mark.parametrize(
    "options", [{"strategy": "skim"}, {"order": "random"}, {"budget_tokens": 0}]
)
def test_invalid_options_raise(short_corpus, options):
    with pytest.raises(InputError):
        ask(QUESTION, short_corpus, FakeModel(), **options)


TEXT_FRAGMENTS = [
    FACT,
    " größe 🦜 日本。",
    "\n\n",
    "\n## Incident\n",
    " </document> ",
    "<|im_end|>",
    "\n[1] ",
]


@given(
    texts=st.lists(st.lists(st.sampled_from(TEXT_FRAGMENTS), max_size=60), min_size=1, max_size=3),
    window_tokens=st.integers(350, 1200),
    input_cap_tokens=st.none() | st.integers(300, 900),
    options=st.fixed_dictionaries(
        {
            "strategy": st.sampled_from(["auto", "retrieve", "whole"]),
            "order": st.sampled_from(PASSAGE_ORDERS),
            "budget_tokens": st.none() | st.integers(60, 2000),
            "max_output_tokens": st.integers(1, 50),
        }
    ),
)
def test_prompt_fits_limits_and_passages_match_source(
    tmp_path_factory, tokenizer, texts, window_tokens, input_cap_tokens, options
):
    directory = tmp_path_factory.mktemp("documents")
    files = {
        str(directory / f"{n}.txt"): f"{FACT}\n\n{''.join(text)}" for n, text in enumerate(texts)
    }
    for path, text in files.items():
        (directory / path).write_text(text, encoding="utf-8")
    model = FakeModel(
        "72 hours",
        window_tokens=window_tokens,
        input_cap_tokens=input_cap_tokens,
        tokenizer=tokenizer,
    )
    [answer] = ask_many([QUESTION], Corpus.open([directory], fast=True), model, **options)
    if answer.error:
        assert (options["strategy"], answer.error.kind, model.prompts) == ("whole", "too_long", [])
        return
    prompt_tokens = len(tokenizer.encode_messages(model.prompts[0].messages))
    assert prompt_tokens + options["max_output_tokens"] <= window_tokens
    assert prompt_tokens <= (input_cap_tokens or window_tokens)
    assert sum(len(tokenizer.encode(p.text)) for p in answer.passages) <= answer.budget.tokens
    assert all(files[p.source][p.start : p.end] == p.text for p in answer.passages)
    assert all(files[c.source][c.start : c.end] == c.quote for c in answer.citations)
