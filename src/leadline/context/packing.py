"""`pack`: build a prompt from passages that the caller retrieved."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal

from leadline.context.budget import (
    Budget,
    Draft,
    compute_token_limits,
    fit_prompt,
    select_within_budget,
)
from leadline.context.formatting import (
    ASK_TEMPLATE,
    PassageOrder,
    PromptTemplate,
    build_prompt,
    escape_prompt_text,
    format_passage_label,
    order_passages,
)
from leadline.core.document import Passage
from leadline.core.errors import InputError, TooLongError
from leadline.core.model import Message, Model, Prompt, TokenCount
from leadline.text.matching import deduplicate_passages

PassageLike = object
"""A string, a dict, a Passage, any object with such attributes, or one of these with its score."""

_TEXT_KEYS = ("text", "content", "page_content")
_LINK_KEYS = ("link_relation", "effect", "validity")
_PASSAGE_KEYS = (*_TEXT_KEYS, "metadata", *(field.name for field in dataclasses.fields(Passage)))


def _rank_passages(items: Iterable[PassageLike]) -> list[tuple[Passage, PassageLike]]:
    """Return (passage, item) pairs by descending score, then unscored items in input order."""
    if isinstance(items, str | Mapping | Passage):
        raise InputError(f"`passages` must be a list of passages, got {type(items).__name__}.")
    converted = [(*_to_passage(index, item), item) for index, item in enumerate(items)]
    converted.sort(key=lambda entry: (not entry[1], -entry[0].score))
    return [(passage, item) for passage, _, item in converted]


def _to_passage(index: int, item: PassageLike) -> tuple[Passage, bool]:
    """Convert `item` to a new Passage object, and return whether it has a score."""
    try:
        fields = _extract_fields(item)
        passage = _build_passage(fields)
        if math.isnan(passage.score):
            raise ValueError("its score is not a number")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"The passage at index {index} cannot be read ({error}). Pass a string, a Passage, or "
            "a dict with text and any of source, page, section, start and score."
        ) from error
    return passage, "score" in fields


def _extract_fields(item: PassageLike) -> dict[str, Any]:
    if isinstance(item, str):
        return {"text": item}
    if isinstance(item, tuple) and len(item) == 2:
        return _extract_fields(item[0]) | {"score": item[1]}
    if not isinstance(item, Mapping):
        item = {key: getattr(item, key, None) for key in _PASSAGE_KEYS}
    layers = (dict(item.get("metadata") or {}), item)
    return {key: value for layer in layers for key, value in layer.items() if value is not None}


def _build_passage(fields: dict[str, Any]) -> Passage:
    if isinstance(fields.get("page"), str) and not fields["page"].strip().isdecimal():
        fields["page_label"] = fields.pop("page")  # Such as "iv".
    text = next((fields[key] for key in _TEXT_KEYS if key in fields), None)
    if not isinstance(text, str):
        raise ValueError("it has no text")
    start = int(fields.get("start", 0))
    page = int(fields["page"]) if "page" in fields else None
    section, page_label, reason = (
        str(fields[key]) if key in fields else None for key in ("section", "page_label", "why")
    )
    return Passage(
        source=str(fields.get("source", "")),
        start=start,
        end=start + len(text),
        page=page,
        page_end=int(fields["page_end"]) if "page_end" in fields else page,
        section=section,
        text=text,
        score=float(fields.get("score", 0)),
        page_label=page_label,
        why=reason,
        # A caller's own metadata may have these keys with another meaning.
        **{key: fields[key] for key in _LINK_KEYS if isinstance(fields.get(key), StrEnum)},
        revision=fields.get("revision", 0) if isinstance(fields.get("validity"), StrEnum) else 0,
    )


OverflowPolicy = Literal["drop", "fail"]
_OVERFLOW_HINT = 'Pass fewer passages, or `on_overflow="drop"` to omit the lowest-ranked.'


@dataclass(frozen=True, slots=True)
class PackResult:
    """The result of `pack`.

    `kept[0]` is `[1]` in the prompt. `left_out` has all other passages, including duplicates.
    `kept_items` and `left_out_items` hold the caller's corresponding objects, in the same order.
    """

    prompt: Prompt
    kept: list[Passage]
    left_out: list[Passage]
    count: TokenCount
    max_output_tokens: int
    kept_items: list[Any] = field(default_factory=list)
    left_out_items: list[Any] = field(default_factory=list)

    @property
    def messages(self) -> list[Message]:
        return self.prompt.messages


def pack(
    question: str,
    passages: Iterable[PassageLike],
    model: Model,
    *,
    budget_tokens: int | None = None,
    order: PassageOrder = "document",
    max_output_tokens: int | None = None,
    on_overflow: OverflowPolicy = "drop",
    template: PromptTemplate = ASK_TEMPLATE,
) -> PackResult:
    """Build a prompt that fits `model` from whole passages. No text leaves this process.

    Args:
        question: The question to ask.
        passages: Strings, dicts, `Passage` objects or (passage, score) pairs. A higher score ranks
            first; without scores, the input order is the ranking.
        model: A loaded model, which supplies the token counter and the limits.
        budget_tokens: A cap on the passages' text. With None, only the window limits it.
        order: The order of the selected passages in the prompt.
        max_output_tokens: The tokens to reserve for the response.
        on_overflow: "drop" omits the lowest-ranked passages; "fail" raises TooLongError.
        template: The instructions and task of the prompt.

    Returns:
        The prompt, its token count, and the selected and omitted passages.

    Raises:
        InputError: If an argument or a passage is invalid.
        TooLongError: If the question does not fit, or the passages do not with "fail".
    """
    if on_overflow not in ("drop", "fail"):
        raise InputError(f'`on_overflow` must be "drop" or "fail", got {on_overflow!r}.')
    if isinstance(model, str):
        raise InputError(f"`model` must be a loaded model. Pass leadline.load_model({model!r}).")
    if not question.strip():
        raise InputError("The question is empty. Pass a non-empty question.")
    if budget_tokens is not None and budget_tokens < 0:
        raise InputError(f"`budget_tokens` must be 0 or more, got {budget_tokens}.")
    limits = compute_token_limits(model.limits, max_output_tokens, on_cpu=model.runs_on_cpu)

    def render_passages(selected: Sequence[Passage]) -> PackResult:
        ordered = order_passages(selected, order)
        prompt = build_prompt(question, ordered, template)
        count = model.count(prompt, offline=True)
        return PackResult(prompt, ordered, [], count, limits.output_tokens)

    overhead_tokens = render_passages([]).count.tokens
    available_tokens = limits.get_evidence_tokens(overhead_tokens)
    ranked = _rank_passages(passages)
    selected = deduplicate_passages(passage for passage, _ in ranked if passage.text.strip())
    if budget_tokens is not None:
        selected = _apply_budget(selected, model, budget_tokens, on_overflow)

    packed = render_passages(selected)
    if on_overflow == "fail":
        limits.require_fit(packed.count.tokens, "The prompt needs", _OVERFLOW_HINT)
    if packed.count.tokens > limits.prompt_tokens:
        token_counts = model.counter.count_texts(
            [f"{format_passage_label(1, p)}\n{escape_prompt_text(p.text)}\n" for p in selected]
        )

        def render_draft(budget: Budget) -> Draft[PackResult]:
            indices = select_within_budget(token_counts, budget.tokens)
            result = render_passages([selected[index] for index in indices])
            return Draft(result, result.count.tokens, sum(token_counts[index] for index in indices))

        budget = Budget(available_tokens, "window")
        packed = fit_prompt(render_draft, budget, limits, overhead_tokens)
    # Keyed by identity, since two passages may be equal.
    omitted = {id(passage): (passage, item) for passage, item in ranked}
    selected_items = [omitted.pop(id(passage))[1] for passage in packed.kept]
    return replace(
        packed,
        kept_items=selected_items,
        left_out=[passage for passage, _ in omitted.values()],
        left_out_items=[item for _, item in omitted.values()],
    )


def _apply_budget(
    ranked: Sequence[Passage], model: Model, budget_tokens: int, on_overflow: OverflowPolicy
) -> list[Passage]:
    token_counts = model.counter.count_texts([passage.text for passage in ranked])
    if on_overflow == "fail" and sum(token_counts) > budget_tokens:
        raise TooLongError(
            f"The passages need {sum(token_counts):,} tokens, but the budget is {budget_tokens:,}. "
            + _OVERFLOW_HINT,
            needed_tokens=sum(token_counts),
            available_tokens=budget_tokens,
        )
    return [ranked[index] for index in select_within_budget(token_counts, budget_tokens)]
