"""Links, commands and Python names in the manual exist."""

import re
import shlex

import pytest

import leadline
from leadline.cli.root import COMMANDS, root
from tests.docs.pages import PAGES, ROOT, list_inline_tokens, parse_page

parametrize_pages = pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name
)


def list_anchors(page):
    """Return the anchors that GitHub generates from the headings."""
    blocks = parse_page(page)
    titles = [
        blocks[n + 1].content for n, block in enumerate(blocks) if block.type == "heading_open"
    ]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def iter_link_targets(page):
    links = [link.attrs["href"] for link in list_inline_tokens(page, "link_open")]
    links += [image.attrs["src"] for image in list_inline_tokens(page, "image")]
    for path, _, anchor in (link.partition("#") for link in links if "://" not in link):
        yield (page.parent / path).resolve() if path else page, anchor


@parametrize_pages
def test_links_resolve_to_files_and_headings(page):
    for file, anchor in iter_link_targets(page):
        assert file.exists(), f"{page.name} links to {file}"
        assert not anchor or anchor in list_anchors(file), (
            f"{page.name} links to {file.name}#{anchor}"
        )


def test_readme_links_every_page():
    assert set(PAGES[1:]) <= {file for file, _ in iter_link_targets(PAGES[0])}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_inline_commands_use_existing_options(page):
    for span in list_inline_tokens(page, "code_inline"):
        words = shlex.split(span.content) if span.content.startswith("leadline ") else ()
        if words and re.fullmatch("[a-z]+", words[1]):
            assert words[1] in COMMANDS, span.content
            command = root.get_command(None, words[1])
            flags = {flag for parameter in command.params for flag in parameter.opts} | {"--help"}
            assert {word for word in words if word.startswith("--")} <= flags, span.content


def test_python_page_matches_public_names():
    spans = list_inline_tokens(ROOT / "docs" / "python.md", "code_inline")
    assert set(leadline.__all__) <= {re.match(r"\w*", span.content)[0] for span in spans}
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert set(re.findall(r"(?<![\w./])leadline\.(\w+)\(", text)) <= set(leadline.__all__)
