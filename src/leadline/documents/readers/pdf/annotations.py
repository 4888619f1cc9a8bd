"""Read the form fields and annotations of a PDF page. Runs in a worker process."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pypdfium2
import pypdfium2.raw as pdfium

from leadline.documents.readers.base import normalize_line
from leadline.documents.readers.pdf.objects import Rect

CHECKED, UNCHECKED = "[x]", "[ ]"
_HIDDEN_FLAGS = pdfium.FPDF_ANNOT_FLAG_HIDDEN | pdfium.FPDF_ANNOT_FLAG_NOVIEW
_COVER_SUBTYPES = pdfium.FPDF_ANNOT_SQUARE, pdfium.FPDF_ANNOT_HIGHLIGHT, pdfium.FPDF_ANNOT_FREETEXT
_TOGGLE_TYPES = pdfium.FPDF_FORMFIELD_CHECKBOX, pdfium.FPDF_FORMFIELD_RADIOBUTTON
_CHOICE_TYPES = pdfium.FPDF_FORMFIELD_COMBOBOX, pdfium.FPDF_FORMFIELD_LISTBOX
_PASSWORD_FLAG = 1 << 13


class FieldValue(NamedTuple):
    """The text that a form field, a typed annotation or a stamp displays in `rect`."""

    text: str
    rect: Rect


@dataclass(slots=True)
class PageAnnotations:
    values: list[FieldValue] = field(default_factory=list)
    strike_rects: list[Rect] = field(default_factory=list)
    # The annotations that may hide the text under them.
    cover_rects: list[Rect] = field(default_factory=list)


def read_annotations(
    pdf: pypdfium2.PdfDocument, page: pypdfium2.PdfPage, index: int
) -> PageAnnotations:
    """Read the annotations of `page`, which is `pdf[index]`."""
    result = PageAnnotations()
    # For these, the stored value is only a substitute for the text of the appearance stream.
    formatted_values = []
    for annotation in _iter_annotations(page):
        subtype = pdfium.FPDFAnnot_GetSubtype(annotation)
        if (
            subtype == pdfium.FPDF_ANNOT_LINK
            or pdfium.FPDFAnnot_GetFlags(annotation) & _HIDDEN_FLAGS
        ):
            continue
        rect = _get_rect(annotation)
        if not rect.has_overlap(Rect(*page.get_bbox())):
            continue
        if subtype in _COVER_SUBTYPES:
            result.cover_rects.append(rect)
        if subtype == pdfium.FPDF_ANNOT_STRIKEOUT:
            result.strike_rects += list(_iter_quad_rects(annotation)) or [rect]
        elif subtype == pdfium.FPDF_ANNOT_STAMP:
            formatted_values.append(FieldValue("", rect))
        elif subtype == pdfium.FPDF_ANNOT_FREETEXT:
            text = _read_string(pdfium.FPDFAnnot_GetStringValue, annotation, b"Contents")
            (result.values if text else formatted_values).append(FieldValue(text, rect))
        elif subtype == pdfium.FPDF_ANNOT_WIDGET and rect.width and rect.height:
            text, is_formatted = _read_field(pdf.formenv, annotation)
            (formatted_values if is_formatted else result.values).append(FieldValue(text, rect))
    if formatted_values:
        result.values += _read_appearances(pdf, page, index, formatted_values)
    result.values = [value for value in result.values if value.text]
    return result


def _iter_annotations(page: pypdfium2.PdfPage) -> Iterator[Any]:
    for index in range(pdfium.FPDFPage_GetAnnotCount(page)):
        if annotation := pdfium.FPDFPage_GetAnnot(page, index):
            try:
                yield annotation
            finally:
                pdfium.FPDFPage_CloseAnnot(annotation)


def _get_rect(annotation: Any) -> Rect:
    raw = pdfium.FS_RECTF()
    pdfium.FPDFAnnot_GetRect(annotation, raw)
    return _build_rect((raw.left, raw.right), (raw.bottom, raw.top))


def _build_rect(xs: tuple[float, ...], ys: tuple[float, ...]) -> Rect:
    return Rect(min(xs), min(ys), max(xs), max(ys))


def _iter_quad_rects(annotation: Any) -> Iterator[Rect]:
    quad = pdfium.FS_QUADPOINTSF()
    for index in range(pdfium.FPDFAnnot_CountAttachmentPoints(annotation)):
        pdfium.FPDFAnnot_GetAttachmentPoints(annotation, index, quad)
        yield _build_rect(
            (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
        )


def _read_string(function: Callable[..., int], *arguments: object) -> str:
    """Call a PDFium `function` that writes UTF-16 to a buffer after `arguments`."""
    size_bytes = function(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size_bytes // 2))()
    function(*arguments, buffer, size_bytes)
    return normalize_line(bytes(buffer).decode("utf-16-le", "replace"))


def _read_field(form: Any, widget: Any) -> tuple[str, bool]:
    """Return a field's value, and whether its appearance stream may display other text."""
    field_type = pdfium.FPDFAnnot_GetFormFieldType(form, widget) if form else -1
    state = _read_string(pdfium.FPDFAnnot_GetStringValue, widget, b"AS")
    if field_type < 0:  # The file has no form dictionary.
        value = _read_string(pdfium.FPDFAnnot_GetStringValue, widget, b"V")
        return ((UNCHECKED if state == "Off" else CHECKED) if state else value), False
    value = _read_string(pdfium.FPDFAnnot_GetFormFieldValue, form, widget)
    if field_type in _TOGGLE_TYPES:
        if not state and field_type == pdfium.FPDF_FORMFIELD_CHECKBOX:
            state = _read_string(pdfium.FPDFAnnot_GetStringValue, widget, b"V")
        is_checked = state not in ("", "Off") or pdfium.FPDFAnnot_IsChecked(form, widget)
        return (CHECKED if is_checked else UNCHECKED), False
    if field_type in _CHOICE_TYPES:
        labels = [
            _read_string(pdfium.FPDFAnnot_GetOptionLabel, form, widget, index)
            for index in range(pdfium.FPDFAnnot_GetOptionCount(form, widget))
            if pdfium.FPDFAnnot_IsOptionSelected(form, widget, index)
        ]
        return ", ".join(labels) or value, False
    if field_type != pdfium.FPDF_FORMFIELD_TEXTFIELD:
        return "", field_type == pdfium.FPDF_FORMFIELD_SIGNATURE
    if pdfium.FPDFAnnot_GetFormFieldFlags(form, widget) & _PASSWORD_FLAG:
        return "", False
    script = pdfium.FPDFAnnot_GetFormAdditionalActionJavaScript
    has_format = bool(_read_string(script, form, widget, pdfium.FPDF_ANNOT_AACTION_FORMAT))
    return value, has_format and bool(value)


def _read_appearances(
    pdf: pypdfium2.PdfDocument, page: pypdfium2.PdfPage, index: int, values: list[FieldValue]
) -> list[FieldValue]:
    """Replace the text of `values` with what their appearance streams display, if anything."""
    # Flattening appends the appearances to the content, so it is applied to a copy of the page.
    with closing(pypdfium2.PdfDocument.new()) as copy:
        copy.import_pages(pdf, [index])
        with closing(copy[0]) as original:
            pdfium.FPDFPage_Flatten(original, pdfium.FLAT_NORMALDISPLAY)
        with closing(copy[0]) as flattened:
            for position in range(pdfium.FPDFPage_CountObjects(page)):
                pdfium.FPDFPageObj_SetIsActive(
                    pdfium.FPDFPage_GetObject(flattened, position), False
                )
            text_page = flattened.get_textpage()
            return [
                FieldValue(normalize_line(text_page.get_text_bounded(*rect)) or text, rect)
                for text, rect in values
            ]
