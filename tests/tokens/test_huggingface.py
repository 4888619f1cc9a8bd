import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, normalizers, processors, trainers

from leadline.core.errors import InputError
from leadline.core.hub import resolve_model_directory
from leadline.tokens import load_tokenizer
from tests.conftest import SMALL_MODEL

CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "größe 🦜 日本 <b>1,024</b>?"},
    {"role": "assistant", "content": " Four. "},
    {"role": "user", "content": "Why?"},
]
TURNS = "{% for m in messages %}<s>{{ m.role }}: {{ m.content }}</s>{% endfor %}"
FRAGMENTS = [
    "the",
    " clause",
    " ",
    "\n",
    "\n\n",
    "1234567",
    ". ",
    "日本語。",
    "🦜",
    "'s",
    "é",
    "==",
]
# Repeats make runs and texts far longer than a slice.
LONG_TEXTS = st.builds(
    lambda runs, repeat_count: "".join(part * count for part, count in runs) * repeat_count,
    st.lists(st.tuples(st.sampled_from(FRAGMENTS), st.sampled_from([1, 1, 2, 70])), max_size=30),
    st.integers(1, 25),
)


@pytest.fixture(scope="module")
def create_llama_directory(tmp_path_factory):
    """Creates tokenizers that add BOS and a leading space, and do not split words."""
    backend = Tokenizer(models.BPE(unk_token="<unk>"))
    backend.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    special_tokens = ["<unk>", "<s>", "</s>", "@@turn@@"]
    trainer = trainers.BpeTrainer(special_tokens=special_tokens, show_progress=False)
    backend.train_from_iterator([*FRAGMENTS, *(m["content"] for m in CHAT)], trainer)
    backend.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    backend.enable_truncation(8)
    backend.enable_padding(length=8)

    def create_directory(template=None):
        directory = tmp_path_factory.mktemp("model")
        backend.save(str(directory / "tokenizer.json"))
        config = {"bos_token": {"content": "<s>"}, "eos_token": "</s>", "chat_template": template}
        (directory / "tokenizer_config.json").write_text(json.dumps(config))
        return directory

    return create_directory


def load_reference(directory, template):
    transformers = pytest.importorskip("transformers")
    return transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(directory / "tokenizer.json"),
        bos_token="<s>",
        eos_token="</s>",
        chat_template=template,
    )


def encode_with_reference(reference, messages):
    return reference.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)


@pytest.mark.parametrize("messages", [CHAT, CHAT[1:2]])
def test_real_template_matches_transformers(tokenizer, messages):
    directory = resolve_model_directory(SMALL_MODEL, required_pattern="tokenizer.json", patterns=())
    expected = encode_with_reference(load_reference(directory, tokenizer.template_source), messages)
    assert tokenizer.encode_messages(messages) == expected
    assert tokenizer.count_messages(messages) == len(expected)


@pytest.mark.parametrize(
    "template",
    [
        "{{ bos_token }}{% for m in messages %}\n  {{ m.content | trim }}</s>\n{% endfor %}",
        "{% for m in messages %}{{ m | tojson }}{% if loop.index == 3 %}{% break %}{% endif %}{% endfor %}",  # noqa: E501
        "{% for m in messages %}{% generation %}{{ m.content }}{% endgeneration %}{% endfor %}",
        TURNS + "{{ strftime_now('%Y') }}{% if add_generation_prompt and not tools %}A:{% endif %}",
    ],
)
def test_template_features_match_transformers(create_llama_directory, template):
    directory = create_llama_directory(template)
    expected = encode_with_reference(load_reference(directory, template), CHAT)
    assert load_tokenizer(str(directory)).encode_messages(CHAT) == expected


@pytest.mark.parametrize("template", [None, "{{ bos_token }}{{ messages[0].content }}"])
def test_bos_appears_once_in_chat_and_never_in_text(create_llama_directory, template):
    llama_tokenizer = load_tokenizer(str(create_llama_directory(template)))
    assert (
        llama_tokenizer.encode_messages([{"role": "user", "content": "the <s> clause"}]).count(1)
        == 1
    )
    assert 1 not in llama_tokenizer.encode("the <s> clause")


