import ast
import re
from pathlib import Path

import pytest

import leadline
from leadline.cli.root import COMMANDS, root
from leadline.report.flags import (
    COMMAND_FLAGS,
    FLAGS,
    replace_parameters,
    replace_parameters_in_json,
    select_command_flags,
)


def list_flags(command):
    return {flag for parameter in root.get_command(None, command).params for flag in parameter.opts}


def iter_library_strings():
    """Yield the location and text of each string outside cli/ and report/, except docstrings."""
    package = Path(leadline.__file__).parent
    for path in package.rglob("*.py"):
        if path.relative_to(package).parts[0] in ("cli", "report"):
            continue
        pending = [ast.parse(path.read_bytes())]
        while pending:
            match node := pending.pop():
                case ast.Expr(value=ast.Constant()):
                    pass
                case ast.Constant(value=str(text)):
                    yield f"{path.as_posix()}:{node.lineno}", text
                case ast.JoinedStr(values=parts):
                    text = "".join(x.value if isinstance(x, ast.Constant) else "X" for x in parts)
                    yield f"{path.as_posix()}:{node.lineno}", text
                    pending += [part for part in parts if not isinstance(part, ast.Constant)]
                case _:
                    pending += ast.iter_child_nodes(node)


@pytest.mark.parametrize(
    ("command", "message", "expected"),
    [
        (
            "ask",
            'Raise `max_cost_usd`, or use `strategy="sweep"`.',
            "Raise --max-cost, or use --strategy sweep.",
        ),
        ("ask", "Pass `ignore=False` or `profile=False`.", "Pass --no-ignore or --profile none."),
        ("ask", "`no_such_parameter` is invalid.", "`no_such_parameter` is invalid."),
        (
            "ask",
            'The claim "set `model`" or “set `model`”.',
            'The claim "set `model`" or “set `model`”.',
        ),
        ("ask", "Lower `max_tokens`.", "Lower `max_tokens`."),
        ("perplexity", "Lower `max_tokens`.", "Lower --tokens."),
    ],
)
def test_replace_parameters_uses_command_flags(command, message, expected):
    select_command_flags(command)
    assert replace_parameters(message) == expected


def test_replace_parameters_in_json_changes_only_messages():
    text = "Set `model`."
    content = {"question": text, "answer": text, "passages": [{"text": text, "why": text}]}
    result = replace_parameters_in_json({"notes": [text], "skipped": [{"reason": text}], **content})
    assert result == {"notes": ["Set --model."], "skipped": [{"reason": "Set --model."}], **content}


def test_table_flags_exist():
    all_flags = {flag for command in COMMANDS for flag in list_flags(command)}
    assert {flag.split()[0] for flag in FLAGS.values()} <= all_flags
    for command, flags in COMMAND_FLAGS.items():
        assert {flag.split()[0] for flag in flags.values()} <= list_flags(command)


def test_library_names_flags_only_in_whole_commands():
    all_flags = {flag for command in COMMANDS for flag in list_flags(command)}
    whole_command = re.compile(rf"leadline ({'|'.join(COMMANDS)})\b.*?(?=[.,;] |`|$)")
    offenders = [
        (location, flag)
        for location, text in iter_library_strings()
        for flag in re.findall(r"(?<![\w-])--[a-z][a-z-]*", whole_command.sub("", text))
        # The lab's manifest format has flags as its keys.
        if flag in all_flags and not ("/lab/" in location and text == flag)
    ]
    assert offenders == []
