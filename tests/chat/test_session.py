from itertools import pairwise
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import leadline
from leadline.answering import budget_policy
from leadline.answering.settings import AskSettings
from leadline.chat import query_rewriting
from leadline.chat.session import Chat
from leadline.core.errors import (
    InputError,
    ModelError,
    ServerOverflowError,
    TooLongError,
    TruncatedError,
)
from leadline.retrieval import Corpus
from leadline.retrieval.index import catalog
from tests.answering.corpora import FACT, QUESTION, open_contract, write_contract
from tests.context.history.histories import find_protocol_errors, make_filler
from tests.fakes import FailedResponse, FakeModel, IncompleteResponse

RESPONSE = "A security incident must be reported within 72 hours [1]."
SECRET = "The vault code is 4817."


def create_chat(model, corpus=None, settings=None, **options):
    notices = []
    return Chat(
        model, corpus, AskSettings(**settings or {}), on_notice=notices.append, **options
    ), notices


def join_contents(prompt):
    return "\n".join(message["content"] for message in prompt.messages)


def test_pin_outlasts_its_turn_and_evictions_are_reported():
    model = FakeModel(make_filler(40), window_tokens=1000)
    chat, notices = create_chat(model)
    chat.send_message("Hello. Never   mention prices!")
    assert "“Never   mention prices!”" in notices.pop()
    for number in range(2, 60):
        context_usage = chat.send_message(f"What about item {number}?").context_usage
    assert all("Never   mention prices!" in prompt.system for prompt in model.prompts)
    spans = [notice.split()[1].split("-") for notice in notices]
    evicted_numbers = [n for span in spans for n in range(int(span[0]), int(span[-1]) + 1)]
    assert evicted_numbers == list(range(1, context_usage.first_turn))
    assert model.prompts[-1].history[0]["content"] == f"What about item {context_usage.first_turn}?"


@pytest.mark.parametrize("memory", ["retrieve", "summary"])
def test_unpinned_statements_outlast_their_turn(memory):
    model = FakeModel(make_filler(40), window_tokens=2000)
    chat, _ = create_chat(model, memory=memory)
    chat.send_message("Odpowiadaj po polsku. Explain things as to a child. Who are you?")
    chat.send_message("Never rhyme.")
    assert chat.pins.remove_pins("all") == ["Never rhyme."]
    for number in range(3, 60):
        chat.send_message("We act for the buyer." if number == 30 else f"Tell me of item {number}.")
    statements = ["Odpowiadaj po polsku.", "Explain things as to a child.", "We act for the buyer."]
    assert model.prompts[-1].history[0]["content"].split("\n\n")[0].splitlines()[1:] == statements

    for number in range(60):
        chat.send_message(f"Parcel {number} went to the north depot.")
    notes = model.prompts[-1].history[0]["content"]
    assert (statements[0] in notes, "Parcel 0 " in notes) == (True, False)


@pytest.mark.parametrize("clause_count", [0, 5, 400])
def test_history_is_stable_prefix(tmp_path, clause_count):
    model = FakeModel(RESPONSE, window_tokens=1500)
    chat, _ = create_chat(model, clause_count and open_contract(tmp_path, clause_count))
    for number in range(40):
        chat.send_message(
            f"What weight does the Supplier report for crate {number}{' exactly' * (number % 5)}?"
        )
    prefixes = [prompt.messages[:-1] for prompt in model.prompts]
    assert 0 < sum(b[: len(a)] != a for a, b in pairwise(prefixes)) <= 8
    assert (FACT in prefixes[-1][1]["content"]) == (clause_count == 5)


def test_passages_are_cited_and_excluded_from_history(tmp_path):
    model = FakeModel(RESPONSE)
    chat, _ = create_chat(model, open_contract(tmp_path, 400), {"budget_tokens": 200})
    answer = chat.send_message(QUESTION).answer
    assert answer.question == QUESTION
    assert FACT in answer.citations[0].quote
    chat.send_message("What is the weight in kilos of crate 7 at delivery?")
    assert [m["content"] for m in model.prompts[1].history] == [
        QUESTION,
        RESPONSE.replace(" [1]", ""),
    ]


