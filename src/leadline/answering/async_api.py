"""`ask` for asyncio programs: an awaitable answer, or a stream of events."""

import asyncio
import contextvars
import threading
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any, Unpack, overload

from leadline.answering.answer import Answer
from leadline.answering.api import ask
from leadline.answering.settings import AskOptions
from leadline.core.cancellation import CancellationToken
from leadline.core.model import Model
from leadline.retrieval.opening import CorpusSource

_MAX_START_DELAY_S = 1.0


@dataclass(frozen=True, slots=True)
class ProgressEvent:
    """A step of the work. A `total` of 0 is unknown."""

    description: str
    done: int
    total: int


@dataclass(frozen=True, slots=True)
class TextEvent:
    """The next chunk of the reply. It is not verified yet."""

    text: str


@dataclass(frozen=True, slots=True)
class AnswerEvent[T = str]:
    """The last event, with the verified answer, whose text replaces the chunks."""

    answer: Answer[T]


type StreamEvent[T = str] = ProgressEvent | TextEvent | AnswerEvent[T]


@overload
def stream_answer[T](
    question: str,
    corpus: CorpusSource,
    model: Model | str | None = None,
    *,
    schema: type[T],
    **options: Unpack[AskOptions],
) -> AsyncGenerator[StreamEvent[T]]: ...
@overload
def stream_answer(
    question: str,
    corpus: CorpusSource,
    model: Model | str | None = None,
    *,
    schema: Mapping[str, Any],
    **options: Unpack[AskOptions],
) -> AsyncGenerator[StreamEvent[Any]]: ...
@overload
def stream_answer(
    question: str,
    corpus: CorpusSource,
    model: Model | str | None = None,
    **options: Unpack[AskOptions],
) -> AsyncGenerator[StreamEvent]: ...
async def stream_answer(
    question: str,
    corpus: CorpusSource,
    model: Model | str | None = None,
    *,
    schema: Any = None,
    **options: Unpack[AskOptions],
) -> AsyncGenerator[StreamEvent[Any]]:
    """Yield the progress and the text of an answer, and then the answer.

    It takes the arguments of `ask`, without its callbacks, and raises the same exceptions.
    Canceling the task or closing the generator ends the request to the model.
    """
    loop, token = asyncio.get_running_loop(), CancellationToken()
    events: asyncio.Queue[StreamEvent[Any] | BaseException] = asyncio.Queue()

    def send_event(event: StreamEvent[Any] | BaseException) -> None:
        with suppress(RuntimeError):  # The loop may close after a cancellation.
            loop.call_soon_threadsafe(events.put_nowait, event)

    def run_request() -> None:
        may_start.wait(_MAX_START_DELAY_S)
        try:
            with token.activate():
                answer = ask(
                    question,
                    corpus,
                    model,
                    schema=schema,
                    on_text=lambda text: send_event(TextEvent(text)),
                    on_progress=lambda *step: send_event(ProgressEvent(*step)),
                    **options,
                )
            send_event(AnswerEvent(answer))
        except BaseException as error:
            send_event(error)

    # Starting a thread blocks the loop until that thread gets the GIL, so a burst of requests
    # begins its work only after all of its threads have started.
    may_start = threading.Event()
    # The loop's executor has few threads, which requests that wait for a server would exhaust.
    threading.Thread(target=run_request, context=contextvars.copy_context()).start()
    try:
        loop.call_soon(may_start.set)
        while not isinstance(event := await events.get(), BaseException):
            yield event
            if isinstance(event, AnswerEvent):
                return
        raise event
    finally:
        token.cancel()


@overload
async def ask_async[T](
    question: str,
    corpus: CorpusSource,
    model: Model | str | None = None,
    *,
    schema: type[T],
    **options: Unpack[AskOptions],
) -> Answer[T]: ...
@overload
async def ask_async(
    question: str,
    corpus: CorpusSource,
    model: Model | str | None = None,
    *,
    schema: Mapping[str, Any],
    **options: Unpack[AskOptions],
) -> Answer[Any]: ...
@overload
async def ask_async(
    question: str,
    corpus: CorpusSource,
    model: Model | str | None = None,
    **options: Unpack[AskOptions],
) -> Answer: ...
async def ask_async(
    question: str,
    corpus: CorpusSource,
    model: Model | str | None = None,
    *,
    schema: Any = None,
    **options: Unpack[AskOptions],
) -> Answer[Any]:
    """Answer `question` as `ask` does, without blocking the event loop.

    It takes the arguments of `ask`, without its callbacks, and raises the same exceptions.
    Canceling the task ends the request to the model.
    """
    async with aclosing(stream_answer(question, corpus, model, schema=schema, **options)) as events:
        [answer] = [event.answer async for event in events if isinstance(event, AnswerEvent)]
    return answer
