import pytest

from leadline.core.model import Prompt
from leadline.probe.scoring import collect_distractors, score_response
from leadline.probe.task import Fact, Question

EMPTY_PROMPT = Prompt("", "", "")
DISTRACTORS = {"1234": "the older version", "5678": "another question's answer"}


def compute_score(response, *expected, distractors=DISTRACTORS, prompt=EMPTY_PROMPT):
    return score_response(
        response, Question("What is it?", expected, (), None), distractors, prompt
    ).value


@pytest.mark.parametrize(
    "response",
    [
        "4817",
        "The code is 4817.",
        "**4,817** [2]",
        "４８１７",
        "代码是4817。",
        "<think>1234? No.</think>4817",
        "It is 4817 now. It used to be 1234.",
    ],
)
def test_score_ignores_wording(response):
    assert compute_score(response, ["4817"]) == 1


@pytest.mark.parametrize(
    "response",
    [
        "48170",
        "14817",
        "4817.5",
        "0.4817",
        "A4817",
        "",
        "4817 or 1234",
        "<think>4817",
        "See [4817].",
    ],
)
def test_near_miss_and_hedge_score_zero(response):
    assert compute_score(response, ["4817"]) == 0


@pytest.mark.parametrize("separator", [", ", ",", ". ", "\n\n"])
def test_listing_all_candidates_scores_zero(separator):
    assert compute_score(separator.join(["4817", *DISTRACTORS]), ["4817"]) == 0


def test_prompt_echo_scores_zero_without_distractors():
    text = " ".join(f"word{n}" for n in range(40))
    prompt = Prompt("", f"{text} The code is 4817. {text}", "Question: What is it?")
    assert compute_score(prompt.prefix, ["4817"], distractors={}, prompt=prompt) == 0
    assert compute_score("The code is 4817.", ["4817"], distractors={}, prompt=prompt) == 1


def test_aliases_give_full_credit_and_required_values_partial():
    assert compute_score("Britain", ["UK", "Britain"]) == 1
    assert compute_score("Britain", ["UK", "Britain"], ["France"]) == 0.5
    assert compute_score("the UK, France and 1234", ["UK"], ["France"]) == 0.5
    assert compute_score("Ukraine", ["UK"]) == 0


def test_score_ignores_case_accents_and_articles():
    assert compute_score("It was at CAFE MULLER", ["The Café Müller"]) == 1


def test_remark_names_mentioned_distractor():
    remark = score_response(
        "1234", Question("Fee?", [["4817"]], (), None), DISTRACTORS, EMPTY_PROMPT
    ).remark
    assert remark == "names the older version"


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        ("Annex A", "Annex A lists them.", "Annex B lists them."),
        ("Article 5(a)", "See article 5 (a).", "See Article 5(b)."),
        ("A", "The grade is A.", "It is a B."),
        ("a lawyer", "Her lawyer.", "A notary."),
        ("-5", "It was \u22125 degrees.", "It was 5 degrees."),
        ("-$1,200", "A result of -1200 dollars", "A result of $1,200"),
        ("10-20", "10 \u201320", "10"),
        ("no", "No, though yes at first.", "Yes, and there is no fee."),
    ],
)
def test_significant_letters_and_signs_affect_score(expected, right, wrong):
    assert (compute_score(right, [expected]), compute_score(wrong, [expected])) == (1, 0)


def test_boolean_answer_of_other_question_is_not_distractor():
    """Otherwise a correct response would lose credit at length, but not in the control."""
    due = Question("When?", [["30 days"]], [Fact("Pay within 30 days.", 0)], 0)
    fee = Question("Any fee?", [["no"]], [Fact("No fee is charged.", 1)], 1)
    assert (
        score_response(
            "No later than 30 days.", due, collect_distractors(due, [due, fee]), EMPTY_PROMPT
        ).value
        == 1
    )
