"""Check the labels against their sources: python -m benchmarks.data.validate DATA_DIRECTORY."""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from benchmarks.data.loading import Part, load_deals, load_filing_questions, load_replies

PARTS: tuple[Part, ...] = ("tuning", "test")
EXCERPT_LENGTH_RANGE = range(1_500, 4_001)


@cache
def read_pages(source: Path) -> list[str]:
    """Read the pages of the PDF `source` with pdftotext, collapsing whitespace."""
    output = subprocess.check_output(["pdftotext", "-layout", source, "-"], encoding="utf-8")
    return [" ".join(page.split()) for page in output.split("\f")]


def find_filing_errors(data_directory: Path, part: Part) -> Iterator[str]:
    """Yield an error for each figure that is absent from a labelled page."""
    for question in load_filing_questions(data_directory, part):
        for figure in question.figures:
            if not any(page.source in question.sources for page in figure.pages):
                yield f"{question.id}: a figure has no page in `sources`."
            for page in figure.pages:
                if page.printed_value not in read_pages(page.source)[page.page - 1]:
                    yield f"{question.id}: no figure on page {page.page} of {page.source.name}."


def find_deal_errors(part: Part) -> Iterator[str]:
    """Yield an error for each misplaced quote and each answer that its quotes do not contain."""
    for deal in load_deals(part):
        for question in deal.questions:
            for quote in (
                *question.quotes_in_force,
                *question.superseded_quotes,
                *question.draft_quotes,
            ):
                if quote.source.read_text("utf-8")[quote.start : quote.end] != quote.text:
                    yield f"{question.id}: the quote differs from {quote.source.name}."
            if question.answers in ((), ("yes",), ("no",)):
                continue
            text = " ".join(word for q in question.quotes_in_force for word in q.text.split())
            # Contracts write "sixty (60) days" for the answer "60 days".
            text = text.replace(")", "").lower()
            if not any(answer.lower() in text for answer in question.answers):
                yield f"{question.id}: no answer occurs in `quotes_in_force`."


def find_reply_errors(data_directory: Path, part: Part) -> Iterator[str]:
    """Yield an error for each excerpt whose length is outside `EXCERPT_LENGTH_RANGE`."""
    for reply in load_replies(data_directory, part):
        if len(reply.excerpt) not in EXCERPT_LENGTH_RANGE:
            yield f"{reply.id}: the excerpt has {len(reply.excerpt):,} characters."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    data_directory = parser.parse_args().data_directory
    errors: list[str] = []
    for part in PARTS:
        errors += find_filing_errors(data_directory, part)
        errors += find_deal_errors(part)
        errors += find_reply_errors(data_directory, part)
    print(*errors, f"{len(errors)} errors", sep="\n")
    sys.exit(bool(errors))


if __name__ == "__main__":
    main()
