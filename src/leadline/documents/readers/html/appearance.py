"""Determine whether a browser shows the text of an element as hidden, struck, raised or lowered."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Literal, NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from leadline.documents.readers.html.css import Cascade, matches_screen
from leadline.documents.readers.omissions import OmissionKind

BLOCK_TAGS = frozenset(
    "address article aside blockquote caption center dd details dialog div dl dt fieldset "  # noqa: SIM905
    "figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li main menu nav ol p "
    "pre section summary table tbody td tfoot th thead tr ul".split()
)
_FORMATTING_TAGS = frozenset({"del", "s", "strike", "sup", "sub"})
_BLOCK_DISPLAYS = ("block", "flex", "grid", "list-item", "table-cell", "table-row")
_HINT_ATTRIBUTES = ("class", "id", "role", "hidden")
_EXPANDABLE_HINT = re.compile(
    r"\btab(?!l)|pane|accordion|collaps|answer|faq|region|until-found|slide|carousel|mathml", re.I
)
_BACKGROUND_HINT = re.compile(r"background|bgcolor|stylesheet|@import|color-scheme|<img", re.I)
_WHITE = re.compile(r"white|#fff(?:fff)?|rgb\(255, ?255, ?255\)")
_LENGTH = re.compile(r"(-?\d*\.?\d+)(px|pt|r?em|ex|%|)")
_PIXELS_PER_UNIT = {"px": 1, "": 1, "pt": 4 / 3, "em": 16, "rem": 16, "ex": 8, "%": 0.16}
_MIN_SCRIPT_OFFSET_PX = 3
_MAX_SCRIPT_FONT_PX = 13.5
_OFF_SCREEN_PX = -999

Script = Literal["", "super", "sub"]


class Appearance(NamedTuple):
    """The inherited state of text. A descendant can reset each property in `invisible_by`."""

    is_struck: bool = False
    invisible_by: frozenset[str] = frozenset()
    script: Script = ""
    # The element is inline by default and a block by style. This is not inherited.
    is_block: bool = False

    @property
    def omission(self) -> OmissionKind | None:
        return "hidden_text" if self.invisible_by else "struck_text" if self.is_struck else None


class PageAppearance:
    """Computes the appearance of each element. Create it before nodes are removed from `page`."""

    def __init__(
        self, page: LexborHTMLParser, source: str, load_style_sheet: Callable[[str], str] | None
    ) -> None:
        self._cascade = Cascade(page, _iter_style_sheets(page, load_style_sheet))
        self.is_complete = self._cascade.is_complete
        self._has_scripts = page.css_first("script") is not None
        self._is_white_page = not _BACKGROUND_HINT.search(source)
        self._image_parent_ids = {x.parent.mem_id for x in page.css("img") if x.parent is not None}

    def compute_appearance(
        self, tag: str, node: LexborNode, inherited: Appearance
    ) -> Appearance | None:
        """Return the appearance of the text in `node`, or None if `node` is not rendered."""
        attributes = node.attributes
        style = self._cascade.compute_style(tag, node.mem_id, attributes)
        # Style sheets hide the `br` between lines of verse that they display as blocks.
        if tag == "br" or not (style or attributes or tag in _FORMATTING_TAGS):
            return inherited._replace(is_block=False) if inherited.is_block else inherited
        if self._is_removed(node, style, attributes) and not self._is_expandable(node):
            return None
        invisible_by = inherited.invisible_by
        for name, is_invisible in self._iter_visibility(style):
            if is_invisible and not self._is_expandable(node):
                invisible_by |= {name}
            elif name in invisible_by:
                invisible_by -= {name}
        decoration = style.get("text-decoration", "line-through" * (tag in ("s", "strike")))
        is_struck = inherited.is_struck or tag == "del" or "line-through" in decoration
        if tag in BLOCK_TAGS:
            return Appearance(is_struck, invisible_by, inherited.script)
        script = inherited.script or _get_script(tag, node, style)
        return Appearance(is_struck, invisible_by, script, style.get("display") in _BLOCK_DISPLAYS)

    def _is_removed(
        self, node: LexborNode, style: dict[str, str], attributes: Mapping[str, str | None]
    ) -> bool:
        if style.get("display", "none" * ("hidden" in attributes)) == "none":
            return True
        if style.get("position") not in ("absolute", "fixed"):
            return False
        offset_px = min(_parse_length_px(style.get(side)) or 0 for side in ("left", "top"))
        # Off-screen text beside an image transcribes it, as on the title page of a book.
        is_transcript = node.parent is not None and node.parent.mem_id in self._image_parent_ids
        return offset_px <= _OFF_SCREEN_PX and not is_transcript

    def _iter_visibility(self, style: dict[str, str]) -> Iterator[tuple[str, bool]]:
        """Yield each declared property that can make text invisible, and whether it does."""
        if (visibility := style.get("visibility", "inherit")) != "inherit":
            yield "visibility", visibility in ("hidden", "collapse")
        if "font-size" in style:
            yield "font-size", _parse_length_px(style["font-size"]) == 0
        if self._is_white_page and (color := style.get("color", "inherit")) != "inherit":
            yield "color", color == "transparent" or bool(_WHITE.fullmatch(color))
        if "opacity" in style and _parse_length_px(style["opacity"]) == 0:
            is_faded_in = self._has_scripts or "animation" in style or "transition" in style
            if not is_faded_in:
                yield "opacity", True

    def _is_expandable(self, node: LexborNode) -> bool:
        """Return whether `node` is a closed tab or section, or content that a script reveals."""
        attributes = node.attributes
        if _EXPANDABLE_HINT.search(" ".join(attributes.get(x) or "" for x in _HINT_ATTRIBUTES)):
            return True
        return self._has_scripts and node.css_first("main, [role=main], h1") is not None


def _iter_style_sheets(
    page: LexborHTMLParser, load_style_sheet: Callable[[str], str] | None
) -> Iterator[str]:
    for node in page.css("style, link[rel=stylesheet]"):
        if not matches_screen(node.attributes.get("media") or ""):
            continue
        if node.tag == "style":
            yield node.text().replace("<![CDATA[", "").replace("]]>", "")
        elif load_style_sheet is not None:
            yield load_style_sheet(node.attributes.get("href") or "")


def _parse_length_px(value: str | None) -> float | None:
    match = _LENGTH.fullmatch(value) if value and len(value) < 32 else None
    return float(match[1]) * _PIXELS_PER_UNIT[match[2]] if match else None


def _get_script(tag: str, node: LexborNode, style: dict[str, str]) -> Script:
    alignment = style.get("vertical-align", "")
    if tag == "sub" or alignment == "sub":
        return "sub"
    if tag == "sup" or alignment == "super":
        return "super"
    if tag == "a" and "noteref" in f"{node.attrs.get('role')} {node.attrs.get('epub:type')}":
        return "super"
    if alignment in ("top", "text-top"):
        size = style.get("font-size", "")
        is_small = "small" in size or (_parse_length_px(size) or 16) <= _MAX_SCRIPT_FONT_PX
        # Editors also apply this alignment to ordinary text, so only a mark after a digit counts.
        previous_text = "" if node.prev is None else node.prev.text()
        return "super" if is_small and previous_text[-1:].isdigit() else ""
    offset_px = _parse_length_px(alignment) or 0
    if style.get("position") == "relative":
        offset_px += _parse_length_px(style.get("bottom")) or 0
        offset_px -= _parse_length_px(style.get("top")) or 0
    return "super" if offset_px >= _MIN_SCRIPT_OFFSET_PX else ""
