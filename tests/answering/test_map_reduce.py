import errno
import io
import os
import re
import stat
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import leadline
from leadline import ask, ask_many
from leadline.answering.intent import classify_question
from leadline.answering.map_reduce import completions
from leadline.answering.planning import RequestPlanner
from leadline.answering.rounds import answer_plans
from leadline.answering.settings import AskSettings
from leadline.core.errors import InputError, ModelError, ServerOverflowError
from leadline.core.paths import clear_completion_cache
from leadline.models.client import ModelClient
from leadline.retrieval import Corpus
from tests.fakes import FakeModel, IncompleteResponse, WordTokenizer

COUNT_QUESTION = "How many ships were late across the logs?"
LATE_SHIPS = ["Tern", "Osprey", "Petrel", "Tern", "Gannet"]


def build_log(ships=LATE_SHIPS, filler_count=30):
    days = []
    for day, ship in enumerate(ships):
        days += [f"Crane {day}x{n} was oiled before noon." for n in range(filler_count)]
        days.append(f"The ship {ship} was late on day {day + 1}.")
    return "\n\n".join(days)


def extract_findings(prompt):
    """Respond as an accurate model would, to both map and reduce prompts."""
    if "notes" in prompt.suffix:
        return "\n".join(re.findall(r"^\w+ came late", prompt.prefix, re.MULTILINE)[::3])
    matches = re.findall(r"The ship (\w+) (was late on day \d+)", prompt.prefix)
    line_format = (
        '- {0}: "{0} {1}"' if "List each" in prompt.suffix else '- {0} came late: "{0} {1}"'
    )
    return "\n".join(line_format.format(*entry) for entry in matches) or "None"


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "log.txt").write_text(build_log())
    return Corpus.open([tmp_path], fast=True)


def run_sweep(corpus, model, question=COUNT_QUESTION, **options):
    return ask(question, corpus, model, **{"budget_tokens": 200} | options)


def read_cache_text(home):
    return "".join(file.read_text() for file in home.glob("sweeps/*"))


@pytest.mark.parametrize(
    ("heading", "plural"),
    [
        ("Annex", "annexes"),
        ("Annexe", "annexes"),
        ("Appendix", "appendices"),
        ("Chapter", "chapters"),
    ],
)
def test_sections_are_counted_without_model(tmp_path, heading, plural):
    text = "\n\n".join(f"# {heading} {number}\n\n{build_log()}" for number in (1, 2, 3))
    (tmp_path / "deal.md").write_text(text)
    corpus, model = Corpus.open([tmp_path], fast=True), FakeModel()
    answer = run_sweep(corpus, model, f"How many {plural} are there?")
    assert (answer.answer.splitlines()[0], model.batches) == (f"3 {plural}:", [])
    dry_run = run_sweep(corpus, model, f"Summarise {plural} 1 to 2.", dry_run=True)
    assert (dry_run.strategy, dry_run.left_out.passages) == ("sweep", 1)


def test_shard_is_split_when_escapes_exceed_prompt_limit(tmp_path):
    (tmp_path / "a.txt").write_text(" ".join(f"Tag {n} is <document here." for n in range(300)))
    model = FakeModel("None", window_tokens=600)
    run_sweep(Corpus.open([tmp_path], fast=True), model, "List all.", budget_tokens=600)
    assert sum(prompt.prefix.count("&lt;document") for prompt in model.prompts) == 300


def test_sweep_merges_and_counts_findings(corpus):
    model, chunks = FakeModel(extract_findings, usd_per_token=1e-6), []
    answer = run_sweep(corpus, model, on_text=chunks.append)
    assert (answer.strategy, answer.status, answer.supported) == ("sweep", "answered", True)
    assert answer.answer == "4 found:\n- Tern [1][2]\n- Osprey [3]\n- Petrel [4]\n- Gannet [5]"
    assert (answer.sweep.total, chunks, len(model.batches)) == (4, [answer.answer], 1)
    assert answer.citations[1].quote == "The ship Tern was late on day 4."
    assert all(build_log()[c.start : c.end] == c.quote for c in answer.citations)
    token_counts = [WordTokenizer().count_messages(prompt.messages) for prompt in model.prompts]
    assert answer.usage.prompt_tokens == answer.estimate.prompt_tokens == sum(token_counts)


