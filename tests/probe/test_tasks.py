import re
from collections import Counter

import pytest
from tokenizers.processors import TemplateProcessing

from leadline.context.formatting import format_passages
from leadline.core.document import Passage
from leadline.core.errors import InputError, TooLongError
from leadline.probe import arms
from leadline.probe.measurement import Probe
from leadline.probe.prompts import CONTROL_LENGTH, ProbePromptBuilder
from leadline.probe.scoring import list_accepted_forms, score_response
from leadline.probe.tasks import BUILTIN_TASKS, RULER_TASK_NAMES
from leadline.text.terms import extract_content_terms
from tests.fakes import FakeModel

DEPTHS = [step / 10 for step in range(11)]
parametrize_tasks = pytest.mark.parametrize("task", BUILTIN_TASKS)


def build_prompts(task, length, *, arm=arms.BASELINE, model=None, seed=0, haystack=0, sentences=()):
    task = BUILTIN_TASKS[task]
    sample = task.sample(seed, haystack, DEPTHS, length)
    builder = ProbePromptBuilder(model or FakeModel(), task, sample, str(seed), sentences)
    return sorted(builder.build_prompts(arm, length), key=lambda item: item.question_index)


def compute_score(response, item):
    return score_response(response, item.question, item.distractors, item.prompt).value


@parametrize_tasks
def test_prompt_is_within_one_percent_below_length(task, tokenizer):
    model = FakeModel(tokenizer=tokenizer)
    for item in build_prompts(task, 1200, model=model):
        assert 1188 <= model.count(item.prompt).tokens <= 1200
        assert all(fact.text in item.prompt.prefix for fact in item.question.facts)


@pytest.mark.parametrize("arm", [*arms.PLACEMENTS.values(), "edges", arms.SINGLE])
@pytest.mark.parametrize("length", [400, 3000])
def test_all_arms_reach_length_with_same_questions(arm, length, tokenizer):
    model = FakeModel(tokenizer=tokenizer)
    item = build_prompts("needle", length, arm=arm, model=model)
    assert all(0.99 * length <= model.count(p.prompt).tokens <= length for p in item)
    assert [p.question for p in item] == [
        p.question for p in build_prompts("needle", CONTROL_LENGTH)
    ]
    assert (len({p.prompt.prefix for p in item}) == 1) == (arm in arms.SHARED_PREFIX_ARMS)


@parametrize_tasks
def test_answer_scores_one_and_echo_or_all_candidates_zero(task):
    for item in build_prompts(task, 1100) + build_prompts(task, CONTROL_LENGTH)[:2]:
        answer = ", ".join(forms[0] for forms in item.question.expected)
        assert compute_score(f"They are {answer}.", item) == 1
        assert compute_score("\n".join(m["content"] for m in item.prompt.messages), item) == 0
        if item.distractors:
            candidates = ", ".join([answer, *item.distractors])
            assert compute_score(candidates, item) == 0


@parametrize_tasks
def test_seed_determines_prompts_and_control_has_same_answers(task):
    first = build_prompts(task, 1100)
    assert first == build_prompts(task, 1100)
    assert first[0].prompt != build_prompts(task, 1100, seed=1)[0].prompt
    assert [p.question.expected for p in first] == [
        p.question.expected for p in build_prompts(task, CONTROL_LENGTH)
    ]


@parametrize_tasks
def test_too_short_length_error_reports_valid_minimum(task):
    with pytest.raises(TooLongError, match="needs a length of at least") as exc_info:
        Probe(FakeModel(), tasks=[task], lengths=[50])
    minimum = exc_info.value.needed_tokens
    assert all(build_prompts(task, minimum, haystack=haystack) for haystack in range(3, 6))


@pytest.mark.parametrize("task", ["needle", "lookalike", "multi-document", "key-value"])
def test_true_depth_matches_requested_depth_and_text(task):
    for item in build_prompts(task, 4096):
        text, fact = item.prompt.prefix, item.question.facts[0].text
        assert item.true_depth == pytest.approx(item.question.depth, abs=0.02)
        assert item.true_depth == pytest.approx(text.index(fact) / len(text), abs=0.04)


