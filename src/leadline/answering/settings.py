"""The options of a request."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict, get_args

from leadline.answering.budget_policy import ProfileSource
from leadline.answering.output_schema import OutputSchema
from leadline.context.formatting import PASSAGE_ORDERS, PassageOrder
from leadline.core.errors import InputError, require_choice
from leadline.core.model import Model
from leadline.retrieval.metadata import MetadataFilter

Strategy = Literal["auto", "whole", "retrieve", "sweep"]
MAX_SEARCH_ROUNDS = 2


class AskOptions(TypedDict, total=False):
    """The fields of `AskSettings`, as keyword arguments."""

    strategy: Strategy
    budget_tokens: int | None
    order: PassageOrder | None
    max_output_tokens: int | None
    max_cost_usd: float | None
    dry_run: bool
    boxes: bool
    sources: Sequence[str] | None
    labels: Sequence[str] | None
    where: MetadataFilter | None
    profile: ProfileSource
    search_rounds: int | None
    verifier: Model | str | None
    instructions: str | None


@dataclass(frozen=True, slots=True)
class AskSettings:
    """The options of a request. An option of None is selected for the model."""

    strategy: Strategy = "auto"
    budget_tokens: int | None = None
    order: PassageOrder | None = None
    max_output_tokens: int | None = None
    max_cost_usd: float | None = None
    dry_run: bool = False
    sources: Sequence[str] | None = None
    labels: Sequence[str] | None = None
    profile: ProfileSource = None
    boxes: bool = False
    search_rounds: int | None = None
    verifier: Model | str | None = None
    instructions: str | None = None
    where: MetadataFilter | None = None
    schema: OutputSchema | None = None

    def __post_init__(self) -> None:
        require_choice("strategy", self.strategy, get_args(Strategy))
        require_choice("order", self.order or "document", PASSAGE_ORDERS)
        if self.budget_tokens is not None and self.budget_tokens < 1:
            raise InputError(f"`budget_tokens` must be positive, got {self.budget_tokens}.")
        if not 0 <= (self.search_rounds or 0) <= MAX_SEARCH_ROUNDS:
            raise InputError(
                f"`search_rounds` must be from 0 to {MAX_SEARCH_ROUNDS}, got {self.search_rounds}."
            )
        if not (self.max_cost_usd or 0) >= 0:
            raise InputError(f"`max_cost_usd` must be 0 or more, got {self.max_cost_usd}.")
