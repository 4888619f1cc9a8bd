from itertools import pairwise

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from leadline.text.segmentation import (
    find_chunk_spans,
    find_sentence_spans,
    iter_final_periods,
    split_sentences,
)

FRAGMENTS = [
    "word ",
    "Dr. ",
    ". ",
    "。",
    "; ",
    ", ",
    "\n",
    "\n\n",
    " | ",
    "größe 🦜 日本",
    "x" * 300,
    " " * 99,
]
TEXTS = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=8), max_size=120).map("".join)


def slice_text(text, spans):
    return [text[start:end] for start, end in spans]


@given(TEXTS, st.lists(st.integers(0, 3000), max_size=4))
@example("la " * 50, [])
@example("größe 🦜 日本", [3])
@example("y" * 5000, [])
@example("日" * 5000, [])
def test_chunks_cover_text_once_in_order(text, starts):
    spans = find_chunk_spans(text, [start for start in starts if start < len(text)])
    assert all(0 < end - start <= 1400 for start, end in spans)
    assert all(left[1] <= right[0] for left, right in pairwise(spans))
    assert "".join("".join(slice_text(text, spans)).split()) == "".join(text.split())


def test_short_text_is_one_chunk():
    assert find_chunk_spans("one two three four five") == [(0, 23)]


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Lee paid $3.50 to Acme Inc. under Art. 5, e.g. in cash.", "Was it late?"],
        ['He said "stop."', "A wrapped\nline goes on.[3]", "The end"],
        ["平原一般不宜超过 3.4 公顷。", "山区另行规定。"],
        ["Name | Note. Still the row | 5", "Bolt | None | 6"],
    ],
)
def test_sentence_boundaries(sentences):
    text = "\n".join(sentences)
    assert slice_text(text, find_sentence_spans(text)) == sentences


def test_sentence_of_normal_length_is_not_split():
    sentence = f"The buyer pays, {'and then pays more, ' * 20}unless told otherwise."
    assert (
        slice_text(f"{sentence} {sentence}", find_chunk_spans(f"{sentence} {sentence}"))
        == [sentence] * 2
    )


def test_heading_merges_with_body_and_short_clauses_stay_separate():
    chunks = ["4. Late Delivery and Its Remedies.\n\nThe seller pays for every day of delay."]
    chunks += [
        "5. The buyer may then also cancel the order.",
        "6. Notices must be given in writing.",
    ]
    text = "\n\n".join(chunks)
    assert slice_text(text, find_chunk_spans(text)) == chunks


def test_table_rows_are_not_split():
    rows = [f"item: bolt {n} | note: sold. Back soon | price: {n}.50" for n in range(60)]
    text = "\n".join(rows)
    assert [
        row for chunk in slice_text(text, find_chunk_spans(text)) for row in chunk.split("\n")
    ] == rows


@pytest.mark.parametrize("text", ["See Fig. 3 for details.", "Dr. Lee pays, e.g. Acme, in cash."])
def test_abbreviation_is_no_boundary_in_any_mode(text):
    assert split_sentences(text) == split_sentences(text, eager=True) == [text]
    assert list(iter_final_periods(text, 0, len(text))) == [len(text)]


@pytest.mark.parametrize("first", ["Say yes or no.", "Round to 2.", "Use plan B.", "Use Acme Inc."])
def test_ambiguous_period_is_boundary_only_if_eager(first):
    text = f"{first} Who pays?"
    assert split_sentences(text) == [text]
    assert split_sentences(text, eager=True) == [first, "Who pays?"]


def test_final_periods_ignore_page_breaks_and_lowercase_continuations():
    text = "It covers tax etc. and\n\n7\n\nFees under Section 4. The buyer pays"
    assert list(iter_final_periods(text, 0, len(text))) == [text.index(" The")]


def test_thai_chunks_end_at_spaces():
    clause = "ผู้เช่าต้องชำระค่าเช่าภายในวันที่ห้าของทุกเดือน"
    text = " ".join([clause] * 10)
    assert [text[start:end] for start, end in find_chunk_spans(text)] == [clause] * 10


@pytest.mark.parametrize("terminator", "۔։።။។")
def test_sentence_ends_at_terminator_of_other_script(terminator):
    assert split_sentences(f"ab{terminator} cd{terminator}") == [
        f"ab{terminator}",
        f"cd{terminator}",
    ]
