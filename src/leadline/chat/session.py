"""`Chat`: runs the steps of a request for each message, and maintains the transcript."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from leadline.answering.abstention import is_abstention
from leadline.answering.answer import Answer, VerifiedResponse
from leadline.answering.correction import may_need_correction, prepend_text_in_force
from leadline.answering.execution import estimate_usages, execute_plans
from leadline.answering.intent import LOOKUP_INTENT
from leadline.answering.planning import RequestPlan, RequestPlanner
from leadline.answering.reader_requests import ReaderRequests
from leadline.answering.results import build_answer, verify_completion
from leadline.answering.rounds import ConfirmCallback, answer_plans, plan_correction
from leadline.answering.settings import AskSettings
from leadline.answering.streaming import AnswerStream
from leadline.answering.verifier import ResponseVerifier
from leadline.chat.memory import (
    MEMORY_STRATEGIES,
    IncrementalSummarizer,
    MemoryStrategy,
    extract_summary,
)
from leadline.chat.prompt_builder import ChatPrompt, ChatPromptBuilder, TurnInput
from leadline.chat.query_rewriting import ChatQuery, rewrite_query
from leadline.chat.transcript import PassageReference, PinList, Transcript, Turn, build_references
from leadline.context.budget import BudgetBasis
from leadline.context.history.fitting import HistoryMessage
from leadline.core.document import Passage
from leadline.core.errors import (
    CostLimitError,
    DeclinedError,
    InputError,
    LeadlineError,
    ModelError,
    require_choice,
)
from leadline.core.model import Model, ProgressCallback
from leadline.core.serialization import to_builtins
from leadline.encoders.loading import DEFAULT_READER
from leadline.models.client import ChunkCallback, CountedPrompt, ModelClient, resolve_cost_limit
from leadline.retrieval import Corpus, CorpusSnapshot
from leadline.tokens.escaping import sanitize_unicode

logger = logging.getLogger(__name__)

_COST_HINT = "Resume the chat with a higher `max_cost_usd`."
_EVICTION_NOTICES = {
    "retrieve": "Each question still searches those turns.",
    "summary": "A summary replaces those turns.",
    "window": "The model no longer sees those turns.",
}
_NO_PASSAGE_NOTE = "No passage matches this message, so the reply is not based on the documents."
_REWRITE_REQUEST = (
    "I asked: {}\n\nReading all of the documents gave this answer:\n{}\n\n"
    "Give me that answer in a way that follows my standing requirements. Add nothing to it."
)
_REWRITTEN_NOTE = "The result was reworded to follow the pins. Citations are the sweep's."
_NOT_REWRITTEN_NOTE = "This is the sweep's original result: rewording it to follow the pins failed."
_NUMBER = re.compile(r"(?<![\[\d])\d+")


@dataclass(frozen=True, slots=True)
class ContextUsage:
    """The length of the last prompt, and its limit from the window or the model's profile.

    The prompt had turns `first_turn` to `turns`, and `recalled` excerpts of earlier ones.
    `history_tokens` is the budget for earlier turns.
    """

    tokens: int
    limit_tokens: int
    basis: BudgetBasis
    history_tokens: int
    turns: int
    first_turn: int
    recalled: int = 0
    pins: int = 0
    spent_usd: float = 0.0


@dataclass(frozen=True, slots=True)
class ChatResponse:
    """`query` is the search query, or None if the documents were not searched."""

    answer: Answer
    query: str | None
    is_follow_up: bool
    context_usage: ContextUsage

    def to_json(self) -> dict[str, Any]:
        no_evidence = {} if self.query else dict.fromkeys(("strategy", "budget", "order"))
        usage = self.context_usage
        chat = {"turn": usage.turns, "query": self.query, "window": to_builtins(usage)}
        return self.answer.to_json() | no_evidence | chat


class Chat:
    """A conversation with `model`, about `corpus` if there is one.

    `on_notice` receives a message for each new pin and each eviction from the window. If `confirm`
    declines a sweep, retrieval is used instead. `may_store=False` disables all disk caches.
    With `may_generate=False`, `model` only counts tokens and the extractive reader answers.
    """

    def __init__(
        self,
        model: Model,
        corpus: Corpus | None = None,
        settings: AskSettings | None = None,
        *,
        transcript: Transcript | None = None,
        history_tokens: int | None = None,
        memory: MemoryStrategy = "retrieve",
        may_store: bool = True,
        may_generate: bool = True,
        on_notice: Callable[[str], None] = lambda notice: None,
        on_progress: ProgressCallback | None = None,
        confirm: ConfirmCallback | None = None,
    ) -> None:
        require_choice("memory", memory, MEMORY_STRATEGIES)
        self._settings = settings = settings or AskSettings()
        self._corpus, self._memory, self._confirm = corpus, memory, confirm
        self._may_generate = may_generate
        self._notify, self._on_progress = on_notice, on_progress
        self._client = client = ModelClient(
            model,
            resolve_cost_limit(model, settings.max_cost_usd),
            max_output_tokens=settings.max_output_tokens,
            may_store=may_store,
        )
        self.has_documents = bool(corpus)
        self.transcript = transcript or Transcript()
        self.pins = PinList(self.transcript.pins, model.counter, client.limits.prompt_tokens)
        self.source_names: dict[str, str] = {}
        """The source name of each permitted file, by real path, as of the last snapshot."""
        self._builder = ChatPromptBuilder(
            client, settings, history_tokens, memory, has_documents=self.has_documents
        )
        self._denied_files: frozenset[str] = frozenset()
        self._first_turn = 1
        self._last_prompt: ChatPrompt

    def get_visible_turns(self) -> Sequence[Turn]:
        """Return the turns that the current permissions allow the model and the user to see."""
        return self._create_snapshot()[1]

    def get_last_passages(self) -> list[tuple[PassageReference, Passage | None]]:
        """Read the latest visible turn's passages again. A changed one is None."""
        snapshot, turns = self._create_snapshot()
        references = next((turn.references for turn in reversed(turns) if turn.references), ())
        return [(r, r.read_passage(snapshot, self.source_names)) for r in references if snapshot]

    def send_message(
        self, message: str, on_text: ChunkCallback = lambda text: None
    ) -> ChatResponse:
        """Answer `message`, stream the response to `on_text`, and record the turn.

        Raises InputError or ModelError, unless the response has started: the answer is then
        "incomplete". A KeyboardInterrupt also keeps the partial response. The chat stays usable.
        """
        message = sanitize_unicode(message).strip()
        if not message:
            raise InputError("The message is empty. Write something to send.")
        self._builder.check_message_fits(message, self.pins.texts)
        for notice in self.pins.add_requirements(message):
            self._notify(notice)

        snapshot, turns = self._create_snapshot()
        query = planner = None
        if snapshot:
            # Piped and password-protected text must not reach any cache on disk.
            self._client.may_store &= all(file.is_stored for file in snapshot.files)
            query = rewrite_query(message, turns)
            planner = RequestPlanner(snapshot, self._client, self._settings, self._on_progress)
        turn = TurnInput(message, query, turns, self.pins.texts, planner, self._summarize_history)
        plan, sweep_answer = self._plan_turn(turn, may_sweep=self._may_generate), None
        if planner and query and plan.strategy == "sweep":
            sweep_answer = self._run_sweep(planner, query)
            plan = plan if sweep_answer else self._plan_turn(turn)
        sweep_prompt = self._last_prompt if sweep_answer else None

        chunks: list[str] = []

        def on_chunk(text: str) -> None:
            chunks.append(text)
            on_text(text)

        try:
            if sweep_answer:
                answer = self._rewrite_for_pins(sweep_answer, turn, on_chunk)
            elif snapshot and not self._may_generate:
                answer = self._read_answer(turn, snapshot)
            else:
                answer = self._generate_answer(turn, plan, on_chunk)
        except KeyboardInterrupt:
            partial = VerifiedResponse("".join(chunks).strip(), "incomplete")
            answer = sweep_answer or build_answer(self._last_prompt.plan, None, partial)
            self._record_turn(turn, replace(answer, answer=partial.text, status=partial.status))
            raise
        if answer.error and not answer.answer:
            raise answer.error
        self._record_turn(turn, answer)
        server_tokens = None if sweep_answer else answer.usage.prompt_tokens
        return ChatResponse(
            replace(answer, question=message),
            query.text if query else None,
            bool(query and query.is_follow_up and answer.strategy != "whole"),
            self._get_context_usage(sweep_prompt or self._last_prompt, server_tokens),
        )

    def _create_snapshot(self) -> tuple[CorpusSnapshot | None, Sequence[Turn]]:
        """Scan the files once, and return the snapshot with the turns that it permits."""
        snapshot = None
        if self._corpus:
            sources, labels = self._settings.sources, self._settings.labels
            snapshot = self._corpus.create_snapshot(sources, labels, where=self._settings.where)
            self.source_names = {file.path: file.source for file in snapshot.files}
        denied_files = self.transcript.find_denied_files(self.source_names)
        turns = self.transcript.get_visible_turns(denied_files)
        if denied_files - self._denied_files:
            count = len(self.transcript.turns) - len(turns)
            self._notify(
                f"{count:,} earlier {'turn is' if count == 1 else 'turns are'} withheld: a file "
                "that was read is now gone or not permitted. If it has a label, set `labels`."
            )
        self._denied_files = denied_files
        return snapshot, turns

    def _plan_turn(self, turn: TurnInput, *, may_sweep: bool = False) -> RequestPlan:
        """Build the prompt of `turn` within the client's limits, and report the evicted turns."""
        self._last_prompt = prompt = self._builder.build_prompt(turn, may_sweep=may_sweep)
        logger.info("Planned a turn of %d tokens (%s)", prompt.count.tokens, prompt.plan.reason)
        evicted = [previous.number for previous in turn.turns[: prompt.history.evicted_count]]
        if numbers := [number for number in evicted if number >= self._first_turn]:
            first, last = numbers[0], numbers[-1]
            label = f"Turn {first}" if first == last else f"Turns {first}-{last}"
            detail = (
                f", where earlier turns get {prompt.history.budget_tokens:,} tokens "
                f"(see `history_tokens`). {_EVICTION_NOTICES[self._memory]}"
            )
            self._notify(f"{label} left the window{detail if self._first_turn == 1 else '.'}")
        self._first_turn = evicted[-1] + 1 if evicted else 1
        return prompt.plan

    def _generate_answer(
        self, turn: TurnInput, plan: RequestPlan, on_text: ChunkCallback
    ) -> Answer:
        """Execute and verify `plan`. Nothing is sent if there is neither evidence nor history."""
        client, response = self._client, None
        snapshot = turn.planner.snapshot if turn.planner else None
        verifier = ResponseVerifier(snapshot, verifier=self._settings.verifier, client=client)
        stream = AnswerStream(on_text)
        on_chunk = stream.start_response(is_buffered=may_need_correction(plan))
        if not turn.query or plan.passages or turn.turns:
            client.check_cost_limit(estimate_usages([plan], client), _COST_HINT)
            # After an overflow, the client has lowered its limits before it asks for a new plan.
            [(_, plan, response)] = execute_plans(
                {0: plan}, client, lambda *_: self._plan_turn(turn), on_chunk, self._on_progress
            )
            stream.flush()
        verified = verify_completion(plan, response, verifier)
        answer = build_answer(plan, response, prepend_text_in_force(verified))
        if turn.planner and (corrected := self._correct_answer(plan, answer, turn.planner)):
            answer = corrected
            stream.start_response(is_buffered=True)
        stream.finish_answer(answer)
        if not turn.query or plan.passages or answer.status != "answered":
            return answer
        # The search found nothing, so the model had only the conversation.
        answer = replace(answer, reason="no passage matches")
        if is_abstention(answer.answer or ""):
            return replace(answer, status="not_found")
        return replace(answer, notes=[*answer.notes, _NO_PASSAGE_NOTE])

    def _correct_answer(
        self, plan: RequestPlan, answer: Answer, planner: RequestPlanner
    ) -> Answer | None:
        """Ask once more with the text in force and the pins, if a claim is superseded."""
        correction = plan_correction(plan, answer, planner)
        if not (correction and correction.request and plan.request):
            return None
        prompt = replace(correction.request.prompt, system=plan.request.prompt.system)
        request = CountedPrompt(prompt, self._client.count_prompt(prompt))
        if request.count.tokens > self._client.limits.prompt_tokens:
            return None
        try:
            [corrected] = answer_plans([replace(correction, request=request)], planner)
        except CostLimitError:
            return None
        return corrected

    def _read_answer(self, turn: TurnInput, snapshot: CorpusSnapshot) -> Answer:
        """Answer with the extractive reader, which gets the rewritten query and no history."""
        query = turn.query or ChatQuery(turn.message, turn.message, LOOKUP_INTENT, "")
        reader = ReaderRequests(DEFAULT_READER, snapshot, self._settings, may_defer=False)
        result = reader.answer_question(query.text, query.intent)
        assert result is not None
        return build_answer(result[0], None, result[1])

    def _run_sweep(self, planner: RequestPlanner, query: ChatQuery) -> Answer | None:
        """Answer as `ask` does. Return None if the sweep is declined or over the cost limit."""
        try:
            plan = planner.plan_request(query.text, query.intent)
            [answer] = answer_plans([plan], planner, self._confirm)
            if answer.error and not answer.answer:
                raise answer.error
        except DeclinedError:
            cause = "The sweep was not started"
        except CostLimitError:
            cause = "Reading all the text would exceed `max_cost_usd`"
        else:
            return answer
        self._notify(f"{cause}, so only the best passages are read.")
        return None

    def _rewrite_for_pins(self, answer: Answer, turn: TurnInput, on_text: ChunkCallback) -> Answer:
        """Have the model reword a sweep's `answer`, since a sweep's prompts omit the pins."""
        if not turn.pins or answer.status != "answered":
            return answer
        message = _REWRITE_REQUEST.format(answer.question, answer.answer)
        turn = replace(turn, message=message, query=None)
        try:
            rewrite = self._generate_answer(turn, self._plan_turn(turn), on_text)
        except LeadlineError as error:
            logger.info("Cannot reword the sweep's answer (%s)", error.kind)
            rewrite = None
        if not (rewrite and rewrite.answer):
            return replace(answer, notes=[*answer.notes, _NOT_REWRITTEN_NOTE])
        notes = [*answer.notes, _REWRITTEN_NOTE, *rewrite.notes]
        if _has_missing_content(answer.answer or "", rewrite.answer):
            notes.append(f"The rewording may be incomplete. The original was: {answer.answer}")
        answer = replace(answer, answer=rewrite.answer, status=rewrite.status, error=rewrite.error)
        return replace(answer, supported=False, notes=notes)

    def _record_turn(self, turn: TurnInput, answer: Answer) -> None:
        if not answer.answer:
            return
        has_unsearched_text = self._last_prompt.has_full_text and not turn.query
        has_read_all = has_unsearched_text or answer.strategy == "sweep"
        self.transcript.turns.append(
            Turn(
                number=self.transcript.last_turn_number + 1,
                question=turn.message,
                response=answer.answer,
                is_complete=answer.status in ("answered", "not_found"),
                topic=turn.query.topic if turn.query else "",
                references=build_references(answer, self.source_names),
                full_text_files=tuple(self.source_names) if has_read_all else (),
                denied_files=tuple(sorted(self._denied_files)),
            )
        )

    def _get_context_usage(self, prompt: ChatPrompt, server_tokens: int | None) -> ContextUsage:
        limit = self._builder.get_prompt_budget()
        return ContextUsage(
            tokens=server_tokens or prompt.count.tokens,
            limit_tokens=limit.tokens,
            basis=limit.basis,
            history_tokens=prompt.history.budget_tokens,
            turns=self.transcript.last_turn_number,
            first_turn=self._first_turn,
            recalled=len(prompt.history.excerpts),
            pins=len(self.pins.texts),
            spent_usd=self._client.spent_usd,
        )

    def _summarize_history(
        self, messages: Sequence[HistoryMessage], budget_tokens: int
    ) -> list[str]:
        cached = [self.transcript.summary] if self.transcript.summary else []
        summarizer = IncrementalSummarizer(
            self._client, cached, self._builder.full_text_tokens, _COST_HINT, self._on_progress
        )
        try:
            lines = summarizer.summarize(messages, budget_tokens)
        except ModelError as error:
            self._notify(f"The summary failed, so an extract is used instead. {error}")
            return extract_summary(messages, budget_tokens, self._client.model.counter)
        self.transcript.summary = summarizer.latest
        return lines


def _has_missing_content(original: str, rewrite: str) -> bool:
    """Compare the numbers and the line counts, which a translation preserves."""
    missing_numbers = set(_NUMBER.findall(original)).difference(_NUMBER.findall(rewrite))
    return bool(missing_numbers) or rewrite.count("\n") < original.count("\n")
