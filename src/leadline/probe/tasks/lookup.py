"""Sample generators of the tasks that look up facts, including RULER's."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from typing import Literal

from leadline.probe.task import Draw, Fact, Question, Sample
from leadline.text.filler import NAMES, generate_sentences

_MULTI_NEEDLE_COUNT = 4
_ASSOCIATIONS = (
    ("tuned the violin before going on stage", "is a musician"),
    ("filled a cavity in a patient's molar", "is a dentist"),
    ("landed the airliner in thick fog", "is a pilot"),
    ("took the loaves out of the oven at dawn", "is a baker"),
    ("cross-examined the witness all afternoon", "is a lawyer"),
    ("unblocked a sink and replaced its leaking pipe", "is a plumber"),
    ("graded the pupils' homework", "is a teacher"),
    ("milked the cows and ploughed the top field", "is a farmer"),
    ("trimmed a customer's beard and sideburns", "is a barber"),
    ("hemmed a client's trousers", "is a tailor"),
    ("climbed the Eiffel Tower last year", "has been to France"),
    ("watched the sunrise from Mount Fuji", "has been to Japan"),
    ("rode a camel past the pyramids of Giza", "has been to Egypt"),
    ("took a gondola through Venice", "has been to Italy"),
    ("photographed the Taj Mahal", "has been to India"),
    ("walked the ruins of Machu Picchu", "has been to Peru"),
    ("never eats meat or fish", "is a vegetarian"),
    ("is expecting a baby in the summer", "is pregnant"),
    ("bought a collar and a leash for the puppy", "owns a dog"),
    ("lay awake all night yet again", "has insomnia"),
    ("sacrificed a rook to force checkmate", "plays chess"),
    ("collected honey from the hives", "keeps bees"),
    ("swam thirty laps before breakfast", "uses a pool"),
    ("orbited the Earth for half a year", "is an astronaut"),
)
NOISE_SENTENCES = (
    "The tide comes in.",
    "The tide goes out.",
    "The sand is wet.",
    "The gulls fly past.",
    "So the day goes.",
)


def _build_code_fact(key: str, code: str, depth: float) -> Fact:
    return Fact(f"The code for the {key} is {code}.", depth)


def generate_needle_sample(draw: Draw, distractor_count: int = 0) -> Sample:
    """Generate one code per depth, each with `distractor_count` keys that share its noun."""
    questions = []
    keys = list(draw.keys())
    for key, depth in zip(keys, draw.depths, strict=False):
        code = draw.number()
        similar_keys = [x for x in keys if x.split()[1] == key.split()[1] and x != key]
        others = {draw.number(): other for other in draw.sample(similar_keys, distractor_count)}
        facts = [_build_code_fact(key, code, depth)]
        facts += [_build_code_fact(other, value, draw.random()) for value, other in others.items()]
        rivals = dict.fromkeys(others, "a similar key's code")
        text = f"What is the code for the {key}?"
        questions.append(Question(text, [[code]], facts, depth, rivals))
    return Sample(questions)


def generate_multi_value_sample(draw: Draw) -> Sample:
    questions = []
    for key, depth in zip(draw.keys(), draw.depths, strict=False):
        codes = [draw.number() for _ in range(_MULTI_NEEDLE_COUNT)]
        depths = [depth, *draw.spread(_MULTI_NEEDLE_COUNT - 1)]
        facts = [
            Fact(f"One of the codes for the {key} is {code}.", fact_depth)
            for code, fact_depth in zip(codes, depths, strict=True)
        ]
        text = f"What are all the codes for the {key}?"
        questions.append(Question(text, [[code] for code in codes], facts, depth))
    return Sample(questions)


def generate_multi_query_sample(draw: Draw) -> Sample:
    questions = []
    keys = draw.keys()
    for depth in draw.depths:
        depths = depth, *draw.spread(_MULTI_NEEDLE_COUNT - 1)
        queries = [(next(keys), draw.number(), fact_depth) for fact_depth in depths]
        *others, last = draw.shuffled(f"the {key}" for key, _, _ in queries)
        text = f"What are the codes for {', '.join(others)} and {last}?"
        facts = [_build_code_fact(*entry) for entry in queries]
        questions.append(Question(text, [[code] for _, code, _ in queries], facts, depth))
    return Sample(questions)


def generate_key_value_sample(draw: Draw) -> Sample:
    questions = []
    for depth in draw.depths:
        key, value = draw.uuid(), draw.uuid()
        fact = Fact(f'"{key}": "{value}",', depth)
        questions.append(Question(f'What is the value of "{key}"?', [[value]], [fact], depth))
    return Sample(questions, iter(lambda: f'"{draw.uuid()}": "{draw.uuid()}",', None))


def generate_lookalike_sample(draw: Draw) -> Sample:
    questions = []
    for key, depth in zip(draw.keys(), draw.depths, strict=False):
        fee, older, deposit, annex = (draw.number() for _ in range(4))
        facts = [
            Fact(f"The fee for the {key} is now {fee} dollars.", depth),
            Fact(f"Under the old terms, the fee for the {key} was {older} dollars.", draw.random()),
        ]
        distractors = {older: "the older version"}
        if draw.random() < 0.5:
            facts.append(Fact(f"The deposit for the {key} is {deposit} dollars.", draw.random()))
            distractors[deposit] = "another attribute of the same thing"
        else:
            facts.append(Fact(f"The fee for the {key}'s annex is {annex} dollars.", draw.random()))
            distractors[annex] = "the same attribute of another thing"
        text = f"What is the fee for the {key} now?"
        questions.append(Question(text, [[fee]], facts, depth, distractors))
    return Sample(questions)


def generate_no_overlap_sample(draw: Draw) -> Sample:
    """Generate questions that share no content word with their facts."""
    names, associations = draw.names(), iter(draw.shuffled(_ASSOCIATIONS))
    questions = []
    for depth in draw.depths:
        name, (action, trait) = next(names), next(associations)
        questions.append(
            Question(f"Who {trait}?", [[name]], [Fact(f"{name} {action}.", depth)], depth)
        )
    return Sample(questions)


@dataclass(frozen=True, slots=True)
class _Entry:
    """An encyclopedia paragraph about a fictitious building."""

    key: str
    year: str
    text: str


def _generate_entry(draw: Draw, key: str, last_sentence: str = "") -> _Entry:
    year, sentences = str(draw.randrange(1200, 2000)), generate_sentences(draw)
    text = (
        f"The {key} was founded by {draw.choice(NAMES)} and opened in {year}. {next(sentences)} "
        f"It receives about {draw.randrange(20, 900)} visitors a week. "
        f"{last_sentence or next(sentences)}"
    )
    return _Entry(key, year, text)


def _generate_distractors(draw: Draw, keys: Iterator[str], years: set[str]) -> Iterator[str]:
    """Yield entries for `keys` indefinitely, except those whose year is in `years`."""
    entries = (_generate_entry(draw, key) for key in cycle(keys))
    return (other.text for other in entries if other.year not in years)


def _build_year_question(gold: _Entry, depth: float) -> Question:
    text = f"In what year did the {gold.key} open?"
    return Question(text, [[gold.year]], [Fact(gold.text, depth)], depth)


def generate_multi_document_sample(draw: Draw) -> Sample:
    keys = draw.keys()
    golds = [_generate_entry(draw, key) for key in islice(keys, len(draw.depths))]
    questions = list(map(_build_year_question, golds, draw.depths, strict=False))
    return Sample(questions, _generate_distractors(draw, keys, {gold.year for gold in golds}))


def _generate_ruler_sample(
    draw: Draw,
    haystack: Literal["noise", "essay", "needles"],
    *,
    uuid_keys: bool = False,
    uuid_values: bool = False,
    keys: int = 1,
    values: int = 1,
    queries: int = 1,
) -> Sample:
    names: Iterator[str] = iter(draw.uuid, None) if uuid_keys else draw.keys()
    generate_value = draw.uuid if uuid_values else partial(draw.number, 7)
    [depth] = draw.dealt(draw.depths, 1)
    pairs = [(key, generate_value()) for key in islice(names, keys) for _ in range(values)]
    facts = [_build_code_fact(*x, draw.random() if i else depth) for i, x in enumerate(pairs)]
    queried, others = pairs[: queries * values], pairs[queries * values :]
    subjects = " and the ".join(dict.fromkeys(key for key, _ in queried))
    text = f"What {'are all the codes' if len(queried) > 1 else 'is the code'} for the {subjects}?"
    rivals = {value: "another key's code" for _, value in others}
    needles = (_build_code_fact(key, generate_value(), 0).text for key in cycle(names))
    filler = {"noise": cycle(NOISE_SENTENCES), "essay": None, "needles": needles}[haystack]
    return Sample([Question(text, [[value] for _, value in queried], facts, depth, rivals)], filler)


def _generate_single_hop_sample(draw: Draw) -> Sample:
    keys = draw.keys()
    gold, [depth] = _generate_entry(draw, next(keys)), draw.dealt(draw.depths, 1)
    return Sample(
        [_build_year_question(gold, depth)], _generate_distractors(draw, keys, {gold.year})
    )


def _generate_two_hop_sample(draw: Draw) -> Sample:
    keys = draw.keys()
    gold, [depth] = _generate_entry(draw, next(keys)), draw.dealt(draw.depths, 1)
    bridge = _generate_entry(draw, next(keys), f"It stands opposite the {gold.key}.")
    text = f"In what year did the place opposite the {bridge.key} open?"
    facts = [Fact(gold.text, depth), Fact(bridge.text, draw.random())]
    question = Question(
        text, [[gold.year]], facts, depth, {bridge.year: "the first passage's year"}
    )
    return Sample([question], _generate_distractors(draw, keys, {gold.year}))


RULER_QA_GENERATORS = (_generate_single_hop_sample, _generate_two_hop_sample)
RULER_NEEDLE_GENERATORS = {
    "single-1": partial(_generate_ruler_sample, haystack="noise"),
    "single-2": partial(_generate_ruler_sample, haystack="essay"),
    "single-3": partial(_generate_ruler_sample, haystack="essay", uuid_values=True),
    "multikey-1": partial(_generate_ruler_sample, haystack="essay", keys=4),
    "multikey-2": partial(_generate_ruler_sample, haystack="needles"),
    "multikey-3": partial(
        _generate_ruler_sample, haystack="needles", uuid_keys=True, uuid_values=True
    ),
    "multivalue": partial(_generate_ruler_sample, haystack="essay", values=4),
    "multiquery": partial(_generate_ruler_sample, haystack="essay", keys=4, queries=4),
}
