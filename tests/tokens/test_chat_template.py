import pytest

from leadline.core.errors import InputError
from leadline.tokens.chat_template import ChatTemplate


def render(source, messages):
    return ChatTemplate(source, {}).render(messages)


def test_dict_and_namespace_build_values():
    source = (
        "{% set state = namespace(total=1) %}{% set state.total = 2 %}"
        "{{ state.total }} {{ dict(a=1) }} {{ dict.fromkeys('b') }}"
    )
    assert render(source, [{"role": "user", "content": "Hi"}]) == "2 {'a': 1} {'b': None}"


@pytest.mark.parametrize(
    "source",
    [
        "{{ dict.update(messages[0], content='Changed') }}",
        "{{ namespace(_private=1) }}",
        "{% set state = namespace() %}{% set state._private = 1 %}",
    ],
)
def test_dict_and_namespace_are_restricted(source):
    messages = [{"role": "user", "content": "Hi"}]
    with pytest.raises(InputError, match="chat template"):
        render(source, messages)
    assert messages[0]["content"] == "Hi"
