"""Build results with chosen citations, and parse the page that is written for them."""

from dataclasses import replace

from selectolax.lexbor import LexborHTMLParser

import leadline
from leadline import Citation, Claim, Verdict, Verification


def cite_text(path, quote, *, labels=None, **fields):
    """Return a citation of the first occurrence of `quote` in the file at `path`."""
    document = next(leadline.read_documents([path], labels=labels))
    start = document.text.index(quote)
    passage = document.get_passage(start, start + len(quote))
    return replace(Citation.from_passage(passage, 1), **fields)


def build_verification(*citations):
    claims = [Claim("A claim.", Verdict.SUPPORTED, "", [citation]) for citation in citations]
    return Verification(True, claims)


def parse_page(path):
    """Parse the page at `path`, with the content of its templates as ordinary elements."""
    html = path.read_text(encoding="utf-8")
    return LexborHTMLParser(html.replace("<template", "<div").replace("</template", "</div"))


def get_texts(node, selector):
    return [match.text().strip() for match in node.css(selector)]
