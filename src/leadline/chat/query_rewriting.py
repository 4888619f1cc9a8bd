"""Rewrite a chat message as a search query, and retrieve for both forms of a follow-up."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from leadline.answering.intent import Intent, classify_question
from leadline.answering.planning import RequestPlan, RequestPlanner
from leadline.chat.transcript import Turn
from leadline.context.budget import Budget, Draft, TokenLimits, fit_prompt
from leadline.context.formatting import format_passages, order_passages
from leadline.context.history.requirements import (
    extract_user_sentences,
    is_request,
    is_small_talk,
    requirements_in,
)
from leadline.core.document import OmittedCounts, Passage
from leadline.retrieval import CorpusSnapshot
from leadline.text.languages import STOP_WORDS, select_language
from leadline.text.terms import extract_content_terms, split_words

_MAX_QUERY_CHARS = 1_200
_MAX_FOLLOW_UP_TERMS = 3
_MAX_NAMES = 4
_LOCATION_FIELDS = ("start", "end", "page", "page_end", "page_label", "section", "text")
# An apparent follow-up may start a new topic, so its own terms get this fraction of the budget.
_STANDALONE_FRACTION = 0.35
_TEXT = r"(?:document|text|file|pdf|contract|agreement|report|book|paper|regulation|law|policy)s?"
_ANAPHORA = re.compile(
    r"^\W*(?:and|but|or|so|then|also|even|what (?:about|if|else)|how about|how come|go on|continue"
    r"|und|aber|et|mais|y|pero)\b"
    r"|\b(?:they|them|their|he|she|him|his|her|its|such|else|same|former|latter|instead|too"
    r"|(?:which|that|each|first|second|third|last|other) ones?|you (?:said|mentioned|mean))\b"
    r"|\bit\b(?! (?:is )?(?:possible|true|legal|lawful|necessary|allowed|permitted|required)\b)"
    rf"|\b(?:this|these|those)\b(?! {_TEXT}\b)"
    r"|\b(?:is|was|does|did|do|can|could|would|will|must|of|for|to|in|on|about|by|with|after|if"
    r"|from|explain|say|put) that\b|\bthat\W*$"
    r"|\b(?:dafür|davon|dazu|dabei|damit|dies\w*|cela|ça|celui|celle|eso|esto|ello)\b"
    r"|[它他她]|[这那][个些样么]|呢[?？]?$",
    re.IGNORECASE,
)
_TOPIC_SHIFT = re.compile(r"\W*(?:and (?!how|wh)|(?:and )?(?:what|how) about)", re.IGNORECASE)
_EXPLICIT_SUBJECT = re.compile(
    r"^\W*(?:wh(?:at|o)(?: is| are| was|'s) (?!the\b)|define\b|what does .{1,60} mean)"
    r"|^\W*(?:wh(?:at|o|en|ere)|how \w+)(?: is| are| was|'s) the [\w -]{1,40} (?:of|to|for|on) \w"
    r"|\b(?:article|section|clause|recital|chapter|schedule|annex)s? \d",
    re.IGNORECASE,
)
_CHAT_REFERENCE = re.compile(
    r"\b(?:our|this) (?:conversation|chat)\b|\bmy (?:name|(?:first|last|previous) question)\b"
    r"|\bwhat (?:did|have) (?:i|we) (?:just )?(?:ask|say|said|tell|told|discuss|talk)"
    r"|\b(?:your(?: \w+){0,2}|the (?:previous|last|earlier|above)) (?:answer|repl(?:y|ie)|response"
    r"|explanation|message)s?\b|\b(?:what|everything|all) (?:you|we)(?:'ve| have)? (?:just )?"
    r"(?:said|wrote|written|told|discussed|covered)\b",
    re.IGNORECASE,
)
# These words ask for another form of the answer, and name no subject.
_ELABORATION = re.compile(
    r"\b(?:explain|elaborate|expand|clarify|simpl\w+|rephrase|reword|illustrat\w+|examples?"
    r"|detail\w*|depth|further|step by step|plain\w*|clearly|longer|again)\b|\bmore\W*$",
    re.IGNORECASE,
)
_REQUEST_WORDS = re.compile(
    r"\b(?:show|give|tell|say|put|go|please|just|bit|more|another|words|terms|english)\b", re.I
)
# Such a requirement is context for the question, not an instruction for the answer.
_PREMISE = re.compile(r"\W*(?:assume|note that|remember|(?:keep|bear) in mind|we)\b", re.IGNORECASE)
_PROPER_NAME = re.compile(r"(?<=[a-z,] )[A-Z]\w+(?: [A-Z]\w+)*|^[A-Z]\w+(?: [A-Z]\w+)+")


@dataclass(frozen=True, slots=True)
class ChatQuery:
    """`question` is the message without its requirements. `text` adds a follow-up's context."""

    question: str
    text: str
    intent: Intent
    topic: str
    may_change_topic: bool = False

    @property
    def is_follow_up(self) -> bool:
        return self.text != self.question


