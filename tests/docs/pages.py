"""Parse the manual's pages and extract their code."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_SHELL = ("sh", "bash", "shell")
_TRANSCRIPT = ("console", "text")
_DATA = ("json", "jsonl", "csv", "toml", "yaml", "sql", "gitignore")


@dataclass(frozen=True)
class Snippet:
    """One command line, or one block of Python."""

    line: int
    is_python: bool
    code: str


@cache
def parse_page(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def list_inline_tokens(page, kind):
    """Return the page's inline tokens of one kind, such as `code_inline` or `link_open`."""
    return [
        child for block in parse_page(page) for child in block.children or () if child.type == kind
    ]


def iter_snippets(page):
    for block in parse_page(page):
        if block.type not in ("fence", "code_block"):
            continue
        line = block.map[0] + 2
        if block.info == "python":
            yield Snippet(line, True, block.content)
        elif block.info in _SHELL + _TRANSCRIPT:
            prompt = r"\$ " if block.info in _TRANSCRIPT else ""
            for match in re.finditer(rf"^{prompt}([^#\s](?:.*\\\n)*.*)", block.content, re.M):
                offset = block.content.count("\n", 0, match.start())
                yield Snippet(line + offset, False, match[1].replace("\\\n", " "))
        else:
            assert block.info in _DATA, f"{page.name}:{line}: name this block's language"
