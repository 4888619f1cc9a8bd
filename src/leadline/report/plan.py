"""Format a capacity plan: the model, tables by length, and the recommendation."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from leadline.capacity.estimation import CapacityPlan, LayerGroup, LengthEstimate
from leadline.costs.money import PromptCache, StrategyCosts, Workload
from leadline.costs.serving import Hardware
from leadline.costs.units import (
    format_bytes,
    format_flops,
    format_large_number,
    format_seconds,
    format_significant,
    format_usd,
)
from leadline.report.escaping import escape_terminal_text
from leadline.report.flags import replace_parameters
from leadline.report.terminal import BOLD, Terminal, format_table, wrap_lines
from leadline.text.numerals import format_count

_format_usd = partial(format_usd, compact=True)
_WIDTH = 80
_LABEL_WIDTH = 11
_RECOMMENDATION_LABELS = {
    "whole": "Send the whole text.",
    "whole_cached": "Send the whole text, with a cache.",
    "retrieve": "Retrieve.",
    "fp8_cache": "Keep the KV cache in FP8.",
    "more_memory": "Add GPU memory.",
    "unknown": "None.",
}

ColumnSpec = tuple[str, str, str, Callable[[Any], str]]
"""Two heading lines, the field name, and its formatter."""


def format_plan(plan: CapacityPlan, terminal: Terminal) -> str:
    """Format `plan` in lines of at most 80 columns."""
    bold = partial(terminal.apply_style, code=BOLD)
    window = f"window {plan.window_tokens:,} tokens" if plan.window_tokens else ""
    if plan.input_cap_tokens:
        window += f", at most {plan.input_cap_tokens:,} of them input"
    title = ", ".join(filter(None, (plan.model or "Your prices", plan.model_type, window)))
    blocks = [[bold(line) for line in _wrap_text(title)]]
    if plan.layers:
        blocks += [
            list(_describe_model(plan)),
            _format_serving_table(plan, bold),
            list(_describe_length(plan)),
        ]
    if plan.money and plan.workload and plan.prompt_cache:
        facts = _describe_prices(plan.money, plan.workload, plan.prompt_cache)
        blocks += [list(facts), _format_cost_table(plan, plan.workload, bold)]
    advice = plan.recommendation
    heading = f"Recommendation at {plan.tokens:,} tokens: {_RECOMMENDATION_LABELS[advice.choice]}"
    blocks.append([bold(heading), *_wrap_text(advice.reason)])
    blocks.append([line for note in plan.notes for line in _wrap_text(note, "Note")])
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _wrap_text(text: str, label: str = "") -> list[str]:
    text = escape_terminal_text(replace_parameters(text))
    return wrap_lines(text, _WIDTH, label and label.ljust(_LABEL_WIDTH))


def _describe_model(plan: CapacityPlan) -> Iterator[str]:
    if plan.parameters:
        weights = f"{format_large_number(plan.parameters)} parameters"
        if plan.active_parameters and plan.active_parameters < plan.parameters:
            weights += f", {format_large_number(plan.active_parameters)} active"
        if plan.weight_bytes:
            weights += f": {format_bytes(plan.weight_bytes)} ({plan.weight_format})"
        yield from _wrap_text(weights, "Weights")
    yield from _wrap_text("; ".join(map(_describe_layers, plan.layers)), "Layers")
    cache = []
    if plan.kv_bytes_per_token:
        cache.append(f"{format_bytes(plan.kv_bytes_per_token)} a token ({plan.kv_bits}-bit)")
    if plan.kv_growth_bytes_per_token != plan.kv_bytes_per_token:
        growth = plan.kv_growth_bytes_per_token
        cache.append(f"{format_bytes(growth) if growth else 'no more'} once local layers are full")
    if plan.state_bytes_per_sequence:
        cache.append(f"a fixed state of {format_bytes(plan.state_bytes_per_sequence)} a sequence")
    yield from _wrap_text("; ".join(cache), "KV cache")
    if plan.gpu and plan.free_bytes is not None:
        yield from _wrap_text(_describe_gpu(plan.gpu, plan.free_bytes), "GPU")


def _describe_layers(group: LayerGroup) -> str:
    details = [format_count(group.kv_heads, "KV head")] if group.kv_heads else []
    if group.span_tokens:
        details.append(f"{'chunks of' if group.is_chunked else 'sliding'} {group.span_tokens:,}")
    return f"{group.layers} {group.kind}" + (f" ({', '.join(details)})" if details else "")


def _describe_gpu(gpu: Hardware, free_bytes: int) -> str:
    left = (
        f"{format_bytes(free_bytes)} left for caches" if free_bytes > 0 else "the weights overflow"
    )
    memory = f"{gpu.memory_gib:g} GiB{' each' if gpu.count > 1 else ''}"
    return f"{gpu.count} x {gpu.name}, {memory}, {gpu.memory_share:.0%} usable: {left}"


def _format_serving_table(plan: CapacityPlan, bold: Callable[[str], str]) -> list[str]:
    columns: list[ColumnSpec] = [
        ("KV cache", f"x {plan.concurrency:,}", "kv_bytes", format_bytes),
        ("Fit,", "paged", "sequences_paged", "{:,}".format),
        ("Fit,", "reserved", "sequences_reserved", "{:,}".format),
        ("Prefill", "FLOPs", "prefill_flops", format_flops),
        ("Attention", "share", "attention_share", "{:.1%}".format),
        ("First", "token*", "estimated_first_token_s", format_seconds),
        ("Decode", "tok/s*", "estimated_decode_tokens_per_s", format_significant),
    ]
    lines = _format_table(plan, columns, lambda row: row, bold)
    if plan.gpu:
        legend = "Fit: sequences in memory, in blocks or each reserving the whole window."
        lines += ["", legend]
        if any(row.estimated_first_token_s for row in plan.by_length):
            lines.append(
                f"* Estimates: a roofline at {plan.gpu.efficiency:.0%} of the GPU's peak. "
                "Decode is for each sequence."
            )
    return lines


def _describe_length(plan: CapacityPlan) -> Iterator[str]:
    if plan.score_grid_bytes_per_head is None or plan.key_weight is None:
        return
    attention = ""
    if plan.parameters:
        half = f"at {plan.crossover_tokens:,} tokens" if plan.crossover_tokens else "at no length"
        attention = f"Half the prefill's work {half}. "
    grid = format_bytes(plan.score_grid_bytes_per_head)
    attention += f"At {plan.tokens:,}, FlashAttention avoids a score grid of {grid} a head."
    yield from _wrap_text(attention, "Attention")
    yield from _wrap_text(
        f"A key that leads the rest by {plan.gap:g} gets "
        f"{format_significant(100 * plan.key_weight)}% of the attention; "
        f"half takes a lead of {plan.gap_for_half:.1f}.",
        "Dilution",
    )


def _describe_prices(money: StrategyCosts, workload: Workload, cache: PromptCache) -> Iterator[str]:
    rates = money.rates
    rates_by_name = {
        "input": rates.input,
        "output": rates.output,
        "cache read": rates.cache_read,
        "write": None if rates.cache_read is None else rates.cache_write,
    }
    rate_list = ", ".join(
        f"{name} {_format_rate(rate)}" for name, rate in rates_by_name.items() if rate is not None
    )
    yield from _wrap_text(f"a million tokens: {rate_list}", "Prices")
    request_rate = (
        f"{workload.questions_per_hour:,g} an hour"
        if workload.questions_per_hour
        else "back to back"
    )
    yield from _wrap_text(
        f"{workload.questions:,}, {request_rate}; each {workload.question_tokens:,} tokens, "
        f"with an answer of {workload.answer_tokens:,}",
        "Questions",
    )
    fee = f", and {_format_usd(workload.retrieval_usd)} a search" if workload.retrieval_usd else ""
    yield from _wrap_text(f"{workload.retrieved_tokens:,} tokens of passages{fee}", "Retrieval")
    if rates.cache_read is None:
        caching = "no price is known; see --cache-read-price"
    elif money.hit_rate is None:
        caching = f"takes no prefix under {cache.minimum_tokens:,} tokens"
    else:
        payback = money.payback_question
        caching = f"lasts {cache.lifetime_minutes:g} minutes; {money.hit_rate:.0%} of repeats hit; "
        caching += f"pays back at question {payback:,}" if payback else "never pays back"
    yield from _wrap_text(caching, "Cache")


def _format_rate(usd: float) -> str:
    return f"${usd:.2f}" if round(usd, 2) == usd else f"${usd:g}"


def _format_cost_table(
    plan: CapacityPlan, workload: Workload, bold: Callable[[str], str]
) -> list[str]:
    each, total = partial(_format_usd, decimals=4), f"x {workload.questions:,}"
    columns: list[ColumnSpec] = [
        ("Whole", "each", "whole_usd", each),
        ("Cached", "a hit", "warm_usd", each),
        ("Retrieve", "each", "retrieve_usd", each),
        ("Whole", total, "whole_total_usd", _format_usd),
        ("Cached", total, "cached_total_usd", _format_usd),
        ("Retrieve", total, "retrieve_total_usd", _format_usd),
    ]
    return _format_table(plan, columns, lambda row: row.money, bold)


def _format_table(
    plan: CapacityPlan,
    columns: Sequence[ColumnSpec],
    get_record: Callable[[LengthEstimate], object],
    bold: Callable[[str], str],
) -> list[str]:
    """Format one row per length, omitting columns that have no values."""
    labels = [f"{row.tokens:,}{'!' if row.fits_window is False else ' '}" for row in plan.by_length]
    cells = [["", "Tokens ", *labels]]
    for upper, lower, field, format_value in columns:
        values = [getattr(get_record(row), field) for row in plan.by_length]
        if any(value is not None for value in values):
            cells.append([upper, lower, *("-" if v is None else format_value(v) for v in values)])
    rows = list(zip(*cells, strict=True))
    padding_width = _WIDTH - 2 - len(format_table(rows, "", gap=0)[1])
    table = format_table(rows, "", gap=min(3, max(1, padding_width // (len(cells) - 1))))
    lengths = [None, None, *(row.tokens for row in plan.by_length)]
    lines = [
        bold(f"> {line}") if tokens == plan.tokens else f"  {line}"
        for tokens, line in zip(lengths, table, strict=True)
    ]
    if any(row.fits_window is False for row in plan.by_length):
        lines.append("! Too long for the window.")
    return lines
