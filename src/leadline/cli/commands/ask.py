"""`leadline ask`."""

from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from leadline.cli.evidence_page import check_page_option, declare_page_option, save_page
from leadline.cli.model_selection import select_model
from leadline.cli.options import AnswerOptions, CorpusOptions, ModelOptions, OutputOptions
from leadline.cli.output import ProgressLine, print_json
from leadline.cli.parameters import declare_argument, declare_flag, declare_option
from leadline.core.errors import InputError

if TYPE_CHECKING:
    from leadline.answering.answer import Answer

_EXAMPLE = 'leadline ask "Who pays?" contract.pdf'


class _Options(AnswerOptions):
    arguments: list[str] | None = declare_argument(
        "QUESTION PATH...",
        "The question, then files or directories; - reads standard input. "
        "With --questions, only the paths. With --store, no path means the whole corpus.",
    )
    questions_file: str | None = declare_option(
        "--questions", "FILE", "One question per line, CSV or JSON Lines."
    )
    strategy: Literal["auto", "whole", "retrieve", "sweep"] = declare_option(
        "--strategy",
        None,
        "auto sends the full text if it fits the budget; else it retrieves for a lookup, and "
        "sweeps every shard to count, list, compare or summarize.",
        "auto",
    )
    order: Literal["document", "relevance", "edges", "ascending"] | None = declare_option(
        "--order", None, "Passage order in the prompt. Default: the profile's, else document."
    )
    search_rounds: int | None = declare_option(
        "--search-rounds",
        "N",
        "How often the model may request further searches, from 0 to 2. "
        "Default: 2, or 0 for a model of under 3 billion parameters.",
    )
    verifier: str | None = declare_option(
        "--verifier", "NAME", "Another entailment model, or PROVIDER:NAME as the judge of claims."
    )
    schema_file: str | None = declare_option(
        "--schema", "FILE", "A JSON Schema. The answer is an object whose fields are each verified."
    )
    instructions: str | None = declare_option(
        "--instructions", "TEXT", "The tone or language of a language model's reply."
    )
    out: str | None = declare_page_option()
    dry_run: bool = declare_flag("--dry-run", "Show the prompt and its cost; send nothing.")


def run(
    options: _Options,
    model_options: ModelOptions,
    corpus_options: CorpusOptions,
    output: OutputOptions,
) -> int:
    """Answer a question from documents, with checked citations."""
    from functools import partial

    from leadline.answering.api import ask, ask_many

    questions, paths = _parse_arguments(options, corpus_options)
    if options.out is not None and options.dry_run:
        raise InputError("--dry-run gives no answer for --out to write. Use one of them.")
    check_page_option(options.out, paths)
    model = select_model(model_options)
    settings = options.build_ask_options()
    settings |= {"strategy": options.strategy, "order": options.order, "dry_run": options.dry_run}
    settings |= {"sources": corpus_options.sources, "labels": corpus_options.labels}
    settings |= {"boxes": output.as_json, "search_rounds": options.search_rounds}
    settings |= {"verifier": options.verifier, "instructions": options.instructions}
    schema = _read_schema(options.schema_file)
    confirm = options.confirm_sweep
    with ProgressLine() as progress:
        corpus = corpus_options.open_corpus(paths, progress)
        if options.questions_file is None:
            request = partial(
                ask, questions[0], corpus, model, schema=schema, confirm=confirm, **settings
            )
            may_stream = not (output.as_json or schema or isinstance(model, str | None))
            answers = [_stream_answer(request, progress, output.as_json, may_stream=may_stream)]
        else:
            on_answer = _create_answer_printer(len(questions), as_json=output.as_json)
            answers = ask_many(
                questions,
                corpus,
                model,
                schema=schema,
                on_answer=on_answer,
                on_progress=progress,
                confirm=confirm,
                **settings,
            )
        save_page(options.out, answers, corpus, corpus_options, progress)
    return _get_exit_code(answers)


def _parse_arguments(options: _Options, corpus: CorpusOptions) -> tuple[list[str], list[str]]:
    """Return the questions and the paths."""
    arguments = options.arguments or []
    if options.questions_file is not None:
        from leadline.answering.question_file import read_questions

        if options.questions_file == "-" and "-" in arguments:
            raise InputError(
                "Standard input cannot hold both questions and a document. Use a file."
            )
        return read_questions(options.questions_file, corpus.encoding), arguments
    question, *paths = arguments or [""]
    if not (arguments and (paths or corpus.store)):
        raise InputError(f"Give a question and at least one path, as in: {_EXAMPLE}")
    is_file_name = " " not in question and len(question) < 200 and Path(question).suffix
    if is_file_name and Path(question).is_file():
        raise InputError(f"{question} is a file. The question comes first, as in: {_EXAMPLE}")
    return [question], paths


def _read_schema(path: str | None) -> Any:
    import json

    try:
        return None if path is None else json.loads(Path(path).read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read --schema {path}: {cause}. Give a JSON file.") from None


def _stream_answer(
    request: Callable[..., Answer], progress: ProgressLine, as_json: bool, *, may_stream: bool
) -> Answer:
    """Call `request`, printing the reply as it arrives and then the rest of the answer."""
    from leadline.report.answer import AnswerView

    view = AnswerView()
    is_streaming = False

    def on_text(text: str) -> None:
        nonlocal is_streaming
        is_streaming = True
        progress.clear()
        view.stream_text(text)

    def on_progress(description: str, done: int, total: int) -> None:
        if not is_streaming:  # A progress line would overwrite the reply.
            progress(description, done, total)

    try:
        answer = request(on_text=on_text if may_stream else None, on_progress=on_progress)
    finally:
        progress.clear()
        view.end_stream()
    if as_json:
        print_json(answer.to_json())
    else:
        view.print_answer(answer, with_text=not is_streaming)
    return answer


def _create_answer_printer(question_count: int, *, as_json: bool) -> Callable[[Answer], None]:
    from leadline.report.answer import AnswerView

    view, numbers = AnswerView(), count(1)

    def print_answer(answer: Answer) -> None:
        ProgressLine.clear()
        number = next(numbers)
        if as_json:
            print_json(answer.to_json())
        else:
            view.print_heading(number, answer.question)
            view.print_answer(answer, with_skipped=number == question_count)

    return print_answer


def _get_exit_code(answers: Sequence[Answer]) -> int:
    """Return the errors' code if every question failed, else 1 if any answer is incomplete."""
    codes = [answer.error.exit_code for answer in answers if answer.error]
    if len(codes) == len(answers):
        return max(codes)
    return int(any(answer.status == "incomplete" for answer in answers))
