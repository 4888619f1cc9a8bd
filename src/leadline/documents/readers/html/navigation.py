"""Remove the navigation, site headers and footers, and cookie banners of a web page."""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

_NAVIGATION_SELECTOR = (
    "nav, [role=navigation], [role=search], [role=menu], [role=menubar], [role=toolbar], "
    "[role=doc-pagebreak], .mw-editsection, .mw-jump-link, .mw-cite-backlink, a.headerlink, "
    "a.skip-link, a.hash-link"
)
_HEADER_FOOTER_SELECTOR = "header, footer, [role=banner], [role=contentinfo]"
_CONTENT_SELECTOR = "main, article, [role=main]"
_CONTENT_CONTAINER_SELECTOR = f"{_CONTENT_SELECTOR}, section, blockquote, figure"
_CONTAINER_SELECTOR = "div, ul, ol, aside, header, footer, table"
_MENU_NAME = re.compile(
    r"(?<![a-z])(?:nav(?:bar|box|igation)?|menu|sidebar|breadcrumbs?|toc|footer|header|pagination"
    r"|share|social|related|catlinks|dropdown|toolbar)(?![a-z])",
    re.I,
)
_CONSENT_NAME = re.compile(r"(?:cookies?|consent)[-_]?(?:banner|bar|popup|consent|modal)", re.I)
_COPYRIGHT = re.compile(r"©|copyright|all rights reserved", re.I)
_MIN_LINK_TEXT_FRACTION = 0.6
_MAX_ENCLOSING = 8
# Some pages have terms or notes in a footer. A banner or a legal notice is shorter.
_MAX_BOILERPLATE_CHARS = 600


def strip_navigation(page: LexborHTMLParser) -> None:
    remove_nodes(page.css(_NAVIGATION_SELECTOR))
    has_content = page.css_first(_CONTENT_SELECTOR) is not None
    # The header and footer of an article contain its title, author and notes.
    selector = f":is({_CONTENT_CONTAINER_SELECTOR}) :is({_HEADER_FOOTER_SELECTOR})"
    content_ids = {node.mem_id for node in page.css(selector)}
    frames = [node for node in page.css(_HEADER_FOOTER_SELECTOR) if node.mem_id not in content_ids]
    remove_nodes([x for x in _iter_outer_nodes(frames) if _is_boilerplate(x, has_content)])
    containers = list(filter(_has_menu_name, page.css(_CONTAINER_SELECTOR)))
    remove_nodes(list(filter(_is_menu, _iter_outer_nodes(containers))))


def _iter_outer_nodes(nodes: list[LexborNode]) -> Iterator[LexborNode]:
    """Yield the `nodes` with few ancestors among them, since each test reads a full subtree."""
    enclosing: dict[int, int] = {}
    for node in nodes:
        path, ancestor = [], node.parent
        while ancestor is not None and ancestor.mem_id not in enclosing:
            path.append(ancestor.mem_id)
            ancestor = ancestor.parent
        count = 0 if ancestor is None else enclosing[ancestor.mem_id]
        enclosing |= dict.fromkeys(path, count) | {node.mem_id: count + 1}
        if count < _MAX_ENCLOSING:
            yield node


def remove_nodes(nodes: list[LexborNode]) -> None:
    for node in reversed(nodes):
        if node.tag not in ("html", "body"):
            node.decompose(recursive=False)


def _is_boilerplate(node: LexborNode, has_content: bool) -> bool:
    if node.css_first(f"h1, {_CONTENT_SELECTOR}, [role=doc-endnotes], .footnotes") is not None:
        return False
    text = node.text(strip=True)
    is_imprint = has_content or _COPYRIGHT.search(text) or node.css_first("a[href]") is not None
    return bool(is_imprint) and len(text) < _MAX_BOILERPLATE_CHARS


def _get_id_and_class(container: LexborNode) -> str:
    attributes = container.attributes
    return f"{attributes.get('id') or ''} {attributes.get('class') or ''}"


def _has_menu_name(container: LexborNode) -> bool:
    name = _get_id_and_class(container)
    is_named = _MENU_NAME.search(name) or _CONSENT_NAME.search(name)
    return bool(is_named) or container.tag in ("aside", "header", "footer")


def _is_menu(container: LexborNode) -> bool:
    """Return whether `container` is mostly links. Its name ("has-sidebar") is insufficient."""
    if container.css_first(f"h1, {_CONTENT_SELECTOR}") is not None:
        return False
    text_chars = len(container.text(strip=True))
    if _CONSENT_NAME.search(_get_id_and_class(container)):
        return text_chars < _MAX_BOILERPLATE_CHARS
    link_chars = sum(len(link.text(strip=True)) for link in container.css("a[href]"))
    return link_chars > _MIN_LINK_TEXT_FRACTION * text_chars
