"""Find the runs of a PPTX slide that have the color of its background, with nothing behind them."""

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from leadline.documents.readers.archive import Relationship, ZipPackage
from leadline.documents.readers.base import parse_int

_FILL_TAGS = ("solidFill", "gradFill", "blipFill", "pattFill", "grpFill")
_VISIBLE_EFFECTS = ("highlight", "ln/solidFill", "effectLst/*")
# The first background style of a theme, which is a plain fill.
_PLAIN_BACKGROUND_STYLE = "1001"

Extent = tuple[int, int, int, int]


class _Template(NamedTuple):
    """A slide layout and its master, with the RGB value of each scheme color."""

    roots: list[Element]
    palette: dict[str, str]


class SlideColors:
    def __init__(self, archive: ZipPackage) -> None:
        self._archive = archive
        self._templates: dict[str | None, _Template] = {}

    def find_invisible_runs(
        self, slide: Element, relationships: dict[str, Relationship]
    ) -> set[Element]:
        shapes = [
            x for x in slide.iterfind("cSld/spTree/sp") if x.find(".//rPr/solidFill") is not None
        ]
        if not shapes:
            return set()
        template = self._load_template(
            self._archive.find_related_part(relationships, "slideLayout")
        )
        roots = [slide, *template.roots]
        if any(root.find("clrMapOvr/overrideClrMapping") is not None for root in roots):
            return set()
        if not (background := _resolve_background(roots, template.palette)):
            return set()
        backdrops = [extent for root in roots for extent in _iter_backdrops(root)]
        invisible_runs: set[Element] = set()
        for shape in shapes:
            runs = [
                run
                for run in shape.iter("r")
                if _resolve_color(run.find("rPr/solidFill/*"), template.palette) == background
                and all(run.find(f"rPr/{path}") is None for path in _VISIBLE_EFFECTS)
            ]
            extent = _get_extent(shape)
            if runs and not any(_may_overlap(extent, other) for other in backdrops):
                invisible_runs.update(runs)
        return invisible_runs

    def _load_template(self, layout_part: str | None) -> _Template:
        if layout_part not in self._templates:
            archive = self._archive
            links = archive.read_relationships(layout_part) if layout_part else {}
            master_part = archive.find_related_part(links, "slideMaster")
            master = archive.parse_xml(master_part)
            links = archive.read_relationships(master_part) if master_part else {}
            scheme = archive.parse_related_part(links, "theme").iterfind(
                "themeElements/clrScheme/*"
            )
            palette = {entry.tag: _resolve_color(entry.find("*"), {}) for entry in scheme}
            for color_map in master.iterfind("clrMap"):
                palette |= {name: palette.get(key, "") for name, key in color_map.items()}
            roots = [archive.parse_xml(layout_part), master]
            self._templates[layout_part] = _Template(roots, palette)
        return self._templates[layout_part]


def _resolve_color(color: Element | None, palette: dict[str, str]) -> str:
    """Return the RGB value of `color`, or "" if it is unknown or has a tint or other modifier."""
    if color is None or len(color):
        return ""
    value = color.get("lastClr") or color.get("val", "")
    if color.tag == "schemeClr":
        return palette.get(value, "")
    return "FFFFFF" if value == "white" else value.upper()


def _resolve_background(roots: list[Element], palette: dict[str, str]) -> str:
    for root in roots:
        if (background := root.find("cSld/bg")) is not None:
            plain = background.find(f"bgRef[@idx='{_PLAIN_BACKGROUND_STYLE}']/*")
            solid = background.find("bgPr/solidFill/*")
            return _resolve_color(plain if solid is None else solid, palette)
    return "FFFFFF"


def _iter_backdrops(root: Element) -> Iterator[Extent | None]:
    """Yield the extent of each object that paints an area, or None if it may be anywhere."""
    for shape in root.iterfind("cSld/spTree/*"):
        if shape.tag in ("nvGrpSpPr", "grpSpPr", "extLst"):
            continue
        if shape.tag != "sp":
            yield _get_extent(shape)
        elif _is_filled(shape):
            # A placeholder passes its fill on, wherever a slide moves it.
            yield _get_extent(shape) if shape.find("*/nvPr/ph") is None else None


def _is_filled(shape: Element) -> bool:
    if any(shape.find(f"spPr/{tag}") is not None for tag in _FILL_TAGS):
        return True
    has_style_fill = any(x.get("idx") != "0" for x in shape.iterfind("style/fillRef"))
    return has_style_fill and shape.find("spPr/noFill") is None


def _get_extent(shape: Element) -> Extent | None:
    transform = next((x for path in ("xfrm", "*/xfrm") for x in shape.iterfind(path)), None)
    if transform is None or parse_int(transform.get("rot")):
        return None
    values = {key: parse_int(value) for child in transform[:2] for key, value in child.items()}
    x, y = values.get("x", 0), values.get("y", 0)
    return x, y, x + values.get("cx", 0), y + values.get("cy", 0)


def _may_overlap(one: Extent | None, other: Extent | None) -> bool:
    if one is None or other is None:
        return True
    return one[0] <= other[2] and other[0] <= one[2] and one[1] <= other[3] and other[1] <= one[3]
