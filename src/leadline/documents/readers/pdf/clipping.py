"""Find the text of a PDF page that a clipping path or a layer may hide. Runs in a worker."""

import ctypes
import re
import zlib
from contextlib import suppress

import pypdfium2.raw as pdfium

from leadline.documents.readers.pdf import native
from leadline.documents.readers.pdf.objects import PageObjects, Rect

_LAYERS_KEY = b"/OCProperties"
_OBJECT_STREAM = re.compile(rb"/ObjStm.{0,300}?stream\r?\n", re.S)
_MAX_OBJECT_STREAM_BYTES = 1_000_000
_MAX_CLIP_SEGMENTS = 200
_LAYER_MARK = "OC\0".encode("utf-16-le")


def has_layers(data: bytes) -> bool:
    """Return whether the PDF `data` may have optional content, for which PDFium has no query."""
    if _LAYERS_KEY in data:
        return True
    if b"/Catalog" in data:
        return False
    # The catalog is compressed, and in an encrypted file also unreadable.
    starts = [match.end() for match in _OBJECT_STREAM.finditer(data)]
    for start, end in zip(starts, [*starts[1:], len(data)], strict=False):
        with suppress(zlib.error):
            stream = memoryview(data)[start:end]
            if _LAYERS_KEY in zlib.decompressobj().decompress(stream, _MAX_OBJECT_STREAM_BYTES):
                return True
    return b"/Encrypt" in data


def find_layered_text(objects: PageObjects) -> list[int]:
    """Return the text objects that are marked as optional, or are in a form, which may be."""
    name, length = (ctypes.c_ushort * 4)(), ctypes.c_ulong()

    def is_optional(index: int) -> bool:
        pointer = objects.get_pointer(index)
        for mark_index in range(pdfium.FPDFPageObj_CountMarks(pointer)):
            mark = pdfium.FPDFPageObj_GetMark(pointer, mark_index)
            pdfium.FPDFPageObjMark_GetName(mark, name, ctypes.sizeof(name), length)
            if length.value == len(_LAYER_MARK) and bytes(name).startswith(_LAYER_MARK):
                return True
        return next(objects.iter_forms(index), None) is not None

    return list(filter(is_optional, objects.text_indexes))


def find_clipped_text(objects: PageObjects) -> list[int]:
    """Return the text objects that are entirely outside a clipping path of theirs or of a form.

    Text that is partly visible stays whole, since a truncated figure would be a wrong one.
    """
    # PDFium discards a rectangular clipping path that contains its object, so few remain.
    counts = list(map(native.count_clip_paths, map(native.get_clip_path, objects.handles)))
    if max(counts, default=0) <= 0:
        return []
    rects_by_address: dict[int, Rect | None] = {}
    clip_rects = {
        index: _read_clip_rects(objects, index, count, rects_by_address)
        for index, count in enumerate(counts)
        if count > 0
        and (objects.modes[index] >= 0 or objects.graphic_types[index] == pdfium.FPDF_PAGEOBJ_FORM)
    }
    has_forms = not objects.graphic_types.keys().isdisjoint(clip_rects)
    return [
        index
        for index in (objects.text_indexes if has_forms else clip_rects)
        if objects.rights[index] > objects.lefts[index]
        and not all(
            rect.has_overlap(objects.get_rect(index))
            for owner in (index, *objects.iter_forms(index))
            for rect in clip_rects.get(owner, ())
        )
    ]


def _read_clip_rects(
    objects: PageObjects, index: int, count: int, rects_by_address: dict[int, Rect | None]
) -> list[Rect]:
    """Return the bounds of an object's `count` clipping paths, which objects share."""
    clip = native.get_clip_path(objects.handles[index])
    rects = []
    for path_index in range(count):
        address = native.get_clip_segment_address(clip, path_index, 0)
        if address not in rects_by_address:
            rect = _measure_clip_path(clip, path_index)
            if rect and (form := next(objects.iter_forms(index), None)) is not None:
                rect = Rect(*objects.get_matrix(form).on_rect(*rect))
            rects_by_address[address] = rect
        if rect := rects_by_address[address]:
            rects.append(rect)
    return rects


def _measure_clip_path(handle: native.Handle, path_index: int) -> Rect | None:
    clip = ctypes.cast(handle, pdfium.FPDF_CLIPPATH)
    count = pdfium.FPDFClipPath_CountPathSegments(clip, path_index)
    if not 0 < count <= _MAX_CLIP_SEGMENTS:
        return None
    x, y = ctypes.c_float(), ctypes.c_float()
    xs, ys = [], []
    for position in range(count):
        segment = pdfium.FPDFClipPath_GetPathSegment(clip, path_index, position)
        pdfium.FPDFPathSegment_GetPoint(segment, x, y)
        xs.append(x.value)
        ys.append(y.value)
    return Rect(min(xs), min(ys), max(xs), max(ys))
