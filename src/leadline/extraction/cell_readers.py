"""Compute the cells of one row, with the extractive reader or with a language model."""

import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from importlib.util import find_spec
from typing import Protocol

from leadline.answering.budget_policy import build_budget_policy, load_profile_limits
from leadline.answering.extractive import EVIDENCE_TOKENS
from leadline.answering.extractive.calibration import load_calibrations
from leadline.answering.intent import LOOKUP_INTENT
from leadline.answering.planning import RequestPlanner
from leadline.answering.reader_requests import get_reader_name
from leadline.answering.rounds import answer_plans
from leadline.answering.settings import AskSettings
from leadline.core.model import Model, Usage
from leadline.core.serialization import to_builtins
from leadline.core.user_config import get_default_model_name
from leadline.extraction.cells import build_model_cell, build_reader_cell
from leadline.extraction.clauses import load_clause_calibrations, read_field
from leadline.extraction.table import Cell, Field
from leadline.models import READER_PROVIDER, resolve_model
from leadline.models.client import (
    ZERO_USAGE,
    ModelClient,
    estimate_shared_prefix_usages,
    is_priced,
    resolve_cost_limit,
    sum_usages,
)
from leadline.retrieval import CorpusSnapshot
from leadline.tokens import DEFAULT_TOKENIZER, load_tokenizer

DEFAULT_BUDGET_TOKENS = 620
"""The evidence for one cell. A capable model requests more searches if that is too little."""
_OVERHEAD_TOKENS = 300
# The work that a cached token takes on a server without prices, relative to an uncached one.
_CACHE_READ_FRACTION = 0.1
_MAX_READER_THREADS = 4
# The adapter limits the requests of all threads to its `concurrency`.
_MODEL_THREADS = 16
_INSTRUCTIONS = (
    "The answer fills one cell of a table. Give only the value, in the document's words, and "
    "its passage number. Answer a yes-or-no question with Yes or No."
)


class CellReader(Protocol):
    """Reads fields from a snapshot of one row's files. Several threads call it at once."""

    model_name: str
    thread_count: int
    usage: Usage

    def describe_settings(self) -> object:
        """Return all that determines a cell besides its files and field, as JSON values."""

    def estimate_usages(self, snapshot: CorpusSnapshot, fields: Sequence[Field]) -> list[Usage]:
        """Return the expected usage of each request, without retrieving or sending anything."""

    def check_cost_limit(self, usages: Sequence[Usage]) -> None:
        """Raise CostLimitError if `usages` exceed `max_cost_usd`."""

    def read_cells(
        self, snapshot: CorpusSnapshot, fields: Sequence[Field]
    ) -> Iterator[tuple[Cell, Exception | None]]:
        """Yield the cell of each of `fields` in order, with the error of a failed request."""


def create_cell_reader(model: Model | str | None, settings: AskSettings) -> CellReader:
    model = model or get_default_model_name() or READER_PROVIDER
    if name := get_reader_name(model):
        return ExtractiveCellReader(name, settings)
    return ModelCellReader(resolve_model(model), settings)


class ExtractiveCellReader:
    """Reads each field with the span model `name`, which costs nothing."""

    def __init__(self, name: str, settings: AskSettings) -> None:
        self.model_name, self.usage = f"{READER_PROVIDER}:{name}", ZERO_USAGE
        self.thread_count = min(_MAX_READER_THREADS, os.process_cpu_count() or 1)
        self._name, self._budget_tokens = name, settings.budget_tokens or EVIDENCE_TOKENS

    def describe_settings(self) -> object:
        calibrations = to_builtins([load_calibrations(), load_clause_calibrations()])
        return self.model_name, self._budget_tokens, calibrations, bool(find_spec("onnxruntime"))

    def estimate_usages(self, snapshot: CorpusSnapshot, fields: Sequence[Field]) -> list[Usage]:
        return []

    def check_cost_limit(self, usages: Sequence[Usage]) -> None:
        pass

    def read_cells(
        self, snapshot: CorpusSnapshot, fields: Sequence[Field]
    ) -> Iterator[tuple[Cell, Exception | None]]:
        counter = load_tokenizer(DEFAULT_TOKENIZER)
        for field in fields:
            response = read_field(field, snapshot, self._name, self._budget_tokens, counter)
            yield build_reader_cell(field, response), None


