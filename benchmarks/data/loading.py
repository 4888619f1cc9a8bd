"""Load the model-labelled evaluation sets. README.md describes their method and format."""

import gzip
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

type Part = Literal["tuning", "test"]

SETS_DIRECTORY = Path(__file__).resolve().parent


@dataclass(frozen=True, slots=True)
class EvidencePage:
    source: Path
    page: int  # physical, 1-based
    printed_value: str  # the figure as this page prints it, which may be rounded


@dataclass(frozen=True, slots=True)
class Figure:
    """A value that an answer needs. Any one of `pages` provides it."""

    value: str
    pages: tuple[EvidencePage, ...]


@dataclass(frozen=True, slots=True)
class FilingQuestion:
    id: str
    question: str
    kind: str
    sources: tuple[Path, ...]
    figures: tuple[Figure, ...]
    answers: tuple[str, ...]  # empty if unanswerable


@dataclass(frozen=True, slots=True)
class Quote:
    """`text` equals characters `start` to `end` of the file `source`."""

    source: Path
    start: int
    end: int
    text: str


@dataclass(frozen=True, slots=True)
class DealQuestion:
    id: str
    question: str
    kind: str
    answers: tuple[str, ...]  # empty if unanswerable
    superseded_values: tuple[str, ...]
    draft_values: tuple[str, ...]
    quotes_in_force: tuple[Quote, ...]
    superseded_quotes: tuple[Quote, ...]
    draft_quotes: tuple[Quote, ...]


@dataclass(frozen=True, slots=True)
class Deal:
    directory: Path
    families: tuple[tuple[Path, ...], ...]  # each starts with its signed base agreement
    drafts: tuple[Path, ...]
    questions: tuple[DealQuestion, ...]


@dataclass(frozen=True, slots=True)
class ScriptedReply:
    id: str
    dataset: str  # "cuad" or "tatqa"
    document_id: str
    excerpt: str
    question: str
    reply: str
    is_supported: bool
    kind: str
    is_long: bool


def load_filing_questions(data_directory: Path, part: Part) -> list[FilingQuestion]:
    """Load the questions of `part` on the PDFs in `data_directory / "filings"`."""
    directory = data_directory / "filings"

    def parse_figure(record: dict[str, Any]) -> Figure:
        pages = (EvidencePage(directory / name, *fields) for name, *fields in record["pages"])
        return Figure(record["value"], tuple(pages))

    return [
        FilingQuestion(
            id=record["id"],
            question=record["question"],
            kind=record["kind"],
            sources=tuple(directory / name for name in record["sources"]),
            figures=tuple(map(parse_figure, record["figures"])),
            answers=tuple(record["answers"]),
        )
        for record in _read_records(SETS_DIRECTORY / "filings" / f"{part}.jsonl")
    ]


def load_deals(part: Part) -> list[Deal]:
    """Load the deals of `part`. Each `Deal.directory` contains only documents."""
    deals = []
    for record in _read_records(SETS_DIRECTORY / "deals" / f"{part}.jsonl"):
        directory = SETS_DIRECTORY / "deals" / part / record["directory"]
        families = (tuple(directory / name for name in names) for names in record["families"])
        drafts = (directory / name for name in record["drafts"])
        questions = (_parse_deal_question(fields, directory) for fields in record["questions"])
        deals.append(Deal(directory, tuple(families), tuple(drafts), tuple(questions)))
    return deals


def load_replies(data_directory: Path, part: Part) -> list[ScriptedReply]:
    """Load the scripted replies of `part`, with their excerpts from `data_directory`."""
    replies = []
    for record in _read_records(SETS_DIRECTORY / "replies" / f"{part}.jsonl"):
        start, end = record.pop("excerpt_range")
        text = read_documents(data_directory, record["dataset"])[record["document_id"]]
        replies.append(ScriptedReply(excerpt=text[start:end], **record))
    return replies


@cache
def read_documents(data_directory: Path, dataset: str) -> dict[str, str]:
    """Read the texts of `dataset` by document id. TAT-QA reports are rendered as Markdown."""
    records = _read_records(data_directory / dataset / "docs.jsonl.gz")
    return {
        record["id"]: _render_report(record) if dataset == "tatqa" else record["text"]
        for record in records
    }


def _render_report(record: dict[str, Any]) -> str:
    """Render the table after the first paragraph that ends with a colon, else after the first."""
    rows = [f"| {' | '.join(cell.strip() for cell in row)} |" for row in record["table"]]
    rows.insert(1, "|" + " --- |" * len(record["table"][0]))
    blocks = [paragraph.strip() for paragraph in record["paragraphs"]]
    caption_index = next((index for index, block in enumerate(blocks) if block.endswith(":")), 0)
    blocks.insert(caption_index + 1, "\n".join(rows))
    return "\n\n".join(blocks)


def _parse_deal_question(record: dict[str, Any], directory: Path) -> DealQuestion:
    def parse_quotes(key: str) -> tuple[Quote, ...]:
        return tuple(Quote(directory / name, *fields) for name, *fields in record[key])

    return DealQuestion(
        id=record["id"],
        question=record["question"],
        kind=record["kind"],
        answers=tuple(record["answers"]),
        superseded_values=tuple(record["superseded_values"]),
        draft_values=tuple(record["draft_values"]),
        quotes_in_force=parse_quotes("quotes_in_force"),
        superseded_quotes=parse_quotes("superseded_quotes"),
        draft_quotes=parse_quotes("draft_quotes"),
    )


def _read_records(path: Path) -> list[dict[str, Any]]:
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [json.loads(line) for line in content.splitlines()]
