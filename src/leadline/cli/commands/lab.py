"""`leadline lab` and `leadline lab attention MODEL`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leadline.cli.options import DeviceOptions, FileOptions, OutputOptions
from leadline.cli.output import ProgressLine
from leadline.cli.parameters import (
    OptionGroup,
    declare_argument,
    declare_flag,
    declare_option,
    parse_lengths,
    parse_list,
)
from leadline.core.errors import InputError

if TYPE_CHECKING:
    from leadline.core.document import Document
    from leadline.lab.results import DesignComparison


class _TrainingOptions(OptionGroup):
    """Each field is named after its flag, and is None unless given."""

    designs: list[str] | None = declare_option(
        "--designs", "LIST", "Such as rope,alibi+sliding. Default: all."
    )
    seeds: int | None = declare_option("--seeds", "N", "Runs of each design. Default: 3.")
    length: int | None = declare_option("--length", "TOKENS", "Training length. Default: 32.")
    window: int | None = declare_option(
        "--window", "TOKENS", "Span of sliding attention. Default: half of --length."
    )
    width: int | None = declare_option("--width", "N", "Decoder width. Default: 32.")
    layers: int | None = declare_option("--layers", "N", "Decoder layers. Default: 2.")
    steps: int | None = declare_option("--steps", "N", "Training steps. Default: 1500.")
    batch: int | None = declare_option("--batch", "N", "Sequences per step. Default: 16.")
    learning_rate: float | None = declare_option("--learning-rate", "X", "Peak. Default: 0.01.")
    cost_lengths: list[str] | None = declare_option(
        "--cost-lengths", "LIST", "Lengths to time at, or none. Default: 128 to 4k."
    )
    max_time: float | None = declare_option(
        "--max-time", "SECONDS", "Start no new run after this time.", min=0
    )


class _AttentionOptions(OptionGroup):
    lengths: list[str] | None = declare_option(
        "--lengths", "LIST", "With attention: prompt lengths. Default: 128 to 4k."
    )
    depth: float | None = declare_option(
        "--depth", "X", "With attention: the needle's position, 0 to 1. Default: 0.5."
    )
    trials: int | None = declare_option(
        "--trials", "N", "With attention: prompts at each length. Default: 4."
    )


class _Options(FileOptions):
    arguments: list[str] | None = declare_argument(
        "[attention MODEL]", "MODEL is a hub name or a directory."
    )
    list_designs: bool = declare_flag("--list-designs", "Show the designs and exit.")
    text: list[str] | None = declare_option(
        "--text", "PATH", "Use these documents instead of generated prose. Repeatable."
    )
    out: str | None = declare_option("--out", "RUN", "The run's directory, new or to resume.")


def run(
    training: _TrainingOptions,
    attention: _AttentionOptions,
    device_options: DeviceOptions,
    options: _Options,
    output: OutputOptions,
) -> int:
    """Compare position and attention schemes in a small decoder.

    With `attention MODEL`, plot a real model's attention weights as its prompt grows.
    """
    from leadline.documents.collection import read_training_documents
    from leadline.lab.attention_analysis import inspect_attention
    from leadline.report import lab
    from leadline.report.corpus import format_skipped
    from leadline.report.escaping import to_single_line
    from leadline.report.terminal import Terminal

    if options.list_designs:
        output.print_result(lab.DESIGN_GROUPS, lab.format_design_list())
        return 0
    attention_values = _get_set_values(
        **vars(attention), device=device_options.device, dtype=device_options.dtype
    )
    model = _parse_arguments(options.arguments, _get_set_values(**vars(training)), attention_values)
    read_options = options.build_read_options()
    documents, skipped = (
        read_training_documents(options.text, options.out, read_options)
        if options.text
        else ([], [])
    )

    def print_result(result: dict[str, Any], lines: Sequence[str], path: Path) -> None:
        lines = [*lines, *format_skipped(skipped), to_single_line(f"Plots: {path}")]
        output.print_result(result | {"report": str(path), "skipped": skipped}, lines)

    if model is None:
        comparison = _compare_designs(training, documents, options.out)
        lines = lab.format_design_comparison(comparison, Terminal())
        print_result(comparison.to_json(), lines, lab.write_comparison_report(comparison))
        return int(bool(comparison.missing))
    attention_values["lengths"] = parse_lengths(attention.lengths)
    with ProgressLine() as progress:
        inspection = inspect_attention(
            model,
            documents=documents,
            out=options.out,
            on_progress=progress,
            **attention_values,
        )
    lines = lab.format_inspection(inspection, Terminal())
    print_result(inspection.to_json(), lines, lab.write_inspection_report(inspection))
    return 0


def _get_set_values(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _parse_arguments(
    arguments: Sequence[str] | None, training: dict[str, Any], attention: dict[str, Any]
) -> str | None:
    """Return MODEL, if given. Reject an option of the other form, which would have no effect."""
    if arguments and (arguments[0] != "attention" or len(arguments) != 2):
        raise InputError(
            "lab takes only options, or attention and one model, as in: leadline lab attention "
            "HuggingFaceTB/SmolLM2-135M-Instruct. Documents go after --text."
        )
    if invalid_options := training if arguments else attention:
        flag = next(iter(invalid_options)).replace("_", "-")
        form = "lab without attention" if arguments else "lab attention MODEL"
        raise InputError(f"--{flag} is an option of {form}. See: leadline lab --help")
    return arguments[1] if arguments else None


def _compare_designs(
    options: _TrainingOptions, documents: Sequence[Document], out: str | None
) -> DesignComparison:
    from leadline.lab.comparison import DEFAULT_COST_LENGTHS, DEFAULT_SEED_COUNT, compare_designs
    from leadline.lab.config import LabSettings

    length = options.length or LabSettings().trained_tokens
    names = ("width", "layers", "steps", "batch", "learning_rate")
    sizes = _get_set_values(**{name: getattr(options, name) for name in names})
    settings = LabSettings(length, options.window or length // 2, **sizes)
    cost_lengths: Sequence[int] = ()
    if set(parse_list(options.cost_lengths)) != {"none"}:
        cost_lengths = parse_lengths(options.cost_lengths) or DEFAULT_COST_LENGTHS
    with ProgressLine() as progress:
        return compare_designs(
            parse_list(options.designs),
            settings,
            documents=documents,
            seeds=DEFAULT_SEED_COUNT if options.seeds is None else options.seeds,
            cost_lengths=cost_lengths,
            out=out,
            max_time_s=options.max_time,
            on_progress=progress,
        )
