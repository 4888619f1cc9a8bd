"""Read the values of Word's fields, form fields, content controls and symbol characters."""

import re
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from leadline.documents.readers.archive import get_val
from leadline.documents.readers.base import parse_int
from leadline.documents.readers.docx.styles import is_enabled

PAGE_NUMBER_FIELD = re.compile(r"\s*(?:PAGE|NUMPAGES|SECTIONPAGES)\b", re.I)


@dataclass(slots=True)
class Field:
    """An open complex field. The runs before its separator are its instruction, not displayed."""

    instruction: str = ""
    has_separator: bool = False
    has_form_value: bool = False

    @property
    def shows_runs(self) -> bool:
        """Whether the current runs are text. Those of a drop-down list repeat its value."""
        return self.has_separator and not self.has_form_value


def read_form_field(field_character: Element) -> str:
    """Return the state of a legacy check box or the selected entry of a legacy drop-down list."""
    if (box := field_character.find("ffData/checkBox")) is not None:
        flag_name = "default" if box.find("checked") is None else "checked"
        return "☒ " if is_enabled(box, flag_name) else "☐ "
    drop_down = field_character.find("ffData/ddList")
    entries = [] if drop_down is None else drop_down.findall("listEntry")
    index = parse_int(get_val(drop_down, "result") or get_val(drop_down, "default"))
    return entries[index].get("val", "") if 0 <= index < len(entries) else ""


def read_content_control(control: Element, content: str) -> str:
    """Return the value of an inline content control whose runs have the text `content`."""
    if (box := control.find("sdtPr/checkbox")) is not None:
        # The glyph can be any character of a symbol font.
        is_glyph = len(content) == 1 or control.find("sdtContent//t") is None
        return ("☒" if is_enabled(box, "checked") else "☐") if is_glyph else content
    choices = control.find("sdtPr/*[@lastValue]")
    if choices is None or control.find("sdtContent//t") is not None:
        return content
    value = choices.get("lastValue", "")
    return next((x.get("displayText", value) for x in choices if x.get("value") == value), value)


_SYMBOL_FONT = {
    **{code: chr(code) for code in b" !#%&()+,./0123456789:;<=>?[]_{|}"},
    **dict(enumerate("ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ", ord("A"))),
    **dict(enumerate("αβχδεφγηιϕκλμνοπθρστυϖωξψζ", ord("a"))),
    **dict(enumerate("°±″≥×∝∂•÷≠≡≈…", 0xB0)),
    **dict(zip(b"-\xa2\xa3\xa5\xac\xae\xd2\xd3\xd4\xd6\xe5", "-′≤∞←→®©™√∑", strict=True)),
}
_WINGDINGS_FONT = {0xA8: "☐", 0x6F: "☐", 0xFE: "☒", 0x78: "☒", 0xFD: "☒", 0xFC: "✓"}


def decode_symbol(element: Element) -> str:
    """Return the character of a `sym` element. Without it, "≤ 5 μg" would read "5 g"."""
    try:
        code = int(element.get("char", "")[-2:], 16)
    except ValueError:
        return " "
    return (_SYMBOL_FONT if element.get("font") == "Symbol" else _WINGDINGS_FONT).get(code, " ")
