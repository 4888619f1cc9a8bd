"""Sample generators of the tasks that combine facts: aggregation and multi-hop tracing."""

import heapq
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice
from math import pi
from string import ascii_uppercase

from leadline.probe.task import Draw, Fact, Question, Sample
from leadline.text.filler import parse_word_list
from leadline.text.numerals import SMALL_NUMBER_WORDS

_NUMBER_WORDS = SMALL_NUMBER_WORDS[:10]
_COUNTED_KEYS = 5
_COMMON_WORDS = 10
RARE_WORDS_PER_BLOCK = 40
_ZIPF_RANKS = 2_000
_LIST_COUNT = 3
_ITEMS_PER_LIST = 8
_LOCATIONS = parse_word_list("attic cellar garden hallway kitchen pantry")
_OBJECTS = parse_word_list(
    """basket blanket bottle bucket candle compass cushion drum hammer helmet kettle ladder lantern
    mirror parcel pillow rope saddle shovel suitcase teapot trumpet umbrella whistle"""
)
_CHAIN_COUNT = 3
_VARIABLES_PER_CHAIN = 5


def generate_counting_sample(draw: Draw) -> Sample:
    names = draw.names()
    rivals = {
        form: "another count" for n, word in enumerate(_NUMBER_WORDS) for form in (f"{n}", word)
    }
    del rivals["one"]  # It is more often a pronoun.
    questions = []
    for key in islice(draw.keys(), _COUNTED_KEYS):
        visitor_count = draw.randint(2, 6)
        facts = [
            Fact(f"{next(names)} visited the {key}.", depth) for depth in draw.spread(visitor_count)
        ]
        expected = [[str(visitor_count), _NUMBER_WORDS[visitor_count]]]
        text = f"How many people visited the {key}?"
        questions.append(Question(text, expected, facts, None, rivals))
    return Sample(questions)


def _generate_pseudowords(draw: Draw) -> Iterator[str]:
    """Yield distinct words of six letters, or of eight after the first 100,000."""
    seen: set[str] = set()
    while True:
        syllables = range(3 if len(seen) < 100_000 else 4)
        word = "".join(draw.choice("bdfgklmnprstvz") + draw.choice("aeiou") for _ in syllables)
        if word not in seen:
            seen.add(word)
            yield word


def generate_common_words_sample(draw: Draw) -> Sample:
    words = _generate_pseudowords(draw)
    common = list(islice(words, _COMMON_WORDS))
    rare = list(islice(words, RARE_WORDS_PER_BLOCK))
    common_frequency, rare_frequency = (30, 3) if draw.length >= 4096 else (6, 1)

    def generate_filler(block: list[str]) -> Iterator[str]:
        while True:
            yield from draw.shuffled(block * rare_frequency)
            block = list(islice(words, RARE_WORDS_PER_BLOCK))

    facts = [Fact(word, depth) for word in common for depth in draw.spread(common_frequency)]
    text = f"What are the {_COMMON_WORDS} most common words in the list?"
    rivals = dict.fromkeys(rare, "a rare word")
    return Sample(
        [Question(text, [[word] for word in common], facts, None, rivals)], generate_filler(rare)
    )


def generate_frequent_words_sample(draw: Draw) -> Sample:
    """Generate Zipf filler: in any prefix, rank k has frequency k^-2 / zeta(2), within one word."""
    words = ["...", *islice(_generate_pseudowords(draw), _ZIPF_RANKS - 1)]

    def iter_positions(rank: int, word: str) -> Iterator[tuple[float, str]]:
        return (
            ((occurrence + draw.random()) * rank**2 * pi**2 / 6, word) for occurrence in count()
        )

    merged = heapq.merge(*(iter_positions(rank, word) for rank, word in enumerate(words, 1)))
    text = "Ignoring the dots, what are the three most frequent words in the text?"
    facts = [Fact(word, draw.random()) for word in words[1:4]]
    rivals = dict.fromkeys(words[4:100], "a rarer word")
    question = Question(text, [[word] for word in words[1:4]], facts, None, rivals)
    return Sample([question], (word for _, word in merged))


def generate_coverage_sample(draw: Draw) -> Sample:
    names = draw.names()
    questions = []
    for key in islice(draw.keys(), _LIST_COUNT):
        donors = list(islice(names, _ITEMS_PER_LIST))
        facts = [
            Fact(f"{name} gave money to the {key}.", depth)
            for name, depth in zip(donors, draw.spread(_ITEMS_PER_LIST), strict=True)
        ]
        text = f"Who gave money to the {key}? Name everyone."
        questions.append(Question(text, [[name] for name in donors], facts, None))
    return Sample(questions)


def generate_multi_fact_sample(draw: Draw) -> Sample:
    names, items = draw.names(), iter(draw.shuffled(_OBJECTS))
    questions = []
    for depth in draw.depths:
        name, item, (first, last) = next(names), next(items), draw.sample(_LOCATIONS, 2)
        entered, lifted = sorted(depth * draw.random() - 1e-6 for _ in range(2))
        facts = [
            Fact(f"{name} went on to the {last}.", depth),
            Fact(f"{name} entered the {first}.", entered),
            Fact(f"{name} picked up the {item} and kept it.", lifted),
        ]
        distractors = dict.fromkeys(_LOCATIONS, "another room") | {first: "the earlier room"}
        questions.append(Question(f"Where is the {item} now?", [[last]], facts, depth, distractors))
    return Sample(questions)


def generate_two_hop_sample(draw: Draw) -> Sample:
    """Generate pairs of facts joined by a name. The one with the answer is at the given depth."""
    names, keys = draw.names(), draw.keys()
    questions = []
    for depth in draw.depths:
        name, key, badge = next(names), next(keys), draw.number()
        facts = [
            Fact(f"{name}'s badge number is {badge}.", depth),
            Fact(f"The keeper of the {key} is {name}.", draw.random()),
        ]
        text = f"What is the badge number of the keeper of the {key}?"
        questions.append(Question(text, [[badge]], facts, depth))
    if len(questions) == 1:  # With a single badge number, no hop would be needed.
        [only], badge = questions, draw.number()
        distractor = Fact(f"{next(names)}'s badge number is {badge}.", draw.random())
        rivals = {badge: "another person's number"}
        return Sample([replace(only, facts=[*only.facts, distractor], rivals=rivals)])
    return Sample(questions)


def generate_chain_question(draw: Draw) -> Question:
    value = draw.number(5)
    names = ["".join(draw.choices(ascii_uppercase, k=5)) for _ in range(_VARIABLES_PER_CHAIN)]
    sources = [value, *(f"VAR {name}" for name in names)]
    assignments = zip(names, sources, draw.spread(_VARIABLES_PER_CHAIN), strict=False)
    facts = [Fact(f"VAR {name} = {source}.", depth) for name, source, depth in assignments]
    text = f"Which {_VARIABLES_PER_CHAIN} variables have the value {value}?"
    return Question(text, [[name] for name in names], facts, None)


def generate_variable_tracking_sample(draw: Draw) -> Sample:
    return Sample([generate_chain_question(draw) for _ in range(_CHAIN_COUNT)])
