"""Render a Hugging Face chat template as transformers does, without importing it."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.nodes import Node
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

from leadline.core.errors import InputError


class _GenerationTag(Extension):
    """Renders the body of `{% generation %}`, which marks assistant text for training."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


class _DictFactory:
    """Replaces the `dict` class, whose unbound methods would mutate the sandbox's objects."""

    def __call__(self, /, *arguments: Any, **fields: Any) -> dict[Any, Any]:
        return dict(*arguments, **fields)

    def fromkeys(self, keys: Any, value: Any = None) -> dict[Any, Any]:
        return dict.fromkeys(keys, value)


class _PublicNamespace(Namespace):
    """Rejects names with an underscore prefix, through which a template could define a dunder."""

    def __setitem__(self, name: str, value: Any) -> None:
        if str(name).startswith("_"):
            raise SecurityError(f"the namespace attribute {name!r} starts with an underscore")
        super().__setitem__(name, value)


def _create_namespace(*arguments: Any, **fields: Any) -> Namespace:
    namespace = _PublicNamespace()
    for name, value in dict(*arguments, **fields).items():
        namespace[name] = value
    return namespace


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def _dump_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


class ChatTemplate:
    def __init__(self, source: str, special_tokens: Mapping[str, str]) -> None:
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols]
        )
        environment.filters["tojson"] = _dump_json
        environment.globals.update(
            special_tokens,
            dict=_DictFactory(),
            namespace=_create_namespace,
            raise_exception=_raise_exception,
            strftime_now=lambda pattern: datetime.now().strftime(pattern),
            add_generation_prompt=True,
            documents=None,
        )
        try:
            self._template = environment.from_string(source)
        except TemplateError as error:
            raise InputError(
                f"The model's chat template does not parse ({error}). Fix it or use another model."
            ) from error

    def render(
        self,
        messages: Sequence[Mapping[str, Any]],
        tools: Sequence[Mapping[str, Any]] = (),
        variables: Mapping[str, Any] | None = None,
    ) -> str:
        """Render `messages`. A system message that the template rejects or drops is merged.

        It is then prepended to the first user message.
        """
        has_system = len(messages) > 1 and messages[0]["role"] == "system"
        try:
            text = self._template.render(
                variables or {}, messages=messages, tools=list(tools) or None
            )
            if not has_system or messages[0]["content"].strip() in text:
                return text
        except (TemplateError, TypeError, ValueError, RecursionError) as error:
            if not has_system:
                raise InputError(
                    f"The model's chat template rejects these messages ({error}). "
                    "Change the messages or use another model."
                ) from error
        system, first, *rest = messages
        joined = {**first, "content": f"{system['content']}\n\n{first['content']}"}
        return self.render([joined, *rest], tools, variables)