def test_follow_up_and_topic_change_retrieve_evidence(tmp_path):
    model = FakeModel("See the contract.")
    chat, _ = create_chat(model, open_contract(tmp_path, 400), {"budget_tokens": 150})
    chat.send_message("Who has to report a security incident?")
    response = chat.send_message("And how quickly?")
    assert response.is_follow_up
    assert FACT in model.prompts[-1].prefix
    chat.send_message("And crate 31?")
    assert "217 kilos" in model.prompts[-1].prefix
    assert model.prompts[-1].prefix.count(FACT) <= 1


@pytest.mark.parametrize("message", ["Always answer in French.", "Thanks!"])
def test_non_question_is_not_searched(tmp_path, message):
    model = FakeModel("Très bien.")
    response = create_chat(model, open_contract(tmp_path, 400))[0].send_message(message)
    assert (response.answer.status, response.answer.notes, response.query) == ("answered", [], None)
    assert model.prompts[0].messages[-1]["content"] == message


def test_response_without_passages_has_note(tmp_path):
    model = FakeModel("They are striped.")
    chat, _ = create_chat(model, open_contract(tmp_path, 400))
    assert (chat.send_message("What is a zebra?").answer.status, model.prompts) == ("not_found", [])
    assert "is not based on the documents" in chat.send_message("What is an okapi?").answer.notes[0]


@pytest.mark.parametrize(
    ("memory", "is_recalled"), [("retrieve", 1), ("summary", 1), ("window", 0)]
)
def test_evicted_turn_is_recalled_or_summarized(memory, is_recalled):
    model = FakeModel(
        lambda prompt: (
            "A cello." if "notes" in prompt.system and "cello" in prompt.suffix else make_filler(40)
        ),
        window_tokens=1400,
    )
    chat, _ = create_chat(model, memory=memory)
    for message in [
        "May I travel with a cello?",
        *[f"Item {n}?" for n in range(30)],
        "How do I travel?",
    ]:
        chat.send_message(message)
    assert ("cello" in join_contents(model.prompts[-1])) == is_recalled


def test_failed_summary_falls_back_to_extract():
    model = FakeModel(
        lambda prompt: ModelError("Down.") if "notes" in prompt.system else make_filler(40),
        window_tokens=1400,
    )
    chat, notices = create_chat(model, memory="summary")
    for message in ["I travel with a cello.", *[f"Item {n}?" for n in range(20)]]:
        chat.send_message(message)
    assert "cello" in join_contents(model.prompts[-1])
    assert any("summary failed" in notice for notice in notices)


def test_long_paste_stays_for_next_turn():
    model = FakeModel("Read.", runs_on_cpu=True)
    chat, _ = create_chat(model)
    chat.send_message(make_filler(3000))
    chat.send_message("What was that about?")
    assert make_filler(3000) in join_contents(model.prompts[-1])


@settings(max_examples=25)
@given(
    st.integers(300, 3000),
    st.sampled_from(["retrieve", "summary", "window"]),
    st.sampled_from([0, 5, 200]),
    st.lists(st.tuples(st.integers(0, 900), st.booleans()), min_size=3, max_size=8),
)
def test_no_prompt_overflows(tmp_path_factory, window_tokens, memory, clause_count, messages):
    model = FakeModel(make_filler(30), window_tokens=window_tokens)  # Asserts that prompts fit.
    corpus = clause_count and open_contract(tmp_path_factory.mktemp("deal"), clause_count)
    chat, _ = create_chat(model, corpus, memory=memory)
    for number, (tokens, has_requirement) in enumerate(messages):
        message = (
            f"Never say {number}.\n" * has_requirement
            + f"And crate {number}, {make_filler(tokens)}?"
        )
        try:
            chat.send_message(message)
        except InputError as error:
            assert error.kind == "too_long"
            assert tokens > window_tokens // 10 or window_tokens < 500
        else:
            assert model.prompts[-1].suffix.endswith(message)
    assert not any(find_protocol_errors(prompt.messages) for prompt in model.prompts)