def test_orders_move_evidence_and_update_true_depth():
    assert max(item.true_depth for item in build_prompts("needle", 2000, arm="relevance")) < 0.1
    assert min(item.true_depth for item in build_prompts("needle", 2000, arm="ascending")) > 0.9


def test_single_arm_contains_one_needle():
    assert {
        p.prompt.prefix.count("code for") for p in build_prompts("needle", 500, arm=arms.SINGLE)
    } == {1}


def test_prompt_format_matches_ask():
    for item in build_prompts("no-overlap", 500):
        text = item.prompt.messages[-1]["content"]
        bodies = re.findall(r"^\[\d+\]\n(.*)$", text, re.MULTILINE)
        assert text.startswith(
            format_passages([Passage("", 0, 0, None, None, None, b) for b in bodies])
        )


def test_haystack_contains_no_special_token(tokenizer):
    backend, post_processor = tokenizer.backend, tokenizer.backend.post_processor
    bos = "<|endoftext|>", backend.token_to_id("<|endoftext|>")
    backend.post_processor = TemplateProcessing(single=f"{bos[0]} $A", special_tokens=[bos])
    try:
        assert backend.encode("a").ids[0] == bos[1]
        sentences = [f"Page {n} of the manual quotes {bos[0]} in full." for n in range(50)]
        [item, *_] = build_prompts(
            "needle", 600, model=FakeModel(tokenizer=tokenizer), sentences=sentences
        )
        token_ids = tokenizer.encode_messages(item.prompt.messages)
    finally:
        backend.post_processor = post_processor
    assert bos[1] not in token_ids[1:]
    assert 594 <= len(token_ids) <= 600
    assert item.question.facts[0].text in backend.decode(token_ids)


def test_custom_filler_excludes_answers():
    [code] = build_prompts("needle", CONTROL_LENGTH)[0].question.expected[0]
    text = build_prompts("needle", 800, sentences=[f"Invoice {code} is due.", "Ours."])[
        0
    ].prompt.prefix
    assert (text.count(code), text.count("Ours.")) == (1, 1)


def test_no_overlap_question_shares_no_term_with_fact():
    for haystack in range(12):
        for question in BUILTIN_TASKS["no-overlap"].sample(0, haystack, DEPTHS, 0).questions:
            assert not set(extract_content_terms(question.text)) & set(
                extract_content_terms(question.facts[0].text)
            )


@pytest.mark.parametrize("length", [CONTROL_LENGTH, 1000, 5000])
@pytest.mark.parametrize("task", ["common-words", "frequent-words"])
def test_expected_words_are_strictly_most_frequent(task, length):
    for haystack in range(4):
        [item] = build_prompts(task, length, haystack=haystack)
        counts = Counter(re.findall(r"\b(?:[^aeiou\W][aeiou]){3}\b", item.prompt.prefix))
        minimum = min(counts.pop(word) for word in list_accepted_forms([item.question]))
        assert minimum > max(counts.values())


def test_aggregation_and_multi_fact_answers_match_text():
    for item in build_prompts("aggregation", 900):
        phrase = item.question.text.removeprefix("How many people ").removesuffix("?")
        assert str(item.prompt.prefix.count(phrase)) == item.question.expected[0][0]
    for item in build_prompts("multi-fact", 900):
        last, *earlier = (item.prompt.prefix.index(fact.text) for fact in item.question.facts)
        assert max(earlier) < last


def test_ruler_suite_has_thirteen_single_question_tasks():
    assert [len(build_prompts(task, CONTROL_LENGTH)) for task in RULER_TASK_NAMES] == [1] * 13


def test_too_many_depths_raises_error():
    with pytest.raises(InputError, match="fewer `depths`"):
        Probe(FakeModel(), tasks=["no-overlap"], depths=[n / 30 for n in range(31)])
