"""Generated documents and helpers for the retrieval tests."""

import random

_SUBJECTS = ("The archive", "A surveyor", "Our harbour", "The northern depot", "Each orchard")
_VERBS = ("records", "inspects", "borders", "supplies", "measures", "overlooks")
_OBJECTS = ("timber", "granite", "barley", "lanterns", "copper", "meadows", "canals", "wool")


def generate_filler(sentences, seed=0):
    rng = random.Random(seed)
    return "".join(
        f"{rng.choice(_SUBJECTS)} {rng.choice(_VERBS)} {rng.choice(_OBJECTS)} and "
        f"{rng.choice(_OBJECTS)} in district {rng.randrange(100, 9999)}."
        + ("\n\n" if index % 5 == 4 else " ")
        for index in range(sentences)
    )


def build_haystack(fact, seed=0, sentences=150):
    return f"{generate_filler(sentences, seed)}{fact}\n\n{generate_filler(sentences, seed + 1000)}"


def build_contract(clauses, count=40):
    """Build sections 1 to `count`, with clauses .1 and .2; `clauses` replaces some by number."""
    parts = []
    for section in range(1, count + 1):
        parts.append(f"{section}. {_OBJECTS[section % 8].upper()} MATTERS")
        for number in (f"{section}.1", f"{section}.2"):
            parts.append(f"{number} {clauses.get(number) or generate_filler(3, number).strip()}")
    return "\n\n".join(parts) + "\n"


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def join_texts(passages):
    return " ".join(" ".join(passage.text.split()) for passage in passages)


def read_stored_bytes(home):
    return b"".join(file.read_bytes() for file in home.rglob("*") if file.is_file())