def test_too_long_message_is_rejected_and_chat_continues():
    chat, _ = create_chat(FakeModel("Yes.", window_tokens=500))
    with pytest.raises(TooLongError, match="prompt limit is 438"):
        chat.send_message(make_filler(600))
    with pytest.raises(TooLongError, match="needs over"):
        chat.send_message("Always answer in French. " * 800_000)
    assert (chat.send_message("Hello?").context_usage.turns, chat.pins.texts) == (1, [])


def test_pins_are_capped():
    chat, notices = create_chat(FakeModel("Yes.", window_tokens=500))
    for number in range(30):
        chat.send_message(f"Never mention the {number} secrets of the old mill.")
    assert 5 < len(chat.pins.texts) < 30
    assert any("applies only while this turn is in the window" in notice for notice in notices)


def test_server_overflow_lowers_limits_permanently():
    def get_response(prompt):
        tokens = model.count(prompt).tokens
        return (
            ServerOverflowError("No.", prompt_tokens=tokens, limit_tokens=600)
            if tokens > 525
            else make_filler(40)
        )

    model = FakeModel(get_response)
    chat, _ = create_chat(model)
    notes = [note for n in range(30) for note in chat.send_message(f"Item {n}?").answer.notes]
    assert len(model.prompts) == 31
    assert ["repacked" in note for note in notes] == [True]


def test_truncated_prompt_discards_response_and_lowers_limits():
    def get_response(prompt):
        tokens = model.count(prompt).tokens
        error = TruncatedError("It read 400.", sent_tokens=tokens, read_tokens=400)
        return error if tokens > 400 else make_filler(40)

    model = FakeModel(get_response)
    chat, _ = create_chat(model)
    chat.send_message(make_filler(300))
    with pytest.raises(ModelError, match="read 400"):
        chat.send_message(make_filler(250))
    assert chat.send_message(make_filler(250)).context_usage.turns == 2


@pytest.mark.parametrize(
    "partial_response",
    [IncompleteResponse("Half a"), FailedResponse("Half a", ModelError("Lost."))],
)
def test_partial_response_is_recorded_as_incomplete(partial_response):
    model = FakeModel(lambda prompt: "Fine." if prompt.history else partial_response)
    chat, _ = create_chat(model)
    answer = chat.send_message("One?").answer
    assert (answer.status, answer.answer) == ("incomplete", "Half a")
    chat.send_message("Two?")
    assert model.prompts[-1].history[-1]["content"] == "Half a (cut off)"


def test_cost_limit_is_cumulative():
    model = FakeModel(make_filler(100), usd_per_token=0.0001)
    chat, _ = create_chat(model, settings={"max_cost_usd": 0.3})
    with pytest.raises(InputError, match=r"over the limit of \$0.30"):
        for number in range(20):
            spent_usd = chat.send_message(f"Item {number}?").context_usage.spent_usd
    assert 0.15 < spent_usd <= 0.3


@pytest.mark.parametrize("memory", ["retrieve", "summary"])
def test_turns_derived_from_denied_file_are_withheld(tmp_path, memory):
    vault, contract = tmp_path / "vault.txt", write_contract(tmp_path, 400)
    vault.write_text(SECRET)
    corpus = Corpus.open([vault, contract], fast=True)
    model = FakeModel(
        lambda prompt: (
            f"{SECRET} {make_filler(30)}" if "4817" in join_contents(prompt) else RESPONSE
        )
    )
    options = {"history_tokens": 400, "memory": memory}
    chat, notices = create_chat(model, corpus, {"budget_tokens": 100}, **options)
    chat.send_message(QUESTION)
    chat.send_message("What is the vault code?")
    for number in range(12):  # These responses repeat the secret from the history alone.
        chat.send_message(f"What weight does the Supplier report for crate {number}?")
    assert "4817" in chat.transcript.turns[-1].response

    leadline.index([vault], labels=["board"])
    prompt_count = len(model.prompts)
    for number in range(20):
        chat.send_message("What is the vault code?" if number % 2 else QUESTION)
    assert not any("4817" in join_contents(prompt) for prompt in model.prompts[prompt_count:])
    assert [turn.number for turn in chat.get_visible_turns()] == [1, *range(15, 35)]
    assert sum("13 earlier turns are withheld" in notice for notice in notices) == 1

    resumed, _ = create_chat(model, corpus, {"labels": ["board"]}, transcript=chat.transcript)
    assert len(resumed.get_visible_turns()) == 34


