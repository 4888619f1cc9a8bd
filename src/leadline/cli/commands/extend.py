"""`leadline extend`."""

from pathlib import Path
from typing import Literal

from leadline.cli.options import DeviceOptions, FileOptions, OutputOptions
from leadline.cli.output import ProgressLine, print_json, save_plot
from leadline.cli.parameters import REQUIRED, declare_argument, declare_flag, declare_option
from leadline.core.errors import InputError


class _Options(FileOptions):
    model: str = declare_argument("MODEL", "A hub name or a directory.", REQUIRED)
    # An option takes one value, but a shell expands `--finetune *.txt` to many.
    extra_paths: list[str] | None = declare_argument("", None)
    to_tokens: int = declare_option("--to", "TOKENS", "The new window.", REQUIRED)
    method: Literal["linear", "ntk", "yarn"] = declare_option(
        "--method", None, "RoPE scaling method.", "yarn"
    )
    out: str | None = declare_option(
        "--out", "DIRECTORY", "For the new model. The same command resumes it."
    )
    finetune: list[str] | None = declare_option(
        "--finetune", "PATH...", "Also fine-tune, with LoRA, on these documents."
    )
    steps: int | None = declare_option(
        "--steps", "N", "Fine-tuning steps, one sequence each. Default: 100."
    )
    train_tokens: int | None = declare_option(
        "--train-tokens",
        "TOKENS",
        "Sequence length. Default: the new window; on a CPU, at most 1k.",
    )
    learning_rate: float | None = declare_option("--learning-rate", "X", "Default: 0.0005.")
    rank: int | None = declare_option("--rank", "N", "LoRA rank. Default: 16.")
    text: list[str] | None = declare_option(
        "--text",
        "PATH",
        "Recheck on this. Default: the end of --finetune's text, else generated prose.",
    )
    trials: int = declare_option(
        "--trials", "N", "Needle haystacks in the recheck; 0 is much faster.", 5, min=0, max=10_000
    )
    no_recheck: bool = declare_flag("--no-recheck", "Only write the model.")
    dry_run: bool = declare_flag("--dry-run", "Only show how scaling changes the RoPE pairs.")


def run(options: _Options, device_options: DeviceOptions, output: OutputOptions) -> int:
    """Extend a local model's window, and measure the loss of quality."""
    from leadline.extension.extender import ContextExtender
    from leadline.report.extension import format_extension, format_scaling, render_recheck_page
    from leadline.report.terminal import Terminal

    extra_paths = options.extra_paths or []
    if extra_paths and (options.text or not options.finetune):
        raise InputError(f"{extra_paths[0]} is ambiguous. Put --finetune or --text before it.")
    if not (options.out or options.dry_run):
        raise InputError("Give the new model's directory with --out, or use --dry-run.")
    extender = ContextExtender(
        options.model,
        options.to_tokens,
        method=options.method,
        finetune=[*(options.finetune or ()), *extra_paths],
        steps=options.steps,
        train_tokens=options.train_tokens,
        learning_rate=options.learning_rate,
        rank=options.rank,
        recheck=not options.no_recheck,
        text=options.text or (),
        trials=options.trials,
        device=device_options.device,
        dtype=device_options.dtype,
        **options.build_read_options(),
    )
    if not output.as_json:
        print(*format_scaling(extender.scaling, Terminal()), sep="\n", flush=True)
    if options.dry_run or not options.out:
        if output.as_json:
            print_json({"scaling": extender.scaling})
        return 0
    with ProgressLine() as progress:
        extension = extender.run(options.out, progress)
    plot_path = None
    if extension.recheck:
        page = render_recheck_page(extension.scaling, extension.recheck)
        plot_path = save_plot(Path(extension.out, "recheck", "perplexity.html"), page)
    output.print_result(extension, format_extension(extension, Terminal(), plot_path))
    return int(bool(extension.regression or (extension.recheck and not plot_path)))
