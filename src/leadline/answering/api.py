"""The public functions that answer questions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Unpack, overload

from leadline.answering.answer import Answer
from leadline.answering.output_schema import OutputSchema, SchemaSource
from leadline.answering.pipeline import answer_questions
from leadline.answering.reader_requests import is_reader_name
from leadline.answering.rounds import ConfirmCallback
from leadline.answering.settings import AskOptions, AskSettings
from leadline.core.errors import InputError
from leadline.core.model import Model, ProgressCallback
from leadline.core.user_config import get_default_model_name
from leadline.models import load_model
from leadline.models.client import ChunkCallback
from leadline.retrieval.opening import CorpusSource, open_corpus


@overload
def ask[T](
    question: str,
    corpus: CorpusSource,
    model: Model | str | None = None,
    *,
    schema: type[T],
    on_text: ChunkCallback | None = None,
    on_progress: ProgressCallback | None = None,
    confirm: ConfirmCallback | None = None,
    **options: Unpack[AskOptions],
) -> Answer[T]: ...
@overload
def ask(
    question: str,
    corpus: CorpusSource,
    model: Model | str | None = None,
    *,
    schema: Mapping[str, Any],
    on_text: ChunkCallback | None = None,
    on_progress: ProgressCallback | None = None,
    confirm: ConfirmCallback | None = None,
    **options: Unpack[AskOptions],
) -> Answer[Any]: ...
@overload
def ask(
    question: str,
    corpus: CorpusSource,
    model: Model | str | None = None,
    *,
    on_text: ChunkCallback | None = None,
    on_progress: ProgressCallback | None = None,
    confirm: ConfirmCallback | None = None,
    **options: Unpack[AskOptions],
) -> Answer: ...
def ask(
    question: str,
    corpus: CorpusSource,
    model: Model | str | None = None,
    *,
    schema: SchemaSource[Any] | None = None,
    on_text: ChunkCallback | None = None,
    on_progress: ProgressCallback | None = None,
    confirm: ConfirmCallback | None = None,
    **options: Unpack[AskOptions],
) -> Answer[Any]:
    """Answer `question` from `corpus`, with verified citations.

    Args:
        question: The question to answer.
        corpus: The documents to answer from: a `Corpus`, or files and directories.
        model: A loaded model, a model name, or None for the extractive reader.
        schema: A JSON Schema, dataclass or Pydantic model that `value` is validated against.
        on_text: Receives each chunk of the response as it is generated.
        on_progress: Receives a description, a completed count and a total count.
        confirm: Receives the estimate of a sweep before the first call; False cancels the sweep.
        **options: The fields of `AskSettings`, such as `strategy` and `budget_tokens`.

    Returns:
        The answer. If the model fails after its response has started, the status is "incomplete",
        with the partial text and the `error`.

    Raises:
        InputError: If an argument is invalid, the prompt cannot fit, the estimated cost exceeds
            `max_cost_usd`, or the sweep is declined.
        ModelError: If the model fails before its response starts.
    """
    _require_text([question])
    settings = AskSettings(**options, schema=None if schema is None else OutputSchema(schema))
    model = _load_named_model(model)
    with open_corpus(corpus, on_progress) as opened:
        [answer] = answer_questions(
            [question], opened, model, settings, on_progress, confirm, on_text
        )
    if answer.error and not answer.answer:
        raise answer.error
    return answer


def ask_many(
    questions: Sequence[str],
    corpus: CorpusSource,
    model: Model | str | None = None,
    *,
    schema: SchemaSource[Any] | None = None,
    on_answer: Callable[[Answer[Any]], None] | None = None,
    on_progress: ProgressCallback | None = None,
    confirm: ConfirmCallback | None = None,
    **options: Unpack[AskOptions],
) -> list[Answer[Any]]:
    """Answer `questions` as one batch, so that a shared document is prefilled or cached once.

    Args:
        questions: The questions to answer.
        corpus: The documents to answer from: a `Corpus`, or files and directories.
        model: A loaded model, a model name, or None for the extractive reader.
        schema: A JSON Schema, dataclass or Pydantic model that `value` is validated against.
        on_answer: Receives each answer as soon as those before it are complete.
        on_progress: Receives a description, a completed count and a total count.
        confirm: Receives the total estimate of the sweeps; False cancels them.
        **options: The fields of `AskSettings`, such as `strategy` and `budget_tokens`.

    Returns:
        One answer per question, in order. A failed question is "incomplete", with its `error`.

    Raises:
        InputError: If an argument is invalid, or the estimated cost exceeds `max_cost_usd`.
    """
    if isinstance(questions, str):
        raise InputError("`questions` must be a list, got a string. Use ask() for one question.")
    _require_text(questions := list(questions))
    answers = []
    settings = AskSettings(**options, schema=None if schema is None else OutputSchema(schema))
    model = _load_named_model(model)
    with open_corpus(corpus, on_progress) as opened:
        for answer in answer_questions(questions, opened, model, settings, on_progress, confirm):
            answers.append(answer)
            if on_answer:
                on_answer(answer)
    return answers


def _require_text(questions: Sequence[object]) -> None:
    for question in questions:
        if not isinstance(question, str):
            raise InputError(f"A question must be a string, got {type(question).__name__}.")


def _load_named_model(model: Model | str | None) -> Model | str | None:
    """Load a named language model, so that a bad name or a missing key fails before indexing."""
    model = model or get_default_model_name()
    return load_model(model) if isinstance(model, str) and not is_reader_name(model) else model