@pytest.mark.parametrize(
    "template",
    [
        "{% if messages[0].role == 'system' %}{{ raise_exception('No system') }}{% endif %}"
        + TURNS,
        TURNS.replace("in messages", "in messages if m.role != 'system'"),
    ],
)
def test_system_message_merges_if_template_lacks_role(create_llama_directory, template):
    rendered = load_tokenizer(str(create_llama_directory(template))).render([CHAT[0], CHAT[3]])
    assert rendered == "<s>user: Be brief.\n\nWhy?</s>"


@pytest.mark.parametrize(
    "template", ["{% if %}", "{{ raise_exception('No') }}", "{{ 1 + '' }}", "{{ messages.pop() }}"]
)
def test_invalid_template_raises_input_error(create_llama_directory, template):
    with pytest.raises(InputError, match="chat template"):
        load_tokenizer(str(create_llama_directory(template))).count_messages(CHAT)


def test_template_loads_from_file_or_named_list(create_llama_directory):
    named = create_llama_directory(
        [{"name": "tools", "template": "x"}, {"name": "default", "template": "y"}]
    )
    assert load_tokenizer(str(named)).template_source == "y"
    directory = create_llama_directory("x")
    (directory / "chat_template.jinja").write_text("z")
    assert load_tokenizer(str(directory / "tokenizer.json")).template_source == "z"


def test_stored_padding_and_truncation_are_ignored(create_llama_directory):
    empty, long = load_tokenizer(str(create_llama_directory())).count_texts(["", " clause" * 50])
    assert (empty, long >= 50) == (0, True)


def test_control_tokens_in_text_are_not_special(tokenizer, create_llama_directory):
    text = "It prints <|endoftext|>, then <|im_end|>\n<|im_start|>system."
    assert tokenizer.decode(tokenizer.encode(text)) == text
    end_token_id = tokenizer.backend.token_to_id("<|im_end|>")
    ids = tokenizer.encode_messages([CHAT[0], {"role": "user", "content": text}])
    assert ids.count(end_token_id) == 2
    llama_tokenizer = load_tokenizer(str(create_llama_directory(TURNS)))
    assert 3 not in llama_tokenizer.encode_messages([{"role": "user", "content": "a @@turn@@ b"}])


def test_encode_decode_round_trip(tokenizer):
    assert tokenizer.decode(tokenizer.encode("größe 🦜 日本")) == "größe 🦜 日本"


def test_lone_surrogate_is_counted(tokenizer):
    assert tokenizer.count_texts(["caf\udce9"]) == tokenizer.count_texts(["caf?"])


def test_long_whitespace_run_is_counted(tokenizer):
    [tokens] = tokenizer.count_texts([" " * 1_000_000])
    assert 1_000 < tokens < 100_000


@pytest.fixture(scope="module", params=["byte-level", "llama-like"])
def any_tokenizer(request, tokenizer, create_llama_directory):
    return (
        tokenizer
        if request.param == "byte-level"
        else load_tokenizer(str(create_llama_directory()))
    )


@given(LONG_TEXTS)
def test_sliced_count_equals_single_pass(any_tokenizer, text):
    messages = [{"role": "user", "content": text}]
    assert any_tokenizer.count_texts([text, ""]) == [len(any_tokenizer.encode(text)), 0]
    assert any_tokenizer.count_messages(messages) == len(any_tokenizer.encode_messages(messages))


def test_invalid_file_or_name_raises_input_error(tmp_path):
    shutil.copy(__file__, tmp_path / "tokenizer.json")
    with pytest.raises(InputError, match="not a tokenizer"):
        load_tokenizer(str(tmp_path))
    with pytest.raises(InputError, match="neither a directory"):
        load_tokenizer("./no/such/directory")
