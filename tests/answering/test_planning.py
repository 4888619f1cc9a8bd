import pytest

import leadline
from leadline.answering.intent import classify_question
from leadline.answering.planning import RequestPlanner
from leadline.answering.settings import AskSettings
from leadline.context.formatting import format_passages
from leadline.models.client import ModelClient
from tests.answering.corpora import FACT, QUESTION, open_contract
from tests.fakes import FakeModel
from tests.retrieval.texts import build_haystack, write_file


@pytest.mark.parametrize(
    ("runs_on_cpu", "budget_tokens", "is_trimmed"),
    [(True, None, True), (True, 1000, False), (False, 1000, False)],
)
def test_only_default_cpu_budget_drops_low_scoring_passages(
    tmp_path, runs_on_cpu, budget_tokens, is_trimmed
):
    text = build_haystack("The ferry to Skarvik carries timber at dawn.", sentences=400)
    corpus, model = (
        leadline.Corpus.open(write_file(tmp_path / "a.txt", text), fast=True),
        FakeModel(runs_on_cpu=runs_on_cpu),
    )
    question = "When does the ferry to Skarvik carry timber?"
    answer = leadline.ask(question, corpus, model, budget_tokens=budget_tokens, dry_run=True)
    full = corpus.retrieve(question, 1000, model.counter)
    assert any("Skarvik" in passage.text for passage in answer.passages)
    assert (len(answer.passages) < len(full.passages)) == is_trimmed
    assert answer.evidence_tokens + answer.left_out.tokens == full.tokens + full.left_out.tokens


@pytest.mark.parametrize(("available_tokens", "strategy"), [(300, "retrieve"), (3000, "whole")])
def test_select_evidence_fits_available_tokens_without_prompt(tmp_path, available_tokens, strategy):
    model, snapshot = FakeModel(), open_contract(tmp_path, 60).create_snapshot()
    planner = RequestPlanner(snapshot, ModelClient(model), AskSettings())
    plan = planner.select_evidence(QUESTION, classify_question(QUESTION), available_tokens)
    text = format_passages(plan.passages)
    assert (plan.strategy, plan.request, model.online_counts) == (strategy, None, 0)
    assert FACT in text and model.counter.count_texts([text])[0] <= available_tokens
    full_text = planner.select_full_text(available_tokens)
    assert (full_text and full_text.passages) == (plan.passages if strategy == "whole" else None)
