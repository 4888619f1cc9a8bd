"""Measure how often text in 16 legacy encodings is decoded exactly, without `encoding`.

The samples are the translations in the system's gettext catalogs, and English messages with one
symbol. Catalogs are divided by name into a development split and a test split.

usage: python -m benchmarks.documents.decoding [--split dev|test]
"""

import argparse
import gettext
import random
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from leadline.core.errors import UnreadableError
from leadline.documents import read_document

LOCALE_DIRECTORY = Path("/usr/share/locale")
LANGUAGE_BY_ENCODING = {
    "cp1250": "pl",
    "iso8859-2": "cs",
    "cp1251": "ru",
    "koi8-r": "ru",
    "cp1252": "fr",
    "cp1253": "el",
    "cp1254": "tr",
    "cp1255": "he",
    "cp1256": "ar",
    "cp874": "th",
    "cp932": "ja",
    "euc-jp": "ja",
    "iso2022-jp": "ja",
    "gbk": "zh_CN",
    "big5": "zh_TW",
    "euc-kr": "ko",
}
SYMBOLS = ("£500", "€20", "25 °C", "§ 4", "½", "café", "Müller", "“a”", "– b", "©", "±3", "5 µm")
SAMPLE_CHARACTERS = (60, 2000)
SAMPLE_COUNT = 50


def iter_messages(language: str, split: str) -> Iterator[tuple[str, str]]:
    """Yield each English message of the catalogs in `split` with its translation."""
    for path in sorted(LOCALE_DIRECTORY.glob(f"{language}/LC_MESSAGES/*.mo")):
        is_test = zlib.crc32(path.name.encode()) % 2 == 0
        if is_test == (split == "test") and not path.name.startswith("iso"):
            with suppress(ValueError, LookupError), path.open("rb") as file:
                for key, text in gettext.GNUTranslations(file)._catalog.items():
                    if key and isinstance(key, str):
                        yield " ".join(key.split()), " ".join(text.split())


def build_sample(lines: list[str], length: int, rng: random.Random) -> str:
    sample = ""
    while len(sample) < length:
        sample += rng.choice(lines) + "\n"
    return sample[:length]


def count_outcomes(samples: list[str], encoding: str) -> list[int]:
    """Return the numbers of exact, garbled and refused `samples`."""
    counts = [0, 0, 0]
    for sample in samples:
        try:
            text = read_document("a.txt", sample.encode(encoding), outline=False).text
            counts[text != sample] += 1
        except UnreadableError:
            counts[2] += 1
    return counts


def iter_sample_sets(split: str, length: int) -> Iterator[tuple[str, str, list[str]]]:
    """Yield the name, encoding and samples of each row."""
    rng = random.Random(0)
    for encoding, language in LANGUAGE_BY_ENCODING.items():
        lines = [
            text
            for _, text in iter_messages(language, split)
            if not text[:30].isascii() and text.encode(encoding, "ignore").decode(encoding) == text
        ]
        yield encoding, encoding, [build_sample(lines, length, rng) for _ in range(SAMPLE_COUNT)]
    english = [key for key, _ in iter_messages("fr", split) if key.isascii() and key.isprintable()]
    texts = [build_sample(english, length, rng) for _ in range(SAMPLE_COUNT)]
    yield "English", "cp1252", [f"{text} {rng.choice(SYMBOLS)} ." for text in texts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    split = parser.parse_args().split
    for length in SAMPLE_CHARACTERS:
        print(f"{length} characters: exact/garbled/refused")
        rows, utf8_rows = [], []
        for name, encoding, samples in iter_sample_sets(split, length):
            counts = count_outcomes(samples, encoding)
            print(f"  {name} {'/'.join(map(str, counts))}", end="")
            if name == encoding:
                rows.append(counts)
                utf8_rows.append(count_outcomes(samples, "utf-8"))
        for name, table in (("\n  16 encodings", rows), ("  as UTF-8", utf8_rows)):
            print(name, "/".join(str(sum(column)) for column in zip(*table, strict=True)))
    data = "Die Gebühr beträgt 5 €.\n".encode() * 2_000_000
    start_s = time.process_time()
    read_document("a.txt", data, outline=False)
    print(f"UTF-8: {len(data) / 1e6 / (time.process_time() - start_s):,.0f} MB/s")


if __name__ == "__main__":
    main()
