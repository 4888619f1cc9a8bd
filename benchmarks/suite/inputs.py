"""Generate deterministic inputs. Nothing in Leadline was tuned on them.

python -m benchmarks.suite.inputs KIND SIZE PATH calls `write_KIND(SIZE, PATH)`.
"""

import json
import os
import random
import sys
import textwrap
from functools import cache
from itertools import accumulate, count
from pathlib import Path

import leadline
from benchmarks.suite.jobs import TOKENIZER

_FILE_BYTES = 50_000
_LINES_PER_PAGE = 48


@cache
def _load_vocabulary():
    """Return words and cumulative Zipf weights. Token ids are in order of frequency."""
    backend = leadline.load_tokenizer(TOKENIZER).backend
    tokens = map(backend.id_to_token, range(backend.get_vocab_size()))
    words = [p[1:] for p in tokens if p[0] == "Ġ" and p[1:].isalpha() and p[1:].islower()]
    words = [word for word in words if word.isascii() and len(word) > 3]
    stop_words = "the of and to a in is that for shall be by with any or as not on this".split()  # noqa: SIM905
    words = stop_words + words
    return words, list(accumulate(1 / rank for rank in range(2, len(words) + 2)))


def generate_sentence(rng):
    words, weights = _load_vocabulary()
    return " ".join(rng.choices(words, cum_weights=weights, k=rng.randint(8, 30)))


def iter_paragraphs(rng):
    """Yield numbered clauses indefinitely; some define a term or cite another clause."""
    for section in count(1):
        yield f"{section}. {' '.join(generate_sentence(rng).split()[:3]).title()}"
        for clause in range(1, rng.randint(3, 8)):
            text = " ".join(
                f"{generate_sentence(rng).capitalize()}." for _ in range(rng.randint(2, 6))
            )
            if rng.random() < 0.2:
                text += f" This is subject to Section {rng.randint(1, section)}.1."
            if rng.random() < 0.05:
                term = rng.choice(_load_vocabulary()[0]).title()
                text += f' "{term}" means {generate_sentence(rng)}.'
            yield f"{section}.{clause} {text}"


def generate_prose(seed, length_bytes):
    parts = []
    for paragraph in iter_paragraphs(random.Random(seed)):
        parts.append(paragraph)
        if (length_bytes := length_bytes - len(paragraph) - 2) <= 0:
            break
    return "\n\n".join(parts)


def write_directory(kilobytes, path):
    file_count = max(1, kilobytes * 1000 // _FILE_BYTES)
    _write_files(path, file_count, kilobytes * 1000 // file_count)


def write_notes(file_count, path):
    _write_files(path, file_count, 400)


def _write_files(path, file_count, file_bytes):
    path.mkdir()
    for index in range(file_count):
        (path / f"{index:05}.txt").write_text(generate_prose(index, file_bytes))


def write_pdf(page_count, path):
    from tests.documents import samples

    texts = generate_prose(0, page_count * _LINES_PER_PAGE * 90).split("\n\n")
    lines = [line for text in texts for line in (*textwrap.wrap(text, 90), "")]
    starts = range(0, page_count * _LINES_PER_PAGE, _LINES_PER_PAGE)
    pages = [samples.build_lines(760, *lines[start : start + _LINES_PER_PAGE]) for start in starts]
    path.write_bytes(samples.build_pdf(*pages))


def write_questions(item_count, path):
    rng = random.Random("questions")
    topics = (rng.sample(_load_vocabulary()[0][50:3000], 3) for _ in range(item_count))
    path.write_text("".join(f"When is the {a} of the {b} {c}?\n" for a, b, c in topics))


def write_memo(claim_count, path):
    rng = random.Random(claim_count)
    path.write_text(" ".join(generate_sentence(rng) for _ in range(claim_count)))


def write_history(message_count, path):
    roles = ("user", "assistant")
    turns = [
        {"role": roles[n % 2], "content": generate_prose(n, 600)} for n in range(message_count - 1)
    ]
    path.write_text(json.dumps([{"role": "system", "content": "Be brief."}, *turns]))


def write_runs(trials, path):
    for name in ("first", "second"):
        options = {"lengths": [1024, 2048], "trials": trials, "save_profile": False}
        leadline.measure(load_served_model(), tasks=["needle"], out=path / name, **options)


def write_profiles(item_count, path):
    os.environ["LEADLINE_HOME"] = str(path)
    for index in range(item_count):
        leadline.measure(load_served_model(f"m{index}"), tasks=["needle"], lengths=[1024], trials=1)


def write_weights(window_tokens, path):
    from tests.engine.checkpoints import save_tiny_model

    save_tiny_model(path, max_position_embeddings=window_tokens)
    settings = json.loads((path / "tokenizer_config.json").read_text())
    template = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"
    settings |= {"chat_template": template, "model_max_length": window_tokens}
    (path / "tokenizer_config.json").write_text(json.dumps(settings))


def load_served_model(name="instant", window_tokens=131_072):
    url = os.environ["BENCH_SERVER"]
    return leadline.load_model(f"openai:{name}", base_url=url, window_tokens=window_tokens)


if __name__ == "__main__":
    kind, size, path = sys.argv[1:]
    globals()[f"write_{kind}"](int(size), Path(path))
