"""Read the colors and pictures of an RTF file."""

import re
from contextlib import suppress

from leadline.documents.readers.embedded_pictures import Picture

_COLOR_TABLE = re.compile(r"\\colortbl([^{}]*+)")
_WHITE = re.compile(r"\\red255\s*\\green255\s*\\blue255")
_FLOATING_OBJECT = re.compile(r"\\(?:shp|do|background)\b")
_CELL_FILL = re.compile(r"\\(?:cl|tr|tscell)(?:c[bf]pat|shdng)(?:raw)?(\d{1,5})")
# A PNG or JPEG signature in hexadecimal, as the data of a `pict` group starts.
PICTURE_DATA = re.compile(r"[\s}](?i:89504e47|ffd8ff)[\s0-9a-fA-F]++")


class RtfColors:
    """Decides whether text is white on white paper."""

    def __init__(self, source: str) -> None:
        table = _COLOR_TABLE.search(source)
        entries = table[1].split(";") if table else []
        self._white_indexes = {n for n, entry in enumerate(entries) if _WHITE.search(entry)}
        self._has_backdrop = bool(self._white_indexes and _FLOATING_OBJECT.search(source))
        self._has_cell_fill = bool(self._white_indexes) and any(
            self.is_fill(int(index)) for index in _CELL_FILL.findall(source)
        )

    def is_fill(self, color_index: int) -> bool:
        return color_index != 0 and color_index not in self._white_indexes

    def is_invisible(self, color_index: int, *, is_in_table: bool) -> bool:
        """Return whether text in this color is invisible, if its run and paragraph have no fill."""
        may_have_fill = self._has_backdrop or (is_in_table and self._has_cell_fill)
        return color_index in self._white_indexes and not may_have_fill


def find_pictures(source: str) -> dict[int, Picture]:
    """Return the PNG and JPEG pictures in `source`, by the offset of their `PICTURE_DATA`."""
    pictures = {}
    for match in PICTURE_DATA.finditer(source) if "blip" in source else ():
        with suppress(ValueError):
            pictures[match.start()] = Picture(bytes.fromhex("".join(match[0][1:].split())))
    return pictures