def test_unsearched_full_text_turn_is_withheld(tmp_path):
    vault, contract = tmp_path / "vault.txt", write_contract(tmp_path, 3)
    vault.write_text(SECRET)
    model = FakeModel(lambda prompt: SECRET if "4817" in join_contents(prompt) else RESPONSE)
    chat, _ = create_chat(model, Corpus.open([vault, contract], fast=True))
    assert chat.send_message("Hello!").answer.answer == SECRET
    leadline.index([vault], labels=["board"])
    assert chat.send_message(QUESTION).answer.answer == RESPONSE


@pytest.mark.parametrize("may_store", [True, False])
def test_may_store_controls_all_caches(tmp_path, home, may_store):
    model = FakeModel(make_filler(60))
    options = {"memory": "summary", "history_tokens": 400, "may_store": may_store}
    chat, _ = create_chat(model, open_contract(tmp_path, 40), {"budget_tokens": 400}, **options)
    for message in ["List every duty of the Supplier.", *[QUESTION] * 8]:
        chat.send_message(message)
    assert chat.transcript.summary
    assert {prompt.may_store for prompt in model.prompts} == {may_store}
    assert bool(list(home.glob("sweeps/*"))) == may_store


def test_password_protected_text_is_not_cached(tmp_path):
    from reportlab.pdfgen.canvas import Canvas

    canvas = Canvas(str(tmp_path / "locked.pdf"), encrypt="sesame")
    canvas.drawString(72, 600, SECRET)
    canvas.save()
    corpus = Corpus.open([tmp_path], password="sesame", fast=True)
    model = FakeModel(RESPONSE)
    create_chat(model, corpus)[0].send_message("Hello!")
    assert [prompt.may_store for prompt in model.prompts] == [False]


def test_profile_limit_caps_passages_and_history_together(tmp_path, monkeypatch):
    capped = budget_policy.ProfileLimit(
        "this model failed at 2,048", 1024, may_raise=True, may_lower=True
    )
    for module in ("chat.prompt_builder", "answering.planning"):
        name = f"leadline.{module}.load_profile_limits"
        monkeypatch.setattr(name, lambda *_: budget_policy.ProfileLimits(capped, capped))
    model = FakeModel(make_filler(60))
    chat, _ = create_chat(model, open_contract(tmp_path, 400))
    for number in range(12):
        response = chat.send_message(f"What weight does the Supplier report for crate {number}?")
    assert 700 < max(model.count(prompt).tokens for prompt in model.prompts) <= 1024
    assert (response.context_usage.limit_tokens, response.answer.budget.basis) == (1024, "profile")
    assert model.prompts[-1].history


COUNT_QUESTION = 'How many times is "kilos" mentioned?'


def test_sweep_answer_is_rewritten_to_follow_pins(tmp_path):
    model = FakeModel("Le mot paraît 399 fois.")
    chat, _ = create_chat(model, open_contract(tmp_path, 400), {"budget_tokens": 200})
    answer = chat.send_message(COUNT_QUESTION).answer
    assert (answer.strategy, "399" in answer.answer) == ("sweep", True)
    assert (
        chat.send_message(f"Always answer in French. {COUNT_QUESTION}").answer.answer
        == "Le mot paraît 399 fois."
    )
    assert "Always answer in French." in model.prompts[-1].system
    assert answer.answer in model.prompts[-1].suffix


