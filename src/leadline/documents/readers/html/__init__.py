"""Read the visible text of an HTML page in block order, without navigation and boilerplate."""

import re
from collections.abc import Callable

from selectolax.lexbor import LexborHTMLParser

from leadline.documents import limits
from leadline.documents.readers.base import (
    ContentWriter,
    InputFile,
    ParsedContent,
    build_nesting_error,
    check_markup_size,
)
from leadline.documents.readers.blocks import write_blocks
from leadline.documents.readers.html.appearance import PageAppearance
from leadline.documents.readers.html.navigation import remove_nodes, strip_navigation
from leadline.documents.readers.html.renderer import HtmlRenderer

# The parser's time per block grows with the number of open ancestor elements.
_NESTING_TAG = re.compile(
    r"<(/?)(?:div|section|article|aside|header|footer|nav|main|blockquote|[uod]l|table|address"
    r"|center|details|fieldset|figure|h[1-6]|menu|pre|summary)[\s>]",
    re.I,
)
# Old pages leave these unclosed. The second group changes the text, so it is removed separately.
_STYLING_TAGS = [
    re.compile(rf"<(/?)(?:{names})(?:\s[^<>]*+)?>", re.I)
    for names in ("span|font|[biu]|em|strong|small|big|tt|code", "s|su[bp]")
]
_CHARSET_DECLARATION = re.compile(
    rb"<(?:meta|\?xml)[^<>]*(?:charset|encoding)=[\"']?([\w-]+)", re.I
)
# KaTeX writes each equation twice, as MathML and as positioned glyphs.
_NON_TEXT_SELECTOR = (
    "script, style, template, svg, canvas, iframe, datalist, rt, rp, .katex-mathml + .katex-html"
)


def read_html(file: InputFile) -> ParsedContent:
    check_markup_size(len(file.data))
    writer = ContentWriter()
    write_page(writer, decode_html(file))
    return writer.build_content()


def decode_html(file: InputFile) -> str:
    declared = _CHARSET_DECLARATION.search(file.data, 0, 4096)
    return file.decode_text(declared[1].decode() if declared else None)


def write_page(
    writer: ContentWriter, source: str, load_style_sheet: Callable[[str], str] | None = None
) -> None:
    """Write the page `source`. `load_style_sheet` returns the CSS at the `href` of a `link`."""
    if _measure_depth(_NESTING_TAG, source) > limits.MAX_HTML_NESTING:
        raise build_nesting_error(limits.MAX_HTML_NESTING)
    for pattern in _STYLING_TAGS:
        if _measure_depth(pattern, source) > limits.MAX_HTML_NESTING:
            source = pattern.sub("", source)
    # On a page with only links, such as a site map, the navigation is the content.
    for keeps_navigation in (False, True):
        page = LexborHTMLParser(source)
        appearance = PageAppearance(page, source, load_style_sheet)
        remove_nodes(page.css(_NON_TEXT_SELECTOR))
        if not keeps_navigation:
            strip_navigation(page)
        renderer = HtmlRenderer(appearance)
        if blocks := renderer.render(page.body):
            break
    write_blocks(writer, blocks)
    for kind, texts in renderer.omitted_texts.items():
        writer.count_omitted_text(kind, " ".join(texts))
    if not appearance.is_complete:
        reason = "has too many CSS rules to apply, so hidden text may be read. Print it to PDF."
        writer.skipped_parts.append((None, reason))


def _measure_depth(tag: re.Pattern[str], source: str) -> int:
    depth = max_depth = 0
    for slash in tag.findall(source):
        if not slash:
            depth += 1
            max_depth = max(max_depth, depth)
        elif depth:
            depth -= 1
    return max_depth
