"""Show the Python parameters that a message names as the command line's flags.

The library writes a parameter in backticks, alone or with a value: `budget_tokens`,
`strategy="sweep"`, `fast=True`. A name that is not listed here stays as it is, and so does
anything within quotation marks, which may be a document's or a model's text.
"""

import re
from typing import Any

FLAGS = {
    # Models
    "base_url": "--base-url",
    "cache": "--cache",
    "cache_tokens": "--cache-tokens",
    "concurrency": "--concurrency",
    "device": "--device",
    "dtype": "--dtype",
    "kv_dtype": "--kv-dtype",
    "model": "--model",
    "reasoning_effort": "--reasoning-effort",
    "timeout_s": "--timeout",
    "tokenizer": "--tokenizer",
    "window_tokens": "--window",
    # Documents and retrieval
    "dense": "--dense",
    "embedder": "--embedder",
    "encoding": "--encoding",
    "fast": "--fast",
    "ignore": "--no-ignore",
    "labels": "--label",
    "password": "--password",
    "reranker": "--reranker",
    "sources": "--source",
    "store": "--store",
    # Answering
    "budget_tokens": "--budget",
    "dry_run": "--dry-run",
    "max_cost_usd": "--max-cost",
    "max_output_tokens": "--max-output",
    "order": "--order",
    "profile": "--profile",
    "profile=False": "--profile none",
    "instructions": "--instructions",
    "question": "--question",
    "schema": "--schema",
    "search_rounds": "--search-rounds",
    "verifier": "--verifier",
    "strategy": "--strategy",
    # Chat
    "history_tokens": "--history",
    "memory": "--memory",
    # Probe, extension and lab
    "batch": "--batch",
    "bins": "--bins",
    "cases": "--cases",
    "cost_lengths": "--cost-lengths",
    "depth": "--depth",
    "depths": "--depths",
    "designs": "--designs",
    "finetune": "--finetune",
    "layers": "--layers",
    "learning_rate": "--learning-rate",
    "lengths": "--lengths",
    "margin": "--margin",
    "max_time_s": "--max-time",
    "max_trials": "--max-trials",
    "method": "--method",
    "orders": "--orders",
    "out": "--out",
    "placements": "--placements",
    "preset": "--preset",
    "rank": "--rank",
    "recheck": "--no-recheck",
    "save_profile": "--no-profile",
    "seed": "--seed",
    "seeds": "--seeds",
    "single": "--single",
    "steps": "--steps",
    "tasks": "--tasks",
    "text": "--text",
    "to_tokens": "--to",
    "train_tokens": "--train-tokens",
    "trained_tokens": "--length",
    "trials": "--trials",
    "width": "--width",
    # Capacity and costs
    "answer_tokens": "--answer-tokens",
    "bandwidth_gb_s": "--gpu-bandwidth",
    "block_tokens": "--block-tokens",
    "cache_minutes": "--cache-minutes",
    "cache_read": "--cache-read-price",
    "cache_write": "--cache-write-price",
    "config": "--config",
    "efficiency": "--efficiency",
    "gap": "--gap",
    "gpu": "--gpu",
    "memory_gib": "--gpu-memory",
    "memory_share": "--memory-share",
    "question_tokens": "--question-tokens",
    "questions_per_hour": "--per-hour",
    "retrieval_usd": "--retrieval-cost",
    "retrieved_tokens": "--budget",
    "tflops": "--gpu-tflops",
    "weight_bits": "--weight-bits",
}
# Rows that add to `FLAGS`, or override it, while one command runs.
COMMAND_FLAGS = {
    "index": {"labels=[]": "--unlabel"},
    "lab": {"documents": "--text"},
    "perplexity": {"max_tokens": "--tokens"},
    "plan": {
        "count": "--gpus",
        "input": "--input-price",
        "output": "--output-price",
        "questions": "--question-count",
        "tokens": "--tokens",
    },
}
_active_flags = dict(FLAGS)

_PARAMETER = re.compile(
    r"""“[^”]*”|(?<!\w)"[^"]*"(?!\w)"""  # A quotation is matched only to skip it.
    r"|`(?P<name>[\w.]+)(?:=(?P<value>[^`]+))?`"
)
# JSON keys whose strings are Leadline's own messages, and keys whose values are never entered.
_MESSAGE_KEYS = {"message", "notes", "notices", "reason", "detail", "problem", "remark", "why"}
_CONTENT_KEYS = {"citations", "findings", "messages", "passages", "value"}


def select_command_flags(command: str) -> None:
    """Make `replace_parameters` use the flags of `command`, in every thread."""
    _active_flags.clear()
    _active_flags.update(FLAGS | COMMAND_FLAGS.get(command, {}))


def replace_parameters(message: str) -> str:
    """Return `message` with each parameter written as its flag."""
    return _PARAMETER.sub(_format_flag, message) if "`" in message else message


def replace_parameters_in_json(value: Any, key: str = "") -> Any:
    """Apply `replace_parameters` to the messages in a decoded JSON `value`, and to nothing else."""
    match value:
        case str() if key in _MESSAGE_KEYS:
            return replace_parameters(value)
        case list() if key not in _CONTENT_KEYS:
            return [replace_parameters_in_json(item, key) for item in value]
        case dict() if key not in _CONTENT_KEYS:
            return {name: replace_parameters_in_json(item, name) for name, item in value.items()}
    return value


def _format_flag(match: re.Match[str]) -> str:
    name, value = match["name"], match["value"]
    if flag := _active_flags.get(f"{name}={value}"):
        return flag
    if (flag := _active_flags.get(name)) is None:
        return match[0]
    return flag if value in (None, "True", "False") else f"{flag} {value.strip('"\'')}"
