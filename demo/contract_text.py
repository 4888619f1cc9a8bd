"""Generate the demo contract's text from the templates in wording/.

In a template, "#" opens a numbered heading, "##" a clause, "??" a clause that only some schedules
have, "-" an item and "|" a table row. {a|b} is a choice, <1-9> a number and $name a variable.
"""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from string import Template, ascii_lowercase
from typing import Literal

TEMPLATE_DIRECTORY = Path(__file__).parent / "wording"
SITES = (
    *("Aldermouth", "Brinkhaven", "Carrowgate", "Dunmarrow", "Eskerfield", "Fallowmere"),
    *("Glenharrow", "Hollinport", "Inverlade", "Kestrel Quay"),
)
_OPTIONAL_CLAUSE_PROBABILITY = 0.7


@dataclass(frozen=True, slots=True)
class Block:
    kind: Literal["schedule", "heading", "clause", "item", "row", "text"]
    text: str
    number: str = ""


def iter_contract_blocks() -> Iterator[Block]:
    rng = random.Random(0)
    yield from _iter_numbered_blocks("agreement", rng)
    services = [line.split(" | ") for line in _read_template("services")]
    for index, (service, things, task, upkeep, measure) in enumerate(services):
        other = (index + rng.randrange(1, len(services))) % len(services)
        yield Block("schedule", service, f"Schedule {index + 1}")
        yield from _iter_numbered_blocks(
            "schedule",
            rng,
            service=service,
            things=things,
            task=task,
            upkeep=upkeep,
            measure=measure,
            site=rng.choice(SITES),
            other=services[other][0],
            other_schedule=f"Schedule {other + 1}",
        )
    yield Block("schedule", "Special Conditions", f"Schedule {len(services) + 1}")
    yield from _iter_numbered_blocks("special", rng)
    for index, site in enumerate(SITES):
        yield Block("schedule", f"The {site} Site", f"Annex {index + 1}")
        yield from _iter_numbered_blocks("site", rng, site=site)


def _read_template(name: str) -> list[str]:
    return (TEMPLATE_DIRECTORY / f"{name}.txt").read_text(encoding="utf-8").splitlines()


def _iter_numbered_blocks(name: str, rng: random.Random, **values: str) -> Iterator[Block]:
    heading = clause = item = 0
    for line in _read_template(name):
        marker, _, text = _expand_template(line, rng, values).partition(" ")
        if marker == "#":
            heading, clause = heading + 1, 0
            yield Block("heading", text, f"{heading}.")
        elif marker == "##" or (marker == "??" and rng.random() < _OPTIONAL_CLAUSE_PROBABILITY):
            clause, item = clause + 1, 0
            yield Block("clause", text, f"{heading}.{clause}")
        elif marker == "-":
            item += 1
            yield Block("item", text, f"({ascii_lowercase[item - 1]})")
        elif marker == "|":
            yield Block("row", text[0].upper() + text[1:])
        elif marker != "??":
            yield Block("text", f"{marker} {text}")


def _sample_round_number(rng: random.Random, low: int, high: int) -> str:
    step = 1 if high - low < 20 else 5 if high < 500 else 10
    return f"{max(low, rng.randint(low, high) // step * step):,}"


def _expand_template(line: str, rng: random.Random, values: dict[str, str]) -> str:
    line = re.sub(r"\{(.*?)\}", lambda match: rng.choice(match[1].split("|")), line)
    line = re.sub(r"<(\d+)-(\d+)>", lambda m: _sample_round_number(rng, int(m[1]), int(m[2])), line)
    return Template(line).substitute(values)
