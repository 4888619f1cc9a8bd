"""`leadline plan`."""

from typing import Annotated

from leadline.cli.options import ModelOptions, OutputOptions
from leadline.cli.parameters import OptionGroup, Subset, declare_option, parse_lengths


class _Options(OptionGroup):
    model: str | None = declare_option(
        "--model", "NAME", "A hub name or directory; or openai:, anthropic:, gemini: NAME."
    )
    config: str | None = declare_option("--config", "FILE", "A model's config.json.")
    tokens: int | None = declare_option(
        "--tokens", "TOKENS", "Prompt or corpus length. Default: 32k, or half a small window."
    )
    lengths: list[str] | None = declare_option(
        "--lengths", "LIST", "Other rows of the table, such as 4k,64k,1m."
    )
    kv_dtype: str = declare_option(
        "--kv-dtype", "TYPE", "fp16, bf16, fp8, int8, int4 or fp32.", "fp16"
    )
    concurrency: int = declare_option("--concurrency", "N", "Sequences in memory at once.", 1)
    weight_bits: float | None = declare_option(
        "--weight-bits", "BITS", "Bits per weight. Default: the config's."
    )
    gap: float = declare_option(
        "--gap", "SCORE", "A key's attention score lead, for dilution.", 5.0
    )


class _HardwareOptions(OptionGroup):
    """The parameters of `resolve_hardware`."""

    name: str | None = declare_option(
        "--gpu", "NAME", "Such as h100 (the default), a100, l4 or rtx-4090."
    )
    count: int = declare_option("--gpus", "N", "GPUs that share the model.", 1)
    memory_gib: float | None = declare_option("--gpu-memory", "GIB", "Memory per GPU.")
    tflops: float | None = declare_option("--gpu-tflops", "TFLOPS", "Dense 16-bit peak per GPU.")
    bandwidth_gb_s: float | None = declare_option("--gpu-bandwidth", "GB/S", "Bandwidth per GPU.")
    memory_share: float = declare_option(
        "--memory-share", "SHARE", "Fraction of memory for weights and caches.", 0.9
    )
    efficiency: float = declare_option("--efficiency", "SHARE", "Fraction of peak reached.", 0.6)
    block_tokens: int = declare_option("--block-tokens", "TOKENS", "Tokens per cache page.", 16)


class _WorkloadOptions(OptionGroup):
    """The fields of `Workload`."""

    questions: int = declare_option("--question-count", "N", "Questions about the corpus.", 100)
    questions_per_hour: float | None = declare_option(
        "--per-hour", "RATE", "Questions per hour. Default: back to back."
    )
    question_tokens: int = declare_option("--question-tokens", "TOKENS", "Question length.", 200)
    answer_tokens: int = declare_option("--answer-tokens", "TOKENS", "Answer length.", 300)
    retrieved_tokens: int = declare_option("--budget", "TOKENS", "Retrieved tokens.", 4000)
    retrieval_usd: float = declare_option("--retrieval-cost", "USD", "Cost of one search.", 0.0)


class _PriceOptions(OptionGroup):
    """The fields of `Prices`."""

    input: float | None = declare_option(
        "--input-price", "USD", "Per million input tokens. Default: the list price."
    )
    output: float | None = declare_option("--output-price", "USD", "Per million output tokens.")
    cache_read: float | None = declare_option(
        "--cache-read-price", "USD", "Per million tokens read from the cache."
    )
    cache_write: float | None = declare_option(
        "--cache-write-price", "USD", "Per million tokens written to the cache."
    )
    cache_minutes: float | None = declare_option(
        "--cache-minutes", "MINUTES", "The prompt cache's lifetime."
    )


def run(
    options: _Options,
    model_options: Annotated[ModelOptions, Subset(["window_tokens"])],
    hardware: _HardwareOptions,
    workload: _WorkloadOptions,
    prices: _PriceOptions,
    output: OutputOptions,
) -> None:
    """Estimate the memory, compute, latency and price of a prompt length."""
    from leadline.capacity.planning import plan
    from leadline.costs.money import Workload
    from leadline.costs.serving import resolve_hardware
    from leadline.costs.tariff import Prices
    from leadline.report.plan import format_plan
    from leadline.report.terminal import Terminal

    result = plan(
        options.model,
        config=options.config,
        tokens=options.tokens,
        lengths=parse_lengths(options.lengths),
        window_tokens=model_options.window_tokens,
        kv_dtype=options.kv_dtype,
        concurrency=options.concurrency,
        weight_bits=options.weight_bits,
        gpu=resolve_hardware(**vars(hardware)),
        gap=options.gap,
        workload=Workload(**vars(workload)),
        prices=Prices(**vars(prices)),
    )
    output.print_result(result, [format_plan(result, Terminal())])
