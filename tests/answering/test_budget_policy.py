import pytest

from leadline import ask, ask_many
from leadline.models import DEFAULT_MODEL
from leadline.profiles.store import add_profile, list_profile_paths
from tests.answering.corpora import QUESTION, open_contract
from tests.answering.profile_builders import FAILING_VERDICTS, build_profile, build_task
from tests.fakes import FakeModel, WordTokenizer


@pytest.fixture
def long_corpus(tmp_path):
    return open_contract(tmp_path, 400)


def run_dry_run(corpus, question=QUESTION, *, on_cpu=False, **options):
    return ask(question, corpus, FakeModel(runs_on_cpu=on_cpu), dry_run=True, **options)


@pytest.mark.parametrize(
    ("verdicts", "on_cpu", "max_tokens", "expected_reason"),
    [
        (FAILING_VERDICTS, False, 2048, "2,048 of 8,192 tokens: this model failed at 4,096"),
        (FAILING_VERDICTS, True, 2048, "failed at 4,096"),
        ({1024: "pass", 2048: "fail", 4096: "pass"}, False, 1024, "failed at 2,048"),
        ({2048: "pass", 4096: "undecided"}, True, 2048, "passed 2,048"),
        ({1024: "undecided", 2048: "fail"}, False, 400, "control's 400"),
    ],
)
def test_profile_limits_prompt_length(long_corpus, verdicts, on_cpu, max_tokens, expected_reason):
    add_profile(build_profile(build_task("lookalike", verdicts)))
    answer = run_dry_run(long_corpus, "How is a crate kept dry?", on_cpu=on_cpu)
    assert 0.8 * max_tokens < answer.count.tokens <= max_tokens
    assert answer.budget.basis == "profile"
    assert expected_reason in answer.reason


@pytest.mark.parametrize(
    ("stored_profile", "expected_reason"),
    [
        (build_profile(build_task("needle", {1024: "pass"})), "failed at no length"),
        (build_profile(build_task("needle", {1024: "undecided"})), "decides no length"),
        (build_profile(build_task("needle", FAILING_VERDICTS, control=0.7)), "cannot do needle"),
        (build_profile(build_task("aggregation", FAILING_VERDICTS)), "no lookup task"),
        (
            build_profile(build_task("needle", FAILING_VERDICTS), rope="yarn"),
            "another setup was ignored (rope: yarn",
        ),
    ],
)
def test_default_budget_reason_explains_unused_profile(
    long_corpus, stored_profile, expected_reason
):
    add_profile(stored_profile)
    answer = run_dry_run(long_corpus)
    assert (answer.budget.tokens, answer.budget.basis) == (4096, "default")
    assert expected_reason in answer.reason


def test_needle_profile_on_cpu_raises_only_full_text_budget(long_corpus, tmp_path_factory):
    add_profile(build_profile(build_task("needle", {7000: "pass"})))
    assert run_dry_run(long_corpus, on_cpu=False).budget.basis == "profile"
    answer = run_dry_run(long_corpus, on_cpu=True)
    assert (answer.budget.tokens, "needle alone" in answer.reason) == (1000, True)
    answer = run_dry_run(open_contract(tmp_path_factory.mktemp("short"), 280), on_cpu=True)
    assert (answer.strategy, answer.budget.basis) == ("whole", "profile")


def test_default_model_uses_small_budget_on_gpu(long_corpus):
    assert (
        ask(QUESTION, long_corpus, FakeModel(name=DEFAULT_MODEL), dry_run=True).budget.tokens
        == 1000
    )


def test_hardest_measurable_task_sets_limit_and_order(long_corpus):
    tasks = [
        build_task("needle", {4096: "pass"}),
        build_task("lookalike", FAILING_VERDICTS, best_order="ascending"),
        build_task("two-hop", {1024: "fail"}, control=0.5),
    ]
    answer = run_dry_run(long_corpus, profile=build_profile(*tasks))
    assert "(lookalike); ascending order beat" in answer.reason
    assert answer.passages[-1].score == max(passage.score for passage in answer.passages)
    assert (
        run_dry_run(long_corpus, profile=build_profile(*tasks), order="document").order
        == "document"
    )


def test_aggregation_task_limits_sweep_shards(tmp_path):
    add_profile(
        build_profile(
            build_task("needle", {4096: "pass"}),
            build_task("aggregation", {512: "pass", 1024: "fail"}),
        )
    )
    corpus, model = open_contract(tmp_path, 100), FakeModel("None")
    assert run_dry_run(corpus).strategy == "whole"
    answer = ask("List every crate.", corpus, model)
    assert (answer.strategy, answer.budget.basis) == ("sweep", "profile")
    assert 400 < max(WordTokenizer().count_messages(p.messages) for p in model.prompts) <= 512


def test_full_text_requires_rendered_prompt_within_limit(tmp_path):
    corpus = open_contract(tmp_path, 50)
    tokens = run_dry_run(corpus).count.tokens
    for passed_tokens, strategy in ((tokens, "whole"), (tokens - 1, "retrieve")):
        answer = run_dry_run(
            corpus,
            profile=build_profile(build_task("needle", {passed_tokens: "pass", 4096: "fail"})),
        )
        assert (answer.strategy, answer.count.tokens <= passed_tokens) == (strategy, True)


def test_options_override_profile(tmp_path):
    add_profile(build_profile(build_task("needle", FAILING_VERDICTS)))
    corpus = open_contract(tmp_path, 150)
    assert run_dry_run(corpus).strategy == "retrieve"
    for options in ({"strategy": "whole"}, {"budget_tokens": 4000}, {"profile": False}):
        assert run_dry_run(corpus, **options).strategy == "whole"


def test_damaged_stored_profile_is_ignored(long_corpus):
    add_profile(build_profile(build_task("needle", FAILING_VERDICTS)))
    list_profile_paths()[0].write_text("[]")
    assert "is damaged" in run_dry_run(long_corpus).reason


@pytest.mark.parametrize(
    ("question_count", "options", "strategy"),
    [
        (20, {}, "whole"),
        (2, {}, "retrieve"),
        (20, {"budget_tokens": 8192}, "retrieve"),
        (
            20,
            {"profile": build_profile(build_task("needle", {8192: "pass", 16384: "fail"}))},
            "retrieve",
        ),
    ],
)
def test_batch_uses_cached_full_text_when_cheaper(tmp_path, question_count, options, strategy):
    model = FakeModel(window_tokens=200_000, usd_per_token=1e-6)
    questions = [QUESTION, *["Zebra?"] * (question_count - 1)]
    answer = ask_many(questions, open_contract(tmp_path, 1000), model, dry_run=True, **options)[0]
    assert answer.strategy == strategy
    assert ("on the cached whole text" in answer.reason) == (not options)