@pytest.mark.parametrize("count", [399, 39])
def test_rewrite_that_changes_count_adds_original_as_note(tmp_path, count):
    def rewrite(prompt):
        result = prompt.suffix.partition("answer:\n")[2].rpartition("\n\nGive me")[0]
        return f"Voici : {result}".replace("399", str(count))

    model = FakeModel(rewrite)
    chat, _ = create_chat(model, open_contract(tmp_path, 400), {"budget_tokens": 200})
    notes = chat.send_message(f"Always answer in French. {COUNT_QUESTION}").answer.notes
    assert any("399" in note for note in notes) == (count != 399)


@pytest.mark.parametrize(("is_confirmed", "usd_per_token"), [(False, None), (True, 0.0005)])
def test_declined_or_over_cost_sweep_falls_back_to_retrieval(tmp_path, is_confirmed, usd_per_token):
    model = FakeModel(RESPONSE, usd_per_token=usd_per_token)
    corpus = open_contract(tmp_path, 400)
    chat, notices = create_chat(
        model, corpus, {"budget_tokens": 200}, confirm=lambda estimate: is_confirmed
    )
    answer = chat.send_message("List every duty of the Supplier.").answer
    assert (answer.strategy, len(model.prompts)) == ("retrieve", 1)
    assert "only part was read" in answer.reason
    assert "only the best passages" in notices[0]


@pytest.mark.parametrize("clause_count", [5, 400])
@pytest.mark.parametrize(
    ("message", "classification_count"),
    [(QUESTION, 1), ("And crate 31?", 1), ("List every duty of the Supplier.", 1), ("Thanks!", 0)],
)
def test_turn_scans_files_once_and_classifies_once(
    tmp_path, monkeypatch, clause_count, message, classification_count
):
    corpus = open_contract(tmp_path, clause_count)
    chat, _ = create_chat(FakeModel(RESPONSE), corpus, {"budget_tokens": 200})
    chat.send_message(f"Always be brief. {QUESTION}")
    find_files = Mock(wraps=catalog.find_files)
    classify_question = Mock(wraps=query_rewriting.classify_question)
    monkeypatch.setattr(catalog, "find_files", find_files)
    monkeypatch.setattr(query_rewriting, "classify_question", classify_question)
    chat.send_message(message)
    assert (find_files.call_count, classify_question.call_count) == (1, classification_count)


def test_overflow_retry_of_full_text_question_sends_passages(tmp_path):
    def get_response(prompt):
        tokens = model.count(prompt).tokens
        error = ServerOverflowError("No.", prompt_tokens=tokens, limit_tokens=600)
        return error if tokens > 525 else RESPONSE

    model = FakeModel(get_response)
    chat, _ = create_chat(model, open_contract(tmp_path, 40))
    answer = chat.send_message("List every security incident duty of the Supplier.").answer
    assert (answer.strategy, len(model.prompts)) == ("retrieve", 2)
    assert FACT in model.prompts[-1].prefix


def test_elaboration_requests_keep_subject_and_allow_longer_reply(tmp_path):
    chat, _ = create_chat(model := FakeModel(RESPONSE), open_contract(tmp_path, 1200))
    messages = ["What is an incident?", "Show me an example", "Explain it more simply"]
    assert all("incident" in chat.send_message(message).query for message in messages)
    assert ["sentence or two" in prompt.suffix for prompt in model.prompts] == [True, False, False]


@pytest.mark.parametrize(
    "message", ["Summarize your previous answer", "List everything you just said."]
)
def test_request_about_chat_takes_one_request_with_history(tmp_path, message):
    chat, _ = create_chat(model := FakeModel(RESPONSE), open_contract(tmp_path, 1200))
    chat.send_message(QUESTION)
    assert chat.send_message(message).query is None
    assert len(model.prompts) == 2
    assert model.prompts[1].history[0]["content"] == QUESTION


def test_reader_answers_when_no_model_can_generate(tmp_path):
    chat, _ = create_chat(model := FakeModel(), open_contract(tmp_path, 5), may_generate=False)
    assert "72 hours" in chat.send_message(QUESTION).answer.value
    assert (model.prompts, len(chat.transcript.turns)) == ([], 1)
