"""Score a response by the values that it contains, independently of its wording."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from leadline.core.model import Prompt
from leadline.probe.task import Question
from leadline.text.matching import contains_value, normalize_answer
from leadline.text.segmentation import find_sentence_spans

SCORER_VERSION = 1

_YES_OR_NO = {"yes", "no", "true", "false"}
_CITATION = re.compile(r"\[\d{1,6}(?:, ?\d{1,6}){0,20}\]")
_REASONING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)", re.DOTALL)
_MIN_ECHO_WORDS = 60
_ECHO_PREFIX_WORDS = 8


@dataclass(frozen=True, slots=True)
class ResponseScore:
    """`remark` says why credit was withheld, such as which distractor the response contains."""

    value: float
    remark: str = ""


def is_yes_or_no(form: str) -> bool:
    """Return whether `form` is a Boolean word, whose occurrence in a text is no evidence."""
    return normalize_answer(form).strip() in _YES_OR_NO


def list_accepted_forms(questions: Iterable[Question]) -> list[str]:
    return [form for question in questions for forms in question.expected for form in forms]


def strip_reasoning(response: str) -> str:
    """Remove a leading <think> block from `response`."""
    return _REASONING.sub("", response).strip()


def collect_distractors(question: Question, group: Sequence[Question]) -> dict[str, str]:
    """Map the wrong answers in a prompt shared by `group` to their descriptions."""
    # A correct response may quote its evidence, so values in the evidence are not distractors.
    evidence_text = normalize_answer(question.facts[0].text)
    others = list_accepted_forms(other for other in group if other is not question)
    values = (form for form in others if not is_yes_or_no(form))
    other_answers = (x for x in values if not contains_value(evidence_text, normalize_answer(x)))
    return dict.fromkeys(other_answers, "another question's answer") | dict(question.rivals)


def score_response(
    response: str, question: Question, distractors: Mapping[str, str], prompt: Prompt
) -> ResponseScore:
    """Score `response` as (matched values - mentioned distractors) / required values."""
    response = strip_reasoning(response)
    if _is_echo(response, question, prompt):
        return ResponseScore(0.0, "repeats the prompt")
    forms = list_accepted_forms([question])
    response = _CITATION.sub(" ", response) if not _CITATION.fullmatch(response) else response
    text = normalize_answer(response)
    if all(map(is_yes_or_no, forms)):
        # The first such word decides: "Yes, and there is no fee" means yes.
        text = next((f" {word} " for word in text.split() if word in _YES_OR_NO), text)
    required = [list(map(normalize_answer, value)) for value in question.expected]
    match_count = sum(any(contains_value(text, form) for form in value) for value in required)
    allowed_text = normalize_answer(" | ".join([question.text, *forms]))
    candidates = {
        normalize_answer(v): description
        for v, description in distractors.items()
        if not contains_value(allowed_text, normalize_answer(v))
    }
    mentioned = [value for value in candidates if contains_value(text, value)]
    if not mentioned:
        return ResponseScore(match_count / len(required))
    if len(required) == 1 == len(mentioned) < len(candidates) and _is_answer_before_distractor(
        response, mentioned[0], required[0]
    ):
        return ResponseScore(1.0)
    subject = candidates[mentioned[0]] if len(mentioned) == 1 else f"{len(mentioned)} wrong values"
    return ResponseScore(max(0, match_count - len(mentioned)) / len(required), f"names {subject}")


def _is_answer_before_distractor(response: str, distractor: str, forms: Sequence[str]) -> bool:
    """Return whether a sentence with one of `forms` precedes every one with `distractor`."""
    for start, end in find_sentence_spans(response):
        sentence = normalize_answer(response[start:end])
        if contains_value(sentence, distractor):
            return False
        if any(contains_value(sentence, form) for form in forms):
            return True
    return False


def _is_echo(response: str, question: Question, prompt: Prompt) -> bool:
    if "<document" in response or "</document>" in response:
        return True
    words = normalize_answer(response).split()
    system_prefix = normalize_answer(prompt.system).split()[:_ECHO_PREFIX_WORDS]
    if system_prefix and words[: len(system_prefix)] == system_prefix:
        return True
    forms = list_accepted_forms([question])
    max_answer_words = max(len(normalize_answer(form).split()) for form in forms)
    window_words = _MIN_ECHO_WORDS + max_answer_words * len(question.expected)
    if len(words) < window_words:
        return False
    prompt_text = normalize_answer(_CITATION.sub(" ", prompt.prefix + prompt.suffix))
    words = normalize_answer(_CITATION.sub(" ", response)).split()
    starts = range(0, len(words) - window_words + 1, _MIN_ECHO_WORDS // 4)
    windows = (" ".join(words[start : start + window_words]) for start in starts)
    # A quotation of the evidence, of any length, is not an echo.
    evidence = normalize_answer(" ".join(fact.text for fact in question.facts))
    return any(window in prompt_text and window not in evidence for window in windows)
