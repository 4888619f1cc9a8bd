"""Plan and answer questions with the extractive reader, which needs no language model."""

from dataclasses import replace
from importlib.util import find_spec
from itertools import islice, pairwise
from math import ceil

from leadline.answering.answer import NOT_FOUND_ANSWER, VerifiedResponse
from leadline.answering.intent import Intent, requires_instance_count
from leadline.answering.planning import RequestPlan
from leadline.answering.selection import SELECTION_REASON, answer_from_selection, check_subjects
from leadline.answering.settings import AskSettings
from leadline.context.budget import Budget
from leadline.context.formatting import order_passages, truncate_text
from leadline.core.document import Citation, Document, OmittedCounts, Passage
from leadline.core.errors import InputError
from leadline.core.model import Model
from leadline.core.user_config import get_default_model_name
from leadline.encoders.loading import DEFAULT_READER
from leadline.models import READER_PROVIDER
from leadline.retrieval import CorpusSnapshot, Evidence
from leadline.tokens import DEFAULT_TOKENIZER, load_tokenizer

_MAX_KEY_PASSAGES = 12
_MAX_KEY_PASSAGE_CHARS = 400
_OPENING_CHARS = 280
_CHARS_PER_TOKEN = 4
_KEY_PASSAGES_NOTE = (
    "These are only the key passages. A summary, comparison or complete list needs a language "
    'model: name one, as in `model="ollama:llama3.1"`, or set LEADLINE_MODEL.'
)


