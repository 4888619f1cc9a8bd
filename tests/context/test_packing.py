from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leadline import pack
from leadline.context.formatting import PASSAGE_ORDERS, order_passages
from leadline.core.document import Document
from leadline.core.errors import InputError, TooLongError
from tests.fakes import FakeModel

PASSAGE_TEXTS = [f"c{index} " * size for index, size in enumerate([391, 326, 521, 261, 456, 391])]


def get_first_words(passages):
    return [passage.text.split()[0] for passage in passages]


def test_pack_drops_and_reports_lowest_ranked():
    packed = pack("Who?", PASSAGE_TEXTS, FakeModel(), budget_tokens=1186, order="edges")
    assert (get_first_words(packed.kept), get_first_words(packed.left_out)) == (
        ["c0", "c3", "c1"],
        ["c2", "c4", "c5"],
    )


def test_window_limits_pack_without_budget():
    packed = pack("Who?", PASSAGE_TEXTS, FakeModel(window_tokens=1300), max_output_tokens=100)
    assert get_first_words(packed.kept) == ["c0", "c1", "c3"]


def test_prompt_can_fill_window_exactly():
    tokens = pack("Who?", PASSAGE_TEXTS, FakeModel()).count.tokens
    for window_tokens, kept_count in ((tokens + 10, 6), (tokens + 9, 5)):
        model = FakeModel(window_tokens=window_tokens)
        assert len(pack("Who?", PASSAGE_TEXTS, model, max_output_tokens=10).kept) == kept_count


@pytest.mark.parametrize(("window_tokens", "budget_tokens"), [(1000, None), (8000, 1186)])
def test_on_overflow_fail_raises(window_tokens, budget_tokens):
    model = FakeModel(window_tokens=window_tokens)
    with pytest.raises(TooLongError) as error:
        pack("Who?", PASSAGE_TEXTS, model, budget_tokens=budget_tokens, on_overflow="fail")
    assert error.value.needed_tokens >= 2346 > error.value.available_tokens


def test_too_long_question_error_reports_counts():
    with pytest.raises(TooLongError) as error:
        pack("why " * 80, ["Text."], FakeModel(window_tokens=110), max_output_tokens=10)
    assert f"need {error.value.needed_tokens} tokens" in str(error.value)
    assert "prompt limit is 100" in str(error.value)


def test_pack_accepts_mixed_passage_types():
    passage = Document("c.txt", "Own text.").get_passage(0, 9, score=0.5)
    items = [
        "Bare text.",
        {"page_content": "Best text.", "score": 0.9, "metadata": {"source": "b.pdf", "page": 3}},
        passage,
        passage,
    ]
    model = FakeModel()
    packed = pack("Who?", iter(items), model, order="relevance")
    assert (get_first_words(packed.kept), packed.left_out) == (["Best", "Own", "Bare"], [passage])
    assert '<document name="b.pdf">\n[1] page 3\nBest text.' in packed.messages[-1]["content"]
    assert model.online_counts == 0


def test_pack_returns_caller_items_in_prompt_order():
    items = [
        {"id": "late", "text": "Page two.", "page": 2, "score": 3, "url": "/2"},
        {"id": "early", "text": "Page one.", "page": 1, "score": 2},
        {"id": "copy", "text": "Page one.", "page": 1, "score": 2},
    ]
    packed = pack("Who?", iter(items), FakeModel())
    assert [item["id"] for item in packed.kept_items] == ["early", "late"]
    assert packed.kept_items[1] is items[0] and packed.left_out_items == [items[2]]


@pytest.mark.parametrize("passages", ["Text.", [{"body": "x"}], [7], [{"text": "x", "page": []}]])
def test_invalid_passages_raise(passages):
    with pytest.raises(InputError, match="passage"):
        pack("Who?", passages, FakeModel())


@given(
    items=st.lists(
        st.fixed_dictionaries(
            {"text": st.text(min_size=1, max_size=200), "source": st.text(max_size=20)},
            optional={"section": st.text(max_size=90), "score": st.floats(0, 1)},
        ),
        max_size=15,
    ),
    window_tokens=st.integers(200, 700),
    input_cap_tokens=st.none() | st.integers(120, 500),
    output_tokens=st.integers(1, 80),
    order=st.sampled_from(PASSAGE_ORDERS),
)
def test_packed_prompt_fits_limits(
    tokenizer, items, window_tokens, input_cap_tokens, output_tokens, order
):
    model = FakeModel(
        window_tokens=window_tokens, input_cap_tokens=input_cap_tokens, tokenizer=tokenizer
    )
    packed = pack("Who?", items, model, max_output_tokens=output_tokens, order=order)
    prompt_tokens = len(tokenizer.encode_messages(packed.messages))
    assert prompt_tokens <= min(window_tokens - output_tokens, input_cap_tokens or window_tokens)
    all_texts = sorted(passage.text for passage in packed.kept + packed.left_out)
    assert all_texts == sorted(item["text"] for item in items)


def test_pack_accepts_scored_pairs_and_objects():
    chunk = SimpleNamespace(page_content="a lease", metadata={"source": "a.pdf", "page": "iv"})
    packed = pack("Who?", ["unscored", (chunk, -2.0), ("best", -1)], FakeModel(), order="relevance")
    assert get_first_words(packed.kept) == ["best", "a", "unscored"]
    assert (packed.kept[1].source, packed.kept[1].page_label) == ("a.pdf", "iv")


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"question": " "}, "empty"),
        ({"model": "ollama:llama3.1"}, "load_model"),
        ({"budget_tokens": -1}, "0 or more"),
        ({"passages": [("text", float("nan"))]}, "not a number"),
    ],
)
def test_invalid_arguments_raise(overrides, cause):
    with pytest.raises(InputError, match=cause):
        pack(**{"question": "Who?", "passages": ["text"], "model": FakeModel()} | overrides)


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("relevance", "c0 c1 c3"),
        ("edges", "c0 c3 c1"),
        ("ascending", "c3 c1 c0"),
        ("document", "c1 c3 c0"),
    ],
)
def test_order_passages_applies_order(order, expected):
    document = Document("ch2.txt", "c1 c3")
    ranked = [Document("ch10.txt", "c0").get_passage(0, 2)]
    ranked += [document.get_passage(0, 2), document.get_passage(3, 5)]
    assert " ".join(p.text for p in order_passages(ranked, order)) == expected