@pytest.mark.parametrize(
    ("question", "heading"),
    [
        ("How many times was a ship late in the logs?", "6 times"),
        ("Which documents mention a late ship?", "2 files"),
        ("How many documents are there?", "3 files"),
        ('How many times does the word "tern" appear?', "“tern” appears 3 times, ignoring case"),
    ],
)
def test_count_uses_question_unit(tmp_path, question, heading):
    for name, text in {
        "a": build_log(),
        "b": build_log(["Tern"], 0),
        "c": "A lantern hung there.",
    }.items():
        (tmp_path / f"{name}.txt").write_text(text)
    answer = run_sweep(Corpus.open([tmp_path], fast=True), FakeModel(extract_findings), question)
    assert answer.answer.splitlines()[0][:-1] == heading


@pytest.mark.parametrize(
    ("names", "total"),
    [
        (["Acme Ltd", "ACME Ltd.", "Acme", "the Acme Ltd"], 1),
        (["Acme Ltd", "Acme Inc", "Acme"], 3),
        (["Mr Bennet", "Mrs Bennet", "Adam", "Adams"], 4),
        (["late fee", "late fees", "$5", "5%"], 3),
    ],
)
def test_merge_findings_distinguishes_entities(tmp_path, names, total):
    (tmp_path / "a.txt").write_text(
        " ".join(f"See {name} at gate {n}x." for n, name in enumerate(names))
    )
    response = "\n".join(f'{name}: "{name} at gate {n}x"' for n, name in enumerate(names))
    corpus = Corpus.open([tmp_path], fast=True)
    assert (
        run_sweep(corpus, FakeModel(response), "List all.", strategy="sweep").sweep.total == total
    )


@pytest.mark.parametrize(
    "line",
    [
        "1. **Gannet** – “ship Gannet was late” [1]",
        '* Gannet | "The SHIP Gannet ... day 5"',
        '- Gannet:\n  "Gannet was late"',
        'Gannet ("Gannet was late on day 5")',
    ],
)
def test_finding_formats_are_parsed(corpus, line):
    answer = run_sweep(corpus, FakeModel(lambda p: line if "Gannet" in p.prefix else "None."))
    assert (answer.answer, answer.supported) == ("1 found:\n- Gannet [1]", True)


def test_unsupported_finding_is_not_counted(corpus):
    def generate_response(prompt):
        return extract_findings(prompt) + '\n- Albatross: "Albatross was late"' * (
            "Gannet" in prompt.prefix
        )

    answer = run_sweep(corpus, FakeModel(generate_response))
    assert (answer.sweep.total, answer.sweep.set_aside) == (4, ["Albatross"])
    assert "1 claim" in answer.notes[0]


@pytest.mark.parametrize(
    ("line", "question"),
    [("Albatross Marine", COUNT_QUESTION), ("Pirates seized the cargo", "Summarise this.")],
)
def test_valid_quote_does_not_verify_invented_text(corpus, line, question):
    model = FakeModel(lambda p: f'{line}: "Gannet was late"' if "Gannet" in p.prefix else "None")
    answer = run_sweep(corpus, model, question)
    assert [finding.text for finding in answer.sweep.findings] == [
        "The ship Gannet was late on day 5."
    ]


def test_wrong_number_is_replaced_by_quote(corpus):
    answer = run_sweep(corpus, FakeModel('Gannet, 9 days: "Gannet was late"'), "List all delays.")
    assert "9" not in answer.answer
    assert "The ship Gannet was late on day 5." in answer.answer


def test_unquoted_findings_require_topic_match(tmp_path):
    (tmp_path / "log.txt").write_text(build_log() + "\n\nThe ship Skua was not late.")
    model = FakeModel(lambda prompt: "\n".join(re.findall(r"Crane \w+|Osprey|Skua", prompt.prefix)))
    answer = run_sweep(Corpus.open([tmp_path], fast=True), model, "List every late ship.")
    assert [c.quote.split()[2] for c in answer.citations] == LATE_SHIPS
    assert not answer.supported
    assert "no quote for 5 of 5 findings" in answer.notes[-1]


@pytest.mark.parametrize(
    ("question", "expected"),
    [("List every deadline.", "Pay within ten days."), ("List all people named.", "Ines Varga")],
)
def test_unquoted_deadlines_and_names_match_by_pattern(tmp_path, question, expected):
    text = "2.3 Fees\n\nInes Varga keeps the garden. On May 4 it opened. Pay within ten days."
    (tmp_path / "a.txt").write_text(text)
    model = FakeModel("1. 2.3 Fees\n2. Ines Varga\n3. The garden")
    answer = run_sweep(Corpus.open([tmp_path], fast=True), model, question, strategy="sweep")
    assert [finding.text for finding in answer.sweep.findings] == [expected]


