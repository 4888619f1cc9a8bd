"""Build a Click command from the option groups in a function's signature.

Typer is not used because it imports pydantic at start-up and installs Rich.
"""

import inspect
import math
import re
from collections.abc import Callable, Sequence
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

import click
from click.shell_completion import CompletionItem

from leadline.cli.output import log_to_stderr
from leadline.core.errors import InputError

REQUIRED = object()
"""The `default` of a parameter that must be given."""
_PATH_METAVARS = ("PATH", "FILE", "DIRECTORY", "RUN", "MODEL")
_AMBIGUOUS_THOUSANDS = re.compile(r"(?<![\w.])(?=(\d{1,3}),(\d{3})(?![\w.]))")


class _ParameterSpec(NamedTuple):
    flags: Sequence[str]  # Empty for a positional argument.
    metavar: str | None
    help: str | None
    default: object = None
    envvar: str | None = None
    min: float | None = None
    max: float | None = None


def declare_option(
    flag: str, metavar: str | None, help: str, default: object = None, **settings: Any
) -> Any:
    """Declare an option that takes a value. `settings` are `envvar`, `min` and `max`.

    The field's annotation gives the type: a list is repeatable, and a Literal is a choice.
    The metavar TOKENS accepts 4096, 4k or 1m. One in `_PATH_METAVARS` enables path completion.
    """
    return _ParameterSpec([flag], metavar, help, default, **settings)


def declare_flag(flags: str, help: str) -> Any:
    """Declare a Boolean option. `flags` are separated by spaces."""
    return _ParameterSpec(flags.split(), None, help, False)


def declare_argument(metavar: str, help: str | None, default: object = None) -> Any:
    """Declare a positional argument."""
    return _ParameterSpec([], metavar, help, default)


class OptionGroup:
    """Parsed values of the fields that a subclass declares with the `declare_*` functions."""

    def __init__(self, **values: Any) -> None:
        """Read each field from `values`, else from its default."""
        for name, (_, spec) in _get_fields(type(self)).items():
            value = values.get(name, spec.default)
            setattr(self, name, (list(value) or None) if isinstance(value, tuple) else value)


class Subset(NamedTuple):
    """In `Annotated[Group, Subset(...)]`, the fields that a command accepts. Others are default."""

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()


def _get_fields(group: type) -> dict[str, tuple[Any, _ParameterSpec]]:
    """Return each field's annotation and declaration, a subclass's before its base's."""
    fields: dict[str, tuple[Any, _ParameterSpec]] = {}
    for owner in group.__mro__:
        for name, annotation in inspect.get_annotations(owner).items():
            fields.setdefault(name, (annotation, getattr(owner, name)))
    return fields


class _ValueType(click.ParamType[Any]):
    name = "value"

    def __init__(self, value_type: type, spec: _ParameterSpec) -> None:
        self._value_type, self._spec = value_type, spec

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse_value(str(value))
        except ValueError as error:
            self.fail(str(error), param, ctx)

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        is_path = any(word in (self._spec.metavar or "") for word in _PATH_METAVARS)
        return [CompletionItem(incomplete, type="file")] if is_path else []

    def _parse_value(self, text: str) -> Any:
        if self._value_type is str:
            return text
        if self._spec.metavar == "TOKENS":
            return _parse_length(text)
        low, high = self._spec.min, self._spec.max
        try:
            number = self._value_type(text)
        except ValueError:
            number = math.nan
        if (-math.inf if low is None else low) <= number <= (math.inf if high is None else high):
            return number
        expected = "an integer" if self._value_type is int else "a number"
        if low is not None:
            expected += f" of {low:,} or more" if high is None else f" from {low:,} to {high:,}"
        raise ValueError(f"{text!r} is not {expected}.")


class _Command(click.Command):
    def format_arguments(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        arguments = [argument for argument in self.params if isinstance(argument, click.Argument)]
        if rows := [argument.get_help_record(ctx) for argument in arguments if argument.help]:
            with formatter.section("Arguments"):
                formatter.write_dl(rows)


def build_command(name: str, run: Callable[..., int | None]) -> click.Command:
    """Build the command that calls `run`, each of whose parameters is an `OptionGroup`."""
    groups, parameters = [], []
    for parameter in inspect.signature(run).parameters.values():
        group, subset = parameter.annotation, Subset()
        if get_origin(group) is Annotated:
            group, subset = get_args(group)
        fields = _get_fields(group)
        names = [field for field in subset.include or fields if field not in subset.exclude]
        groups.append((group, names))
        parameters += [_build_parameter(field, *fields[field]) for field in names]
    verbose_help = "Log each step to stderr; -vv adds details."
    parameters.append(click.Option(["-v", "--verbose"], count=True, help=verbose_help))

    def run_command(verbose: int, **values: Any) -> int | None:
        with log_to_stderr(verbose):
            return run(*(group(**{key: values[key] for key in keys}) for group, keys in groups))

    # Click wraps an explicit summary in a narrow terminal, but truncates one that it derives.
    summary = (run.__doc__ or "").partition("\n")[0]
    return _Command(
        name, callback=run_command, params=parameters, help=run.__doc__, short_help=summary
    )


def _build_parameter(name: str, value_type: Any, spec: _ParameterSpec) -> click.Parameter:
    if get_origin(value_type) is UnionType:
        [value_type] = set(get_args(value_type)) - {type(None)}
    if is_list := get_origin(value_type) is list:
        [value_type] = get_args(value_type)
    settings: dict[str, Any] = {"help": spec.help, "metavar": spec.metavar, "required": True}
    if spec.default is not REQUIRED:
        settings |= {"required": False, "default": spec.default}
    if get_origin(value_type) is Literal:
        settings["type"] = click.Choice(get_args(value_type))
    elif value_type is not bool:
        settings["type"] = _ValueType(value_type, spec)
    if not spec.flags:
        return click.Argument([name], nargs=-1 if is_list else 1, **settings)
    return click.Option(
        [*spec.flags, name],
        is_flag=value_type is bool or None,
        multiple=is_list,
        envvar=spec.envvar,
        show_envvar=True,
        show_default=True,
        **settings,
    )


def parse_list(values: Sequence[str] | None) -> list[str]:
    """Flatten the values of a repeatable option, splitting at commas, semicolons and spaces."""
    return [item for value in values or () for item in re.split(r"[\s,;]+", value) if item]


def parse_lengths(values: Sequence[str] | None) -> list[int]:
    """Parse token lengths. `256,512` is two; `4,096` and `131,072` are rejected as ambiguous."""
    for first, second in _AMBIGUOUS_THOUSANDS.findall(" ".join(values or ())):
        if len(first) < 3 or first > second:
            raise InputError(
                f"In --lengths, {first},{second} could be one length or two. Write each without a "
                "comma inside it, as in 4096,8k."
            )
    return [_parse_length(item) for item in parse_list(values)]


def _parse_length(text: str) -> int:
    from leadline.core.model import parse_token_length  # Too slow to import for --help.

    return parse_token_length(text)
