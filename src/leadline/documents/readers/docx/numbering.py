"""Generate the list and clause numbers that Word displays before paragraphs."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element

from leadline.documents.readers.archive import get_val
from leadline.documents.readers.base import parse_int
from leadline.documents.readers.docx.styles import Styles, is_enabled
from leadline.documents.readers.number_formats import format_list_number

_PLACEHOLDER = re.compile(r"%([1-9])")


@dataclass(frozen=True, slots=True)
class _NumberingLevel:
    start: int = 1
    style: str = "decimal"
    template: str = ""
    paragraph_style: str = ""
    # Legal numbering writes "Article IV" as the 4 of "4.1".
    is_legal: bool = False
    # This level restarts after a paragraph at any depth less than this.
    restarts_above: int = 0
    is_restart: bool = False


@dataclass(slots=True)
class _NumberingInstance:
    definition_id: str
    levels: dict[int, _NumberingLevel]


class Numbering:
    """List definitions and their running counters."""

    def __init__(self, root: Element, styles: Styles) -> None:
        self._styles = styles
        self._definitions = {x.get("abstractNumId", ""): x for x in root.iterfind("abstractNum")}
        self._instances = {x.get("numId", ""): x for x in root.iterfind("num")}
        self._lists: dict[str, _NumberingInstance] = {}
        self._counts: defaultdict[str, dict[int, int]] = defaultdict(dict)

    def generate_label(self, style_id: str, properties: Element | None) -> str:
        """Advance the counters by one paragraph and return its label: "3.2", "(a)", "•" or ""."""
        direct = None if properties is None else properties.find("numPr")
        list_id = get_val(direct, "numId") or self._styles.get_setting(style_id, "pPr/numPr/numId")
        if list_id not in self._instances:
            return ""
        numbered_list = self._get_list(list_id)
        depth = parse_int(get_val(direct, "ilvl"), -1)
        depth = depth if depth >= 0 else self._get_style_depth(numbered_list, style_id)
        if depth not in numbered_list.levels:
            return ""
        counts = self._increment_counters(numbered_list, depth)
        level = numbered_list.levels[depth]
        if level.style == "bullet":
            return "•"

        def format_placeholder(placeholder: re.Match[str]) -> str:
            index = int(placeholder[1]) - 1
            cited = numbered_list.levels.get(index, _NumberingLevel())
            is_digits = level.is_legal and cited.style != "decimalZero"
            style = "decimal" if is_digits else cited.style
            return format_list_number(counts.get(index, cited.start), style)

        return _PLACEHOLDER.sub(format_placeholder, level.template)

    def _increment_counters(self, numbered_list: _NumberingInstance, depth: int) -> dict[int, int]:
        counts = self._counts[numbered_list.definition_id]
        level = numbered_list.levels[depth]
        if level.is_restart:
            numbered_list.levels[depth] = replace(level, is_restart=False)
            counts.pop(depth, None)
        counts[depth] = counts.get(depth, level.start - 1) + 1
        for index, other in numbered_list.levels.items():
            if index < depth:
                counts.setdefault(index, other.start)
            elif index > depth and depth < other.restarts_above:
                counts.pop(index, None)
        return counts

    def _get_style_depth(self, numbered_list: _NumberingInstance, style_id: str) -> int:
        for name in self._styles.iter_ancestors(style_id):
            for depth, level in numbered_list.levels.items():
                if level.paragraph_style == name:
                    return depth
        return parse_int(self._styles.get_setting(style_id, "pPr/numPr/ilvl"))

    def _get_list(self, list_id: str) -> _NumberingInstance:
        if list_id not in self._lists:
            instance = self._instances[list_id]
            definition_id = self._resolve_definition_id(instance)
            levels = _parse_levels(self._definitions.get(definition_id, Element("")))
            for override in instance.iterfind("lvlOverride"):
                levels |= _parse_levels(override)
                depth, start = parse_int(override.get("ilvl")), get_val(override, "startOverride")
                if start and depth in levels:
                    levels[depth] = replace(levels[depth], start=parse_int(start), is_restart=True)
            self._lists[list_id] = _NumberingInstance(definition_id, levels)
        return self._lists[list_id]

    def _resolve_definition_id(self, instance: Element) -> str:
        """Return the id of the definition with the levels, following a link to a list style."""
        definition_id = get_val(instance, "abstractNumId")
        if style_id := get_val(self._definitions.get(definition_id), "numStyleLink"):
            linked = self._instances.get(self._styles.get_setting(style_id, "pPr/numPr/numId"))
            return get_val(linked, "abstractNumId", definition_id)
        return definition_id


def _parse_levels(parent: Element) -> dict[int, _NumberingLevel]:
    levels = {}
    for element in parent.iterfind("lvl"):
        depth = parse_int(element.get("ilvl"))
        levels[depth] = _NumberingLevel(
            start=parse_int(get_val(element, "start")),
            style=get_val(element, "numFmt") or get_val(element, ".//Fallback/numFmt", "decimal"),
            template=get_val(element, "lvlText")[:100],
            paragraph_style=get_val(element, "pStyle"),
            is_legal=is_enabled(element, "isLgl"),
            restarts_above=parse_int(get_val(element, "lvlRestart"), depth),
        )
    return levels