@pytest.mark.parametrize(
    "response",
    ["**None.**\n\nIt is all about cranes.", "No late ships here.", "This part has none."],
)
def test_no_findings_returns_not_found(corpus, response):
    answer = run_sweep(corpus, FakeModel(response))
    assert (answer.status, answer.sweep.total, answer.notes) == ("not_found", 0, [])


def test_reduce_uses_multiple_levels(tmp_path):
    text = build_log([f"Ship{chr(97 + n // 26)}{chr(97 + n % 26)}x" for n in range(400)], 1)
    (tmp_path / "log.txt").write_text(text)
    model = FakeModel(extract_findings, window_tokens=1000)
    answer = run_sweep(Corpus.open([tmp_path], fast=True), model, "Summarise the delays.")
    assert (answer.status, answer.supported, answer.notes) == ("answered", True, [])
    assert (answer.sweep.levels, len(answer.sweep.findings)) == (3, 400)
    assert answer.citations[-1].start > 0.9 * len(text)
    for citation in answer.citations:
        assert text[citation.start : citation.end] == citation.quote
        assert citation.quote.split()[2] in answer.answer


@pytest.mark.parametrize("condensed", ["Blah.", None])
def test_reduce_terminates_when_model_cannot_condense(tmp_path, condensed):
    (tmp_path / "log.txt").write_text(build_log([f"Ship{n}x" for n in range(200)], 0))

    def generate_response(prompt):
        return (
            (condensed or prompt.prefix) if "notes" in prompt.suffix else extract_findings(prompt)
        )

    answer = run_sweep(
        Corpus.open([tmp_path], fast=True), FakeModel(generate_response), "Summarise this."
    )
    assert "had to be dropped" in answer.notes[0]


def test_reduce_failure_keeps_findings(corpus):
    model = FakeModel(lambda p: ModelError("Down.") if "notes" in p.suffix else extract_findings(p))
    answer = run_sweep(corpus, model, "Summarise this.")
    assert (answer.status, answer.notes[-1][-5:]) == ("incomplete", "Down.")
    assert "Gannet came late [5]" in answer.answer


@pytest.mark.parametrize(
    "failure", [ModelError("Down."), IncompleteResponse("", "blocked"), IncompleteResponse("")]
)
def test_failed_shard_is_reported_and_retried_alone(corpus, failure):
    answer = run_sweep(
        corpus, FakeModel(lambda p: failure if "Osprey" in p.prefix else extract_findings(p))
    )
    [failed_shard] = answer.sweep.failed
    assert (answer.status, answer.error, answer.answer[:16]) == (
        "incomplete",
        None,
        "At least 3 found",
    )
    assert "Osprey" in build_log()[failed_shard.start : failed_shard.end]
    assert f"Shard {failed_shard.shard} ({failed_shard.source}" in answer.notes[0]
    model = FakeModel(extract_findings)
    rerun = run_sweep(corpus, model)
    assert (rerun.status, rerun.sweep.total, len(model.prompts)) == ("answered", 4, 1)
    assert rerun.sweep.saved_shards == rerun.sweep.shards - 1


def test_all_shards_failing_raises_model_error(corpus):
    with pytest.raises(ModelError, match="Down"):
        run_sweep(corpus, FakeModel(ModelError("Down.")))


@pytest.mark.parametrize(
    "overflow", [ServerOverflowError("Long."), IncompleteResponse('- Tern: "Tern was')]
)
def test_overflowing_shard_is_retried_in_halves(corpus, overflow):
    model = FakeModel(lambda p: overflow if p.prefix.count("The ship") > 1 else extract_findings(p))
    answer = run_sweep(corpus, model, budget_tokens=600)
    assert (answer.status, answer.sweep.total) == ("answered", 4)
    assert len(model.batches) > 1


def test_degenerate_output_is_not_retried(corpus):
    model = FakeModel(IncompleteResponse("ships, " * 100))
    assert run_sweep(corpus, model).status == "answered"
    assert len(model.batches) == 1


