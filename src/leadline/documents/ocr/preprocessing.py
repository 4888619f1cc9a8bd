"""Straighten a page before OCR, and erase its rules, which Tesseract reads as letters."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops, ImageFilter

from leadline.documents.ocr.text_detection import has_dark_background
from leadline.documents.ocr.types import Box

_MIN_HORIZONTAL_INCHES = 0.45
_MIN_VERTICAL_INCHES = 0.3
_MAX_THICKNESS_INCHES = 0.025
# The strokes of large letters are shorter than this multiple of their thickness.
_MIN_ASPECT_RATIO = 22
_FRINGE_PIXELS = 2
_FLAT_TONE_RANGE = 32
_MIN_FLAT_SHARE = 0.6
_SAMPLE_STEP = 3
_MAX_SKEW_DEGREES = 10
_MAX_SKEW_POINTS = 60_000


def preprocess_image(image: Image.Image, dpi: float) -> tuple[Image.Image, list[Box], float]:
    """Return `image` as level, dark text without rules.

    Also returns the boxes of the rules in pixels, and the counterclockwise rotation in degrees.
    """
    if _compute_flat_share(image) < _MIN_FLAT_SHARE:
        image = _flatten_illumination(image)
    elif has_dark_background(image):
        image = ImageChops.invert(image)
    sample = np.asarray(image.reduce(_SAMPLE_STEP))
    background = int(np.median(sample))
    if degrees := _measure_skew(sample < 0.8 * background):
        image = image.rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=background)
    original = np.asarray(image)
    pixels, ink = original.copy(), original < 0.7 * background
    max_thickness = _MAX_THICKNESS_INCHES * dpi
    horizontal = _find_rules(ink, _MIN_HORIZONTAL_INCHES * dpi, max_thickness)
    vertical = _find_rules(ink.T, _MIN_VERTICAL_INCHES * dpi, max_thickness)
    boxes = horizontal + [(left, top, right, bottom) for top, left, bottom, right in vertical]
    for left, top, right, bottom in boxes:
        rows = slice(max(top - _FRINGE_PIXELS, 0), bottom + _FRINGE_PIXELS)
        columns = slice(max(left - _FRINGE_PIXELS, 0), right + _FRINGE_PIXELS)
        pixels[rows, columns], ink[rows, columns] = background, False
    for left, top, right, bottom in horizontal:
        # Restore the descenders that reach into an underline.
        if (above := top - _FRINGE_PIXELS - 1) >= 0:
            strokes = left + np.flatnonzero(ink[above, left:right])
            rows = slice(above, bottom + _FRINGE_PIXELS)
            pixels[rows, strokes] = original[rows, strokes]
    return Image.fromarray(pixels), list(boxes), degrees


def _compute_flat_share(image: Image.Image) -> float:
    """Return the largest share of pixels that have nearly one tone."""
    histogram = image.histogram()
    return float(np.convolve(histogram, np.ones(_FLAT_TONE_RANGE)).max() / sum(histogram))


def _flatten_illumination(image: Image.Image) -> Image.Image:
    """Divide by the local brightness, since Tesseract's one threshold loses text in a shadow."""
    paper = image.reduce(16).filter(ImageFilter.MaxFilter(5)).filter(ImageFilter.BoxBlur(2))
    brightness = np.asarray(paper.resize(image.size, Image.Resampling.BILINEAR))
    scaled = np.asarray(image, np.uint16) * 255 // np.maximum(brightness, 1)
    return Image.fromarray(np.minimum(scaled, 255).astype(np.uint8))


def _measure_skew(ink: NDArray[np.bool_]) -> float:
    """Return the counterclockwise rotation in degrees that gathers `ink` into the fewest rows."""
    step = int(ink.sum()) // _MAX_SKEW_POINTS + 1
    ys, xs = (values[::step] for values in np.nonzero(ink))

    def compute_sharpness(degrees: float) -> float:
        rows = np.rint(ys - xs * np.tan(np.radians(degrees))).astype(np.int64) + ink.shape[1]
        return float(np.square(np.bincount(rows)).sum())

    coarse = max(np.arange(-_MAX_SKEW_DEGREES, _MAX_SKEW_DEGREES + 0.1, 0.5), key=compute_sharpness)
    best = float(max(coarse + np.arange(-0.25, 0.26, 0.05), key=compute_sharpness))
    return best if compute_sharpness(best) > 1.02 * compute_sharpness(0) else 0.0


def _find_rules(
    ink: NDArray[np.bool_], min_length: float, max_thickness: float
) -> list[tuple[int, int, int, int]]:
    """Return the boxes of thin horizontal runs. ink: [height, width]."""
    padded = np.pad(ink, ((0, 0), (1, 1)))
    rows, columns = np.nonzero(padded[:, 1:] != padded[:, :-1])
    runs = np.stack([rows[::2], columns[::2], columns[1::2]], axis=1)
    boxes: list[list[int]] = []
    open_boxes: list[list[int]] = []
    for row, left, right in runs[runs[:, 2] - runs[:, 1] >= min_length].tolist():
        open_boxes = [box for box in open_boxes if box[3] >= row]
        if box := next((box for box in open_boxes if left < box[2] and box[0] < right), None):
            box[:] = min(box[0], left), box[1], max(box[2], right), row + 1
        else:
            boxes.append([left, row, right, row + 1])
            open_boxes.append(boxes[-1])
    return [
        (left, top, right, bottom)
        for left, top, right, bottom in boxes
        if bottom - top <= min(max_thickness, (right - left) / _MIN_ASPECT_RATIO)
    ]
