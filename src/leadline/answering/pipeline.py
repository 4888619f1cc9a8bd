"""The steps of a request: snapshot, classify, plan, execute, verify and build the answer."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from leadline.answering.answer import Answer
from leadline.answering.execution import estimate_usages
from leadline.answering.intent import Intent, classify_question
from leadline.answering.planning import RequestPlanner
from leadline.answering.reader_requests import select_reader
from leadline.answering.results import (
    build_answer,
    build_dry_run_answer,
)
from leadline.answering.rounds import ConfirmCallback, answer_plans
from leadline.answering.settings import AskSettings
from leadline.core.cancellation import raise_if_canceled
from leadline.core.model import Model, ProgressCallback
from leadline.encoders.assets import build_progress_callback
from leadline.models import resolve_model
from leadline.models.client import (
    ChunkCallback,
    ModelClient,
    resolve_cost_limit,
)
from leadline.retrieval import Corpus, CorpusSnapshot
from leadline.tokens.escaping import sanitize_unicode


def answer_questions(
    questions: Sequence[str],
    corpus: Corpus,
    model: Model | str | None,
    settings: AskSettings,
    on_progress: ProgressCallback | None,
    confirm: ConfirmCallback | None,
    on_text: ChunkCallback | None = None,
) -> Iterator[Answer]:
    """Yield an answer for each of `questions`, in order. A failed one has its `error` set."""
    snapshot = corpus.create_snapshot(settings.sources, settings.labels, where=settings.where)
    questions = [sanitize_unicode(question).strip() for question in questions]
    intents = [classify_question(question) for question in questions]

    def generate_answers(indexes: Sequence[int]) -> Iterator[Answer]:
        batch = [questions[index] for index in indexes], [intents[index] for index in indexes]
        return _generate_answers(*batch, snapshot, model, settings, on_progress, confirm, on_text)

    if (reader := select_reader(model, snapshot, settings)) is None:
        yield from generate_answers(range(len(questions)))
        return
    build_progress_callback.set(on_progress)
    # Only these can be deferred, and the language model gets those that are as one batch.
    results = {
        index: reader.answer_question(questions[index], intent)
        for index, intent in enumerate(intents)
        if intent.kind != "lookup"
    }
    generated = generate_answers([index for index, result in results.items() if result is None])
    for index, (question, intent) in enumerate(zip(questions, intents, strict=True)):
        result = results[index] if index in results else reader.answer_question(question, intent)
        raise_if_canceled()
        if result is None:
            yield next(generated)
            continue
        plan, verified = result
        if on_text and verified.text:
            on_text(verified.text)
        yield _add_boxes(build_answer(plan, None, verified), snapshot, settings)


def _generate_answers(
    questions: Sequence[str],
    intents: Sequence[Intent],
    snapshot: CorpusSnapshot,
    model: Model | str | None,
    settings: AskSettings,
    on_progress: ProgressCallback | None,
    confirm: ConfirmCallback | None,
    on_text: ChunkCallback | None,
) -> Iterator[Answer]:
    model = resolve_model(model)
    client = ModelClient(
        model,
        resolve_cost_limit(model, None if settings.dry_run else settings.max_cost_usd),
        max_output_tokens=settings.max_output_tokens,
        offline=settings.dry_run,
    )
    planner = RequestPlanner(snapshot, client, settings, on_progress)
    plans = planner.plan_requests(questions, intents)
    if settings.dry_run:
        yield from map(build_dry_run_answer, plans, estimate_usages(plans, client), strict=True)
    else:
        for answer in answer_plans(plans, planner, confirm, on_text):
            yield _add_boxes(answer, snapshot, settings)


def _add_boxes(answer: Answer, snapshot: CorpusSnapshot, settings: AskSettings) -> Answer:
    if not settings.boxes:
        return answer
    cited = [*answer.citations, *(x for claim in answer.claims for x in claim.citations)]
    located = dict(zip(cited, snapshot.add_boxes(cited), strict=True))
    claims = [replace(c, citations=[located[x] for x in c.citations]) for c in answer.claims]
    return replace(answer, citations=[located[x] for x in answer.citations], claims=claims)