class ModelCellReader:
    """Asks a language model one question a field, through the steps of `ask`."""

    def __init__(self, model: Model, settings: AskSettings) -> None:
        self.model_name, self.usage = model.setup.model, ZERO_USAGE
        self.thread_count = _MODEL_THREADS if model.setup.endpoint else 1
        max_cost_usd = resolve_cost_limit(model, settings.max_cost_usd)
        self._client = ModelClient(
            model, max_cost_usd, max_output_tokens=settings.max_output_tokens
        )
        instructions = " ".join(filter(None, (_INSTRUCTIONS, settings.instructions)))
        self._settings = replace(settings, strategy="retrieve", instructions=instructions)
        limits = load_profile_limits(model, settings.profile)
        policy = build_budget_policy(model, limits, settings.budget_tokens)
        self._max_shared_tokens = policy.full_text_budget.tokens
        self._budget_tokens = settings.budget_tokens or min(
            DEFAULT_BUDGET_TOKENS, policy.retrieval_budget.tokens
        )
        self._usage_lock = threading.Lock()

    def describe_settings(self) -> object:
        settings = self._settings
        verifier = settings.verifier or os.environ.get("LEADLINE_VERIFIER")
        return (
            asdict(self._client.model.setup),
            verifier if isinstance(verifier, str | None) else asdict(verifier.setup),
            (self._budget_tokens, self._max_shared_tokens, settings.search_rounds),
            settings.instructions,
        )

    def estimate_usages(self, snapshot: CorpusSnapshot, fields: Sequence[Field]) -> list[Usage]:
        return self._select_budget(snapshot, len(fields))[1]

    def check_cost_limit(self, usages: Sequence[Usage]) -> None:
        self._client.check_cost_limit(usages, "Raise `max_cost_usd`, or use fewer files or fields.")

    def read_cells(
        self, snapshot: CorpusSnapshot, fields: Sequence[Field]
    ) -> Iterator[tuple[Cell, Exception | None]]:
        settings = replace(
            self._settings, budget_tokens=self._select_budget(snapshot, len(fields))[0]
        )
        planner = RequestPlanner(snapshot, self._client, settings)
        questions = [_add_choices(field) for field in fields]
        plans = planner.plan_requests(questions, [LOOKUP_INTENT] * len(fields))
        for field, answer in zip(fields, answer_plans(plans, planner), strict=True):
            with self._usage_lock:
                self.usage = sum_usages([self.usage, answer.usage], skip_unknown=True)
            yield build_model_cell(field, answer), answer.error

    def _select_budget(self, snapshot: CorpusSnapshot, field_count: int) -> tuple[int, list[Usage]]:
        """Return the budget of a row, which fits its full text if one cached prefix costs less."""
        model, budget_tokens = self._client.model, self._budget_tokens
        retrieved = self._estimate_requests(field_count, budget_tokens, 0)
        max_tokens = min(self._max_shared_tokens, field_count * budget_tokens)
        if (text := snapshot.get_full_text(max_tokens, model.counter)) is None:
            return budget_tokens, retrieved
        shared = self._estimate_requests(field_count, text.tokens, text.tokens)
        if text.tokens <= budget_tokens or self._sum_costs(shared) < self._sum_costs(retrieved):
            return max(budget_tokens, text.tokens), shared
        return budget_tokens, retrieved

    def _estimate_requests(self, count: int, tokens: int, prefix_tokens: int) -> list[Usage]:
        output_tokens = self._client.expected_output_tokens
        token_counts = [tokens + _OVERHEAD_TOKENS] * count
        model = self._client.model
        return estimate_shared_prefix_usages(model, token_counts, prefix_tokens, output_tokens)

    def _sum_costs(self, usages: Sequence[Usage]) -> float:
        total = sum_usages(usages)
        if is_priced(self._client.model):
            return total.cost_usd or 0.0
        saved_tokens = (1 - _CACHE_READ_FRACTION) * (total.cached_tokens or 0)
        return (total.prompt_tokens or 0) - saved_tokens


def _add_choices(field: Field) -> str:
    return f"{field.question} ({' or '.join(field.choices)})" if field.choices else field.question