def test_completion_cache_is_private_bounded_versioned_and_clearable(corpus, home, monkeypatch):
    shard_count = run_sweep(corpus, FakeModel(extract_findings)).sweep.shards
    files = list(home.glob("sweeps/*"))
    assert [stat.S_IMODE(file.stat().st_mode) for file in files] == [0o600] * shard_count
    files[0].write_text("{")
    files[1].write_text(files[1].read_text().replace('"version": 1', '"version": 2'))
    os.utime(files[2], (0, 0))
    monkeypatch.setattr(completions, "MAX_CACHE_BYTES", 4 * 4096)
    assert run_sweep(corpus, FakeModel(extract_findings)).sweep.saved_shards == shard_count - 3
    assert (clear_completion_cache(), read_cache_text(home)) == (4, "")


def test_completion_cache_is_keyed_by_model_and_text(corpus, tmp_path):
    run_sweep(corpus, FakeModel(extract_findings))
    assert run_sweep(corpus, FakeModel(extract_findings, name="fake:other")).sweep.saved_shards == 0
    (tmp_path / "log.txt").write_text(build_log().replace("Gannet", "Puffin"))
    model = FakeModel(extract_findings)
    assert "Puffin" in run_sweep(corpus, model).answer
    assert len(model.prompts) == 1


@pytest.mark.parametrize("question", [COUNT_QUESTION, "Summarise this."])
def test_piped_text_is_not_cached(home, monkeypatch, question):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(build_log().encode())))
    assert (
        "Tern"
        in run_sweep(Corpus.open(["-"], fast=True), FakeModel(extract_findings), question).answer
    )
    assert read_cache_text(home) == ""


def test_client_without_may_store_caches_nothing(corpus, home):
    model = FakeModel(extract_findings)
    client = ModelClient(model, 1.0, may_store=False)
    planner = RequestPlanner(corpus.create_snapshot(), client, AskSettings(budget_tokens=200))
    plan = planner.plan_request(COUNT_QUESTION, classify_question(COUNT_QUESTION))
    assert [answer.sweep.total for answer in answer_plans([plan], planner)] == [4]
    assert read_cache_text(home) == "" and not any(prompt.may_store for prompt in model.prompts)


def test_interrupted_sweep_resumes_from_cache(corpus):
    def raise_interrupt(prompt):
        if "Osprey" in prompt.prefix:
            raise KeyboardInterrupt
        return extract_findings(prompt)

    with pytest.raises(KeyboardInterrupt):
        run_sweep(corpus, FakeModel(raise_interrupt))
    report = run_sweep(corpus, FakeModel(extract_findings)).sweep
    assert report.total == 4 and 0 < report.saved_shards < report.shards


@pytest.mark.parametrize("failing_function", ["os.fsync", "pathlib.Path.mkdir"])
def test_full_disk_only_disables_caching(corpus, home, monkeypatch, failing_function):
    def raise_disk_full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(failing_function, raise_disk_full)
    assert run_sweep(corpus, FakeModel(extract_findings), profile=False).sweep.total == 4
    assert list(home.glob("sweeps/*")) == []


def test_encrypted_pdf_is_not_cached(home, tmp_path):
    from reportlab.pdfgen.canvas import Canvas

    canvas = Canvas(str(tmp_path / "locked.pdf"), encrypt="sesame")
    canvas.drawString(72, 600, "The ship Puffin was late on day 9.")
    canvas.save()
    (tmp_path / "log.txt").write_text(build_log())
    answer = run_sweep(
        Corpus.open([tmp_path], fast=True, password="sesame"), FakeModel(extract_findings)
    )
    assert ("Puffin" in answer.answer, answer.citations[0].page) == (True, 1)
    assert "Tern" in read_cache_text(home)
    assert "Puffin" not in read_cache_text(home)


@pytest.mark.parametrize("question", [COUNT_QUESTION, "How many times is Puffin mentioned?"])
def test_labeled_file_stays_hidden_after_cached_sweep(corpus, tmp_path, question):
    (tmp_path / "secret.txt").write_text(build_log(["Puffin"]))
    leadline.index([tmp_path / "secret.txt"], labels="board")
    assert run_sweep(
        corpus, FakeModel(extract_findings), question, labels=["board"]
    ).sweep.total in (1, 5)
    assert "secret" not in str(run_sweep(corpus, FakeModel(extract_findings), question).to_json())
    assert (
        run_sweep(corpus, FakeModel(), question, strategy="sweep", sources=[]).status == "not_found"
    )


