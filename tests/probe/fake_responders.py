"""Fake models that parse their prompt and have a configurable accuracy."""

import re
from random import Random

from tests.fakes import FakeModel


def get_question(prompt):
    return prompt.suffix.rsplit("Question: ", 1)[1]


def read_code(prompt):
    """Return the needle's code and its depth."""
    key = re.search(r"code for the (\w+ \w+)\?", get_question(prompt))[1]
    match = re.search(rf"The code for the {key} is (\d+)", prompt.prefix)
    return match[1], match.start() / len(prompt.prefix)


def create_needle_model(get_accuracy=lambda tokens, depth: 1.0, *, seed=0, **options):
    """Create a model that finds the needle with probability `get_accuracy(tokens, depth)`."""

    def build_response(prompt):
        code, depth = read_code(prompt)
        # About five characters make one token of the fake tokenizer.
        is_found = Random(f"{seed}/{code}/{len(prompt.prefix)}").random() < get_accuracy(
            len(prompt.prefix) / 5, depth
        )
        return f"The code is {code}." if is_found else "I cannot tell."

    return FakeModel(build_response, **options)


def create_collapsing_model(max_tokens, **options):
    return create_needle_model(lambda tokens, depth: float(tokens < max_tokens), **options)
