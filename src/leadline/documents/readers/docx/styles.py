"""Resolve the properties of Word paragraphs and runs through their styles."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from leadline.documents.readers.archive import get_val
from leadline.documents.readers.base import parse_int

_BODY_LEVEL = 9
_HEADING_NAME = re.compile(r"heading ?([1-9])", re.I)
_OFF = ("0", "false", "off")
_RUN_PROPERTIES = frozenset({"vanish", "strike", "dstrike", "vertAlign", "position", "color"})
# A paragraph style and a character style that both set one of these cancel each other.
_TOGGLE_PROPERTIES = ("vanish", "strike")
_BLANK_FILLS = ("auto", "ffffff", "none")


class RunFormat(NamedTuple):
    """The effective format of a run. `position` is its height in half-points."""

    is_hidden: bool
    is_struck: bool
    is_white: bool
    vertical_alignment: str
    position: int


class Styles:
    """The styles of a document, whose settings are inherited through `basedOn`."""

    def __init__(self, root: Element) -> None:
        self._styles = {style.get("styleId", ""): style for style in root.iter("style")}
        self._settings: dict[tuple[str, str], str] = {}
        self._defaults = _parse_run_properties(root.iterfind("docDefaults/rPrDefault/rPr"))
        self._run_properties: dict[str, dict[str, str]] = {}
        self._run_formats: dict[tuple[str, ...], RunFormat] = {}
        self._fills: dict[str, bool] = {}
        defaults = root.iterfind("style[@type='paragraph']")
        self.default_style_id = next(
            (x.get("styleId", "") for x in defaults if x.get("default", "0") not in _OFF), ""
        )

    def iter_ancestors(self, style_id: str) -> Iterator[str]:
        seen = set()
        while style_id in self._styles and style_id not in seen:
            seen.add(style_id)
            yield style_id
            style_id = get_val(self._styles[style_id], "basedOn")

    def get_setting(self, style_id: str, path: str) -> str:
        key = style_id, path
        if key not in self._settings:
            values = (get_val(self._styles[name], path) for name in self.iter_ancestors(style_id))
            self._settings[key] = next(filter(None, values), "")
        return self._settings[key]

    def get_heading_level(self, style_id: str, properties: Element | None) -> int | None:
        level = get_val(properties, "outlineLvl") or self.get_setting(style_id, "pPr/outlineLvl")
        if level:
            return parse_int(level) + 1 if parse_int(level) < _BODY_LEVEL else None
        # Built-in styles keep their English names in every language.
        name = _HEADING_NAME.fullmatch(self.get_setting(style_id, "name") or style_id)
        return int(name[1]) if name else None

    def get_run_format(self, paragraph_style_id: str, run: Element) -> RunFormat:
        """Combine the defaults, the paragraph's style, and the style and properties of `run`."""
        direct = _parse_run_properties(run.findall("rPr"))
        run_style_id = direct.pop("rStyle", "")
        key = paragraph_style_id, run_style_id, *direct, *direct.values()
        if key not in self._run_formats:
            outer, inner = map(self._get_run_properties, (paragraph_style_id, run_style_id))
            values = self._defaults | outer | inner
            for name in _TOGGLE_PROPERTIES:
                if name in outer and name in inner:
                    values[name] = str(int((outer[name] in _OFF) != (inner[name] in _OFF)))
            values |= direct
            self._run_formats[key] = RunFormat(
                is_hidden=values.get("vanish", "0") not in _OFF,
                is_struck=any(values.get(name, "0") not in _OFF for name in ("strike", "dstrike")),
                is_white=values.get("color", "").lower() == "ffffff",
                vertical_alignment=values.get("vertAlign", ""),
                position=parse_int(values.get("position")),
            )
        return self._run_formats[key]

    def has_fill(self, element: Element) -> bool:
        """Return whether anything in `element` is shaded or highlighted, directly or by style."""
        for child in element.iter():
            if child.tag in ("pStyle", "rStyle", "tblStyle"):
                if self._has_style_fill(child.get("val", "")):
                    return True
            elif _is_fill(child):
                return True
        return self._has_style_fill(self.default_style_id)

    def _has_style_fill(self, style_id: str) -> bool:
        if style_id not in self._fills:
            styles = (self._styles[name] for name in self.iter_ancestors(style_id))
            self._fills[style_id] = any(_is_fill(x) for style in styles for x in style.iter())
        return self._fills[style_id]

    def _get_run_properties(self, style_id: str) -> dict[str, str]:
        if style_id not in self._run_properties:
            styles = [self._styles[name] for name in self.iter_ancestors(style_id)]
            elements = (x for style in reversed(styles) for x in style.iterfind("rPr"))
            self._run_properties[style_id] = _parse_run_properties(elements)
        return self._run_properties[style_id]


def _parse_run_properties(elements: Iterable[Element]) -> dict[str, str]:
    return {
        child.tag: child.get("val", "1")
        for element in elements
        for child in element
        if child.tag in _RUN_PROPERTIES or child.tag == "rStyle"
    }


def _is_fill(element: Element) -> bool:
    if element.tag == "shd":
        has_pattern = element.get("val", "clear") not in ("clear", "nil")
        return has_pattern or element.get("fill", "auto").lower() not in _BLANK_FILLS
    return element.tag == "highlight" and element.get("val") not in _BLANK_FILLS


def is_enabled(properties: Element | None, flag_name: str) -> bool:
    element = None if properties is None else properties.find(flag_name)
    return element is not None and element.get("val") not in _OFF
