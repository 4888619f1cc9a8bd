"""Apply the cascade of a page's own style sheets, for the properties that hide or move text."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

from selectolax.lexbor import LexborHTMLParser, SelectolaxError

_DECLARATION = re.compile(
    r"(?:^|;)\s*+(display|visibility|opacity|font-size|color|text-decoration|vertical-align"
    r"|position|top|bottom|left|animation|transition)(?:-line|-name)?\s*+:([^;!]*+)(!\s*important)?"
)
_COMMENT_OR_BLOCK = re.compile(r"/\*.*?(?:\*/|\Z)|\{[^{}]*+\}", re.S)
_SIMPLE_SELECTOR = re.compile(r"([a-zA-Z][\w-]*+)?([.#][\w-]++)?")
_SELECTOR_ARGUMENT = re.compile(r"\([^()]*+\)|\[[^\[\]]*+\]")
_CLASS_NAME = re.compile(r"\.([\w-]++)(?!\\)")
_SPECIFICITY_PATTERNS = [
    re.compile(pattern) for pattern in (r"#", r"[.\[]|:(?!not|is|where)", r"(?:^|[\s>+~(])[a-zA-Z]")
]
_WIDTH_CONDITION = re.compile(r"\(\s*(min|max)-width\s*:\s*(\d+(?:\.\d+)?)(px|r?em)\s*\)")
_VIEWPORT_WIDTH_PX = 1280
# Each selector with a combinator costs one traversal of the page.
_MAX_SELECTOR_NODE_VISITS = 200_000_000
_VISITS_PER_MATCH = 20
_INLINE_PRIORITY = (1 << 30,)


class _Declaration(NamedTuple):
    """A value that sorts by its rank in the cascade. `priority` is specificity and source order."""

    is_important: bool
    priority: tuple[int, ...]
    value: str


# The winning declaration of each property.
_Style = dict[str, _Declaration]


class Cascade:
    """The rules of a page, indexed by what they select.

    `is_complete` is false if selectors were ignored to limit the time.
    """

    def __init__(self, page: LexborHTMLParser, style_sheets: Iterable[str]) -> None:
        self.is_complete = True
        # Simple selectors by (tag or "", ".class", "#id" or ""), and the others' matches by node.
        self._simple_styles: defaultdict[tuple[str, str], _Style] = defaultdict(dict)
        self._node_styles: defaultdict[int, _Style] = defaultdict(dict)
        self._cache: dict[tuple[str, ...], dict[str, str]] = {}
        complex_styles: defaultdict[str, _Style] = defaultdict(dict)
        entries = (entry for sheet in style_sheets for entry in _parse_style_sheet(sheet))
        for index, (selector, body) in enumerate(entries):
            specificity = (len(pattern.findall(selector)) for pattern in _SPECIFICITY_PATTERNS)
            if simple := _SIMPLE_SELECTOR.fullmatch(selector):
                style = self._simple_styles[(simple[1] or "").lower(), simple[2] or ""]
            else:
                style = complex_styles[selector]
            _merge_declarations(style, _iter_declarations(body, (*specificity, index)))
        if complex_styles:
            self._match_selectors(page, complex_styles)

    def compute_style(
        self, tag: str, node_id: int, attributes: Mapping[str, str | None]
    ) -> dict[str, str]:
        """Return the winning declarations of one element, without inherited ones."""
        inline, classes = attributes.get("style") or "", attributes.get("class") or ""
        id_selector = f"#{attributes['id']}" if "id" in attributes else ""
        key = tag, inline, classes, id_selector
        node_style = self._node_styles.get(node_id)
        if node_style is None and key in self._cache:
            return self._cache[key]
        style = dict(node_style or {})
        _merge_declarations(style, _iter_declarations(inline, _INLINE_PRIORITY))
        for selector in product(("", tag), ("", id_selector, *(f".{x}" for x in classes.split()))):
            if selector in self._simple_styles:
                _merge_declarations(style, self._simple_styles[selector].items())
        values = {name: declaration.value for name, declaration in style.items()}
        if node_style is None:
            self._cache[key] = values
        return values

    def _match_selectors(self, page: LexborHTMLParser, styles: dict[str, _Style]) -> None:
        nodes = page.css("*")
        classes = {name for x in nodes for name in (x.attributes.get("class") or "").split()}
        remaining_visits = _MAX_SELECTOR_NODE_VISITS
        for selector, style in styles.items():
            if not classes.issuperset(_CLASS_NAME.findall(_SELECTOR_ARGUMENT.sub("", selector))):
                continue
            try:
                matches = page.css(selector)
            except SelectolaxError:  # Pseudo-elements and vendor extensions select no text.
                continue
            for node in matches:
                _merge_declarations(self._node_styles[node.mem_id], style.items())
            remaining_visits -= len(nodes) + _VISITS_PER_MATCH * len(matches)
            if remaining_visits < 0:
                self.is_complete = False
                return


def _iter_declarations(body: str, priority: tuple[int, ...]) -> Iterator[tuple[str, _Declaration]]:
    matches = _DECLARATION.findall(_COMMENT_OR_BLOCK.sub(";", body.lower()))
    for index, (name, value, flag) in enumerate(matches):
        yield name, _Declaration(bool(flag), (*priority, index), value.strip())


def _merge_declarations(style: _Style, declarations: Iterable[tuple[str, _Declaration]]) -> None:
    for name, declaration in declarations:
        style[name] = max(style.get(name, declaration), declaration)


@lru_cache(maxsize=16)
def _parse_style_sheet(css: str) -> list[tuple[str, str]]:
    """Return each selector that applies on a desktop screen, with its declarations."""
    import tinycss2

    return list(_iter_rules(tinycss2.parse_stylesheet(css, skip_comments=True)))


def _iter_rules(rules: Iterable[Any]) -> Iterator[tuple[str, str]]:
    import tinycss2

    for rule in rules:
        if rule.type == "qualified-rule":
            body = tinycss2.serialize(rule.content)
            if any(_iter_declarations(body, ())):
                # NUL cannot occur in parsed CSS, and top-level tokens exclude the commas of :is().
                tokens = ("\0" if token == "," else token.serialize() for token in rule.prelude)
                selectors = filter(None, map(str.strip, "".join(tokens).split("\0")))
                yield from ((selector, body) for selector in selectors)
        elif rule.type == "at-rule" and rule.content:
            keyword, condition = rule.lower_at_keyword, tinycss2.serialize(rule.prelude)
            is_supported = keyword == "supports" and not condition.lstrip().startswith("not")
            if (
                is_supported
                or keyword == "layer"
                or (keyword == "media" and matches_screen(condition))
            ):
                yield from _iter_rules(tinycss2.parse_rule_list(rule.content, skip_comments=True))


def matches_screen(media_queries: str) -> bool:
    """Return whether one of `media_queries` holds on a desktop screen. Unknown features do not."""

    def holds(condition: str) -> bool:
        if width := _WIDTH_CONDITION.fullmatch(condition):
            width_px = float(width[2]) * (1 if width[3] == "px" else 16)
            return (width_px <= _VIEWPORT_WIDTH_PX) == (width[1] == "min")
        return condition in ("", "all", "screen", "only screen", "not print")

    queries = media_queries.lower().split(",")
    return any(all(holds(x.strip()) for x in re.split(r"\band\b", query)) for query in queries)
