"""Filler text for synthetic prompts: generated prose, or sentences of the user's documents."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from random import Random

from leadline.core.document import Document
from leadline.text.matching import contains_value, normalize_answer
from leadline.text.segmentation import find_chunk_spans

# Filler starts at a random offset within this many characters, which exceed any window.
_MAX_FILLER_CHARS = 20_000_000


def parse_word_list(text: str, separator: str | None = None) -> tuple[str, ...]:
    return tuple(" ".join(word.split()) for word in text.split(separator))


# Vocabulary for facts. It is disjoint from that of the generated filler below.
ADJECTIVES = parse_word_list(
    """amber ancient bitter black blue brave bright bronze broken calm copper crimson crooked
    distant dusty eastern empty frozen gentle giant golden green hidden hollow iron ivory lonely
    lucky marble misty narrow northern orange painted purple quiet rapid round royal rusty secret
    silent silver southern stormy sunny velvet wooden"""
)
NOUNS = parse_word_list(
    """abbey archive bakery barn beacon bridge cabin canal castle chapel cottage dock factory ferry
    forge fountain gallery gate greenhouse harbor hangar hotel inn kiln laboratory library
    lighthouse lodge market mill mine museum observatory orchard palace pier quarry ranch
    reservoir school stable station temple theater tower tunnel vault workshop"""
)
NAMES = parse_word_list(
    """Aaron Agnes Alice Amir Anton Beatrice Boris Bruno Camila Carlos Clara Daniel Diego Dora Edgar
    Elena Emil Esther Farid Felix Fiona Gloria Gustav Hannah Hassan Hugo Ingrid Irene Ivan Jasper
    Jonas Julia Karim Kenji Laura Leon Lucia Magnus Marta Mateo Nadia Nora Olga Omar Oscar Pablo
    Paula Priya Quentin Rafael Rosa Ruth Samir Sofia Stefan Tessa Tomas Ursula Vera Victor Walter
    Xavier Yusuf Zara"""
)

_SUBJECTS = parse_word_list(
    """the committee, a visiting surveyor, the older residents, the night staff, several neighbours,
    the council, a passing traveller, the new tenants, most of the volunteers, the local newspaper,
    an apprentice, the trustees, some of the children, the regional office, a retired clerk, the
    younger members, nobody in particular, the owners, a small delegation, the organisers""",
    ",",
)
_VERBS = parse_word_list(
    """discussed, complained about, looked into, wrote at length about, paid little attention to,
    argued over, asked about, made plans for, grew tired of, spoke warmly of, took notes on,
    worried about, had forgotten about, reported on, changed their minds about, read about""",
    ",",
)
_OBJECTS = parse_word_list(
    """the state of the roads, the price of firewood, the coming harvest, the repairs to the roof,
    the late arrival of spring, the noise from the square, the shortage of paper, the new timetable,
    the colour of the fences, the yearly fair, the level of the river, the cost of heating, the
    planting of hedges, the quality of the flour, the plans for a footpath, the evening lectures,
    the drainage of the lower fields, the habits of the swallows, the wording of the notice""",
    ",",
)
_TIME_PHRASES = parse_word_list(
    """Later that week, In the autumn, After a long pause, Before the rains came, As usual, Towards
    evening, For much of the winter, Soon afterwards, In those days, By the end of the month, Early
    the next morning, From time to time, During the holidays, Against all advice""",
    ",",
)
_TRAILING_CLAUSES = parse_word_list(
    """although nothing was decided, and the matter was left there, while the weather held, because
    little else was happening, but opinions remained divided, which surprised very few people, until
    it grew too dark to go on, and then went home, though not for long, as had been the custom""",
    ",",
)


def generate_sentences(random: Random) -> Iterator[str]:
    """Yield random sentences indefinitely. None contains a name or a number."""
    while True:
        sentence = " ".join(random.choice(part) for part in (_SUBJECTS, _VERBS, _OBJECTS))
        if random.random() < 0.5:
            sentence = f"{random.choice(_TIME_PHRASES)}, {sentence}"
        if random.random() < 0.5:
            sentence = f"{sentence}, {random.choice(_TRAILING_CLAUSES)}"
        yield f"{sentence[0].upper()}{sentence[1:]}."


def generate_paragraphs(random: Random) -> Iterator[str]:
    sentences = generate_sentences(random)
    while True:
        yield " ".join(next(sentences) for _ in range(5))


def iter_filler_excerpts(
    units: Sequence[str], random: Random, answers: Iterable[str]
) -> Iterator[str]:
    """Yield `units` once, cyclically from a random index, except those that contain an answer."""
    normalized_answers = [normalize_answer(answer) for answer in answers]
    start = random.randrange(len(units)) if units else 0
    for index in chain(range(start, len(units)), range(start)):
        text = normalize_answer(units[index])
        if not any(contains_value(text, answer) for answer in normalized_answers):
            yield units[index]


def extract_filler_sentences(documents: Iterable[Document]) -> list[str]:
    sentences: list[str] = []
    remaining_chars = _MAX_FILLER_CHARS
    for document in documents:
        text = document.text[:remaining_chars]
        sentences += (" ".join(text[start:end].split()) for start, end in find_chunk_spans(text))
        if (remaining_chars := remaining_chars - len(text)) <= 0:
            break
    return sentences


def compute_digest(texts: Iterable[str]) -> str:
    """Return a 12-digit hash of `texts`, which identifies them in a stored run."""
    return hashlib.sha256("\0".join(texts).encode(errors="replace")).hexdigest()[:12]