def test_confirm_and_cost_limit_stop_sweep_before_first_call(corpus):
    model, estimates = FakeModel(extract_findings, usd_per_token=1e-4), []
    dry_run = run_sweep(corpus, model, dry_run=True)
    with pytest.raises(InputError, match="not started"):
        run_sweep(corpus, model, confirm=estimates.append)
    with pytest.raises(InputError, match=r"about \$0\.\d\d .* `strategy=.retrieve.`"):
        run_sweep(corpus, model, max_cost_usd=0.1)
    assert (model.batches, model.online_counts, estimates) == ([], 0, [dry_run.estimate])
    assert dry_run.passages[0].text in dry_run.messages[-1]["content"]


def test_sweep_over_cost_limit_stops_and_resumes(corpus):
    def create_verbose_model():
        return FakeModel(lambda p: extract_findings(p) + "\n" + "- " * 2000, usd_per_token=1e-4)

    answer = run_sweep(corpus, create_verbose_model(), max_cost_usd=0.5)
    assert (answer.status, answer.sweep.failed[0].reason[:7]) == ("incomplete", "Stopped")
    assert run_sweep(corpus, create_verbose_model()).sweep.saved_shards == 3


def test_not_found_includes_sweep_estimate(corpus):
    model = FakeModel("The documents do not say.", usd_per_token=1e-4)
    answer = run_sweep(corpus, model, "Who oiled the crane?")
    assert re.search(r"`strategy=.sweep.` .* \d+ shards.* \$0\.\d\d", answer.notes[-1])
    actual_tokens = run_sweep(
        corpus, model, "Who oiled the crane?", strategy="sweep"
    ).usage.prompt_tokens
    assert 0.7 * actual_tokens < answer.estimate.prompt_tokens < 1.5 * actual_tokens


def test_batch_mixes_strategies_and_shares_shards(corpus):
    model = FakeModel(extract_findings)
    questions = [COUNT_QUESTION, "When was Petrel late?", "List every late ship."]
    answers = ask_many(questions, corpus, model, budget_tokens=200)
    assert [answer.strategy for answer in answers] == ["sweep", "retrieve", "sweep"]
    _, prompts = model.batches
    assert len({(prompt.system, prompt.prefix) for prompt in prompts}) == len(prompts) / 2


def test_full_text_answer_notes_exact_count(corpus):
    answer = ask("How many times is Tern mentioned?", corpus, FakeModel("Often."))
    assert (answer.strategy, answer.notes[-1]) == (
        "whole",
        "Counted in code, “Tern” appears 2 times.",
    )


TEXT_FRAGMENTS = [
    ". Ship {} sank. ",  # The period keeps it out of a preceding sentence that is split.
    "größe 🦜 日本{}。",
    "\n\n",
    "\n## Day {}\n",
    "w{} ",
    "x" * 300,
    "a | {}\n",
]


@settings(max_examples=25)
@given(
    texts=st.lists(st.lists(st.sampled_from(TEXT_FRAGMENTS), max_size=80), min_size=1, max_size=3),
    window_tokens=st.integers(400, 900),
    budget_tokens=st.integers(40, 1000),
)
def test_shards_cover_text_once_and_fit_limits(
    tmp_path_factory, tokenizer, texts, window_tokens, budget_tokens
):
    directory = tmp_path_factory.mktemp("documents")
    contents = [
        f"{directory.name} {n}. "
        + "".join(fragment.format(i) for i, fragment in enumerate(fragments))
        for n, fragments in enumerate(texts)
    ]
    for number, text in enumerate(contents):
        (directory / f"{number}.txt").write_text(text, encoding="utf-8")
    model = FakeModel("None", window_tokens=window_tokens, tokenizer=tokenizer, name=directory.name)
    corpus = Corpus.open([directory], fast=True)
    answer = run_sweep(corpus, model, "List all.", strategy="sweep", budget_tokens=budget_tokens)
    bodies = [re.findall(r"\[\d+\].*\n((?s:.*?))\n</document>", p.prefix) for p in model.prompts]
    assert max(sum(tokenizer.count_texts(body)) for body in bodies) <= budget_tokens
    sent = "".join(text for body in bodies for text in body)
    if answer.sweep.shards == len(model.prompts):  # Identical shards are sent only once.
        assert "".join(sent.split()) == "".join("".join(contents).split())
    assert set(re.findall(r"Ship \d+ sank\.", "".join(contents))) <= set(
        re.findall(r"Ship \d+ sank\.", str(bodies))
    )
