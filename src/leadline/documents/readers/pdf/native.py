"""The PDFium functions that are called for every object or word, without argument conversion.

pypdfium2 checks and converts each argument, which costs several times as much as these calls.
Arguments here must be `int`, ctypes pointers or the result of `ctypes.byref`.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from itertools import batched
from typing import Any

import pypdfium2.raw as pdfium

_BATCH_SIZE = 256


class Handle(ctypes.c_void_p):
    """A pointer result. ctypes would convert a plain `c_void_p` to an `int`."""


def get_address(pointer: Any) -> int:
    return ctypes.cast(pointer, ctypes.c_void_p).value or 0


def _bind_function(function: Any, result_type: Any = ctypes.c_int) -> Callable[..., Any]:
    return ctypes.PYFUNCTYPE(result_type)(get_address(function))


get_page_object = _bind_function(pdfium.FPDFPage_GetObject, Handle)
get_object_type = _bind_function(pdfium.FPDFPageObj_GetType)
get_object_matrix = _bind_function(pdfium.FPDFPageObj_GetMatrix)
get_render_mode = _bind_function(pdfium.FPDFTextObj_GetTextRenderMode)
get_fill_color = _bind_function(pdfium.FPDFPageObj_GetFillColor)
get_bounds = _bind_function(pdfium.FPDFPageObj_GetBounds)
count_segments = _bind_function(pdfium.FPDFPath_CountSegments)
get_draw_mode = _bind_function(pdfium.FPDFPath_GetDrawMode)
get_clip_path = _bind_function(pdfium.FPDFPageObj_GetClipPath, Handle)
count_clip_paths = _bind_function(pdfium.FPDFClipPath_CountPaths)
get_clip_segment_address = _bind_function(pdfium.FPDFClipPath_GetPathSegment, ctypes.c_void_p)
get_char_object_address = _bind_function(pdfium.FPDFText_GetTextObject, ctypes.c_void_p)
get_char_origin = _bind_function(pdfium.FPDFText_GetCharOrigin)
get_char_matrix = _bind_function(pdfium.FPDFText_GetMatrix)
get_loose_char_box = _bind_function(pdfium.FPDFText_GetLooseCharBox)
get_font_size = _bind_function(pdfium.FPDFText_GetFontSize, ctypes.c_double)


@cache
def _get_output_buffers(item_type: Any) -> tuple[list[Any], list[list[Any]]]:
    """Return four arrays, and a reference to each item. PDFium runs on one thread at a time."""
    arrays = [(item_type * _BATCH_SIZE)() for _ in range(4)]
    offsets = range(0, ctypes.sizeof(arrays[0]), ctypes.sizeof(item_type))
    return arrays, [[ctypes.byref(array, offset) for offset in offsets] for array in arrays]


def read_columns(function: Callable[..., int], item_type: Any, handles: list[Handle]) -> list[Any]:
    """Call a `function` with four output parameters on each handle. Return four lists."""
    arrays, references = _get_output_buffers(item_type)
    columns: list[list[Any]] = [[], [], [], []]
    for batch in batched(handles, _BATCH_SIZE, strict=False):
        for array in arrays:  # A call that fails writes nothing.
            memoryview(array).cast("B")[:] = bytes(ctypes.sizeof(array))
        sum(map(function, batch, *references, strict=False))
        for column, array in zip(columns, arrays, strict=True):
            column += array[: len(batch)]
    return columns
