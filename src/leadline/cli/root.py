"""The `leadline` command, which imports only the requested subcommand."""

import os
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import click

from leadline.cli.parameters import build_command
from leadline.core.errors import InputError
from leadline.report.flags import select_command_flags

COMMANDS = sorted(path.stem for path in (Path(__file__).parent / "commands").glob("[a-z]*.py"))
_COMPLETION_ENV_VAR = "_LEADLINE_COMPLETE"
_EPILOG = """\b
Start with:
  leadline ask "Who pays for late delivery?" contracts/
  leadline probe

Each command has its own --help, and prints JSON with --json."""


class _LazyCommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            return build_command(cmd_name, import_module(f"leadline.cli.commands.{cmd_name}").run)
        if ctx.resilient_parsing:
            return None
        raise click.NoSuchCommand(cmd_name, possibilities=COMMANDS, ctx=ctx)


def _run_shell_completion(instruction: str) -> int:
    from click.shell_completion import shell_complete

    return shell_complete(root, {}, "leadline", _COMPLETION_ENV_VAR, instruction)


def _print_completion_script(ctx: click.Context, _: click.Parameter, shell: str | None) -> None:
    if shell and not ctx.resilient_parsing:
        ctx.exit(_run_shell_completion(f"{shell}_source"))


@click.group(
    cls=_LazyCommandGroup,
    epilog=_EPILOG,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option(
    "--completion",
    type=click.Choice(["bash", "zsh", "fish", "powershell"]),
    metavar="SHELL",
    expose_value=False,
    callback=_print_completion_script,
    help="Print the Tab completion script for bash, zsh, fish or powershell. "
    'In ~/.bashrc: eval "$(leadline --completion bash)"',
)
@click.version_option(package_name="leadline", message="%(prog)s %(version)s")
def root() -> None:
    """Cited answers over big documents, inside the window a model really uses."""


def dispatch_command(arguments: Sequence[str]) -> int:
    """Run a command line and return its exit code. Raise InputError for invalid usage."""
    if instruction := os.environ.get(_COMPLETION_ENV_VAR):
        return _run_shell_completion(instruction)
    select_command_flags(arguments[0] if arguments else "")
    try:
        with root.make_context("leadline", list(arguments) or ["--help"]) as context:
            return root.invoke(context) or 0
    except click.exceptions.Exit as exit_signal:
        return exit_signal.exit_code
    except click.UsageError as usage_error:
        topic = f" {arguments[0]}" if arguments[0] in COMMANDS else ""
        raise InputError(
            f"{usage_error.format_message()} See: leadline{topic} --help"
        ) from usage_error
