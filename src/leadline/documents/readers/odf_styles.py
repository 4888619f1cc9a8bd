"""Resolve the styles and list numbering of an OpenDocument file."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element

from leadline.documents import limits
from leadline.documents.readers.base import parse_int
from leadline.documents.readers.number_formats import format_list_number

MAX_LIST_LEVEL = 10
_NUMBER_STYLES = {"a": "lowerLetter", "A": "upperLetter", "i": "lowerRoman", "I": "upperRoman"}
_WHITE = "#ffffff"
_DRAWN_TAGS = frozenset(
    {"image", "object", "custom-shape", "rect", "ellipse", "circle", "polygon", "path", "caption"}
)
_PAGE_PROPERTIES = ("page-layout-properties", "drawing-page-properties", "header-footer-properties")
_CONTAINER_FAMILIES = {"frame": ("graphic", "presentation")} | {
    tag: (tag,) for tag in ("table", "table-row", "table-cell", "section")
}


def is_white(properties: dict[str, str]) -> bool:
    is_automatic = properties.get("use-window-font-color") == "true"
    return properties.get("color", "").lower() == _WHITE and not is_automatic


def has_fill(properties: dict[str, str]) -> bool:
    """Return whether a style with `properties` paints an area in anything other than white."""
    fill = properties.get("fill", "none")
    is_blank = fill == "none" or (fill, properties.get("fill-color", "").lower()) == (
        "solid",
        _WHITE,
    )
    color = properties.get("background-color", _WHITE).lower()
    return not is_blank or color not in (_WHITE, "transparent") or "href" in properties


class OdfStyles:
    """The styles of `roots`, of which later ones take precedence."""

    def __init__(self, roots: Iterable[Element]) -> None:
        self._styles: dict[tuple[str, str], Element] = {}
        self._resolved: dict[tuple[str, str], dict[str, str]] = {}
        self.list_styles: dict[str, Element] = {}
        self.outline_style = Element("")
        for root in roots:
            for style in (*root.iterfind("styles/*"), *root.iterfind("automatic-styles/*")):
                if style.tag == "style":
                    self._styles[style.get("family", ""), style.get("name", "")] = style
                elif style.tag == "list-style":
                    self.list_styles[style.get("name", "")] = style
                elif style.tag == "outline-style":
                    self.outline_style = style

    def get_properties(self, family: str, element: Element) -> dict[str, str]:
        """Return the attributes of the style of `element`, including the inherited ones."""
        key = family, element.get("style-name", "")
        if key not in self._resolved:
            properties: dict[str, str] = {}
            style = self._styles.get(key)
            for _ in range(limits.MAX_NESTING):
                if style is None:
                    break
                for source in (style, *style):
                    properties = source.attrib | properties
                style = self._styles.get((family, style.get("parent-style-name", "")))
            self._resolved[key] = properties
        return self._resolved[key]

    def find_backdrop_paragraphs(self, root: Element, style_root: Element) -> set[Element]:
        """Return the paragraphs behind which a page, shape, cell or section may have a color."""
        pages = root.findall("body/*/page") or root.findall("body/*")
        has_page_backdrop = any(
            has_fill(source.attrib)
            for tree in (root, style_root)
            for tag in _PAGE_PROPERTIES
            for properties in tree.iter(tag)
            for source in (properties, *properties)
        ) or any(map(self._has_drawing, style_root.iterfind("master-styles/*")))
        containers = [x for x in pages if has_page_backdrop or self._has_drawing(x)]
        containers += style_root.iterfind("master-styles")
        # The cells on a slide take their fill from a template.
        containers += root.iterfind("body/presentation//table")
        containers += (
            x for tag in _CONTAINER_FAMILIES for x in root.iter(tag) if self._is_filled(x)
        )
        return {x for container in containers for tag in ("p", "h") for x in container.iter(tag)}

    def _has_drawing(self, parent: Element) -> bool:
        # No text can lie over a picture that is set in its line.
        inline_images = set(parent.iterfind(".//frame[@anchor-type='as-char']/image"))
        return any(
            (x.tag in _DRAWN_TAGS and x not in inline_images)
            or (x.tag == "frame" and self._is_filled(x))
            for x in parent.iter()
        )

    def _is_filled(self, element: Element) -> bool:
        families = _CONTAINER_FAMILIES[element.tag]
        return any(has_fill(self.get_properties(family, element)) for family in families)


class ListCounter:
    """The current item number at each level of one list, or of the headings."""

    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}

    def restart_level(self, level: int) -> None:
        self._numbers = {depth: number for depth, number in self._numbers.items() if depth < level}

    def format_next_label(self, style: Element, level: int, start_value: str | None) -> str:
        """Count an item at the 1-based `level`, and return its label."""
        level = min(level, MAX_LIST_LEVEL)
        levels = {parse_int(child.get("level")): child.attrib for child in style}
        own = levels.get(level, {})
        for depth in range(1, level + 1):
            first = parse_int(levels.get(depth, {}).get("start-value"), 1)
            self._numbers.setdefault(depth, first - (depth == level))
        self._numbers[level] = parse_int(start_value, self._numbers[level] + 1)
        self.restart_level(level + 1)
        if not own.get("num-format"):
            return "•" if "bullet-char" in own else ""
        first_level = max(level - parse_int(own.get("display-levels"), 1), 0) + 1
        numbers = [
            format_list_number(self._numbers[depth], _NUMBER_STYLES.get(number_format, "decimal"))
            for depth in range(first_level, level + 1)
            if (number_format := levels.get(depth, {}).get("num-format"))
        ]
        return f"{own.get('num-prefix', '')}{'.'.join(numbers)}{own.get('num-suffix', '')}"
