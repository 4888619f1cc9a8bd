import pytest

from leadline.documents import read_document

TITLES = ["Fees", "Late Delivery", "Term and Notice", "Governing Law"]
BODY = "The parties shall do what this clause requires of them. " * 3
CLAUSES = "".join(f"{n}. {title}\n{BODY}\n\n" for n, title in enumerate(TITLES, 1))


def list_toc_texts(text, name="a.txt"):
    return [text[start:end] for start, end in read_document(name, text.encode()).layout.contents]


def format_entries(entry):
    return "".join(entry.format(n=n, title=title) for n, title in enumerate(TITLES, 1)).rstrip()


@pytest.mark.parametrize(
    ("heading", "entry"),
    [
        ("", "{title} ............ {n}\n"),
        ("", "{n}. {title} . . . . . . 1{n}\n"),
        ("Contents\n\n", "{n}. {title}\t{n}\n"),
        ("Contents\n\n", "{title}\n"),
        ("Inhalt\n", "Unlisted part {n} ............ {n}\n"),
        ("TABLE OF CONTENTS  Page  ", "Section {n} {title} 1{n} "),
    ],
)
def test_toc_span_excludes_following_text(heading, entry):
    table = heading + format_entries(entry)
    assert list_toc_texts(f"Supply agreement\n\n{table}\n\nMade today.\n\n{CLAUSES}") == [table]


def test_markdown_links_to_headings():
    table = "Contents\n\n" + format_entries("- [{title}](#part-{n})\n")
    parts = format_entries("## {title}\n\nWords.\n\n")
    assert list_toc_texts(f"## {table}\n\n{parts}", "a.md") == [table.removesuffix("](#part-4)")]


@pytest.mark.parametrize(
    "text",
    [
        format_entries("Widget {n} ............ {n}\n"),
        format_entries("{title} ............ ${n}00\n"),
        "Table of Contents\n" + format_entries("{title} 1,{n}00 1,200\n"),
        "The Table of Contents is for reference only.",
    ],
)
def test_price_lists_and_statements_are_not_toc(text):
    assert list_toc_texts(f"{text}\n\n{CLAUSES}") == []


def test_annual_report_toc(shared):
    data = (shared / "files/fed-annual-report-2023.pdf").read_bytes()
    document = read_document("a.pdf", data)
    ((start, end),) = document.layout.contents
    assert document.text[start:end].startswith("Contents\n\nAbout the Federal Reserve ....")
    assert document.text[end:].split()[:5] == ["About", "the", "Federal", "Reserve", "The"]