class ReaderRequests:
    """Answers the questions that share a snapshot and settings, with the span model `name`.

    With `may_defer`, it leaves the questions that need generated text to the local default model.
    """

    def __init__(
        self, name: str, snapshot: CorpusSnapshot, settings: AskSettings, *, may_defer: bool
    ) -> None:
        self._name, self._snapshot, self._settings = name, snapshot, settings
        self._may_defer = may_defer
        self._counter = load_tokenizer(DEFAULT_TOKENIZER)
        self._skipped = snapshot.skipped

    def answer_question(
        self, question: str, intent: Intent
    ) -> tuple[RequestPlan, VerifiedResponse] | None:
        """Return the plan and the response, or None to defer `question` to a language model."""
        from leadline.answering.extractive import EVIDENCE_TOKENS, read_answer

        budget_tokens = self._settings.budget_tokens
        plan = RequestPlan(
            question,
            f"{READER_PROVIDER}:{self._name}",
            "retrieve",
            SELECTION_REASON,
            Budget(budget_tokens or EVIDENCE_TOKENS, "flag" if budget_tokens else "default"),
            "relevance",
            intent,
            list(self._skipped),
        )
        if not question:
            error = InputError("The question is empty. Pass a non-empty question.")
            return replace(plan, error=error), VerifiedResponse("", "incomplete")
        plan = replace(plan, selection=self._snapshot.select_documents(question))
        schema = self._settings.schema
        if response := answer_from_selection(plan.selection, has_schema=bool(schema)):
            return plan, response
        if schema:
            from leadline.answering.reader_schema import read_structured_answer

            snapshot, tokens = self._snapshot.narrow(question), plan.budget.tokens
            schema = schema.describe_generic_fields(question)
            response, results = read_structured_answer(schema, snapshot, self._name, tokens)
            # Each field has the budget to itself, so the receipt reports the largest search.
            plan = _add_evidence(plan, max(results, key=lambda evidence: evidence.tokens))
            return plan, check_subjects(response, plan.selection)
        if intent.kind == "summary":
            return self._answer_without_generation(plan)
        evidence = self._snapshot.retrieve(question, plan.budget.tokens, self._counter)
        response = read_answer(question, evidence, self._snapshot, model=self._name)
        is_lookup = intent.kind == "lookup" or (
            intent.ambiguous_count_noun and not requires_instance_count(intent, evidence.passages)
        )
        is_computed = response.supported and any(x.table for x in response.citations)
        if not (is_lookup or is_computed):
            return self._answer_without_generation(plan)
        return _add_evidence(plan, evidence), response

    def _answer_without_generation(
        self, plan: RequestPlan
    ) -> tuple[RequestPlan, VerifiedResponse] | None:
        """Count in code if that is exact. Otherwise defer, or else give the key passages."""
        from leadline.answering.map_reduce.counting import find_exact_matches
        from leadline.answering.map_reduce.results import verify_exact_matches
        from leadline.answering.map_reduce.shards import select_spans

        if self._may_defer:
            return None
        snapshot, intent = self._snapshot.narrow(plan.question), plan.intent
        if intent.is_enumeration:
            spans = select_spans(list(snapshot.iter_documents()), intent.section_references)
            if (matches := find_exact_matches(intent, spans)) is not None:
                plan = replace(plan, strategy="sweep", reason="counted in code")
                return plan, verify_exact_matches(intent, matches)
        if intent.topic or intent.section_references or plan.selection.pages:
            evidence = snapshot.retrieve(plan.question, plan.budget.tokens, self._counter)
        else:
            evidence = self._select_openings(snapshot)
        plan = _add_evidence(plan, evidence)
        if not (passages := order_passages(evidence.passages[:_MAX_KEY_PASSAGES], "document")):
            return plan, VerifiedResponse(NOT_FOUND_ANSWER, "not_found")
        citations = [Citation.from_passage(p, number) for number, p in enumerate(passages, 1)]
        text = "\n".join(
            f"- {truncate_text(' '.join(x.quote.split()), _MAX_KEY_PASSAGE_CHARS)} [{x.number}]"
            for x in citations
        )
        citations = snapshot.annotate_citations(citations, text)
        notes = [_KEY_PASSAGES_NOTE]
        return plan, VerifiedResponse(text, "answered", False, citations, notes, passages)

    def _select_openings(self, snapshot: CorpusSnapshot) -> Evidence:
        """Select the evidence for a summary that has no topic to search for."""
        documents = list(islice(snapshot.iter_documents(), _MAX_KEY_PASSAGES))
        max_count = _MAX_KEY_PASSAGES // max(1, len(documents))
        passages = [p for document in documents for p in _list_openings(document, max_count)]
        tokens = sum(self._counter.count_texts([passage.text for passage in passages]))
        omitted_chars = sum(len(x.text) for x in documents) - sum(len(p.text) for p in passages)
        left_out = OmittedCounts(len(snapshot.files), omitted_chars // _CHARS_PER_TOKEN)
        return Evidence(passages, tokens, False, left_out)


def select_reader(
    model: Model | str | None, snapshot: CorpusSnapshot, settings: AskSettings
) -> ReaderRequests | None:
    """Return the reader if `model` names it, or if no model is named. Otherwise return None."""
    model = model or get_default_model_name()
    needs_prompt = settings.dry_run or settings.strategy in ("whole", "sweep")
    needs_prompt |= bool(settings.instructions or (settings.schema and not settings.schema.is_flat))
    if model is None:
        has_local_model = has_local_engine()
        lacks_reader = has_local_model and find_spec("onnxruntime") is None
        if needs_prompt or settings.profile or lacks_reader:
            return None
        return ReaderRequests(DEFAULT_READER, snapshot, settings, may_defer=has_local_model)
    if (name := get_reader_name(model)) is None:
        return None
    if needs_prompt:
        raise InputError(
            "The extractive reader sends no prompt. `dry_run`, `instructions`, a nested `schema`, "
            '`strategy="whole"` and `strategy="sweep"` need a language model as `model`.'
        )
    return ReaderRequests(name, snapshot, settings, may_defer=False)


def has_local_engine() -> bool:
    return find_spec("transformers") is not None


def is_reader_name(model: Model | str | None) -> bool:
    return isinstance(model, str) and model.partition(":")[0] == READER_PROVIDER


def get_reader_name(model: Model | str) -> str | None:
    """Return the span model that `model` names, or None for a language model."""
    return (str(model).partition(":")[2] or DEFAULT_READER) if is_reader_name(model) else None


def _add_evidence(plan: RequestPlan, evidence: Evidence) -> RequestPlan:
    is_whole = evidence.is_full_text
    return replace(
        plan,
        strategy="whole" if is_whole else "retrieve",
        reason="the text fits the budget" if is_whole else "the text is over budget",
        passages=evidence.passages,
        evidence_tokens=evidence.tokens,
        left_out=evidence.left_out,
    )


def _list_openings(document: Document, max_count: int) -> list[Passage]:
    """Return the start of `document` and of its main sections, evenly sampled."""
    starts = sorted({0, *(x.start for x in document.layout.sections if x.parent is None)})
    bounds = list(pairwise([*starts, len(document.text)]))[:: ceil(len(starts) / max_count)]
    texts = [
        (start, document.text[start : min(end, start + _OPENING_CHARS + 1)])
        for start, end in bounds
    ]
    lengths = [
        (start, len(truncate_text(text, _OPENING_CHARS).removesuffix("…").rstrip()))
        for start, text in texts
    ]
    return [document.get_passage(start, start + length) for start, length in lengths if length]
