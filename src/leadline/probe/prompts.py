"""Build the prompts of one haystack: filler with facts at given depths, fitted to a length.

Each prompt is at most 1% shorter than its target.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, count, islice
from math import log
from operator import itemgetter
from random import Random

from leadline.context.formatting import (
    PASSAGE_ORDERS,
    PassageOrder,
    format_passages,
    order_passages,
)
from leadline.core.document import Passage
from leadline.core.errors import TooLongError
from leadline.core.model import Model, Prompt, TextCounter
from leadline.probe import arms
from leadline.probe.scoring import collect_distractors, list_accepted_forms
from leadline.probe.task import Fact, Question, Sample, Style, Task
from leadline.text.filler import (
    generate_paragraphs,
    generate_sentences,
    iter_filler_excerpts,
    parse_word_list,
)
from leadline.text.matching import contains_value, normalize_answer
from leadline.text.terms import extract_content_terms

CONTROL_LENGTH = 0
"""The sentinel length of the short control prompt."""

_MAX_FIT_ITERATIONS = 12
# The approximate fraction of a prompt taken by passage labels, and the size of one label.
_LABEL_FRACTION = 0.06
_LABEL_TOKENS = 12
_MAX_EVIDENCE_FRACTION = 0.6
# Longest first. They pad a prompt to its target length.
_PADDING_SENTENCES = parse_word_list(
    """The rest of the day went by without any news.|The wind dropped towards the evening.|The days
    grew shorter.|Little else changed.|Time passed.|Indeed.""",
    "|",
)
_PASSAGE_TOKENS = 100
_TOKENIZE_BATCH_SIZE = 64


@dataclass(frozen=True, slots=True)
class HaystackUnit:
    """A sentence, line or paragraph. Facts are inserted only between units."""

    text: str
    tokens: int
    fact: Fact | None = None


class FillerStream:
    """A stream of filler units, tokenized lazily."""

    def __init__(self, texts: Iterator[str], counter: TextCounter) -> None:
        self._texts, self._counter = texts, counter
        self._units: list[HaystackUnit] = []
        self._cumulative_tokens = [0]
        self._padding_units = self.build_units(_PADDING_SENTENCES)

    def build_units(self, texts: Sequence[str]) -> list[HaystackUnit]:
        counts = self._counter.count_texts([f" {text}" for text in texts])
        return [HaystackUnit(text, max(1, n)) for text, n in zip(texts, counts, strict=True)]

    def take_units(self, unit_count: int) -> list[HaystackUnit]:
        while len(self._units) < unit_count:
            self._read_batch()
        return self._units[:unit_count]

    def take_tokens(self, budget_tokens: int) -> list[HaystackUnit]:
        """Return the first units that fit `budget_tokens`, and padding for the remainder."""
        while self._cumulative_tokens[-1] <= budget_tokens:
            self._read_batch()
        end = bisect_right(self._cumulative_tokens, budget_tokens) - 1
        units = self._units[:end]
        padding = self.build_padding(budget_tokens - self._cumulative_tokens[end])
        if padding.text:
            units.insert(end // 2, padding)
        return units

    def build_padding(self, budget_tokens: int) -> HaystackUnit:
        texts: list[str] = []
        remaining_tokens = budget_tokens
        while candidates := [x for x in self._padding_units if x.tokens <= remaining_tokens]:
            unit = candidates[len(texts) % len(candidates)]
            texts.append(unit.text)
            remaining_tokens -= unit.tokens
        return HaystackUnit(" ".join(texts), budget_tokens - remaining_tokens)

    def _read_batch(self) -> None:
        for unit in self.build_units(list(islice(self._texts, _TOKENIZE_BATCH_SIZE))):
            self._units.append(unit)
            self._cumulative_tokens.append(self._cumulative_tokens[-1] + unit.tokens)


class Haystack:
    def __init__(
        self, facts: Sequence[HaystackUnit], filler: Sequence[HaystackUnit], style: Style
    ) -> None:
        self._blocks = _group_blocks(_insert_facts(facts, filler), style)
        self.passages: list[Passage] = []
        numbers = count(1)
        for index, block in enumerate(self._blocks):
            texts = [unit.text for unit in block]
            if style == "numbered":
                texts = [f"{next(numbers)}. {text}" for text in texts]
            text = ("\n" if style == "lines" else " ").join(texts)
            self.passages.append(Passage("", index, index, None, None, None, text))

    def sort_passages(self, question: str, order: PassageOrder) -> None:
        """Rank the passages by term overlap with `question`, then arrange them in `order`."""
        term_sets = [_get_terms(passage.text) for passage in self.passages]
        scores = score_term_overlap(_get_terms(question), term_sets)
        self.passages = order_passages(sorted(self.passages, key=lambda p: -scores[p.start]), order)

    def compute_depths(self) -> dict[Fact, float]:
        """Return, for each fact, the fraction of the other text that precedes it."""
        units = [unit for passage in self.passages for unit in self._blocks[passage.start]]
        total_tokens, before_tokens, depths = sum(unit.tokens for unit in units), 0, {}
        for unit in units:
            if unit.fact:
                depths[unit.fact] = round(before_tokens / max(1, total_tokens - unit.tokens), 4)
            before_tokens += unit.tokens
        return depths


def score_term_overlap(query_terms: Set[str], term_sets: Sequence[Set[str]]) -> list[float]:
    """Score each of `term_sets` by the summed IDF of the `query_terms` that it contains."""
    overlaps = [sorted(query_terms & terms) for terms in term_sets]
    frequency = Counter(term for terms in overlaps for term in terms)
    return [sum(log(1 + len(overlaps) / frequency[t]) for t in terms) for terms in overlaps]


@lru_cache(4096)
def _get_terms(text: str) -> frozenset[str]:
    return frozenset(extract_content_terms(text))


def _insert_facts(
    facts: Sequence[HaystackUnit], filler: Sequence[HaystackUnit]
) -> list[HaystackUnit]:
    """Insert each fact at the unit boundary nearest to its depth."""
    total_tokens = sum(unit.tokens for unit in (*facts, *filler))
    pending_facts = sorted(((f.fact.depth, f) for f in facts if f.fact), key=itemgetter(0))[::-1]
    units, offset_tokens = [], 0
    for unit in filler:
        while pending_facts:
            depth, fact = pending_facts[-1]
            if offset_tokens + unit.tokens / 2 < depth * (total_tokens - fact.tokens):
                break
            units.append(pending_facts.pop()[1])
            offset_tokens += fact.tokens
        units.append(unit)
        offset_tokens += unit.tokens
    return units + [fact for _, fact in reversed(pending_facts)]


def _group_blocks(units: Sequence[HaystackUnit], style: Style) -> list[list[HaystackUnit]]:
    blocks: list[list[HaystackUnit]] = []
    block_tokens = _PASSAGE_TOKENS
    for unit in units:
        if style == "passages" or block_tokens >= _PASSAGE_TOKENS:
            blocks.append([])
            block_tokens = 0
        blocks[-1].append(unit)
        block_tokens += unit.tokens
    return blocks


@dataclass(frozen=True, slots=True)
class ProbePrompt:
    """A question with its prompt. `question_index` is its index in the sample."""

    question_index: int
    question: Question
    prompt: Prompt
    prompt_tokens: int
    true_depth: float | None
    distractors: dict[str, str]


class ProbePromptBuilder:
    """`sentences` are the user's filler. Generated prose follows when they are exhausted."""

    def __init__(
        self, model: Model, task: Task, sample: Sample, seed: str, sentences: Sequence[str] = ()
    ) -> None:
        self._model, self._task, self._questions = model, task, sample.questions
        random = Random(seed)
        answers = list_accepted_forms(sample.questions)
        custom_filler = sample.filler or iter_filler_excerpts(sentences, random, answers)
        generate = generate_paragraphs if task.style == "passages" else generate_sentences
        self._filler = FillerStream(chain(custom_filler, generate(random)), model.counter)
        self._facts = list(map(self._build_fact_units, sample.questions))
        self._question_tokens = model.counter.count_texts([q.text for q in sample.questions])

    def build_prompts(self, arm: str, target_tokens: int) -> Iterator[ProbePrompt]:
        for group in self.group_questions(arm, target_tokens):
            batches = [group] if arm in arms.SHARED_PREFIX_ARMS else [[index] for index in group]
            for indices in batches:
                yield from self._build_group_prompts(indices, group, arm, target_tokens)

    def group_questions(self, arm: str, target_tokens: int) -> list[list[int]]:
        """Partition the question indices into groups that share one haystack."""
        indices = range(len(self._questions))
        if arm == arms.SINGLE or (self._task.stands_alone and target_tokens == CONTROL_LENGTH):
            return [[index] for index in indices]
        if not self._task.stands_alone:
            return [list(indices)]
        # Passages are large and may contain each other's answers, so they may need several groups.
        sizes = [sum(unit.tokens for unit in facts) for facts in self._facts]
        available_tokens = _MAX_EVIDENCE_FRACTION * target_tokens
        groups: list[list[int]] = [[] for _ in range(int(sum(sizes) // available_tokens) + 1)]
        for index in indices:
            first_group = index % len(groups)
            for group in (*groups[first_group:], *groups[:first_group]):
                fits = sum(sizes[member] for member in (*group, index)) <= available_tokens
                if not group or (fits and not any(self._has_conflict(index, m) for m in group)):
                    group.append(index)
                    break
            else:
                groups.append([index])
        return [group for group in groups if group]

    def _has_conflict(self, first: int, second: int) -> bool:
        one, other = self._questions[first], self._questions[second]
        return one.facts[0].text == other.facts[0].text or any(
            contains_value(normalize_answer(text.facts[0].text), normalize_answer(form))
            for text, answered in ((one, other), (other, one))
            for form in list_accepted_forms([answered])
        )

    def _build_fact_units(self, question: Question) -> list[HaystackUnit]:
        units = self._filler.build_units([fact.text for fact in question.facts])
        return [replace(unit, fact=fact) for unit, fact in zip(units, question.facts, strict=True)]

    def _build_group_prompts(
        self, indices: Sequence[int], group: Sequence[int], arm: str, target_tokens: int
    ) -> Iterator[ProbePrompt]:
        longest_index = max(indices, key=lambda index: self._question_tokens[index])
        facts = [unit for index in group for unit in self._facts[index]]
        haystack, prefix, tokens = self._fit_haystack(facts, longest_index, arm, target_tokens)
        base_tokens = tokens - self._question_tokens[longest_index]
        counts = {index: base_tokens + self._question_tokens[index] for index in indices}
        min_tokens = target_tokens - target_tokens // 100 + 1 + target_tokens // 2000
        is_short = {index: counts[index] < min_tokens for index in indices}
        # Padding for a shorter question goes at the end of the text, after the cached prefix.
        split_offset = prefix.rindex("\n</") if any(is_short.values()) else len(prefix)
        shared_prefix, depths = prefix[:split_offset], haystack.compute_depths()
        for index in indices:
            question = self._questions[index]
            padding = self._filler.build_padding(
                is_short[index] * (_subtract_margin(target_tokens) - counts[index])
            )
            prompt = self._build_prompt(index, arm, shared_prefix)
            tail = f" {padding.text}".rstrip() + prefix[split_offset:]
            yield ProbePrompt(
                index,
                question,
                replace(prompt, suffix=tail + prompt.suffix),
                counts[index] + padding.tokens,
                None if question.depth is None else depths.get(question.facts[0]),
                collect_distractors(question, [self._questions[member] for member in group]),
            )

    def _fit_haystack(
        self, facts: Sequence[HaystackUnit], index: int, arm: str, target_tokens: int
    ) -> tuple[Haystack, str, int]:
        """Search for the filler length that reaches `target_tokens`; return prefix and count."""

        def render(filler: Sequence[HaystackUnit]) -> tuple[Haystack, str, int]:
            haystack = Haystack([] if arm == arms.CLOSED_BOOK else facts, filler, self._task.style)
            if arm in PASSAGE_ORDERS[1:]:
                haystack.sort_passages(self._questions[index].text, arm)
            prefix = format_passages(haystack.passages)
            prompt = self._build_prompt(index, arm, prefix)
            # A provider's count costs a round trip, so request it only for long prompts.
            is_offline = not filler or target_tokens == CONTROL_LENGTH
            return haystack, prefix, self._model.count(prompt, offline=is_offline).tokens

        if target_tokens == CONTROL_LENGTH:
            return render(self._filler.take_units(self._task.control_units))
        best = render([])
        overhead_tokens, goal_tokens = best[2], _subtract_margin(target_tokens)
        if overhead_tokens > goal_tokens:
            raise build_too_short_error(self._task.name, target_tokens, overhead_tokens)
        slack_tokens = max(_LABEL_TOKENS, target_tokens // 250)
        filler_tokens = max(0, goal_tokens - slack_tokens // 4 - overhead_tokens)
        budget_tokens = int(filler_tokens * (1 - _LABEL_FRACTION))
        lower_tokens, upper_tokens = 0, 4 * target_tokens
        for _ in range(_MAX_FIT_ITERATIONS):
            if goal_tokens - best[2] <= slack_tokens:
                break
            *_, tokens = attempt = render(self._filler.take_tokens(budget_tokens))
            if tokens <= goal_tokens:
                best, lower_tokens = max(best, attempt, key=lambda fit: fit[2]), budget_tokens
            else:
                upper_tokens = budget_tokens
            budget_tokens = budget_tokens * filler_tokens // max(1, tokens - overhead_tokens)
            if not lower_tokens < budget_tokens < upper_tokens:
                budget_tokens = (lower_tokens + upper_tokens) // 2
        return best

    def _build_prompt(self, index: int, arm: str, prefix: str) -> Prompt:
        template, question = arms.build_template(self._task, arm), self._questions[index].text
        if arm == arms.QUESTION_FIRST:
            prefix = f"{replace(template, task='').render_prompt(question, '').suffix}\n\n{prefix}"
        return template.render_prompt(question, prefix)


def _subtract_margin(target_tokens: int) -> int:
    """Leave a margin, since the token counts of parts do not sum exactly to the total."""
    return target_tokens - 1 - target_tokens // 1000


def build_too_short_error(task: str, length: int, min_tokens: int) -> TooLongError:
    return TooLongError(
        f"{task} needs a length of at least {min_tokens:,} tokens for its facts and "
        f"instructions, not {length:,}. Raise `lengths`, or use fewer `depths`.",
        needed_tokens=min_tokens,
        available_tokens=length,
    )