def rewrite_query(message: str, turns: Sequence[Turn]) -> ChatQuery | None:
    """Return the query for `message`, or None if it is not a question about the documents."""
    text = _strip_requirements(message, keep_premises=False)
    if is_small_talk(text) or _CHAT_REFERENCE.search("".join(extract_user_sentences(text)[-1:])):
        return None
    question = _strip_requirements(message)
    previous = next((turn for turn in reversed(turns) if turn.topic), None)
    has_anaphora, term_count = _ANAPHORA.search(question), _count_terms(question)
    if previous is None or not has_anaphora:
        intent = classify_question(question)
        has_subject = _EXPLICIT_SUBJECT.search(question) or term_count > _MAX_FOLLOW_UP_TERMS
        if previous is None or has_subject or intent.needs_full_text:
            return ChatQuery(question, question, intent, topic=question)
    # "When was she appointed?" may refer to a name that occurs only in the response.
    names = _PROPER_NAME.findall(previous.response if previous.is_complete else "")[:_MAX_NAMES]
    context = dict.fromkeys([previous.topic, _strip_requirements(previous.question), *names])
    # A single term, as in "How quickly?", retrieves nothing useful without the context.
    may_change_topic = term_count > (0 if _TOPIC_SHIFT.match(question) else 1)
    # "What is the maximum fine?" may have changed the topic, so later follow-ups continue it.
    topic = question if may_change_topic and not has_anaphora else previous.topic
    text = " ".join([*context, question])
    return ChatQuery(question, text, classify_question(text), topic, may_change_topic)


def asks_elaboration(message: str) -> bool:
    """Return whether `message` asks for an explanation or an example, which needs more room."""
    return _ELABORATION.search(message) is not None


def _count_terms(question: str) -> int:
    """Count the terms that may name a subject."""
    if asks_elaboration(question):
        question = _REQUEST_WORDS.sub(" ", _ELABORATION.sub(" ", question))
    language = select_language(split_words(question), STOP_WORDS)
    return len(set(extract_content_terms(question, language)))


def _is_question_like(requirement: str) -> bool:
    """Detect a pinned sentence that may be a question: "The buyer must keep records, right"."""
    words = split_words(requirement)
    return is_request(requirement) or ("must" in words and "you" not in words)


def _strip_requirements(message: str, *, keep_premises: bool = True) -> str:
    for requirement in requirements_in(message):
        if not (_is_question_like(requirement) or (keep_premises and _PREMISE.match(requirement))):
            message = message.replace(requirement, " ")
    return _truncate_middle(" ".join(message.split()))


def _truncate_middle(text: str) -> str:
    """Keep both ends of `text`, since a question precedes or follows pasted text."""
    half_chars = _MAX_QUERY_CHARS // 2
    return text if len(text) <= _MAX_QUERY_CHARS else f"{text[:half_chars]} {text[-half_chars:]}"


def select_evidence(
    planner: RequestPlanner, query: ChatQuery, available_tokens: int, may_sweep: bool = False
) -> RequestPlan:
    """Select passages that fit `available_tokens` with their labels. A follow-up is never swept."""
    if not query.may_change_topic:
        may_sweep &= not query.is_follow_up
        return planner.select_evidence(query.text, query.intent, available_tokens, may_sweep)

    def render(budget: Budget) -> Draft[RequestPlan]:
        plan = planner.select_evidence(query.text, query.intent, budget.tokens)
        if plan.left_out.passages:
            plan = _add_standalone_results(plan, query.question, planner)
        [tokens] = planner.client.model.counter.count_texts([format_passages(plan.passages)])
        return Draft(plan, tokens, tokens)

    # The added passages keep to the plan's budget, but their labels can exceed the limit.
    return fit_prompt(render, Budget(available_tokens, "window"), TokenLimits(available_tokens, 0))


def _add_standalone_results(
    plan: RequestPlan, question: str, planner: RequestPlanner
) -> RequestPlan:
    """Rank the results for `question` alone after the top passage of `plan`, within its budget."""
    if not (standalone_tokens := int(plan.budget.tokens * _STANDALONE_FRACTION)):
        return plan
    counter = planner.client.model.counter
    standalone = planner.snapshot.retrieve(question, standalone_tokens, counter).passages
    ranked = sorted(plan.passages, key=lambda passage: -passage.score)
    selected: dict[Passage, int] = {}
    for passage in [*ranked[:1], *standalone, *ranked[1:]]:
        overlapping = list(filter(passage.has_overlap, selected))
        merged = _merge_passages([passage, *overlapping], planner.snapshot)
        candidate = {p: tokens for p, tokens in selected.items() if p not in overlapping}
        [candidate[merged]] = counter.count_texts([merged.text])
        if sum(candidate.values()) <= plan.budget.tokens:
            selected = candidate
    tokens = sum(selected.values())
    omitted_tokens = max(0, plan.left_out.tokens + plan.evidence_tokens - tokens)
    return replace(
        plan,
        passages=order_passages(list(selected), plan.order),
        evidence_tokens=tokens,
        left_out=OmittedCounts(plan.left_out.passages, omitted_tokens),
    )


def _merge_passages(passages: Sequence[Passage], snapshot: CorpusSnapshot) -> Passage:
    first = passages[0]
    if len(passages) == 1:
        return first
    start, end = min(p.start for p in passages), max(p.end for p in passages)
    merged = snapshot.get_passage(first.source, start, end)
    if not all(passage.text in merged.text for passage in passages):
        return first  # The document was replaced in the meantime.
    linked = next((passage for passage in passages if passage.why or passage.validity), first)
    location = {key: getattr(merged, key) for key in _LOCATION_FIELDS}
    return replace(linked, score=max(passage.score for passage in passages), **location)
